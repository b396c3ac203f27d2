-- A module's C++ once it is loaded: the definitions that its library has made become items of its interface, beside
-- those of its C, and are bound on first use.
local call = require "kiln.core.call"
local core = require "kiln.core.cxx"
local list = require "kiln.util.list"
local names = require "kiln.cxx.names"
local signatures = require "kiln.cxx.signatures"

local M = {}

local PADDLE = "kiln.cxx.paddle"
-- As in src/include/kiln/torch/library.hpp.
local OPERATORS = "torch operators"
local BACKWARD = "torch backward" -- as in autograd.hpp there
local DISPATCH_KEYS = {
  [0] = "CPU", "CUDA", "CompositeExplicitAutograd", "CompositeImplicitAutograd", "BackendSelect", "Autograd",
}
local FUNCTION, FIELD, TYPE, BASE, VARIABLE = 0, 1, 2, 3, 4

---@class kiln.cxx.Definition
---@field name string
---@field role integer
---@field parameters string?
---@field note integer
---@field description lightuserdata
---@field thunk lightuserdata
---@field address lightuserdata
---@field is_functor boolean

---@class kiln.Item
---@field overloads kiln.cxx.Definition[]? of a C++ function
---@field is_registered boolean? a source has named it for scripts, as with m.def
---@field is_field boolean?
---@field is_accessor boolean? they read and write a field or a variable

---@class kiln.cxx.Loaded
---@field code kiln.Code
---@field interface kiln.cxx.Interface
---@field classes table<string, kiln.cxx.Class> by Lua's name
---@field by_type table<string, kiln.cxx.Class> by the name that descriptions have
---@field beside_c table<string, kiln.cxx.Definition[]> the overloads of functions that are `extern "C"`
---@field waiting_room table? for objects that are garbage, and wait for those that point at them
---@field has_definitions boolean
---@field hidden table<string, kiln.cxx.Definition> the functions that PyTorch's headers define for Kiln
---@field backward function? one of those, once it is bound
---@field successor kiln.cxx.Loaded? what a reload has replaced it with
local Loaded = {}
Loaded.__index = Loaded

---@return kiln.cxx.Loaded
function Loaded:newest()
  local loaded = self --[[@as any]]
  while loaded.successor do loaded = loaded.successor end
  return loaded
end

---@param type_name string
---@return kiln.cxx.Class?
function Loaded:class_of(type_name)
  return self.by_type[type_name]
end

---@param address lightuserdata?
---@return integer? entry
function Loaded:entry(address)
  if not address then return nil end
  table.insert(self.code.entries, address)
  return #self.code.entries
end

---@param name string
---@return function
function Loaded:get(name)
  local variant = assert(self.code.variant)
  return variant.functions[name] or variant:bind(name)
end

---@param thunk lightuserdata
---@param address lightuserdata
---@return table code as kiln.core.call's bind takes it
function Loaded:calling(thunk, address)
  return self.code.variant:calling(self.code, thunk, address)
end

---@param type kiln.cxx.Type?
---@return boolean
local function contains_pointers(type)
  if not (type and type.form) or type.form == "object" then return type and type.may_be_null or false end
  for _, member in ipairs(type.form == "tuple" and type.members or {}) do
    if contains_pointers(member.type) then return true end
  end
  return contains_pointers(type.target)
end

---Which arguments an object may keep pointers into, as src/bind/cxx/objects.c has it: all that a constructor gets by
---address, and what a method that can change the object gets by pointer.
---@param type kiln.cxx.Type
---@param note kiln.cxx.Note
---@return string?
local function kept_arguments(type, note)
  local keeper = note.is_constructor and type.target or note.is_method and type.members[1].type
  if not (keeper and keeper.target.has_addresses) or note.is_method and keeper.const then return nil end
  local letters = {}
  for index, parameter in ipairs(type.members) do
    local given = parameter.type
    local is_copy = given.target and given.target.id == keeper.target.id and not given.may_be_null
    local is_object = given.form == "object" and not given.destroy and not is_copy
    local is_given = given.form == "unique" -- what that keeps must last as long as it does
    local is_memory = given.kind == "pointer" and not given.is_reference or given.form == "view"
      or given.form == "string" or contains_pointers(given)
    local is_stored = is_given or is_object and (given.may_be_null or note.is_constructor)
    letters[index] = is_memory and "l" or "-"
    if is_stored then letters[index] = "a" end
  end
  return table.concat(letters):find("[al]") and table.concat(letters)
end

