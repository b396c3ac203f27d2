-- relu(x): x where it is positive, else 0 (so NaN gives 0). The shortest whole op: copy it to start your own.
local kiln = require "kiln"

return kiln.op {
  name = "relu",
  sources = { "relu.c", "relu.cu" },
  dtypes = { "float16", "bfloat16", "float32", "float64" },
  wrap = function(native)
    local forward = kiln.by_device(native, "relu_forward") -- the C function, or the kernel relu_forward_cuda
    local backward = kiln.by_device(native, "relu_backward")
    return {
      relu = kiln.differentiable {
        name = "relu",
        forward = function(ctx, x)
          local y, n = kiln.empty_like(x), x:numel()
          forward(n, x:contiguous(), y, n)
          ctx:save(y) -- y is positive exactly where x is, so x need not be kept
          return y
        end,
        backward = function(ctx, dy)
          local y = ctx:saved()
          local dx, n = kiln.empty_like(y), y:numel()
          backward(n, y, dy:contiguous(), dx, n)
          return dx
        end,
      },
    }
  end,
}
