-- A loaded program's variables and functions, in the same terms for both tiers. Each has two addresses: its `own`,
-- where its compiler put it, and its `home`, which pointers to it hold, and may be in the memory of an earlier program.
local comparisons = require "kiln.c.join.comparison"
local glue_layouts = require "kiln.c.glue.layouts"
local library = require "kiln.core.library"
local object_format = require "kiln.object"
local serial = require "kiln.core.serial"
local splice = require "kiln.core.splice"
local types = require "kiln.ctypes"

local M = {}

---@class kiln.Resident: kiln.Variable
---@field key string finds it in another version of the sources
---@field object_key string finds it among the program's objects
---@field own integer
---@field home integer
---@field owner any what keeps its home in memory
---@field is_writable boolean
---@field guard_address integer?
---@field must_move boolean? it cannot live where its older version does
---@field is_fresh boolean? nor does it take that one's value

---One whose address is taken. Both of its addresses are those of doors: see doors.lua.
---@class kiln.Function: kiln.AddressedFunction
---@field name string
---@field key string this and the rest are as a kiln.Resident's
---@field object_key string
---@field own integer
---@field home integer
---@field owner any
---@field records table<string, kiln.Type> its program's
---@field dead_ends table? those that its door leads to, once it has been cut off

---@class kiln.LoadedProgram
---@field base integer
---@field size integer
---@field objects table<string, table> as a kiln.Program has them; on the second tier, also with `is_read_only`
---@field initial fun(address: integer, size: integer): string? own bytes before any code ran; nil for zeros
---@field initial_pointer fun(address: integer): integer
---@field variables kiln.Resident[]
---@field functions table<string, kiln.Function> by key
---@field doors table<integer, kiln.Function> the same, by both of their addresses
---@field records table<string, kiln.Type> its inventories', by source and name
---@field classes table<string, kiln.cxx.ListedClass> likewise
---@field tables table<string, kiln.VirtualTable> by key
---@field owner any what keeps it in memory
---@field waiting kiln.Function[] earlier programs' that have been cut off, and that undoing an edit would bring back
---@field dead_ends any[]? what keeps alive the doors of earlier programs that have been cut off
---@field has_state boolean?

---@param address integer
---@param size integer
---@return string
function M.bytes(address, size)
  return library.bytes(splice.pointer(address), size)
end

---@param program kiln.LoadedProgram
---@param found kiln.Program
local function read_first_tier(program, found)
  local data, start = found.initial, found.data.address
  program.objects = found.objects
  function program.initial(address, size)
    return address >= start and address < start + #data and data:sub(address - start + 1, address - start + size) or nil
  end
  function program.initial_pointer(address)
    local bytes = program.initial(address, 8)
    return bytes and string.unpack("=i8", bytes) or 0
  end
end

---A static symbol is of the unit whose answers lie between the same two names of files.
---@param image kiln.object.File
---@param inventories kiln.Inventory[]
---@return table<integer, integer> units by a symbol's index
local function units_of_symbols(image, inventories)
  local markers, found, first, unit = {}, {}, 1, nil
  for _, inventory in ipairs(inventories) do markers[inventory.questions[1].symbol] = inventory.unit end
  for index, symbol in ipairs(image.symbols) do
    if symbol.kind == "file" or symbol.is_global then
      for earlier = first, index - 1 do found[earlier] = unit end
      first, unit = index + 1, nil
    end
    unit = markers[symbol.name] or unit
  end
  return found
end

---@param program kiln.LoadedProgram
---@param code kiln.Code
---@param inventories kiln.Inventory[]
---@param linkage kiln.Linkage
local function read_second_tier(program, code, inventories, linkage)
  local image, base = object_format.read(assert(code.image)), program.base
  local units, words = units_of_symbols(image, inventories), image:loaded_words()
  program.objects, program.size = {}, object_format.extent(image.bytes)
  for index, symbol in ipairs(image.symbols) do
    local section = symbol.is_defined and image.sections[symbol.section]
    program.objects[(units[index] or 0) .. ":" .. symbol.name] = section and {
      address = base + symbol.value, size = symbol.size, is_function = symbol.kind == "function",
      is_read_only = not section.is_writable,
    } or nil
  end
  local function constructed(address, size)
    for offset, bytes in pairs(code.constructed) do
      local at = address - base - offset
      if at >= 0 and at < #bytes then return bytes:sub(at + 1, at + size) end
    end
    return nil
  end
  function program.initial(address, size)
    local bytes = constructed(address, size) or image:bytes_at(address - base, size)
    return bytes ~= "" and bytes or nil
  end
  local pointers = {}
  for offset, word in pairs(words) do
    pointers[base + offset] = (word.symbol and splice.number(linkage:resolve(word.symbol)) or base) + word.addend
  end
  function program.initial_pointer(address)
    if pointers[address] and not constructed(address, 8) then return pointers[address] end
    return string.unpack("=i8", program.initial(address, 8) or ("\0"):rep(8))
  end
end

---Gives each array both its count and its size.
---@param type kiln.Type
---@param seen table<kiln.Type, true>
local function settle(type, seen)
  if seen[type] then return end
  seen[type] = true
  if type.target then settle(type.target, seen) end
  for _, member in ipairs(type.members or {}) do settle(member.type, seen) end
  if type.kind ~= "array" then return end
  local unit = type.target.size or 0
  type.count = type.count or unit > 0 and (type.size or 0) // unit or 0
  type.size = type.count * unit
end

