local kiln = require "kiln"
local support = require "support"
local reference = require "tensor.reference"

local raises = support.raises

local function leaf(values, dtype, device)
  local t = kiln.tensor(values, dtype or "float64", device)
  t.requires_grad = true
  return t
end

local square = kiln.differentiable {
  name = "square",
  forward = function(ctx, x)
    ctx:save(x)
    return x * x
  end,
  backward = function(ctx, dy) return 2 * ctx:saved() * dy end,
}

local function identity_with(backward)
  return kiln.differentiable { name = "odd", forward = function(_, x) return x end, backward = backward }
end

reference.each_device("built-in gradients", function(device, it)
  local functions = {
    add = function(a, b) return a + b, 2 + a end,
    subtract = function(a, b) return a - b, 1 - b, -a end,
    multiply = function(a, b) return a * b, a * a, b * 3 end,
    divide = function(a, b) return a / b, 2 / b, a / 4 end,
    sum = function(a) return a:sum(), a:sum(0), a:sum(-1) end,
    mean = function(a) return a:mean(), a:mean(0), a:mean(-1) end,
    views = function(a) return a:transpose():reshape(3, 2), a[1], a:slice(2, 0, 3, 2), a:transpose(0, 2) end,
    copies = function(a, b) return a:clone(), a:to("cpu"), a:to("complex128"), b:to("float64") end,
    contiguous = function(a) return a:transpose():contiguous() end,
  }
  for name, fn in pairs(functions) do
    it("match finite differences: " .. name, function()
      kiln.seed(4)
      local real, complex = "float64", "complex128"
      for _, dtypes in ipairs({ { real, real }, { complex, complex }, { real, complex } }) do
        local a, b = kiln.randn({ 2, 1, 3 }, dtypes[1], device), kiln.rand({ 2, 1 }, dtypes[2], device) + 1
        assert(kiln.gradcheck(fn, { a, b }))
      end
    end)
  end

  it("go to the extremes, shared among ties", function()
    local x = leaf({ { 1, 5, 5 }, { 7, 0, 2 } }, "float32", device)
    local loss = x:max(1):sum() + 3 * x:min()
    loss:backward()
    assert.same({ { 0, 0.5, 0.5 }, { 1, 3, 0 } }, x.grad:totable())
  end)

  it("leave 0 at the elements that were not chosen, even when infinite", function()
    for _, dtype in ipairs({ "float16", "float32", "float64" }) do
      local x, y = leaf({ { 1, 5 }, { 7, 0 } }, dtype, device), leaf({ 1, 2 }, dtype, device)
      x:max(1):backward(kiln.tensor({ math.huge, -math.huge }, dtype, device))
      y:min():backward(kiln.tensor(0 / 0, dtype, device))
      assert.same({ { { 0, math.huge }, { -math.huge, 0 } }, 0 }, { x.grad:totable(), y.grad[1] })
    end
  end)

  it("divide a mean's by a count that its dtype cannot hold", function()
    local x = kiln.zeros(1 << 16, "float16", device)
    x.requires_grad = true
    x:mean():backward()
    assert.equal(2 ^ -16, x.grad[65535])
  end)

  it("come back in the leaf's dtype and on its device", function()
    local x = leaf({ 1, 2 }, "float16", "cpu")
    local y = x:to(device) * kiln.tensor({ { 3 }, { 4 } }, "int32", device)
    y:sum():backward()
    assert.same({ "float16", "cpu", { 7, 7 } }, { x.grad.dtype, x.grad.device, x.grad:totable() })
    assert.is_false(x:to("int32").requires_grad)
  end)

  it("follow PyTorch's convention for complex numbers", function()
    local z = leaf({ { 1, 2 } }, "complex128", device)
    local real_part = (z * z):to("float64") -- re^2 - im^2, so dL/dre + i dL/dim is 2 - 4i
    real_part:backward()
    assert.same({ 2, -4 }, z.grad:item())
  end)
end)

