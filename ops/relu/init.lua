-- relu(x): x where it is positive, else 0 (so NaN gives 0). The shortest whole op: copy it to start your own.
local kiln = require "kiln"

-- A kernel's thread takes 16 bytes.
local PACK_SIZES = { float16 = 8, bfloat16 = 8, float32 = 4, float64 = 2 }

local function threads(x)
  return x:numel() // (PACK_SIZES[x.dtype] or 1) + 1
end

return kiln.op {
  name = "relu",
  sources = { "relu.c", "relu.cu" },
  dtypes = { "float16", "bfloat16", "float32", "float64" },
  wrap = function(native)
    -- Each calls the C function, or launches the kernel whose name ends in _cuda with the threads given first.
    local forward, backward = kiln.by_device(native, "relu_forward"), kiln.by_device(native, "relu_backward")
    return {
      relu = kiln.differentiable {
        name = "relu",
        inputs = { "x" }, -- checked to be a tensor, and made contiguous
        forward = function(ctx, x)
          local y = kiln.empty_like(x)
          forward(threads(x), x, y, x:numel())
          ctx:save(y) -- y is positive exactly where x is, so x need not be kept
          return y
        end,
        backward = function(ctx, dy)
          local y = ctx:saved()
          local dx = kiln.empty_like(y)
          backward(threads(y), y, dy, dx, y:numel())
          return dx
        end,
      },
    }
  end,
}
