-- Matches the parts of a value in one layout with those in another: fields by name, and elements by index.
local M = {}

---@class kiln.Type
---@field enumerators table<string, integer>? an enum's, in an inventory

---One matched part, at `from` in the old layout and `to` in the new.
---@class kiln.Step
---@field kind "bytes"|"shared"|"number"|"pointer"|"array" "shared" bytes are a union's, and pointers lie among them
---@field from integer
---@field to integer
---@field size integer? of bytes
---@field old kiln.Member
---@field new kiln.Member
---@field is_renumbered boolean? the number is an enum's, and goes by its name
---@field count integer? of an array's elements that both have
---@field steps kiln.Step[]? for each of those

local NUMBERS, NO_MEMBERS = { bool = true, int = true, float = true }, {}

---Makes a function of two types remember its results for as long as the first lives.
---@generic F: function
---@param compute F
---@return F
local function remembering(compute)
  local known = setmetatable({}, { __mode = "k" })
  return function(old, new)
    known[old] = known[old] or setmetatable({}, { __mode = "k" })
    if known[old][new] == nil then known[old][new] = compute(old, new) end
    return known[old][new]
  end
end

---@param old kiln.Type
---@param new kiln.Type
---@param seen table<kiln.Type, kiln.Type>? given, what pointers lead to is compared too
---@return boolean
local function is_equal(old, new, seen)
  if old.kind ~= new.kind or old.size ~= new.size or old.signed ~= new.signed then return false end
  if old.kind == "opaque" or old.kind == "function" then return old.id == new.id end
  if old.kind == "pointer" and not seen or seen and seen[old] == new then return true end
  if seen then seen[old] = new end
  local old_members, new_members = old.members or NO_MEMBERS, new.members or NO_MEMBERS
  if #old_members ~= #new_members then return false end
  for index, a in ipairs(old_members) do
    local b = new_members[index]
    if a.name ~= b.name or a.offset ~= b.offset or a.bit_offset ~= b.bit_offset then return false end
    if a.bit_size ~= b.bit_size or not is_equal(a.type, b.type, seen) then return false end
  end
  if old.kind == "pointer" and (old.target.kind == "opaque") ~= (new.target.kind == "opaque") then
    return old.target.id == new.target.id -- one of the two units lacks the struct's definition
  end
  return not old.target or is_equal(old.target, new.target, seen)
end

---Whether the same bytes mean the same in both, whatever their pointers lead to.
---@param old kiln.Type
---@param new kiln.Type
---@return boolean
function M.is_same(old, new)
  return is_equal(old, new)
end

---The same for all that can be reached through pointers too.
---@type fun(old: kiln.Type, new: kiln.Type): boolean
M.is_same_throughout = remembering(function(old, new) return is_equal(old, new, {}) end)

---@param type kiln.Type
---@param test fun(part: kiln.Type): boolean
---@return boolean whether the type, or one that it holds by value, passes
local function holds(type, test)
  if test(type) then return true end
  for _, member in ipairs(type.members or NO_MEMBERS) do
    if holds(member.type, test) then return true end
  end
  return type.kind == "array" and holds(type.target, test)
end

---Whether a pointer to `wanted` could lead to the start of a value.
---@param type kiln.Type
---@param wanted kiln.Type
---@return boolean
function M.starts_with(type, wanted)
  if is_equal(type, wanted) then return true end
  local first = type.kind == "array" and type.target or type.members and type.members[1] and type.members[1].type
  return first and M.starts_with(first, wanted) or false
end

---Whether a type holds an enum, some of whose names stand for other numbers in another type of the same layout.
---@param old kiln.Type|kiln.cxx.ListedClass
---@param new kiln.Type|kiln.cxx.ListedClass
---@return boolean
local function is_renumbered(old, new)
  for name, value in pairs(old.enumerators or NO_MEMBERS) do
    if new.enumerators and (new.enumerators[name] or value) ~= value then return true end
  end
  for index, member in ipairs(old.members or NO_MEMBERS) do
    if is_renumbered(member.type, new.members[index].type) then return true end
  end
  return old.kind == "array" and is_renumbered(old.target, new.target)
end

M.is_renumbered = is_renumbered

local function is_pointer(type)
  return type.kind == "pointer"
end

