-- Whether two builds offer the same functions and variables, by the layouts that their compilers reported.
local M = {}

---Compares two types by all that a caller could notice.
---@param first kiln.Type
---@param second kiln.Type
---@param seen table<kiln.Type, kiln.Type>
---@return boolean
local function same_type(first, second, seen)
  local queue = { first, second }
  for index = 1, math.maxinteger, 2 do
    if not queue[index] then break end
    local a, b = queue[index].same or queue[index], queue[index + 1].same or queue[index + 1]
    local a_members, b_members = a.members or {}, b.members or {}
    if a.kind ~= b.kind or a.size ~= b.size or a.signed ~= b.signed or a.count ~= b.count then return false end
    if #a_members ~= #b_members then return false end
    if seen[a] ~= b then
      seen[a] = b
      if a.target then table.move({ a.target, b.target }, 1, 2, #queue + 1, queue) end
      for position, x in ipairs(a_members) do
        local y = b_members[position]
        if x.offset ~= y.offset or x.bit_offset ~= y.bit_offset or x.bit_size ~= y.bit_size then return false end
        table.move({ x.type, y.type }, 1, 2, #queue + 1, queue)
      end
    end
  end
  return true
end

---The first function or variable of the module's own that `after` lacks or declares differently.
---@param before kiln.Interface
---@param after kiln.Interface
---@return string? name
function M.difference(before, after)
  local seen, first = {}, nil
  for name, item in pairs(before.items) do
    local other = after.items[name]
    local differs = not other and not item.is_external
      or other and item.type and not item.problem and not (other.type and same_type(item.type, other.type, seen))
    if differs and (not first or name < first) then first = name end
  end
  return first
end

return M
