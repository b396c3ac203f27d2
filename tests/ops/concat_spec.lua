local kiln = require "kiln"
local ops = require "support.ops"
local support = require "support"

-- Joins nested Lua lists.
local function reference(lists, axis)
  local joined = {}
  if axis == 0 then
    for _, list in ipairs(lists) do table.move(list, 1, #list, #joined + 1, joined) end
    return joined
  end
  for row = 1, #lists[1] do
    local rows = {}
    for index, list in ipairs(lists) do rows[index] = list[row] end
    joined[row] = reference(rows, axis - 1)
  end
  return joined
end

ops.each_backend("concat", function(backend)
  local function check(m, shapes, axis, dtype)
    local parts, lists = {}, {}
    for index, shape in ipairs(shapes) do
      local part = (kiln.rand(shape) * (dtype == "bool" and 2 or 100)):to("int32"):to(dtype)
      parts[index], lists[index] = backend.put(part), part:totable()
    end
    local whole = m.concat(parts, axis)
    assert.same({ dtype, parts[1].device }, { whole.dtype, whole.device })
    assert.same(reference(lists, axis % #shapes[1]), whole:totable())
  end

  backend.it("joins elements of every size and kind", function(m)
    kiln.seed(1)
    for _, dtype in ipairs({ "bool", "int8", "uint16", "int64", "float16", "bfloat16", "complex64", "complex128" }) do
      check(m, { { 2, 3 }, { 2, 11 } }, 1, dtype)
    end
  end)

  backend.it("agrees with the definition on random shapes, empty ones included", function(m)
    math.randomseed(2)
    for _ = 1, 60 do
      local rank, base, shapes = math.random(4), {}, {}
      local axis = math.random(-rank, rank - 1)
      for index = 1, rank do base[index] = math.random(10) == 1 and 0 or math.random(4) end
      for index = 1, math.random(4) do
        shapes[index] = { table.unpack(base) }
        shapes[index][axis % rank + 1] = math.random(0, 5)
      end
      check(m, shapes, axis, "float32")
    end
  end)

  backend.it("joins inputs that threads share, with wide rows and with narrow ones", function(m)
    local scale = backend.simulated and 1 or 40
    check(m, { { 3, 701 * scale }, { 3, 5 } }, 1, "float64")
    check(m, { { 301 * scale, 2 }, { 301 * scale, 1 } }, 1, "float64")
  end)

  backend.it("joins views that start and end anywhere within 16 bytes", function(m)
    local line = backend.put(kiln.arange(200, "int16"))
    for first = 0, 8 do
      for _, shape in ipairs { { 1, 37 }, { 3, 16 }, { 3, 21 } } do
        local part = line:slice(0, first, first + shape[1] * shape[2]):reshape(shape)
        local other = line:slice(0, 0, shape[1] * (8 + first % 2)):reshape(shape[1], -1)
        local expected = reference({ part:totable(), other:totable(), part:totable() }, 1)
        assert.same(expected, m.concat({ part, other, part }, 1):totable())
      end
    end
  end)

  backend.it("takes views, and the axis as a tensor", function(m)
    local x = backend.put(kiln.tensor({ { 1, 2 }, { 3, 4 } }))
    local axis = kiln.tensor({ -1 }, "int64")
    assert.same({ { 1, 2, 1, 3 }, { 3, 4, 2, 4 } }, m.concat({ x, x:transpose(0, 1) }, axis):totable())
    assert.same({ 4, 2 }, m.concat({ x, x }, backend.put(kiln.tensor({ 0 }, "int32"))).shape)
  end)

  backend.it("splits the gradient, and adds it up for a repeated input", function(m)
    local x, fixed = backend.put(kiln.zeros({ 2, 1 })), backend.put(kiln.zeros({ 2, 1 }))
    local y = backend.put(kiln.zeros({ 2, 2 }))
    x.requires_grad, y.requires_grad = true, true
    m.concat({ x, fixed, y, x }, 1):backward(backend.put(kiln.arange(10, "float32"):reshape({ 2, 5 })))
    assert.same({ { 4 }, { 14 } }, x.grad:totable())
    assert.same({ { 2, 3 }, { 7, 8 } }, y.grad:totable())
    assert.is_nil(fixed.grad)
  end)

  backend.it("names what does not fit", function(m)
    local x = backend.put(kiln.zeros({ 2, 3 }))
    for _, case in ipairs({
      { {}, 0, "at least one tensor" },
      { x, 0, "expected a list" },
      { { x, 3 }, 0, "xs[2]" },
      { { x, [3] = x }, 0, "key 3" },
      { { [0] = x, x }, 0, "key 0" },
      { { x, x:transpose(0, 1) }, 0, "xs[2]" },
      { { x, x[0] }, 0, "xs[2]" },
      { { x, x:to("float64") }, 0, "float64" },
      { { x }, 2, "axis 2 is out of range" },
      { { x }, -3, "axis -3 is out of range" },
      { { x }, 0.5, "expected an integer" },
      { { x }, nil, "got nil" },
      { { x }, kiln.zeros({ 2 }, "int64"), "one element" },
      { { backend.put(kiln.zeros({})) }, 0, "0 axes" },
    }) do
      support.raises(function() m.concat(case[1], case[2]) end, "concat", case[3])
    end
    if backend.device == "cuda" then support.raises(function() m.concat({ x, x:to("cpu") }, 0) end, "xs[2]", "cpu") end
  end)

  backend.it("joins many rows of narrow, empty and wide parts", function(m)
    local rows = backend.simulated and 65 or 2501
    local whole, parts, edge = kiln.arange(rows * 53, "int32"):reshape(rows, 53), {}, 0
    for index, width in ipairs({ 3, 0, 41, 1, 8 }) do
      parts[index], edge = backend.put(whole:slice(1, edge, edge + width)), edge + width
    end
    assert.is_true(kiln.allclose(m.concat(parts, 1), whole, { rtol = 0, atol = 0 }))
    assert.same({ rows, 0 }, m.concat({ parts[2], parts[2] }, 1).shape)
  end)
end)
