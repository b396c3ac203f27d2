-- Reads 64-bit little-endian ELF files, for any processor, and changes their symbols. A damaged one raises.
local M = {}

local SECTION, SYMBOL = "<I4I4I8I8I8I8I4I4I8I8", "<I4BBI2I8I8"
local SECTION_SIZE, SYMBOL_SIZE = string.packsize(SECTION), string.packsize(SYMBOL)
local SYMBOL_TABLE, STRING_TABLE, RELOCATIONS, DYNAMIC, NO_BITS, GROUP = 2, 3, 4, 6, 8, 17
local LOCAL, GLOBAL, WEAK, FUNCTION, INDIRECT_FUNCTION = 0, 1, 2, 2, 10
local VISIBLE, HIDDEN, FIRST_RESERVED_SECTION, SONAME = 0, 2, 0xff00, 14
local NAME_SHARING = 16 -- names may share their ends, but not so much that they dwarf the file

---@class kiln.elf.Symbol
---@field name string
---@field is_defined boolean
---@field is_global boolean
---@field name_at integer
---@field info integer
---@field other integer
---@field section integer
---@field value integer
---@field size integer

---@class kiln.elf.Object
---@field bytes string
---@field machine integer
---@field sections table[] from 0
---@field symbols kiln.elf.Symbol[] from 1, as ELF numbers them
---@field symbol_section table
local Object = {}
Object.__index = Object

---@param is_sound any
---@return any is_sound
local function check(is_sound)
  return is_sound or error("it is damaged", 0)
end

