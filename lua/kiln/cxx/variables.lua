-- Binds a C++ unit's variables, constants and enums. A value that the debugging data holds goes straight into the
-- interface, and any other gets a line of C++.
local forms = require "kiln.object.dwarf_forms"
local names = require "kiln.cxx.names"
local type_readers = require "kiln.cxx.types"

local M = {}

local TAG, RECORDS, quote = forms.TAG, type_readers.RECORDS, names.quote
local BOOLEAN, FLOAT = 2, 4
local FLOAT_FORMATS = { [4] = "<f", [8] = "<d" } -- by size

---@param reading kiln.cxx.Reading
---@param name string
---@param entry kiln.DebugEntry that has a value
---@param type kiln.DebugEntry?
---@return boolean is_added
local function add_constant(reading, name, entry, type)
  local value = entry.value
  if not (type and (type.tag == TAG.BASE_TYPE or type.tag == TAG.ENUM)) then return false end
  if type.encoding == FLOAT then
    local bytes = math.type(value) and string.pack("<i8", value):sub(1, type.size) or value
    local format = FLOAT_FORMATS[#bytes]
    value = format and string.unpack(format, bytes)
  elseif not math.type(value) then
    return false
  elseif type.encoding == BOOLEAN then
    return false -- a constant cannot be false, so it is read as a variable
  end
  if math.type(value) == "integer" and value < 0 and not reading.types:number(type).signed then
    reading.interface.unsigned[name] = true
  end
  reading.interface.constants[name] = reading.interface.constants[name] or value
  return value ~= nil
end

---@param reading kiln.cxx.Reading
---@param entry kiln.DebugEntry
function M.add(reading, entry)
  local qualified, type, is_const = reading.types:name(entry), reading.types:of(entry)
  local name = qualified and names.readable(qualified)
  if not (name and qualified) or reading.taken[name] or reading.interface.items[name] or name:find("^kiln_glue_") then
    return
  end
  if entry.value and add_constant(reading, name, entry, type) then return end
  local symbol = reading.symbols[entry.symbol or (reading.definitions[entry.offset] or {}).symbol or name]
  local is_visible = symbol or (entry.value or not entry.is_declaration and not entry.is_external) and is_const
  local may_be_inline = RECORDS[entry.parent.tag] and reading.types:is_c(entry) -- its address is null if it is not
  if not (is_visible or may_be_inline) or symbol and symbol.is_thread_local then return end
  reading.taken[name] = true
  local spelled = "::" .. names.without_anonymous(qualified)
  if entry.value and type and type.tag == TAG.BASE_TYPE then
    reading:line(name, "{ static const auto value = %s; kiln_::define_address(%s, &value, %d); }", spelled, quote(name),
      reading:note({ type = reading.types:describe(entry), const = true }))
  elseif reading.types:is_c(entry) then
    local definition = reading.definitions[entry.offset] -- which may give an array its length
    local described, const = reading.types:describe(definition and definition.type and definition or entry)
    local note = reading:note({ type = described, const = const or nil })
    local line = reading:line(name, "kiln_::define_address(%s, &%s, %d);", quote(name), spelled, note)
    line.alone = symbol and ("{ extern char kiln_%d __asm__(%s); kiln_::define_address(%s, &kiln_%d, %d); }"):format(
      #reading.lines, quote(symbol.name), quote(name), #reading.lines, note)
  else
    reading:reach(type)
    reading:line(name, "kiln_::define_variable(%s, +[] { return &%s; });", quote(name), spelled)
  end
end

---clang does not describe a constant that nothing uses.
---@param reading kiln.cxx.Reading
---@param name string
function M.add_unlisted_constant(reading, name)
  if reading.taken[name] or reading.interface.constants[name] or reading.interface.items[name] then return end
  reading.taken[name] = true
  reading:line(nil, "kiln_::define_constant<decltype(::%s)>(%s, []() -> decltype(::%s) { return ::%s; });", name,
    quote(name), name, name)
end

---@param reading kiln.cxx.Reading
---@param entry kiln.DebugEntry
function M.add_enum(reading, entry)
  local scope = entry.parent == reading.info.root and "" or reading.types:name(entry.parent)
  local name = reading.types:name(entry)
  if name and not reading.interface.named[name] then reading.interface.named[name] = reading.types:number(entry) end
  for _, enumerator in ipairs(scope and reading.info:children(entry) or {}) do
    local plain = not entry.is_scoped and (scope == "" and enumerator.name or scope .. "::" .. enumerator.name)
    if plain then add_constant(reading, names.readable(plain), enumerator, entry) end
    if name then add_constant(reading, names.readable(name .. "::" .. enumerator.name), enumerator, entry) end
  end
end

return M
