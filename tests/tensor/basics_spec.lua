local kiln = require "kiln"
local support = require "support"
local reference = require "tensor.reference"

local raises = support.raises

reference.each_device("elements", function(device, it)
  it("makes constants of every dtype", function()
    for _, dtype in ipairs(reference.dtypes) do
      local zero, one = reference.element(0, dtype), reference.element(1, dtype)
      assert.same({ { zero }, { zero } }, kiln.zeros({ 2, 1 }, dtype, device):totable())
      assert.same({ one, one }, kiln.ones(2, dtype, device):totable())
      assert.same({ zero, one }, kiln.arange(2, dtype, device):totable())
      assert.same(one, kiln.ones({}, dtype, device):item())
    end
  end)

  it("fills all of a long tensor and nothing beside it", function()
    local t = kiln.zeros(20003, "int32", device)
    t:slice(0, 1, 20002):fill(7)
    assert.same(reference.build({ 20003 }, function(i) return i[1] % 20002 == 1 and 0 or 7 end), t:totable())
  end)

  it("keeps the ends of each integer range", function()
    local ends = { int8 = { -128, 127 }, uint8 = { 0, 255 }, int16 = { -32768, 32767 }, uint16 = { 0, 65535 },
      int32 = { -1 << 31, (1 << 31) - 1 }, uint32 = { 0, (1 << 32) - 1 }, int64 = { math.mininteger, math.maxinteger } }
    for dtype, range in pairs(ends) do
      local t = kiln.tensor(range, dtype, device)
      assert.same(range, t:totable())
      if dtype ~= "int64" then
        raises(function() t[0] = range[1] - 1 end, dtype, tostring(range[1] - 1))
        raises(function() t:fill(range[2] + 1) end, dtype, tostring(range[2] + 1))
      end
      raises(function() t:set(0, 1.5) end, "an integer", "1.5")
    end
  end)

  it("indexes from 0, by element and by row", function()
    local t = kiln.arange(6, "int32", device):reshape(2, 3)
    assert.same({ 2, 5, 3, 2, 3, 3 }, { t[0][2], t:get(1, 2), t[1.0][0], #t, t:size(1), t:size(-1) })
    t[0][1] = 10
    t:set(1, 1, 20)
    assert.same({ { 0, 10, 2 }, { 3, 20, 5 } }, t:totable())
    t[0], t[1] = { 7, 8, 9 }, 4
    t[1][0] = kiln.tensor(6, "int32")
    assert.same({ { 7, 8, 9 }, { 6, 4, 4 } }, t:totable())
    local seen = {}
    for i, row in t:each() do
      for j, value in row:each() do seen[#seen + 1] = i * 100 + j * 10 + value end
    end
    assert.same({ 7, 18, 29, 106, 114, 124 }, seen)
  end)

  it("holds complex elements as pairs", function()
    local t = kiln.tensor({ { 1, 2 }, { 3, -4 } }, "complex64", device)
    assert.same({ { 2 }, { 3, -4 } }, { t.shape, t[1] })
    t[0] = { 5, 6 }
    assert.same({ { 5, 6 }, { 3, -4 } }, t:totable())
    assert.same({ { 1, 0 }, { 2, 0 } }, kiln.tensor({ 1, 2 }, "complex128", device):totable())
  end)

  it("treats an empty tensor as ordinary", function()
    local t = kiln.zeros({ 2, 0, 3 }, "float32", device)
    assert.same({ {}, {} }, (t + 1):to("int8"):totable())
    assert.same({ 3, 0, 2 }, t:transpose():clone().shape)
    assert.same({ { 0, 0, 0 }, { 0, 0, 0 } }, t:sum(1):totable())
    assert.same({ 0, 3 }, t:max(0).shape)
    raises(function() return t:max() end, "max: no elements")
  end)

  it("draws the same numbers from the same seed", function()
    kiln.seed(3)
    local expected = { kiln.rand(5):totable(), kiln.randn(5):totable() }
    kiln.seed(3)
    assert.same(expected, { kiln.rand(5, nil, device):totable(), kiln.randn(5, nil, device):totable() })
    assert.are_not.same(expected[1], kiln.rand(5):totable())
  end)

  it("becomes the default device", function()
    local previous = kiln.set_device(device)
    local made = kiln.zeros(1).device
    assert.same({ "cpu", made }, { previous, kiln.set_device(previous) })
    assert.equal(device == "cpu" and "cpu" or "cuda:0", made)
    assert.equal("cpu", kiln.zeros(1).device)
  end)
end)

describe("random tensors", function()
  it("have the right moments and range", function()
    kiln.seed(1)
    local n = 100001
    local uniform, normal = kiln.rand(n, "float64"), kiln.randn(n, "float64")
    local squares = normal * normal
    assert.near(1 / 2, uniform:sum():item() / n, 0.005)
    assert.near(1 / 3, (uniform * uniform):sum():item() / n, 0.005)
    assert.near(0, normal:sum():item() / n, 0.02)
    assert.near(1, squares:sum():item() / n, 0.02)
    assert.near(3, (squares * squares):sum():item() / n, 0.15)
    assert.near(0, (normal:slice(0, 1) * normal:slice(0, 0, n - 1)):sum():item() / n, 0.02)
    for _, dtype in ipairs({ "float16", "bfloat16", "float32" }) do
      local t = kiln.rand(n, dtype)
      assert.is_true(t:min():item() >= 0 and t:max():item() < 1)
    end
  end)
end)

describe("bad input", function()
  local t = kiln.zeros({ 2, 3 })
  local cyclic = {}
  cyclic[1] = cyclic
  for _, case in ipairs({
    { function() return t[2] end, "index 2 is out of range for axis 0 of shape [2, 3]" },
    { function() return t[-1] end, "index -1 is out of range" },
    { function() return t[0.5] end, "an index must be an integer, got 0.5" },
    { function() return t.shap end, "did you mean 'shape'?" },
    { function() t.shape = { 6 } end, "'shape' cannot be set" },
    { function() return t:get(1) end, "needs 2 indices, got 1" },
    { function() return t:size(2) end, "axis 2 is out of range" },
    { function() return t.sum() end, "sum: expected a tensor, got nil" },
    { function() return t:sum(0, true) end, "sum: the options must be a table such as { keepdim = true }" },
    { function() return t:item() end, "expected one element, got shape [2, 3]" },
    { function() return t:reshape(4, -1) end, "cannot reshape [2, 3] (6 elements) to [4, -1]" },
    { function() return t:slice(1, 2, 4) end, "2 to 4 is out of range for axis 1" },
    { function() return t:slice(1, 0, 3, 0) end, "the step must be at least 1" },
    { function() return t:to("float") end, "unknown dtype 'float'; the dtypes are bool," },
    { function() return t:to("cuda:x") end, "unknown device 'cuda:x'" },
    { function() return t + kiln.zeros(2) end, "shapes [2, 3] and [2] do not broadcast" },
    { function() return t * "2" end, "expected a tensor or a number, got '2'" },
    { function() return t:to("uint8") + 256 end, "from 0 to 255 for uint8, got 256" },
    { function() return -t:to("bool") end, "not defined for bool" },
    { function() return t:to("complex64"):max() end, "max: not defined for complex64" },
    { function() return t:copy(kiln.zeros(2)) end, "cannot broadcast shape [2] to [2, 3]" },
    { function() return t:fill() end, "fill: expected a number for float32, got nil" },
    { function() return kiln.tensor({ { 1, 2 }, { 3 } }) end, "ragged: values[2] should be a list of 2, got 1" },
    { function() return kiln.tensor({ { 1, "2" } }) end, "values[1][2]: expected a number for float32, got '2'" },
    { function() return kiln.tensor({ [0] = 1, 2 }) end, "it has the key 0" },
    { function() return kiln.tensor(cyclic) end, "at most 8 dimensions" },
    { function() return kiln.zeros(2, 3) end, "expected ({ extents }, dtype, device), but argument 2 is 3" },
    { function() return kiln.zeros_like(t, "cuda") end, "(tensor, dtype, device), but argument 2 is 'cuda'" },
    { function() return kiln.arange(1, 5) end, "kiln.arange: expected (count, dtype, device)" },
    { function() return t:slice(1, 0, -1) end, "only axes count from the end" },
    { function() return t:flatten() end, "no field or method 'flatten'; use reshape" },
    { function() return 1 > t:sum() end, "compare numbers, from t:item()" },
    { function() return pairs(t) end, "loop over a tensor with t:each()" },
    { function() return t:std() end, "no field or method 'std'; Kiln leaves that to ops" },
    { function() return kiln.allclose(t, t, { equal_nan = 0 }) end, "equal_nan must be a boolean" },
    { function() return kiln.zeros({ 2, -1 }) end, "negative extent" },
    { function() return kiln.zeros({ 1 << 32, 1 << 32 }) end, "overflows" },
    { function() return kiln.zeros({ 0, 1 << 32, 1 << 32 }) end, "overflows" },
    { function() return kiln.empty(1 << 60) end, "not enough memory for a tensor of 4611686018427387904 bytes" },
    { function() return kiln.zeros({ 1 << 40, 0 }):totable() end, "too large for a table" },
    { function() return kiln.arange(300, "int8") end, "for int8, got 299" },
    { function() return kiln.rand(2, "int32") end, "expected a float or complex dtype" },
    { function() return kiln.allclose(t, t, { rtoll = 1 }) end, "did you mean 'rtol'?" },
  }) do
    it("raises: " .. case[2], function() raises(case[1], case[2]) end)
  end
end)

describe("a method", function()
  it("refuses an argument that it would ignore", function()
    local t = kiln.zeros(1)
    for name in ("clone contiguous detach each is_contiguous item numel totable"):gmatch("%S+") do
      raises(function() t[name](t, 0) end, name .. ": too many arguments")
    end
    raises(function() t:size(0, 0) end, "size: too many arguments")
  end)
end)

describe("allclose", function()
  it("measures against its second argument", function()
    assert.is_true(kiln.allclose(kiln.tensor({ 9 }), kiln.tensor({ 10 }, "int8"), { rtol = 0.105 }))
    assert.is_false(kiln.allclose(kiln.tensor({ 10 }), kiln.tensor({ 9 }), { rtol = 0.105 }))
    assert.is_true(kiln.allclose(kiln.zeros({ 2, 700 }), 1e-3, { atol = 2e-3 }))
    local late = kiln.zeros({ 2, 700 })
    late:set(1, 699, 1)
    assert.is_false(kiln.allclose(0, late))
    assert.is_false(kiln.allclose(kiln.tensor({ { 1, 1 } }, "complex64"), 1))
  end)

  it("takes infinities as equal only to themselves, and NaN as unequal unless asked", function()
    local infinite, nan = kiln.tensor({ math.huge }), kiln.tensor({ 0 / 0 })
    assert.same({ true, false, false, false, true }, { kiln.allclose(infinite, infinite), kiln.allclose(1, infinite),
      kiln.allclose(infinite, -infinite), kiln.allclose(nan, nan), kiln.allclose(nan, nan, { equal_nan = true }) })
  end)
end)

describe("printing", function()
  it("aligns columns and names the dtype", function()
    assert.equal("tensor({{ 1.0, -2.5},\n        { nan,  inf}}, float32)",
      tostring(kiln.tensor({ { 1, -2.5 }, { 0 / 0, 1 / 0 } })))
    assert.equal("tensor(0.1, float32)", tostring(kiln.tensor(0.1)))
    assert.equal("tensor({18446744073709551615}, uint64)", tostring(kiln.tensor({ -1 }, "uint64")))
    assert.equal("tensor({1.0-2.0i}, complex64)", tostring(kiln.tensor({ { 1, -2 } }, "complex64")))
    assert.equal("tensor({}, bool, shape [0, 4])", tostring(kiln.zeros({ 0, 4 }, "bool")))
  end)

  it("shows only the edges of a large tensor", function()
    assert.equal("tensor({   0,    1,    2, ..., 1997, 1998, 1999}, int16, shape [2000])",
      tostring(kiln.arange(2000, "int16")))
  end)
end)

describe("a table that could be misread", function()
  it("is refused if it has keys that a list would drop", function()
    support.raises(function() kiln.zeros({ 2, 3, dtype = "int8" }) end, "kiln.zeros", "the key 'dtype'")
    support.raises(function() kiln.tensor({ { 1, 2 }, { [0] = 5, 3, 4 } }) end, "expected a list", "values[2]")
  end)

  it("is refused if it is both a complex element and a row", function()
    local pairs_of_two = kiln.zeros({ 2, 2 }, "complex64")
    support.raises(function() pairs_of_two[0] = { 1, 2 } end, "one complex element or a row")
    support.raises(function() pairs_of_two[0]:copy({ 1, 2 }) end, "one complex element or a row")
    assert.same({ { 1, 2 }, { 1, 2 } }, pairs_of_two[0]:fill({ 1, 2 }):totable())
  end)
end)
