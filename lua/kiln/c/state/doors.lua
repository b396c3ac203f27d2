-- Makes the function pointers that C keeps follow reloads, wherever it keeps them: in the heap, a library or an import.
-- A function's address is that of a door, which is room for one jump. TinyCC starts each function with one; the system
-- compiler's build gets them beside its code, which stays as it was made. A reload points the new code's references at
-- the old door and that door at the new code, so the address never changes.
local layouts = require "kiln.c.state.layouts"
local library = require "kiln.core.library"
local list = require "kiln.util.list"
local object_format = require "kiln.object"
local splice = require "kiln.core.splice"

local M = {}

---@param inventory kiln.Inventory
---@param prefix string
---@return string
local function room_symbol(inventory, prefix)
  return ("%s%d_doors"):format(prefix, inventory.unit)
end

---C that has the system compiler leave room for a unit's doors.
---@param inventory kiln.Inventory
---@param prefix string
---@return string
function M.room(inventory, prefix)
  local size = 0
  for _ in pairs(inventory.functions) do size = size + splice.JUMP_BYTES end
  return size > 0 and object_format.room_in_code(room_symbol(inventory, prefix), size, splice.JUMP_ALIGNMENT) or ""
end

---@param inventories kiln.Inventory[]?
---@return boolean
function M.are_wanted(inventories)
  for _, inventory in ipairs(inventories or {}) do
    if next(inventory.functions) then return true end
  end
  return false
end

---Writes the doors into a library, and makes every word that held a function's address hold its door's.
---@param image string
---@param targets kiln.Referent[]
---@param inventories kiln.Inventory[] whose functions gain their `door`
---@param prefix string
---@return string image
function M.install(image, targets, inventories, prefix)
  local references = require "kiln.c.join.references"
  local object = object_format.read(image)
  local places, by_key, doors, bytes, words = {}, {}, {}, {}, {}
  for _, symbol in ipairs(object.symbols) do places[symbol.name] = symbol.value end
  for _, target in ipairs(targets) do
    for _, key in ipairs(target.offset and target.keys or {}) do by_key[key] = target end
  end
  local function open(target, door)
    doors[target], bytes[door] = door, splice.jump(target.offset - door)
    for site, form, addend in references.sites(target) do
      if form == references.FORMS.address then words[site] = door + addend end
      bytes[site] = splice.operand(object:bytes_at(site, splice.OPERAND_BYTES), site, form, door + addend)
    end
  end
  for _, inventory in ipairs(inventories) do
    local free = places[room_symbol(inventory, prefix)]
    for _, name in ipairs(free and list.keys(inventory.functions) or {}) do
      local target = by_key[inventory.unit .. ":" .. name] or by_key["0:" .. name]
      if target and not doors[target] then open(target, free) end
      inventory.functions[name].door, free = doors[target], free + splice.JUMP_BYTES
    end
  end
  return object:edited(bytes, words)
end

---@param older table<string, kiln.Type>
---@param newer table<string, kiln.Type>
---@return boolean whether the structs that both have are the same
local function have_same_records(older, newer)
  for name, record in pairs(older) do
    if newer[name] and not layouts.is_same(record, newer[name]) then return false end
  end
  return true
end

---Whether callers of the older function can be sent to the newer. They may hand it pointers that they have kept. One
---with no type may lead to the old copy of a variable, or to any struct, which new code would read in another layout.
---@param older kiln.Function
---@param newer kiln.Function
---@param has_converted boolean some variable's layout has changed
---@return boolean
function M.can_follow(older, newer, has_converted)
  if older.id ~= newer.id then return false end
  for index, type in ipairs(older.parts) do
    if not layouts.is_same_throughout(type, newer.parts[index]) then return false end
  end
  if not layouts.takes_unknown(older.parts) then return true end
  return not has_converted and have_same_records(older.records, newer.records)
end

---Lets a door be changed later, when nothing may fail.
---@param door integer
---@param module string
function M.unlock(door, module)
  local ok, problem = splice.unlock(door, splice.JUMP_BYTES)
  if not ok then error(("%s: %s"):format(module, problem), 0) end
end

---Plans to send functions' doors to stubs that report the call. A stub may lie further away than a door can reach.
---@param functions kiln.Function[]
---@param handover kiln.Handover gains the jumps
---@return table dead_ends keeps them, and those of earlier reloads, in memory
function M.cut_off(functions, handover)
  local size, window = #functions * splice.FAR_JUMP_BYTES, handover.window
  local room, place = splice.reserve(size, window.lowest, window.highest)
  if not room then error(("%s: %s"):format(handover.name, place), 0) end
  local dead_ends = { room, earlier = handover.old.dead_ends, before = {} }
  for _, found in ipairs(functions) do
    local pointers = require "kiln.c.pointers"
    local stub, address = pointers.stale_target(handover.name, found.name, pointers.result_size(found.parts[1]))
    splice.far_jump(place, splice.number(address))
    M.unlock(place, handover.name)
    table.insert(dead_ends, { stub, found.owner })
    found.dead_ends = dead_ends
    dead_ends.before[found.home] = library.bytes(splice.pointer(found.home), splice.JUMP_BYTES)
    handover.jumps[found.home], place = place, place + splice.FAR_JUMP_BYTES
  end
  return dead_ends
end

local reopens_doors = {
  __gc = function(dead_ends)
    for door, bytes in pairs(dead_ends.before) do splice.restore(door, bytes) end
  end,
}

---Takes note that a function which was cut off leads to live code again.
---@param found kiln.Function
function M.reopen(found)
  found.dead_ends.before[found.home] = nil
end

---For code that is never unloaded. The stubs end with the host, and a handler may still be called as the process exits.
---@param dead_ends table?
function M.reopen_at_close(dead_ends)
  if dead_ends then setmetatable(dead_ends, reopens_doors) end
end

return M
