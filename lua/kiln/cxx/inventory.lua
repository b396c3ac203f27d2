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
---@field may_be_given boolean? and that code calls something outside the module's C++, which may keep the address
---@field owns_virtuals boolean? destroying it may call a virtual function
---@field classes string[]? the module's own that it needs in their old layouts, since no reload can convert them
---@field has_any_class boolean? it may lead to any class with virtual functions too
---@field guard string? the symbol that says whether it has been initialised
---@field obstacle string? why it cannot be kept
---@field has_destructor boolean? one that is not the standard library's runs on it, even if it was never used
---@field initialiser string? the line that gives a function's static its serial number, which is kept with its guard
---@field aims string[]? the types that pointers may lead to from it, or from its memory
---@field holds table<string, true>? its type, and those that it is made of

---@class kiln.Inventory
---@field classes table<string, kiln.cxx.ListedClass>? for C++, by name

---@class kiln.cxx.ListedClass
---@field name string? once it is loaded
---@field signature string
---@field enumerators table<string, integer>? if it is an enum
---@field is_virtual boolean?
---@field table string? the symbol of its virtual functions, if the unit has it
---@field classes string[]? this and the next are as for a variable, if it has virtual functions
---@field aims string[]?

---@class kiln.cxx.Lister
---@field info kiln.DebugInfo
---@field types kiln.cxx.Types
---@field inventory kiln.Inventory
---@field text kiln.cxx.Text
---@field described table<kiln.DebugEntry, kiln.Type>
---@field records table<string, kiln.DebugEntry> the inventory's classes
---@field object kiln.object.File
---@field variables table<kiln.object.Section, kiln.Variable>
local Lister = {}
Lister.__index = Lister

---@param type kiln.DebugEntry
---@return string
function Lister:name(type)
  return names.readable(self.types:name(type) or type.name or "<anonymous>")
end

---@param type kiln.DebugEntry
---@return boolean
function Lister:is_standard(type)
  local name = RECORDS[type.tag] and self:name(type) or ""
  return (name:find("^std::") or name:find("^__")) ~= nil
end

---Every type that a value is made of, with the arguments of templates, since those say what a container holds.
---@param start kiln.DebugEntry
---@param follows_pointers boolean
---@param seen table<kiln.DebugEntry, true>? those to leave out, which gains the rest
---@return kiln.DebugEntry[]
function Lister:parts(start, follows_pointers, seen)
  seen = seen or {}
  local found = { not seen[start] and start or nil }
  seen[start] = true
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
    if is_declared == own_name and not self:is_standard(record) then traits.has_constructor = true end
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
  local is_enum = record.tag == TAG.ENUM
  if not ((is_enum or RECORDS[record.tag]) and record.size and self.types.is_own(record)) then return nil end
  local name, classes = self:name(record), assert(self.inventory.classes)
  if is_enum then
    classes[name] = classes[name] or { signature = "" .. record.size, enumerators = self:describe(record).enumerators }
  elseif not classes[name] then
    classes[name] = { signature = self.types:summarise(record), is_virtual = self:traits(record).is_virtual }
    self.records[name] = record
  end
  return name
end

---@param type kiln.DebugEntry
---@param is_converted boolean what it holds by value does not count; an enum there never does
---@return string[] classes with the enums, and with those that the unit only declares
---@return boolean has_any_class
function Lister:classes_of(type, is_converted)
  local found, has_any_class = {}, false
  local function add(part)
    local name = part.is_declaration and self:name(part) or self:add_class(part)
    if name then found[name] = true end
    if part.is_declaration or RECORDS[part.tag] and self:traits(part).is_virtual then has_any_class = true end
  end
  local seen = {}
  for _, held in ipairs(self:parts(type, false)) do
    if ADDRESSES[held.tag] or not is_converted and self:is_standard(held) then
      for _, part in ipairs(self:parts(held, true, seen)) do add(part) end
    elseif not is_converted and RECORDS[held.tag] then
      add(held)
    end
  end
  return list.keys(found), has_any_class
end

---The types that a value, or memory that it leads to, may point to. The standard library's own pointers lead only to
---its own memory. "void" stands for any type.
---@param type kiln.DebugEntry
---@return string[]
function Lister:aims(type)
  if type.aims then return type.aims end
  local found = {}
  for _, part in ipairs(self:parts(type, true)) do
    local children = RECORDS[part.tag] and self.info:children(part) or {}
    local is_standard = self:is_standard(part)
    local is_internal = is_standard and self:name(part):find("^[%w:]-%f[%w_]_")
    for _, child in ipairs(is_internal and {} or children) do
      local is_chosen = child.tag == TAG.TEMPLATE_TYPE or not is_standard and type_readers.is_field(child)
      local pointer = is_chosen and self.types:of(child)
      local target = pointer and ADDRESSES[pointer.tag] and self.types:of(pointer)
      if pointer and ADDRESSES[pointer.tag] then found[target and self:name(target) or "void"] = true end
    end
    if is_standard and self:name(part):find("^std::function<") then found["void"] = true end
  end
  type.aims = list.keys(found)
  return type.aims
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
end

