-- Each example fails unless its kernel agrees with the plain C beside it.
local support = require "support"

local it = require("sim.cases").it

local function run(name, size)
  local result = support.run({ support.kiln, support.source_dir .. "/examples/" .. name, size })
  assert.equal(0, result.status, result.output)
  return result.output
end

describe("the tensor-core examples", function()
  it("multiply matrices, with no wasted sector, bank conflict or divergence", function()
    assert.matches("the 96 by 96 product .* agrees.* 0 +0 +0  in all", run("tensor_cores.lua", "96"))
  end)

  it("compute attention for whole and partial tiles", function()
    for _, length in ipairs({ "1", "32", "75" }) do assert.matches("agrees", run("attention.lua", length)) end
  end)
end)
