-- Packs a module's `wrap` for an export. A closure cannot be saved, so the Lua files that make it are carried, for
-- kiln.ship.unpack_wrap to run again. A `wrap` that uses only constants from around it is also saved by itself, and
-- then the file need not run.
local builders = require "kiln.load.builder"
local file = require "kiln.core.file"
local fingerprints = require "kiln.ship.fingerprint"
local list = require "kiln.util.list"
local path = require "kiln.util.path"
local standard = require "kiln.util.standard"

local M = {}

---@class kiln.ship.Script
---@field main string? which of the files declares the wrap
---@field files table<string, string> text by name, relative to that file's folder
---@field requires table<string, string> file names by module name
---@field line integer where the function starts
---@field declaration string of the spec that has it
---@field chunk string? the function alone, as a Lua 5.4 binary chunk
---@field upvalues (("globals"|"kiln")|{ value: any })[]? that function's
---@field constants table<string, any>? what it captured, as `replay.captured` names them; a rerun must give the same

local PLAIN = list.set "number string boolean"
local OTHER_GLOBALS = list.set "_G _VERSION arg kiln"

---@param chunk string a binary chunk, in which a short string follows its length
---@param globals table
---@return string? name of a global of the script's own that the chunk may read
local function own_global(chunk, globals)
  for _, scope in ipairs({ globals, _G }) do
    for name in next, scope do
      local is_standard = standard.FUNCTIONS[name] or standard.LIBRARIES[name] or OTHER_GLOBALS[name]
      local is_own = type(name) == "string" and #name < 100 and not is_standard
      if is_own and chunk:find(string.char(0x81 + #name) .. name, 1, true) then return name end
    end
  end
  return nil
end

---A variable that a function assigns to, or a table that one may change, is state, which must start afresh in each
---load of the export.
---@param wrap function
---@return fun(name: string): boolean
local function constant_test(wrap)
  local source = debug.getinfo(wrap, "S").source
  local text = source:find("^@") and require("kiln.source.snapshot").read(path.absolute(source:sub(2))) or source
  local whole = load((text:gsub("^#[^\n]*", "")), "=", "t")
  if not whole then return function() return false end end
  local assigned, touched = require("kiln.ship.assigned").names(whole)
  return function(name)
    local variable, key = name:match("^([^[]*)(.*)")
    return not (assigned[variable] or key ~= "" and touched[variable])
  end
end

---@param wrap function
---@param is_constant fun(name: string): boolean
---@return table<string, any>? constants but for paths, since the file seems to lie elsewhere when it is run again
local function captured_constants(wrap, is_constant)
  local constants = {}
  for name, value in pairs(require("kiln.ship.unpack_wrap").captured(wrap)) do
    local is_path = type(value) == "string" and (value:find("/") or value == "." or value == "")
    if is_constant(name:match("[^.]*$")) and not is_path then constants[name] = value end
  end
  return next(constants) and constants
end

---@param wrap function
---@param is_constant fun(name: string): boolean such a number, string or boolean is saved as it is now
---@return table? upvalues
---@return string? name of something from around it that it uses
local function detach(wrap, is_constant)
  if debug.getinfo(wrap, "S").what == "C" then return nil, "C code" end
  local upvalues = {}
  for index = 1, debug.getinfo(wrap, "u").nups do
    local name, value = debug.getupvalue(wrap, index)
    local is_plain = value == nil or PLAIN[type(value)]
    if name == "_ENV" then
      local global = own_global(string.dump(wrap, true), value)
      if global then return nil, ("'%s'"):format(global) end
      upvalues[index] = "globals"
    elseif rawequal(value, require "kiln") then
      upvalues[index] = "kiln"
    elseif is_plain and is_constant(name) then
      upvalues[index] = { value = value }
    else
      return nil, ("'%s'"):format(name)
    end
  end
  return upvalues
end

---What is known while a script's files are gathered.
---@class kiln.ship.Gathering
---@field folder string the declaring file's
---@field ops string? the shipped ops' folder
---@field wanted table<string, string[]> files that are carried wherever they lie, each with those that it brings
---@field paths string[] those carried so far

---A file's name in the script. That of a shipped op's does not depend on where Kiln is installed.
---@param name string absolute
---@param context kiln.ship.Gathering
---@return string
local function key_of(name, context)
  local function is_shipped(other) return context.ops and other:sub(1, #context.ops + 1) == context.ops .. "/" end
  if is_shipped(name) and not is_shipped(context.folder .. "/") then return "kiln/ops" .. name:sub(#context.ops + 1) end
  return fingerprints.relative(name, context.folder)
end

---The file that `require` would run, if the export must carry it. A shipped op is carried only if it is exported too.
---@param module string
---@param context kiln.ship.Gathering
---@return string? path
local function file_to_carry(module, context)
  if not package or module == "kiln" then return nil end
  local op = context.ops and module:match("^kiln%.ops%.([%w_]+)$")
  local found = package.searchpath(op or module, op and context.ops .. "/?/init.lua" or package.path)
  if not found then return nil end
  found = path.absolute(found)
  if context.wanted[found] then return found end
  local is_own = not fingerprints.relative(found, context.folder):find("^%.%./")
  return is_own and not op and found or nil
end

---Adds a file, what it plainly requires, and the `lua_files` of the modules that it declares.
---@param script kiln.ship.Script
---@param name string absolute
---@param context kiln.ship.Gathering
---@return string name in the script
local function add_file(script, name, context)
  local key = key_of(name, context)
  if script.files[key] then return key end
  script.files[key] = require("kiln.source.snapshot").read(name)
  if not script.files[key] then error(("cannot export the Lua file %s: it was not found"):format(name), 0) end
  table.insert(context.paths, name)
  for module in script.files[key]:gmatch("%f[%w_]require%s*%(?%s*[\"']([^\"'\n]+)[\"']") do
    local found = file_to_carry(module, context)
    script.requires[module] = found and add_file(script, found, context)
  end
  for _, other in ipairs(context.wanted[name] or {}) do add_file(script, other, context) end
  return key
end

---@param patterns string[]
---@return string[] paths
local function expand(patterns)
  local names = {}
  for _, pattern in ipairs(patterns) do
    list.append(names, pattern:find("*", 1, true) and path.glob(pattern) or { pattern })
  end
  return names
end

---A file needs the `lua_files` that it sets, even where a later layer sets others.
---@param listed string[]
---@param nodes kiln.ship.Node[]
---@return table<string, string[]>
local function wanted_files(listed, nodes)
  local wanted = {}
  for _, name in ipairs(listed) do wanted[name] = {} end
  for _, node in ipairs(nodes) do
    local builder = node.plan and node.plan.builder
    local layer = builder and builders.layer_of(builder, "export")
    while builder and layer do
      local name = layer.site.file or ""
      wanted[name] = list.append(wanted[name] or {}, layer.spec.lua_files and expand(builder.lua_files) or {})
      builder, layer = builder.parent, layer.below
    end
  end
  return wanted
end

---@param plan kiln.Plan
---@param nodes kiln.ship.Node[] all of the export's modules
---@return kiln.ship.Script
---@return string[] paths of the files that it holds
function M.pack(plan, nodes)
  local layer = builders.layer_setting(plan.builder, "wrap")
  local site, listed, ops = layer.site, expand(plan.lua_files), require("kiln.util.install").find("share/kiln/ops")
  local script = { files = {}, requires = {}, line = debug.getinfo(plan.wrap, "S").linedefined }
  script.declaration = require("kiln.ship.unpack_wrap").declaration(layer)
  local context = { folder = site.folder, ops = ops and path.absolute(ops), paths = {} }
  context.wanted = wanted_files(listed, nodes)
  if site.file and (file.stat(site.file) or file.read_virtual(site.file)) then
    script.main = add_file(script, site.file, context)
  elseif site.source then
    script.main, script.files["(string)"] = "(string)", site.source
  end
  for _, name in ipairs(listed) do add_file(script, name, context) end
  local is_constant = script.main and constant_test(plan.wrap) or function() return true end
  local used
  script.upvalues, used = detach(plan.wrap, is_constant)
  script.constants = script.main and captured_constants(plan.wrap, is_constant)
  script.chunk = script.upvalues and string.dump(plan.wrap)
  if not (script.main or script.chunk) then
    error(("%s: its wrap cannot be exported: it uses %s, and was declared in %s, which is no file that can be run "
      .. "again. Declare it in a file, or export with wrap = false"):format(plan.name, used, site.chunk), 0)
  end
  return script, context.paths
end

return M
