-- conj(x): the complex conjugate, which for a real tensor is a copy.
local kiln = require "kiln"
local packs = dofile(kiln.op {}.root .. "/../common/packs.lua")

local DTYPES = { "float32", "float64", "complex64", "complex128" }

return kiln.op {
  name = "conj",
  sources = { "conj.c", "conj.cu" },
  dtypes = DTYPES,
  lua_files = { "../common/packs.lua" },
  wrap = function(native)
    local run = kiln.by_device(native, "conjugate")
    local function conjugate(_, x)
      x = kiln.checker("conj")("x", x, nil, DTYPES)
      local y = kiln.empty_like(x)
      local n = x:numel()
      run(packs.threads(n, x.dtype), x, y, n)
      return y
    end
    return { conj = kiln.differentiable { name = "conj", forward = conjugate, backward = conjugate } }
  end,
}
