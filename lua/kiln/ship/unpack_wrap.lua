-- Makes an exported `wrap` again, by running the file that declared it. The file stops where it first loads or
-- exports that op, so a script that goes on to use the op does not do so again.
local builders = require "kiln.load.builder"
local list = require "kiln.util.list"
local path = require "kiln.util.path"

local M = {}

local function base_name(name) return name:match("[^/]*$") end
local function macro(word) return word:find("^%-[DU][^/]*$") and word or "" end

-- The fields that tell specs apart, and for a list that may hold paths, what counts of each item.
local TELLING = {
  name = false, c = false, cuda = false, defines = false, dtypes = false, sources = base_name, headers = base_name,
  objects = base_name, cflags = macro, cxxflags = macro, cuda_flags = macro, pkg_config = false, cxx = false,
}

---Tells a spec from the others that its file declares, wherever that file lies. Exports hold this hash.
---@param layer kiln.Layer?
---@return string
function M.declaration(layer)
  local layers = {}
  while layer do
    local plain = { line = layer.site.line }
    for field, reduce in pairs(TELLING) do
      local value = layer.spec[field]
      value = value and type(value) ~= "function" and builders.FIELDS[field](value, field, "/") or nil
      if reduce and value then
        for index, item in ipairs(value) do value[index] = reduce(item) end
      end
      plain[field] = value
    end
    -- A shipped op gains a layer for its library only where that has been built.
    local sets_only_prebuilt = next(layer.spec) == "prebuilt" and not next(layer.spec, "prebuilt")
    if not sets_only_prebuilt then layers[#layers + 1] = plain end
    layer = layer.below
  end
  return require("kiln.ship.format").hash(layers)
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
    local value
    if upvalue == "globals" then
      value = globals
    elseif upvalue == "kiln" then
      value = globals.kiln
    else
      value = upvalue.value
    end
    debug.setupvalue(assert(wrap), index, value)
  end
  return wrap
end

local PLAIN = list.set "number string boolean"

---Whether a table is the file's own data. A module or an object has code elsewhere that may change it.
---@param value any
---@return boolean
local function is_data(value)
  if type(value) ~= "table" or getmetatable(value) then return false end
  for _, member in next, value do
    if type(member) == "function" then return false end
  end
  return true
end

---The numbers, strings and booleans that a wrap captures, itself or through the functions of its file, and those in
---the tables that it captures.
---@param wrap function
---@return table<string, any> by names such as "scale", "helper.scale" and "config[scale]"
function M.captured(wrap)
  local source, found, queue, prefixes = debug.getinfo(wrap, "S").source, {}, { wrap }, { [wrap] = "" }
  for _, closure in ipairs(queue) do
    for index = 1, debug.getinfo(closure, "u").nups do
      local name, value = debug.getupvalue(closure, index)
      local kind = type(value)
      if PLAIN[kind] then
        found[prefixes[closure] .. name] = value
      elseif name ~= "_ENV" and is_data(value) then
        for key, member in next, value do
          local is_named = PLAIN[type(key)] and not tostring(key):find(".", 1, true)
          if is_named and PLAIN[type(member)] then found[("%s%s[%s]"):format(prefixes[closure], name, key)] = member end
        end
      elseif kind == "function" and not prefixes[value] and debug.getinfo(value, "S").source == source then
        queue[#queue + 1], prefixes[value] = value, prefixes[closure] .. name .. "."
      end
    end
  end
  return found
end

---@param script kiln.ship.Script
---@param wrap function
---@return string? difference from the wrap that was exported
local function compare_constants(script, wrap)
  local now = M.captured(wrap)
  for _, name in ipairs(list.keys(script.constants or {})) do
    local before = script.constants[name]
    local both_are_nan = before ~= before and now[name] ~= now[name]
    if now[name] ~= before and not both_are_nan then
      return ("it uses '%s', which was %s when it was exported but is %s here; write that value in the file")
        :format(name:match("[^.]*$"), before, now[name])
    end
  end
  return nil
end

---@param script kiln.ship.Script
---@param wraps function[]
---@return function? wrap the only one that captured what the exported one did
---@return string? problem
local function choose(script, wraps)
  local chosen, problem
  for _, wrap in ipairs(wraps) do
    local difference = compare_constants(script, wrap)
    if chosen and not difference and wrap ~= chosen then
      return nil, "that file declares several such ops, which cannot be told apart; give each its own name"
    end
    if difference then problem = difference else chosen = wrap end
  end
  return chosen, problem
end

---@param script kiln.ship.Script
---@param chunk function the declaring file
---@param opened table<string, kiln.Record|false>
---@return function? wrap
---@return any problem
local function run(script, chunk, opened)
  local thread, exact, others, observer = coroutine.create(chunk), {}, {}, {}
  function observer.declared(layer)
    local wrap, declaration = layer.spec.wrap, M.declaration(layer)
    layer.exported = opened[declaration] or nil
    if not (wrap and debug.getinfo(wrap, "S").linedefined == script.line) then return end
    table.insert(declaration == script.declaration and exact or others, wrap)
  end
  function observer.using(builder)
    if list.contains(exact, builder.wrap) and not compare_constants(script, builder.wrap) then
      if coroutine.running() == thread and coroutine.isyieldable() then coroutine.yield() end
      error("the file stops here, since its wrap has been found", 0)
    end
  end
  local ok, failure = builders.observe(thread, observer)
  local wrap, problem = choose(script, exact[1] and exact or others) -- a spec may depend on its surroundings
  if not (problem or ok) then problem = failure end
  return wrap, problem
end

---@param name string the module's
---@param script kiln.ship.Script
---@param library string the export's path, which stands for the script's folder
---@param opened table<string, kiln.Record|false> the export's modules so far, by declaration; false for several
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
