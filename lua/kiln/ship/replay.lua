-- Makes an exported `wrap` again, by running the file that declared it. The file stops where it first loads or
-- exports that op, so a script that goes on to use the op does not do so again.
local builders = require "kiln.load.builder"
local list = require "kiln.util.list"
local path = require "kiln.util.path"
local system = require "kiln.core.system"

local M = {}

---Tells a spec from the others that its file declares, wherever that file lies.
---@param layer kiln.Layer
---@return string
function M.declaration(layer)
  local plain = { line = layer.site.line }
  for _, field in ipairs({ "name", "c", "cuda", "defines" }) do
    local value = layer.spec[field]
    if type(value) ~= "function" then plain[field] = require("kiln.load.fields").normalize[field](value, field, "/") end
  end
  return system.hash(require("kiln.ship.format").encode(plain))
end

---@param script kiln.ship.Script
---@param folder string
---@param name string a path as the script spells it
---@return string? key
local function carried_file(script, folder, name)
  local absolute, best = path.absolute(name, folder), nil
  for key in pairs(script.files) do
    if path.absolute(key, folder) == absolute then return key end
    local tail = "/" .. key:gsub("%.%./", "")
    if ("/" .. name):sub(-#tail) == tail and #key > #(best or "") then best = key end
  end
  return best
end

---@param script kiln.ship.Script
---@param module string
---@return string? key
local function carried_module(script, module)
  local stem, is_loaded = module:gsub("%.", "/"), module == "kiln" or package and package.loaded[module]
  for _, key in ipairs({ script.requires[module] or stem .. ".lua", stem .. "/init.lua" }) do
    if script.files[key] and key ~= script.main then return key end
  end
  for _, key in ipairs(list.keys(script.files)) do -- the script may have put a subfolder on its search path
    local name = key:gsub("/init%.lua$", ""):gsub("%.lua$", "")
    if key ~= script.main and name:sub(-#stem - 1) == "/" .. stem and not is_loaded then return key end
  end
  return nil
end

---Globals in which the carried files are found before any on disk. What the script assigns stays there.
---@param script kiln.ship.Script
---@param folder string where the files seem to be
---@return table
local function environment_for(script, folder)
  local globals, loaded = setmetatable({ kiln = require "kiln" }, { __index = _G }), {}
  loaded.kiln = globals.kiln
  if package then -- a script often extends the search path, which must not touch the host's
    globals.package = setmetatable({ path = package.path }, { __index = package })
  end
  function globals.loadfile(name, mode, environment)
    local key = name and carried_file(script, folder, name)
    if not key then return _G.loadfile(name, mode, environment or globals) end
    return load(script.files[key]:gsub("^#[^\n]*", ""), "@" .. path.absolute(key, folder), "t", environment or globals)
  end
  function globals.dofile(name)
    local chunk, problem = globals.loadfile(name)
    return (chunk or error(problem, 0))()
  end
  function globals.require(module)
    local key = carried_module(script, module)
    if not key then return loaded[module] or _G.require(module) end
    if loaded[module] == nil then
      local name = path.absolute(key, folder)
      local value = assert(globals.loadfile(name))(module, name)
      loaded[module] = value == nil or value
    end
    return loaded[module]
  end
  return globals
end

---@param script kiln.ship.Script
---@param globals table
---@return function? wrap nil if this Lua cannot read the chunk
local function attach(script, globals)
  local wrap = load(script.chunk, "=wrap", "b")
  for index, upvalue in ipairs(wrap and script.upvalues or {}) do
    local value = upvalue == "globals" and globals or upvalue == "kiln" and globals.kiln or upvalue.value
    debug.setupvalue(assert(wrap), index, value)
  end
  return wrap
end

---@param script kiln.ship.Script
---@param chunk function the declaring file
---@param opened table<string, kiln.Record>
---@return function? wrap
---@return any problem
local function run(script, chunk, opened)
  local thread, exact, others, outer = coroutine.create(chunk), nil, {}, builders.observer
  local observer = {}
  function observer.declared(layer)
    local wrap = layer.spec.wrap
    if not (wrap and debug.getinfo(wrap, "S").linedefined == script.line) then return end
    if M.declaration(layer) == script.declaration then exact = wrap else others[#others + 1] = wrap end
  end
  function observer.using(builder)
    if exact and builder.wrap == exact then
      if coroutine.running() == thread and coroutine.isyieldable() then coroutine.yield() end
      error("the file stops here, since its wrap has been found", 0)
    end
    return opened[M.declaration(builders.layer_of(builder, "load"))]
  end
  builders.observer = observer
  local ok, problem = coroutine.resume(thread)
  builders.observer = outer
  -- A spec that depends on its surroundings may not be the same this time.
  return exact or not others[2] and others[1] or nil, not ok and problem or nil
end

---@param name string the module's
---@param script kiln.ship.Script
---@param library string the export's path, which stands for the script's folder
---@param opened table<string, kiln.Record> the export's modules so far, by declaration
---@return function
function M.wrap(name, script, library, opened)
  local globals = environment_for(script, library)
  local wrap, problem = script.chunk and attach(script, globals), nil
  if not wrap and script.main then
    local chunk
    chunk, problem = globals.loadfile(script.main)
    if chunk then wrap, problem = run(script, chunk, opened) end
  end
  return wrap or error(("%s: cannot make its wrap again from %s: %s"):format(name, script.main or "its saved function",
    problem or "running that file does not declare it; declare the op at the top level of a file"), 0)
end

return M
