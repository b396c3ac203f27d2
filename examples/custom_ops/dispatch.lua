-- Dtype dispatch: one source, compiled for each listed dtype when a tensor of that dtype first arrives. The ops
-- below are the same identity, and differ only in what they accept.
local kiln = require "kiln"

local INTEGER = { "int8", "uint8", "int16", "int32", "int64" }
local FLOAT = { "float32", "float64" }
local COMPLEX = { "complex64", "complex128" }

local identity = kiln.op {
  c = [[
    #include <kiln/op.h>

    void copy(const kiln_scalar *x KILN_LEN(n), kiln_scalar *y KILN_LEN(n), int64_t n) {
      for (int64_t i = 0; i < n; i++) y[i] = x[i];
    }
  ]],
  wrap = function(native)
    return {
      identity = function(x)
        x = kiln.checker("identity")("x", x)
        local y = kiln.empty_like(x)
        native.copy(x, y, x:numel())
        return y
      end,
    }
  end,
}

local function identity_for(...)
  local dtypes = {}
  for _, family in ipairs({ ... }) do table.move(family, 1, #family, #dtypes + 1, dtypes) end
  return identity:extend({ dtypes = dtypes }):load().identity
end

local ops = {
  integer = identity_for(INTEGER),
  complex = identity_for(COMPLEX),
  float_and_integer = identity_for(FLOAT, INTEGER),
  float_and_complex = identity_for(FLOAT, COMPLEX),
  float_and_integer_and_complex = identity_for(FLOAT, INTEGER, COMPLEX),
  float_and_half = identity_for(FLOAT, { "float16" }),
}

print(ops.integer(kiln.tensor({ 1, 2 }, "int16")).dtype) --> int16
print(ops.float_and_half(kiln.tensor({ 0.5, 1.5 }, "float16"))[1]) --> 1.5

-- Any other dtype raises an error that lists the supported ones.
print(select(2, pcall(ops.complex, kiln.tensor({ 1, 2 }, "float32"))))

return ops