---A length with the values of the integer constants that it names, as seen from a function.
---@param text string
---@param name string the function's
---@param parameters kiln.Member[]
---@return string
function Loaded:with_constants(text, name, parameters)
  local interface = self.code.interface
  return (text:gsub("%f[%w_:][%a_][%w_:]*", function(word)
    for _, parameter in ipairs(parameters) do
      if parameter.name == word then return nil end
    end
    local scope, value = name, nil
    while scope ~= "" and not value do
      scope = names.split(scope)
      local full = scope == "" and word or scope .. "::" .. word
      local item = interface.items[full] or {} -- a constant that the compiler has not described can only be read
      value = interface.constants[full] or item.is_accessor and not item.is_field and #item.overloads == 1
        and self:get(full)()
    end
    return math.type(value) == "integer" and ("(%d)"):format(value) or nil
  end))
end

---@param type kiln.cxx.Type
---@param note kiln.cxx.Note
---@param name string
---@return string? problem
function Loaded:add_lengths(type, note, name)
  for index, parameter in ipairs(type.members) do
    local bound = note.bounds and note.bounds[index - (note.is_method and 1 or 0)]
    local length = parameter.type.is_reference and "1" or bound ~= "" and bound
    if parameter.type.kind == "pointer" then parameter.is_array = bound and true end
    if parameter.type.kind == "pointer" and length then
      parameter.length_text, parameter.length_steps = length, require("kiln.ctypes.length").compile(length, {})
    end
  end
  for position, text in pairs(note.lengths or {}) do
    local index = position + (note.is_method and 1 or 0)
    local parameter = type.members[index]
    if parameter.type.kind ~= "pointer" then
      return ("KILN_LEN is on parameter %d, which is no pointer"):format(position)
    end
    local expression = self:with_constants(text, name, type.members)
    parameter.length_text = text
    parameter.length_steps = require("kiln.ctypes.length").compile(expression, type.members)
    if not parameter.length_steps then
      return ('KILN_LEN(%s) has more than integer parameters and constants, which needs extern "C"'):format(text)
    end
  end
  return nil
end

---@param definition kiln.cxx.Definition
---@return kiln.cxx.Type?
---@return string? problem
function Loaded:type_of(definition)
  local note = self.interface.notes[definition.note] or {}
  if self:lacks(note.symbol) then return nil, "it is declared, but nothing defines it" end
  local type, problem = signatures.read(self, definition.description)
  if not type then return nil, problem end
  local index = 0
  for word in ((note.parameters or definition.parameters or "") .. ","):gmatch("([^,]*),") do
    index = index + 1
    if type.members[index] and word ~= "" then type.members[index].name = word end
  end
  if definition.is_functor then type.id = type.id .. " of a functor" end -- C cannot be given its address
  if definition.role == FIELD and type.members[2] then note = { is_method = true } end
  type.kept, type.is_constructor = kept_arguments(type, note), note.is_constructor
  if type.kept then type.converter = core.converters.keeping_signature end
  problem = self:add_lengths(type, note, definition.name)
  return not problem and type or nil, problem
end

