-- Native names as Lua globals. Functions and constants are plain values; a variable is read and written in place,
-- through a metatable that the globals get with the first one.

local M = {}

---@type table<string, kiln.Record>
local owners = {}

---For each variable, the module that holds it, or the error that its use raises.
---@type table<string, table|string>
local variables = {}

---The value that each other name was given.
---@type table<string, any>
local published = {}

local is_hooked = false

---Called with each name that gets a new meaning.
---@type fun(name: string)?
M.on_publish = nil

local function hook()
  local metatable = debug.getmetatable(_G) or {}
  local index, newindex = metatable.__index, metatable.__newindex
  function metatable.__index(globals, name)
    if type(variables[name]) == "string" then error(variables[name], 0) end
    if variables[name] then return variables[name][name] end
    if type(index) == "function" then return index(globals, name) end
    return index and index[name]
  end
  function metatable.__newindex(globals, name, value)
    if type(variables[name]) == "table" then
      variables[name][name] = value
    elseif type(newindex) == "table" then
      newindex[name] = value
    else
      (newindex or rawset)(globals, name, value)
    end
  end
  debug.setmetatable(_G, metatable)
  is_hooked = true
end

---@param name string
---@param module_or_error table|string
local function set_variable(name, module_or_error)
  if not is_hooked then hook() end
  variables[name] = module_or_error
  rawset(_G, name, nil)
end

---@param name string
---@param record kiln.Record
function M.publish(name, record)
  pcall(record.lookup, record, name)
  local fixed = rawget(record.namespace, name)
  owners[name], variables[name], published[name] = record, nil, fixed
  if fixed == nil then set_variable(name, record.namespace) else rawset(_G, name, fixed) end
  if M.on_publish then M.on_publish(name) end
end

---@param name string
---@param message string
function M.withdraw(name, message)
  set_variable(name, message)
end

---Removes a constant that no longer exists, unless the name has been given another meaning since.
---@param name string
---@param record kiln.Record? the one that defined it
function M.forget(name, record)
  local owner = record and owners[name]
  if not owner or variables[name] or rawget(_G, name) ~= rawget(owner.namespace, name) then return end
  if type(rawget(_G, name)) == "function" then return end
  owners[name] = nil
  rawset(_G, name, nil)
end

---Whether a published name has not been assigned something else since.
---@param name string
---@return boolean
function M.is_intact(name)
  return rawget(_G, name) == published[name]
end

---@param name string
---@return kiln.Record?
function M.owner(name)
  return owners[name]
end

---@return table<string, kiln.Record>
function M.all()
  return owners
end

return M
