-- One round of everything that a long-running program does with Kiln. Each activity takes a number that it has not had
-- before, so that its sources are new, and checks every answer.
local kiln = require "kiln"
local support = require "support"

local raises = support.raises

local function expect(got, expected)
  if got ~= expected then error(("expected %s, got %s"):format(expected, got), 2) end
end

local function adder(n)
  return ("#include <stdlib.h>\nlong add(long x) { return labs(x) + %d; }"):format(n)
end

local LASTING = [[
  #include <stdlib.h>
  #include <kiln/op.h>
  struct pair { int a; double b; };
  struct pair swap(struct pair p) { return (struct pair){p.b, p.a}; }
  float at(const float *x KILN_LEN(i + 1), int i) { return x[i]; }
  int peek(volatile int *p) { return *p; }
  int divide(int a, int b) { if (!b) *(volatile int *)0 = 0; return a / b; } /* not every processor traps */
  int recurse(int n) { volatile char frame[4096]; frame[0] = n; return n < 0 ? 0 : recurse(n + 1) + frame[0]; }
  void give_up(void) { abort(); }
  int twice(int (*f)(int), int x) { return f(f(x)); }
  int *box(int x) { int *p = malloc(sizeof *p); *p = x; return p; }
  void unbox(int *p) { free(p); }
  static void fill(int64_t i, int64_t end, void *data) { for (; i < end; i++) ((int64_t *)data)[i] = i; }
  kiln_status count(int64_t n, int fails) {
    kiln_parallel_for(n, 100, fill, kiln_output(KILN_INT64, KILN_DEVICE_CPU, 1, &n)->data);
    return fails ? kiln_fail("asked to fail") : KILN_OK;
  }
]]

local KERNELS = [[
  __global__ void add(int *x KILN_LEN(n), int n) { if (threadIdx.x < n) x[threadIdx.x] += STEP; }
  __global__ void stray(int *x) { x[1 << 24] = 1; }
  __global__ void race(int *x) { __shared__ int s; s = threadIdx.x; __syncthreads(); x[0] = s; }
]]

local SHAPES = [[
  #include <functional>
  #include <stdexcept>
  #include <string>
  #include <vector>
  static int living;
  class Label {
    std::string text;
  public:
    explicit Label(const std::string &start) : text(start) { living++; }
    ~Label() { living--; }
    std::vector<std::string> twice() const { return {text, text}; }
  };
  int count_living() { return living; }
  int apply(std::function<int(int)> f, int x) { std::string held(100, 'x'); return f(x) + STEP; }
  void refuse(const std::string &why) { throw std::runtime_error(why); }
]]

local LAUNCHER = [[
  template <int step> __global__ void add(int *x) { x[threadIdx.x] += step; }
  int launch(int *x, int n) {
    int *spare;
    cudaMalloc(&spare, n * sizeof *spare);
    cudaMemcpy(spare, x, n * sizeof *spare, cudaMemcpyDeviceToDevice);
    add<STEP><<<1, n>>>(spare);
    cudaMemcpy(x, spare, n * sizeof *spare, cudaMemcpyDeviceToDevice);
    return cudaFree(spare);
  }
]]

-- The layout of `game` changes with each version. `step` holds the address of a function of the first.
local function game(n)
  return ([[
    struct { %s long frames; const char *title; } game = { .title = "game" };
    static long advance(void) { game.frames++; return %d; }
    long (*step)(void);
    long frame(void) { if (!step) step = advance; return step(); }
  ]]):format(n % 2 == 0 and "char extra[40];" or "", n)
end

local activities = {}

