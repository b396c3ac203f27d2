-- Links a DLL whose undefined names are found when it is loaded, as a shared library's are elsewhere. Windows' linkers
-- refuse such names, so those that one reports become imports, and it is run again. The sources need no dllimport: the
-- objects' relocations tell a function from a variable.
local archives = require "kiln.object.archive"
local coff = require "kiln.object.pe.coff"
local file = require "kiln.core.file"
local files = require "kiln.object.file"
local imports = require "kiln.object.pe.imports"
local libraries = require "kiln.object.pe.library"
local list = require "kiln.util.list"
local pe = require "kiln.object.pe"
local target = require "kiln.target"

local M = {}

-- A fault releases Kiln's lock on a C++ static. The C++ library has these in one object, so any that is left to it
-- brings in the others.
local GUARDS = { "__cxa_guard_acquire", "__cxa_guard_release", "__cxa_guard_abort" }

-- As GNU ld and lld word it.
local REPORTS = {
  "undefined reference to `([^\n]-)'", "undefined symbol: ([^\r\n]+)",
  "undefined symbol: __declspec%(dllimport%) ([^\r\n]+)",
}
-- The end of a call, a jump or `lea`, before its distance. Any other instruction reaches into a variable.
local NEEDS_ONLY_ADDRESS = { "[\xe8\xe9]$", "\x0f[\x80-\x8f]$", "[\x48\x4c]\x8d.$" }
local LEA = 0x8d
-- These are in mingw_maths.c, or call what is.
local MATHS = list.set [[fma fmaf fegetenv fesetenv sin cos sinf cosf sincos sincosf sincosl pow powf acosh acoshf
  tgamma tgammaf round roundf roundl lround lroundf lroundl llround llroundf llroundl]]

---@class kiln.pe.Linking
---@field objects kiln.coff.Object[] the inputs, and the members of those that are archives
---@field paths table<kiln.coff.Object, string> of those that are not members
---@field copies table<string, string> by an input's path, that of the copy to link in its place
---@field maths string? the path of one more object to link
---@field has_archives boolean?
---@field defined table<string, true>
---@field undefined table<string, true>
---@field imports table<string, kiln.pe.Import>
local Linking = {}
Linking.__index = Linking

---What cannot be read is left for the linker to judge.
---@param paths string[]
---@return kiln.pe.Linking
local function read_inputs(paths)
  local self = { objects = {}, paths = {}, copies = {}, defined = {}, undefined = {}, imports = {} }
  for _, name in ipairs(paths) do
    local bytes = file.read(name) or ""
    local is_archive, members = pcall(archives.members, bytes)
    self.has_archives = self.has_archives or is_archive
    for _, member in ipairs(is_archive and members or { bytes }) do
      local is_read, object = pcall(pe.read, member)
      if is_read and coff.is_object(member) then
        table.insert(self.objects, object)
        object:globals(self.defined, self.undefined)
        self.paths[object] = not is_archive and name or nil
      end
    end
  end
  return setmetatable(self, Linking)
end

