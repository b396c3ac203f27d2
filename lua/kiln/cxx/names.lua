-- The names of C++ types and functions, which compilers and people each spell in their own way.
local target = require "kiln.target"
local types = require "kiln.ctypes"

local M = {}

local RESPELLINGS = {
  { "long long unsigned int", "unsigned long long" }, { "long unsigned int", "unsigned long" },
  { "short unsigned int", "unsigned short" }, { "long int", "long" }, { "short int", "short" },
  { "std::__cxx11::", "std::" }, { "std::__1::", "std::" }, { " >", ">" },
}
local INT64 = target.LONG_SIZE == 8 and "long" or "long long"
local DTYPES = {
  float32 = "float", float64 = "double", int8 = "signed char", int16 = "short", int32 = "int", int64 = INT64,
  uint8 = "unsigned char", uint16 = "unsigned short", uint32 = "unsigned int", uint64 = "unsigned " .. INT64,
}
local KNOWN_RECORDS = {
  kiln_tensor = { role = "tensor" }, DLTensor = { role = "tensor" }, kiln_float16 = { dtype = "float16" },
  kiln_bfloat16 = { dtype = "bfloat16" }, kiln_complex64 = { dtype = "complex64" },
  kiln_complex128 = { dtype = "complex128" }, __half = { dtype = "float16", size = 2 },
  __nv_bfloat16 = { dtype = "bfloat16", size = 2 }, ["std::complex<float>"] = { dtype = "complex64", size = 8 },
  ["std::complex<double>"] = { dtype = "complex128", size = 16 },
  ["kiln::Narrow<false>"] = { dtype = "float16", size = 2 }, ["kiln::Narrow<true>"] = { dtype = "bfloat16", size = 2 },
  ["kiln::Complex<float>"] = { dtype = "complex64", size = 8 },
  ["kiln::Complex<double>"] = { dtype = "complex128", size = 16 },
}

---@param name string
---@return string
function M.without_anonymous(name)
  return (name:gsub("%(anonymous namespace%)::", ""):gsub("{anonymous}::", ""))
end

---A compiler's name, as people would write it.
---@param name string
---@return string
function M.readable(name)
  if not name:find("[ :]") then return name end
  name = M.without_anonymous(name)
  for _, pair in ipairs(RESPELLINGS) do name = name:gsub(pair[1], pair[2]) end
  return name
end

---The same for every way to write a name.
---@param name string
---@return string
function M.key(name)
  local function as_type(word) return DTYPES[word] or DTYPES[word:match("^(.*)_t$")] end
  local head, rest = M.readable(name):match("^([^<(]*)(.*)")
  return ((head .. rest:gsub("[%w_]+", as_type)):gsub("%s", ""):gsub("^::", ""))
end

---@param name string such as "geo::Box<int>::grow<float>"
---@return string scope such as "geo::Box<int>", or ""
---@return string last
function M.split(name)
  local flat = name:gsub("%f[%w_]operator%f[^%w_].*", ""):gsub("%b<>", function(group) return ("_"):rep(#group) end)
  local at = flat:match("^.*()::")
  return name:sub(1, (at or 1) - 1), name:sub(at and at + 2 or 1)
end

---One of the records that mean something to Kiln, whatever fields a compiler lists for it.
---@param name string
---@return kiln.Type?
function M.known_record(name)
  local known = KNOWN_RECORDS[name]
  if not known then return nil end
  local record = types.record(name)
  record.id, record.role, record.dtype, record.size = "struct " .. name, known.role, known.dtype, known.size
  if known.size then
    local part = known.size > 2 and types.basic(known.size == 8 and "float" or "double")
    record.align = part and part.size or 2
    record.members = { { name = part and "re" or "bits", type = part or types.basic("unsigned short"), offset = 0 } }
    record.members[2] = part and { name = "im", type = part, offset = part.size } or nil
  end
  return record
end

---@param text string
---@return string literal for C++
function M.quote(text)
  return '"' .. text:gsub('[\\"]', "\\%0") .. '"'
end

return M
