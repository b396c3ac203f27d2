local kiln = require "kiln"
local support = require "support"
local reference = require "tensor.reference"

local build, at = reference.build, reference.at

local operators = {
  ["+"] = function(a, b) return a + b end,
  ["-"] = function(a, b) return a - b end,
  ["*"] = function(a, b) return a * b end,
  ["/"] = function(a, b) return a / b end,
  ["negate"] = function(a) return -a end,
}

local real_dtypes = table.move(reference.dtypes, 2, 13, 1, {})

-- numpy.promote_types of NumPy 2.4, in the order of `codes`.
local codes = { "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16" }
local promotions = [[
  b1  i1  i2  i4  i8  u1  u2  u4  u8  f2  f4  f8  c8  c16
  i1  i1  i2  i4  i8  i2  i4  i8  f8  f2  f4  f8  c8  c16
  i2  i2  i2  i4  i8  i2  i4  i8  f8  f4  f4  f8  c8  c16
  i4  i4  i4  i4  i8  i4  i4  i8  f8  f8  f8  f8  c16 c16
  i8  i8  i8  i8  i8  i8  i8  i8  f8  f8  f8  f8  c16 c16
  u1  i2  i2  i4  i8  u1  u2  u4  u8  f2  f4  f8  c8  c16
  u2  i4  i4  i4  i8  u2  u2  u4  u8  f4  f4  f8  c8  c16
  u4  i8  i8  i8  i8  u4  u4  u4  u8  f8  f8  f8  c16 c16
  u8  f8  f8  f8  f8  u8  u8  u8  u8  f8  f8  f8  c16 c16
  f2  f2  f4  f8  f8  f2  f4  f8  f8  f2  f4  f8  c8  c16
  f4  f4  f4  f8  f8  f4  f4  f8  f8  f4  f4  f8  c8  c16
  f8  f8  f8  f8  f8  f8  f8  f8  f8  f8  f8  f8  c16 c16
  c8  c8  c8  c16 c16 c8  c8  c16 c16 c8  c8  c16 c8  c16
  c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16
]]

local function dtype_of(code)
  local kinds = { i = "int", u = "uint", f = "float", c = "complex" }
  return code == "b1" and "bool" or kinds[code:sub(1, 1)] .. 8 * tonumber(code:sub(2))
end

describe("promotion", function()
  it("agrees with NumPy", function()
    local expected = promotions:gmatch("%w+")
    for _, a in ipairs(codes) do
      for _, b in ipairs(codes) do
        assert.equal(dtype_of(expected()), (kiln.ones(1, dtype_of(a)) + kiln.ones(1, dtype_of(b))).dtype, a .. b)
      end
    end
  end)

  it("places bfloat16, Lua numbers and integer division", function()
    local function one(dtype) return kiln.ones(1, dtype) end
    for _, case in ipairs({
      { "float32", one("bfloat16") + one("float16") }, { "bfloat16", one("bfloat16") + one("uint8") },
      { "float16", one("float16") * 0.5 }, { "int8", 2 * one("int8") }, { "float64", one("int8") * 0.5 },
      { "int64", one("bool") + 1 }, { "float64", one("int8") / one("int8") }, { "float64", one("uint8") / 1000 },
    }) do
      assert.equal(case[1], case[2].dtype)
    end
  end)
end)

local function random_operand(shape, dtype, device)
  local signs = dtype:find("^u") and { 1 } or { 1, -1 }
  local values = build(shape, function() return math.random(100) * reference.pick(signs) end)
  return values, reference.scattered(values, shape, dtype, device)
end