local function activity(name, repeats, run)
  activities[#activities + 1] = { name = name, repeats = repeats, run = run }
end

activity("TinyCC loads", 10, function(_, n)
  expect(kiln.load { c = adder(n), compiler = "tcc" }.add(-1), n + 1)
end)

activity("loads on both tiers and from the cache", 1, function(_, n)
  local function load(origin)
    local m = kiln.load { c = adder(n) }
    expect(m.add(1), n + 1)
    assert(kiln.optimize(m))
    expect(m.add(2), n + 2)
    expect(kiln.info(m).origin, origin)
  end
  load("compiled")
  collectgarbage()
  collectgarbage()
  load("cache")
end)

-- A compiler that starts on another thread during a save holds the file open for a moment. The save is then not seen to
-- end, and a poll leaves the file to settle first.
local function poll_for_news()
  local deadline = kiln.now() + 5
  while true do
    local reloaded, diagnostics = kiln.poll()
    if reloaded ~= false or kiln.now() > deadline then return reloaded, diagnostics end
    support.sleep(0.01)
  end
end

activity("reloads, broken and good", 10, function(kept, n)
  support.write(kept.edited, "long add(long x) { return x + oops; }")
  local reloaded, diagnostics = poll_for_news()
  assert(reloaded == nil and diagnostics:find("oops"), diagnostics or "the edit was missed")
  expect(kept.add(0), kept.version)
  assert(os.rename(support.write(kept.edited .. "~", adder(n)), kept.edited))
  expect(kiln.poll(), true)
  expect(kept.add(0), n)
  kept.version = n
end)

activity("reloads during a background build", 1, function(kept, n)
  local path = support.write(kept.folder .. "/busy.c", adder(n))
  local m = kiln.load { sources = path }
  support.write(path, adder(-n))
  expect(kiln.reload(m), true)
  assert(kiln.optimize(m))
  expect(m.add(0), -n)
end)

activity("compile errors", 1, function(_, n)
  for _, compiler in ipairs({ "tcc", "cc" }) do
    raises(function() kiln.load { c = ("int f(void) { return oops%d; }"):format(n), compiler = compiler } end, "oops")
  end
end)

activity("argument errors", 100, function(kept, n)
  raises(function() kept.tcc.at(kiln.zeros(3), 3) end, "has 3 elements")
  raises(function() kept.cc.at(kiln.zeros(3, "int8"), 0) end, "expected a float32 tensor")
  raises(function() kept.cc.swap { ["c" .. n] = 1 } end, "c" .. n)
  raises(function() kept.tcc.count(1000, 1) end, "asked to fail")
end)

activity("crashes", 1, function(kept)
  for _, m in ipairs({ kept.tcc, kept.cc }) do
    raises(function() m.peek(kiln.null) end, "segmentation fault")
    raises(function() m.divide(1, 0) end, "null pointer")
    raises(function() m.recurse(0) end, "stack overflow")
    raises(m.give_up, "abort")
    expect(m.divide(6, 3), 2)
  end
end)

activity("callbacks and C values", 100, function(kept, n)
  local m = n % 2 == 0 and kept.tcc or kept.cc
  expect(m.twice(function(x) return x + n end, 1), 2 * n + 1)
  expect(m.twice(kiln.callback(m, "int (*)(int)", function(x) return x - n end), 0), -2 * n)
  raises(function() m.twice(function() error("from Lua") end, 0) end, "from Lua")
  expect(m.swap(kiln.new(m, "struct pair", { a = n, b = 2 })).b, n)
  expect(kiln.gc(m.box(n), m.unbox)[0], n)
  expect(m.count(1000, 0):sum():item(), 999 * 500)
end)

activity("tensors and gradients", 20, function(kept, n)
  local size = 1 + n * 7919 % 50000
  local x = kiln.arange(size, "float64")
  x.requires_grad = true
  local y = kept.relu(x - 0.5)
  local loss = (y * y):sum()
  loss:backward()
  expect(x.grad:sum():item(), (size - 1) ^ 2)
  kiln.write(kept.folder .. "/x.npz", { x = x:detach():slice(0, 0, math.min(size, 100)) })
  expect(kiln.read(kept.folder .. "/x.npz").x:max():item(), math.min(size, 100) - 1)
end)

activity("exports", 1, function(kept, n)
  local path = kept.folder .. "/exported.so"
  kiln.op { name = "exported", c = adder(n) }:export(path)
  expect(kiln.load_module(path).add(3), n + 3)
end)

local function open_guest(kept, path)
  local script = ("m = require('kiln').load { name = 'guest', sources = %q, compiler = 'tcc' }"):format(path)
  return kiln.gc(kept.guests.open_guest(path, script), kept.guests.close_guest)
end

activity("short-lived hosts", 2, function(kept, n)
  local host <close> = open_guest(kept, kept.folder .. "/brief.c")
  expect(kept.guests.edit(host, kept.folder .. "/brief.c", n), 1000 + n)
end)

activity("a lasting host's reloads and loans", 10, function(kept, n)
  kept.host = kept.host or open_guest(kept, kept.folder .. "/lasting.c")
  expect(kept.guests.edit(kept.host, kept.folder .. "/lasting.c", n), 1000 + n)
  expect(kept.guests.lend(kept.host), 1)
end)

activity("kernels, their faults and their compile errors", 1, function(_, n)
  local m = kiln.load { cuda = KERNELS, defines = { STEP = n } }
  local x = kiln.zeros(32, "int32", "cuda")
  local previous = kiln.cuda.stream()
  for _ = 1, 100 do
    local stream = kiln.cuda.stream()
    stream:wait(previous)
    m.add { n = 32, stream = stream }(x, 32)
    previous = stream
  end
  kiln.cuda.synchronize()
  expect(x:to("cpu")[31], 100 * n)
  for kernel, cause in pairs({ stray = "out-of-bounds write", race = "shared" }) do
    raises(function()
      m[kernel] { grid = 1, block = 64 }(x)
      kiln.cuda.synchronize()
    end, cause)
  end
  raises(function() kiln.load { cuda = ("__global__ void k() { oops%d; }"):format(n) } end, "oops")
end)

activity("kernel reloads", 1, function(kept, n)
  local path = support.write(kept.folder .. "/put.cu", ("__global__ void put(int *x) { *x = %d; }"):format(n))
  if kept.kernels then expect(kiln.reload(kept.kernels), true) else kept.kernels = kiln.load { sources = path } end
  local x = kiln.zeros(1, "int32", "cuda")
  kept.kernels.put { grid = 1, block = 1 }(x)
  expect(x:to("cpu")[0], n)
end)

-- Replaced code stays for as long as its module, so each round has a module of its own.
activity("reloads with state", 1, function(kept, n)
  local path = support.write(kept.folder .. "/game.c", game(n))
  local m = kiln.load { sources = path }
  for version = 1, 6 do
    expect(m.frame(), n + version - 1)
    support.write(path, game(n + version))
    expect(kiln.reload(m), true)
    if version == 3 then assert(kiln.optimize(m)) end
    expect(m.game.frames, version)
  end
end)

-- These two take most of a second to build, so they are new in only some rounds, and else come from the cache.
activity("C++ objects, callbacks and exceptions", 1, function(kept, n)
  local m = kiln.load { cxx = SHAPES, defines = { STEP = kept.era } }
  for _ = 1, 50 do
    local label <close> = m.Label("label " .. n)
    expect(m.Label("dropped"):twice()[2] .. label:twice()[1], "droppedlabel " .. n)
    expect(m.apply(function(x) return x * 2 end, n), 2 * n + kept.era)
    raises(function() m.apply(function() error("from Lua") end, 0) end, "from Lua")
    raises(function() m.refuse("refusal " .. n) end, "refusal " .. n)
  end
  collectgarbage()
  expect(m.count_living(), 0)
end)

activity("launchers", 1, function(kept)
  local m = kiln.load { cuda = LAUNCHER, defines = { STEP = kept.era } }
  local x = kiln.zeros(32, "int32", "cuda")
  for _ = 1, 20 do expect(m.launch(x, 32), 0) end
  expect(x:to("cpu")[31], 20 * kept.era)
end)

activity("graphs", 4, function(kept, n)
  local device = n % 2 == 0 and "cpu" or "cuda"
  local weights, x = kiln.zeros(8, "float64", device), kiln.arange(8, "float64"):to(device)
  weights.requires_grad = true
  local step = kiln.graph(function(input)
    local loss = (weights * input):sum()
    loss:backward()
    return kept.relu((input * n):to("cpu"))
  end, x)
  for _ = 1, 9 do expect(step(x)[7], 7 * n) end
  expect(weights.grad:to("cpu")[7], 70)
  raises(function() step(kiln.zeros(9, "float64", device)) end, "[9]")
end)

local M = {}

local ROUNDS_PER_ERA = 8

-- Returns a function that runs one round, of the activities whose names contain `only` if that is given. Kernels need
-- NVRTC and the simulator.
function M.new(folder, only)
  local kept = { folder = folder, edited = support.write(folder .. "/edited.c", adder(0)), version = 0 }
  kept.add = kiln.load { sources = kept.edited, compiler = "tcc" }.add
  kept.tcc, kept.cc = kiln.load { c = LASTING, compiler = "tcc" }, kiln.load { c = LASTING, compiler = "cc" }
  kept.guests = kiln.load { sources = "guest.c", include_dirs = "../../src/include", compiler = "tcc" }
  kept.relu = require("kiln.ops.relu"):extend { with_cuda = false, compiler = "cc" }:load().relu
  local n, rounds = 0, 0
  return function()
    kept.era, rounds = 1 + rounds // ROUNDS_PER_ERA, rounds + 1
    for _, each in ipairs(activities) do
      for _ = 1, each.name:find(only or "", 1, true) and each.repeats or 0 do
        n = n + 1
        local ok, problem = xpcall(each.run, debug.traceback, kept, n)
        if not ok then error(("%s, number %d: %s"):format(each.name, n, problem), 0) end
      end
    end
  end
end

return M
