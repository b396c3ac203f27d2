-- What a reload must know of C++. Its constructors have run by the time that a library is loaded, so a variable's
-- initial value is what it holds then. An object cannot be copied, so it stays where it is or is not kept. Variables
-- depend on each other in ways that nothing shows, so if one that is in use cannot be kept, none is.
local layouts = require "kiln.c.state.layouts"
local list = require "kiln.util.list"
local programs = require "kiln.c.state.program"
local splice = require "kiln.core.splice"
local values = require "kiln.c.state.values"

local M = {}

local UNTYPED = { void = true }
local LEFT_BEHIND = "any %s that exists goes on in the old code, since %s has changed"

---@param old kiln.LoadedProgram
---@param new kiln.LoadedProgram
---@return table<string, true> changed by name, the classes that have another layout or other virtual functions, and
---the enums that have other numbers
local function changed_classes(old, new)
  local changed, by_name = {}, {}
  for _, key in ipairs(list.keys(new.classes)) do by_name[new.classes[key].name] = new.classes[key] end
  for key, older in pairs(old.classes) do
    local newer = new.classes[key] or by_name[older.name]
    if newer and (newer.signature ~= older.signature or layouts.is_renumbered(older, newer)) then
      changed[older.name] = true
    end
  end
  return changed
end

---@param names string[]?
---@param changed table<string, true>
---@return string?
local function first_changed(names, changed)
  for _, name in ipairs(names or {}) do
    if changed[name] then return name end
  end
  return nil
end

---@param old kiln.LoadedProgram
---@param changed table<string, true>
---@return string? name of one of those that a pointer to a base class may lead to
local function changed_virtual(old, changed)
  local found = {}
  for _, class in pairs(old.classes) do
    local name = class.is_virtual and (changed[class.name] and class.name or first_changed(class.classes, changed))
    if name then found[name] = true end
  end
  return list.keys(found)[1]
end

---Whether a variable has anything but its initial value. Its pointers into itself count by their offsets.
---@param program kiln.LoadedProgram
---@param variable kiln.Resident
---@return boolean
local function is_in_use(program, variable)
  local guard = variable.guard_address
  if guard then return programs.bytes(guard, 1) ~= "\0" end
  local size = variable.size
  local now, initial = programs.bytes(variable.home, size), program.initial(variable.own, size) or ("\0"):rep(size)
  if now == initial or variable.home == variable.own then return now ~= initial end
  for at = 1, size, 8 do
    local word, before = now:sub(at, at + 7), initial:sub(at, at + 7)
    if word ~= before and (#word < 8
      or string.unpack("=i8", word) - variable.home ~= string.unpack("=i8", before) - variable.own) then
      return true
    end
  end
  return false
end

---Whether both versions got memory as their libraries loaded. What that holds cannot be compared.
---@param handover kiln.Handover
---@param older kiln.Resident
---@param newer kiln.Resident
---@return boolean
local function is_allocated(handover, older, newer)
  local old, new = handover.old, assert(handover.new)
  return newer.is_set_up == true and layouts.walk(layouts.match(older.type, newer.type), older.own, newer.own, {
    pointer = function(_, from, to)
      local before, after = old.initial_pointer(from), new.initial_pointer(to)
      return values.is_elsewhere(old, before) and values.is_elsewhere(new, after) and before ~= after
    end,
  })
end

---Kiln cannot mend the pointers in the heap, so it must know which variables they may lead to.
---@param program kiln.LoadedProgram
---@param is_running boolean so what counts is the memory that will be kept, and not what its constructors got
---@return table<string, string> holders the name of a variable or a class, by each type that it may point to
local function heap_pointers(program, is_running)
  local holders = {}
  local function add(holder)
    for _, name in ipairs(holder.aims or {}) do
      if not holders[name] or holder.name < holders[name] then holders[name] = holder.name end
    end
  end
  for _, variable in ipairs(program.variables) do
    local counts = is_running and not variable.is_const or not is_running and variable.is_set_up
    if counts and (variable.aims or {})[1] and values.points_elsewhere(program, variable) then add(variable) end
  end
  for _, class in pairs(is_running and program.classes or {}) do add(class) end
  return holders
end

---@param variable kiln.Resident
---@param holders table<string, string>
---@return string? name of what may point into it
local function holder_of(variable, holders)
  for _, name in ipairs(next(holders) and list.keys(variable.holds or {}) or {}) do
    if holders[name] then return holders[name] end
  end
  return nil
end

---What `sift` knows of both programs.
---@class kiln.Sieve
---@field old kiln.LoadedProgram
---@field changed table<string, true>
---@field virtual string?
---@field old_holders table<string, string>
---@field new_holders table<string, string> these have the addresses of the new code's copies, which are not to be used
---@field can_stay fun(older: kiln.Resident, newer: kiln.Resident): boolean

---@param sieve kiln.Sieve
---@param older kiln.Resident
---@param newer kiln.Resident
---@return string?
local function obstacle_to_keeping(sieve, older, newer)
  local class = first_changed(older.classes, sieve.changed) or older.has_any_class and sieve.virtual
  if not class and next(sieve.changed) and values.points_elsewhere(sieve.old, older, UNTYPED) then
    class = list.keys(sieve.changed)[1]
  end
  if class then return ("depends on the old layout of %s"):format(class) end
  local is_retyped = layouts.is_same(older.type, newer.type) and not layouts.is_same_throughout(older.type, newer.type)
  if is_retyped and values.points_elsewhere(sieve.old, older) then return "points to another type" end
  if older.initialiser ~= newer.initialiser then return "has another initialiser" end
  return older.obstacle or newer.obstacle
