-- Packs Lua functions for the far side, with all that they capture. kiln.remote.far.copies unpacks them.
--
-- A parcel holds nodes by number. A *reference* is a number, string or boolean itself, or `{ number }` for a node, so
-- what is shared or circular here is so there. A value keeps its number from one parcel to the next, and with it its
-- copy over there. Lua's and Kiln's own functions travel as their names.
local bytecode = require "kiln.util.bytecode"
local core = require "kiln.core.tensor"
local list = require "kiln.util.list"
local protocol = require "kiln.remote.protocol"
local standard = require "kiln.util.standard"

local M = {}

local FUNCTIONS, LIBRARIES = standard.FUNCTIONS, standard.LIBRARIES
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

---What a node was made from, and what that held at the time.
---@class kiln.remote.Original
---@field kind string as its node's, or "tensor"
---@field name string
---@field value any for a variable, a function that has it as the upvalue at `index`
---@field index integer
---@field before table a table's contents; a variable's value, at 1; the globals that are used
---@field metatable table? a table's
---@field names table<string, boolean> of those globals, and whether each may be assigned
---@field copy any what stands for the value over there

---What all the parcels for one machine have in common.
---@class kiln.remote.Catalogue
---@field substitute kiln.remote.Substitute
---@field numbers table<any, integer> of the latest parcel's nodes, by value, or for a variable by its identity
---@field originals table<integer, kiln.remote.Original>
---@field count integer of the numbers that have been given out
---@field substitutes table<any, any> of the latest parcel, by what each stands for
---@field uses table<string, table> the globals that each function of the latest parcel uses, by its code
---@field chunks table<string, function> of the modules that have been required

---@class kiln.remote.Packing
---@field catalogue kiln.remote.Catalogue
---@field nodes table<integer, table>
---@field numbers table<any, integer>
---@field originals table<integer, kiln.remote.Original>
---@field uses table<string, table>
---@field order any[] the keys of `numbers`, as they were added
---@field builtins table<any, string[]>
---@field modules table<string, any> references to the chunks of the modules that its functions require

---@type fun(packing: kiln.remote.Packing, value: any, name: string): any
local refer

---@param packing kiln.remote.Packing
---@param key any
---@param node table
---@param original table
---@return table node
local function add_node(packing, key, node, original)
  local catalogue = packing.catalogue
  local number = catalogue.numbers[key]
  if not number then number, catalogue.count = catalogue.count + 1, catalogue.count + 1 end
  original.kind = original.kind or node.kind
  packing.nodes[number], packing.originals[number], packing.numbers[key] = node, original, number
  table.insert(packing.order, key)
  return node
end

---A global may never be read, so one that cannot be sent is an error only if it is.
---@param packing kiln.remote.Packing
---@param node table
---@param name string
---@param value any
local function add_global(packing, node, name, value)
  local count = #packing.order
  local ok, result = pcall(refer, packing, value, name)
  if ok then
    node.fields[name] = result
    return
  end
  if not (type(result) == "table" and result.unsendable) then error(result, 0) end
  node.refused[name] = result.unsendable
  while #packing.order > count do
    local key = table.remove(packing.order)
    local number = packing.numbers[key]
    packing.nodes[number], packing.originals[number], packing.numbers[key] = nil, nil, nil
  end
  for module, reference in pairs(packing.modules) do
    if reference == true or not packing.nodes[reference[1]] then packing.modules[module] = nil end
  end
  for other, reference in pairs(node.fields) do -- those that only its own functions use
    if type(reference) == "table" and not packing.nodes[reference[1]] then node.fields[other] = nil end
  end
end

---@param environment table
---@param name string
---@return any value without running a metamethod, which may refuse unknown names
function M.read_global(environment, name)
  for _ = 1, 16 do
    local value, metatable = rawget(environment, name), debug.getmetatable(environment)
    if value ~= nil then return value end
    environment = metatable and rawget(metatable, "__index")
    if type(environment) ~= "table" then return rawget(_G, name) end
  end
  return nil
end

