-- Keeps what Lua functions capture the same on both sides, for as long as those functions may run over there.
--
-- Before the far side runs code, any change here sends one parcel with everything again. After it, a notice says that
-- it has changed its copies, and those changes are fetched. It can change only what the functions capture.
local core = require "kiln.core.tensor"
local identity = require "kiln.util.identity"
local messages = require "kiln.core.remote_message"
local parcels = require "kiln.remote.parcel"
local protocol = require "kiln.remote.protocol"
local tensors = require "kiln.core.remote_tensor"
local values = require "kiln.remote.values"

local M = {}

local expect, is_same = protocol.expect, identity.is_same
local NOTHING = { value = false, name = "", files = {} }

---@class kiln.remote.Parcel: kiln.remote.Root
---@field captures kiln.remote.Captures
---@field packed table?
---@field is_kept boolean?

---@class kiln.remote.Captures: kiln.remote.Catalogue
---@field connection kiln.remote.Connection
---@field kept table<any, kiln.remote.Parcel> each for as long as its key lives
---@field watched kiln.remote.Original[] those that can change
---@field cells table the tables and variables among them, for a quick look
---@field others kiln.remote.Original[] the rest
---@field states table<kiln.Tensor, string> of the tensors, when their copies were last equal to them
---@field is_stale boolean a parcel must be sent, although nothing that is watched has changed
local Captures = {}
Captures.__index = Captures

---@param tensor kiln.Tensor
---@return string which changes when its values or its gradient do
local function state_of(tensor)
  if not core.storage(tensor) then return "freed" end
  local grad = tensor.grad
  local grad_version = grad and core.storage(grad) and core.version(grad)
  return ("%d %s %d %s"):format(core.version(tensor), tensor.requires_grad, identity.number_of(grad), grad_version)
end

---How each kind of original is read and written. A variable's only key is 1.
---@type table<string, fun(original: kiln.remote.Original, key: any): any>
local READERS = {
  table = function(original, key) return rawget(original.value, key) end,
  variable = function(original) return (select(2, debug.getupvalue(original.value, original.index))) end,
  globals = function(original, name) return parcels.read_global(original.value, name) end,
}

---@type table<string, fun(original: kiln.remote.Original, key: any, value: any)>
local WRITERS = {
  table = function(original, key, value) rawset(original.value, key, value) end,
  variable = function(original, _, value)
    protocol.require(original.name ~= "_ENV", "a change to a function's environment")
    debug.setupvalue(original.value, original.index, value)
  end,
  globals = function(original, name, value)
    protocol.require(original.names[name], "a change to a global that no function assigns")
    original.value[name] = value
  end,
}

---@param original kiln.remote.Original
---@return boolean
function Captures:has_changed(original)
  local kind, before = original.kind, original.before
  if kind == "table" then
    local has_same_class = rawequal(debug.getmetatable(original.value), original.metatable)
    return not has_same_class or identity.changed_keys(before, original.value) ~= nil
  end
  if kind == "variable" then return not is_same(before[1], READERS.variable(original)) end
  if kind == "tensor" then return state_of(original.value) ~= self.states[original.value] end
  for name in pairs(original.names) do
    if not is_same(before[name], READERS.globals(original, name)) then return true end
  end
  return false
end

---Brings a tensor's copy up to date, and completes its node.
---@param original kiln.remote.Original
---@param node table
---@param is_known boolean the far side has it already, so no gradient passes through this parcel
function Captures:prepare_tensor(original, node, is_known)
  local tensor, copy = original.value, original.copy
  local state, before = state_of(tensor), self.states[tensor]
  self.states[tensor] = state
  if not core.storage(tensor) then
    node.value = nil
    return copy:free()
  end
  if before and before ~= state and not rawequal(copy, tensor) then copy:detach():copy(tensor:detach()) end
  if is_known then node.value = copy:detach() end
  node.requires_grad = tensor.requires_grad
  node.grad = tensor.grad and core.storage(tensor.grad) and tensor.grad:detach():to(copy.device)
end