end

---@param sieve kiln.Sieve
---@param older kiln.Resident
---@param newer kiln.Resident
---@param holder string? what may point into it, if that is why it must stay
---@return string?
local function obstacle_to_staying(sieve, older, newer, holder)
  local is_same = layouts.is_same(older.type, newer.type)
  if holder and not is_same then return ("has another layout, and '%s' may point into it"):format(holder) end
  if not is_same or older.is_object and older.type.id ~= newer.type.id then return "has another type" end
  local maker = newer.is_set_up and holder_of(newer, sieve.new_holders)
  if maker then return ("may be pointed to by what '%s' got as the module loaded"):format(maker) end
  return not sieve.can_stay(older, newer) and "is too far from the new code" or nil
end

---Whether a constructor may have left a new variable's own address where Kiln cannot mend it.
---@param sieve kiln.Sieve
---@param newer kiln.Resident
---@return boolean
local function is_given_away(sieve, newer)
  if not newer.is_set_up then return false end
  return (newer.may_be_given or sieve.new_holders.void or holder_of(newer, sieve.new_holders)) ~= nil
end

---Marks the variables that start afresh, and those that cannot stay in place.
---@param handover kiln.Handover
---@param can_stay fun(older: kiln.Resident, newer: kiln.Resident): boolean whether the new code can be pointed there
---@return string? loss why none is kept
function M.sift(handover, can_stay)
  local old, new = handover.old, assert(handover.new)
  local changed, is_edited = changed_classes(old, new), values.edit_test(old, new, handover.heirs)
  local sieve = {
    old = old, changed = changed, virtual = changed_virtual(old, changed), can_stay = can_stay,
    old_holders = heap_pointers(old, true), new_holders = heap_pointers(new, false),
  }
  for _, older in ipairs(old.variables) do
    local newer = older.mangled and not older.is_const and handover.heirs[older]
    if newer and not newer.is_const then
      if is_allocated(handover, older, newer) then
        return ("'%s' gets memory as the module loads; make it const, or fill it in a function"):format(older.name)
      end
      local holder = holder_of(older, sieve.old_holders)
      local must_stay = older.is_object or newer.is_object or holder ~= nil
      local obstacle = obstacle_to_keeping(sieve, older, newer)
        or must_stay and obstacle_to_staying(sieve, older, newer, holder)
      local is_replaced = must_stay and is_edited(layouts.match(older.type, newer.type), older, newer)
      local has_dependants = older.is_object and older.classes[1] or holder and older.type.kind == "array"
      if is_replaced and has_dependants then obstacle = obstacle or "starts with another value" end
      if obstacle and is_in_use(old, older) then return ("'%s' %s"):format(older.name, obstacle) end
      newer.is_fresh = (obstacle or is_replaced and older.is_object) and true
      newer.must_move = newer.is_fresh or not must_stay and is_given_away(sieve, newer)
    end
  end
  return nil
end

---A class's table of virtual functions.
---@class kiln.VirtualTable
---@field name string the class's
---@field classes string[]
---@field address integer
---@field size integer
---@field earlier { address: integer, bytes: string, owner: any }[] older code's, which are copies of it now

---Plans to give the objects that old code made the new code's virtual functions.
---@param handover kiln.Handover
---@param code kiln.Code the new
---@return string? notice about a class whose objects must go on in the old code
function M.settle_virtuals(handover, code)
  local old, new, notice = handover.old, assert(handover.new), nil
  local changed = changed_classes(old, new)
  for key, older in pairs(old.tables) do
    local newer, class = new.tables[key], first_changed(older.classes, changed)
    if newer and not class and newer.size == older.size then
      local bytes = programs.bytes(older.address, older.size)
      newer.earlier = { { address = older.address, bytes = bytes, owner = old.owner }, table.unpack(older.earlier) }
      local ok, problem = splice.unlock(older.address, older.size)
      if not ok then error(("%s: %s"):format(handover.name, problem), 0) end
      table.insert(code.owners, newer.earlier)
    elseif newer then
      local text = LEFT_BEHIND:format(older.name, class or "it")
      if not notice or text < notice then notice = text end
    end
  end
  return notice
end

-- New code is unloaded before old, whose variables' destructors may yet call virtual functions.
local restores_tables = {
  __gc = function(tables)
    for _, newer in pairs(tables) do
      for _, older in ipairs(newer.earlier) do splice.fill(older.address, #older.bytes, older.bytes) end
    end
  end,
}

---@param old kiln.LoadedProgram
---@param new kiln.LoadedProgram
function M.commit_virtuals(old, new)
  for key, newer in pairs(new.tables) do
    for _, older in ipairs(newer.earlier) do splice.move(older.address, newer.address, newer.size) end
    if newer.earlier[1] then old.tables[key].earlier = {} end
  end
  setmetatable(new.tables, restores_tables)
end

return M
