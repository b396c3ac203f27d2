local support = require "support"
local lacks = require("support.ops").lacks

local function tour(environment)
  local result = support.run({ support.kiln, support.source_dir .. "/examples/tour.lua" }, environment)
  assert.equal(0, result.status, result.output)
  assert.matches("y is now 11.0, 21.0, 31.0.*on cc.*keeps boxes 1 and 2", result.output)
  return result.output
end

describe("the tour", function()
  it("selects the simulator where there is no GPU, and says so", function()
    if lacks("cuda") then return pending(lacks("cuda")) end
    assert.matches("selects the simulator.*doubled on Kiln simulator is 2.0, 4.0, 6.0",
      tour({ KILN_CUDA = "/no/such/driver.so" }))
  end)

  it("runs its C without NVRTC, and says how to get that", function()
    assert.matches("Skipped.*pip install",
      tour({ CUDA_HOME = "/nowhere", KILN_CUDA = false, KILN_CACHE_DIR = support.folder() }))
  end)
end)
