local kiln = require "kiln"

local op = kiln.op {
  name = "square",
  dtypes = { "float16", "float32", "float64" },
  c = [[
    #include <kiln/op.h>
    void multiply(const kiln_scalar *a KILN_LEN(n), const kiln_scalar *b KILN_LEN(n), kiln_scalar *y KILN_LEN(n), int64_t n) {
      for (int64_t i = 0; i < n; i++) y[i] = kiln_put(kiln_get(a[i]) * kiln_get(b[i]));
    }
  ]],
  cuda = [[
    #include <kiln/op.h>
    __global__ void multiply_cuda(const kiln_scalar *a, const kiln_scalar *b, kiln_scalar *y, int64_t n) {
      int64_t i = blockIdx.x * (int64_t)blockDim.x + threadIdx.x;
      if (i < n) y[i] = kiln_put(kiln_get(a[i]) * kiln_get(b[i]));
    }
  ]],
  wrap = function(native)
    local run = kiln.by_device(native, "multiply")
    local function multiply(a, b)
      local y, n = kiln.empty_like(a), a:numel()
      run(n, a:contiguous(), b:contiguous(), y, n)
      return y
    end
    return {
      square = kiln.differentiable {
        forward = function(ctx, x)
          ctx:save(x)
          return multiply(x, x)
        end,
        backward = function(ctx, dy) return multiply(ctx:saved(), dy) * 2 end,
      },
    }
  end,
}

local x = kiln.tensor({ 1, 2, 3 }, "float64")
x.requires_grad = true
op:load().square(x):sum():backward()
print(x.grad[2])                                                   --> 6.0
print(op:load().square(kiln.tensor({ 3 }, "float16", "cuda")):to("cpu")[0])   --> 9.0

local m = kiln.load { c = [[
  #include <kiln/op.h>
  kiln_status count_to(int64_t n) {
    if (n < 0) return kiln_fail("n is %ld, which is negative", (long)n);
    kiln_tensor *out = kiln_output(KILN_INT64, KILN_DEVICE_CPU, 1, &n);
    if (!out) return KILN_ERROR;
    for (int64_t i = 0; i < n; i++) ((int64_t *)out->data)[i] = i + 1;
    return KILN_OK;
  }
]] }
print(m.count_to(3)[2])                        --> 3
print(select(2, pcall(m.count_to, -1)))        --> count_to: n is -1, which is negative
