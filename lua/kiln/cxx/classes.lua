-- C++ classes in Lua: their objects' metatables, and making objects from tables. Methods are the module's functions
-- "Class::name", so they follow a reload, and refuse an object whose layout is no longer the class's.
local core = require "kiln.core.cxx"
local list = require "kiln.util.list"
local names = require "kiln.cxx.names"
local values = require "kiln.core.value"

local M = {}

local METAMETHODS = {
  __add = "+", __sub = "-", __mul = "*", __div = "/", __mod = "%", __unm = "-", __lt = "<", __le = "<=", __call = "()",
  __bxor = "^", __bor = "|", __shl = "<<", __shr = ">>", __bnot = "~",
}
local IS_UNARY = { __unm = true, __bnot = true }

---@class kiln.cxx.Class
---@field name string
---@field loaded kiln.cxx.Loaded
---@field type kiln.cxx.Type its fields that C could have
---@field is_plain boolean it is a struct as C has them, and its values are C values
---@field fields string[]
---@field has_constructors boolean?
---@field bases { class: kiln.cxx.Class, cast: lightuserdata }[] all its ancestors, nearest first
---@field metatable table?
local Class = {}
Class.__index = Class

---@return kiln.cxx.Class[]
function Class:lineage()
  local classes = { self }
  for index, base in ipairs(self.bases) do classes[index + 1] = base.class end
  return classes
end

---@param key string
---@return function?
---@return boolean? is_field its one argument reads the field, and a second writes it
function Class:member(key)
  local loaded = self.loaded:newest()
  for _, class in ipairs((loaded.classes[self.name] or self):lineage()) do
    local name = class.name .. "::" .. key
    local item = loaded.code.interface.items[name]
    if item and item.overloads then return loaded:get(name), item.is_accessor end
  end
  return nil
end

