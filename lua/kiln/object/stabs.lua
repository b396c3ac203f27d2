-- Finds a line in an object whose debugging data is in the stabs format, which is what TinyCC writes.
local elf = require "kiln.object.elf"

local M = {}

local ENTRY = "<I4BBI2I4"
local ENTRY_SIZE = string.packsize(ENTRY)
local FUNCTION, LINE, SOURCE, INCLUDED = 0x24, 0x44, 0x64, 0x84

---The function that holds an offset of an object's code, and the offset within it.
---@param object kiln.elf.Object
---@param offset integer
---@return string?
---@return integer
local function function_at(object, offset)
  for _, symbol in ipairs(object.symbols) do
    local inside = offset - symbol.value
    if symbol.kind == "function" and inside >= 0 and inside < symbol.size then return symbol.name, inside end
  end
  return nil, 0
end

---@param object kiln.elf.Object
---@param name string
---@return string bytes none if there is no such section
local function contents_of(object, name)
  for _, section in ipairs(object.sections) do
    if section.name == name then return object:contents(section) end
  end
  return ""
end

---@param bytes string an object file
---@param offset integer in its code
---@return string? name of the function
---@return string? file
---@return integer? line
function M.look_up(bytes, offset)
  local object = elf.read(bytes)
  local name, inside = function_at(object, offset)
  if not name then return nil end
  local entries, strings = contents_of(object, ".stab"), contents_of(object, ".stabstr")
  local current_file, in_function, found_file, found_line
  for at = 1, #entries - ENTRY_SIZE + 1, ENTRY_SIZE do
    local text_offset, kind, _, line, value = string.unpack(ENTRY, entries, at)
    local text = strings:match("^[^\0]*", text_offset + 1) or ""
    if kind == SOURCE or kind == INCLUDED then
      current_file = text
    elseif kind == FUNCTION then
      if found_line then break end
      in_function = text:match("^[^:]*") == name
    elseif kind == LINE and in_function and value <= inside then -- a line's value counts from its function's start
      found_file, found_line = current_file, line
    end
  end
  return name, found_file, found_line
end

return M
