-- Lists what a reload can keep of a C++ unit: its own variables, and its classes' tables of virtual functions. All of
-- it comes from an object with debugging data and a section for each function and variable. kiln.c.state.cxx reads it.
local forms = require "kiln.object.dwarf_forms"
local list = require "kiln.util.list"
local names = require "kiln.cxx.names"
local type_readers = require "kiln.cxx.types"
local types = require "kiln.ctypes"

local M = {}

local TAG, RECORDS = forms.TAG, type_readers.RECORDS
local ADDRESSES = { [TAG.POINTER] = true, [TAG.REFERENCE] = true, [TAG.RVALUE_REFERENCE] = true }
local ADDRESS_LENGTH = 9 -- of a location that is an address and nothing more
local IS_THE_VALUE = "\x9f" -- follows the address in that of a pointer to the variable

---@class kiln.Variable
---@field mangled string? this and the rest are for C++
---@field is_object boolean? it has a destructor or virtual functions, so its bytes cannot be copied
---@field is_set_up boolean? code that runs as the library loads may use its address
---@field owns_virtuals boolean? destroying it may call a virtual function
---@field classes string[]? the module's own that it needs in their old layouts, since no reload can convert them
---@field has_any_class boolean? it may lead to any class with virtual functions too
---@field guard string? the symbol that says whether it has been initialised
---@field obstacle string? why it cannot be kept

---@class kiln.Inventory
---@field classes table<string, kiln.cxx.ListedClass>? for C++, by name

---@class kiln.cxx.ListedClass
---@field name string? once it is loaded
---@field signature string
---@field is_virtual boolean
---@field table string? the symbol of its virtual functions, if the unit has it
---@field classes string[]? with that, as for a variable

---@class kiln.cxx.Lister
---@field info kiln.DebugInfo
---@field types kiln.cxx.Types
---@field inventory kiln.Inventory
---@field described table<kiln.DebugEntry, kiln.Type>
local Lister = {}
Lister.__index = Lister

---@param type kiln.DebugEntry
---@return string
function Lister:name(type)
  return names.readable(self.types:name(type) or type.name or "<anonymous>")
end