---The definitions that a name stands for. It may pick overloads, as "f(int, float)" does, or join names with "|".
---@param name string
---@return kiln.cxx.Definition[]
function Loaded:definitions_of(name)
  local items, found = self.code.interface.items, {}
  if items[name] then return items[name].overloads or found end
  local method, free = name:match("^(.-operator..-)|(.*)")
  if method then
    local scope, last = names.split(method)
    for _, class in ipairs(self.classes[scope] and self.classes[scope]:lineage() or {}) do
      list.append(found, self:definitions_of(class.name .. "::" .. last))
    end
    return list.append(found, self:definitions_of(free))
  end
  local plain, parameters = name:match("^(.-)%s*(%b())$")
  for _, definition in ipairs(items[plain] and items[plain].overloads or self.beside_c[plain] or {}) do
    local type = self:type_of(definition)
    local function loosely(text) return (names.key(text:gsub("%f[%w_]const%f[^%w_]", "")):gsub("&", "")) end
    if type and loosely(type.name:match("%b()$")) == loosely(parameters == "()" and "(void)" or parameters) then
      found[#found + 1] = definition
    end
  end
  return found
end

---Makes a function, or points one that scripts hold at this code.
---@param held function?
---@param name string
---@return function? nil if the module's C++ has no such name
function Loaded:bind(held, name)
  if (self.code.interface.items[name] or {}).paddle then return require(PADDLE).bind(self, held, name) end
  local definitions, class = self:definitions_of(name), self.classes[name]
  if not (definitions[1] or self.code.interface.items[name]) then return nil end
  if class and class.is_plain then return call.bind(held, name, nil, class:aggregate()) end
  local overloads, problems = {}, { self.interface.problems[name] }
  for _, definition in ipairs(definitions) do
    local type, problem = self:type_of(definition)
    local least = type and #type.members or 0
    while type and least > 0 and type.members[least].type.form == "optional" do least = least - 1 end
    overloads[#overloads + 1] = type and { type = type, least = least, definition = definition }
    problems[#problems + 1] = problem
  end
  if not overloads[1] then
    local problem = problems[1] or "it is abstract, or has no public constructor"
    return call.bind(held, ("%s cannot be called: %s"):format(name, problem))
  end
  local is_aggregate = class and not class.has_constructors
  local is_direct = not (overloads[2] or problems[1] or is_aggregate)
  for _, overload in ipairs(overloads) do
    local code = self:calling(overload.definition.thunk, overload.definition.address)
    overload.call = call.bind(is_direct and held or nil, name:match("[^|]*"), overload.type, self.code, code)
  end
  if is_direct then return overloads[1].call end
  if is_aggregate then return call.bind(held, name, nil, class:aggregate(overloads[1].call)) end
  local dispatcher = require("kiln.cxx.overloads").dispatcher(name:match("[^|]*"), overloads, problems, self.code)
  return call.bind(held, name, nil, dispatcher)
end

---@param name string
---@return string? a line for each overload that can be called
function Loaded:prototypes(name)
  if (self.code.interface.items[name] or {}).paddle then return require(PADDLE).prototype(self, name) end
  local lines, class = {}, self.classes[name]
  if class and not class.has_constructors then return ("%s(%s)"):format(name, table.concat(class.fields, ", ")) end
  for _, definition in ipairs(self:definitions_of(name)) do
    local type = self:type_of(definition)
    local line = type and require("kiln.ctypes").prototype(definition.name, type)
    lines[#lines + 1] = line and class and line:sub(#name + 2) or line
  end
  return lines[1] and table.concat(lines, "\n")
end

---@param key string
---@param name string for messages
---@return function?
function Loaded:bind_hidden(key, name)
  local definition = self.hidden[key]
  if not definition then return nil end
  return call.bind(nil, name, self:type_of(definition), self.code, self:calling(definition.thunk, definition.address))
end

---What runs the backward pass of any torch::autograd::Function, if the module has one.
---@return function?
function Loaded:node_backward()
  self.backward = self.backward or self:bind_hidden(BACKWARD, "backward")
  return self.backward
end

---Adds what its sources have registered, as a PyTorch extension's do.
---@param info kiln.Info
function Loaded:describe(info)
  info.parameters = info.parameters or {}
  for name, item in pairs(self.code.interface.items) do
    for _, definition in ipairs(item.is_registered and item.overloads or {}) do
      local words = {}
      for word in (definition.parameters or ""):gmatch("([^,]*),") do words[#words + 1] = word end
      info.parameters[name] = list.append(info.parameters[name] or {}, { words })
    end
  end
  local list_operators = self:bind_hidden(OPERATORS, OPERATORS)
  if not list_operators then return end
  info.operators = {}
  for space, name, field, schema, digits in list_operators():gmatch(("([^\0]*)\0"):rep(5)) do
    local keys = {}
    for digit in digits:gmatch("%d") do keys[#keys + 1] = DISPATCH_KEYS[tonumber(digit)] end
    table.insert(info.operators, 1, { name = space .. "::" .. name, field = field, schema = schema, keys = keys })
  end
end

---@param symbol string?
---@return boolean
function Loaded:lacks(symbol)
  local linkage = self.code.variant.linkage
  if not self.interface.undefined[symbol] or self.code.origin == "prebuilt" and linkage.imports[1] then return false end
  return not linkage:resolve(assert(symbol))
end

---What may explain a fault.
---@return string?
function Loaded:describe_lacking()
  for _, symbol in ipairs(list.keys(self.interface.undefined)) do
    if self:lacks(symbol) then return ("it may have used %s, which is declared but not defined"):format(symbol) end
  end
  return nil
end

---The names that end in this one, or that are spelled in another way.
---@param name string
---@return string[]
function Loaded:matches(name)
  local wanted, exact, partial = names.key(name), {}, {}
  local interface = self.code.interface
  for _, known in ipairs({ interface.items, interface.constants, self.interface.aliases }) do
    for candidate, item in pairs(known) do
      local key = names.key(candidate)
      local is_member = self.classes[names.split(candidate)] and not name:find("::") and not self.classes[candidate]
      if key == wanted then exact[#exact + 1] = candidate end
      local leading = wanted:match("^(.*)>$") -- some of a template's arguments
      local cut = leading and select(2, ("::" .. key):find("::" .. leading .. ",", 1, true))
      if cut and ("<" .. key:sub(cut - 1)):find("^%b<>$") then key = "::" .. wanted end
      if key:sub(-#wanted - 2) == "::" .. wanted and not is_member and not (type(item) == "table"
        and item.is_field) then
        partial[#partial + 1] = candidate
      end
    end
  end
  table.sort(partial)
  local first = interface.constants[partial[1]] -- an enumerator is named with and without its enum
  if first and first == interface.constants[partial[2]] and not partial[3] then partial[2] = nil end
  return exact[1] and exact or partial
end

---@param name string
---@return kiln.Meaning?
function Loaded:derive(name)
  local plain, parameters = name:match("^(.-)%s*(%b())$")
  local matches = self:matches(plain and not plain:find("operator$") and plain or name)
  if #matches ~= 1 then return nil end
  local found = self.interface.aliases[matches[1]] or matches[1]
  if not plain or plain:find("operator$") then return found ~= name and { alias = found } or nil end
  return self:definitions_of(found .. parameters)[1] and { value = self:get(found .. parameters) } or nil
end

---@param name string
---@return string?
function Loaded:explain(name)
  local matches = self:matches(name)
  if matches[2] then return ("it may be %s"):format(table.concat(matches, " or ")) end
  return self.interface.failure and "only what is extern \"C\" could be bound, because " .. self.interface.failure
end

---@param name string
---@return kiln.Item
function Loaded:function_item(name)
  local items = self.code.interface.items
  items[name] = items[name] or { is_function = true, overloads = {} }
  return items[name]
end

---@param definition kiln.cxx.Definition
function Loaded:add(definition)
  definition.name = (self.interface.notes[definition.note] or {}).name or definition.name
  local name, role, items = definition.name, definition.role, self.code.interface.items
  if role ~= BASE and items[name] and not items[name].overloads then -- what C has keeps its name
    self.beside_c[name] = list.append(self.beside_c[name] or {}, { role == FUNCTION and definition or nil })
    return
  end
  if name == OPERATORS or name == BACKWARD then
    self.hidden[name] = definition
  elseif name:find("^paddle ") then
    require(PADDLE).add(self, definition)
  elseif role == BASE then
    local base = self.by_type[signatures.describe(definition.description).name]
    if base and self.classes[name] then
      table.insert(self.classes[name].bases, { class = base, cast = definition.thunk })
    end
  elseif role == VARIABLE and not definition.description then
    local note = self.interface.notes[definition.note]
    local address = self.code.home_of and self.code.home_of(definition.address) or definition.address
    items[name] = address and { type = note.type, const = note.const, entry = self:entry(address) }
  elseif role ~= TYPE then
    local item = self:function_item(name)
    table.insert(item.overloads, definition)
    item.is_registered = item.is_registered or role == FUNCTION and not self.interface.notes[definition.note]
    item.is_accessor, item.is_field = role ~= FUNCTION or nil, role == FIELD or nil
    local template = role == FUNCTION and not self.classes[name] and name:match("^(.*[%w_])%b<>$")
    if template and not (items[template] and not items[template].overloads) then
      table.insert(self:function_item(template).overloads, definition)
    end
  end
end

---@param definition kiln.cxx.Definition
function Loaded:add_class(definition)
  local described = signatures.describe(definition.description)
  local named = signatures.describe(described[1])
  local class = require("kiln.cxx.classes").new(self, definition.name, named.size, described.size == 1)
  self.classes[class.name], self.by_type[named.name] = class, class
  local known = self.code.interface.named
  if class.is_plain then known[class.name] = known[class.name] or class.type end
  local note = self.interface.classes[class.name]
  if not (note and note.is_foreign or self.code.interface.items[class.name]) then self:function_item(class.name) end
end

---Adds the C++ of newly loaded code to its interface.
---@param code kiln.Code
---@return kiln.cxx.Loaded
function M.attach(code)
  local interface = list.copy(code.interface) -- the cache may share it with another load
  interface.items, interface.named = list.copy(interface.items), list.copy(interface.named)
  code.interface = interface
  local loaded = setmetatable({ code = code, interface = interface.cxx, classes = {}, by_type = {} }, Loaded)
  loaded.beside_c, loaded.hidden = {}, {}
  local definitions = core.definitions(code.symbol(interface.cxx.registry))
  for index = #definitions, 1, -1 do
    if definitions[index].role == TYPE then loaded:add_class(definitions[index]) end
  end
  loaded.has_definitions = definitions[1] ~= nil
  for index = #definitions, 1, -1 do loaded:add(definitions[index]) end
  for name in pairs(interface.cxx.problems) do
    local scope, last = names.split(name)
    local is_field = loaded.classes[scope] and list.contains(loaded.classes[scope].fields, last) or nil
    local item = interface.items[name] or loaded:function_item(name)
    if is_field then item.is_field, item.is_accessor = true, true end
  end
  return loaded
end

return M
