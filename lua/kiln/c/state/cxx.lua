-- What a reload must know of C++. Its constructors have run by the time that a library is loaded, so a variable's
-- initial value is what it holds then. An object cannot be copied, so it stays where it is or is not kept. Variables
-- depend on each other in ways that nothing shows, so if one that is in use cannot be kept, none is.
local layouts = require "kiln.c.state.layouts"
local programs = require "kiln.c.state.program"
local splice = require "kiln.core.splice"
local values = require "kiln.c.state.values"

local M = {}

local LEFT_BEHIND = "any %s that exists goes on in the old code, since %s has changed"

---@param old kiln.LoadedProgram
---@param new kiln.LoadedProgram
---@return table<string, true> changed the classes that have another layout or other virtual functions, by name
---@return string? virtual one of those that has such functions
local function changed_classes(old, new)
  local changed, virtual = {}, nil
  for key, older in pairs(old.classes) do
    if new.classes[key] and new.classes[key].signature ~= older.signature then
      changed[older.name] = true
      if older.is_virtual and older.name < (virtual or "\255") then virtual = older.name end
    end
  end
  return changed, virtual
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

---Takes the variables that start afresh out of the handover's `heirs`, and marks those that cannot stay in place.
---@param handover kiln.Handover
---@param can_stay fun(older: kiln.Resident, newer: kiln.Resident): boolean whether the new code can be pointed there
---@return string? loss why none is kept
function M.sift(handover, can_stay)
  local old, heirs = handover.old, handover.heirs
  local changed, virtual = changed_classes(old, assert(handover.new))
  local is_edited, afresh = values.edit_test(old, handover.new, heirs), {}
  for _, older in ipairs(old.variables) do
    local newer = older.mangled and not older.is_const and heirs[older]
    if newer and not newer.is_const then
      local class = first_changed(older.classes, changed) or older.has_any_class and virtual
      local obstacle = class and ("depends on the old layout of %s"):format(class)
      obstacle = obstacle or older.obstacle or newer.obstacle
      if older.is_object or newer.is_object then
        local is_same = older.type.id == newer.type.id and layouts.is_same(older.type, newer.type)
        obstacle = obstacle or not is_same and "has another type"
        obstacle = obstacle or not can_stay(older, newer) and "is too far from the new code"
      end
      if is_allocated(handover, older, newer) then
        return ("'%s' gets memory as the module loads; make it const, or fill it in a function"):format(older.name)
      elseif obstacle and is_in_use(old, older) then
        return ("'%s' %s"):format(older.name, obstacle)
      end
      local is_replaced = older.is_object and is_edited(layouts.match(older.type, newer.type), older, newer)
      afresh[older] = (obstacle or is_replaced) or nil
      newer.must_move = newer.is_set_up and not newer.is_object -- a constructor may have given its address away
    end
  end
  for older in pairs(afresh) do heirs[older] = nil end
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
