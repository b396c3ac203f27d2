-- The types in a C++ unit's debugging data: how to spell them for the compiler, and as kiln.Type where C has them.
local forms = require "kiln.object.dwarf_forms"
local names = require "kiln.cxx.names"
local system = require "kiln.core.system"
local types = require "kiln.ctypes"

local M = {}

local TAG = forms.TAG
local BOOLEAN, FLOAT, SIGNED, SIGNED_CHAR = 2, 4, 5, 6
local PUBLIC, MAX_DEPTH, LONGEST_SIGNATURE = 1, 1000, 65536
local RECORDS = { [TAG.CLASS] = "struct ", [TAG.STRUCT] = "struct ", [TAG.UNION] = "union " }
local TRANSPARENT = { [TAG.TYPEDEF] = true, [TAG.CONST] = true, [TAG.VOLATILE] = true, [TAG.RESTRICT] = true }
local SUFFIXES = {
  [TAG.POINTER] = " *", [TAG.REFERENCE] = " &", [TAG.RVALUE_REFERENCE] = " &&", [TAG.CONST] = " const",
  [TAG.VOLATILE] = " volatile", [TAG.RESTRICT] = "",
}
local IS_ADDRESS = { [TAG.POINTER] = true, [TAG.REFERENCE] = true }
M.RECORDS = RECORDS

---@class kiln.cxx.Types
---@field info kiln.DebugInfo
---@field is_own fun(entry: kiln.DebugEntry): boolean
local Types = {}
Types.__index = Types

---@param info kiln.DebugInfo
---@param is_own fun(entry: kiln.DebugEntry): boolean
---@return kiln.cxx.Types
function M.new(info, is_own)
  return setmetatable({ info = info, is_own = is_own }, Types)
end

---@param entry kiln.DebugEntry
---@return boolean
function M.is_public(entry)
  return entry.access == PUBLIC or not entry.access and entry.parent.tag ~= TAG.CLASS
end

---Whether a record's child takes room in it, and is no base.
---@param entry kiln.DebugEntry
---@return boolean
function M.is_field(entry)
  return entry.tag == TAG.MEMBER and not entry.is_declaration
end

---DWARF's older form counts from the highest bit of the word that holds the field.
---@param member kiln.Member
---@param field kiln.DebugEntry
---@param base integer the offset of the record that declares it
function M.place_bit_field(member, field, base)
  local low = field.data_bit_offset or ((field.location or 0) + field.size) * 8 - field.bit_offset - field.bit_size
  member.offset, member.bit_offset, member.bit_size = base + low // 8, low % 8, field.bit_size
end

---The type of an entry, behind typedefs and qualifiers. An anonymous one takes the name of its typedef.
---@param entry kiln.DebugEntry
---@return kiln.DebugEntry? type nil for void
---@return boolean is_const
function Types:of(entry)
  local type, is_const = self.info:at(entry.type), false
  for _ = 1, MAX_DEPTH do
    if not type or not TRANSPARENT[type.tag] then return type, is_const end
    local inner = self.info:at(type.type)
    if inner and type.tag == TAG.TYPEDEF then inner.typedef = inner.typedef or type end
    is_const = is_const or type.tag == TAG.CONST
    type = inner
  end
  return forms.refuse("a type has more typedefs than the limit of " .. MAX_DEPTH), false
end

---@param entry kiln.DebugEntry
---@return string? name with its namespaces and classes; nil for one that has none, or is inside a function
function Types:name(entry)
  if not entry.name and entry.typedef then return self:name(entry.typedef) end
  local declared = entry.origin and self.info:at(entry.origin) or entry
  local name, scope = declared.name or entry.name, declared.parent
  while scope and scope.tag == TAG.NAMESPACE and not scope.name do scope = scope.parent end
  if not name or not scope or scope == self.info.root then return name end
  local outer = (scope.tag == TAG.NAMESPACE or RECORDS[scope.tag] or scope.tag == TAG.ENUM) and self:name(scope)
  return outer and outer .. "::" .. name or nil
