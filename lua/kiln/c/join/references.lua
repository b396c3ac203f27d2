-- Finds every word in a library from the system compiler that holds the address of one of the module's variables,
-- functions or strings. The compiler's code is left as it would be anyway, so this reads its object files: with
-- -fdata-sections, a relocation there names one variable, and a marker in each section tells where the linker put it.
local object_format = require "kiln.object"

local M = {}

---Something with an address. A key is "unit:symbol", with unit 0 for an external symbol, or "=" and a string's bytes.
---@class kiln.Referent
---@field keys string[] the compiler may have merged several equal ones
---@field sites string the words that refer to it, each packed as SITE
---@field offset integer? a function's place in the library
---@field size integer?
---@field align integer
---@field is_variable boolean?
---@field is_writable boolean?
---@field digest string? of a variable's initial bytes, with zeros for its pointers; nil if all are zeros
---@field pointers { offset: integer, target: integer?, addend: integer }[]? in those bytes; targets by position

---A word's offset in the library, its form, and what is added to the address.
local SITE = "<I4Bi8"
---The numbers of src/arch/operands.h.
M.FORMS = { address = 0, distance = 1, page = 2, offset = 3, slot_offset = 4 }

local facts = require "kiln.target"
local RELOCATIONS, LOAD_ADDRESS = facts.RELOCATIONS, facts.LOAD_ADDRESS
local IS_INSTRUCTION = { page = true, offset = true, slot_offset = true }
local MARKER = "kiln.section.%d.%d"

