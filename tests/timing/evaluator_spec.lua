local kiln = require "kiln"
local support = require "support"

local function spin(seconds)
  local stop = kiln.now() + seconds
  repeat until kiln.now() >= stop
end

describe("kiln.time_evaluator", function()
  it("discards one call, passes nil arguments on, and runs f_preproc before each repeat", function()
    local trace = {}
    local function note(letter)
      return function(...)
        assert.same({ n = 3, 1, nil, "x" }, table.pack(...))
        trace[#trace + 1] = letter
      end
    end
    local options = { number = 3, ["repeat"] = 2, f_preproc = note("p"), cache_flush_bytes = 1 << 16 }
    local timing = kiln.time_evaluator(note("f"), options)(1, nil, "x")
    assert.equal("fpfffpfff", table.concat(trace))
    assert.equal(2, #timing.results)
  end)

  it("takes any number of arguments", function()
    for _, count in ipairs({ 0, 1, 100, 300 }) do
      local calls = 0
      local function subject(...) calls = calls + (select("#", ...) == count and 1 or 0) end
      kiln.time_evaluator(subject)(table.unpack({}, 1, count))
      assert.equal(11, calls)
    end
  end)

  it("gives the statistics of its repeats, in seconds for one call, and prints milliseconds", function()
    local timing = kiln.time_evaluator(spin, { number = 2, repeats = 4 })(0.001)
    local a, b, c, d = table.unpack(timing.results)
    local sorted, mean = { a, b, c, d }, (a + b + c + d) / 4
    table.sort(sorted)
    assert.is_true(timing.min >= 0.001)
    assert.same({ sorted[1], (sorted[2] + sorted[3]) / 2, sorted[4] }, { timing.min, timing.median, timing.max })
    assert.near(mean, timing.mean, 1e-12)
    assert.near(math.sqrt((a * a + b * b + c * c + d * d) / 4 - mean * mean), timing.std, 1e-8)
    assert.matches("mean %(ms%).*" .. ("%.4f"):format(timing.mean * 1e3), tostring(timing))
    assert.is_false(timing.simulated)
  end)

  it("raises number until a repeat lasts min_repeat_ms, and cools down between repeats", function()
    local timing = kiln.time_evaluator(math.abs, { number = 1, min_repeat_ms = 20, limit_zero_time_iterations = 0 })(1)
    assert.is_true(timing.number > 1 and timing.results[1] * timing.number >= 0.01999)
    local starts = {}
    local function stamp() starts[#starts + 1] = kiln.now() end
    kiln.time_evaluator(math.abs,
      { repeats = 4, cooldown_interval_ms = 20, repeats_to_cooldown = 2, f_preproc = stamp })(1)
    assert.is_true(starts[2] - starts[1] >= 0.02 and starts[4] - starts[3] >= 0.02)
  end)

  it("waits for the optimised tier behind a Lua function, and says when there is none", function()
    local m = kiln.load { c = "int timed(int x) { return x + 1; }" }
    kiln.time_evaluator(function() return m.timed(1) end)()
    assert.equal("cc", kiln.info(m).tier)
    local pinned = kiln.load { compiler = "tcc", c = "int n; int count(void) { return ++n; }" }
    assert.matches("TinyCC.*compiler is", tostring(kiln.time_evaluator(pinned.count)()))
  end)

  it("times kernels on their device, and says that the simulator did", function()
    if not (kiln.enabled("cuda") and kiln.enabled("nvrtc")) then return pending("CUDA cannot run") end
    local m = kiln.load { cuda = "__global__ void add(float *x) { x[threadIdx.x] += 1; }" }
    local x = kiln.zeros({ 4 }, "float32", "cuda")
    local timing = kiln.time_evaluator(function() m.add { grid = 1, block = 4 }(x) end, { number = 5 })()
    assert.same({ 6, "cuda:0" }, { x:to("cpu")[3], timing.device })
    assert.equal(kiln.cuda.devices()[1].simulated, tostring(timing):find("simulated") ~= nil)
    assert.equal("cpu", kiln.time_evaluator(math.abs)(1).device)
  end)

  it("refuses bad options, and lets the function's error through", function()
    support.raises(function() kiln.time_evaluator(3) end, "expected a function")
    support.raises(function() kiln.time_evaluator(print, { numbr = 1 }) end, "did you mean 'number'")
    support.raises(function() kiln.time_evaluator(print, { number = 0 }) end, "'number' must be", "got 0")
    support.raises(function() kiln.time_evaluator(print, { min_repeat_ms = 0 / 0 }) end, "'min_repeat_ms'")
    support.raises(function() kiln.time_evaluator(print, { repeats = 1, ["repeat"] = 2 }) end, "differ")
    support.raises(function() kiln.time_evaluator(error)("boom") end, "boom")
  end)
end)