end

---@param entry kiln.DebugEntry a function or a function's type
---@return kiln.DebugEntry[] parameters
---@return kiln.DebugEntry? this
---@return boolean is_variadic
function Types:parameters(entry)
  local parameters, this, is_variadic = {}, nil, false
  for _, child in ipairs(self.info:children(entry)) do
    for _, item in ipairs(child.tag == TAG.PARAMETER_PACK and self.info:children(child) or { child }) do
      if item.tag == TAG.PARAMETER and item.is_artificial then
        this = this or item
      elseif item.tag == TAG.PARAMETER then
        parameters[#parameters + 1] = item
      end
    end
    is_variadic = is_variadic or child.tag == TAG.MORE_PARAMETERS
  end
  return parameters, this, is_variadic
end

---@param array kiln.DebugEntry
---@return (integer|false)[] innermost first
function Types:bounds(array)
  local bounds = {}
  for _, range in ipairs(self.info:children(array)) do
    local count = range.count or math.type(range.upper_bound) and range.upper_bound + 1
    table.insert(bounds, 1, math.type(count) and count or false)
  end
  return bounds
end

---C++ for the type of an entry, to which any suffix can be added.
---@param entry kiln.DebugEntry
---@return string? nil if it cannot be named
function Types:spell(entry)
  local type = self.info:at(entry.type)
  if not type then return "void" end
  self:of(entry)
  local inner = (SUFFIXES[type.tag] or type.tag == TAG.TYPEDEF or type.tag == TAG.ARRAY) and self:spell(type) or nil
  if SUFFIXES[type.tag] then return inner and inner .. SUFFIXES[type.tag] or nil end
  if type.tag == TAG.TYPEDEF and inner then return inner end
  if type.tag == TAG.BASE_TYPE or type.tag == TAG.UNSPECIFIED_TYPE then
    return type.name ~= "auto" and type.name ~= "decltype(auto)" and type.name or nil
  elseif type.tag == TAG.ARRAY then
    for _, count in ipairs(self:bounds(type)) do
      inner = inner and count and not type.is_vector and ("kiln_::array_of<%s, %d>"):format(inner, count) or nil
    end
    return inner
  elseif type.tag == TAG.FUNCTION_TYPE then
    local parameters, _, is_variadic = self:parameters(type)
    local list = self:spell_all({ type, table.unpack(parameters) })
    local signature = list and table.concat(list, ", ")
    if signature and #signature > LONGEST_SIGNATURE then -- those that hold each other can double at each step
      forms.refuse(("a function's type, written out, passes the limit of %d bytes"):format(LONGEST_SIGNATURE))
    end
    return signature and ("kiln_::%sfunction_of<%s>"):format(is_variadic and "variadic_" or "", signature)
  end
  local name = self:name(type)
  return name and "::" .. names.without_anonymous(name)
end

---@param entries kiln.DebugEntry[]
---@return string[]? nil if any cannot be named
function Types:spell_all(entries)
  local list = {}
  for index, entry in ipairs(entries) do
    list[index] = self:spell(entry)
    if not list[index] then return nil end
  end
  return list
end

---Whether a record declares only what a struct of C's could. The methods of another library's do not count.
---@param record kiln.DebugEntry
---@return boolean
function Types:declares_only_data(record)
  local is_own = self.is_own(record)
  if (self:name(record) or ""):find("^std::") then return false end
  for _, child in ipairs(self.info:children(record)) do
    local is_method = child.tag == TAG.FUNCTION and (is_own and not child.is_artificial or child.virtuality)
    if is_method or child.tag == TAG.INHERITANCE or M.is_field(child) and not M.is_public(child) then return false end
  end
  return true
end

---Whether C has the type of an entry.
---@param entry kiln.DebugEntry
---@return boolean
function Types:is_c(entry)
  local type = self:of(entry)
  if not type then return true end
  if RECORDS[type.tag] then return self:is_plain(type) end
  if type.tag == TAG.ARRAY then return not type.is_vector and self:is_c(type) end
  if type.tag ~= TAG.POINTER then return type.tag == TAG.BASE_TYPE or type.tag == TAG.ENUM end
  local target = self:of(type)
  if not (target and RECORDS[target.tag]) then return self:is_c(type) end
  if target.is_plain ~= nil then return target.is_plain end
  return target.is_declaration ~= nil or self:is_plain(target)
end

---@param record kiln.DebugEntry
---@return boolean
function Types:is_plain(record)
  if record.is_plain == nil then
    record.is_plain = not record.is_declaration and self:declares_only_data(record) -- as a pointer back to it sees it
    for _, child in ipairs(record.is_plain and self.info:children(record) or {}) do
      if M.is_field(child) and not self:is_c(child) then record.is_plain = false end
    end
  end
  return record.is_plain
end

---@param type kiln.DebugEntry a base type or an enum
---@return kiln.Type
function Types:number(type)
  local base = type.tag == TAG.ENUM and self:of(type) or type
  local name, size = names.readable(self:name(type) or "enum"), type.size or base.size or 4
  if base.encoding == BOOLEAN then return types.bool end
  if base.encoding == FLOAT then return types.basic(name) end
  if size > 8 or name:find("complex") then return types.opaque(name) end
  return types.int(name, size, base.encoding == SIGNED or base.encoding == SIGNED_CHAR or not base.encoding)
end

---The type of an entry, which `is_c` has passed.
---@param entry kiln.DebugEntry
---@return kiln.Type
---@return boolean is_const
function Types:describe(entry)
  local type, is_const = self:of(entry)
  if not type then return types.void, is_const end
  if RECORDS[type.tag] then return self:layout(type), is_const end
  if type.tag == TAG.POINTER then return types.pointer(self:describe(type)), is_const end
  if type.tag ~= TAG.ARRAY then return self:number(type), is_const end
  local array, has_const_items = self:describe(type)
  for _, count in ipairs(self:bounds(type)) do array = types.array(array, count or nil) end
  return array, is_const or has_const_items
end

---Calls `visit` for each field and base that a record holds, at any depth, and for the record itself.
---@param record kiln.DebugEntry
---@param visit fun(entry: kiln.DebugEntry, type: kiln.DebugEntry?)
---@param seen table<kiln.DebugEntry, true>
function Types:walk(record, visit, seen)
  if seen[record] then return end
  seen[record] = true
  for _, child in ipairs(self.info:children(record)) do
    if M.is_field(child) or child.tag == TAG.INHERITANCE or child.virtuality and not child.is_artificial then
      local type = self:of(child)
      while type and type.tag == TAG.ARRAY do type = self:of(type) end
      visit(child, type)
      if type and RECORDS[type.tag] and child.tag ~= TAG.FUNCTION then self:walk(type, visit, seen) end
    end
  end
end

---What tells a class from another of its name, and what its members make of it. Two units may describe another
---library's classes in different detail, so only their names count.
---@param record kiln.DebugEntry
---@return string signature
---@return integer align
---@return boolean has_addresses
function Types:summarise(record)
  local words, align, has_addresses = { record.size }, record.align or 1, false
  self:walk(record, function(entry, type)
    local is_address = type and IS_ADDRESS[type.tag] and entry.tag == TAG.MEMBER
    local is_text = is_address and (self:name(entry.parent) or ""):find("basic_string<.*_Alloc_hider$")
    if is_address and not (entry.is_artificial or is_text) then has_addresses = true end
    local natural_align = type and type.tag == TAG.BASE_TYPE and type.size or 1
    if is_address then natural_align = 8 end
    align = math.max(align, entry.align or natural_align)
    if type and type.tag == TAG.ENUM then align = math.max(align, type.size or 4) end
    if self.is_own(entry.parent) then
      local place = math.type(entry.location) and entry.location
      words[#words + 1] = ("%s %s %s %s"):format(entry.name, place, entry.bit_size, self:spell(entry))
      for _, parameter in ipairs(entry.tag == TAG.FUNCTION and self.info:children(entry) or {}) do
        words[#words + 1] = self:spell(parameter)
      end
    end
  end, {})
  return system.hash(table.concat(words, "\n")), math.min(align, record.size & -record.size), has_addresses
end

---Whether the module's own code gives a record a pointer or a reference to a class, itself or in a container.
---@param record kiln.DebugEntry
---@param seen table<kiln.DebugEntry, true>
---@return boolean
function Types:points_at_classes(record, seen)
  local found = false
  self:walk(record, function(entry, type)
    local target = type and IS_ADDRESS[type.tag] and entry.tag == TAG.MEMBER and self:of(type)
    if found or not (target and RECORDS[target.tag]) then return end
    found = self.is_own(entry.parent) or self:points_at_classes(target, seen)
  end, seen)
  return found
end

---Whether a record has a field that could go on referring to what a parameter refers to, and that is converted from
---a Lua value: a string, a container or a number.
---@param record kiln.DebugEntry
---@param parameter kiln.DebugEntry
---@return boolean
function Types:may_hold(record, parameter)
  local address = self:of(parameter)
  local given = address and IS_ADDRESS[address.tag] and self:of(address)
  if not (address and given) then return false end
  local name = self:name(given) or ""
  if not (name:find("^std::") or given.tag == TAG.BASE_TYPE and address.tag == TAG.REFERENCE) then return false end
  local is_text, found = name:find("^[%w_:]*basic_string<"), false
  self:walk(record, function(entry, type)
    if found or not (type and entry.tag == TAG.MEMBER and self.is_own(entry.parent)) then return end
    local target, is_const = self:of(type)
    local is_view = (self:name(type) or ""):find("^std::[%w_:]*basic_string_view<") or (type.name or ""):find("^span<")
    local points_at_items = target and is_const and name:find("^std::") and (is_text or target.name ~= "char")
    local points_at_it = IS_ADDRESS[type.tag] and target and (self:name(target) == name or points_at_items)
    if is_view or points_at_it then found = true end
  end, {})
  return found
end

---Lists the public fields that C could have. One of a base is left out if the record hides it.
---@param record kiln.DebugEntry
---@param base integer its offset
---@param members kiln.Member[]
---@param taken table<string, true>
function Types:add_fields(record, base, members, taken)
  local children, own = self.info:children(record), {}
  for _, child in ipairs(children) do
    if child.name and not taken[child.name] then own[child.name], taken[child.name] = true, true end
  end
  for _, child in ipairs(children) do
    local offset, is_open = child.location or 0, M.is_public(child) and not child.is_artificial
    local is_part = is_open and math.type(offset) and (M.is_field(child) or child.tag == TAG.INHERITANCE)
    if is_part and not child.name then
      self:add_fields(assert(self:of(child)), base + offset, members, taken)
    elseif is_part and own[child.name] and self:is_c(child) then
      local type, is_const = self:describe(child)
      local member = { name = child.name, type = type, offset = base + offset, const = is_const or nil }
      if child.bit_size then M.place_bit_field(member, child, base) end
      table.insert(members, member)
    end
  end
end

---A record as C sees it. A plain one matches C's of the same name.
---@param record kiln.DebugEntry
---@return kiln.Type
function Types:layout(record)
  if record.layout then return record.layout end
  local name = names.readable(self:name(record) or "<anonymous>")
  local layout = (names.known_record(name) or types.record(name)) --[[@as kiln.cxx.Type]]
  record.layout, layout.id = layout, (record.name or not record.typedef) and RECORDS[record.tag] .. name or name
  if record.is_declaration or not record.size then return layout end
  local signature, align, has_addresses = self:summarise(record)
  if not self:is_plain(record) then layout.id = ("%s#%s"):format(name, signature) end
  layout.size, layout.align, layout.has_addresses, layout.members = record.size, math.max(align, 1), has_addresses, {}
  layout.points_at_classes = has_addresses and self:points_at_classes(record, {}) or nil
  self:add_fields(record, 0, layout.members, {})
  return layout
end

return M
