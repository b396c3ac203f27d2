-- What a .cu file's includes mean under NVRTC, which has neither the host's C and C++ libraries nor any framework.
local file = require "kiln.core.file"
local known_headers = require "kiln.cuda.source.known_headers"
local list = require "kiln.util.list"
local target = require "kiln.target"

local M = {}

local EMBEDDED = "/<kiln>/cuda/include/"

-- Each stand-in in EMBEDDED, with patterns for the names that bring it in unasked, as nvcc's own includes would.
local STAND_INS = {
  { "stddef.h", "^offsetof$" },
  { "stdint.h", "^u?int[%w_]+_t$", "^U?INT[%dP]%w*_M[AI][XN]$", "^U?INT%d+_C$", "^SIZE_MAX$" },
  { "limits.h", "^U?INT_M[AI][XN]$", "^U?L?LONG_M[AI][XN]$", "^U?SHRT_M[AI][XN]$", "^[SU]?CHAR_[MB][AI][XNT]$" },
  { "float.h", "^FLT_[%u_%d]+$", "^DBL_[%u_%d]+$" },
  { "math.h", "^INFINITY$", "^NAN$", "^HUGE_VALF?$", "^M_PI_?%d?$", "^M_E$", "^M_L[ON][%u%d]+$", "^M_SQRT[%d_]+$",
    "^M_%d_%u+$" },
  { "sys/types.h", "^uint$", "^ushort$", "^ulong$", "^ssize_t$" },
  { "kiln_aten.h" },
  { "kiln_algorithm.h" },
}

local CUDA_VERSION = "#ifndef CUDA_VERSION\n"
  .. "#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)\n#endif\n"

---What nvcc predefines and NVRTC does not. With these names CUDA's headers would look for the host's, so the user's
---directives get the stand-ins, which have the same lengths.
M.PLATFORM = {}
local PREDEFINED = "#define KILN_LEN(count)\n"
local NVCC_MACROS = target.MACROS:gsub("%S+", "%0=1") .. " __NVCC__=1 __SIZEOF_POINTER__=8 __SIZEOF_LONG__="
  .. target.LONG_SIZE .. " __BYTE_ORDER__=1234 __ORDER_LITTLE_ENDIAN__=1234 __ORDER_BIG_ENDIAN__=4321"
for name, value in NVCC_MACROS:gmatch("(%S+)=(%d+)") do
  M.PLATFORM[name] = "K" .. name:sub(2)
  PREDEFINED = PREDEFINED .. ("#define %s %s\n"):format(M.PLATFORM[name], value)
end

-- Headers that are too small for a file. The empty ones are what the toolkit's own headers ask for.
local WRITTEN = {
  ["stdio.h"] = "", ["stdlib.h"] = "", ["string.h"] = "", ["assert.h"] = "", ["memory.h"] = "", ["time.h"] = "",
  cstdio = "", cstdlib = "", cstring = "", cassert = "",
  ["kiln_half.h"] = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n",
  ["kiln_driver.h"] = "#include <stdint.h>\n" .. CUDA_VERSION
    .. "typedef unsigned long long CUdeviceptr, CUtexObject, CUsurfObject;\n",
  ["kiln_endian.h"] = "#define __LITTLE_ENDIAN 1234\n#define __BIG_ENDIAN 4321\n#define __BYTE_ORDER 1234\n"
    .. "#define LITTLE_ENDIAN 1234\n#define BIG_ENDIAN 4321\n#define BYTE_ORDER 1234\n",
}

local REPLACED = {
  cstddef = "stddef.h", cstdint = "stdint.h", ["inttypes.h"] = "stdint.h", cinttypes = "stdint.h",
  climits = "limits.h", cfloat = "float.h", cmath = "math.h", ["cuda.h"] = "kiln_driver.h",
  ["stddef.h"] = "stddef.h", ["stdint.h"] = "stdint.h", ["limits.h"] = "limits.h", ["float.h"] = "float.h",
  ["math.h"] = "math.h", ["cublas.h"] = "kiln_half.h", ["cublas_v2.h"] = "kiln_half.h", ["cublasLt.h"] = "kiln_half.h",
  ["endian.h"] = "kiln_endian.h",
}

-- All that device code can use of these is built in, or comes with the names that it uses.
local BUILT_IN = list.set [[stdio.h cstdio stdlib.h cstdlib string.h cstring assert.h cassert stdbool.h time.h
  sys/types.h algorithm utility type_traits limits array tuple complex initializer_list functional cuda_runtime.h
  cuda_runtime_api.h device_launch_parameters.h device_functions.h device_atomic_functions.h math_functions.h
  vector_types.h vector_functions.h builtin_types.h driver_types.h host_defines.h cub/cub.cuh]]

local function matches(name, patterns, first)
  for index = first or 1, #patterns do
    if name:find(patterns[index]) then return true end
  end
  return false
end

---Whether sources that include these are written for PyTorch.
---@param included table<string, true>
---@return boolean
function M.is_torch(included)
  for name in pairs(included) do
    if known_headers.is_torch(name) then return true end
  end
  return false
end

