-- Copies a Lua function to the far side with all that it captures. Only the far side ever unpacks one.
--
-- A parcel is a list of nodes. A *reference* is a number, string or boolean itself, or `{ position }` for a node, so
-- what is shared or circular here is so there. Lua's and Kiln's own functions travel as their names.
local list = require "kiln.util.list"
local path = require "kiln.util.path"

local M = {}

local LIBRARIES = list.set "coroutine debug io math os package string table utf8"
local FUNCTIONS = list.set [[assert collectgarbage dofile error getmetatable ipairs load loadfile next pairs pcall
  print rawequal rawget rawlen rawset require select setmetatable tonumber tostring type warn xpcall]]
local PLAIN = list.set "nil boolean number string"

---@return table<any, string[]> paths from `_G` or `kiln`, by value
local function name_builtins()
  local paths = { [_G] = { "_G" } }
  local function add(value, depth, ...)
    if PLAIN[type(value)] or paths[value] then return end
    paths[value] = { ... }
    for key, member in next, depth > 0 and type(value) == "table" and value or {} do
      if type(key) == "string" then add(member, depth - 1, table.unpack(list.append({ ... }, { key }))) end
    end
  end
  for name in pairs(FUNCTIONS) do add(rawget(_G, name), 0, "_G", name) end
  for name in pairs(LIBRARIES) do add(rawget(_G, name), 1, "_G", name) end
  add(require "kiln", 2, "kiln")
  return paths
end

---What stands for a value over there, if it is not plain Lua; or nil, and what it is if it cannot go.
---@alias kiln.remote.Substitute fun(value: any): any, string?

---@class kiln.remote.Packing
---@field nodes table[]
---@field positions table<any, integer> of the nodes, by value, or for a variable by its identity
---@field builtins table<any, string[]>
---@field substitute kiln.remote.Substitute
---@field modules table<string, any> references to the chunks of the modules that its functions require

---@type fun(packing: kiln.remote.Packing, value: any, name: string): any
local refer

---@param packing kiln.remote.Packing
---@param key any
---@param node table
---@return table node
local function add_node(packing, key, node)
  table.insert(packing.nodes, node)
  packing.positions[key] = #packing.nodes
  return node
end

---A global's name may only seem to be used, so one that cannot be sent is an error only if it is read.
---@param packing kiln.remote.Packing
---@param node table
---@param name string
---@param value any
local function add_global(packing, node, name, value)
  local count = #packing.nodes
  node.fields[name] = true
  local ok, result = pcall(refer, packing, value, name)
  if ok then
    node.fields[name] = result
    return
  end
  if not (type(result) == "table" and result.unsendable) then error(result, 0) end
  node.fields[name], node.refused[name] = nil, result.unsendable
  for key, position in pairs(packing.positions) do
    if position > count then packing.positions[key] = nil end
  end
  for module, reference in pairs(packing.modules) do
    if reference == true or reference[1] > count then packing.modules[module] = nil end
  end
  for position = count + 1, #packing.nodes do packing.nodes[position] = { kind = "table", items = {} } end
end

---@param environment table
---@param name string
---@return any value without running a metamethod, which may refuse unknown names
local function read_global(environment, name)
  for _ = 1, 16 do
    local value, metatable = rawget(environment, name), debug.getmetatable(environment)
    if value ~= nil then return value end
    environment = metatable and rawget(metatable, "__index")
    if type(environment) ~= "table" then return rawget(_G, name) end
  end
  return nil
end

---The script's own globals that a function may read. Its names are among the words of its code.
---@param packing kiln.remote.Packing
---@param closure function
---@param environment table
---@return table reference
local function refer_to_globals(packing, closure, environment)
  local key = ("globals %p"):format(environment)
  if not packing.positions[key] then add_node(packing, key, { kind = "globals", fields = {}, refused = {} }) end
  local node = packing.nodes[packing.positions[key]]
  for name in string.dump(closure, true):gmatch("[A-Za-z_][A-Za-z0-9_]*") do
    local is_new = node.fields[name] == nil and not (node.refused[name] or FUNCTIONS[name] or LIBRARIES[name])
    if is_new and read_global(environment, name) ~= nil then
      add_global(packing, node, name, read_global(environment, name))
    end
  end
  return { packing.positions[key] }
end

---@param name string
---@return function
local function load_file(name)
  local chunk, problem = require("kiln.source.lua_file").load(name)
  return chunk or error(problem, 0)
end

---Adds the Lua files that a function's own lines plainly require.
---@param packing kiln.remote.Packing
---@param closure function
local function add_modules(packing, closure)
  local info, number = debug.getinfo(closure, "S"), 0
  local text = info.source:find("^@") and require("kiln.core.file").read(info.source:sub(2)) or info.source
  for line in text:gmatch("[^\n]*") do
    number = number + 1
    local is_own = info.what == "main" or number >= info.linedefined and number <= info.lastlinedefined
    for module in (is_own and line or ""):gmatch("%f[%w_]require%s*%(?%s*[\"']([%w_./-]+)[\"']") do
      local is_new = not (packing.modules[module] or module == "kiln" or module:find("^kiln%."))
      local found = is_new and package and package.searchpath(module, package.path)
      if found then
        packing.modules[module] = true
        packing.modules[module] = refer(packing, load_file(found), module)
      end
    end
  end
end

