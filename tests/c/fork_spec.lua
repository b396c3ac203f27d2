-- A script forks while its optimised build is held up in the compiler.
local support = require "support"

local it = not support.is_windows and it or function(name)
  it(name, function() pending("Windows has no fork") end)
end

local PRELUDE = [==[
  local here = arg[0]:match("^(.*)/")
  local libc = kiln.load { compiler = "tcc", c = [[
    #include <sys/wait.h>
    #include <unistd.h>
    static int child;
    int split(void) { if (!(child = fork())) alarm(100); return child; } // so no child outlives a failure
    int join(void) { int status; waitpid(child, &status, 0); return status; }
    void nap(void) { usleep(2000); }
    void vanish(void) { _exit(0); }
  ]] }
  local function await(name)
    repeat libc.nap() local file <close> = io.open(here .. "/" .. name) until file
  end
  local function release() io.open(here .. "/go", "w"):close() end
  local m = kiln.load { sources = "a.c" }
  local function total()
    local x = kiln.zeros({ 1000 }, "int32")
    m.fill(x, 1000)
    return x:sum():item()
  end
  total()
  await("building")
  io.stdout:setvbuf("no")
]==]

local function run(script)
  local folder = support.folder({
    ["a.c"] = [[
      #include <kiln/op.h>
      static void range(int64_t begin, int64_t end, void *x) { while (begin < end) ((int *)x)[begin++] = 2; }
      void fill(int *x, int n) { kiln_parallel_for(n, 1, range, x); }]],
    cc = [[#!/bin/sh
      here=$(dirname "$0")
      case "$*" in *-shared*)
        echo link >>"$here/building"
        for _ in $(seq 10000); do [ -e "$here/go" ] && break; [ -d "$here" ] || exit 1; sleep 0.01; done
      esac
      exec cc "$@"]],
    ["run.lua"] = PRELUDE .. script,
  })
  support.run({ "chmod", "+x", folder .. "/cc" })
  local result = support.run({ "timeout", "120", support.kiln, folder .. "/run.lua" }, {
    KILN_CC = folder .. "/cc", KILN_CACHE_DIR = folder .. "/cache", TMPDIR = folder, KILN_NUM_THREADS = "2",
    LSAN_OPTIONS = "detect_leaks=0", -- in a child, what the parent's other threads held would count as leaked
  })
  assert.equal(0, result.status, result.output)
  return result.output, #support.read(folder .. "/building") // #"link\n"
end

describe("a child forked during a background build", function()
  it("gets the parent's result in kiln.optimize, and can load and run in parallel", function()
    assert.same({ "true\t2000\t3\n0\ttrue\n", 1 }, { run [[
      if libc.split() == 0 then
        release()
        print(kiln.optimize(m), total(), kiln.load { compiler = "tcc", c = "int f(void) { return 3; }" }.f())
        return
      end
      print(libc.join(), kiln.optimize(m))]] })
  end)

  it("moves to the second tier without being asked", function()
    assert.equal("0\n", (run [[
      if libc.split() == 0 then
        release()
        repeat libc.nap() total() until kiln.info(m).tier == "cc"
        return
      end
      print(libc.join())]]))
  end)

  it("exits in any way without disturbing that build", function()
    assert.same({ "0\n0\n0\ntrue\t2000\n", 1 }, { run [[
      for how = 1, 3 do
        if libc.split() == 0 then
          if how == 1 then return end
          os.exit(0, how == 2)
        end
        print(libc.join())
      end
      release()
      print(kiln.optimize(m), total())]] })
  end)

  it("does not wait for the locks of a parent that has gone", function()
    assert.equal("true\n", (run [[
      if libc.split() ~= 0 then libc.vanish() end
      release()
      print(kiln.optimize(m))]]))
  end)

  it("leaves the parent its notices of saved files, and gets its own", function()
    assert.equal("5\n0\n5\n", (run [[
      local function await_reload()
        repeat libc.nap() until kiln.poll()
        print(m.five())
      end
      kiln.poll()
      release()
      if libc.split() == 0 then
        kiln.poll()
        io.open(here .. "/a.c", "a"):write("\nint five(void) { return 5; }"):close()
        return await_reload()
      end
      print(libc.join())
      await_reload()]]))
  end)
end)

describe("a fork between two CUDA loads", function()
  require("cuda.helpers").with_simulator(it, pending)("lets both processes compile", function()
    local script = PRELUDE:match("^(.-)  local function await") .. [[
      local function load(n) assert(kiln.load { cuda = ("__global__ void k(int *x) { *x = %d; }"):format(n) }.k) end
      load(1)
      if libc.split() == 0 then load(2) os.exit(0, true) end
      load(3)
      print(libc.join())
    ]]
    local folder = support.folder({ ["main.lua"] = script })
    local settings = { KILN_CACHE_DIR = folder .. "/cache", LSAN_OPTIONS = "detect_leaks=0" }
    assert.equal("0\n", support.run({ support.kiln, "--sim", folder .. "/main.lua" }, settings).output)
  end)
end)