---Notes what a variable is made of.
---@param variable kiln.Variable
---@param type kiln.DebugEntry not an array
function Lister:add_contents(variable, type)
  local holds = {}
  local function visit(entry, part)
    if not part or entry and entry.tag == TAG.FUNCTION then return end
    local is_told = not entry or (variable.is_object or RECORDS[part.tag]) and not self:is_standard(entry.parent)
    if is_told then holds[self:name(part)] = true end
    local traits = RECORDS[part.tag] and self:traits(part) or {}
    if traits.has_constructor and self:is_object(part) then
      variable.obstacle = ("is made by %s's constructor, which may have registered its address"):format(self:name(part))
    end
    if traits.has_destructor and not self:is_standard(part) then variable.has_destructor = true end
  end
  visit(nil, type)
  if RECORDS[type.tag] then self.types:walk(type, visit, {}) end
  variable.holds = holds
end

---The function that a variable is in. Only its symbol says, since clang gives an inlined function no name there.
---@param symbol string
---@return string? name as it is mangled, without its parameters
---@return boolean? is_template or a member of one
local function function_of(symbol)
  local nesting, start = symbol:match("^_ZZ(N?)[KRO]*()")
  local at = start
  while at do
    local length, first = symbol:match("^[LB]?(%d+)()", at)
    if not length or nesting == "" and at > start and symbol:sub(at, at) ~= "B" then
      return symbol:sub(start, at - 1), symbol:sub(at, at) == "I"
    end
    at = first + math.min(tonumber(length) or 0, #symbol)
  end
  return nil
end

---The debugging data do not say which fields are `mutable`, so their lines are read.
---@param type kiln.DebugEntry
---@return boolean
function Lister:has_mutable(type)
  for _, part in ipairs(self:parts(type, false)) do
    for _, child in ipairs(RECORDS[part.tag] and self.types.is_own(part) and self.info:children(part) or {}) do
      local line = type_readers.is_field(child) and self.text:line(self.info.files[child.file] or "", child.line)
      if line and line:find("%f[%w_]mutable") then return true end
    end
  end
  return false
end

---Whether nothing can be changed through a const variable. A pointer may be all that leads to what can.
---@param type kiln.DebugEntry not an array
---@return boolean
function Lister:stays_const(type)
  if ADDRESSES[type.tag] then return (select(2, self.types:of(type))) end
  local name = RECORDS[type.tag] and self:name(type) or ""
  local is_owner = name:find("^std::unique_ptr<") or name:find("^std::shared_ptr<")
  for _, child in ipairs(is_owner and self.info:children(type) or {}) do
    if child.tag == TAG.TEMPLATE_TYPE then return (select(2, self.types:of(child))) end
  end
  return not self:has_mutable(type)
end

---@param symbol string
---@return boolean whether it belongs to the standard library or to Kiln
function M.is_runtimes(symbol)
  return (symbol:find("^_Z%u*St") or symbol:find("^_Z%u*%d+__") or symbol:find("^_Z%u*4kiln")) ~= nil
end

---@param entry kiln.DebugEntry with the variable's location
---@param symbol kiln.object.Symbol
---@param section kiln.object.Section
---@param has_guard boolean it is a function's, which initialises it at its first call
---@return kiln.Variable?
function Lister:variable(entry, symbol, section, has_guard)
  local declared = entry
  while not declared.name and declared.origin do declared = assert(self.info:at(declared.origin)) end
  local type, is_const = self.types:of(entry.type and entry or declared)
  if not type or (declared.name or ""):find("^kiln_glue_") then return nil end
  local file, is_own = self.info.files[declared.file] or "", self.types.is_own(entry) or self.types.is_own(declared)
  if not is_own and (M.is_runtimes(symbol.name) or file:find("/<kiln>", 1, true)) then return nil end
  local item = type
  while item.tag == TAG.ARRAY do
    is_const = is_const or select(2, self.types:of(item))
    item = assert(self.types:of(item))
  end
  local name, owner, is_template = self:name(declared), function_of(symbol.name)
  local label = owner and owner .. "." .. name or name -- finds it in another version
  if is_template or not declared.name then label = symbol.name end
  local variable = {
    name = name, symbol = label, mangled = symbol.name, size = symbol.size, is_static = not symbol.is_global,
    align = section.align, type = self:describe(type),
    is_const = not section.is_writable or is_const and self:stays_const(item) or nil,
  }
  -- A number that each instance of a template draws, as the type of a component does, is state even if it is const.
  local line = has_guard and variable.type.kind == "int" and self.text:line(file, declared.line)
  if line and (line:find("++", 1, true) or is_template) then
    variable.initialiser, variable.is_const = line, nil
  end
  if not section.is_writable then return variable end
  variable.is_object, variable.aims = self:is_object(type) or nil, self:aims(type)
  self:add_contents(variable, item)
  if variable.is_const then return variable end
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
    if class and class.is_virtual and defined[table_symbol(entry)] then class.table = table_symbol(entry) end
    local is_open = entry.tag == TAG.NAMESPACE and entry.name ~= "std" and not (entry.name or ""):find("^__")
    if class and RECORDS[entry.tag] or is_open then self:add_classes(entry, defined) end
  end
end

---@param variable kiln.Variable
---@param section kiln.object.Section
---@param guard kiln.object.Symbol? that says whether its function has initialised it
function Lister:add(variable, section, guard)
  self.variables[section] = variable
  table.insert(self.inventory.variables, variable)
  if guard and variable.initialiser then
    local copy, place = list.copy(variable), self.object.sections[guard.section]
    copy.symbol, copy.mangled, copy.size, copy.align = variable.symbol .. " guard", guard.name, guard.size, place.align
    copy.type = types.int("guard", guard.size, false)
    self:add(copy, place)
  elseif guard then
    variable.guard, variable.obstacle = guard.name, "is a function's own, and was initialised by the old code"
  end
end

---@param inventory kiln.Inventory which gains the unit's variables and classes
---@param object kiln.object.File
---@param reader kiln.cxx.Types
---@param text kiln.cxx.Text
---@return kiln.cxx.Lister
---@return boolean has_state
function M.fill(inventory, object, reader, text)
  local lister = setmetatable({
    info = reader.info, types = reader, inventory = inventory, object = object, text = text, described = {},
    records = {}, variables = {},
  }, Lister)
  local defined, unlisted, has_state = {}, {}, false
  inventory.classes = {}
  for _, symbol in ipairs(object.symbols) do
    if symbol.is_defined and symbol.kind == "data" then
      defined[symbol.name], unlisted[symbol.section] = symbol, symbol
    end
  end
  for _, place in ipairs(reader.info.addresses) do
    local symbol, section = unlisted[place.section], object.sections[place.section]
    local entry = symbol and section and reader.info:holder(place.offset)
    local is_its_own = entry and entry.tag == TAG.VARIABLE and type(entry.storage) == "string"
      and entry.storage:sub(ADDRESS_LENGTH + 1) ~= IS_THE_VALUE
    local guard = is_its_own and symbol.name:find("^_ZZ") and defined["_ZGV" .. symbol.name:sub(3)] or nil
    local variable = is_its_own and lister:variable(entry, symbol, section, guard ~= nil)
    if variable then
      lister:add(variable, section, guard)
      has_state, unlisted[place.section] = has_state or not variable.is_const, nil
    end
  end
  lister:add_classes(reader.info.root, defined)
  for _, name in ipairs(list.keys(lister.records)) do
    local class = inventory.classes[name]
    local record = lister.records[name]
    if class.is_virtual then class.classes, class.aims = lister:classes_of(record, false), lister:aims(record) end
    has_state = has_state or class.table ~= nil
  end
  return lister, has_state
end

---The variables that headers define, such as a singleton's. A program has one of each, so the module must use the
---host's, an import's or a library's if there is one.
---@param listings kiln.cxx.Lister[]
---@return table<string, true>? symbols nil if there are none
function M.inline_variables(listings)
  local found, c_library = {}, nil
  for _, listing in ipairs(listings) do
    for _, symbol in ipairs(listing.object.symbols) do
      local name, section = symbol.name, symbol.is_weak and listing.object.sections[symbol.section]
      local is_variable = symbol.kind == "data" and section and section.is_writable and name:find("^[%w_]+$")
      if is_variable and not M.is_runtimes(name) then
        c_library = c_library or assert(require("kiln.core.library").open(require("kiln.target").MATH_LIBRARY))
        found[name] = not c_library:symbol(name) or nil
      end
    end
  end
  return next(found) and found
end

return M