---The script's own globals that a function uses.
---@param packing kiln.remote.Packing
---@param closure function
---@param code string its dump
---@param index integer of the upvalue that holds them
---@param environment table
---@return table reference
local function refer_to_globals(packing, closure, code, index, environment)
  local key = ("globals %p"):format(environment)
  if not packing.numbers[key] then
    add_node(packing, key, { kind = "globals", fields = {}, refused = {} },
      { name = "", value = environment, names = {}, before = {} })
  end
  local number = packing.numbers[key]
  local node, original = packing.nodes[number], packing.originals[number]
  local key_of_use = ("%d %s"):format(index, code)
  packing.uses[key_of_use] = packing.catalogue.uses[key_of_use] or bytecode.find_globals(closure, index)
  for name, is_assigned in pairs(packing.uses[key_of_use]) do
    if not (FUNCTIONS[name] or LIBRARIES[name]) then
      local value = M.read_global(environment, name)
      original.names[name], original.before[name] = original.names[name] or is_assigned, value
      if value ~= nil and node.fields[name] == nil and not node.refused[name] then
        add_global(packing, node, name, value)
      end
    end
  end
  return { number }
end

---@param name string
---@return function
function M.load_file(name)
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
        local chunks = packing.catalogue.chunks
        packing.modules[module], chunks[module] = true, chunks[module] or M.load_file(found)
        packing.modules[module] = refer(packing, chunks[module], module)
      end
    end
  end
end

---@param packing kiln.remote.Packing
---@param closure function
local function add_function(packing, closure)
  local node = add_node(packing, closure, { kind = "function", code = string.dump(closure), variables = {} },
    { value = closure })
  for index = 1, debug.getinfo(closure, "u").nups do
    local name, value = debug.getupvalue(closure, index)
    local identity = debug.upvalueid(closure, index)
    local is_new = not packing.numbers[identity]
    if is_new then
      add_node(packing, identity, { kind = "variable" },
        { name = name, value = closure, index = index, before = { value } })
    end
    node.variables[index] = packing.numbers[identity]
    local variable = packing.nodes[node.variables[index]]
    if type(value) == "table" and (name == "_ENV" or rawequal(value, _G)) then
      variable.value = refer_to_globals(packing, closure, node.code, index, value)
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
  local node = add_node(packing, value, { kind = "table", items = {} },
    { name = name, value = value, before = protocol.contents(value), metatable = debug.getmetatable(value) })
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
  if PLAIN[type(value)] then return type(value) == "string" and packing.catalogue.substitute(value) or value end
  if packing.numbers[value] then return { packing.numbers[value] } end
  local substitute, misfit = packing.catalogue.substitutes[value], nil
  if not (substitute or packing.builtins[value]) then substitute, misfit = packing.catalogue.substitute(value) end
  if misfit then error({ unsendable = ("it uses '%s', %s"):format(name, misfit) }, 0) end
  if packing.builtins[value] then
    add_node(packing, value, { kind = "builtin", path = packing.builtins[value] }, { value = value })
  elseif substitute then
    local kind = core.is_tensor(value) and "tensor" or "value"
    add_node(packing, value, { kind = kind, value = substitute }, { name = name, value = value, copy = substitute })
  elseif type(value) == "function" and not is_bound_here(value) then
    add_function(packing, value)
  elseif type(value) == "table" then
    add_table(packing, value, name)
  else
    local kind = type(value) == "function" and "native function" or getmetatable(value)
    error({ unsendable = ("it uses '%s', a %s of this machine"):format(name, type(kind) == "string" and kind
      or type(value)) }, 0)
  end
  return { packing.numbers[value] }
end

---Something to send.
---@class kiln.remote.Root
---@field value any
---@field name string what messages call it
---@field files table<string, function> the Lua files that it may run, by their paths

---@param catalogue kiln.remote.Catalogue
---@param roots kiln.remote.Root[] the first is what the parcel unpacks to
---@return table? packed
---@return any packing or what is wrong
function M.pack(catalogue, roots)
  local packing = {
    catalogue = catalogue, nodes = {}, numbers = {}, originals = {}, order = {}, modules = {}, uses = {},
    builtins = name_builtins(),
  }
  local packed = { nodes = packing.nodes, modules = packing.modules, files = {} }
  for index = #roots, 1, -1 do -- so that the first one's files are the ones that stay
    local root = roots[index]
    for file, chunk in pairs(root.files) do packed.files[file] = refer(packing, chunk, file) end
    local ok, result = pcall(refer, packing, root.value, root.name)
    if not ok and not (type(result) == "table" and result.unsendable) then error(result, 0) end
    if not ok then return nil, ("cannot send %s: %s"):format(root.name, result.unsendable) end
    packed.root = result
  end
  return packed, packing
end

return M
