local kiln = require "kiln"
local reference = require "tensor.reference"

local build, at = reference.build, reference.at

local function random_values(shape)
  return build(shape, function() return math.random(0, 100) end)
end

local function copy_of(list)
  return table.move(list, 1, #list, 1, {})
end

-- Each gives a view, its shape, and the map from its indices to its base's.
local views = {
  function(t, shape)
    local a, b = math.random(#shape), math.random(#shape)
    local function swap(index)
      index = copy_of(index)
      index[a], index[b] = index[b], index[a]
      return index
    end
    return t:transpose(a - 1, b - 1), swap(shape), swap
  end,
  function(t, shape)
    local axis, step = math.random(#shape), math.random(3)
    local start = math.random(0, shape[axis] - 1)
    local stop, sliced = math.random(start + 1, shape[axis]), copy_of(shape)
    sliced[axis] = math.ceil((stop - start) / step)
    return t:slice(axis - 1, start, stop, step), sliced, function(index)
      index = copy_of(index)
      index[axis] = start + 1 + (index[axis] - 1) * step
      return index
    end
  end,
}

reference.each_device("views and copies", function(device, it)
  before_each(function() math.randomseed(5) end)

  it("reads and writes through chains of views", function()
    for _ = 1, 100 do
      local shape = reference.random_shape(1)
      local values = random_values(shape)
      local base = kiln.tensor(values, "int32", device)
      local middle, middle_shape, outer = reference.pick(views)(base, shape)
      local view, view_shape, inner = reference.pick(views)(middle, middle_shape)
      local marked = {}
      local expected = build(view_shape, function(index)
        marked[table.concat(outer(inner(index)), " ")] = true
        return at(values, shape, outer(inner(index)))
      end)
      assert.same({ view_shape, expected }, { view.shape, view:totable() })
      assert.same(expected, view:reshape(-1):reshape(view_shape):totable())
      assert.is_true(view:contiguous():is_contiguous())
      view:fill(-1)
      assert.same(build(shape, function(index)
        return marked[table.concat(index, " ")] and -1 or at(values, shape, index)
      end), base:totable())
    end
  end)

  it("shares memory with a reshape, and not with a clone", function()
    local t = kiln.zeros(4, "int32", device)
    t:reshape({ 2, 2 })[1][0] = 5
    t:clone():fill(9)
    assert.same({ 0, 0, 5, 0 }, t:totable())
    assert.is_true(rawequal(t, t:contiguous():to("int32", device)))
  end)

  it("copies between every pair of dtypes, layouts and devices", function()
    for _, from in ipairs(reference.dtypes) do
      for _, to in ipairs(reference.dtypes) do
        local shape = reference.random_shape(1)
        local small = reference.smaller_shape(shape)
        local values = build(small, function() return math.random(0, from == "bool" and 1 or 100) end)
        local elements = build(small, function(index) return reference.element(at(values, small, index), from) end)
        local source = reference.scattered(elements, small, from, reference.pick({ device, device, "cpu" }))
        local target = reference.scattered(0, shape, to, reference.pick({ device, device, "cpu" }))
        local expected = build(shape, function(index) return reference.element(at(values, small, index), to) end)
        assert.same(expected, target:copy(source):totable(), from .. " to " .. to)
      end
    end
  end)

  it("converts edge values by the documented rules", function()
    local function convert(values, from, to) return kiln.tensor(values, from, device):to(to):totable() end
    assert.same({ -2, 2, 127, -128, 0 }, convert({ -2.9, 2.9, 1e9, -1 / 0, 0 / 0 }, "float32", "int8"))
    assert.same({ math.maxinteger, math.mininteger }, convert({ 2 ^ 63, -1e30 }, "float64", "int64"))
    assert.same({ 0, -1, math.mininteger }, convert({ -3, 1e30, 2 ^ 63 }, "float64", "uint64"))
    assert.same({ 255, 44 }, convert({ -1, 300 }, "int32", "uint8"))
    assert.same({ 2 ^ 64 }, convert({ -1 }, "uint64", "float32"))
    assert.same({ true, false, true }, convert({ 0.5, -0.0, 0 / 0 }, "float16", "bool"))
    assert.same({ true, false }, convert({ { 0, 1 }, { 0, 0 } }, "complex64", "bool"))
    assert.same({ { 1, 2 } }, convert({ { 1, 2 } }, "complex128", "complex64"))
    -- Just past a tie, by less than float32 can hold: rounding twice would go down to 1.
    assert.same({ 1 + 2 ^ -10, 1, 1 / 0, 2 ^ -24 },
      convert({ 1 + 2 ^ -11 + 2 ^ -40, 1 + 2 ^ -11, 1e300, 6e-8 }, "float64", "float16"))
    assert.same({ 1 + 2 ^ -7 }, convert({ 1 + 2 ^ -8 + 2 ^ -40 }, "float64", "bfloat16"))
  end)

  it("copies between views that overlap", function()
    local t = kiln.arange(6, "int32", device)
    t:slice(0, 1):copy(t:slice(0, 0, 5))
    assert.same({ 0, 0, 1, 2, 3, 4 }, t:totable())
    local square = kiln.arange(9, "int32", device):reshape(3, 3)
    assert.same({ { 0, 3, 6 }, { 1, 4, 7 }, { 2, 5, 8 } }, square:copy(square:transpose()):totable())
  end)

  it("transposes tensors that are copied in tiles", function()
    for _, dtype in ipairs({ "int16", "float64" }) do
      local t = kiln.arange(70 * 2 * 67, dtype, device):reshape(70, 2, 67):transpose()
      local expected = build({ 67, 2, 70 }, function(i) return (i[3] - 1) * 134 + (i[2] - 1) * 67 + i[1] - 1 end)
      assert.same(expected, t:contiguous():totable())
      assert.same(expected, t:to("int32"):totable())
    end
  end)
end)
