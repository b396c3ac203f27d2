-- Descriptions of C types, shared by C functions and kernels. They are plain data, so they can be cached, and
-- src/bind/call/ctype.h turns them into what the call path uses. Sizes and offsets always come from a compiler.
local platform = require "kiln.target"

local M = {}

---@class kiln.Type
---@field kind "void"|"bool"|"int"|"float"|"pointer"|"array"|"record"|"function"|"opaque"
---@field name string as the source spells it
---@field id string the same for types that differ only in typedefs and const
---@field size integer? absent when incomplete
---@field align integer?
---@field signed boolean?
---@field role ("char"|"tensor"|"status")?
---@field dtype string? set it on a record that is one tensor element, such as `__half`; others are derived
---@field target kiln.Type? a pointer's target, an array's element or a function's result
---@field const boolean? whether the target is const
---@field count integer? an array's elements
---@field members kiln.Member[]? a record's fields or a function's parameters
---@field variadic boolean?
---@field format integer? which of a variadic function's parameters is a printf format
---@field has_unnamed_bits boolean? a record with a bit-field that is not among its members
---@field thunk integer? for a function type, the thunk that calls pointers to it
---@field problem string? or why there is none
---@field stub integer? for a function type, the stub that makes callbacks of it
---@field same kiln.Type? on an alias: the type it stands for, which has every field but `name`
---@field is_scalar boolean? on an alias: it is `kiln_scalar`

---@class kiln.Member
---@field name string?
---@field type kiln.Type
---@field const boolean?
---@field offset integer?
---@field bit_offset integer? from `offset`
---@field bit_size integer?
---@field is_array boolean? a parameter that was declared as an array
---@field length_text string? a parameter's KILN_LEN
---@field length_steps integer[]? that, compiled by kiln.ctypes.length
---@field length_stub integer? or the stub that computes it

local MAX_ID_SIZE = 1024

---Typedefs can make an id twice as long with each line, so the end of a long one is replaced by a hash.
---@param id string
---@return string
local function bounded(id)
  if #id <= MAX_ID_SIZE then return id end
  return ("%s(*%s)"):format(id:sub(1, 64), require("kiln.core.system").hash(id))
end

---@type kiln.Type
M.void = { kind = "void", name = "void", id = "void" }

---@type kiln.Type
M.bool = { kind = "bool", name = "bool", id = "bool", size = 1, align = 1 }

---@param name string
---@param size integer
---@param signed boolean
---@return kiln.Type
function M.int(name, size, signed)
  local id = (signed and "int" or "uint") .. size * 8
  local role = name == "char" and "char" or nil
  return { kind = "int", name = name, id = id, size = size, align = size, signed = signed, role = role }
end

---@param name string
---@param size integer
---@return kiln.Type
function M.float(name, size)
  return { kind = "float", name = name, id = "float" .. size * 8, size = size, align = size }
end

---A type with no Lua value, which can still be pointed to.
---@param name string
---@return kiln.Type
function M.opaque(name)
  return { kind = "opaque", name = name, id = name }
end

---A struct or union. It stays incomplete until the caller sets `size`, `align` and `members`, with the fields
---of anonymous members listed in place.
---@param name string such as "struct vec"
---@return kiln.Type
function M.record(name)
  return { kind = "record", name = name, id = name }
end

---The type behind any aliases.
---@param type kiln.Type
---@return kiln.Type
function M.resolve(type)
  return type.same or type
end

---A typedef: the same type, shown under another name.
---@param name string
---@param type kiln.Type
---@return kiln.Type
function M.alias(name, type)
  return { kind = type.kind, name = name, id = type.id, same = M.resolve(type) }
end

---@param target kiln.Type
---@param const boolean? whether the target is const
---@return kiln.Type
function M.pointer(target, const)
  local name
  if target.kind == "function" and not target.same then
    name = target.name:gsub("%b()$", "(*)%0")
  elseif target.kind == "array" and not target.same then
    name = (const and "const " or "") .. target.name:gsub(" ?%[", " (*)[", 1)
  elseif target.name:sub(-1) == "*" then
    name = target.name .. (const and "const *" or "*")
  else
    name = (const and "const " or "") .. target.name .. " *"
  end
  local id = bounded(target.id .. "*")
  return { kind = "pointer", name = name, id = id, size = 8, align = 8, target = target, const = const or nil }
end

---Its size follows from its element's.
---@param element kiln.Type
---@param count integer? nil when unknown
---@return kiln.Type
function M.array(element, count)
  local base, bounds = element.name:match("^(.-)(%[[%[%]%d]*)$")
  local name = ("%s[%s]%s"):format(base or element.name, count or "", bounds or "")
  return { kind = "array", name = name, id = bounded(element.id .. "[]"), target = element, count = count }