---GNU ld finds no weak definition from another object. So the one that would win is made strong, and the others go.
---@param stem string starts the paths of the objects' copies
function Linking:choose_definitions(stem)
  local is_taken = {}
  for object in pairs(self.paths) do
    for _, symbol in ipairs(object.symbols) do
      if symbol.is_defined and symbol.class == coff.EXTERNAL then is_taken[symbol.name] = true end
    end
  end
  for index, object in ipairs(self.objects) do
    local edits = {}
    for _, symbol in ipairs(self.paths[object] and object.symbols or {}) do
      if symbol.is_defined and symbol.class == coff.WEAK then
        local at, is_chosen = symbol.extra - object.tables.symbol_format:packsize(), not is_taken[symbol.name]
        local name_field = object.bytes:sub(at + 1, at + 8)
        edits[#edits + 1] = { at, coff.settled_weak(object.tables, symbol, name_field, is_chosen) }
        is_taken[symbol.name] = true
      end
    end
    if edits[1] then
      local copy = ("%s-%d%s"):format(stem, index, target.OBJECT_SUFFIX)
      assert(file.write(copy, files.overwritten(object.bytes, edits)))
      self.copies[self.paths[object]] = copy
    end
  end
end

---@param symbol string as the linker spells it
---@return boolean is_new
function Linking:import(symbol)
  local name = symbol:gsub("^__imp_", "")
  if self.imports[name] or self.defined[name] and name == symbol then return false end
  self.imports[name] = { name = name, is_own = self.defined[name], is_function = true }
  return true
end

---Kiln's own services are imported at once, which spares most modules a second link. So are weak names, of which the
---linker would say nothing, and make null.
---@param is_only_for_kiln boolean
function Linking:import_foreseen(is_only_for_kiln)
  local is_needed = {}
  for _, object in ipairs(self.objects) do
    for _, symbol in ipairs(object.symbols) do
      local name = symbol.is_global and not symbol.is_defined and symbol.name
      if name and (symbol.is_weak or name:find("^kiln_") and not self.has_archives) then self:import(name) end
      if name and is_only_for_kiln and MATHS[name] then self:import(name) end
      if name and not symbol.is_weak then is_needed[name] = true end
    end
  end
  for name, import in pairs(self.imports) do import.is_optional = not is_needed[name] end
  local has_guards = is_needed[GUARDS[1]] or is_needed[GUARDS[2]] or is_needed[GUARDS[3]]
  for _, name in ipairs(is_only_for_kiln and has_guards and GUARDS or {}) do self:import(name) end
end

---A DLL that may run without Kiln gets its own copy of the maths that modules import, so its results are theirs.
---@param job kiln.object.Link
---@return boolean ok
---@return string? messages
function Linking:compile_maths(job)
  local source, is_needed = job.output .. "-maths.c", false
  local arguments = { "-c", "-O2", "-fno-builtin", source }
  for _, name in ipairs(list.keys(MATHS)) do
    if self.defined[name] then table.insert(arguments, ("-D%s=kiln_unused_%s"):format(name, name)) end
    is_needed = is_needed or self.undefined[name] and not self.defined[name]
  end
  if not is_needed then return true end
  assert(file.write(source, assert(file.read_virtual(target.MATHS_SOURCE))))
  self.maths = job.output .. "-maths" .. target.OBJECT_SUFFIX
  return job.run(arguments, self.maths)
end

---@param messages string
---@return boolean has_new
function Linking:import_reported(messages)
  local has_new = false
  for _, pattern in ipairs(REPORTS) do
    for name in messages:gmatch(pattern) do has_new = not name:find(" ") and self:import(name) or has_new end
  end
  return has_new
end

---@param object kiln.coff.Object
---@param section kiln.object.Section
---@param offset integer of a distance
---@return boolean
local function needs_only_address(object, section, offset)
  local before = object.bytes:sub(section.offset + math.max(offset - 2, 1), section.offset + offset)
  for _, pattern in ipairs(NEEDS_ONLY_ADDRESS) do
    if section.is_code and before:find(pattern) then return true end
  end
  return false
end

---A name that is only ever used whole can be taken for a function, since load.c replaces the address of its jump. One
---with an addend is a variable, and can be reached only through a whole address.
---@return string? name of one that the code expects to lie near
function Linking:find_variables()
  local is_near = {}
  for _, object in ipairs(self.objects) do
    for _, section in ipairs(object.sections) do
      for offset, kind, symbol, addend in object:relocations(section.has_code_or_data and section or {}) do
        local import = not symbol.is_defined and self.imports[symbol.name]
        if import and kind == coff.ADDRESS and addend ~= 0 then import.is_function = import.is_optional end
        if import and kind == coff.DISTANCE then
          if addend ~= -4 or not needs_only_address(object, section, offset) then return symbol.name end
          is_near[symbol.name] = true
        end
      end
    end
  end
  for _, name in ipairs(list.keys(is_near)) do
    if not self.imports[name].is_function then return name end
  end
  return nil
end

---clang takes an import's address with `lea`, which would give that of its jump. This loads it from the slot instead.
---Other bytes would have to spell both the opcode and the exact distance to a jump.
---@param library kiln.pe.Library
---@return string image
local function with_true_addresses(library)
  local slots, edits = library:imports(), {}
  for _, section in ipairs(library.sections) do
    local code = section.is_code and library:contents(section) or ""
    for at in code:gmatch(target.LOAD_ADDRESS) --[[@as fun(): integer]] do
      local after = section.address + at + 3
      local slot = at + 3 <= #code and library:slot_behind(after + string.unpack("<i4", code, at))
      if slots[slot] then
        local move = "\x8b" .. code:sub(at - 1, at - 1) .. string.pack("<i4", slot - after)
        edits[#edits + 1] = { section.offset + at - 3, move }
      end
    end
  end
  return files.overwritten(library.bytes, edits)
end

---A program that is linked with a DLL asks for it by the name that the DLL holds, which is otherwise the output's.
---@param job kiln.object.Link
---@return string? path of a file that gives the linker that name
local function write_name(job)
  local definitions = job.name and job.output .. ".def"
  if definitions then assert(file.write(definitions, ('LIBRARY "%s"\n'):format(job.name))) end
  return definitions
end

---Each DLL has its own copy of a function such as `tanhf`. If the code takes its address, that must equal what the
---first tier and other modules take, so it is imported from Kiln's C library.
---@param borrowed kiln.object.Borrowed
---@return boolean has_new
function Linking:import_addressed(borrowed)
  local has_new = false
  for _, object in ipairs(next(borrowed.places) and self.objects or {}) do
    for _, section in ipairs(object.sections) do
      for offset, kind, symbol in object:relocations(section.has_code_or_data and section or {}) do
        local name = not symbol.is_defined and borrowed.places[symbol.name] and symbol.name
        local is_taken = name and (kind == coff.ADDRESS or object:contents(section):byte(offset - 1) == LEA)
        if is_taken and require("kiln.core.library").global(name) then
          has_new = self:import(symbol.name) or has_new
        end
      end
    end
  end
  return has_new
end

---@param job kiln.object.Link
---@return boolean ok
---@return string messages
function Linking:run(job)
  local near = next(self.imports) and self:find_variables()
  if near then
    return false, ("undefined symbol '%s': the code expects this variable in its own library; compile it with "
      .. "-mcmodel=medium, or declare it __declspec(dllimport)"):format(near)
  end
  local arguments, listed = { target.PLAIN_NAMES_FLAG, write_name(job) }, {}
  arguments[#arguments + 1] = self.maths
  for _, argument in ipairs(job.arguments) do table.insert(arguments, self.copies[argument] or argument) end
  local extra = job.output .. "-imports" .. target.OBJECT_SUFFIX
  for index, name in ipairs(list.keys(self.imports)) do listed[index] = self.imports[name] end
  if listed[1] then
    assert(file.write(extra, imports.write(listed)))
    table.insert(arguments, 1, extra)
  end
  local ok, messages = job.run(arguments, job.output)
  file.remove(extra)
  return ok, messages
end

---Finishes what the linker has made.
---@param output string
---@return kiln.object.Borrowed
function Linking:finish(output)
  local library, from_elsewhere = libraries.read(coff.tables(assert(file.read(output)))), {}
  assert(file.write(output, with_true_addresses(library)))
  for _, name in ipairs(list.keys(self.undefined)) do
    if not (self.defined[name] or self.imports[name]) then from_elsewhere[#from_elsewhere + 1] = name end
  end
  return require("kiln.object.pe.runtime").list(library, from_elsewhere)
end

---@param job kiln.object.Link
---@return boolean ok
---@return string messages
---@return kiln.object.Borrowed?
function M.run(job)
  local linking = read_inputs(job.inputs)
  linking:choose_definitions(job.output)
  linking:import_foreseen(not job.name)
  if job.name then
    local ok, messages = linking:compile_maths(job)
    if not ok then return false, messages or "" end
  end
  while true do
    local ok, messages = linking:run(job)
    local borrowed = ok and linking:finish(job.output) or nil
    if not (ok or linking:import_reported(messages)) then return false, messages end
    if borrowed and (job.name or not linking:import_addressed(borrowed)) then return true, messages, borrowed end
  end
end

return M
