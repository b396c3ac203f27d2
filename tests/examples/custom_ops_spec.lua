local kiln = require "kiln"
local support = require "support"

-- Runs an example, checks what it prints against its `-->` comments, and returns its module and other lines.
local function run_example(name)
  local path, printed = ("%s/examples/custom_ops/%s.lua"):format(support.source_dir, name), {}
  local environment = setmetatable({ print = function(line) printed[#printed + 1] = tostring(line) end },
    { __index = _G })
  local module = assert(loadfile(path, "t", environment))()
  local count = 0
  for expected in support.read(path):gmatch("%-%-> ([^\n]*)") do
    assert.equal(expected, table.remove(printed, 1))
    count = count + 1
  end
  assert.is_true(count > 0)
  return module, printed
end

local function learned(values)
  local tensor = kiln.tensor(values, "float64")
  tensor.requires_grad = true
  return tensor
end

describe("examples/custom_ops", function()
  it("two_ops has the right gradients", function()
    local m = run_example("two_ops")
    assert.same({ { 1, 9 }, { 4, 16 } }, m.square(kiln.tensor({ { 1, -2 }, { 3, 4 } }):transpose(0, 1)):totable())
    assert.is_true(kiln.gradcheck(m.square, { learned({ -1.5, 0, 0.7 }) }))
    assert.is_true(kiln.gradcheck(m.tanh, { learned({ -1.5, 0, 0.7 }) }))
  end)

  it("multi_out gives a copy, zeros and ones", function()
    local m, x = run_example("multi_out"), learned({ { 1, 2, 3 } })
    local copy, zeros, ones = m.multi_out(x)
    assert.same({ { 1, 2, 3 } }, copy:totable())
    assert.same({ { 0, 0, 0 } }, zeros:totable())
    assert.same({ { 1, 1, 1 } }, ones:totable())
    local loss = (copy * 2 + zeros):sum()
    loss:backward()
    assert.same({ { 2, 2, 2 } }, x.grad:totable())
    assert.same({}, select(3, m.multi_out(kiln.ones({}))).shape)
  end)

  it("attr_test notices each wrong attribute", function()
    local m = run_example("attr_test")
    local right = { true, 10, 3.14, 10000000000, "StrAttr" }
    for index = 2, 5 do right[index + 4] = { right[index], right[index], right[index] } end
    assert.same({ 5 }, m.attr_test(kiln.tensor({ 5 }), table.unpack(right)):totable())
    for index, case in ipairs({
      { false, "flag" }, { 11, "count == 10" }, { 3.15, "ratio - 3.14" }, { 1410065408, "total ==" }, { "x", "label," },
      { { 10, 10, 9 }, "counts[i]" }, { { 3.14, 3, 3.14 }, "ratios[i]" }, { { 0, 0, 0 }, "totals[i]" },
      { { "StrAttr", "StrAttr", "" }, "labels[i]" },
    }) do
      local attributes = { table.unpack(right) }
      attributes[index] = case[1]
      support.raises(function() m.attr_test(kiln.tensor({ 5 }), table.unpack(attributes)) end, case[2])
    end
  end)

  it("dispatch takes the listed dtypes and no others", function()
    local ops, printed = run_example("dispatch")
    assert.matches("complex64.*complex128", printed[1])
    local families = {
      int8 = "integer", uint8 = "integer", int16 = "integer", int32 = "integer", int64 = "integer", uint16 = "none",
      float16 = "half", float32 = "float", float64 = "float", complex64 = "complex", complex128 = "complex",
    }
    for name, identity in pairs(ops) do
      for dtype, family in pairs(families) do
        local x = kiln.tensor({ 1, 2, 100 }):to(dtype)
        if name:find(family) then
          assert.same({ dtype, x:totable() }, { identity(x).dtype, identity(x):totable() })
        else
          support.raises(function() identity(x) end, dtype)
        end
      end
    end
  end)
end)