---@param bytes string
---@return table[] sections from 0, each inside the file
local function read_sections(bytes)
  if bytes:sub(1, 6) ~= "\127ELF\2\1" or #bytes < 64 then error("it is not a 64-bit little-endian ELF file", 0) end
  local sections, start, count = {}, string.unpack("<I8", bytes, 41), string.unpack("<I2", bytes, 61)
  if count == 0 and start ~= 0 then error("it has 65280 sections or more; leave out -ffunction-sections", 0) end
  check(start >= 0 and start <= #bytes - count * SECTION_SIZE)
  for index = 0, count - 1 do
    local header = start + index * SECTION_SIZE
    local name_at, kind, flags, address, offset, size, link, info, align, entry_size =
      string.unpack(SECTION, bytes, header + 1)
    check(kind == NO_BITS or offset >= 0 and size >= 0 and size <= #bytes - offset)
    sections[index] = {
      header = header, name_at = name_at, kind = kind, flags = flags, address = address, offset = offset, size = size,
      link = link, info = info, align = math.max(align, 1), entry_size = entry_size,
    }
  end
  return sections
end

---@param bytes string
---@param strings table? a section
---@param offset integer
---@return string
local function read_name(bytes, strings, offset)
  check(strings and strings.kind == STRING_TABLE and offset >= 0 and offset < strings.size)
  local start = assert(strings).offset + offset + 1
  return bytes:sub(start, check(bytes:find("\0", start, true)) - 1)
end

---@param bytes string an object file
---@return kiln.elf.Object
function M.read(bytes)
  local object = { bytes = bytes, sections = read_sections(bytes), symbols = {} }
  object.machine = string.unpack("<I2", bytes, 19)
  local section_names, room = object.sections[string.unpack("<I2", bytes, 63)], NAME_SHARING * #bytes
  for index, section in pairs(object.sections) do
    section.name = index > 0 and read_name(bytes, section_names, section.name_at) or ""
    room = check(#section.name <= room) and room - #section.name
    if section.kind == SYMBOL_TABLE then object.symbol_section = section end
    if section.kind == RELOCATIONS then check(object.sections[section.info]).relocations = section end
  end
  local listing = object.symbol_section or { size = 0 }
  check(not listing.link or (object.sections[listing.link] or {}).kind == STRING_TABLE)
  for index = 1, listing.size // SYMBOL_SIZE - 1 do
    local at, info, other, section, value, size = string.unpack(SYMBOL, bytes, listing.offset + index * SYMBOL_SIZE + 1)
    local name = read_name(bytes, object.sections[listing.link], at)
    room = check(#name <= room) and room - #name
    object.symbols[index] = {
      name = name, name_at = at, info = info, other = other, section = section, value = value, size = size,
      is_defined = section ~= 0, is_global = info >> 4 ~= LOCAL,
    }
  end
  for _, section in ipairs(object.sections) do check(section.kind ~= GROUP or object.symbols[section.info]) end
  return setmetatable(object, Object)
end

---Adds the names of its global symbols to two sets, and returns them.
---@param defined table<string, true>
---@param undefined table<string, true>
---@return table<string, true> defined
---@return table<string, true> undefined
function Object:globals(defined, undefined)
  for _, symbol in ipairs(self.symbols) do
    if symbol.is_global then (symbol.is_defined and defined or undefined)[symbol.name] = true end
  end
  return defined, undefined
end

---@param name string
---@return string? bytes the initial value of a symbol, unless it is all zeros that take no room
function Object:data(name)
  for _, symbol in ipairs(self.symbols) do
    local section = symbol.name == name and symbol.is_defined and self.sections[symbol.section]
    if section and section.kind ~= NO_BITS then
      return self.bytes:sub(section.offset + symbol.value + 1, section.offset + symbol.value + symbol.size)
    end
  end
  return nil
end

---@param section table
---@return string bytes none for one that is all zeros and takes no room
function Object:contents(section)
  if section.kind == NO_BITS then return "" end
  section.contents = section.contents or self.bytes:sub(section.offset + 1, section.offset + section.size)
  return section.contents
end

---Iterates over a section's relocations.
---@param section table
---@return fun(): integer?, integer, kiln.elf.Symbol, integer each offset, type, symbol and addend
function Object:relocations(section)
  local entries, at = section.relocations and self:contents(section.relocations) or "", 1
  return function()
    while at <= #entries do
      local offset, kind, symbol, addend
      offset, kind, symbol, addend, at = string.unpack("<I8I4I4i8", entries, at)
      if self.symbols[symbol] then return offset, kind, self.symbols[symbol], addend end
    end
    return nil, 0, self.symbols[1], 0
  end
end

---@param address integer in a shared library
---@return table? section
function Object:section_at(address)
  for _, section in ipairs(self.sections) do
    local inside = address - section.address
    if section.address > 0 and section.kind ~= NO_BITS and inside >= 0 and inside < section.size then return section end
  end
  return nil
end

---@param address integer in a shared library
---@param size integer
---@return string
function Object:bytes_at(address, size)
  local section = self:section_at(address)
  local start = section and section.offset + address - section.address
  return start and self.bytes:sub(start + 1, start + size) or ""
end

---Names by which the linker merges an object's sections with those of others: global symbols that it defines, and
---the signatures of its groups.
---@return table<kiln.elf.Symbol, true>
function Object:shared_symbols()
  local found = {}
  for _, symbol in ipairs(self.symbols) do found[symbol] = symbol.is_global and symbol.is_defined or nil end
  for _, section in ipairs(self.sections) do
    if section.kind == GROUP then found[self.symbols[section.info]] = true end
  end
  return found
end

---Puts new contents for a section at the end of the file.
---@param bytes string
---@param section table
---@param contents string
---@return string
local function replace_section(bytes, section, contents)
  local padding = ("\0"):rep(-#bytes % 8)
  local place = string.pack("<I8I8", #bytes + #padding, #contents)
  return bytes:sub(1, section.header + 24) .. place .. bytes:sub(section.header + 41) .. padding .. contents
end

---A copy with more symbols, each at the start of a section and hidden outside the library.
---@param symbols { name: string, section: integer }[]
---@return string
function Object:with_symbols(symbols)
  local strings = self.sections[self.symbol_section.link]
  local names, entries, length = { self:contents(strings) }, { self:contents(self.symbol_section) }, strings.size
  for index, symbol in ipairs(symbols) do
    entries[index + 1] = string.pack(SYMBOL, length, GLOBAL << 4, HIDDEN, symbol.section, 0, 0)
    names[index + 1], length = symbol.name .. "\0", length + #symbol.name + 1
  end
  local bytes = replace_section(self.bytes, self.symbol_section, table.concat(entries))
  return replace_section(bytes, strings, table.concat(names))
end

---A copy in which what the object defines is hidden under a prefix. Public names are weak aliases, which nothing
---inside refers to, so a clash between them can never change what the code does.
---@param prefix string
---@param targets table<string, string> new names for undefined symbols
---@param aliases table<string, string> public names by original name; only those of functions leave a library
---@return string
function Object:renamed(prefix, targets, aliases)
  if not self.symbol_section then return self.bytes end
  local strings = self.sections[self.symbol_section.link]
  local names, length = { self.bytes:sub(strings.offset + 1, strings.offset + strings.size) }, strings.size
  local function add_name(name)
    names[#names + 1], length = name .. "\0", length + #name + 1
    return length - #name - 1
  end
  local entries, added, shared = { ("\0"):rep(SYMBOL_SIZE) }, {}, self:shared_symbols()
  for index, symbol in ipairs(self.symbols) do
    local is_own = symbol.is_global and symbol.is_defined
    local name = shared[symbol] and prefix .. symbol.name or symbol.is_global and targets[symbol.name]
    local other = is_own and symbol.other & ~3 | HIDDEN or symbol.other
    entries[index + 1] =
      string.pack(SYMBOL, name and add_name(name) or symbol.name_at, symbol.info, other, symbol.section,
        symbol.value, symbol.size)
    if is_own and aliases[symbol.name] and symbol.section < FIRST_RESERVED_SECTION then
      local kind = symbol.info & 15
      local visibility = (kind == FUNCTION or kind == INDIRECT_FUNCTION) and VISIBLE or HIDDEN
      added[#added + 1] =
        string.pack(SYMBOL, add_name(aliases[symbol.name]), WEAK << 4 | kind, visibility, symbol.section,
          symbol.value, symbol.size)
    end
  end
  local bytes = replace_section(self.bytes, self.symbol_section, table.concat(entries) .. table.concat(added))
  return replace_section(bytes, strings, table.concat(names))
end

---@param bytes string a shared library
---@return string? name that the dynamic linker knows it by
function M.soname(bytes)
  local sections = read_sections(bytes)
  local dynamic = { offset = 0, size = 0 }
  for _, section in ipairs(sections) do dynamic = section.kind == DYNAMIC and section or dynamic end
  for at = dynamic.offset, dynamic.offset + dynamic.size - 16, 16 do
    local tag, value = string.unpack("<I8I8", bytes, at + 1)
    if tag == SONAME then return read_name(bytes, sections[dynamic.link], value) end
  end
  return nil
end

return M
