-- Copies of a COFF object with other names for its symbols. Symbols and sections keep their numbers, and new ones go
-- after them. COFF cannot hide a symbol, and GNU ld finds no weak one from another object. So a public name is a jump
-- in a shared section, of which the linker keeps one, and only what a directive names leaves a library.
local coff = require "kiln.object.pe.coff"
local files = require "kiln.object.file"
local list = require "kiln.util.list"

local M = {}

local SECTION_SIZE, RELOCATION_SIZE = coff.SECTION:packsize(), coff.RELOCATION:packsize()
local ADDRESS_FIELDS = { 20, 24, 28 } -- in a section's header: where its bytes, relocations and lines are
local MOST_PLAIN_SECTIONS, LAST_SECTION_NAME = 32767, 9999999
local ANY_COPY, NO_SEARCH = 2, 1
local JUMP, JUMP_FLAGS = "\xe9\0\0\0\0", coff.CODE | coff.READABLE | coff.EXECUTABLE | coff.SHARED | 4 << 20
local DEFAULT = "^%.weak%.([^.]+)%.(.*)" -- the name of what a weak symbol is if nothing else defines it
local DROPPED = ".debug$T" -- the name of a section that linkers leave out
local DIRECTIVE_FLAGS = coff.NOT_LINKED | 1 << 20

---@class kiln.coff.Copy
---@field object kiln.coff.Object
---@field edits { [1]: integer, [2]: string }[] to the object's own bytes
---@field names { size: integer, [integer]: string }
---@field sections { field: string, flags: integer, bytes: string, relocations: string }[] new ones
---@field records string[] of new symbols
local Copy = {}
Copy.__index = Copy

---@param object kiln.coff.Object
---@return kiln.coff.Copy
local function begin(object)
  local tables = object.tables
  local names = { tables.bytes:sub(tables.names_at + 5, tables.names_at + tables.names_size) }
  names.size = math.max(tables.names_size, 4)
  return setmetatable({ object = object, edits = {}, names = names, sections = {}, records = {} }, Copy)
end

---@param name string
---@return string field
function Copy:section_field(name)
  if #name <= 8 then return ("c8"):pack(name) end
  local offset = string.unpack("<I4", coff.name_field(name, self.names), 5)
  if offset > LAST_SECTION_NAME then error("its sections have too many long names; split its source", 0) end
  return ("c8"):pack("/" .. offset)
end

---@param symbol kiln.object.Symbol
---@param start string the new first bytes of its record
function Copy:edit_symbol(symbol, start)
  local tables = self.object.tables
  table.insert(self.edits, { tables.symbols_at + symbol.number * tables.symbol_format:packsize(), start })
end

