-- torch::autograd::Function. Expected gradients are from finite differences, or worked out by hand.
local kiln = require "kiln"
local support = require "support"
local raises = support.raises

describe("a torch::autograd::Function", function()
  local m
  setup(function()
    m = kiln.load { sources = { support.source_dir .. "/tests/torch/functions.cpp" }, cxxflags = "-O0 -Wall -Werror" }
  end)

  local function constant(values) return kiln.tensor(values, "float64") end
  local function learned(values)
    local tensor = constant(values)
    tensor.requires_grad = true
    return tensor
  end

  it("gives each input its gradient, summed over what was broadcast", function()
    local x, y = learned { { 1, 2 }, { 4, 3 } }, learned { 5, 7 }
    local product, largest, copy = table.unpack(m.product(x, 2, y))
    assert.same({ 2, false, false }, { largest:item(), largest.requires_grad, copy.requires_grad })
    collectgarbage()
    ;(product + copy):sum():backward()
    assert.same({ { { 10, 14 }, { 10, 14 } }, { 10, 10 } }, { x.grad:totable(), y.grad:totable() })
    assert(kiln.gradcheck(function(a) return m.product(a, 3)[1] end, { x }))
    assert(kiln.gradcheck(function(b) return m.product(constant { 1, 2 }, 3, b)[1] end, { y }))
    assert(kiln.gradcheck(function(a, b) return m.difference({ a, b }, "") end, { x, y }))
    assert.is_false(kiln.no_grad(m.product, x, 2, y)[1].requires_grad)
  end)

  it("may follow another, a contiguous copy, or the dispatcher", function()
    local x, y = learned { { 1, 2 }, { 4, 3 } }, learned { 5, 7 }
    assert(kiln.gradcheck(m.cube, { x }))
    assert(kiln.gradcheck(function(a, b) return m.chained(a:transpose(), b) end, { x, y }))
    assert.same({ 8 }, m.cube(constant { 2 }):totable())
  end)

  it("gives a tensor that it changes in place a new history", function()
    local x, out = learned { 0, 1 }, constant { 9, 9 }
    local doubled = x * 2
    assert.equal(out, m.exp(x, out))
    assert.equal(doubled, m.exp(doubled))
    ;(out + doubled):sum():backward()
    kiln.assert_close(x.grad, constant { 1 + 2, math.exp(1) + 2 * math.exp(2) })
  end)

  it("notices a write to what it has saved", function()
    local y = constant { 1, 2 }
    local product = m.product(learned { 3, 4 }, 1, y)[1]
    y:fill(0)
    raises(function() product:sum():backward() end, "saved by Product (float64, shape [2]) has been written to")
  end)

  it("refuses a gradient that would miss what C++ does around it", function()
    for name, message in pairs {
      before = "C++ has made or changed its tensor 2", changed_before = "C++ has made or changed its tensor 2",
      after = "no gradient passes through after", changed_after = "written to in place",
    } do
      local result = m[name](learned { 1, 2 }, learned { 3, 4 })
      assert.same({ 6, 16 }, result:totable())
      raises(function() result:sum():backward() end, message)
    end
  end)

  it("checks what its backward does", function()
    for kind, message in pairs {
      few = "returned 1 gradients for 3 arguments", attribute = "argument 3, which is not a tensor",
      shape = "must have shape [3] on cpu, but has [2]", kind = "expected an integer in saved_data, got a string",
    } do
      local x = learned { 1, 2, 3 }
      raises(function() m.difference({ x, x }, kind):sum():backward() end, message)
    end
  end)

  it("still has gradients after a crash while they were off", function()
    local x = learned { 2 }
    raises(function() m.crash(0) end, "null pointer")
    m.cube(x):sum():backward()
    assert.same({ 12 }, x.grad:totable())
  end)

  it("has no gradient in a static graph, which would replay one call's context", function()
    local w = learned { 2 }
    raises(function() kiln.graph(function() m.cube(w):sum():backward() end) end, "no gradient passes through cube")
    assert.same({ 27 }, kiln.graph(m.cube, constant { 1 })(constant { 3 }):totable())
  end)
end)
