local kiln = require "kiln"
local support = require "support"
local on_device = require("cuda.helpers").with_device(it, pending)

local FOLDER = support.source_dir .. "/tests/paddle/"
local builder = kiln.op { sources = { FOLDER .. "functions.cc" }, cxxflags = "-O0" }

local function check(device)
  local text = string.char(table.unpack(builder:load().results(kiln.ones(1, "float32", device)):totable()))
  local next_line, count = text:gmatch("[^\n]+"), 0
  for line in io.lines(FOLDER .. "expected.txt") do
    local head, values = line:match("^(.* => [^:]*)(.*)$")
    local got_head, got_values = next_line():match("^(.* => [^:]*)(.*)$")
    assert.equal(head, got_head)
    local next_got = got_values:gmatch(" (%S+)")
    for value in values:gmatch(" (%S+)") do
      local want, got = tonumber(value), tonumber(next_got())
      assert(math.abs(got - want) <= 2e-5 * math.abs(want), ("%s\nbut got %s"):format(line, got_values))
    end
    count = count + 1
  end
  assert.is_true(count > 100 and next_line() == nil)
end

describe("paddle::Tensor gives Paddle's dtypes, shapes, values and errors", function()
  it("on the CPU", function() check("cpu") end)
  on_device("on CUDA", function() check("cuda") end)
end)