reference.each_device("arithmetic", function(device, it)
  before_each(function() math.randomseed(7) end)

  it("matches Lua's own, for any dtypes, shapes and layouts", function()
    for _ = 1, 150 do
      local shape = reference.random_shape()
      local a_shape, b_shape = reference.smaller_shape(shape), reference.smaller_shape(shape)
      local a_dtype = reference.pick(real_dtypes)
      local a_values, a = random_operand(a_shape, a_dtype, device)
      local b_values, b = random_operand(b_shape, reference.pick({ a_dtype, reference.pick(real_dtypes) }), device)
      local choice = math.random(6)
      if choice == 1 then b, b_values, b_shape = 7, 7, {} end
      for name, operator in pairs(operators) do
        local swapped = choice <= 3 and name ~= "negate" and math.random(2) == 1
        local result = swapped and operator(b, a) or operator(a, b)
        assert.same(build(result.shape, function(index)
          local x, y = at(a_values, a_shape, index), name ~= "negate" and at(b_values, b_shape, index)
          return reference.element(swapped and operator(y, x) or operator(x, y), result.dtype)
        end), result:totable(), name .. " " .. result.dtype)
        assert.equal(name == "negate" and #a_shape or math.max(#a_shape, #b_shape), result.ndim)
      end
    end
  end)

  it("broadcasts both operands at once", function()
    local column, row = kiln.tensor({ { 10 }, { 20 } }, "int32", device), kiln.tensor({ 1, 2, 3 }, "int32", device)
    assert.same({ { 9, 8, 7 }, { 19, 18, 17 } }, (column - row):totable())
  end)

  it("computes with complex numbers", function()
    for _, dtype in ipairs({ "complex64", "complex128" }) do
      local a = kiln.tensor({ { 1, 2 }, { 11, -2 } }, dtype, device)
      local b = kiln.tensor({ { 3, -4 }, { 2, 1 } }, dtype, device)
      assert.same({ { 4, -2 }, { 13, -1 } }, (a + b):totable())
      assert.same({ { 2, -6 }, { -9, 3 } }, (-(a - b)):totable())
      assert.same({ { 11, 2 }, { 24, 7 } }, (a * b):totable())
      assert.same({ { -2, 1 }, { 2, 11 } }, (a * { 0, 1 }):totable())
      assert.same({ 12, 0 }, a:sum():item())
      assert.is_true(kiln.allclose(a / b, kiln.tensor({ { -0.2, 0.4 }, { 4, -3 } }, dtype)))
    end
    local huge = kiln.tensor({ { 1e300, 1e300 } }, "complex128", device)
    assert.same({ 1, 0 }, (huge / huge):item())
  end)

  it("adds and multiplies booleans as 'or' and 'and', and counts them", function()
    local a, b = kiln.tensor({ 1, 1, 0, 0 }, "bool", device), kiln.tensor({ 1, 0, 1, 0 }, "bool", device)
    assert.same({ true, true, true, false }, (a + b):totable())
    assert.same({ true, false, false, false }, (a * b):totable())
    assert.same({ 2, false, true }, { a:sum():item(), a:min():item(), a:max():item() })
  end)

  it("reduces whole and along every axis", function()
    local reducers = { sum = operators["+"], min = math.min, max = math.max }
    for round = 1, 60 do
      local shape, dtype = reference.random_shape(1), reference.pick(real_dtypes)
      if round <= 4 then shape = ({ { 4500 }, { 2, 1100 }, { 70, 2, 19 }, { 35, 150 } })[round] end
      local values, t = random_operand(shape, dtype, device)
      local axis = round <= 4 and 1 or math.random(#shape)
      local rest = table.move(shape, 1, #shape, 1, {})
      table.remove(rest, axis)
      for name, reducer in pairs(reducers) do
        local along, total = t[name](t, axis - 1), nil
        local result_dtype = name == "sum" and dtype:gsub("int%d+", "int64") or dtype
        assert.same({ result_dtype, build(rest, function(index)
          local full, value = table.move(index, 1, #index, 1, {}), nil
          table.insert(full, axis, 1)
          for position = 1, shape[axis] do
            full[axis] = position
            value = value and reducer(value, at(values, shape, full)) or at(values, shape, full)
          end
          total = total and reducer(total, value) or value
          return reference.element(value, result_dtype)
        end) }, { along.dtype, along:totable() })
        assert.equal(reference.element(total, result_dtype), t[name](t):item())
      end
    end
  end)

  it("rounds a 64-bit integer to bfloat16 only once", function()
    local tie, below, above = (1 << 60) + (1 << 52), 2.0 ^ 60, 2.0 ^ 60 + 2.0 ^ 53
    assert.same({ below, below, above, -below, -above },
      kiln.tensor({ tie - 1, tie, tie + 1, 1 - tie, -1 - tie }, "int64", device):to("bfloat16"):totable())
    assert.equal(8 * above, kiln.tensor(8 * tie + 1, "uint64", device):to("bfloat16"):item())
  end)

  it("takes a mean whose sum would not fit", function()
    local grid = kiln.tensor({ { 1, 2 }, { 4, 8 } }, "int8", device)
    assert.same({ "float64", 3.75, { 2.5, 5 }, { 1.5, 6 } },
      { grid:mean().dtype, grid:mean():item(), grid:mean(0):totable(), grid:mean(-1):totable() })
    local halves = kiln.tensor({ 60000, 60000, 30000 }, "float16", device):mean()
    assert.same({ "float16", 49984 }, { halves.dtype, halves:item() }) -- the even neighbour of 50000
    assert.equal(2.0 ^ 63, kiln.tensor({ math.maxinteger, math.maxinteger }, "int64", device):mean():item())
    assert.same({ 2, -1 }, kiln.tensor({ { 1, 2 }, { 3, -4 } }, "complex64", device):mean():item())
    local of_nothing = kiln.zeros(0, "float32", device):mean():item()
    assert.are_not.equal(of_nothing, of_nothing)
  end)

  it("lets NaN win a minimum or a maximum", function()
    for position = 0, 36, 6 do
      local t = kiln.arange(37, "float32", device)
      t[position] = 0 / 0
      assert.are_not.equal(t:min():item(), t:min():item())
      assert.are_not.equal(t:max():item(), t:max():item())
    end
  end)

  it("sums without drift", function()
    local n = device == "cpu" and 1000000 or 20000
    assert.equal(n / 10, kiln.empty(n, "float32", device):fill(0.1):sum():item())
    assert.near(n / 10, kiln.empty(n, "float64", device):fill(0.1):sum():item(), n * 2e-16)
    assert.near(n / 10, kiln.empty({ n, 2 }, "float64", device):fill(0.1):sum(0)[1], n * 2e-16)
    assert.equal(5000, kiln.ones(5000, "float16", device):sum():item())
  end)

  it("refuses tensors on different devices", function()
    local t = kiln.ones(1, "float32", device)
    if device == "cpu" then return assert.equal(2, (t + kiln.ones(1)):item()) end
    support.raises(function() return t + kiln.ones(1) end, "different devices, cuda:0 and cpu")
  end)
end)

describe("large operations", function()
  it("sum floats exactly, whatever the width and the length", function()
    for _, shape in ipairs({ { 31, 1 }, { 33, 1 }, { 4099, 1 }, { 17, 2 }, { 301, 4 }, { 300, 3 }, { 129, 32 },
      { 37, 1024 }, { 19, 1061 }, { 3, 2053 }, { 1, 1030 } }) do
      local rows, width = shape[1], shape[2]
      local grid = (kiln.arange(rows * width) + (1 << 23)):reshape(shape) -- any two add up to more than a float holds
      local expected = build({ width }, function(index)
        return reference.element(rows * ((1 << 23) + index[1] - 1) + width * rows * (rows - 1) // 2, "float32")
      end)
      assert.same(expected, grid:sum(0):totable())
      assert.same(expected, grid:transpose():sum(1):totable())
    end
  end)

  it("are right, with the same bits on any number of threads", function()
    local script = [[
      local kiln = require "kiln"
      local n = 700 * 1001
      local grid = kiln.arange(n, "int32"):reshape(700, 1001)
      local moved = (grid:transpose() + kiln.arange(700, "int64")):transpose():contiguous()
      assert(moved:sum():item() == n * (n - 1) // 2 + 1001 * 700 * 699 // 2)
      assert(moved:get(699, 1000) == n - 1 + 699 and moved:max(0)[5] == 699 * 1002 + 5 and moved:min(1)[3] == 3006)
      kiln.seed(2)
      local noise = kiln.randn({ 700, 1001 }, "float64")
      print(("%a %a %a"):format(noise:sum():item(), noise:sum(0)[1000], noise:sum(1)[699]))
      noise = kiln.randn({ 700, 1100 }) / kiln.rand({ 700, 1100 })
      print(("%a %a"):format(noise:sum():item(), noise:sum(0)[1099]))
    ]]
    assert.equal(support.eval(script, { KILN_NUM_THREADS = "1" }), support.eval(script, { KILN_NUM_THREADS = "3" }))
  end)
end)

describe("kiln.allclose", function()
  it("takes an empty tensor to be close only to another", function()
    assert.is_false(kiln.allclose(kiln.ones({ 0 }), kiln.tensor({ 123 })))
    assert.is_false(kiln.allclose(kiln.ones({ 1, 3 }), kiln.ones({ 0, 3 }, "float32", "cuda")))
    assert.is_false(kiln.allclose(kiln.ones({ 0 }), 123))
    assert.is_true(kiln.allclose(kiln.ones({ 0, 3 }), kiln.zeros({ 0, 3 })))
  end)

  it("tells neighbouring 64-bit integers apart", function()
    local large, exact = kiln.tensor({ 1 << 60 }, "int64"), { rtol = 0, atol = 0 }
    assert.is_false(kiln.allclose(large, large + 1, exact))
    assert.is_false(kiln.allclose(large, (1 << 60) + 1, exact))
    assert.is_true(kiln.allclose(large, large:to("uint64"), exact))
  end)
end)
