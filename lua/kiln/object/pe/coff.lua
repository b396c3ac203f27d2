-- The tables that COFF objects and PE libraries share, as Microsoft's "PE Format" lays them out: the header, the
-- sections and the symbols. A damaged one raises.
local check = require("kiln.object.file").check

local M = {}

M.MACHINE = 0x8664
M.SECTION, M.RELOCATION = "<c8I4I4I4I4I4I4I2I2I4", "<I4I4I2"
---A section's flags.
M.CODE, M.DATA, M.ZEROED, M.NOT_LINKED, M.SHARED, M.MANY_RELOCATIONS = 0x20, 0x40, 0x80, 0xa00, 0x1000, 0x1000000
M.DISCARDED, M.EXECUTABLE, M.READABLE, M.WRITABLE = 0x2000000, 0x20000000, 0x40000000, 0x80000000
---A symbol's classes, its type if it is a function, and its section if it has a plain value.
M.EXTERNAL, M.STATIC, M.FILE, M.WEAK, M.FUNCTION, M.ABSOLUTE = 2, 3, 103, 105, 0x20, -1
---The types of relocation.
M.ADDRESS, M.FROM_BASE, M.DISTANCE = 1, 3, 4

local HEADER, BIG_HEADER = "<I2I2xxxxI4I4I2", "<xxxxxxI2" .. ("x"):rep(36) .. "I4I4I4"
local BIG_START, HEADER_SIZE, BIG_HEADER_SIZE = "\0\0\255\255\2\0", 20, 56
local SECTION_SIZE, FIRST_RESERVED_SECTION = M.SECTION:packsize(), 0xff00
local BASE64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
local NAME_SHARING = 16 -- names may share their ends, but not so much that they dwarf the file

---@class kiln.coff.Tables
---@field bytes string
---@field machine integer
---@field optional integer? in a library, the offset of the header that objects lack
---@field is_big boolean it has the header and the symbols that can count more sections
---@field sections_at integer
---@field section_count integer
---@field symbols_at integer
---@field symbol_count integer with the extra records that follow some
---@field symbol_format string of a record: its name, value, section, type, class, and count of extra records
---@field names_at integer the long names, which start with their length
---@field names_size integer
---@field room integer for more names to be read

