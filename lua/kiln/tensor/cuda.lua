-- Launches the kernels of tensor_kernels.cuh for src/bind/cuda/cuda_tensor.c. Shapes and dtypes are settled, and
-- no output is empty. Each result dtype is a module of its own, loaded on first use.
local core = require "kiln.core.tensor"
local file = require "kiln.core.file"
local kiln = require "kiln"
local operands = require "kiln.core.cuda_tensor"

local M = {}

local SOURCE = "/<kiln>/cuda/include/kiln/tensor_kernels.cuh"

-- As the kernels number them.
local ADD, COPY, NUMBER = 0, 10, 15

-- How many rows one thread reduces in one launch.
local ROWS = 64

local c_types = {
  bool = "bool", int8 = "int8_t", int16 = "int16_t", int32 = "int32_t", int64 = "int64_t",
  uint8 = "uint8_t", uint16 = "uint16_t", uint32 = "uint32_t", uint64 = "uint64_t",
  float16 = "kiln_float16", bfloat16 = "kiln_bfloat16", float32 = "float", float64 = "double",
  complex64 = "kiln_complex64", complex128 = "kiln_complex128",
}

local sum_dtypes = { float16 = "float64", bfloat16 = "float64", float32 = "float64", complex64 = "complex128" }

local modules = setmetatable({}, {
  __index = function(loaded, dtype)
    loaded[dtype] = kiln.load {
      name = "tensor_" .. dtype,
      cuda = file.read_virtual(SOURCE),
      root = "/",
      defines = { RESULT = c_types[dtype] },
      cuda_flags = "--fmad=false", -- complex products must round as on the CPU
      with_cuda = true,
    }
    return loaded[dtype]
  end,
})

---@param operation integer
---@param out kiln.Tensor
---@param a kiln.Tensor|string a string holds the bytes of a number
---@param b kiln.Tensor|string
function M.apply(operation, out, a, b)
  local left, right, number = a, b, nil -- `out` stands in for a number, and is not read
  if type(a) == "string" then left, number = out, a end
  if type(b) == "string" then right, number = out, b end
  local low, high = 0, 0
  if number then low, high = string.unpack("i8i8", number) end
  local count, kernel = out:numel(), modules[out.dtype].apply
  local out_data <close> = operands.origin(out)
  local a_data <close>, a_dtype = operands.origin(left)
  local b_data <close>, b_dtype = operands.origin(right)
  kernel { n = count }(operation, count, operands.layout(out, left, right), out_data,
    a_data, a == number and NUMBER or a_dtype, b_data, b == number and NUMBER or b_dtype, low, high)
end

---@param to kiln.Tensor
---@param from kiln.Tensor
function M.copy(to, from)
  M.apply(COPY, to, from, from)
end

---Reduces a contiguous [outer, length, inner] along its middle, as a tree with one launch for each level.
---@param operation integer
---@param out kiln.Tensor
---@param input kiln.Tensor
---@param length integer
---@param inner integer
function M.reduce(operation, out, input, length, inner)
  local dtype = operation == ADD and sum_dtypes[out.dtype] or out.dtype
  local parts = (length + ROWS - 1) // ROWS
  local count = out:numel() * parts
  local partial <close> = (parts > 1 or dtype ~= out.dtype) and core.empty(count, dtype, out.device) or out:detach()
  local data <close>, input_dtype = operands.origin(input)
  modules[dtype].reduce { n = count }(operation, count, partial, data, input_dtype, length, parts, inner)
  if parts > 1 then
    M.reduce(operation, out, partial, parts, inner)
  elseif dtype ~= out.dtype then
    local shaped <close> = partial:reshape(out.shape)
    M.copy(out, shaped)
  end
end

return M