local function can_be_address(type)
  if type.kind == "array" then return type.target.size == 1 end -- an arena
  return type.kind == "pointer" or type.kind == "opaque" or type.kind == "int" and type.size == 8
end

---@param type kiln.Type
---@return boolean
function M.may_hold_address(type)
  return holds(type, can_be_address)
end

---Whether a value could lead to memory whose type is not known.
---@param type kiln.Type
---@param seen table<kiln.Type, true>
---@return boolean
local function leads_to_unknown(type, seen)
  if seen[type] then return false end
  seen[type] = true
  return holds(type, function(part)
    if part.kind ~= "pointer" then return false end
    return part.target.kind == "void" or part.target.kind == "opaque" or leads_to_unknown(part.target, seen)
  end)
end

---@param parts kiln.Type[] a function's result and parameters
---@return boolean whether one of the parameters could
function M.takes_unknown(parts)
  local seen = {}
  for index = 2, #parts do
    if leads_to_unknown(parts[index], seen) then return true end
  end
  return false
end

---@param record kiln.Type
---@return boolean whether some fields share their bytes
local function has_overlap(record)
  local reached = 0
  for _, member in ipairs(record.members) do
    local start = member.offset * 8 + (member.bit_offset or 0)
    if start < reached then return true end
    reached = start + (member.bit_size or (member.type.size * 8))
  end
  return false
end

---@param record kiln.Type
---@param name string?
---@return kiln.Member?
local function member_named(record, name)
  for _, member in ipairs(record.members) do
    if member.name == name then return member end
  end
  return nil
end

local add_steps

---@param steps kiln.Step[] whose enums are not to go by their names
local function keep_numbers(steps)
  for _, step in ipairs(steps) do
    step.is_renumbered = nil
    keep_numbers(step.steps or NO_MEMBERS)
  end
end

