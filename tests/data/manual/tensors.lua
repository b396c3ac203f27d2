local kiln = require "kiln"

local t = kiln.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, "int32")
print(t[1][2])                --> 6
print(t.shape[1] == #t)       --> true
for i, row in t:each() do row[0] = 10 * i end
print(t:sum(0))               --> tensor({10, 7, 9}, int64)

local column = kiln.tensor({ { 10 }, { 20 } })
print((column + kiln.arange(3))[1])                 --> tensor({20.0, 21.0, 22.0}, float32)
print((t / 2).dtype)                                --> float64
print(kiln.allclose(column / 3 * 3, column))        --> true

local w = kiln.tensor({ 1, 2, 3 }, "float64")
w.requires_grad = true
local loss = (w * w):sum()
loss:backward()
print(w.grad)                 --> tensor({2.0, 4.0, 6.0}, float64)
kiln.no_grad(function() w:copy(w - 0.25 * w.grad) end)
w.grad = nil

local scaled_product = kiln.differentiable {
  name = "scaled_product",    -- optional, for error messages
  inputs = { "a", "b" },      -- optional: these arguments must be tensors, and reach forward contiguous
  forward = function(ctx, a, b, scale)
    ctx:save(a, b)
    ctx.scale = scale
    return a * b * scale
  end,
  backward = function(ctx, dy)
    local a, b = ctx:saved()
    return dy * b * ctx.scale, ctx.needs_grad[2] and dy * a * ctx.scale or nil, nil
  end,
}
print(kiln.gradcheck(scaled_product, { kiln.randn(3, "float64"), kiln.randn(3, "float64"), 2 }))   --> true

local check = kiln.checker("nms")
local boxes = check("boxes", kiln.zeros({ 5, 4 }), { "N", 4 }, { "float32", "float64" })
print(check.N)                --> 5
print(select(2, pcall(check, "scores", kiln.zeros(3), { "N" }, boxes.dtype)))
--> nms: argument 'scores': expected shape [N=5], got [3]