---@param first kiln.remote.Root
---@return table packed with all that is kept, too
function Captures:pack_all(first)
  local packed, packing
  repeat -- a captured builder's own wrap is sent on the way, and gives out numbers
    local roots, numbers = { first }, self.numbers
    for _, root in pairs(self.kept) do roots[#roots + 1] = root end
    packed, packing = parcels.pack(self, roots)
    if not packed then error(("%s: %s"):format(self.connection.name, packing), 0) end
  until numbers == self.numbers
  local watched, substitutes, states, cells, others = {}, {}, {}, {}, {}
  for number, original in pairs(packing.originals) do
    if original.kind == "tensor" then
      self:prepare_tensor(original, packed.nodes[number], self.originals[number] ~= nil)
      states[original.value] = self.states[original.value]
    end
    if READERS[original.kind] or original.kind == "tensor" then watched[#watched + 1] = original end
    if original.kind == "table" then
      protocol.watch_table(cells, original.value, original.before, original.metatable)
    elseif original.kind == "variable" then
      protocol.watch_upvalue(cells, original.value, original.before[1], original.index)
    elseif original.kind == "tensor" or original.kind == "globals" then
      others[#others + 1] = original
    end
    if original.copy then substitutes[original.value] = original.copy end
  end
  self.numbers, self.originals, self.uses, self.watched = packing.numbers, packing.originals, packing.uses, watched
  self.substitutes, self.states, self.cells, self.others, self.is_stale = substitutes, states, cells, others, false
  return packed
end

---@param value any
---@param name string
---@param files string[]
---@return kiln.remote.Parcel
function Captures:pack(value, name, files)
  self:fetch_changes()
  local parcel = setmetatable({ captures = self, value = value, name = name, files = {} }, values.Parcel)
  for _, file in ipairs(files) do parcel.files[file] = parcels.load_file(file) end
  parcel.packed = self:pack_all(parcel)
  return parcel
end

function Captures:refresh()
  local parcel = setmetatable({ packed = self:pack_all(NOTHING) }, values.Parcel)
  self.is_stale = true
  self.connection:request("refresh", parcel)
  self.is_stale = false
end

---Keeps a parcel in step after it has been closed.
---@param parcel kiln.remote.Parcel
---@param user any for as long as this lives
function Captures:keep(parcel, user)
  self.kept[user], parcel.is_kept = parcel, true
end

---@param user any
function Captures:forget(user)
  self.kept[user], self.is_stale = nil, true
end

---@return boolean whether a request can be made at once, as it cannot after Ctrl-C
function Captures:can_ask()
  local connection = self.connection
  return not (connection.failure or connection.is_busy or connection.link:awaits_reply() or core.recorder())
end

---Lets go of what only this parcel holds: at once if there may be tensors among that, else before the next call.
---@param parcel kiln.remote.Parcel
---@param has_failed boolean its request
function Captures:drop(parcel, has_failed)
  parcel.packed = nil
  if parcel.is_kept then return end
  self.is_stale = true
  if next(self.substitutes) and not has_failed and self:can_ask() then self:refresh() end
end

---@param original kiln.remote.Original
---@param key any
---@return string
local function name_of(original, key)
  if original.kind == "variable" or original.kind == "table" and type(key) ~= "string" then return original.name end
  return original.kind == "globals" and tostring(key) or original.name .. "." .. key
end

---@param format string
---@param ... any
function Captures:refuse(format, ...)
  error(("%s: " .. format):format(self.connection.name, ...), 0)
end

---@param name string
function Captures:refuse_clash(name)
  self:refuse("it has changed '%s' while another machine did too, so one change would be lost; "
    .. "make that inside the function that uses it", name)
end

---@param original kiln.remote.Original
---@param metatable any
function Captures:assign_metatable(original, metatable)
  protocol.require(original.kind == "table" and type(metatable or {}) == "table", "a wrong metatable")
  if not rawequal(debug.getmetatable(original.value), original.metatable) then self:refuse_clash(original.name) end
  debug.setmetatable(original.value, metatable or nil)
end

---@param original kiln.remote.Original
---@param key any
---@param value any
function Captures:assign(original, key, value)
  protocol.require(key ~= nil and rawequal(key, key), "a key is nil or NaN")
  if original.kind == "variable" then key = 1 end
  local before, now = original.before[key], READERS[original.kind](original, key)
  if not (is_same(before, now) or before == nil and is_same(now, value)) then
    self:refuse_clash(name_of(original, key))
  end
  WRITERS[original.kind](original, key, value)
end

---@param original kiln.remote.Original
function Captures:fetch_values(original)
  local tensor, copy = original.value, original.copy
  if rawequal(tensor, copy) then return tensors.note_write(tensor) end
  local low, _, high = tensors.span(tensor)
  for _, other in ipairs(self.watched) do
    if other.kind == "tensor" and other ~= original and core.storage(other.value) == core.storage(tensor) then
      local other_low, _, other_high = tensors.span(other.value)
      if other_low < high and low < other_high then
        self:refuse("it has written to its copy of '%s', which here shares memory with '%s'; "
          .. "put the tensor there with box:tensor(t), and take views of that", original.name, other.name)
      end
    end
  end
  tensor:detach():copy(copy:detach())
end

---@param original kiln.remote.Original
---@param change table
function Captures:update_tensor(original, change)
  local tensor = original.value
  if state_of(tensor) ~= self.states[tensor] and not rawequal(tensor, original.copy) then
    self:refuse_clash(original.name)
  end
  if change.is_written then self:fetch_values(original) end
  if change.requires_grad ~= nil then tensor.requires_grad = change.requires_grad == true end
  if change.grad and (core.history(tensor) or {}).node then
    self:refuse("a gradient has reached '%s' there, and cannot go on to what that was computed from here; "
      .. "pass it as an argument", original.name)
  end
  protocol.require(not change.grad or core.is_tensor(change.grad), "a gradient is no tensor")
  if change.grad ~= nil then tensor.grad = change.grad and change.grad:to(tensor.device) or nil end
  self.states[tensor] = state_of(tensor)
end

---@param reference any plain data, `{ number }`, or `{ value = }` for a tensor or a stand-in
---@return any
function Captures:resolve(reference)
  if type(reference) ~= "table" then return reference end
  if expect(reference, "table", "a reference")[1] == nil then return reference.value end
  local original = self.originals[reference[1]]
  protocol.require(original and original.kind ~= "variable", "a reference to an unknown node")
  return original.value
end

---@return table changes by the node's number; tables that were made over there have numbers below 0
function Captures:request_changes()
  local connection = self.connection
  local _ <close> = connection:turn()
  connection:begin("changes")
  connection.has_far_changes, self.is_stale = false, true
  local changes = connection:conclude(connection:await())
  for _, tensor in ipairs(connection.tracked or {}) do
    core.set_loss(tensor, "a tensor was kept in a variable on " .. connection.name .. ", and not returned")
  end
  connection.tracked = nil
  return expect(changes, "table", "the list of changes")
end

function Captures:fetch_changes()
  if not self.connection.has_far_changes then return end
  local changes = self:request_changes()
  for number in pairs(changes) do
    if expect(number, "integer", "a node's number") < 0 and not self.originals[number] then
      local made = {}
      self.numbers[made], self.originals[number] = number, { kind = "table", name = "?", value = made, before = {} }
    end
  end
  for number, change in pairs(changes) do
    local original = self.originals[number]
    protocol.require(original and (WRITERS[original.kind] or original.kind == "tensor"), "a change to an unknown node")
    if original.kind == "tensor" then self:update_tensor(original, expect(change, "table", "a change")) end
    for _, pair in ipairs(expect(change, "table", "a change")) do
      self:assign(original, self:resolve(expect(pair, "table", "a change")[1]), self:resolve(pair[2]))
    end
    if change.metatable ~= nil then self:assign_metatable(original, self:resolve(change.metatable)) end
  end
end

---Sends what has changed here.
---@return kiln.remote.Captures self to close after the request, which fetches what that has changed there
function Captures:in_step()
  self:fetch_changes()
  local is_stale = self.is_stale
  for _, original in ipairs(not is_stale and messages.may_differ(self.cells) and self.watched or self.others) do
    is_stale = is_stale or self:has_changed(original)
  end
  if is_stale then self:refresh() end
  return self
end

function Captures:__close()
  if self.connection.has_far_changes and self:can_ask() then self:fetch_changes() end
end

---@param connection kiln.remote.Connection
---@param substitute kiln.remote.Substitute
---@return kiln.remote.Captures
function M.new(connection, substitute)
  return setmetatable({
    connection = connection, substitute = substitute, kept = setmetatable({}, { __mode = "k" }), watched = {},
    cells = {}, others = {}, numbers = {}, originals = {}, count = 0, substitutes = {}, states = {}, chunks = {},
    uses = {}, is_stale = false,
  }, Captures)
end

return M
