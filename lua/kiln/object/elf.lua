-- Reads 64-bit little-endian ELF files, for any processor, and changes their symbols. A damaged one raises.
-- Only this and symbol_file.lua know ELF's layout and numbers: others use the fields that file.lua describes.
local files = require "kiln.object.file"

local M = {}

local check = files.check
local SECTION, SYMBOL = "<I4I4I8I8I8I8I4I4I8I8", "<I4BBI2I8I8"
local SECTION_SIZE, SYMBOL_SIZE, RELOCATION_SIZE = string.packsize(SECTION), string.packsize(SYMBOL), 24
local SYMBOL_TABLE, STRING_TABLE, RELOCATIONS, DYNAMIC, NO_BITS, GROUP = 2, 3, 4, 6, 8, 17
local WRITABLE, LOADED, CODE, STRINGS, IN_GROUP, THREAD_LOCAL = 0x1, 0x2, 0x4, 0x20, 0x200, 0x400
local LOCAL, GLOBAL, WEAK, FUNCTION, THREAD_DATA, INDIRECT_FUNCTION = 0, 1, 2, 2, 6, 10
local VISIBLE, HIDDEN, FIRST_RESERVED_SECTION, COMMON, SONAME = 0, 2, 0xff00, 0xfff2, 14
local CONSTRUCTORS, CONSTRUCTORS_SIZE = 25, 27
local SYMBOL_KINDS = { "data", "function", "section", "file" }
local NAME_SHARING = 16 -- names may share their ends, but not so much that they dwarf the file

---@class kiln.elf.Object: kiln.object.File
---@field symbol_section kiln.object.Section
local Object = setmetatable({}, files.File)
Object.__index = Object

---@param bytes string
---@return kiln.object.Section[] sections from 0, each inside the file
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

---@param section kiln.object.Section with its name
local function classify(section)
  local name, flags = section.name, section.flags
  section.has_code_or_data = flags & LOADED ~= 0 and name ~= ".eh_frame"
  section.is_writable = flags & WRITABLE ~= 0 and not name:find("^%.data%.rel%.ro")
  section.is_code, section.is_strings = flags & CODE ~= 0, flags & STRINGS ~= 0
  section.is_thread_local, section.is_offset_table = flags & THREAD_LOCAL ~= 0, name:find("^%.got") ~= nil
  section.is_shared, section.is_zeroed = flags & IN_GROUP ~= 0, section.kind == NO_BITS
end

---@param bytes string an object file or a shared library
---@return kiln.elf.Object
function M.read(bytes)
  local object = { bytes = bytes, sections = read_sections(bytes), symbols = {} }
  object.machine = string.unpack("<I2", bytes, 19)
  local section_names, room = object.sections[string.unpack("<I2", bytes, 63)], NAME_SHARING * #bytes
  for index, section in pairs(object.sections) do
    section.name = index > 0 and read_name(bytes, section_names, section.name_at) or ""
    room = room - #section.name
    check(room >= 0)
    classify(section)
    if section.kind == SYMBOL_TABLE then object.symbol_section = section end
    if section.kind == RELOCATIONS then
      check(section.size % RELOCATION_SIZE == 0 and object.sections[section.info]).relocations = section
    end
  end
  local listing = object.symbol_section or { size = 0 }
  check(not listing.link or (object.sections[listing.link] or {}).kind == STRING_TABLE)
  for index = 1, listing.size // SYMBOL_SIZE - 1 do
    local at, info, other, section, value, size = string.unpack(SYMBOL, bytes, listing.offset + index * SYMBOL_SIZE + 1)
    local name = read_name(bytes, object.sections[listing.link], at)
    room = room - #name
    check(room >= 0)
    object.symbols[index] = {
      name = name, name_at = at, info = info, other = other, section = section, value = value, size = size,
      is_defined = section ~= 0, is_global = info >> 4 ~= LOCAL, is_common = section == COMMON,
      kind = SYMBOL_KINDS[info & 15], is_weak = info >> 4 == WEAK, is_thread_local = info & 15 == THREAD_DATA,
    }
  end
  for _, section in ipairs(object.sections) do check(section.kind ~= GROUP or object.symbols[section.info]) end
  return setmetatable(object, Object)
end

---@param section kiln.object.Section
---@return string bytes none for one that is all zeros and takes no room
function Object:contents(section)
  if section.kind == NO_BITS then return "" end
  section.contents = section.contents or self.bytes:sub(section.offset + 1, section.offset + section.size)
  return section.contents
end

---Iterates over a section's relocations.
---@param section kiln.object.Section
---@return fun(): integer?, integer, kiln.object.Symbol, integer each offset, type, symbol and addend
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