---Nothing tells which of a union's members is in use, so none is converted.
---@param steps kiln.Step[]
---@param old kiln.Type
---@param new kiln.Type
---@param from integer
---@param to integer
local function add_fields(steps, old, new, from, to)
  local is_union, first = has_overlap(old), #steps + 1
  for _, member in ipairs(new.members) do
    local older = member_named(old, member.name)
    if older then add_steps(steps, older, member, from + older.offset, to + member.offset) end
  end
  if not is_union then return end
  local own, has_pointers = table.move(steps, first, #steps, 1, {}), holds(old, is_pointer)
  for index = first, #steps do steps[index] = nil end
  keep_numbers(own)
  for _, kinds in ipairs({ { number = true }, { bytes = true, shared = true }, { array = true, pointer = true } }) do
    for _, step in ipairs(own) do -- so that what is exact is written last
      if kinds[step.kind] then steps[#steps + 1] = step end
    end
  end
  for _, step in ipairs(has_pointers and own or {}) do
    if step.kind == "bytes" then step.kind = "shared" end
  end
end

---@param steps kiln.Step[]
---@param older kiln.Member
---@param newer kiln.Member
---@param from integer
---@param to integer
function add_steps(steps, older, newer, from, to)
  local old, new = older.type, newer.type
  local step = { from = from, to = to, old = older, new = newer }
  local is_array = old.kind == "array" and new.kind == "array"
  local old_unit, new_unit = is_array and old.target or old, is_array and new.target or new
  step.count = is_array and math.min(old.count, new.count) or 1
  local is_alike = not (older.bit_size or newer.bit_size) and is_equal(old_unit, new_unit)
  if is_alike and not holds(old_unit, is_pointer) and not is_renumbered(old_unit, new_unit) then
    step.kind, step.size = "bytes", old_unit.size * step.count
  elseif NUMBERS[old.kind] and NUMBERS[new.kind] then
    step.kind = old.size <= 8 and new.size <= 8 and "number" or nil
    step.is_renumbered = is_renumbered(old, new) or nil
  elseif is_array then
    step.kind, step.steps = "array", M.match(old_unit, new_unit)
  elseif old.kind == "pointer" and new.kind == "pointer" then
    step.kind = "pointer"
  elseif old.kind == "record" and new.kind == "record" then
    return add_fields(steps, old, new, from, to)
  end
  if step.kind then steps[#steps + 1] = step end
end

---@param old kiln.Type
---@param new kiln.Type
---@return kiln.Step[]
function M.match(old, new)
  local steps = {}
  add_steps(steps, { type = old }, { type = new }, 0, 0)
  return steps
end

---Calls the action that is named after each step's kind, if there is one, until one returns true.
---@param steps kiln.Step[]
---@param from integer the old value's address
---@param to integer the new one's
---@param actions table<string, fun(step: kiln.Step, from: integer, to: integer): boolean?>
---@return boolean stopped
function M.walk(steps, from, to, actions)
  for _, step in ipairs(steps) do
    local action = actions[step.kind]
    if action and action(step, from + step.from, to + step.to) then return true end
    for index = 0, step.steps and step.count - 1 or -1 do
      local old, new = step.from + index * step.old.type.target.size, step.to + index * step.new.type.target.size
      if M.walk(step.steps, from + old, to + new, actions) then return true end
    end
  end
  return false
end

---Where a part of a value goes.
---@param old kiln.Type
---@param new kiln.Type
---@param offset integer of the part, which may be the end of an array
---@param wanted kiln.Type the part's type, which tells a struct from its first field
---@return integer? offset nil if the new layout has no such part
function M.follow(old, new, offset, wanted)
  if is_equal(old, new) then return offset end
  local is_whole = wanted.kind == "void" or wanted.kind == "opaque" and wanted.id == old.id or is_equal(old, wanted)
  if offset == 0 and is_whole then return 0 end
  if old.kind == "array" and new.kind == "array" and old.target.size > 0 then
    if offset == old.size then return new.size end
    local index = offset // old.target.size
    local inside = index < new.count and M.follow(old.target, new.target, offset % old.target.size, wanted)
    return inside and index * new.target.size + inside or nil
  end
  for _, member in ipairs(new.kind == "record" and old.members or NO_MEMBERS) do
    local inside, heir = offset - member.offset, member_named(new, member.name)
    if heir and not member.bit_size and inside >= 0 and inside < member.type.size then
      local found = M.follow(member.type, heir.type, inside, wanted)
      if found then return heir.offset + found end
    end
  end
  return nil
end

---@param member kiln.Member
---@return integer how many bytes hold it
function M.number_size(member)
  if not member.bit_size then return assert(member.type.size) end
  return math.min((member.bit_offset + member.bit_size + 7) // 8, 8)
end

---@param member kiln.Member
---@param bytes string
---@return number
function M.decode(member, bytes)
  local type = member.type
  if type.kind == "float" then return (string.unpack(type.size == 4 and "=f" or "=d", bytes)) end
  local bits = member.bit_size or (8 * #bytes)
  local value = string.unpack("=I" .. #bytes, bytes) >> (member.bit_offset or 0) & (1 << bits) - 1
  if type.signed and value >> bits - 1 == 1 then return value - (1 << bits) end
  return value
end

---What a number of the old layout is in the new. An enum's that has no name, such as several flags, stays as it is.
---@param step kiln.Step
---@param value number
---@return number? value nil if its name has gone, and the number means another now
function M.renumber(step, value)
  if not step.is_renumbered then return value end
  local old, new = assert(step.old.type.enumerators), assert(step.new.type.enumerators)
  local found, is_named, is_taken = nil, false, false
  for name, number in pairs(old) do
    if number == value and new[name] then found = math.min(found or new[name], new[name]) end
    is_named, is_taken = is_named or number == value, is_taken or new[name] == value
  end
  if found or is_named and is_taken then return found end
  return value
end

---@param member kiln.Member
---@param value number a fraction is cut off, as C does
---@param bytes string what is there, with a bit-field's neighbours
---@return string? bytes nil if the value does not fit
function M.encode(member, value, bytes)
  local type = member.type
  if type.kind == "float" then return string.pack(type.size == 4 and "=f" or "=d", value) end
  local whole = math.tointeger(math.type(value) == "float" and math.modf(value) or value)
  if type.kind == "bool" then whole = value ~= 0 and 1 or 0 end
  if not whole then return nil end
  local format, shift = "=I" .. #bytes, member.bit_offset or 0
  local mask = (1 << (member.bit_size or (8 * #bytes))) - 1 << shift
  local encoded = string.pack(format, string.unpack(format, bytes) & ~mask | whole << shift & mask)
  return M.decode(member, encoded) == whole and encoded or nil
end

return M
