-- Copies a script's C value from before a reload into its type's new layout, by the rules that variables follow.
local conversion = require "kiln.core.conversion"
local layouts = require "kiln.c.state.layouts"
local programs = require "kiln.c.state.program"
local splice = require "kiln.core.splice"

local M = {}

---@type table<kiln.Type, kiln.Type>
local plain_forms = setmetatable({}, { __mode = "k" })

---The type as kiln.c.state.layouts takes it: with no aliases, and with sizes for its arrays.
---@param type kiln.Type
---@return kiln.Type
local function plain(type)
  type = type.same or type
  if plain_forms[type] then return plain_forms[type] end
  local found = { kind = type.kind, id = type.id, size = type.size, signed = type.signed }
  plain_forms[type] = found
  if type.kind == "function" then return found end
  if type.kind == "opaque" or type.kind == "record" and not type.size then found.kind = "opaque" end
  found.target, found.members = type.target and plain(type.target), found.kind == "record" and {} or nil
  for index, member in ipairs(found.members and type.members or {}) do
    found.members[index] = {
      name = member.name, type = plain(member.type), offset = member.offset, bit_offset = member.bit_offset,
      bit_size = member.bit_size,
    }
  end
  if type.kind == "array" then
    found.count = type.count or 0
    found.size = found.count * (found.target.size or 0)
  end
  return found
end

---@param value any zeroed
---@param old any
---@param old_type kiln.Type these three are from kiln.core.conversion.earlier
---@param new_type kiln.Type
---@param bytes string
---@return any value
function M.fill(value, old, old_type, new_type, bytes)
  old_type, new_type = plain(old_type), plain(new_type)
  local copy, steps = {}, layouts.match(old_type, new_type)
  function copy.bytes(step, from, to)
    splice.fill(to, step.size, bytes:sub(from + 1, from + step.size))
  end
  copy.shared = copy.bytes
  function copy.number(step, from, to)
    local number = layouts.decode(step.old, bytes:sub(from + 1, from + layouts.number_size(step.old)))
    local encoded = layouts.encode(step.new, number, programs.bytes(to, layouts.number_size(step.new)))
    if encoded then splice.fill(to, #encoded, encoded) end
  end
  function copy.pointer(step, from, to)
    if not layouts.is_same_throughout(step.old.type, step.new.type) then return end
    splice.fill(to, 8, bytes:sub(from + 1, from + 8))
    if string.unpack("=i8", bytes, from + 1) ~= 0 then
      conversion.share_pin(value, to, old, conversion.address(old) + from)
    end
  end
  for index = 0, #bytes // math.max(old_type.size, 1) - 1 do
    layouts.walk(steps, index * old_type.size, conversion.address(value) + index * new_type.size, copy)
  end
  return value
end

return M
