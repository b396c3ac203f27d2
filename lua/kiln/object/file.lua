-- An object file or a shared library, in the terms that every format's reader uses. Each reader adds fields of its
-- own, and the methods that File only declares.
local M = {}

---@class kiln.object.Section
---@field name string
---@field size integer
---@field align integer
---@field address integer in a shared library, counted from its start
---@field offset integer of its bytes in the file
---@field entry_size integer for strings, that of a character; 0 if the whole section is one
---@field has_code_or_data boolean it is loaded, and is not the table for unwinding
---@field is_code boolean
---@field is_writable boolean once the library has been loaded
---@field is_zeroed boolean it takes no room in the file
---@field is_strings boolean the linker may merge them with equal ones
---@field is_thread_local boolean
---@field is_shared boolean other objects may have it too, and the linker keeps one
---@field is_offset_table boolean the global one
---@field keeper string? the symbol at the start of the copy that the linker keeps, if it holds only an address
---@field relocations table? set if it refers to any symbol
---@field [string] any the format's own

---@class kiln.object.Symbol
---@field name string
---@field kind ("data"|"function"|"section"|"file")?
---@field is_defined boolean
---@field is_global boolean
---@field is_weak boolean
---@field is_thread_local boolean
---@field is_common boolean it is data that has no section until it is linked, and its value is its alignment
---@field section integer
---@field value integer its offset in that section, or its address in a shared library
---@field size integer
---@field [string] any the format's own

---A word of a shared library that is filled in as it loads. One with no symbol counts from the library's start.
---@alias kiln.object.Word { symbol: string?, addend: integer }

---In a shared library, the static symbols of each unit follow a symbol for its file.
---@class kiln.object.File
---@field bytes string
---@field machine integer
---@field sections kiln.object.Section[] by a symbol's `section`
---@field symbols kiln.object.Symbol[]
---@field contents fun(self, section: kiln.object.Section): string with zeros for the addresses in an object
---@field relocations fun(self, section: kiln.object.Section): fun(): integer?, integer, kiln.object.Symbol, integer
---@field loaded_words fun(self): table<integer, kiln.object.Word> by address
---@field edited fun(self, bytes: table<integer, string>, words: table<integer, integer>): string
---@field with_symbols fun(self, symbols: { name: string, section: integer }[]): string
---@field weakened fun(self, names: table<string, true>): string
---@field renamed fun(self, prefix: string, resolved: table, aliases: table, chosen: table?): string
local File = {}
File.__index = File
M.File = File

---@param bytes string
---@return string? system whose objects or libraries start so
function M.system_of(bytes)
  if bytes:find("^\127ELF") then return "Linux" end
  return (bytes:find("^MZ") or bytes:find("^d\x86")) and "Windows" or nil
end

---@param is_sound any
---@return any is_sound
function M.check(is_sound)
  return is_sound or error("it is damaged", 0)
end

---@param bytes string
---@param edits { [1]: integer, [2]: string }[] each an offset and what to write there; none overlap
---@return string
function M.overwritten(bytes, edits)
  table.sort(edits, function(a, b) return a[1] < b[1] end)
  local pieces, done = {}, 0
  for _, edit in ipairs(edits) do
    pieces[#pieces + 1], done = bytes:sub(done + 1, edit[1]) .. edit[2], edit[1] + #edit[2]
  end
  return table.concat(pieces) .. bytes:sub(done + 1)
end

---Adds the names of its global symbols to two sets, and returns them.
---@param defined table<string, true>
---@param undefined table<string, true>
---@return table<string, true> defined
---@return table<string, true> undefined
function File:globals(defined, undefined)
  for _, symbol in ipairs(self.symbols) do
    if symbol.is_global then (symbol.is_defined and defined or undefined)[symbol.name] = true end
  end
  return defined, undefined
end

---Follows an object's relocations from some of its sections.
---@param is_start fun(section: kiln.object.Section): boolean
---@return table<kiln.object.Section, true> sections
---@return table<string, true> undefined the symbols that those need
function File:reached_from(is_start)
  local queue, seen, needed = {}, {}, {}
  for _, section in ipairs(self.sections) do
    if is_start(section) then queue[#queue + 1], seen[section] = section, true end
  end
  for _, section in ipairs(queue) do
    for _, _, symbol in self:relocations(section) do
      local home = symbol.is_defined and self.sections[symbol.section]
      if not symbol.is_defined then needed[symbol.name] = true end
      if home and not seen[home] then queue[#queue + 1], seen[home] = home, true end
    end
  end
  return seen, needed
end

---@return string? name of a variable that the object's code may change
function File:find_state()
  for _, symbol in ipairs(self.symbols) do
    local section = self.sections[symbol.section]
    if symbol.is_common or symbol.size > 0 and section and section.is_writable then return symbol.name end
  end
  return nil
end

---@param name string
---@return string? bytes the initial value of a symbol, unless it is all zeros that take no room
function File:data(name)
  for _, symbol in ipairs(self.symbols) do
    local section = symbol.name == name and symbol.is_defined and self.sections[symbol.section]
    if section and not section.is_zeroed then
      return self:contents(section):sub(symbol.value + 1, symbol.value + symbol.size)
    end
  end
  return nil
end

---@param address integer in a shared library
---@return kiln.object.Section?
function File:section_at(address)
  for _, section in ipairs(self.sections) do
    local inside = address - section.address
    if section.address > 0 and not section.is_zeroed and inside >= 0 and inside < section.size then return section end
  end
  return nil
end

---@param address integer in a shared library
---@param size integer
---@return string
function File:bytes_at(address, size)
  local section = self:section_at(address)
  local start = section and section.offset + address - section.address
  return start and self.bytes:sub(start + 1, start + size) or ""
end

return M
