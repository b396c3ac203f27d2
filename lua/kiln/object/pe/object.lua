-- A COFF object, read as file.lua describes. COFF says less than that asks: it has no sizes, keeps an addend in the
-- word itself, and spells a weak symbol as a pair. Those are worked out here.
local coff = require "kiln.object.pe.coff"
local files = require "kiln.object.file"

local M = {}

local NO_DUPLICATES = 1 -- a choice among shared sections, by which clang only keeps each variable apart
local LAST_DISTANCE = 9 -- the types after DISTANCE count from one more byte further on
local SECTION_NUMBER = 10
local WIDTHS = { [coff.ADDRESS] = 8, [SECTION_NUMBER] = 2 } -- of the word that a relocation changes, if it is not 4
local LARGEST_NATURAL_ALIGNMENT = 16

---@class kiln.coff.Object: kiln.object.File
---@field tables kiln.coff.Tables
---@field by_number table<integer, kiln.object.Symbol>
local Object = setmetatable({}, files.File)
Object.__index = Object
M.Object = Object

---A section's own symbol has its length without the assembler's padding, and how the linker chooses among copies.
---One that has been joined from several has a symbol for each part.
---@param object kiln.coff.Object
---@param symbol kiln.object.Symbol
---@param section kiln.object.Section
local function read_section_symbol(object, symbol, section)
  local length, choice = string.unpack("<I4xxxxxxxxxxB", object.bytes, symbol.extra + 1)
  symbol.kind = "section"
  if length > 0 then
    section.padded_size = section.padded_size or section.size
    section.used = math.max(section.used or 0, symbol.value + length)
    section.size = math.min(section.padded_size, section.used)
  end
  section.is_shared = section.flags & coff.SHARED ~= 0 and choice ~= NO_DUPLICATES
end

---gcc reaches what another file may define through a shared word, .refptr.NAME. Neither that, a label, nor the
---default of a weak symbol is a name of the program's.
---@param symbol kiln.object.Symbol
---@param section kiln.object.Section?
local function classify(symbol, section)
  local name = symbol.name
  if name:find("^%.refptr%.") or name:find("^%.weak%.") or name:find("^%.L") or name:find("^@") then
    if section and name:find("^%.refptr%.") then section.keeper = name end
    symbol.is_global, symbol.kind = false, nil
  elseif symbol.class == coff.FILE then
    symbol.kind = "file"
  elseif section then
    symbol.kind = symbol.kind or not section.is_code and "data" or nil
    symbol.is_weak = symbol.is_weak or symbol.is_global and section.is_shared
    symbol.is_thread_local = section.is_thread_local
    if name:find("^%.str") and symbol.value == 0 then section.is_strings = not section.relocations end -- clang's
  end
end

---@param object kiln.coff.Object
---@param commons table<string, kiln.object.Symbol>
local function align_commons(object, commons)
  for _, symbol in pairs(commons) do
    symbol.size, symbol.is_common, symbol.is_defined, symbol.kind = symbol.value, true, true, "data"
    symbol.value = math.min(symbol.size & -symbol.size, LARGEST_NATURAL_ALIGNMENT)
  end
  for _, section in ipairs(next(commons) and object.sections or {}) do
    local directives = section.name == ".drectve" and object:contents(section) or ""
    for name, power in directives:gmatch('%-aligncomm:"?([^", ]+)"?,(%d%d?)') do
      if commons[name] then commons[name].value = 1 << tonumber(power) % 32 end
    end
  end
end