---Completes an inventory. The compiler has dropped the answers that lay in code which can never run.
---@param inventory kiln.Inventory
---@param objects table of a program that was compiled with its questions
local function add_answers(inventory, objects)
  local unit, seen = inventory.unit .. ":", {}
  for _, questions in ipairs(inventory.questions) do
    local object = objects[unit .. questions.symbol]
    local bytes = object and M.bytes(object.address, 8 * #questions.keys)
    for index, key in ipairs(bytes and questions.keys or {}) do
      questions.tables[index][key] = string.unpack("=i8", bytes, 8 * index - 7)
    end
  end
  for _, bit_field in ipairs(inventory.bit_fields) do
    local object = objects[unit .. bit_field.symbol]
    if object then glue_layouts.place_bit_field(bit_field.field, M.bytes(object.address, bit_field.record.size)) end
  end
  for _, variable in ipairs(inventory.variables) do
    if variable.size then
      variable.type.size = variable.size
      settle(variable.type, seen)
    end
  end
  for _, addressed in pairs(inventory.functions) do
    for _, type in ipairs(addressed.parts) do settle(type, seen) end
  end
  for _, record in pairs(inventory.records) do settle(record, seen) end
end

---@param program kiln.LoadedProgram
---@param inventory kiln.Inventory answered
---@param code kiln.Code
local function add_unit(program, inventory, code)
  local function find(symbol, is_static)
    local object_key = (is_static and inventory.unit or 0) .. ":" .. symbol
    return program.objects[object_key], is_static and inventory.path .. ":" .. symbol or symbol, object_key
  end
  for _, variable in ipairs(inventory.variables) do
    local object, key, object_key = find(variable.mangled or variable.symbol, variable.is_static)
    local is_elsewhere = variable.mangled and (code.replaced[variable.mangled] or object and object.is_listed)
    if object and variable.size and object.size >= variable.size and not is_elsewhere then
      object.is_listed = true -- each unit that uses an inline variable has it
      local resident = variable --[[@as kiln.Resident]]
      if object.size > variable.size then -- a flexible array member has elements
        resident.type = types.opaque(variable.type.id)
        resident.type.size, resident.size = object.size, object.size
      end
      resident.key, resident.object_key, resident.own, resident.home = key, object_key, object.address, object.address
      resident.is_writable, resident.owner = not (object.is_read_only or variable.is_const), code.handle
      resident.guard_address = variable.guard and (find(variable.guard, variable.is_static) or {}).address
      program.has_state = program.has_state or not variable.is_const
      table.insert(program.variables, resident)
    end
  end
  for name, record in pairs(inventory.records) do program.records[inventory.path .. ":" .. name] = record end
  for name, class in pairs(inventory.classes or {}) do
    class.name, program.classes[inventory.path .. ":" .. name] = name, class
    local object, key = find(class.table or "", program.objects[inventory.unit .. ":" .. (class.table or "")])
    if class.table and object then
      program.tables[key] =
        { name = name, classes = class.classes, address = object.address, size = object.size, earlier = {} }
      program.has_state = true
    end
  end
  for name, addressed in pairs(inventory.functions) do
    local object, key, object_key = find(name, program.objects[inventory.unit .. ":" .. name])
    local own = object and object.is_function and object.address
    if code.image then own = addressed.door and program.base + addressed.door end
    if own and not program.functions[key] then
      local found = addressed --[[@as kiln.Function]]
      found.name, found.key, found.object_key, found.own, found.home = name, key, object_key, own, own
      found.owner, found.records = code.handle, program.records
      program.functions[key], program.doors[own], program.has_state = found, found, true
    end
  end
end

---@param code kiln.Code with `variables`, which are used up
---@param linkage kiln.Linkage
---@param listed kiln.Program? the first tier's objects, if `variables` were answered by another compile of its text
---@return kiln.LoadedProgram
function M.read(code, linkage, listed)
  local program = { base = splice.number(code.base), size = code.size, variables = {}, functions = {}, doors = {} }
  program.records, program.waiting, program.classes, program.tables, program.owner = {}, {}, {}, {}, code.handle
  local inventories = code.image and serial.decode(code.variables) or code.variables --[[@as any]]
  if code.image then
    read_second_tier(program, code, inventories, linkage)
  else
    read_first_tier(program, listed or comparisons.read_program(code))
  end
  for _, inventory in ipairs(inventories) do
    if not listed then add_answers(inventory, program.objects) end
    add_unit(program, inventory, code)
  end
  return program
end

---Whether first-tier code has variables, or takes a function's address outside the glue's tables.
---@param code kiln.Code
---@param listed kiln.Program
---@param prefix string of the glue's names
---@return boolean
local function may_have_state(code, listed, prefix)
  local is_function, in_glue = {}, {}
  for key, object in pairs(listed.objects) do
    if key:find(prefix, 1, true) then
      for word = object.address, object.is_function and 0 or object.address + object.size - 1, 8 do
        in_glue[word] = true
      end
    elseif object.is_function then
      is_function[object.address] = true
    elseif not key:find("^=") then
      return true
    end
  end
  for at = 1, #code.references, 24 do
    local word, own = string.unpack("=i8i8", code.references, at)
    if is_function[own] and not in_glue[word] then return true end
  end
  return false
end

---Reads first-tier code that was compiled without the questions, by compiling it again with them.
---@param code kiln.Code
---@param request kiln.Request
---@param linkage kiln.Linkage
---@return kiln.LoadedProgram?
function M.read_unasked(code, request, linkage)
  local listed = comparisons.read_program(code)
  local probe = may_have_state(code, listed, request.prefix) and require("kiln.c.tcc").probe(request, code)
  if not probe then return nil end
  local objects = comparisons.read_program(probe).objects
  for _, inventory in ipairs(probe.variables) do add_answers(inventory, objects) end
  code.variables = probe.variables
  return M.read(code, linkage, listed)
end

return M