---@param symbol kiln.coff.NewSymbol
---@param extra string? a record to follow it
---@return integer number
function Copy:add_symbol(symbol, extra)
  local tables, records = self.object.tables, self.records
  local format, number = tables.symbol_format, tables.symbol_count + #records
  local section = tables.is_big and symbol.section or symbol.section & 0xffff
  records[#records + 1] = format:pack(coff.name_field(symbol.name, self.names), 0, section, symbol.type or 0,
    symbol.class, extra and 1 or 0)
  records[#records + 1] = extra and ("c" .. format:packsize()):pack(extra)
  return number
end

---@param name string
---@param flags integer
---@param bytes string
---@param relocations string
---@return integer number
function Copy:add_section(name, flags, bytes, relocations)
  local field = self:section_field(name)
  table.insert(self.sections, { field = field, flags = flags, bytes = bytes, relocations = relocations })
  local number = self.object.tables.section_count + #self.sections
  if number > MOST_PLAIN_SECTIONS and not self.object.tables.is_big then
    error("it has too many sections; compile it with -Wa,-mbig-obj", 0)
  end
  local choice = flags & coff.SHARED ~= 0 and ANY_COPY or 0
  self:add_symbol({ name = name, section = number, class = coff.STATIC },
    string.pack("<I4I2xxxxxxxxB", #bytes, #relocations // RELOCATION_SIZE, choice))
  return number
end

---New headers push everything after them along.
---@return string
function Copy:finish()
  local tables, shift = self.object.tables, #self.sections * SECTION_SIZE
  local record_size, headers, bodies = tables.symbol_format:packsize(), {}, {}
  for _, section in ipairs(self.object.sections) do
    for _, field in ipairs(ADDRESS_FIELDS) do
      local offset = string.unpack("<I4", tables.bytes, section.header + field + 1)
      files.check(offset <= #tables.bytes)
      if offset > 0 then table.insert(self.edits, { section.header + field, string.pack("<I4", offset + shift) }) end
    end
  end
  local kept = tables.names_at + tables.names_size == #tables.bytes and tables.symbols_at or #tables.bytes
  local at = kept + shift
  for index, section in ipairs(self.sections) do
    local count = #section.relocations // RELOCATION_SIZE
    local after = count > 0 and at + #section.bytes or 0
    headers[index] = coff.SECTION:pack(section.field, 0, 0, #section.bytes, at, after, 0, count, 0, section.flags)
    bodies[index] = section.bytes .. section.relocations
    at = at + #bodies[index]
  end
  local section_count = tables.section_count + #self.sections
  local places = string.pack("<I4I4", at, tables.symbol_count + #self.records)
  list.append(self.edits, tables.is_big and { { 44, string.pack("<I4", section_count) .. places } }
    or { { 2, string.pack("<I2", section_count) }, { 8, places } })
  local bytes = files.overwritten(tables.bytes, self.edits)
  local headers_end = tables.sections_at + tables.section_count * SECTION_SIZE
  return table.concat({
    bytes:sub(1, headers_end), table.concat(headers), bytes:sub(headers_end + 1, kept), table.concat(bodies),
    bytes:sub(tables.symbols_at + 1, tables.symbols_at + tables.symbol_count * record_size), table.concat(self.records),
    string.pack("<I4", self.names.size), table.concat(self.names),
  })
end

---gcc's word for an address, and a weak symbol's default, are named after their symbols, and must go on being so.
---@param object kiln.coff.Object
---@param prefix string
---@param resolved table<string, string>
---@return table<string, string> new names by old
local function new_names(object, prefix, resolved)
  local names = {}
  for _, symbol in ipairs(object.symbols) do
    local name, imported = symbol.name, resolved[symbol.name:match("^__imp_(.*)")]
    if symbol.class == coff.EXTERNAL or symbol.class == coff.WEAK then
      local elsewhere = resolved[name] or imported and "__imp_" .. imported or name
      names[name] = symbol.is_defined and prefix .. name or elsewhere
    end
  end
  for name in pairs(names) do
    local pointee = name:match("^%.refptr%.(.*)")
    if pointee then names[name] = ".refptr." .. (names[pointee] or pointee) end
    local weak, rest = name:match(DEFAULT)
    if weak then names[name] = (".weak.%s.%s%s"):format(names[weak] or weak, prefix, rest) end
  end
  return names
end

---GNU ld tells shared sections apart by what follows the $ in their names.
---@param copy kiln.coff.Copy
---@param prefix string
---@param names table<string, string>
---@return table<integer, string> new names by number
local function rename_sections(copy, prefix, names)
  local renamed = {}
  for number, section in ipairs(copy.object.sections) do
    local kind, key = section.name:match("^(.-%$)(.+)")
    if kind and section.flags & coff.SHARED ~= 0 and (names[key] or prefix .. key) ~= key then
      renamed[number] = kind .. (names[key] or prefix .. key)
      table.insert(copy.edits, { section.header, copy:section_field(renamed[number]) })
    end
  end
  return renamed
end

---Drops the object's own directives, since GNU ld reads only one section of them, and returns those that still apply.
---@param copy kiln.coff.Copy
---@param names table<string, string>
---@return string[]
local function take_directives(copy, names)
  local kept = {}
  for _, section in ipairs(copy.object.sections) do
    local text = section.name == ".drectve" and copy.object:contents(section) or ""
    if section.name == ".drectve" then table.insert(copy.edits, { section.header, DROPPED }) end
    for option, name, rest in text:gmatch('([-/][%a-]+:)"?([^", %z]+)"?([^ %z]*)') do
      local is_about_exports = option:lower():find("^.ex")
      if not is_about_exports then table.insert(kept, (' %s"%s"%s'):format(option, names[name] or name, rest)) end
    end
  end
  return kept
end

---@param object kiln.coff.Object
---@param prefix string
---@param resolved table<string, string> new names for undefined symbols
---@param aliases table<string, string> public names by original name; only functions get them
---@param chosen table<string, kiln.object.Symbol>? the definition of each name that counts, among several objects
---@return string
function M.renamed(object, prefix, resolved, aliases, chosen)
  local copy, names = begin(object), new_names(object, prefix, resolved)
  local sections, directives = rename_sections(copy, prefix, names), take_directives(copy, names)
  for _, symbol in ipairs(object.symbols) do
    local is_named_outside = symbol.class == coff.EXTERNAL or symbol.class == coff.WEAK
    local name = is_named_outside and names[symbol.name] or symbol.kind == "section" and sections[symbol.section]
    if chosen and symbol.class == coff.WEAK and symbol.is_defined then
      local field = coff.name_field(names[symbol.name], copy.names)
      copy:edit_symbol(symbol, coff.settled_weak(object.tables, symbol, field, chosen[symbol.name] == symbol))
    elseif name and name ~= symbol.name then
      copy:edit_symbol(symbol, ("c8"):pack(coff.name_field(name, copy.names)))
    end
    local public = symbol.is_global and (object.sections[symbol.section] or {}).is_code and aliases[symbol.name]
    if public then
      local relocation = coff.RELOCATION:pack(1, symbol.number, coff.DISTANCE)
      local number = copy:add_section(".text$" .. public, JUMP_FLAGS, JUMP, relocation)
      copy:add_symbol({ name = public, section = number, type = coff.FUNCTION, class = coff.EXTERNAL })
      directives[#directives + 1] = (' -export:"%s"'):format(public)
    end
  end
  if directives[1] then copy:add_section(".drectve", DIRECTIVE_FLAGS, table.concat(directives), "") end
  return copy:finish()
end

---A weak symbol takes two records, so a new one stands in for each, and the old one becomes a private constant.
---@param object kiln.coff.Object
---@param names table<string, true>
---@return string
function M.weakened(object, names)
  local copy, successors = begin(object), {}
  for _, symbol in ipairs(object.symbols) do
    if names[symbol.name] and symbol.class == coff.EXTERNAL and not symbol.is_defined then
      local name, absolute = symbol.name, object.tables.is_big and coff.ABSOLUTE or coff.ABSOLUTE & 0xffff
      local default = copy:add_symbol({ name = ".weak." .. name .. ".", section = absolute, class = coff.EXTERNAL })
      local weak = { name = name, section = 0, type = symbol.type, class = coff.WEAK }
      successors[symbol.number] = copy:add_symbol(weak, string.pack("<I4I4", default, NO_SEARCH))
      local extras = symbol.extra and 1 or 0
      copy:edit_symbol(symbol, object.tables.symbol_format:pack("@unused", 0, absolute, 0, coff.STATIC, extras))
    end
  end
  for _, section in ipairs(object.sections) do
    for index = 0, section.relocations and section.relocations.count - 1 or -1 do
      local field = section.relocations.offset + index * RELOCATION_SIZE + 4
      local successor = successors[string.unpack("<I4", object.bytes, field + 1)]
      if successor then table.insert(copy.edits, { field, string.pack("<I4", successor) }) end
    end
  end
  return copy:finish()
end

---When GNU ld joins objects, a weak symbol keeps the number that its default had before.
---@param bytes string
---@return string
function M.with_true_defaults(bytes)
  local symbols, defaults, edits = coff.symbols(coff.tables(bytes)), {}, {}
  for _, symbol in ipairs(symbols) do
    local weak = symbol.name:match(DEFAULT)
    if weak and not (defaults[weak] and defaults[weak].section > 0) then defaults[weak] = symbol end
  end
  for _, symbol in ipairs(symbols) do
    local default = symbol.class == coff.WEAK and symbol.extra and defaults[symbol.name]
    if default then edits[#edits + 1] = { symbol.extra, string.pack("<I4", default.number) } end
  end
  return files.overwritten(bytes, edits)
end

return M
