-- The Lua side of the embedding API. src/host/ calls these by name; each raises when it fails.
local modules = require "kiln.load.module"
local system = require "kiln.core.system"

local M = {}

---Modules that the host has a pointer into.
---@type table<kiln.Record, true>
M.pinned = {}
local has_symbols = false

---@type fun(): boolean?, string?
local poll

---@param value string?
---@param what string
---@return string
local function present(value, what)
  return value or error(what .. " is null", 0)
end

---@param cache_dir string?
---@param prebuilt_only boolean
---@param owns_state boolean
function M.attach(cache_dir, prebuilt_only, owns_state)
  if owns_state then require("kiln.source.lua_file").serve_loaders() end
  system.cache_dir, system.prebuilt_only, modules.by_name = cache_dir, prebuilt_only, {}
  for record, number in pairs(modules.order) do
    local other = modules.by_name[record.plan.name]
    if not other or modules.order[other] < number then modules.by_name[record.plan.name] = record end
  end
end

---Leaves a state that lives on with nothing of the host's.
function M.detach()
  M.pinned, modules.by_name = {}, nil
  if not (next(modules.order) or has_symbols) then return end
  local symbols = require("kiln.c.linkage").host_symbols
  for name in pairs(symbols) do symbols[name] = nil end
  for record in pairs(modules.order) do record:cancel_builds() end
  require("kiln.reload.poll").stop()
end

---@param problem any
---@return string
local function with_traceback(problem)
  local text = debug.traceback(tostring(problem), 2)
  return (text:gsub("\n\t%[C%][^\n]*\n\t%[kiln%] host%.lua.*", ""):gsub("\n\t%[kiln%] [^\n]*", ""))
end

---@param chunk function?
---@param problem string?
local function run(chunk, problem)
  local ok = false
  if chunk then ok, problem = xpcall(chunk, with_traceback) end
  if not ok then error(problem, 0) end
end

---@param code string?
function M.run_string(code)
  run(load(present(code, "kiln_run_string: the code"), code, "t"))
end

---@param name string?
function M.run_file(name)
  run(require("kiln.source.lua_file").load(present(name, "kiln_run_file: the path")))
end

---@param name string?
---@param address lightuserdata?
function M.define_symbol(name, _, address)
  name = present(name, "kiln_define_symbol: the name")
  if not name:find("^[A-Za-z_][A-Za-z0-9_]*$") then
    error(("kiln_define_symbol: '%s' is not a C name"):format(name), 0)
  end
  has_symbols = true
  require("kiln.c.linkage").host_symbols[name] = address
  if next(modules.order) then require("kiln.reload.poll").retry() end
end

---@param module string
---@param caller string
---@return kiln.Record
local function find_module(module, caller)
  local by_name = assert(modules.by_name)
  if by_name[module] then return by_name[module] end
  error(("%s: no module is named '%s'%s"):format(caller, module, require("kiln.util.suggest").hint(module, by_name)), 0)
end

---@param module string? nil for the globals
---@param name string? nil for the module itself
---@return any
function M.find_callable(module, name)
  local owner = module and find_module(module, "kiln_call").exposed or _G
  local found = owner
  if name then found = type(owner) == "table" and owner[name] or nil end
  if type(found) == "function" or (debug.getmetatable(found) or {}).__call then return found end
  if not name then error("kiln_call: the name is null, and the module is not itself a function", 0) end
  local subject = module and ("'%s' of module '%s'"):format(name, module) or ("the global '%s'"):format(name)
  local hint = found == nil and type(owner) == "table" and require("kiln.util.suggest").hint(name, owner) or ""
  error(("kiln_call: %s is not a function%s"):format(subject, hint), 0)
end

---@param module string?
---@param name string?
---@return lightuserdata
function M.find_function(module, name)
  module, name = present(module, "kiln_function: the module's name"), present(name, "kiln_function: the name")
  local record = find_module(module, "kiln_function")
  local address
  for _, part in ipairs(record.parts) do address = address or part:pointer(name) end
  if not address then
    local _ = record.namespace[name] -- raises the best message when there is no such name
    error(("kiln_function: '%s' of module '%s' is not a C function"):format(name, module), 0)
  end
  M.pinned[record], require("kiln.reload.retired").host_has_pointers = true, true
  return address
end

function M.poll()
  poll = poll or require("kiln.reload.poll").poll
  local reloaded, problem = poll()
  if reloaded == nil then error(problem, 0) end -- what a reload could not keep is no failure, and has been logged
end

---@param name string?
function M.notify_changed(name)
  require("kiln.reload.poll").notify(name and require("kiln.util.path").absolute(name))
end

function M.collect()
  if not require("kiln.reload.retired").release() then return end
  collectgarbage()
  collectgarbage() -- code is unloaded only after the finalizers that might call it have run
end

return M