---@param packing kiln.remote.Packing
---@param closure function
local function add_function(packing, closure)
  local node = add_node(packing, closure, { kind = "function", code = string.dump(closure), variables = {} })
  for index = 1, debug.getinfo(closure, "u").nups do
    local name, value = debug.getupvalue(closure, index)
    local identity = debug.upvalueid(closure, index)
    local is_new = not packing.positions[identity]
    if is_new then add_node(packing, identity, { kind = "variable" }) end
    node.variables[index] = packing.positions[identity]
    local variable = packing.nodes[node.variables[index]]
    if type(value) == "table" and (name == "_ENV" or rawequal(value, _G)) then
      variable.value = refer_to_globals(packing, closure, value)
    elseif is_new then
      variable.value = refer(packing, value, name)
    end
  end
  if node.code:find("require", 1, true) then add_modules(packing, closure) end
end

---@param packing kiln.remote.Packing
---@param value table
---@param name string
local function add_table(packing, value, name)
  local node = add_node(packing, value, { kind = "table", items = {} })
  for key, item in next, value do
    local key_reference = refer(packing, key, name)
    local item_reference = refer(packing, item, type(key) == "string" and name .. "." .. key or name)
    node.items[#node.items + 1], node.items[#node.items + 2] = key_reference, item_reference
  end
  node.metatable = refer(packing, debug.getmetatable(value), name)
end

---C functions, and those that Kiln has made, such as an evaluator, depend on this process.
---@param closure function
---@return boolean
local function is_bound_here(closure)
  local info = debug.getinfo(closure, "S")
  return info.what == "C" or info.source:find("^=%[kiln%]") ~= nil
end

function refer(packing, value, name)
  if PLAIN[type(value)] then return type(value) == "string" and packing.substitute(value) or value end
  if packing.positions[value] then return { packing.positions[value] } end
  local substitute, misfit
  if not packing.builtins[value] then substitute, misfit = packing.substitute(value) end
  if misfit then error({ unsendable = ("it uses '%s', %s"):format(name, misfit) }, 0) end
  if packing.builtins[value] then
    add_node(packing, value, { kind = "builtin", path = packing.builtins[value] })
  elseif substitute then
    add_node(packing, value, { kind = "value", value = substitute })
  elseif type(value) == "function" and not is_bound_here(value) then
    add_function(packing, value)
  elseif type(value) == "table" then
    add_table(packing, value, name)
  else
    local kind = type(value) == "function" and "native function" or getmetatable(value)
    error({ unsendable = ("it uses '%s', a %s of this machine"):format(name, type(kind) == "string" and kind
      or type(value)) }, 0)
  end
  return { packing.positions[value] }
end

---@param value any
---@param name string what messages call it
---@param substitute kiln.remote.Substitute
---@param files string[] Lua files that it may run by their paths
---@return table? packed
---@return string? problem
function M.pack(value, name, substitute, files)
  local packing = { nodes = {}, positions = {}, modules = {}, builtins = name_builtins(), substitute = substitute }
  local chunks = {}
  for _, file in ipairs(files) do chunks[file] = refer(packing, load_file(file), file) end
  local ok, root = pcall(refer, packing, value, name)
  if ok then return { root = root, nodes = packing.nodes, modules = packing.modules, files = chunks } end
  if type(root) == "table" and root.unsendable then return nil, root.unsendable end
  error(root, 0)
end

---What each kind of node starts as. Its references are filled in once every node exists.
---@type table<string, fun(node: table, loaders: table): any>
local MAKERS = {
  value = function(node) return node.value end,
  table = function() return {} end,
  variable = function()
    local value
    return function(given) -- its only upvalue is the variable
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

function MAKERS.globals(node, loaders)
  return setmetatable({}, {
    __index = function(_, name)
      if node.refused[name] then error("a function cannot run on the remote machine: " .. node.refused[name], 2) end
      return loaders[name] or _G[name]
    end,
  })
end

---Lets a parcel's functions find the Lua files that came with them.
---@param packed table
---@param resolve fun(reference: any): any
---@return table<string, function> globals
local function loaders_of(packed, resolve)
  local loaders, loaded = {}, {}
  function loaders.require(module)
    if not packed.modules[module] then return _G.require(module) end
    if loaded[module] == nil then
      local value = resolve(packed.modules[module])(module)
      loaded[module] = value == nil or value
    end
    return loaded[module]
  end
  function loaders.dofile(name)
    local chunk = name and packed.files[path.absolute(name)]
    if chunk then return resolve(chunk)() end
    return _G.dofile(name)
  end
  return loaders
end

---@param packed table
---@return any
function M.unpack(packed)
  local made = {}
  local function resolve(reference)
    if type(reference) ~= "table" then return reference end
    return made[reference[1]]
  end
  local loaders = loaders_of(packed, resolve)
  for position, node in ipairs(packed.nodes) do made[position] = MAKERS[node.kind](node, loaders) end
  for position, node in ipairs(packed.nodes) do
    local value, items = made[position], node.items or {}
    if node.kind == "variable" then value(resolve(node.value)) end
    for index = 1, #items, 2 do value[resolve(items[index])] = resolve(items[index + 1]) end
    for name, reference in pairs(node.fields or {}) do value[name] = resolve(reference) end
    for index, variable in ipairs(node.variables or {}) do debug.upvaluejoin(value, index, made[variable], 1) end
  end
  for position, node in ipairs(packed.nodes) do -- last, since a metatable must be whole when it is set
    if node.metatable then setmetatable(made[position], resolve(node.metatable)) end
  end
  return resolve(packed.root)
end

return M
