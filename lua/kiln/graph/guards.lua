-- The Lua values that a recording depends on. They are part of its steps, so a replay first makes sure that none has
-- been given another value (src/bind/replay/guards.c). A function that changes one of them itself would take another
-- course the next time, so its recording is refused.
local core = require "kiln.core.tensor"
local identity = require "kiln.util.identity"
local replay = require "kiln.core.replay"
local templates = require "kiln.graph.templates"

local M = {}

---A guard holds while `value` is what its kind finds:
---
---| kind | finds |
---|---|
---| upvalue, field | the holder's, at that key |
---| constant | what the module gives for that key, which a reload may change |
---| length, metatable | the holder's |
---| table | the count of the holder's entries, if each is also in the key |
---| tensor | the holder's `requires_grad`, if its address is the key |
---| device | the setting that kiln.set_device changes |
---@class kiln.Guard
---@field kind string
---@field holder any
---@field key any
---@field value any
---@field name string

---@param name string
local function refuse_assignment(name)
  error(("kiln.graph: the function assigns to '%s' and depends on it, which a replay cannot do; keep the value in a "
    .. "tensor and copy into that, or, if it fills a cache, call it once before recording"):format(name), 0)
end

---@param guards kiln.Guard[]
---@param guard kiln.Guard
---@param present any what it finds now that the function has run
local function add(guards, guard, present)
  if not identity.is_same(guard.value, present) then refuse_assignment(guard.name) end
  guards[#guards + 1] = guard
end

---@param holder table
---@param snapshot table
---@return any key one whose value differs between them, or nil
local function find_changed_key(holder, snapshot)
  return (next(identity.changed_keys(snapshot, holder) or {}))
end

---@param guards kiln.Guard[]
---@param reads kiln.Reads
local function add_upvalues(guards, reads)
  local is_added = {}
  for fn, cells in next, reads.closures do
    for index, cell in ipairs(cells) do
      if cell.uses > 0 and not (cell.is_overwritten or is_added[cell]) then
        local name, present = debug.getupvalue(fn, index)
        add(guards, { kind = "upvalue", holder = fn, key = index, value = cell.value, name = name }, present)
        is_added[cell] = true
      end
    end
  end
end

---@param guards kiln.Guard[]
---@param reads kiln.Reads
---@param holder table
---@param notes kiln.TableNotes
local function add_table(guards, reads, holder, notes)
  local name, snapshot = reads:name_of(holder), notes.snapshot
  for key, cell in next, notes.cells do
    if cell.is_read and not cell.is_overwritten and (cell.uses > 0 or snapshot) then
      local field = reads:name_of_field(holder, key)
      add(snapshot and {} or guards, { kind = "field", holder = holder, key = key, value = cell.value, name = field },
        rawget(holder, key))
    end
  end
  if snapshot then
    local changed, count = find_changed_key(holder, snapshot), 0
    if changed ~= nil then refuse_assignment(reads:name_of_field(holder, changed)) end
    for _ in next, snapshot do count = count + 1 end
    guards[#guards + 1] = { kind = "table", holder = holder, key = snapshot, value = count, name = name }
  end
  if notes.length then
    add(guards, { kind = "length", holder = holder, value = notes.length, name = "#" .. name }, rawlen(holder))
  end
  if notes.class then
    local guard = { kind = "metatable", holder = holder, value = notes.class.metatable }
    guard.name = ("getmetatable(%s)"):format(name)
    add(guards, guard, debug.getmetatable(holder))
  end
end

---A module's functions and variables stay the same through a reload.
---@param guards kiln.Guard[]
---@param reads kiln.Reads
local function add_modules(guards, reads)
  for namespace, keys in next, reads.constants do
    for key in next, keys do
      local value, name = rawget(namespace, key), reads:name_of_field(namespace, key)
      if value ~= nil and type(value) ~= "function" and type(value) ~= "userdata" then
        guards[#guards + 1] = { kind = "constant", holder = namespace, key = key, value = value, name = name }
      end
    end
  end
  local loaded = debug.getregistry()._LOADED
  for key in next, reads.required do
    guards[#guards + 1] = { kind = "field", holder = loaded, key = key, value = loaded[key], name = key }
  end
end

---@param guards kiln.Guard[]
---@param reads kiln.Reads
---@param recorder kiln.Recorder
local function add_tensors(guards, reads, recorder)
  for tensor in next, reads.tensors do
    local buffer = core.storage(tensor) and recorder:find(tensor)
    if buffer then
      local _, _, address = replay.locate(tensor)
      buffer.name = reads.names[tensor]
      guards[#guards + 1] =
        { kind = "tensor", holder = tensor, key = address, value = tensor.requires_grad, name = buffer.name }
    end
  end
end

---Call it after a collection, which leaves only the notes on what outlives the function.
---@param reads kiln.Reads
---@param recorder kiln.Recorder
---@return kiln.Guard[]
function M.list(reads, recorder)
  local guards, iterator = {}, next(reads.iterators)
  if iterator then
    error(("kiln.graph: the function takes values from '%s', which a replay cannot do; pass them as arguments")
      :format(reads:name_of(iterator)), 0)
  end
  add_tensors(guards, reads, recorder)
  add_upvalues(guards, reads)
  for holder, notes in next, reads.tables do add_table(guards, reads, holder, notes) end
  add_modules(guards, reads)
  if recorder.uses_device_setting then
    guards[#guards + 1] = { kind = "device", value = recorder.device_setting, name = "the default device" }
  end
  return guards
end

---What has changed, for a guard that no longer holds.
---@param guard kiln.Guard
---@return string
function M.name_change(guard)
  if guard.kind ~= "table" then return guard.name end
  return templates.name_of_field(guard.name, find_changed_key(guard.holder, guard.key))
end

return M
