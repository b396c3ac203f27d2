-- Convolution and pooling as one op, for float32 on the CPU. Images are [n, height, width, channels].
local kiln = require "kiln"

local function conv(native)
  return kiln.differentiable {
    name = "conv",
    forward = function(ctx, x, weights, bias)
      local check = kiln.checker("conv")
      x = check("x", x, { "N", "H", "W", "C" }, "float32")
      weights = check("weights", weights, { "K", "K", "C", "F" }, "float32")
      bias = check("bias", bias, { "F" }, "float32")
      local y = kiln.empty({ check.N, check.H, check.W, check.F }, "float32", "cpu")
      ctx.sizes = { check.N, check.H, check.W, check.C, check.F, check.K }
      native.conv_forward(x, weights, bias, y, table.unpack(ctx.sizes))
      ctx:save(x, weights, bias)
      return y
    end,
    backward = function(ctx, dy)
      local x, weights, bias = ctx:saved()
      local dx, dweights, dbias = nil, kiln.empty_like(weights), kiln.empty_like(bias)
      native.conv_backward_weights(x, dy, dweights, dbias, table.unpack(ctx.sizes))
      if ctx.needs_grad[1] then -- the first layer's input is data, which needs none
        dx = kiln.empty_like(x)
        native.conv_backward_input(dy, weights, dx, table.unpack(ctx.sizes))
      end
      return dx, dweights, dbias
    end,
  }
end

local function max_pool(native)
  return kiln.differentiable {
    name = "max_pool",
    forward = function(ctx, x)
      local check = kiln.checker("max_pool")
      x = check("x", x, { "N", "H", "W", "C" }, "float32")
      if check.H % 2 + check.W % 2 > 0 then
        error(("max_pool: argument 'x': expected an even height and width, got %d and %d"):format(check.H, check.W), 0)
      end
      local shape = { check.N, check.H // 2, check.W // 2, check.C }
      local y, corners = kiln.empty(shape, "float32", "cpu"), kiln.empty(shape, "int32", "cpu")
      ctx.shape, ctx.sizes = x.shape, { shape[1] * shape[2], shape[3], shape[4] }
      native.pool_forward(x, y, corners, table.unpack(ctx.sizes))
      ctx:save(corners)
      return y
    end,
    backward = function(ctx, dy)
      local dx = kiln.empty(ctx.shape, "float32", "cpu")
      native.pool_backward(dy, ctx:saved(), dx, table.unpack(ctx.sizes))
      return dx
    end,
  }
end

return kiln.op {
  name = "layers",
  sources = { "*.c" },
  wrap = function(native)
    return {
      conv = conv(native),
      max_pool = max_pool(native),
      gather_batch = native.gather_batch,
      descend = native.descend,
    }
  end,
}