---@param key any
function Class:refuse_member(key)
  local known = {}
  for _, class in ipairs(self:lineage()) do
    list.append(known, class.fields)
    for name in pairs(self.loaded.code.interface.items) do
      local scope, last = names.split(name)
      if scope == class.name then known[#known + 1] = last end
    end
  end
  local hint = require("kiln.util.suggest").hint(tostring(key), known)
  error(("%s has no public member '%s'%s"):format(self.name, key, hint), 0)
end

---An operator is a method of its left operand, or else a free function beside the class.
---@param symbol string
---@param is_left boolean the left operand is of this class
---@return function?
function Class:operator(symbol, is_left)
  local loaded, name = self.loaded:newest(), "operator" .. symbol
  local method, free = is_left and self:member(name) or nil, nil
  for _, class in ipairs(self:lineage()) do
    local scope = names.split(class.name)
    for _, candidate in ipairs({ scope .. "::" .. name, name }) do
      free = free or loaded.code.interface.items[candidate] and candidate
    end
  end
  if not free then return method end
  return method and loaded:get(("%s::%s|%s"):format(self.name, name, free)) or loaded:get(free)
end

---@param metatable table
function Class:add_operators(metatable)
  for event, symbol in pairs(METAMETHODS) do
    metatable[event] = function(left, ...)
      local operator = self:operator(symbol, select(2, core.inspect(left)) == metatable)
      if not operator then error(("%s has no operator%s"):format(self.name, symbol), 0) end
      if IS_UNARY[event] then return operator(left) end
      return operator(left, ...)
    end
  end
  function metatable.__eq(left, right)
    local address, kind = core.inspect(left)
    local other_address, other_kind = core.inspect(right)
    local operator = kind and other_kind and kind.id == other_kind.id and self:operator("==", true)
    if operator then return operator(left, right) end
    return address == other_address and kind.id == other_kind.id
  end
  function metatable.__len(object)
    return (self:member("size") or error(("%s has no size()"):format(self.name), 0))(object)
  end
end

---A method of every object: from now on it is for C++ to delete.
---@param object any
---@return any object
local function disown(object)
  local obstacle = core.disown(object)
  if obstacle then error(("disown: %s cannot be given away: %s"):format(object, obstacle), 0) end
  return object
end

---@return table
function Class:make_metatable()
  local in_layout, methods = {}, {}
  for _, member in ipairs(self.type.members) do in_layout[member.name] = true end
  local metatable = { __name = self.name, __metatable = "kiln.object", id = self.type.id, ranks = {} }
  metatable.waiting_room = self.loaded.waiting_room
  function metatable.__index(object, key)
    local method = methods[key]
    if method then return method end
    if in_layout[key] then return core.view(object)[key] end
    local member, is_field = self:member(type(key) == "string" and key or "operator[]")
    if not member then return key == "disown" and disown or self:refuse_member(key) end
    if type(key) ~= "string" then return member(object, key) end
    if is_field then return member(object) end
    methods[key] = member
    return member
  end
  function metatable.__newindex(object, key, value)
    if in_layout[key] then
      core.view(object)[key] = core.view(value) or value
      return
    end
    if type(key) ~= "string" then error(("%s: operator[] can only be read from Lua"):format(self.name), 0) end
    local member, is_field = self:member(key)
    if not member then return self:refuse_member(key) end
    if not is_field then error(("%s::%s is not a field"):format(self.name, key), 0) end
    member(object, value)
  end
  function metatable.__tostring(object)
    local address, _, is_const, is_closed = core.inspect(object)
    return ("%s%s: %s"):format(is_const and "const " or "", self.name, is_closed and "closed" or ("%p"):format(address))
  end
  function metatable.__pairs(object)
    local fields, index = {}, 0
    for _, class in ipairs(self:lineage()) do list.append(fields, class.fields) end
    return function()
      while fields[index + 1] do
        index = index + 1
        local ok, value = pcall(metatable.__index, object, fields[index]) -- a field may have no Lua value
        if ok and value ~= nil then return fields[index], value end
      end
    end
  end
  self:add_operators(metatable)
  local casts = {}
  for _, base in ipairs(self.bases) do
    -- A base that has more ancestors is nearer. The steps are wider than what `const` costs an overload.
    casts[base.class.type.id], metatable.ranks[base.class.type.id] = base.cast, 2 * (#self.bases - #base.class.bases)
  end
  return core.complete(metatable, casts)
end

---Sets an object's fields, by name or in their order.
---@param object any
---@param fields table
---@return any object
function Class:fill(object, fields)
  for key, value in pairs(fields) do
    if math.type(key) and not self.fields[key] then
      error(("%s has %d fields, but was given a value at position %s"):format(self.name, #self.fields, key), 0)
    end
    object[self.fields[key] or key] = value
  end
  return object
end

---A sequence holds the arguments of a constructor. Any other table holds fields.
---@param fields table
---@return any
function Class:from_table(fields)
  local make = self.loaded:get(self.name)
  if self.has_constructors and fields[1] ~= nil then return make(table.unpack(fields)) end
  return self:fill(make(), fields)
end

---What stands for the constructors of a class that declares none: it takes the fields in order, or a table of them.
---@param make function? the default one
---@return function
function Class:aggregate(make)
  return function(...)
    local fields = { ... }
    local first = fields[1]
    if select("#", ...) == 1 and type(first) == "table" and (first[1] == nil and next(first) or #self.fields > 1) then
      fields = first
    end
    if self.is_plain then return values.new(values.types(self.type, self.loaded.code), fields) end
    return self:fill(assert(make)(), fields)
  end
end

---@param loaded kiln.cxx.Loaded
---@param name string
---@param size integer
---@param is_trivial boolean
---@return kiln.cxx.Class
function M.new(loaded, name, size, is_trivial)
  local bare = { kind = "record", name = name, id = ("%s#%d"):format(name, size), size = size, align = 16,
    members = {} }
  loaded.waiting_room = loaded.waiting_room or core.waiting_room()
  local note = loaded.interface.classes[name] or { layout = bare, fields = {}, has_constructors = true }
  local class = setmetatable({
    name = name, loaded = loaded, type = list.copy(note.layout), is_plain = note.is_plain and is_trivial or false,
    fields = note.fields, has_constructors = note.has_constructors, bases = {},
  }, Class)
  function class.type.metatable()
    class.metatable = class.metatable or class:make_metatable()
    return class.metatable
  end
  function class.type.from_table(fields)
    return class:from_table(fields)
  end
  return class
end

return M