---The words of a shared library that the dynamic linker fills in. One with no symbol counts from the library's start.
---@return table<integer, { symbol: string?, addend: integer }> by address
function Object:loaded_words()
  local words, relocations = {}, check(self.sections[0]).relocations
  local entries = relocations and self:contents(relocations) or ""
  for at = 1, #entries, RELOCATION_SIZE do
    local listing, address, _, index, addend = self.sections[relocations.link], string.unpack("<I8I4I4i8", entries, at)
    check(index == 0 or listing and listing.kind ~= NO_BITS and index < listing.size // SYMBOL_SIZE)
    local name_at = index > 0 and string.unpack(SYMBOL, self.bytes, listing.offset + index * SYMBOL_SIZE + 1)
    local symbol = name_at and read_name(self.bytes, self.sections[listing.link], name_at) or nil
    words[address] = { symbol = symbol, addend = addend }
  end
  return words
end

---A shared library with other contents.
---@param bytes table<integer, string> what to write, by address
---@param words table<integer, integer> by the address of one of `loaded_words`, the offset that it is to lead to
---@return string
function Object:edited(bytes, words)
  local edits, relocations = {}, self.sections[0].relocations or { offset = 0, size = 0 }
  for address, text in pairs(bytes) do
    local section = assert(self:section_at(address))
    edits[#edits + 1] = { section.offset + address - section.address, text }
  end
  for at = relocations.offset, relocations.offset + relocations.size - 1, RELOCATION_SIZE do
    local address, _, symbol = string.unpack("<I8I4I4", self.bytes, at + 1)
    if words[address] and symbol == 0 then edits[#edits + 1] = { at + 16, string.pack("<i8", words[address]) } end
  end
  return files.overwritten(self.bytes, edits)
end

---Names by which the linker merges an object's sections with those of others: global symbols that it defines, and
---the signatures of its groups.
---@return table<kiln.object.Symbol, true>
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
---@param section kiln.object.Section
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

---A copy that can do without some of the symbols that it needs: they are null if nothing defines them.
---@param names table<string, true>
---@return string
function Object:weakened(names)
  local entries = { ("\0"):rep(SYMBOL_SIZE) }
  for index, symbol in ipairs(self.symbols) do
    local info = names[symbol.name] and not symbol.is_defined and WEAK << 4 | symbol.info & 15 or symbol.info
    entries[index + 1] = SYMBOL:pack(symbol.name_at, info, symbol.other, symbol.section, symbol.value, symbol.size)
  end
  return replace_section(self.bytes, self.symbol_section, table.concat(entries))
end

---A copy in which what the object defines is hidden under a prefix. Public names are weak aliases, which nothing
---inside refers to, so a clash between them can never change what the code does.
---@param prefix string
---@param resolved table<string, string> new names for undefined symbols
---@param aliases table<string, string> public names by original name; only those of functions leave a library
---@return string
function Object:renamed(prefix, resolved, aliases)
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
    local name = symbol.is_global and resolved[symbol.name]
    if shared[symbol] then name = prefix .. symbol.name end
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

---@param object string
---@return string object which needs nothing
function M.mend_merged(object)
  return object
end

---@return integer address that a shared library's own count from
function M.linked_base()
  return 0
end

---@param bytes string a shared library
---@return integer how much memory it takes, with its zeroed variables
function M.extent(bytes)
  local extent = 0
  for _, section in ipairs(read_sections(bytes)) do
    local is_in_place = section.flags & (LOADED | THREAD_LOCAL) == LOADED
    if is_in_place then extent = math.max(extent, section.address + section.size) end
  end
  return extent
end

---@param bytes string a shared library
---@return fun(): integer?, integer, integer, kiln.object.Section each one's place, tag and value, and their strings
local function dynamic_entries(bytes)
  local sections = read_sections(bytes)
  local dynamic = { offset = 0, size = 0 }
  for _, section in ipairs(sections) do
    if section.kind == DYNAMIC then dynamic = section end
  end
  local at = dynamic.offset - 16
  return function()
    at = at + 16
    if at > dynamic.offset + dynamic.size - 16 then return nil, 0, 0, dynamic end
    local tag, value = string.unpack("<I8I8", bytes, at + 1)
    return at, tag, value, sections[dynamic.link]
  end
end

---@param bytes string a shared library
---@return string? name that the dynamic linker knows it by
function M.soname(bytes)
  for _, tag, value, strings in dynamic_entries(bytes) do
    if tag == SONAME then return read_name(bytes, strings, value) end
  end
  return nil
end

---Keeps the dynamic linker from running a library's constructors.
---@param bytes string a shared library
---@return string bytes
---@return integer offset of the table of their addresses, once it is loaded
---@return integer count
function M.without_constructors(bytes)
  local offset, count = 0, 0
  for at, tag, value in dynamic_entries(bytes) do
    if tag == CONSTRUCTORS then offset = value end
    if tag == CONSTRUCTORS_SIZE then
      bytes, count = files.overwritten(bytes, { { at + 8, ("\0"):rep(8) } }), value // 8
    end
  end
  return bytes, offset, count
end

---No archive stands for a shared library here.
---@return string[] names
---@return boolean has_code
function M.imported_libraries()
  return {}, true
end

---Assembly for a note of Kiln's that holds the distance to a symbol. A running program can list its notes, even if it
---exports no symbols.
---@param symbol string
---@return string
function M.note_assembly(symbol)
  return '.pushsection .note.kiln, "a", %note\n.balign 4\n.long 5, 4, 1\n.asciz "Kiln"\n.balign 4\n'
    .. (".long %s - .\n.popsection"):format(symbol)
end

---C that leaves room among an object's code.
---@param symbol string names its start
---@param size integer
---@param align integer
---@return string
function M.room_in_code(symbol, size, align)
  return ('__asm__(".pushsection .text\\n.balign %d\\n%s: .skip %d\\n.popsection");\n'):format(align, symbol, size)
end

---@param job kiln.object.Compilation
---@return boolean ok
---@return string messages
function M.compile(job)
  return job.run(require("kiln.util.list").append({}, job.flags, { "-c", job.input }), job.output)
end

---@param job kiln.object.Link
---@return boolean ok
---@return string messages
function M.link(job)
  return job.run(job.arguments, job.output)
end

return M
