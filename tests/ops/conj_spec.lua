local kiln = require "kiln"
local ops = require "support.ops"
local support = require "support"

local function complex(values, dtype)
  local tensor = kiln.empty({ #values }, dtype)
  for index, value in ipairs(values) do tensor[index - 1] = value end
  return tensor
end

ops.each_backend("conj", function(backend)
  for _, dtype in ipairs({ "complex64", "complex128" }) do
    backend.it("negates the imaginary part of " .. dtype .. ", and of its gradient", function(m)
      local x = backend.put(complex({ { 1, 2 }, { -3, -0.5 }, { 4, 0 } }, dtype))
      x.requires_grad = true
      local y = m.conj(x)
      assert.same({ dtype, x.device }, { y.dtype, y.device })
      assert.same({ { 1, -2 }, { -3, 0.5 }, { 4, 0 } }, y:totable())
      assert.equal(-math.huge, 1 / y:totable()[3][2])
      y:backward(backend.put(complex({ { 5, 6 }, { 7, -8 }, { 0, 1 } }, dtype)))
      assert.same({ { 5, -6 }, { 7, 8 }, { 0, -1 } }, x.grad:totable())
    end)
  end

  for _, dtype in ipairs({ "float32", "float64" }) do
    backend.it("copies " .. dtype, function(m)
      local x = backend.put(kiln.tensor({ { 1, -2 }, { 3, 4 } }, dtype))
      assert.same({ { 1, 3 }, { -2, 4 } }, m.conj(x:transpose(0, 1)):totable())
      m.conj(x):fill(0)
      assert.same({ { 1, -2 }, { 3, 4 } }, x:totable())
    end)
  end

  backend.it("agrees with the definition at many lengths", function(m)
    math.randomseed(4)
    for _, length in ipairs({ 0, 1, 5, 300, backend.simulated and 1025 or 70001 }) do
      local values, expected = {}, {}
      for index = 1, length do
        values[index] = { math.random(), math.random() - 0.5 }
        expected[index] = { values[index][1], -values[index][2] }
      end
      local y = m.conj(backend.put(complex(values, "complex128"))):to("cpu")
      assert.is_true(kiln.allclose(complex(expected, "complex128"), y, { rtol = 0, atol = 0 }))
    end
  end)

  backend.it("takes views that start and end anywhere within 16 bytes", function(m)
    local values = { { 1, 2 }, { 3, 4 }, { 5, 6 }, { 7, 8 }, { 9, 10 } }
    local line = backend.put(complex(values, "complex64"))
    for first = 0, 2 do
      local expected = {}
      for index = first + 1, #values do table.insert(expected, { values[index][1], -values[index][2] }) end
      assert.same(expected, m.conj(line:slice(0, first, #values)):totable())
    end
  end)

  backend.it("refuses integers", function(m)
    support.raises(function() m.conj(backend.put(kiln.ones({ 2 }, "int64"))) end, "conj", "int64", "complex128")
  end)
end)