---Every type that a value is made of, with the arguments of templates, since those say what a container holds.
---@param start kiln.DebugEntry?
---@param follows_pointers boolean
---@return kiln.DebugEntry[]
function Lister:parts(start, follows_pointers)
  local found, seen = { start }, { [start or false] = true }
  local function add(entry)
    local type = self.types:of(entry)
    if type and not seen[type] then found[#found + 1], seen[type] = type, true end
  end
  for _, type in ipairs(found) do
    if type.tag == TAG.ARRAY or follows_pointers and ADDRESSES[type.tag] then add(type) end
    for _, child in ipairs(RECORDS[type.tag] and self.info:children(type) or {}) do
      for _, item in ipairs(child.tag == TAG.TEMPLATE_PACK and self.info:children(child) or { child }) do
        local is_held = type_readers.is_field(item) and not item.is_artificial or item.tag == TAG.INHERITANCE
        if is_held or item.tag == TAG.TEMPLATE_TYPE then add(item) end
      end
    end
  end
  return found
end

---@param record kiln.DebugEntry
---@return { is_virtual: boolean?, has_destructor: boolean?, has_constructor: boolean? } of what it declares or inherits
function Lister:traits(record)
  if record.traits then return record.traits end -- many paths may lead to one base
  local traits, own_name = {}, (record.name or ""):match("^[%w_]*")
  record.traits = traits
  for _, child in ipairs(self.info:children(record)) do
    local is_declared = child.tag == TAG.FUNCTION and not child.is_artificial and child.name
    if child.virtuality then traits.is_virtual = true end
    if is_declared == "~" .. own_name then traits.has_destructor = true end
    if is_declared == own_name and not self:name(record):find("^std::") then traits.has_constructor = true end
    local base = child.tag == TAG.INHERITANCE and self.types:of(child)
    for trait in pairs(base and self:traits(base) or {}) do traits[trait] = true end
  end
  return traits
end

---@param type kiln.DebugEntry?
---@return boolean
function Lister:is_object(type)
  while type and type.tag == TAG.ARRAY do type = self.types:of(type) end
  if not (type and RECORDS[type.tag]) then return false end
  local found = type.is_declaration ~= nil
  local function visit(_, part)
    local traits = part and RECORDS[part.tag] and self:traits(part) or {}
    found = found or traits.is_virtual or traits.has_destructor or false
  end
  visit(nil, type)
  if not found then self.types:walk(type, visit, {}) end
  return found
end

---Adds a record's fields, private ones too, with those of its bases among them.
---@param record kiln.DebugEntry
---@param start integer its offset
---@param prefix string
---@param members kiln.Member[]
function Lister:add_fields(record, start, prefix, members)
  local unnamed = 0
  for _, child in ipairs(self.info:children(record)) do
    local offset, is_base = child.location or 0, child.tag == TAG.INHERITANCE
    local type = (is_base or type_readers.is_field(child)) and math.type(offset) and self.types:of(child)
    if type and not is_base then
      if not child.name then unnamed = unnamed + 1 end
      local member = { name = prefix .. (child.name or unnamed), type = self:describe(type), offset = start + offset }
      if child.bit_size then type_readers.place_bit_field(member, child, start) end
      table.insert(members, member)
    elseif type then
      self:add_fields(type, start + offset, self:name(type) .. "::", members)
    end
  end
end

---A type as kiln.c.state.layouts takes it.
---@param type kiln.DebugEntry?
---@return kiln.Type
function Lister:describe(type)
  if not type then return { kind = "void", id = "void" } end
  if self.described[type] then return self.described[type] end
  local found = { kind = "opaque", id = self:name(type), size = type.size }
  self.described[type] = found
  if type.tag == TAG.BASE_TYPE or type.tag == TAG.ENUM then
    local number = self.types:number(type)
    found.kind, found.id, found.size, found.signed = number.kind, number.id, number.size or type.size, number.signed
    found.enumerators = type.tag == TAG.ENUM and {} or nil
    for _, item in ipairs(found.enumerators and self.info:children(type) or {}) do
      found.enumerators[item.name] = math.type(item.value) and item.value
    end
  elseif ADDRESSES[type.tag] then
    local target, is_const = self.types:of(type)
    found.kind, found.size, found.const = "pointer", 8, is_const or nil
    found.target = target and self:is_object(target) and types.opaque(self:name(target)) or self:describe(target)
  elseif type.tag == TAG.ARRAY and not type.is_vector then
    found = self:describe((self.types:of(type)))
    for _, count in ipairs(self.types:bounds(type)) do
      found = { kind = "array", target = found, count = count or 0 }
    end
    self.described[type] = found
  elseif RECORDS[type.tag] and not type.is_declaration then
    found.kind, found.members = "record", {}
    self:add_fields(type, 0, "", found.members)
  else
    found.size = type.size or 8
  end
  return found
end

---@param record kiln.DebugEntry
---@return string? name if it is one of the module's own, which the inventory then has
function Lister:add_class(record)
  if not (RECORDS[record.tag] and record.size and self.types.is_own(record)) then return nil end
  local name, classes = self:name(record), assert(self.inventory.classes)
  classes[name] = classes[name]
    or { signature = self.types:summarise(record), is_virtual = self:traits(record).is_virtual == true }
  return name
end

---@param type kiln.DebugEntry
---@param is_converted boolean what it holds by value does not count
---@return string[] classes
---@return boolean has_any_class
function Lister:classes_of(type, is_converted)
  local found, has_any_class = {}, false
  for _, held in ipairs(is_converted and self:parts(type, false) or { type }) do
    for _, part in ipairs((not is_converted or ADDRESSES[held.tag]) and self:parts(held, true) or {}) do
      local name = self:add_class(part)
      if name then found[name] = true end
      local is_unknown = part.is_declaration or part == held and part.tag == TAG.POINTER and not self.types:of(part)
      if is_unknown or RECORDS[part.tag] and self:traits(part).is_virtual then has_any_class = true end
    end
  end
  return list.keys(found), has_any_class
end

---@param variable kiln.Variable
---@param type kiln.DebugEntry
function Lister:add_obstacles(variable, type)
  for _, part in ipairs(self:parts(type, false)) do
    local target = (ADDRESSES[part.tag] or part.tag == TAG.MEMBER_POINTER) and self.types:of(part)
    local traits = RECORDS[part.tag] and self:traits(part) or {}
    if target and target.tag == TAG.FUNCTION_TYPE then
      variable.obstacle = "holds functions, whose code would be old"
    end
    if traits.is_virtual or RECORDS[part.tag] and self:name(part):find("^std::shared_ptr<") then
      variable.owns_virtuals = true
    end
  end
  local function visit(_, part)
    if part and RECORDS[part.tag] and self:traits(part).has_constructor and self:is_object(part) then
      variable.obstacle = ("is made by %s's constructor, which may have registered its address"):format(self:name(part))
    end
  end
  while type.tag == TAG.ARRAY do type = assert(self.types:of(type)) end
  visit(nil, type)
  if RECORDS[type.tag] then self.types:walk(type, visit, {}) end
end

---@param entry kiln.DebugEntry with the variable's location
---@param symbol kiln.object.Symbol
---@param section kiln.object.Section
---@return kiln.Variable?
function Lister:variable(entry, symbol, section)
  local declared = entry
  while not declared.name and declared.origin do declared = assert(self.info:at(declared.origin)) end
  local type, is_const = self.types:of(entry.type and entry or declared)
  if not (type and declared.name) or declared.name:find("^kiln_glue_") or declared.name:find("^__") then return nil end
  if not (self.types.is_own(entry) or self.types.is_own(declared)) then return nil end
  local item = type
  while item.tag == TAG.ARRAY do
    is_const = is_const or select(2, self.types:of(item))
    item = assert(self.types:of(item))
  end
  -- A const pointer may be all that leads to what can change.
  if ADDRESSES[item.tag] then is_const = is_const and select(2, self.types:of(item)) end
  local name = names.readable(self.types:name(declared) or declared.name)
  local variable = {
    name = name, symbol = name, mangled = symbol.name, is_static = not symbol.is_global, size = symbol.size,
    align = section.align, type = self:describe(type), is_const = is_const or not section.is_writable or nil,
  }
  if variable.is_const then return variable end
  variable.is_object = self:is_object(type) or nil
  variable.classes, variable.has_any_class = self:classes_of(type, not variable.is_object)
  self:add_obstacles(variable, type)
  if #entry.storage > ADDRESS_LENGTH then
    variable.type, variable.obstacle = types.opaque(name), "was taken apart by the compiler"
  end
  return variable
end

---The symbol of a class's table of virtual functions, unless the class is a template's or a function's.
---@param record kiln.DebugEntry
---@return string?
local function table_symbol(record)
  local spelled, scope = "", record
  while scope.parent do
    local name = scope.name or scope.tag == TAG.NAMESPACE and "_GLOBAL__N_1"
    if not (name and name:find("^[%w_]+$")) then return nil end
    spelled, scope = #name .. name .. spelled, assert(scope.parent)
  end
  return ("_ZTV%s"):format(record.parent == scope and spelled or "N" .. spelled .. "E")
end

---@param scope kiln.DebugEntry
---@param defined table<string, any> the unit's symbols
function Lister:add_classes(scope, defined)
  for _, entry in ipairs(self.info:children(scope)) do
    local class = self.inventory.classes[self:add_class(entry)]
    if class and class.is_virtual and defined[table_symbol(entry)] then
      class.table, class.classes = table_symbol(entry), self:classes_of(entry, false)
    end
    local is_open = entry.tag == TAG.NAMESPACE and entry.name ~= "std" and not (entry.name or ""):find("^__")
    if class or is_open then self:add_classes(entry, defined) end
  end
end

---@alias kiln.cxx.Listing { object: kiln.object.File, variables: table<kiln.object.Section, kiln.Variable> }

---@param inventory kiln.Inventory which gains the unit's variables and classes
---@param object kiln.object.File
---@param reader kiln.cxx.Types
---@return kiln.cxx.Listing
---@return boolean has_state
function M.fill(inventory, object, reader)
  local lister = setmetatable({ info = reader.info, types = reader, inventory = inventory, described = {} }, Lister)
  local defined, unlisted, listed, has_state = {}, {}, {}, false
  inventory.classes = {}
  for _, symbol in ipairs(object.symbols) do
    if symbol.is_defined and symbol.kind == "data" then
      defined[symbol.name], unlisted[symbol.section] = true, symbol
    end
  end
  for _, place in ipairs(reader.info.addresses) do
    local symbol, section = unlisted[place.section], object.sections[place.section]
    local entry = symbol and section and reader.info:holder(place.offset)
    local is_its_own = entry and entry.tag == TAG.VARIABLE and type(entry.storage) == "string"
      and entry.storage:sub(ADDRESS_LENGTH + 1) ~= IS_THE_VALUE
    local variable = is_its_own and lister:variable(entry, symbol, section)
    if variable then
      local guard = symbol.name:find("^_ZZ") and "_ZGV" .. symbol.name:sub(3)
      listed[section], variable.guard, unlisted[place.section] = variable, defined[guard] and guard, nil
      if variable.guard then variable.obstacle = "is a function's own, and was initialised by the old code" end
      has_state = has_state or not variable.is_const
      table.insert(inventory.variables, variable)
    end
  end
  lister:add_classes(reader.info.root, defined)
  for _, class in pairs(inventory.classes) do has_state = has_state or class.table ~= nil end
  return { object = object, variables = listed }, has_state
end

---Finds the variables that the code which runs as the library loads may reach, from any unit.
---@param listings kiln.cxx.Listing[]
function M.finish(listings)
  local is_reached, is_done = {}, false -- by symbol
  while not is_done do
    is_done = true
    for _, listing in ipairs(listings) do
      local object, starts = listing.object, {}
      for _, symbol in ipairs(object.symbols) do
        local section = symbol.is_global and is_reached[symbol.name] and object.sections[symbol.section]
        if section then starts[section] = true end
      end
      local sections, needed = object:reached_from(function(section)
        return starts[section] or section.name:find("^%.init_array") ~= nil
      end)
      for section, variable in pairs(listing.variables) do
        if sections[section] then variable.is_set_up, needed[variable.mangled] = true, not variable.is_static or nil end
      end
      for name in pairs(needed) do is_reached[name], is_done = true, is_done and is_reached[name] end
    end
  end
end

---The variables that headers define, such as a singleton's. A program has one of each, so the module must use the
---host's, an import's or a library's if there is one.
---@param listings kiln.cxx.Listing[]
---@return table<string, true>? symbols nil if there are none
function M.inline_variables(listings)
  local found, c_library = {}, assert(require("kiln.core.library").open(require("kiln.target").MATH_LIBRARY))
  for _, listing in ipairs(listings) do
    for _, symbol in ipairs(listing.object.symbols) do
      local name, section = symbol.name, symbol.is_weak and listing.object.sections[symbol.section]
      local is_variable = symbol.kind == "data" and section and section.is_writable and name:find("^[%w_]+$")
      local is_runtimes = name:find("^_Z%u*St") or name:find("^_Z%u*9__gnu_cxx") or name:find("^_Z%u*4kiln")
      if is_variable and not is_runtimes and not c_library:symbol(name) then found[name] = true end
    end
  end
  return next(found) and found
end

return M
