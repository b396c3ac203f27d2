-- The far side's copies of the near side's Lua functions, and of what they capture. Each parcel (kiln.remote.parcel)
-- holds all that is still in use, and brings the copies up to date in place. What code here changes is reported back.
local core = require "kiln.core.tensor"
local identity = require "kiln.util.identity"
local messages = require "kiln.core.remote_message"
local modules = require "kiln.load.module"
local path = require "kiln.util.path"
local protocol = require "kiln.remote.protocol"

local M = {}

---@class kiln.remote.Copy
---@field kind string
---@field value any for a variable, a function whose only upvalue it is
---@field is_changed boolean? and the near side has not asked how
---@field before table what it held when the near side last knew
---@field metatable table? a table's, likewise

---@type table<integer, kiln.remote.Copy>
local copies = {}

---Those that can change, by number; the tensors among them; and every copy's number, by its value.
local watched, watched_tensors, numbers = {}, {}, {}

---The latest parcel; what each required chunk has returned; and the lowest number of a table that was made here.
local latest, loaded, lowest = { modules = {}, files = {} }, setmetatable({}, { __mode = "k" }), 0

local is_working = false

---The watched tables and variables, for a quick look; nil once they are out of date.
---@type table?
local cells

---@param reference any
---@return any
local function resolve(reference)
  if type(reference) ~= "table" then return reference end
  return copies[reference[1]].value
end

---These let a parcel's functions find the Lua files that came with them.
local LOADERS = {}

function LOADERS.require(module)
  local chunk = resolve(latest.modules[module])
  if not chunk then return _G.require(module) end
  if loaded[chunk] == nil then
    local value = chunk(module)
    loaded[chunk] = value == nil or value
  end
  return loaded[chunk]
end

function LOADERS.dofile(name)
  local chunk = name and resolve(latest.files[name] or latest.files[path.absolute(name)])
  if chunk then return chunk() end
  return _G.dofile(name)
end

---What each kind of node starts as.
---@type table<string, fun(node: table): any>
local MAKERS = {
  value = function(node) return node.value end,
  tensor = function(node) return node.value end,
  table = function() return {} end,
  globals = function() return {} end,
  variable = function()
    local value
    return function(given)
      value = given
      return value
    end
  end,
}

MAKERS["function"] = function(node)
  local closure, problem = load(node.code, "=(remote)", "b")
  return closure or error("cannot load a function from the other machine: " .. problem, 0)
end

function MAKERS.builtin(node)
  local value = { _G = _G, kiln = require "kiln" }
  for _, key in ipairs(node.path) do value = value[key] end
  return value or error(("the remote machine has no %s"):format(table.concat(node.path, ".")), 0)
end

---@param value table
local function clear(value)
  for key in next, value do rawset(value, key, nil) end
end

---What gives each kind its contents, once every node exists.
---@type table<string, fun(value: any, node: table)>
local FILLERS = { variable = function(set, node) set(resolve(node.value)) end }

FILLERS["function"] = function(closure, node)
  for index, variable in ipairs(node.variables) do debug.upvaluejoin(closure, index, copies[variable].value, 1) end
end

function FILLERS.table(value, node)
  local items = node.items
  clear(value)
  for index = 1, #items, 2 do rawset(value, resolve(items[index]), resolve(items[index + 1])) end
end

function FILLERS.globals(value, node)
  local refused = node.refused
  clear(value)
  for name, reference in pairs(node.fields) do rawset(value, name, resolve(reference)) end
  setmetatable(value, {
    __index = function(_, name)
      if refused[name] then error("a function cannot run on the remote machine: " .. refused[name], 2) end
      return LOADERS[name] or _G[name]
    end,
  })
end

function FILLERS.tensor(tensor, node)
  if not tensor then return end
  if not node.value then return tensor:free() end
  if tensor.requires_grad ~= node.requires_grad then tensor.requires_grad = node.requires_grad end
  if node.grad or tensor.grad then tensor.grad = node.grad end
end

---@param copy kiln.remote.Copy
---@return table contents which is the table itself, for one
local function read(copy)
  local value = copy.value
  if copy.kind == "variable" then return { (select(2, debug.getupvalue(value, 1))) } end
  if copy.kind ~= "tensor" then return value end
  if not (value and core.storage(value)) then return copy.before or {} end
  local grad = value.grad
  return {
    version = core.version(value), requires_grad = value.requires_grad, grad = grad,
    grad_version = grad and core.storage(grad) and core.version(grad),
  }
end

