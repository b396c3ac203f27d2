-- What a .cu file's includes mean under NVRTC, which has neither the host's C and C++ libraries nor any framework.
local file = require "kiln.core.file"
local gnu = require "kiln.cuda.source.gnu"
local known_headers = require "kiln.cuda.source.known_headers"
local libraries = require "kiln.cuda.source.libraries"
local list = require "kiln.util.list"
local snapshots = require "kiln.source.snapshot"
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
  { "sys/types.h", "^ulong$", "^ssize_t$" },
  { "kiln_algorithm.h" },
  { "kiln_sequences.h" },
  { "kiln_complex.h" },
  { "kiln_gnu.h", "^_*typeof_*$" },
}
-- Kiln's public headers that device code shares with host code.
local SHARED = { "kiln/scalars.hpp", "kiln/scalar_limits.hpp", "kiln/framework_helpers.h", "kiln/torch/elements.hpp",
  "kiln/torch/version.h", "kiln/paddle/elements.hpp" }

-- The names that bring in kiln/framework_helpers.h, for a source that is written for PyTorch or Paddle.
local HELPER_NAMES = { "^C10_", "^CUDA_KERNEL_", "^gpuAtomic", "^atomicAdd$", "^fastAtomicAdd$", "^WARP_[SB][HYA]",
  "^ACTIVE_MASK$", "^doLdg$", "^THC[CR]", "^ceil_div$", "^round_up$", "^ATenCeilDiv$", "CUDA_NUM_THREADS$",
  "^GET_BLOCKS$", "^CudaAtomic", "^CudaShuffle" }
local PADDLE_MACROS = {
  HOSTDEVICE = " __host__ __device__", CREATE_SHFL_MASK = "(mask, predicate) mask = __ballot_sync(~0u, (predicate))",
}

