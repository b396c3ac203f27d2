-- What a build offers its callers, by the layouts that its compiler reported.
local M = {}

local NO_MEMBERS = {}

---Compares two types by all that a caller could notice.
---@param first kiln.Type
---@param second kiln.Type
---@param seen table<kiln.Type, kiln.Type>
---@return boolean
local function same_type(first, second, seen)
  local queue, length = { first, second }, 2
  for index = 1, math.maxinteger, 2 do
    if not queue[index] then break end
    local a, b = queue[index].same or queue[index], queue[index + 1].same or queue[index + 1]
    local a_members, b_members = a.members or NO_MEMBERS, b.members or NO_MEMBERS
    if a.kind ~= b.kind or a.size ~= b.size or a.signed ~= b.signed or a.count ~= b.count then return false end
    if #a_members ~= #b_members then return false end
    if seen[a] ~= b then
      seen[a] = b
      if a.target then queue[length + 1], queue[length + 2], length = a.target, b.target, length + 2 end
      for position, x in ipairs(a_members) do
        local y = b_members[position]
        if x.offset ~= y.offset or x.bit_offset ~= y.bit_offset or x.bit_size ~= y.bit_size then return false end
        if seen[x.type] ~= y.type then queue[length + 1], queue[length + 2], length = x.type, y.type, length + 2 end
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
    if other and item.type and not item.problem then
      differs = not (other.type and same_type(item.type, other.type, seen))
    end
    if differs and (not first or name < first) then first = name end
  end
  return first
end

local NUMBERS = { bool = true, int = true, float = true }

---Whether a value is made of numbers alone, so that no address hides in it.
---@param type kiln.Type
---@param known table<kiln.Type, boolean>
---@return boolean
local function is_numbers(type, known)
  type = type.same or type
  if type.kind == "array" then return is_numbers(type.target, known) end
  if type.kind ~= "record" or not type.size then return NUMBERS[type.kind] == true end
  if known[type] == nil then
    known[type] = true
    for _, member in ipairs(type.members or {}) do known[type] = known[type] and is_numbers(member.type, known) end
  end
  return known[type]
end

---@param signature kiln.Type
---@param known table<kiln.Type, boolean>
---@return boolean
local function passes_numbers(signature, known)
  for _, parameter in ipairs(signature.members) do
    local type = parameter.type.same or parameter.type
    local value = type.kind == "pointer" and (type.target.same or type.target) or type
    if value.role ~= "tensor" and not is_numbers(value, known) then return false end
  end
  local result = assert(signature.target.same or signature.target)
  local is_text = result.kind == "pointer" and (result.target.same or result.target).role == "char"
  return result.kind == "void" or is_text or is_numbers(result, known)
end

---Whether a module's functions take and give only numbers, text and tensors. Its callers then hold nothing whose
---layout the interface does not state.
---@param interface kiln.Interface
---@return boolean
function M.passes_only_numbers(interface)
  local known = {}
  for _, item in pairs(interface.items) do
    local signature = item.is_function and item.type and (item.type.same or item.type)
    if not (item.is_external or signature and passes_numbers(signature, known)) then return false end
  end
  return true
end

return M
