-- Compares the tensor maths, and its gradients, with NumPy on the cases that maths_cases.py draws.
local kiln = require "kiln"
local reference = require "tensor.reference"
local support = require "support"

local TOLERANCES = {
  float16 = { rtol = 2e-3, atol = 1e-3, equal_nan = true },
  float32 = { rtol = 2e-6, atol = 5e-5, equal_nan = true },
  complex128 = { rtol = 1e-12, atol = 1e-13 },
  float64 = { rtol = 1e-12, atol = 1e-13, equal_nan = true },
}
local DIFFERENCES = { rtol = 1e-5, atol = 1e-5 }

local function draw_cases()
  local archive = support.folder() .. "/cases.npz"
  for _, python in ipairs({ "/usr/bin/python3", "python3" }) do
    if support.run({ python, "-c", "import numpy" }).status == 0 then
      local drawn = support.run({ python, support.source_dir .. "/tests/tensor/maths_cases.py", archive })
      assert(drawn.status == 0, drawn.output)
      return assert(load("return {" .. drawn.output .. "}"))(), kiln.read(archive)
    end
  end
end

local cases, arrays = draw_cases()

local function check(case, device)
  local function stored(name) return arrays[case.prefix .. name] end
  local names = { kiln = kiln, X = case.X, K = case.K, KEEP = { keepdim = true } }
  for _, name in ipairs({ "a", "b", "c", "i" }) do
    local values = stored(name)
    if values then
      names[name] = values:numel() == 0 and values:to(device)
        or reference.scattered(values, values.shape, values.dtype, device)
      if stored("gradient_" .. name) then names[name].requires_grad = true end
    end
  end
  local loss
  for position, got in ipairs({ assert(load("return " .. case.lua, case.lua, "t", names))() }) do
    local want, weight = stored("result" .. position), stored("weight" .. position)
    assert.equal(want.dtype, got.dtype)
    kiln.assert_close(got, want, TOLERANCES[want.dtype])
    if weight then loss = (got * weight:to(device)):sum():to("float64") + (loss or 0) end
  end
  if not loss then return end
  loss:backward()
  for _, name in ipairs({ "a", "b", "c" }) do
    local want = stored("gradient_" .. name)
    if want then kiln.assert_close(names[name].grad or kiln.zeros_like(want), want, DIFFERENCES) end
  end
end

reference.each_device("the tensor maths", function(device, it)
  it("agrees with NumPy", function()
    if not cases then return pending("NumPy is not installed (python3-numpy)") end
    math.randomseed(20)
    assert.is_true(#cases > 400)
    local failures = {}
    for _, case in ipairs(cases) do
      local ok, problem = pcall(check, case, device)
      local a = arrays[case.prefix .. "a"]
      if not ok then
        failures[#failures + 1] = ("%s, with a = %s [%s] and X = %d: %s"):format(
          case.lua, a.dtype, table.concat(a.shape, ", "), case.X, problem)
      end
      if #failures == 8 then break end
    end
    assert(#failures == 0, table.concat(failures, "\n"))
  end)
end)