describe("kiln.pullback", function()
  it("serves several results in one pass, as often as asked, and changes no grad", function()
    local x, unused = kiln.tensor({ 1, 2 }, "float64"), kiln.ones(1)
    x.requires_grad, unused.requires_grad = true, true
    local pull, depends = kiln.pullback({ x * x, x:detach() * 2, (x * 3):sum() }, { x, unused })
    assert.same({ true, false, true }, depends)
    local found = pull { kiln.tensor { 1, 10 }, false, kiln.tensor(2) }
    assert.same({ { 8, 46 }, false }, { found[1]:totable(), found[2] })
    assert.same({ 2, 4 }, pull({ kiln.ones(2) })[1]:totable())
    assert.is_nil(x.grad)
    assert.error_matches(function() pull { kiln.ones(3) } end, "gradient 1: expected shape")
    assert.error_matches(function() kiln.pullback({ x }, { x * 2 }) end, "input 1 must be")
    assert.error_matches(function() kiln.pullback({ 1 }, {}) end, "two lists of tensors")
  end)
end)

describe("backward", function()
  it("accumulates over paths and passes, into gradients that share nothing", function()
    local a, b, upstream = leaf({ 1, 2 }), leaf({ 3, 4 }), kiln.tensor({ 1, 10 }, "float64")
    local first = a + b
    first:backward(upstream)
    a.grad:fill(0)
    assert.same({ { 1, 10 }, { 1, 10 } }, { b.grad:totable(), upstream:totable() })
    local shared = a * b
    local second = shared + shared * 2
    second:backward(upstream)
    assert.same({ { 9, 120 }, { 4, 70 } }, { a.grad:totable(), b.grad:totable() })
    a.grad = nil
    assert.same({ nil, nil, false }, { a.grad, shared.grad, b.grad.requires_grad })
  end)

  it("walks a graph 100,000 deep, and frees it", function()
    local x = leaf({ 1 })
    collectgarbage()
    local before, y = collectgarbage("count"), x
    for _ = 1, 100000 do y = y + x end
    local with_graph = collectgarbage("count")
    y:backward()
    collectgarbage()
    collectgarbage() -- what has a finalizer goes in the second
    assert.equal(100001, x.grad:item())
    assert.is_true(collectgarbage("count") - before < (with_graph - before) / 50)
    raises(function() y:backward() end, "freed by an earlier backward")
  end)

  it("keeps a view of a leaf usable through updates", function()
    local w = leaf({ { 1, 2 } })
    local column = w:transpose()
    for _ = 1, 2 do
      w.grad = nil
      square(column):sum():backward()
      kiln.no_grad(function() w:copy(w - 0.25 * w.grad) end)
    end
    assert.same({ { 0.25, 0.5 } }, w:totable())
  end)

  it("stops at detach, and skips a leaf that has been frozen", function()
    local a, b = leaf({ 3 }), leaf({ 5 })
    local y = a * a:detach() + b
    b.requires_grad = false
    y:backward()
    assert.same({ 3 }, { a.grad:item(), b.grad })
  end)

  it("refuses what it cannot do", function()
    local x = leaf({ 1, 2 })
    raises(function() kiln.ones(1):backward() end, "requires_grad")
    raises(function() (x * 2):backward() end, "pass a float64 gradient of shape [2]")
    raises(function() (x * 2):backward(kiln.ones(3)) end, "expected shape [2], got [3]")
    raises(function() kiln.ones(1, "int32").requires_grad = true end, "only float and complex")
    raises(function() (x * 2).requires_grad = false end, "detach")
    raises(function() x.grad = kiln.ones(2) end, "expected dtype float64, got float32")
  end)
end)

