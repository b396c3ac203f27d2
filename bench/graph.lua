-- A graph's replay against the same function run eagerly. It needs no GPU: launches go to a driver that does nothing.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local MOCK = bench.build_dir .. "/libkiln-mock-driver.so"
local OPS, ELEMENTS, CALLS = 100, 16, 200

if os.getenv("KILN_CUDA") ~= MOCK then
  local scratch <close> = bench.scratch()
  return io.write(bench.run({ "env", "KILN_CUDA=" .. MOCK, "KILN_CACHE_DIR=" .. scratch.path, bench.kiln, arg[0] }))
end

local function compare(measure, factor, fn, x)
  fn(x)
  local g = kiln.graph(fn, x)
  local function repeated(action)
    return function()
      for _ = 1, CALLS do action(x) end
    end
  end
  local replayed, eager = bench.best(30, repeated(g), repeated(fn))
  bench.faster(measure, replayed / CALLS, "eager", eager / CALLS, factor)
  return g
end

-- The bytes that Lua allocates for one call.
local function allocated(action, x)
  collectgarbage()
  collectgarbage("stop")
  local before = collectgarbage("count")
  for _ = 1, 32 * CALLS do action(x) end
  local bytes = (collectgarbage("count") - before) * 1024 / (32 * CALLS)
  collectgarbage("restart")
  return bytes
end

local function chain(step)
  return function(x)
    for _ = 1, OPS do x = step(x) end
    return x
  end
end

local x, w = kiln.randn { ELEMENTS }, kiln.ones { ELEMENTS }
local relu = require("kiln.ops.relu"):load()
relu.relu(x)
kiln.optimize(relu)

local arithmetic = compare("100 small CPU ops: arithmetic", 5, function(y)
  for _ = 1, OPS // 2 do y = y * w + 0.5 end
  return y
end, x)
local wrapped = compare("100 small CPU ops: the relu op", 5, chain(relu.relu), x)

local result = allocated(kiln.empty_like, x)
local most = math.max(allocated(arithmetic, x), allocated(wrapped, x))
bench.row("their replay's allocations", ("%.0f bytes; its result alone takes %.0f"):format(most, result),
  "no more", most < result + 1)

local m = kiln.load { cuda = "__global__ void scale(float *x, float by, int n) { x[threadIdx.x] *= by; }" }
local on_device = kiln.empty({ ELEMENTS }, "float32", "cuda")
compare("100 small kernels, host time: launches", 10, chain(function(y)
  m.scale { n = ELEMENTS }(y, 2, ELEMENTS)
  return y
end), on_device)
compare("100 small kernels, host time: the relu op", 10, chain(relu.relu), on_device)