---A symbol reaches as far as the next one.
---@param object kiln.coff.Object
local function measure(object)
  local named = {}
  for _, symbol in ipairs(object.symbols) do
    if object.sections[symbol.section] and (symbol.kind == "data" or symbol.kind == "function") then
      named[#named + 1] = symbol
    end
  end
  table.sort(named, function(a, b) return a.section << 32 | a.value > b.section << 32 | b.value end)
  local later = {}
  for _, symbol in ipairs(named) do
    local is_last = later.section ~= symbol.section
    if not is_last and later.value == symbol.value then
      symbol.size = later.size -- two names for one thing
    else
      local stop = is_last and object.sections[symbol.section].size or later.value
      symbol.size = math.max(stop - symbol.value, 0)
    end
    later = symbol
  end
end

---@param tables kiln.coff.Tables
---@return kiln.coff.Object
function M.read(tables)
  local object = { bytes = tables.bytes, machine = tables.machine, tables = tables, sections = coff.sections(tables) }
  object.symbols, object.by_number = coff.symbols(tables)
  setmetatable(object, Object)
  local commons = {}
  for _, section in ipairs(object.sections) do
    section.is_strings = section.name:find("^%.rdata%$%.LC%d+$") ~= nil and not section.relocations -- see compile.lua
  end
  for _, symbol in ipairs(object.symbols) do
    local section = object.sections[symbol.section]
    if symbol.class == coff.WEAK then
      local number = string.unpack("<I4", object.bytes, files.check(symbol.extra) + 1)
      local default = files.check(object.by_number[number])
      if object.sections[default.section] then
        symbol.section, symbol.value, symbol.is_defined = default.section, default.value, true
      end
    elseif section and symbol.class == coff.STATIC and symbol.extra and symbol.type == 0 then
      read_section_symbol(object, symbol, section)
    elseif symbol.class == coff.EXTERNAL and symbol.section == 0 and symbol.value > 0 then
      commons[symbol.name] = symbol
    end
  end
  for _, symbol in ipairs(object.symbols) do
    if symbol.kind ~= "section" then classify(symbol, object.sections[symbol.section]) end
  end
  align_commons(object, commons)
  measure(object)
  return object
end

---A name that is reached through an import's slot counts as that name.
---@param defined table<string, true>
---@param undefined table<string, true>
---@return table<string, true> defined
---@return table<string, true> undefined
function Object:globals(defined, undefined)
  for name in pairs(select(2, files.File.globals(self, defined, {}))) do undefined[name:gsub("^__imp_", "")] = true end
  return defined, undefined
end

---Iterates over a section's relocations. A distance's addend is given as if it counted from the word's own start.
---@param section kiln.object.Section
---@return fun(): integer?, integer, kiln.object.Symbol, integer each offset, type, symbol and addend
function Object:relocations(section)
  local listing, bytes = section.relocations or { offset = 0, count = 0 }, self.bytes
  local at, left = listing.offset + 1, listing.count
  return function()
    if left == 0 then return nil, 0, self.symbols[1], 0 end
    local offset, number, kind
    offset, number, kind, at = coff.RELOCATION:unpack(bytes, at)
    left = left - 1
    local width = WIDTHS[kind] or 4
    files.check(not section.is_zeroed and offset + width <= section.size)
    local addend = string.unpack("<i" .. width, bytes, section.offset + offset + 1)
    if kind >= coff.DISTANCE and kind <= LAST_DISTANCE then kind, addend = coff.DISTANCE, addend - kind end
    return offset, kind, files.check(self.by_number[number]), addend
  end
end

---@param section kiln.object.Section
---@return string
function Object:contents(section)
  if section.contents or section.is_zeroed then return section.contents or "" end
  local addresses = {}
  for offset, kind, _, addend in self:relocations(section) do
    if kind == coff.ADDRESS and addend ~= 0 then addresses[#addresses + 1] = { offset, ("\0"):rep(8) } end
  end
  local contents = files.overwritten(self.bytes:sub(section.offset + 1, section.offset + section.size), addresses)
  files.check(#contents == section.size) -- or two addresses overlap
  section.contents = contents
  return contents
end

---A copy with more symbols, each at the start of a section and hidden outside the library.
---@param symbols kiln.coff.NewSymbol[]
---@return string
function Object:with_symbols(symbols)
  return coff.with_symbols(self.tables, symbols)
end

---@param names table<string, true>
---@return string
function Object:weakened(names)
  return require("kiln.object.pe.rename").weakened(self, names)
end

---@param prefix string
---@param resolved table<string, string>
---@param aliases table<string, string>
---@param chosen table<string, kiln.object.Symbol>?
---@return string
function Object:renamed(prefix, resolved, aliases, chosen)
  return require("kiln.object.pe.rename").renamed(self, prefix, resolved, aliases, chosen)
end

return M