describe("writing in place", function()
  local writes = {
    fill = function(t) t:fill(0) end,
    set = function(t) t:set(0, 9) end,
    index = function(t) t[0] = 9 end,
    copy = function(t) t:copy(kiln.ones(2)) end,
    ["a detached view"] = function(t) t:detach():slice(0, 1):fill(0) end,
  }
  for name, write in pairs(writes) do
    it("is caught when done by " .. name, function()
      local x, constant = leaf({ 1, 2 }), kiln.ones(2)
      local saved_input, saved_constant, result = square(x):sum(), (x * constant):sum(), x + 1
      local view = result:reshape(2, 1)
      write(x)
      write(constant)
      write(result)
      raises(function() saved_input:backward() end, "saved by square", "written to")
      raises(function() saved_constant:backward() end, "saved by '*'", "written to")
      raises(function() result:sum():backward() end, "the result of '+' was written to")
      raises(function() view:sum():backward() end, "was written to")
      assert.is_nil(x.grad)
    end)
  end

  it("is harmless once nothing needs the old values", function()
    local x = leaf({ 1, 2 })
    local doubled = x * 2
    local loss = doubled:sum()
    doubled:fill(0)
    x:fill(0)
    loss:backward()
    assert.same({ 2, 2 }, x.grad:totable())
  end)

  it("does not drop a source's gradient in silence", function()
    local x, target = leaf({ 1, 2 }), kiln.zeros({ 1, 2 })
    raises(function() target:copy(x) end, "copy: the source requires gradients")
    raises(function() target[0] = x end, "the source requires gradients")
    assert.same({ { 0, 0 } }, target:totable())
  end)

  it("is caught in a gradient that two inputs share", function()
    local zeroing = identity_with(function(_, dy) return dy:fill(0) end)
    local a, b = leaf({ 1 }), leaf({ 2 })
    raises(function() (zeroing(a) + b):backward() end, "wrote to a gradient that is still needed")
    assert.same({}, { a.grad, b.grad })
  end)

  it("is caught in an argument kept as a field of the context", function()
    local x = leaf({ 3 })
    local y = kiln.differentiable {
      forward = function(ctx, t)
        ctx.t = t
        return t * t
      end,
      backward = function(ctx, dy) return 2 * ctx.t * dy end,
    }(x)
    x:fill(0)
    raises(function() y:backward() end, "written to")
  end)
end)

