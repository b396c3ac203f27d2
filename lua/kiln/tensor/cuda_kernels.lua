-- Compiles the kernels behind tensors on CUDA. Each family is a module for each dtype, loaded on first use.
local file = require "kiln.core.file"
local kiln = require "kiln"

local M = {}

local C_TYPES = {
  bool = "bool", int8 = "int8_t", int16 = "int16_t", int32 = "int32_t", int64 = "int64_t",
  uint8 = "uint8_t", uint16 = "uint16_t", uint32 = "uint32_t", uint64 = "uint64_t",
  float16 = "kiln_float16", bfloat16 = "kiln_bfloat16", float32 = "float", float64 = "double",
  complex64 = "kiln_complex64", complex128 = "kiln_complex128",
}

local LAYOUT = "cuda/include/kiln/tensor_layout.cuh"
local ROUTINES = { LAYOUT, "cuda/include/kiln/tensor_routines.cuh" }
local ELEMENTWISE = {
  "tensor/operations.h", "tensor/complex_functions.h", LAYOUT, "cuda/include/kiln/tensor_kernels.cuh",
}

---@param name string its words, in capitals, are defined as macros
---@param paths string[] the embedded files that make its source
---@param flags string?
---@return table<kiln.Dtype, table>
local function family(name, paths, flags)
  return setmetatable({}, {
    __index = function(loaded, dtype)
      local texts, defines = {}, { ELEMENT = C_TYPES[dtype] }
      for word in name:upper():gmatch("%u+") do defines[word] = "1" end
      for position, path in ipairs(paths) do texts[position] = file.read_virtual("/<kiln>/" .. path) end
      loaded[dtype] = kiln.load {
        name = ("tensor_%s_%s"):format(name, dtype),
        cuda = table.concat(texts),
        root = "/",
        defines = defines,
        cuda_flags = flags,
        with_cuda = true,
      }
      return loaded[dtype]
    end,
  })
end

local UNFUSED = "--fmad=false" -- so that arithmetic rounds as on the CPU

M.arithmetic = { strided = family("strided", ELEMENTWISE, UNFUSED), packed = family("packed", ELEMENTWISE, UNFUSED) }
M.functions = { strided = family("strided_functions", ELEMENTWISE), packed = family("packed_functions", ELEMENTWISE) }
M.movement = family("movement", ELEMENTWISE, UNFUSED)
M.routines = family("routines", ROUTINES)

M.WARP, M.BLOCK = 32, 256

---@param count integer
---@param size integer
---@return integer
function M.parts_of(count, size)
  return (count + size - 1) // size
end

---The least power of two that is at least `count`.
---@param count integer
---@return integer
function M.power_above(count)
  local power = 1
  while power < count do power = 2 * power end
  return power
end

---A launch of at least so many threads, in the blocks that kernels with shuffles or shared memory expect.
---@param count integer
---@return table
function M.threads(count)
  return { n = count, block = M.BLOCK }
end

return M