---@param copy kiln.remote.Copy
---@return boolean
local function has_new_metatable(copy)
  return copy.kind == "table" and not rawequal(debug.getmetatable(copy.value), copy.metatable)
end

---@param number integer
---@param copy kiln.remote.Copy
local function watch(number, copy)
  copy.metatable = copy.kind ~= "tensor" and debug.getmetatable(copy.value) or nil
  copy.before, watched[number], cells = protocol.contents(read(copy)), copy, nil
  if copy.kind == "tensor" then watched_tensors[number] = copy end
end

---@param packed table
---@return any
function M.unpack(packed)
  local current = {}
  for number, node in pairs(packed.nodes) do
    current[number] = copies[number] or { kind = node.kind, value = MAKERS[node.kind](node) }
  end
  copies, watched, watched_tensors, numbers, cells = current, {}, {}, {}, nil
  latest = { modules = packed.modules, files = packed.files }
  for number, node in pairs(packed.nodes) do
    local copy = copies[number]
    if copy.value ~= nil then numbers[copy.value] = number end
    if FILLERS[node.kind] then FILLERS[node.kind](copy.value, node) end
    if FILLERS[node.kind] and node.kind ~= "function" then watch(number, copy) end
  end
  for number, node in pairs(packed.nodes) do -- last, since a metatable must be whole when it is set
    if node.kind == "table" then
      copies[number].metatable = resolve(node.metatable)
      debug.setmetatable(copies[number].value, copies[number].metatable)
    end
  end
  return resolve(packed.root)
end

---Before a request that may run code. The near side knows what its other requests have written.
function M.begin_work()
  is_working = true
  for _, copy in pairs(watched_tensors) do
    if not copy.is_changed then copy.before = read(copy) end
  end
end

---@return table
local function list_cells()
  local list = {}
  for _, copy in pairs(watched) do
    if copy.kind == "variable" then
      protocol.watch_upvalue(list, copy.value, copy.before[1], 1)
    elseif copy.kind ~= "tensor" then
      protocol.watch_table(list, copy.value, copy.before, copy.metatable)
    end
  end
  return list
end

---After any request.
---@return boolean whether it has changed a copy
function M.end_work()
  if not is_working then return false end
  local has_changed = false
  is_working, cells = false, cells or list_cells()
  for _, copy in pairs(messages.may_differ(cells) and watched or watched_tensors) do
    copy.is_changed = identity.changed_keys(copy.before, read(copy)) ~= nil or has_new_metatable(copy)
    has_changed = has_changed or copy.is_changed
  end
  return has_changed
end

---@param copy kiln.remote.Copy
---@param keys table<string, true>
---@return table
local function describe_tensor(copy, keys)
  local change, tensor = { is_written = keys.version }, copy.value
  if keys.requires_grad then change.requires_grad = tensor.requires_grad end
  if keys.grad or keys.grad_version then change.grad = tensor.grad or false end
  return change
end

---A plain table that was made here becomes a node too, so that the two sides go on sharing it.
---@param value any
---@param pending integer[] the numbers of the nodes that are still to be looked at
---@return any reference
local function refer(value, pending)
  if type(value) ~= "table" and type(value) ~= "function" and type(value) ~= "userdata" then
    return type(value) == "thread" and { value = value } or value
  end
  if not numbers[value] and type(value) == "table" and not (getmetatable(value) or modules.record_of(value)) then
    lowest = lowest - 1
    copies[lowest], numbers[value] = { kind = "table", value = value, before = {} }, lowest
    table.insert(pending, lowest)
  end
  return numbers[value] and { numbers[value] } or { value = value }
end

---@return table<integer, table> changes by number: a list of keys and their values, or what a tensor has had done
function M.take_changes()
  local changes, pending = {}, {}
  for number in pairs(watched) do pending[#pending + 1] = number end
  while pending[1] do
    local number = table.remove(pending)
    local copy = copies[number]
    local contents = read(copy)
    local keys = identity.changed_keys(copy.before, contents)
    if not watched[number] or has_new_metatable(copy) then keys = keys or {} end
    if keys and copy.kind == "tensor" then
      changes[number] = describe_tensor(copy, keys)
    elseif keys then
      changes[number] = {}
      if has_new_metatable(copy) then
        changes[number].metatable = refer(debug.getmetatable(contents) or false, pending)
      end
      for key in next, keys do
        table.insert(changes[number], { refer(key, pending), refer(rawget(contents, key), pending) })
      end
    end
    if keys then watch(number, copy) end
  end
  return changes
end

return M
