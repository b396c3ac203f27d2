-- Several outputs of different dtypes. C makes them with kiln_output, and they come back as the call's results.
local kiln = require "kiln"

local m = kiln.load {
  name = "multi_out",
  dtypes = { "float32", "float64" },
  c = [[
    #include <kiln/op.h>

    kiln_status multi_out(const kiln_scalar *x KILN_LEN(n), int64_t n, const int64_t *shape KILN_LEN(ndim), int ndim) {
      kiln_tensor *copy = kiln_output(KILN_SCALAR_DTYPE, KILN_DEVICE_CPU, ndim, shape);
      kiln_tensor *zeros = kiln_output(KILN_FLOAT64, KILN_DEVICE_CPU, ndim, shape);
      kiln_tensor *ones = kiln_output(KILN_INT32, KILN_DEVICE_CPU, ndim, shape);
      if (!copy || !zeros || !ones) return KILN_ERROR;
      if (kiln_numel(copy) != n) return kiln_fail("multi_out: the shape does not hold %lld elements", (long long)n);
      for (int64_t i = 0; i < n; i++) {
        ((kiln_scalar *)copy->data)[i] = x[i];
        ((double *)zeros->data)[i] = 0;
        ((int32_t *)ones->data)[i] = 1;
      }
      return KILN_OK;
    }
  ]],
  wrap = function(native)
    return {
      multi_out = kiln.differentiable {
        forward = function(_, x)
          x = kiln.checker("multi_out")("x", x)
          return native.multi_out(x, x:numel(), x.shape, #x.shape)
        end,
        -- One gradient arrives for each output, but only the copy depends on x.
        backward = function(_, dcopy)
          return dcopy
        end,
      },
    }
  end,
}

local copy, zeros, ones = m.multi_out(kiln.tensor({ { 1, 2 }, { 3, 4 } }))
print(copy.dtype .. " " .. copy[1][0]) --> float32 3.0
print(zeros.dtype .. " " .. zeros[1][0]) --> float64 0.0
print(ones.dtype .. " " .. ones[1][0]) --> int32 1

return m
