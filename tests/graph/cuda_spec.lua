-- Graphs on CUDA: one launch for many kernels, streams, reloads and launchers.
local cuda = require "cuda.helpers"
local helpers = require "graph.helpers"
local kiln = require "kiln"
local support = require "support"

local refuses = helpers.refuses
local with_nvrtc, with_device = cuda.with_nvrtc(it, pending), cuda.with_device(it, pending)
local with_simulator = cuda.with_simulator(it, pending)

local SOURCE = [[
  __device__ float level;
  __global__ void add(float *x, float by) { x[threadIdx.x] += %s; }
  __global__ void poke(float *x, const int *at) { x[*at] = 1; }
  // The host decides by what the device holds, and counts its calls.
  void add_until(float *x, float limit) {
    static int calls;
    float first;
    add<<<1, 2>>>(x, ++calls);
    do {
      add<<<1, 2>>>(x, 10);
      cudaMemcpy(&first, x, sizeof first, cudaMemcpyDeviceToHost);
    } while (first < limit);
  }
]]

describe("a graph on CUDA", function()
  local folder, module
  local function loaded()
    folder = folder or support.folder({ ["a.cu"] = SOURCE:format("by") })
    module = module or kiln.load { sources = { folder .. "/a.cu" } }
    return module
  end

  local function add_three_times(x)
    local m = loaded()
    for _ = 1, 3 do m.add { grid = 1, block = 2 }(x, 1) end
    return x:clone()
  end

  with_nvrtc("is captured once, and then one launch on the current stream", function()
    local output = cuda.on_mock("trace", [[
      local m = kiln.load { cuda = "__global__ void add(float *x) { *x += 1; }" }
      local x = kiln.empty({ 1 }, "float32", "cuda")
      local g = kiln.graph(function() for _ = 1, 100 do m.add { n = 1 }(x) end end)
      g()
      print("replays")
      g()
      g()
      g = nil
      collectgarbage()
      print("end")
    ]])
    assert.equal(1, cuda.count(output, "end capture"))
    assert.equal("graph on stream 0\ngraph on stream 0\ndestroy graph\n", output:match("replays\n(.*)end\n"))
  end)

  with_device("is not replayed once the default device that it used has changed", function()
    local implicit = kiln.graph(function() return kiln.ones { 1 } end)
    local explicit = kiln.graph(function() return kiln.ones({ 1 }, "float32", "cpu") end)
    local previous = kiln.set_device("cuda")
    local _ <close> = setmetatable({}, { __close = function() kiln.set_device(previous) end })
    refuses("the default device has changed", implicit)
    assert.equal("cpu", explicit().device)
  end)

  with_device("keeps order when it is replayed on one stream after another", function()
    add_three_times(cuda.zeros(2))
    local g = kiln.graph(add_three_times, cuda.zeros(2))
    assert.matches("in one launch on cuda:0", tostring(g))
    local first <close>, second = kiln.cuda.stream(), kiln.cuda.stream()
    local results = {}
    for round = 1, 4 do
      local x = cuda.device({ round, 0 })
      results[round] = (round % 2 == 0 and first or second):run(g, x)
    end
    second:close()
    results[5] = first:run(g, cuda.device({ 5, 0 }))
    for round, result in ipairs(results) do assert.same({ round + 3, 3 }, result:totable()) end
  end)

  with_device("runs a launcher's host code again, with what the device holds by then", function()
    local m = loaded()
    local g = kiln.graph(function(x)
      m.add_until(x, 30)
      return x * 2
    end, cuda.device({ 100, 0 }))
    assert.same({ 64, 64 }, g(cuda.device({ 0, 0 })):totable())
    assert.same({ 66, 26 }, g(cuda.device({ 20, 0 })):totable())
  end)

  with_simulator("reports a kernel's fault", function()
    local m, x = loaded(), cuda.zeros(2)
    local g = kiln.graph(function(at)
      x:fill(0)
      m.poke { n = 1, block = 1 }(x, at)
    end, cuda.device({ 0 }, "int32"))
    refuses("poke", g, cuda.device({ 1 << 20 }, "int32"))
    g(cuda.device({ 1 }, "int32"))
    assert.same({ 0, 1 }, x:totable())
  end)

  with_device("refuses what it cannot replay", function()
    local m, x = loaded(), cuda.zeros(2)
    local stream <close>, pointer = kiln.cuda.stream(), kiln.ptr(x)
    refuses("device's variable", kiln.graph, function() return m.level end)
    refuses("(add)", kiln.graph, function() m.add { n = 1, block = 1 }(pointer, 1) end)
    refuses("stream", kiln.graph, function() m.add { n = 1, block = 1, stream = stream }(x, 1) end)
    refuses("stream", kiln.graph, function() stream:run(function() end) end)
    refuses("expected float32 [2] on cuda:0, got float32 [2] on cpu", kiln.graph(add_three_times, x), kiln.zeros { 2 })
  end)

  with_device("follows a reload", function()
    local g = kiln.graph(add_three_times, cuda.zeros(2))
    assert.same({ 3, 3 }, g(cuda.zeros(2)):totable())
    support.write(folder .. "/a.cu", SOURCE:format("2 * by"))
    assert(kiln.reload(module))
    for _ = 1, 3 do
      assert.same({ 6, 6 }, g(cuda.zeros(2)):totable())
      collectgarbage()
    end
  end)
end)
