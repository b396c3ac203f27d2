local kiln = require "kiln"
local ops = require "support.ops"
local support = require "support"

local function reference(values)
  local results = {}
  for index, value in ipairs(values) do results[index] = value > 0 and value or 0 end
  return results
end

ops.each_backend("relu", function(backend)
  for _, dtype in ipairs({ "float16", "bfloat16", "float32", "float64" }) do
    backend.it("computes " .. dtype .. " and its gradient, which is 0 at 0 and at NaN", function(m)
      local x = backend.put(kiln.tensor({ -2, -0.0, 0, 0.5, 3, math.huge, -math.huge, 0 / 0 }, dtype))
      x.requires_grad = true
      local y = m.relu(x)
      assert.same({ dtype, x.device }, { y.dtype, y.device })
      assert.same({ 0, 0, 0, 0.5, 3, math.huge, 0, 0 }, y:totable())
      assert.equal(math.huge, 1 / y:totable()[2])
      y:backward(backend.put(kiln.tensor({ math.huge, 2, 3, 4, -5, 6, 0 / 0, 8 }, dtype)))
      assert.same({ 0, 0, 0, 4, -5, 6, 0, 0 }, x.grad:totable())
    end)
  end

  backend.it("agrees with the definition at lengths round a vector's and past a thread's share", function(m)
    kiln.seed(1)
    for _, length in ipairs({ 0, 1, 7, 8, 9, 33, 257, backend.simulated and 1025 or 140001 }) do
      local x = kiln.randn({ length })
      assert.same(reference(x:totable()), m.relu(backend.put(x)):totable())
    end
  end)

  backend.it("takes views that start and end anywhere within 16 bytes", function(m)
    kiln.seed(2)
    local whole = backend.put(kiln.randn({ 50 }):to("float16"))
    for first = 0, 8 do
      local x = whole:slice(0, first, 50 - 2 * first)
      assert.same(reference(x:totable()), m.relu(x):totable())
    end
  end)

  backend.it("keeps the shape of views, scalars and empty tensors", function(m)
    local x = backend.put(kiln.tensor({ { 1, -2, 3 }, { -4, 5, -6 } }))
    assert.same({ { 1, 0 }, { 0, 5 }, { 3, 0 } }, m.relu(x:transpose(0, 1)):totable())
    assert.same({}, m.relu(backend.put(kiln.ones({}))).shape)
    assert.same({ 2, 0, 3 }, m.relu(backend.put(kiln.ones({ 2, 0, 3 }))).shape)
  end)

  backend.it("passes gradcheck through a view", function(m)
    local x = backend.put(kiln.tensor({ { 0.3, -0.7 }, { -1.5, 2.1 } }, "float64"))
    x.requires_grad = true
    assert.is_true(kiln.gradcheck(function(t) return m.relu(t:transpose(0, 1)):transpose(0, 1) end, { x }))
  end)

  backend.it("needs only its output for the gradient", function(m)
    local leaf = backend.put(kiln.tensor({ -1, 2 }))
    leaf.requires_grad = true
    local x = leaf + 0
    local y = m.relu(x)
    x:detach():fill(-9)
    y:sum():backward()
    assert.same({ 0, 1 }, leaf.grad:totable())
  end)

  backend.it("refuses other dtypes and other values", function(m)
    support.raises(function() m.relu(backend.put(kiln.ones({ 2 }, "int32"))) end, "relu", "int32", "bfloat16")
    support.raises(function() m.relu({ 1, 2 }) end, "relu: argument 'x': expected a tensor, got a table")
  end)
end)