---What to do with an include that is none of the module's own files. One that Kiln does not know is left for NVRTC,
---which finds it in the toolkit, passes over it in a branch that is not compiled, or reports it.
---@param name string
---@param is_quoted boolean
---@param used table<string, true> the words of the device code
---@return "replace"|"toolkit"|"built in"|"left out" action
---@return string? replacement
function M.classify(name, is_quoted, used)
  if REPLACED[name] then return "replace", REPLACED[name] end
  if BUILT_IN[name] then return "built in" end
  local is_unused_thrust = name:find("^thrust/") and not used.thrust
  if known_headers.is_known(name, is_quoted) or is_unused_thrust then return "left out" end
  return "toolkit"
end

---The stand-ins' texts by name, which the toolkit's headers may include too.
---@return table<string, string>
function M.stand_ins()
  local texts = list.copy(WRITTEN)
  for _, stand_in in ipairs(STAND_INS) do texts[stand_in[1]] = file.read_virtual(EMBEDDED .. stand_in[1]) end
  return texts
end

-- Names in std:: that NVRTC has globally.
local GLOBAL = list.set [[size_t ptrdiff_t abs fabs sqrt cbrt exp exp2 expm1 log log2 log10 log1p pow sin cos tan asin
  acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc lgamma tgamma ceil floor round lround llround trunc rint
  lrint llrint nearbyint fmod remainder fma fmin fmax fdim hypot copysign nextafter ldexp frexp modf scalbn isnan isinf
  isfinite signbit sqrtf expf logf powf fabsf memcpy memset printf]]
local ALGORITHMS = list.set "min max clamp swap"
-- Names in std:: that CCCL has, by header.
local FROM_CCCL = {
  limits = { "^numeric_limits$" },
  array = { "^array$" },
  complex = { "^complex$", "^conj$", "^real$", "^imag$", "^norm$", "^polar$" },
  tuple = { "^tuple", "^make_tuple$", "^tie$", "^get$" },
  utility = { "^pair$", "^make_pair$", "^declval$", "index_sequence", "integer_sequence$" },
  functional = { "^plus$", "^minus$", "^multiplies$", "^less$", "^greater$", "^equal_to$" },
  cstddef = { "^nullptr_t$", "^byte$" },
  type_traits = { "^is_", "^enable_if", "^conditional", "^remove_", "^add_", "^make_signed", "^make_unsigned", "^decay",
    "^common_type", "^underlying_type", "_constant$", "^true_type$", "^false_type$", "^void_t$" },
}

---@param names table<string, true> taken from std::
---@param include fun(header: string)
---@return string declarations
local function standard_library(names, include)
  local lines = {}
  for _, name in ipairs(list.keys(names)) do
    if name:find("^u?int[%w_]+_t$") then include("stdint.h") end
    if GLOBAL[name] or name:find("^u?int[%w_]+_t$") then lines[#lines + 1] = ("using ::%s;"):format(name) end
    if ALGORITHMS[name] then include("kiln_algorithm.h") end
    for header, patterns in pairs(FROM_CCCL) do
      if matches(name, patterns) then
        include("cuda/std/" .. header)
        lines[#lines + 1] = ("using ::cuda::std::%s;"):format(name)
      end
    end
  end
  return ("namespace std { %s }\n"):format(table.concat(lines, " "))
end

---NVRTC cannot compile all of <cub/cub.cuh>, so each primitive brings its own header: BlockRadixSort's is
---cub/block/block_radix_sort.cuh.
local function cub_header(word)
  local level = word:match("^(Block)%u%l") or word:match("^(Warp)%u%l")
  return level and ("cub/%s/%s.cuh"):format(level:lower(), (word:gsub("%u", "_%0"):lower():sub(2)))
end

---What comes before the source: the headers that its device code needs but does not include in a usable form.
---@param split kiln.cuda.Split
---@param included table<string, true> what the sources ask for
---@param in_toolkit fun(name: string): string?
---@return string text
---@return string[] headers
function M.prelude(split, included, in_toolkit)
  local wanted, used, is_torch = {}, split.used, M.is_torch(included)
  local function include(header) wanted[header] = true end
  for word in pairs(used) do
    if word:find("^[%a_]") and not split.declared[word] then
      for _, stand_in in ipairs(not split.macros[word] and STAND_INS or {}) do
        if matches(word, stand_in, 2) then include(stand_in[1]) end
      end
      local primitive = included["cub/cub.cuh"] and cub_header(word)
      if primitive and in_toolkit(primitive) then include(primitive) end
    end
  end
  for _, name in ipairs({ "int64_t", "uint64_t", "intptr_t", "uintptr_t" }) do -- the file's own may be `long`
    if split.declared[name] then wanted["stdint.h"] = nil end
  end
  if (used.at or used.c10) and is_torch then include("kiln_aten.h") end
  if used.__half and not included["cuda_fp16.h"] then include("cuda_fp16.h") end
  if used.__nv_bfloat16 and not included["cuda_bf16.h"] then include("cuda_bf16.h") end
  if used.complex and used.cuda and not included["cuda/std/complex"] then include("cuda/std/complex") end
  local standard = split.declared.std and {} or list.copy(split.standard)
  if used.std and used.using then -- after `using namespace std`, these need no prefix
    for _, name in ipairs({ "numeric_limits", "swap" }) do
      if used[name] and not split.declared[name] then standard[name] = true end
    end
  end
  local usings, headers, lines = standard_library(standard, include), list.keys(wanted), {}
  for index, header in ipairs(headers) do lines[index] = ("#include <%s>\n"):format(header) end
  return PREDEFINED .. (is_torch and CUDA_VERSION or "") .. table.concat(lines) .. usings, headers
end

return M
