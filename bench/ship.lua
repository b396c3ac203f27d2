-- Shipping and timing: load_module beside dlopen, and the evaluator's accuracy and cost.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local scratch <close> = bench.scratch()

local tools = kiln.load {
  compiler = "cc",
  c = [[
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <fcntl.h>
    #include <stdio.h>
    #include <sys/mman.h>
    #include <sys/sendfile.h>
    #include <time.h>
    #include <unistd.h>
    static double now(void) {
      struct timespec time;
      clock_gettime(CLOCK_MONOTONIC, &time);
      return time.tv_sec + time.tv_nsec * 1e-9;
    }
    void busy_wait(double seconds) { for (double start = now(); now() - start < seconds;) {} }
    int add(int a, int b) { return a + b; }
    double time_dlopen(const char *path) {
      double start = now();
      void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
      double seconds = now() - start;
      return library && dlclose(library) == 0 ? seconds : -1;
    }
    double time_dlopen_of_copy(const char *path) {
      double start = now();
      char name[40];
      int file = open(path, O_RDONLY), copy = memfd_create("copy", 0);
      snprintf(name, sizeof name, "/proc/self/fd/%d", copy);
      void *library = sendfile(copy, file, NULL, 1 << 30) > 0 ? dlopen(name, RTLD_NOW | RTLD_LOCAL) : NULL;
      double seconds = now() - start;
      return library && (dlclose(library) | close(file) | close(copy)) == 0 ? seconds : -1;
    }
  ]],
}

local function compare_loading(title, builder, name)
  local library = builder:export(("%s/%s.so"):format(scratch.path, name), { wrap = false })
  local function timed(use)
    return function()
      collectgarbage() -- unloads the last copy, as dlclose does for the baseline
      local start = kiln.now()
      use(kiln.load_module(library))
      return kiln.now() - start
    end
  end
  local function bare(time)
    return function()
      collectgarbage()
      local seconds = time(library)
      return assert(seconds > 0) and seconds
    end
  end
  local load, bind, dlopen, copied = bench.best(300, timed(function() end), timed(function(m) return m[name] end),
    bare(tools.time_dlopen), bare(tools.time_dlopen_of_copy))
  bench.at_most("load_module, " .. title, load, "dlopen", dlopen, 3)
  bench.at_most("  the same", load, "dlopen of a private copy", copied)
  bench.at_most("  and binding a function", bind, "dlopen", dlopen)
end

local DOT = [[
  float dot(const float *a KILN_LEN(n), const float *b KILN_LEN(n), int n) {
    float sum = 0;
    for (int i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
  }
]]
compare_loading("one function", kiln.op { c = DOT }, "dot")
compare_loading("the C of nms", require("kiln.ops.nms"):extend { with_cuda = false }, "nms")
-- Each load has a private copy, which dlopen does not make.
local LARGE = "const char table[1 << 20] = {1}; int at(int i) { return table[i]; }"
compare_loading("1 MiB of data", kiln.op { c = LARGE }, "at")

-- A process's first load also brings in Kiln's own loader.
local function first_in_process(code)
  local program = ("local path, now = %q, kiln.now local start = now() %s print(now() - start)")
    :format(scratch.path .. "/dot.so", code)
  return function() return tonumber(bench.run({ bench.kiln, "-e", program })) end
end
local first, first_dlopen =
  bench.best(10, first_in_process("kiln.load_module(path)"), first_in_process("assert(package.loadlib(path, '*'))"))
bench.at_most("load_module, a process's first", first, "dlopen", first_dlopen)

local reading = kiln.time_evaluator(tools.busy_wait, { number = 1, repeats = 101 })(1e-3).median
local excess = (reading / 1e-3 - 1) * 100
bench.row("evaluator on a 1 ms busy-wait", ("%.4f ms: %+.2f%%"):format(reading * 1e3, excess), "within 2%",
  math.abs(excess) <= 2)

-- The baseline has no loop to speak of: it is the same call written out a hundred times.
local CALLS, add = 100000, tools.add
local unrolled = load(("local f, a, b = ... for _ = 1, %d do %s end"):format(CALLS // 100, ("f(a, b) "):rep(100)))
local evaluate = kiln.time_evaluator(add, { number = CALLS })
local timed, direct = bench.best(50, function() return evaluate(1, 2).min * CALLS end,
  function() unrolled(add, 1, 2) end)
local added = (timed - direct) / CALLS
local figures = ("%.1f ns, a bare call %.1f ns: %+.1f ns")
  :format(timed / CALLS * 1e9, direct / CALLS * 1e9, added * 1e9)
bench.row("evaluator's cost for each call", figures, "under 5 ns", added < 5e-9)