describe("kiln.differentiable", function()
  it("checks its named inputs, and makes them contiguous inside the graph", function()
    local spec = { name = "twice", inputs = { "a", "b" }, backward = function(_, dy) return 2 * dy, nil end }
    function spec.forward(_, a) return 2 * a, a:is_contiguous() end
    local twice, x, freed = kiln.differentiable(spec), leaf({ { 1, 2 }, { 3, 4 } }), kiln.zeros(1)
    assert.is_true(select(2, twice(x:detach():transpose(), freed)))
    twice(x:transpose(), freed):backward(kiln.tensor({ { 1, 2 }, { 3, 4 } }))
    assert.same({ { 2, 6 }, { 4, 8 } }, x.grad:totable())
    freed:free()
    raises(function() twice(x) end, "twice: argument 'b': expected a tensor, got nil")
    raises(function() twice(freed, x) end, "twice: argument 'a': the tensor has been freed")
    for _, inputs in ipairs({ "a", { 1 }, { a = "a" }, { [2] = "b" } }) do
      spec.inputs = inputs
      raises(function() kiln.differentiable(spec) end, "'inputs' must be a list")
    end
  end)

  it("notices a write to any tensor in a field of the context, but not to one that is captured", function()
    local workspace, freed = kiln.zeros(1), kiln.zeros(1)
    freed:free()
    local function differentiate_after_write(keep)
      local x = leaf({ 3 })
      local y = kiln.differentiable {
        forward = function(ctx, a)
          ctx.kept = keep(a)
          return a * 2
        end,
        backward = function(_, dy) return dy * 2 end,
      }(x)
      x:detach():fill(5)
      workspace:fill(1)
      y:sum():backward()
      return x.grad[0]
    end
    raises(function() differentiate_after_write(function(a) return a:reshape(-1) end) end, "written to since")
    raises(function() differentiate_after_write(function(a) return { { a } } end) end, "written to since")
    raises(function() differentiate_after_write(function() return workspace end) end, "in ctx.kept (float32")
    raises(function() differentiate_after_write(function() return { by = workspace } end) end, "in ctx.kept.by (")
    assert.equal(2, differentiate_after_write(function() return function() return workspace end end))
    assert.equal(2, differentiate_after_write(function(a) return { a + workspace, freed } end))
  end)

  it("says that a grad was freed", function()
    local x = leaf(3)
    square(x):backward()
    x.grad:free()
    raises(function() square(x):backward() end, "backward: a grad", "assign nil")
  end)

  local needs
  local mix = kiln.differentiable {
    forward = function(ctx, xs, scale, extra)
      needs, ctx.scale = ctx.needs_grad, scale
      ctx:save(xs, nil, "plain")
      return xs[1] * xs[2] * scale, kiln.ones(1, "int32"), "text", { xs[1] + extra.bias }
    end,
    backward = function(ctx, product, count, text, list)
      local xs, absent, plain = ctx:saved()
      assert.same({ [4] = "plain" }, { count, text, absent, plain })
      return { product * xs[2] * ctx.scale + list[1], product * xs[1] * ctx.scale }, nil, { bias = list[1] }
    end,
  }

  it("takes lists and attributes, and gives several results", function()
    assert(kiln.gradcheck(mix, { { leaf({ 1, 2 }), leaf({ 3, 4 }) }, 3, { bias = leaf({ 5, 6 }) } }))
    local a = leaf({ 1, 2 })
    local product, count, text = mix({ a, kiln.tensor({ 3, 4 }) }, 2, { bias = 1 })
    assert.same({ { true, false, false }, false, "text" }, { needs, count.requires_grad, text })
    product:sum():backward()
    assert.same({ 6, 8 }, a.grad:totable())
  end)

  it("records nothing when nothing requires gradients", function()
    local x = kiln.ones(1)
    assert.is_false(mix({ x, x }, 2, { bias = 1 }).requires_grad)
    assert.same({ false, false, false }, needs)
  end)

  it("gives each call a context of its own, and lets forward yield", function()
    local remember = kiln.differentiable {
      forward = function(ctx, value)
        assert.is_nil(ctx.value)
        coroutine.yield()
        assert.is_nil(ctx.value)
        ctx.value = value
        coroutine.yield()
        return ctx.value
      end,
      backward = print,
    }
    for _ = 1, 2 do
      local first, second = coroutine.wrap(remember), coroutine.wrap(remember)
      for _ = 1, 2 do first(1) second(2) end
      assert.same({ 1, 2 }, { first(), second() })
    end
  end)

  it("starts each context empty, with needs_grad for that call's arguments", function()
    local probe = kiln.differentiable {
      forward = function(ctx, mark)
        local earlier = ctx.mark
        ctx.mark = mark or nil
        return #ctx.needs_grad, earlier
      end,
      backward = print,
    }
    for _, arguments in ipairs({ { false }, { false, 0 }, { 5 }, { false } }) do
      assert.same({ #arguments }, { probe(table.unpack(arguments)) })
    end
  end)

  it("leaves an argument that forward returns as it was, and outlives a freed one", function()
    local x = leaf({ 3 })
    local hidden = identity_with(function(_, dy) return dy * 5 end)(x)
    local y = square(hidden)
    hidden:free()
    y:backward()
    assert.equal(30, x.grad:item())
  end)

  it("hands backward contiguous gradients", function()
    local x = leaf({ { 1, 2 }, { 3, 4 } })
    local y = identity_with(function(_, dy) return assert(dy:is_contiguous()) and dy end)(x)
    y:transpose():backward(kiln.tensor({ { 1, 2 }, { 3, 4 } }))
    assert.same({ { 1, 3 }, { 2, 4 } }, x.grad:totable())
  end)

  local function with_context(action, x)
    return kiln.differentiable { forward = action, backward = print }(x)
  end

  it("shows nothing of the graph through a context or a tensor", function()
    for _, x in ipairs({ leaf(1), kiln.ones(1) }) do
      with_context(function(ctx)
        ctx:save(x)
        for key in next, ctx do assert.equal("needs_grad", key) end
        for _, value in ipairs({ ctx, ctx.needs_grad, x }) do assert.is_string(getmetatable(value)) end
      end, x)
    end
  end)

  it("refuses PyTorch's uses of a context", function()
    for _, x in ipairs({ leaf(1), kiln.ones(1) }) do
      raises(function() with_context(function(ctx) return ctx.needs_grad[0] end, x) end, "first argument's is [1]")
      raises(function() with_context(function(ctx) ctx:save_for_backward(x) end, x) end, "use ctx:save(...)")
      assert.same({}, { with_context(function(ctx) return ctx.needs_grad[2], ctx.unset end, x) })
    end
    raises(function() with_context(function(ctx, x) ctx.save(x) end, leaf(1)) end, "called with a colon")
  end)

  it("checks what backward returns", function()
    for _, case in ipairs({
      { "argument 1: expected shape [1], got [2]", function() return kiln.ones(2) end },
      { "argument 1: expected a tensor, got number", function() return 1 end },
      { "argument 1: none was returned", function() end },
      { "argument 2: expected nil", function(_, dy) return nil, dy end },
      { "returned 3 values for 2 arguments", function(_, dy) return dy, nil, dy end },
    }) do
      raises(function() identity_with(case[2])(leaf({ 1 }), "attribute"):backward() end, "backward of odd", case[1])
    end
    raises(function() kiln.differentiable { forward = print, backwards = print } end, "did you mean 'backward'?")
    raises(function() kiln.differentiable { forward = print, backward = print, name = {} } end, "must be a string")
  end)
end)

describe("kiln.no_grad", function()
  it("nests, passes results on, and ends with an error", function()
    local x = leaf({ 1 })
    assert.same({ false, false, 7 }, { kiln.no_grad(function(value)
      local inner = kiln.no_grad(square, x)
      return inner.requires_grad, (x + 1).requires_grad, value
    end, 7) })
    raises(function() kiln.no_grad(error, "stop") end, "stop")
    assert.is_true((x + 1).requires_grad)
  end)

  it("covers the coroutines that it resumes, and not those that it yields to", function()
    local x = leaf({ 1 })
    coroutine.wrap(kiln.no_grad)(coroutine.yield)
    assert.is_true(square(x).requires_grad)
    assert.is_false(kiln.no_grad(coroutine.wrap(square), x).requires_grad)
  end)
end)

describe("kiln.gradcheck", function()
  it("passes a right gradient in either precision, and leaves its inputs alone", function()
    local x = leaf({ 0.5, -20 }, "float32")
    assert.is_true(kiln.gradcheck(square, { x }))
    assert.same({ { 0.5, -20 } }, { x:totable(), x.grad })
  end)

  it("fails wrong ones, and says where", function()
    local agrees, message = kiln.gradcheck(identity_with(function(_, dy) return dy * kiln.tensor({ 1, 1.5 }) end),
      { leaf({ 1, 2 }) })
    assert.is_false(agrees)
    assert.matches("element 1 of result 1 by element 1 of argument 1, backward gives 1.5 but", message, 1, true)
    for _, wrong in ipairs({
      identity_with(function() return kiln.ones(1) end),
      identity_with(function() return nil end),
      identity_with(function(_, dy) return dy * (0 / 0) end),
      function(x) return x:detach() end,
    }) do
      assert.is_false((kiln.gradcheck(wrong, { leaf({ 1 }) })))
    end
    raises(function() kiln.gradcheck(square, { kiln.ones(1, "int32") }) end, "no input is a float")
  end)
end)