end

---@param result kiln.Type
---@param parameters kiln.Member[]
---@param variadic boolean?
---@return kiln.Type
function M.func(result, parameters, variadic)
  local names, ids = {}, {}
  for index, parameter in ipairs(parameters) do
    names[index], ids[index] = parameter.type.name, parameter.type.id
  end
  if variadic then names[#names + 1], ids[#ids + 1] = "...", "..." end
  return {
    kind = "function",
    name = ("%s (%s)"):format(result.name, #names > 0 and table.concat(names, ", ") or "void"),
    id = bounded(("%s(%s)"):format(result.id, table.concat(ids, ","))),
    target = result,
    members = parameters,
    variadic = variadic or nil,
  }
end

---@param type kiln.Type
---@param name string?
---@return string
local function declare(type, name)
  if not name then return type.name end
  local text, found = type.name:gsub("%(%*%)", "(*" .. name .. ")", 1)
  if found > 0 then return text end
  return type.name .. (type.name:sub(-1) == "*" and "" or " ") .. name
end

---A function's prototype, for people to read.
---@param name string
---@param type kiln.Type
---@return string
function M.prototype(name, type)
  type = M.resolve(type)
  local words = {}
  for index, parameter in ipairs(type.members) do
    local length = parameter.length_text and (" KILN_LEN(%s)"):format(parameter.length_text) or ""
    words[index] = declare(parameter.type, parameter.name) .. length
  end
  if type.variadic then words[#words + 1] = "..." end
  return declare(type.target, ("%s(%s)"):format(name, #words > 0 and table.concat(words, ", ") or "void"))
end

local SIZES = { char = 1, short = 2, int = 4, long = platform.LONG_SIZE, ["long long"] = 8 }
local FLOATS = { float = 4, double = 8, ["long double"] = platform.LONG_DOUBLE_SIZE, _Float32 = 4, _Float64 = 8 }

---The words that C's own arithmetic types are made of, each with its usual spelling.
M.WORDS = {
  void = "void", char = "char", short = "short", int = "int", long = "long", float = "float", double = "double",
  signed = "signed", __signed = "signed", __signed__ = "signed", unsigned = "unsigned", _Bool = "bool",
  _Complex = "_Complex", __complex__ = "_Complex", __int128 = "__int128",
}

---Names that every program has, whether or not it includes their header.
local STANDARD = { size_t = { 8, false }, ssize_t = { 8, true }, ptrdiff_t = { 8, true }, intptr_t = { 8, true },
  uintptr_t = { 8, false }, wchar_t = { platform.WCHAR_SIZE, platform.WCHAR_IS_SIGNED } }

---@param name string
---@return kiln.Type?
function M.standard(name)
  if name == "bool" then return M.bool end
  if FLOATS[name] then return M.float(name, FLOATS[name]) end
  local unsigned, bits = name:match("^(u?)int(%d+)_t$")
  local size = bits and ({ ["8"] = 1, ["16"] = 2, ["32"] = 4, ["64"] = 8 })[bits]
  local known = size and { size, unsigned == "" } or STANDARD[name]
  return known and M.int(name, known[1], known[2])
end

---@param words string from WORDS' values, in any order, with spaces between
---@param char_is_unsigned boolean?
---@return kiln.Type
local function make(words, char_is_unsigned)
  local sign, longs, rest = nil, {}, {}
  for word in words:gmatch("%S+") do
    if word == "signed" or word == "unsigned" then
      sign = word
    elseif word ~= "int" then
      table.insert(word == "long" and longs or rest, word)
    end
  end
  local name = table.concat(table.move(rest, 1, #rest, #longs + 1, longs), " ")
  if name == "" then name = "int" end
  if name == "void" or name == "bool" then return M[name] end
  if FLOATS[name] then return M.float(name, FLOATS[name]) end
  if not SIZES[name] then return M.opaque(words) end
  local is_signed = sign ~= "unsigned" and not (name == "char" and not sign and char_is_unsigned)
  local shows_sign = sign == "unsigned" or sign and name == "char"
  return M.int(shows_sign and sign .. " " .. name or name, SIZES[name], is_signed)
end

local made = {}

---@param words string
---@param char_is_unsigned boolean? by default as the target has it
---@return kiln.Type
function M.basic(words, char_is_unsigned)
  if char_is_unsigned == nil then char_is_unsigned = not platform.CHAR_IS_SIGNED end
  local key = char_is_unsigned and words .. "+" or words
  made[key] = made[key] or make(words, char_is_unsigned)
  return made[key]
end

return M