---string.unpack from an offset.
---@param format string of a fixed size
---@param bytes string
---@param offset integer
---@return any ...
function M.unpack(format, bytes, offset)
  check(offset >= 0 and offset <= #bytes - format:packsize())
  return format:unpack(bytes, offset + 1)
end

---@param bytes string
---@return boolean
function M.is_object(bytes)
  return bytes:sub(1, 2) == string.pack("<I2", M.MACHINE) or bytes:sub(1, #BIG_START) == BIG_START
end

---@param bytes string
---@return kiln.coff.Tables
function M.tables(bytes)
  local self, header = { bytes = bytes, is_big = bytes:sub(1, #BIG_START) == BIG_START }, 0
  if bytes:sub(1, 2) == "MZ" then
    header = M.unpack("<I4", bytes, 0x3c) + 4
    check(bytes:sub(header - 3, header) == "PE\0\0")
    self.optional = header + HEADER_SIZE
  elseif not M.is_object(bytes) then
    error("it is not a PE or COFF file for this processor", 0)
  end
  local optional_size
  self.machine, self.section_count, self.symbols_at, self.symbol_count, optional_size =
    M.unpack(self.is_big and BIG_HEADER or HEADER, bytes, header)
  if self.machine ~= M.MACHINE then error("it is for another processor", 0) end
  self.sections_at = self.is_big and BIG_HEADER_SIZE or header + HEADER_SIZE + optional_size
  check(self.sections_at + self.section_count * SECTION_SIZE <= #bytes)
  self.symbol_format = self.is_big and "<c8I4i4I2BB" or "<c8I4I2I2BB"
  if self.symbols_at == 0 then self.symbol_count = 0 end
  self.names_at = self.symbols_at + self.symbol_count * self.symbol_format:packsize()
  self.names_size = self.symbols_at > 0 and math.max(M.unpack("<I4", bytes, self.names_at), 4) or 0
  check(self.names_at + self.names_size <= #bytes)
  self.room = NAME_SHARING * #bytes
  return self
end

---@param tables kiln.coff.Tables
---@param offset integer
---@return string
local function long_name(tables, offset)
  check(offset < tables.names_size)
  local start = tables.names_at + offset + 1
  local stop = check(tables.bytes:find("\0", start, true))
  tables.room = tables.room - (stop - start)
  check(tables.room >= 0)
  return tables.bytes:sub(start, stop - 1)
end

---A long one is given by its offset, in decimal or, if that does not fit, in base 64.
---@param tables kiln.coff.Tables
---@param field string
---@return string
local function section_name(tables, field)
  local name, offset = field:match("^[^\0]*"), 0
  if tables.names_size == 0 or not name:find("^/") then return name end
  if not name:find("^//") then return long_name(tables, tonumber(check(name:match("^/(%d+)$"))) --[[@as integer]]) end
  for digit in name:sub(3):gmatch(".") do offset = offset * 64 + check(BASE64:find(digit, 1, true)) - 1 end
  return long_name(tables, offset)
end

---@param tables kiln.coff.Tables
---@param section table
---@param at integer
---@param count integer
local function add_relocations(tables, section, at, count)
  local size = M.RELOCATION:packsize()
  if section.flags & M.MANY_RELOCATIONS ~= 0 then -- the first one holds their count, itself included
    at, count = at + size, M.unpack("<I4", tables.bytes, at) - 1
  end
  check(count <= 0 or at + count * size <= #tables.bytes)
  section.relocations = count > 0 and { offset = at, count = count } or nil
end

---@param tables kiln.coff.Tables
---@return kiln.object.Section[]
function M.sections(tables)
  local sections, bytes = {}, tables.bytes
  for index = 1, tables.section_count do
    local header = tables.sections_at + (index - 1) * SECTION_SIZE
    local field, loaded_size, address, file_size, offset, relocations, _, count, _, flags =
      M.SECTION:unpack(bytes, header + 1)
    check(offset == 0 or offset + file_size <= #bytes)
    local name, power = section_name(tables, field), flags >> 20 & 15
    local is_loaded = flags & (M.NOT_LINKED | M.DISCARDED) == 0 and name ~= ".drectve" and not name:find("^%.debug")
    local size = file_size -- which a library rounds up, and leaves at 0 for a section of zeros
    if tables.optional and (offset == 0 or loaded_size < file_size) then size = loaded_size end
    sections[index] = {
      name = name, header = header, flags = flags, offset = offset, entry_size = 0,
      size = size, align = power > 0 and 1 << power - 1 or 16,
      address = tables.optional and address or 0, is_zeroed = offset == 0, is_offset_table = false,
      has_code_or_data = is_loaded and not name:find("^%.[px]data"), is_code = flags & M.EXECUTABLE ~= 0,
      is_writable = is_loaded and flags & M.WRITABLE ~= 0, is_shared = false, is_strings = false,
      is_thread_local = (name:find("^%.tls") or name:find("$__emutls_v.", 1, true)) ~= nil,
    }
    if not tables.optional then add_relocations(tables, sections[index], relocations, count) end
  end
  return sections
end

---Each has its record's `number`, `class` and `type`, and `extra`, the offset of the record that follows if it has one.
---@param tables kiln.coff.Tables
---@return kiln.object.Symbol[] symbols as the file has them, with no sizes
---@return table<integer, kiln.object.Symbol> by_number
function M.symbols(tables)
  local symbols, by_number, number, size = {}, {}, 0, tables.symbol_format:packsize()
  while number < tables.symbol_count do
    local at = tables.symbols_at + number * size
    local field, value, section, type, class, extras = tables.symbol_format:unpack(tables.bytes, at + 1)
    check(number + extras < tables.symbol_count)
    if not tables.is_big and section >= FIRST_RESERVED_SECTION then section = section - 0x10000 end
    local zeros, offset = string.unpack("<I4I4", field)
    local symbol = {
      name = zeros == 0 and offset > 0 and long_name(tables, offset) or field:match("^[^\0]*"), value = value,
      section = section, size = 0, number = number, class = class, type = type, extra = extras > 0 and at + size or nil,
      is_defined = section ~= 0, is_global = class == M.EXTERNAL or class == M.WEAK, is_weak = class == M.WEAK,
      is_common = false, is_thread_local = false, kind = type & 0x30 == M.FUNCTION and "function" or nil,
    }
    symbols[#symbols + 1], by_number[number], number = symbol, symbol, number + 1 + extras
  end
  return symbols, by_number
end

---The field for a name, which may go to the end of the long ones.
---@param name string
---@param names { size: integer, [integer]: string }
---@return string
function M.name_field(name, names)
  if #name <= 8 then return name end
  names[#names + 1], names.size = name .. "\0", names.size + #name + 1
  return string.pack("<I4I4", 0, names.size - #name - 1)
end

---The two records that take the place of a weak definition's: a plain definition, or else a reference to another's.
---@param tables kiln.coff.Tables
---@param symbol kiln.object.Symbol
---@param field string for its name
---@param is_chosen boolean
---@return string
function M.settled_weak(tables, symbol, field, is_chosen)
  local value, section = is_chosen and symbol.value or 0, is_chosen and symbol.section or 0
  local record = tables.symbol_format:pack(field, value, section, symbol.type, M.EXTERNAL, 1)
  return record .. ("\0"):rep(#record)
end

---@alias kiln.coff.NewSymbol { name: string, section: integer, value: integer?, class: integer?, type: integer? }

---@param format string
---@param symbols kiln.coff.NewSymbol[] static unless they have a class
---@param names { size: integer, [integer]: string }
---@return string records
local function pack_symbols(format, symbols, names)
  local records, is_big = {}, format:find("i4") ~= nil
  for index, symbol in ipairs(symbols) do
    local section = is_big and symbol.section or symbol.section & 0xffff
    records[index] = format:pack(M.name_field(symbol.name, names), symbol.value or 0, section, symbol.type or 0,
      symbol.class or M.STATIC, 0)
  end
  return table.concat(records)
end

---An object with more symbols. Its tables of them go to the end of the file.
---@param tables kiln.coff.Tables
---@param symbols kiln.coff.NewSymbol[]
---@return string
function M.with_symbols(tables, symbols)
  local bytes, ending = tables.bytes, tables.names_at + tables.names_size
  local names = { bytes:sub(tables.names_at + 5, ending), size = math.max(tables.names_size, 4) }
  local records = bytes:sub(tables.symbols_at + 1, tables.names_at)
    .. pack_symbols(tables.symbol_format, symbols, names)
  local kept = ending == #bytes and tables.symbols_at or #bytes -- the old tables go, if nothing follows them
  local field = tables.is_big and 48 or 8 -- where the header has their place and their count
  return bytes:sub(1, field) .. string.pack("<I4I4", kept, tables.symbol_count + #symbols) .. bytes:sub(field + 9, kept)
    .. records .. string.pack("<I4", names.size) .. table.concat(names)
end

---A new object. A relocation is an offset, a symbol's position in `symbols` and a type.
---@param sections { name: string, flags: integer, align: integer, bytes: string, relocations: integer[][] }[]
---@param symbols kiln.coff.NewSymbol[]
---@return string
function M.write(sections, symbols)
  local headers, bodies, names = {}, {}, { size = 4 }
  local at = HEADER_SIZE + #sections * SECTION_SIZE
  for index, section in ipairs(sections) do
    local records, flags = {}, section.flags | math.floor(math.log(section.align, 2)) + 1 << 20
    if #section.relocations >= 0xffff then
      records[1], flags = M.RELOCATION:pack(#section.relocations + 1, 0, 0), flags | M.MANY_RELOCATIONS
    end
    for _, item in ipairs(section.relocations) do
      records[#records + 1] = M.RELOCATION:pack(item[1], item[2] - 1, item[3])
    end
    headers[index] = M.SECTION:pack(section.name, 0, 0, #section.bytes, section.bytes ~= "" and at or 0,
      records[1] and at + #section.bytes or 0, 0, math.min(#records, 0xffff), 0, flags)
    bodies[index] = section.bytes .. table.concat(records)
    at = at + #bodies[index]
  end
  local records = pack_symbols("<c8I4I2I2BB", symbols, names)
  return (HEADER .. "xx"):pack(M.MACHINE, #sections, at, #symbols, 0) .. table.concat(headers) .. table.concat(bodies)
    .. records .. string.pack("<I4", names.size) .. table.concat(names)
end

return M