---@param object kiln.object.File
---@param number integer its unit
---@return string bytes with a marker in each section that holds code or pointers
function M.marked(object, number)
  local markers = {}
  for index, section in ipairs(object.sections) do
    if section.has_code_or_data and (section.relocations or section.is_code) and not section.keeper then
      markers[#markers + 1] = { name = MARKER:format(number, index), section = index }
    end
  end
  return object:with_symbols(markers)
end

---Iterates over the words that refer to a target.
---@param target kiln.Referent
---@return fun(): integer?, integer, integer each offset in the library, form and addend
function M.sites(target)
  local at = 1
  return function()
    if at > #target.sites then return nil, 0, 0 end
    local site, form, addend
    site, form, addend, at = string.unpack(SITE, target.sites, at)
    return site, form, addend
  end
end

---Adds the edits, for kiln.core.splice.rewrite, that point a library's references to a target at an address.
---@param edits string[]
---@param target kiln.Referent
---@param address integer
function M.add_edits(edits, target, address)
  for site, form, addend in M.sites(target) do
    edits[#edits + 1] = string.pack("=I8I4I4", address + addend, site, form)
  end
end

---@class kiln.Search
---@field library kiln.object.File
---@field prefix string starts the glue's symbols, which each tier has for itself
---@field targets table[]
---@field places table<table, integer> where the linker put each marked section
---@field variables table<table, table> targets by section
---@field functions table<integer, table> targets by their place in the library
---@field strings table<string, table> targets by key
---@field externals table<string, { symbol: kiln.object.Symbol, object: kiln.object.File }>
---@field commons table<string, table> targets by name, for variables that the linker places
---@field obstacle string?
local Search = {}
Search.__index = Search

---@param target table
---@return table target
function Search:add(target)
  target.found, target.position = {}, #self.targets + 1
  self.targets[target.position] = target
  return target
end

---@param object kiln.object.File
---@param section kiln.object.Section
---@param size integer
---@return table
function Search:add_variable(object, section, size)
  local bytes = object:contents(section):sub(1, size)
  return self:add({
    keys = {}, size = size, align = section.align, is_variable = true, is_writable = section.is_writable,
    digest = M.digest(bytes), pointers = {},
  })
end

---A variable with no value that several units may define. Its symbol's value is its alignment.
---@param symbol kiln.object.Symbol
function Search:add_common(symbol)
  if self.externals[symbol.name] or self.commons[symbol.name] then return end
  self.commons[symbol.name] = self:add({
    keys = { "0:" .. symbol.name }, size = symbol.size, align = symbol.value, is_variable = true, is_writable = true,
    pointers = {},
  })
end

---@param bytes string
---@return string?
function M.digest(bytes)
  return bytes:find("[^\0]") and require("kiln.core.system").hash(bytes) or nil
end

---@param object kiln.object.File
---@param number integer
---@param symbol kiln.object.Symbol
function Search:add_symbol(object, number, symbol)
  local section, kind = object.sections[symbol.section], symbol.kind
  local key = (symbol.is_global and 0 or number) .. ":" .. symbol.name
  if symbol.is_global then self.externals[symbol.name] = { symbol = symbol, object = object } end
  if symbol.name:sub(1, #self.prefix) == self.prefix then
    section.is_glue = kind == "data" or section.is_glue
  elseif kind == "function" and self.places[section] then
    local offset = self.places[section] + symbol.value
    self.functions[offset] = self.functions[offset] or self:add({ keys = {}, offset = offset, align = 1 })
    table.insert(self.functions[offset].keys, key)
  elseif kind == "data" and not section.is_strings and symbol.value == 0 and symbol.size >= section.size then
    self.variables[section] = self.variables[section] or self:add_variable(object, section, symbol.size)
    if symbol.name:find("^__func__") or symbol.name:find("^__[%u_]*FUNCTION__") then
      key = "=" .. object:contents(section)
    end
    table.insert(self.variables[section].keys, key)
  end
end

---Notes the first thing that rules out taking over a running program.
---@param object kiln.object.File
function Search:check_sections(object)
  for _, section in ipairs(object.sections) do
    local is_unknown = section.is_writable and section.size > 0 and not (self.variables[section] or section.is_glue)
    if section.is_thread_local then
      self.obstacle = self.obstacle or "only the system compiler's build has thread-local variables"
    elseif is_unknown then
      self.obstacle = self.obstacle or ("only the system compiler's build has data in %s"):format(section.name)
    end
  end
end

---@param object kiln.object.File
---@param section kiln.object.Section of strings
---@param at integer an offset within one of them
---@return table target
---@return integer start of that string
function Search:string_at(object, section, at)
  local bytes, width = object:contents(section), math.max(section.entry_size, 1)
  local ending, start = ("\0"):rep(width), at - at % width
  if section.entry_size == 0 then start = 0 end
  while start > 0 and bytes:sub(start - width + 1, start) ~= ending do start = start - width end
  local stop = section.entry_size == 0 and #bytes or start
  while stop < #bytes and bytes:sub(stop + 1, stop + width) ~= ending do stop = stop + width end
  local key = "=" .. bytes:sub(start + 1, stop + width)
  local target = self.strings[key] or self:add({ keys = { key }, align = 1 })
  self.strings[key], target.align = target, math.max(target.align, section.align)
  return target, start
end

---@param object kiln.object.File
---@param symbol kiln.object.Symbol
---@param addend integer
---@return table? target
---@return integer addend from the target's start
function Search:resolve(object, symbol, addend)
  if not symbol.is_defined or symbol.is_common then
    local external = self.externals[symbol.name]
    if not external then return self.commons[symbol.name], addend end
    symbol, object = external.symbol, external.object
  end
  local section = object.sections[symbol.section]
  if not section then return nil, addend end
  if section.is_strings then -- the assembler names the string, unless the addend alone lies within it
    local target, start = self:string_at(object, section, symbol.kind == "section" and addend or symbol.value)
    return target, symbol.value + addend - start
  elseif section.is_code then
    return self.places[section] and self.functions[self.places[section] + symbol.value + addend], 0
  end
  return self.variables[section], symbol.value + addend
end

---@param target table
---@param site integer
---@param form string one of M.FORMS
---@param addend integer
local function add_site(target, site, form, addend)
  table.insert(target.found, string.pack(SITE, site, M.FORMS[form], addend))
end

---Code may reach a symbol through the global offset table, unless the linker has made that direct.
---@param object kiln.object.File
---@param symbol kiln.object.Symbol
---@param site integer
---@param addend integer
function Search:add_indirect(object, symbol, site, addend)
  local target, offset = self:resolve(object, symbol, 0)
  if not target then return end
  local slot = site + string.unpack("<i4", self.library:bytes_at(site, 4)) - addend
  local section = self.library:section_at(slot)
  if section and section.is_offset_table then
    add_site(target, slot, "address", offset)
  elseif not target.offset then
    add_site(target, site, "distance", offset + addend)
  end
end

---@param object kiln.object.File
---@param section kiln.object.Section
function Search:add_relocations(object, section)
  local variable = self.variables[section]
  for offset, number, symbol, addend in object:relocations(section) do
    local site, kind = self.places[section] + offset, RELOCATIONS[number]
    local target, own_addend = self:resolve(object, symbol, addend)
    if variable then
      table.insert(variable.pointers, { offset = offset, target = target and target.position, addend = own_addend })
    end
    if kind == "slot" then
      self:add_indirect(object, symbol, site, addend)
    elseif target and IS_INSTRUCTION[kind] then
      add_site(target, site + facts.detour(self.library:bytes_at(site, 4)), kind, own_addend)
    elseif target and target.offset then -- calls stay direct, and so do Kiln's own, through the glue
      target.is_addressed = target.is_addressed or kind == "address"
      if kind == "address" and not section.is_glue then add_site(target, site, "address", 0) end
    elseif target and M.FORMS[kind] then
      add_site(target, site, kind, own_addend)
    elseif target then
      self.obstacle = self.obstacle or ("the optimised code has a relocation of the unknown type %d"):format(number)
    end
  end
end

---The assembler leaves no relocation for the address of a function in the same section, so the instruction that
---takes it is looked for. Other bytes would have to spell both its opcode and the exact distance to a function.
---@param section kiln.object.Section of code
function Search:add_function_addresses(section)
  local place = self.places[section]
  local code = self.library:bytes_at(place, section.size)
  for at in code:gmatch(LOAD_ADDRESS) --[[@as fun(): integer]] do
    local site = place + at - 1
    local target = at + 3 <= #code and self.functions[site + 4 + string.unpack("<i4", code, at)]
    if target then add_site(target, site, "distance", -4) end
  end
end

---@param objects kiln.object.File[] as they were before they were marked
function Search:place_sections(objects)
  local places = {}
  for _, symbol in ipairs(self.library.symbols) do
    places[symbol.name] = symbol.is_defined and symbol.value or nil -- of the sections that units share, one is linked
  end
  for number, object in ipairs(objects) do
    for index, section in ipairs(object.sections) do
      self.places[section] = places[section.keeper or MARKER:format(number, index)]
      if section.relocations and section.has_code_or_data and not self.places[section] then
        self.obstacle = "the optimised build has no symbols"
      end
    end
  end
end

---@param objects kiln.object.File[] one for each unit
---@param image string the library that was linked from them, after `M.marked`
---@param prefix string
---@return kiln.Referent[]
---@return string? obstacle
function M.find(objects, image, prefix)
  local search = setmetatable({
    library = object_format.read(image), prefix = prefix, targets = {}, places = {}, variables = {}, functions = {},
    strings = {}, externals = {}, commons = {},
  }, Search)
  search:place_sections(objects)
  for number, object in ipairs(objects) do
    for _, symbol in ipairs(object.symbols) do
      if symbol.is_defined and object.sections[symbol.section] then search:add_symbol(object, number, symbol) end
    end
    search:check_sections(object)
  end
  for _, object in ipairs(objects) do
    for _, symbol in ipairs(object.symbols) do
      if symbol.is_common then search:add_common(symbol) end
    end
  end
  for _, object in ipairs(objects) do
    for _, section in ipairs(object.sections) do
      if search.places[section] then search:add_relocations(object, section) end
      if search.places[section] and section.is_code and LOAD_ADDRESS then search:add_function_addresses(section) end
    end
  end
  for _, target in ipairs(search.targets) do
    -- Only a function whose address is taken is sure to keep the usual calling convention.
    if target.offset and not (target.is_addressed or target.found[1]) then target.keys = {} end
    target.sites = table.concat(target.found)
    target.found, target.position, target.is_addressed = nil, nil, nil
  end
  return search.targets, search.obstacle
end

return M
