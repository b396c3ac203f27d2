-- Reads the types in TinyCC's stabs. A type is a number, which "=" and a definition may follow. A number can be used
-- before it is defined, and TinyCC writes nothing at all for a type that it cannot spell.
local dwarf = require "kiln.object.dwarf"
local target = require "kiln.target"

local M = {}

-- The size and encoding of each type that TinyCC predefines and uses.
local BASES = {
  bool = { 1, dwarf.BOOLEAN }, char = { 1, dwarf.CHARACTER }, ["signed char"] = { 1, dwarf.CHARACTER },
  ["unsigned char"] = { 1, dwarf.UNSIGNED_CHARACTER }, ["short int"] = { 2, dwarf.INTEGER },
  ["short unsigned int"] = { 2, dwarf.UNSIGNED }, int = { 4, dwarf.INTEGER }, ["unsigned int"] = { 4, dwarf.UNSIGNED },
  ["long int"] = { target.LONG_SIZE, dwarf.INTEGER }, ["long unsigned int"] = { target.LONG_SIZE, dwarf.UNSIGNED },
  ["long long int"] = { 8, dwarf.INTEGER }, ["long long unsigned int"] = { 8, dwarf.UNSIGNED },
  float = { 4, dwarf.FLOAT }, double = { 8, dwarf.FLOAT }, ["long double"] = { target.LONG_DOUBLE_SIZE, dwarf.FLOAT },
}

---The types of one unit.
---@class kiln.stabs.Types
---@field entries kiln.debug.Entry[] gains each type
---@field by_number table<string, kiln.debug.Entry|false> false for void
local Types = {}
Types.__index = Types

---@param entry kiln.debug.Entry
---@return kiln.debug.Entry
function Types:add(entry)
  table.insert(self.entries, entry)
  return entry
end

---@param number string
---@return kiln.debug.Entry? type nil for void
function Types:numbered(number)
  if self.by_number[number] == nil then self.by_number[number] = self:add({ tag = "struct", is_incomplete = true }) end
  return self.by_number[number] or nil
end

---@param text string such as "30=31=*1"
---@return kiln.debug.Entry? type nil for void, and for what TinyCC could not spell
function Types:read(text)
  if text:find("^%d+$") then return self:numbered(text) end
  local definition = text:match("^%d+=(.*)") -- TinyCC never uses these numbers again
  if not definition then return nil end
  local kind, rest = definition:sub(1, 1), definition:sub(2)
  if kind == "*" then return self:add({ tag = "pointer", size = 8, type = self:read(rest) }) end
  if kind == "f" then return self:add({ tag = "signature", type = self:read(rest) }) end
  if kind ~= "a" then return self:read(definition) end
  local last, spelling = rest:match("^r1;0;(%-?%d+);(.*)")
  local element = self:read(spelling)
  return element and self:add({ tag = "array", type = element, { tag = "range", count = math.max(last + 1 | 0, 0) } })
end

---@param entry kiln.debug.Entry
---@param text string such as "x:1,0,32;y:1,32,32;;"
function Types:read_members(entry, text)
  for name, spelling, offset, bits in text:gmatch("([^:;]*):([^,]*),(%-?%d+),(%-?%d+);") do
    local member = { tag = "member", name = name ~= "" and name or nil, bit_offset = tonumber(offset) }
    member.type, bits = self:read(spelling), tonumber(bits)
    local is_number = member.type and (member.type.tag == "base" or member.type.tag == "enum")
    if is_number and bits ~= 8 * member.type.size then member.bit_size = bits end
    if member.type and (member.name or not is_number) then table.insert(entry, member) end
  end
end

---Takes the stab of a predefined type, a struct, a union or an enum.
---@param name string
---@param text string what follows the name, its colon and a letter
function Types:define(name, text)
  local number, kind, body = text:match("^(%d+)=(.)(.*)")
  if kind:find("[^sue]") and not BASES[name] then
    self.by_number[number] = false
    return
  end
  local entry = assert(self:numbered(number))
  entry.name, entry.is_incomplete = name ~= "" and name or nil, nil
  if kind == "r" then
    entry.tag, entry.size, entry.encoding = "base", table.unpack(BASES[name])
  elseif kind == "e" then
    entry.tag, entry.size = "enum", 4
    for label, value in body:gmatch("([^:,]+):(%-?%d+),") do
      table.insert(entry, { tag = "enumerator", name = label, value = tonumber(value) })
    end
  else
    local size, members = body:match("^(%-?%d+)(.*)")
    entry.tag, entry.is_incomplete = kind == "u" and "union" or "struct", size:find("^%-") ~= nil
    entry.size = not entry.is_incomplete and tonumber(size)
    self:read_members(entry, members)
  end
end

---@param entries kiln.debug.Entry[]
---@return kiln.stabs.Types
function M.new(entries)
  return setmetatable({ entries = entries, by_number = {} }, Types)
end

return M
