local kiln = require "kiln"
local support = require "support"

local FOLDER = support.source_dir .. "/tests/torch/"

local function check(got_lines)
  local count = 0
  for line in io.lines(FOLDER .. "expected.txt") do
    count = count + 1
    local head, values = line:match("^(.* => [^:]*)(.*)$")
    local got_head, got_values = got_lines[count]:match("^(.* => [^:]*)(.*)$")
    assert.equal(head, got_head)
    local next_got, tolerance = got_values:gmatch(" (%S+)"), head:find("=> Half") and 1e-3 or 2e-5
    for value in values:gmatch(" (%S+)") do
      local want, got = tonumber(value), tonumber(next_got())
      assert(math.abs(got - want) <= tolerance * math.abs(want), ("%s\nbut got %s"):format(line, got_values))
    end
  end
  assert.is_true(count == #got_lines and count > 150)
end

it("at::Tensor gives PyTorch's dtypes, shapes, values and errors", function()
  local m = kiln.load { sources = { FOLDER .. "methods.cpp" }, cxxflags = "-O0" }
  check(m.results("cpu"))
end)