-- What nvcc's own includes give every source, beside the stand-ins. A source that declares one of the types again
-- must agree, and it often does so only for another platform.
local LIBC_MACROS = {
  RAND_MAX = " 2147483647", EXIT_SUCCESS = " 0", EXIT_FAILURE = " 1", MAXFLOAT = " 3.40282347e+38F",
}
local LIBC_TYPES = {
  uint = "unsigned", ushort = "unsigned short", u_char = "unsigned char", u_short = "unsigned short",
  u_int = "unsigned", u_int8_t = "unsigned char", u_int16_t = "unsigned short", u_int32_t = "unsigned",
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
-- The parts of CUB that launch kernels. They bring in its primitives too.
local CUB_FOR_HOSTS = { "^cub/cub%.cuh$", "^cub/device/", "^cub/util_allocator", "^cub/util_device", "^cub/util_debug" }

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
---@param split kiln.cuda.Split
---@return "replace"|"toolkit"|"built in"|"left out" action
---@return string? replacement
function M.classify(name, is_quoted, split)
  if REPLACED[name] then return "replace", REPLACED[name] end
  if BUILT_IN[name] or name:find("^kiln/") or matches(name, CUB_FOR_HOSTS) then return "built in" end
  local is_thrust = name:find("^thrust/") and name ~= "thrust/version.h"
  local is_unused_thrust = is_thrust and not libraries.needs_real_thrust(split)
  if known_headers.is_known(name, is_quoted) or is_unused_thrust then return "left out" end
  return "toolkit"
end

---The stand-ins' texts by name, which the toolkit's headers may include too.
---@return table<string, string>
function M.stand_ins()
  local texts = list.copy(WRITTEN)
  for _, stand_in in ipairs(STAND_INS) do texts[stand_in[1]] = file.read_virtual(EMBEDDED .. stand_in[1]) end
  for _, name in ipairs(SHARED) do texts[name] = file.read_virtual(snapshots.KILN_INCLUDE .. "/" .. name) end
  return texts
end

local function includes_any(included, patterns)
  for name in pairs(included) do
    if matches(name, patterns) then return true end
  end
  return false
end

---The macros and types that device code uses, and that nvcc would have given it.
---@param split kiln.cuda.Split
---@param is_paddle boolean
---@return string
local function definitions(split, is_paddle)
  local lines = {}
  for _, macros in ipairs({ gnu.MACROS, LIBC_MACROS, is_paddle and PADDLE_MACROS or {} }) do
    for name, rest in pairs(macros) do
      if split.used[name] and not (split.macros[name] or split.declared[name]) then
        lines[#lines + 1] = ("#ifndef %s\n#define %s%s\n#endif\n"):format(name, name, rest)
      end
    end
  end
  for name, type in pairs(LIBC_TYPES) do
    if split.used[name] and not split.macros[name] then lines[#lines + 1] = ("typedef %s %s;\n"):format(type, name) end
  end
  table.sort(lines)
  -- NVRTC refuses a function that is marked for the host alone, and device code may need one that is constexpr.
  if split.used.__host__ or split.used.C10_HOST then lines[#lines + 1] = "#undef __host__\n#define __host__\n" end
  return table.concat(lines)
end

---A `using namespace` needs its namespace to exist, even when nothing is taken from it.
---@param split kiln.cuda.Split
---@return string
local function opened_namespaces(split)
  local lines = {}
  for index, name in ipairs(list.keys(split.opened)) do
    local opening, depth = name:gsub("([^:]+):*", "namespace %1 { ")
    lines[index] = opening .. ("}"):rep(depth) .. "\n"
  end
  return table.concat(lines)
end

---The headers that single words of the device code call for.
---@param split kiln.cuda.Split
---@param sources { has_cub: boolean, has_framework: boolean }
---@param in_toolkit fun(name: string): string?
---@param include kiln.cuda.Include
local function include_for_words(split, sources, in_toolkit, include)
  for word in pairs(split.used) do
    local is_name, is_macro = word:find("^[%a_]"), split.macros[word]
    if is_name and not split.declared[word] then
      for _, stand_in in ipairs(not is_macro and STAND_INS or {}) do
        if matches(word, stand_in, 2) then include(stand_in[1]) end
      end
      local primitive = sources.has_cub and libraries.cub_header(word, split)
      if primitive and in_toolkit(primitive) then include(primitive) end
    end
    if is_name and sources.has_framework and not is_macro then
      if matches(word, HELPER_NAMES) then include("kiln/framework_helpers.h") end
      if word:find("^__%w*half") then include("cuda_fp16.h") end
      if word:find("^__[%w_]*bfloat16") then include("cuda_bf16.h") end
    end
  end
end

---What comes before the source: the headers that its device code needs but does not include in a usable form.
---@param split kiln.cuda.Split
---@param included table<string, true> what the sources ask for
---@param in_toolkit fun(name: string): string?
---@param wanted table<string, true> headers that are already known to be needed, which it adds to
---@return string text
---@return string[] headers
function M.prelude(split, included, in_toolkit, wanted)
  local used, is_torch, is_paddle = split.used, M.is_torch(included), includes_any(included, { "^paddle/" })
  local function include(header) wanted[header] = true end
  local sources = { has_cub = includes_any(included, CUB_FOR_HOSTS), has_framework = is_torch or is_paddle }
  include_for_words(split, sources, in_toolkit, include)
  for _, name in ipairs({ "int64_t", "uint64_t", "intptr_t", "uintptr_t" }) do -- the file's own may be `long`
    if split.declared[name] then wanted["stdint.h"] = nil end
  end
  local has_scalars = used.kiln and (sources.has_framework or includes_any(included, { "^kiln/.*%.hpp$" }))
  local uses_torch = is_torch and (used.at or used.c10 or used.torch)
  local uses_paddle = is_paddle and (used.paddle or used.phi)
  if has_scalars then include("kiln/scalars.hpp") end
  if uses_torch then include("kiln/torch/elements.hpp") end
  if uses_paddle then include("kiln/paddle/elements.hpp") end
  if (has_scalars or uses_torch or uses_paddle) and used.numeric_limits then include("kiln/scalar_limits.hpp") end
  if used.__half and not included["cuda_fp16.h"] then include("cuda_fp16.h") end
  if used.__nv_bfloat16 and not included["cuda_bf16.h"] then include("cuda_bf16.h") end
  if used.complex and used.cuda and not included["cuda/std/complex"] then include("cuda/std/complex") end
  local declared = libraries.declare(split, include)
  local versions = is_torch and CUDA_VERSION .. "#include <kiln/torch/version.h>\n" or ""
  local headers, lines = list.keys(wanted), { PREDEFINED, versions }
  for _, header in ipairs(headers) do lines[#lines + 1] = ("#include <%s>\n"):format(header) end
  return table.concat(lines) .. definitions(split, is_paddle) .. opened_namespaces(split) .. declared, headers
end

return M
