-- Tells whether a function or a variable has the same type in two builds.
local system = require "kiln.core.system"

local M = {}

---A hash of all that a C caller depends on, the layouts behind pointers included.
---@param item { type: kiln.Type? }
---@return string
function M.of(item)
  local queue, places, words = {}, {}, {}
  local function place(type)
    type = type.same or type
    local key = type.kind == "record" and type or #queue + 1 -- only a record can lead back to itself
    if not places[key] then queue[#queue + 1], places[key] = type, #queue + 1 end
    return places[key]
  end
  place(item.type)
  for _, type in ipairs(queue) do
    words[#words + 1] = ("%s %s %s %s %s %s"):format(
      type.kind, type.size, type.signed or false, type.count, type.variadic, type.target and place(type.target))
    for _, member in ipairs(type.members or {}) do
      local name = type.kind == "record" and member.name
      words[#words + 1] = ("%s %s %s %s %d"):format(
        name, member.offset, member.bit_offset, member.bit_size, place(member.type))
    end
  end
  return system.hash(table.concat(words, "\n"))
end

return M
