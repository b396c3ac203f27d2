-- C's own arithmetic types, as x86-64 Linux lays them out.
local types = require "kiln.ctypes"

local M = {}

local SIZES = { char = 1, short = 2, int = 4, long = 8, ["long long"] = 8 }
local FLOATS = { float = 4, double = 8, ["long double"] = 16, _Float32 = 4, _Float64 = 8 }

---The words that such a type is made of, each with its usual spelling.
M.WORDS = {
  void = "void", char = "char", short = "short", int = "int", long = "long", float = "float", double = "double",
  signed = "signed", __signed = "signed", __signed__ = "signed", unsigned = "unsigned", _Bool = "bool",
  _Complex = "_Complex", __complex__ = "_Complex", __int128 = "__int128",
}

---Names that every program has, whether or not it includes their header.
local STANDARD = { size_t = { 8, false }, ssize_t = { 8, true }, ptrdiff_t = { 8, true }, wchar_t = { 4, true },
  intptr_t = { 8, true }, uintptr_t = { 8, false } }

---@param name string
---@return kiln.Type?
function M.standard(name)
  if name == "bool" then return types.bool end
  if FLOATS[name] then return types.float(name, FLOATS[name]) end
  local unsigned, bits = name:match("^(u?)int(%d+)_t$")
  local size = bits and ({ ["8"] = 1, ["16"] = 2, ["32"] = 4, ["64"] = 8 })[bits]
  local known = size and { size, unsigned == "" } or STANDARD[name]
  return known and types.int(name, known[1], known[2])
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
  if name == "void" or name == "bool" then return types[name] end
  if FLOATS[name] then return types.float(name, FLOATS[name]) end
  if not SIZES[name] then return types.opaque(words) end
  local is_signed = sign ~= "unsigned" and not (name == "char" and not sign and char_is_unsigned)
  local shows_sign = sign == "unsigned" or sign and name == "char"
  return types.int(shows_sign and sign .. " " .. name or name, SIZES[name], is_signed)
end

local made = {}

---@param words string
---@param char_is_unsigned boolean?
---@return kiln.Type
function M.of(words, char_is_unsigned)
  local key = char_is_unsigned and words .. "+" or words
  made[key] = made[key] or make(words, char_is_unsigned)
  return made[key]
end

return M
