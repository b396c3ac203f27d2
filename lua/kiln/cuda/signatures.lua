-- Kernels, variables and constants with their exact types. The PTX that will run says what exists, and a second
-- compile with -G says what it is. A kernel on which the two disagree is never launched.
local dwarf = require "kiln.cuda.dwarf"
local expressions = require "kiln.ctypes.expression"
local lengths = require "kiln.ctypes.length"
local list = require "kiln.util.list"
local outlines = require "kiln.cuda.source.outline"
local symbols = require "kiln.cuda.symbols"
local tokens = require "kiln.source.tokens"
local traits = require "kiln.cuda.traits"
local type_readers = require "kiln.cuda.types"
local types = require "kiln.ctypes"

local M = {}

M.PROBE_PREFIX = "kiln_constant_"
local TAG = dwarf.TAG
local BOOLEANS = { ["true"] = 1, ["false"] = 0 }
local DTYPE_TYPEDEFS = list.set "kiln_scalar kiln_acc"
local TOOLKIT_NAMESPACES = list.set "cuda cub thrust cooperative_groups nv"

---@class kiln.cuda.Kernel
---@field name string with its namespaces and template arguments
---@field symbol string
---@field type kiln.Type? a function type
---@field scalars integer[] the parameters that point to kiln_scalar
---@field problem string? why it cannot be launched

---@class kiln.cuda.Variable
---@field key string the same in every compile of the source
---@field symbol string
---@field name string? nil for a function's static
---@field type kiln.Type
---@field size integer
---@field is_const boolean
---@field follows_dtype boolean its type is made of kiln_scalar or kiln_acc
---@field initial string? a hash of its initialiser
---@field holds_addresses boolean its initial value points into its own module

local function is_toolkits(name)
  return TOOLKIT_NAMESPACES[name:match("^(.-)::")] or name:find("^__")
end

local function size_in_ptx(declaration)
  local bits, count = declaration:match("%.[bfsu](%d+)%s"), declaration:match("%[(%d+)%]")
  return bits and tonumber(bits) // 8 * (tonumber(count) or 1)
end

---@param ptx string
---@return { symbol: string, sizes: integer[] }[]
local function list_entries(ptx)
  local entries, at = {}, ptx:find(".entry ", 1, true)
  while at do
    local symbol, parameters = ptx:match("^%.entry%s+([^%s(]+)%s*%(([^)]*)%)", at)
    local sizes = {}
    for declaration in (parameters or ""):gmatch("%.param[^,]*") do sizes[#sizes + 1] = size_in_ptx(declaration) end
    entries[#entries + 1] = symbol and { symbol = symbol, sizes = sizes }
    at = ptx:find(".entry ", at + 1, true)
  end
  return entries
end

---@param ptx string
---@return table<string, { symbol: string, size: integer, value: string }> by stable symbol
local function list_globals(ptx)
  local globals = {}
  for line in ptx:gmatch("\n(%.[^\n]*)") do
    local head = line:match("^[^=;]*")
    local is_defined_here = (head:find("%.global%s") or head:find("%.const%s")) and not head:find("^%.extern")
    local symbol = is_defined_here and head:match("%.[bfsu]%d+%s+([^%s%[]+)")
    if symbol then
      local value = line:match("^=%s*([^;]*)", #head + 1) or ""
      globals[symbols.stable(symbol)] = { symbol = symbol, size = size_in_ptx(head), value = value }
    end
  end
  return globals
end

---@param type kiln.Type resolved
---@return boolean
local function is_number(type)
  return type.kind == "int" or type.kind == "float"
end

---PTX writes a float as 0f or 0d and its bits, an integer in decimal, and nothing for zero.
local function constant_value(global, type)
  local kind, digits = global.value:match("^0([fd])(%x+)")
  if kind then return (string.unpack("<" .. kind, string.pack("<i8", tonumber(digits, 16)))) end
  if type.kind == "float" then return 0.0 end
  local value, unused = 0, 64 - type.size * 8
  for digit in global.value:gmatch("%d") do value = value * 10 + tonumber(digit) end
  if global.value:find("^%-") then value = -value end
  value = value << unused -- shifting back then cuts it to its size, and a division keeps the sign
  return type.signed and value // (1 << unused) or value >> unused
end

---The kernel as it is written: the same name and parameter names, and of those the nearest line.
---@param outline kiln.cuda.Outline
---@return kiln.cuda.WrittenKernel? definition
---@return kiln.cuda.WrittenKernel[] namesakes with as many parameters
local function find_written(outline, name, line, parameters)
  local best, best_distance, namesakes = nil, math.huge, {}
  for _, written in ipairs(outline.kernels) do
    local is_namesake = written.name == name or written.name == written.scope .. name
    if is_namesake and #written.parameters == #parameters then namesakes[#namesakes + 1] = written end
    local distance = math.max(written.first_line - line, line - written.last_line, 0)
    if is_namesake and written.is_defined and distance < best_distance then best, best_distance = written, distance end
  end
  return best, namesakes
end

---The values of a template's integer arguments, by parameter name.
local function template_values(written, instance)
  local values, words = {}, tokens.read(instance:match("<(.*)>$") or "")
  for index, argument in ipairs(tokens.split(words, 1, #words, true)) do
    local parameter, text = (written.template or {})[index], table.concat(argument):gsub("^%b()", "")
    local value = BOOLEANS[text] or expressions.integer(text)
    if parameter and parameter.name then values[parameter.name] = value end
  end
  return values
end

---Compiles the lengths that one declaration of the kernel gives. `members` line up with its parameters by `locate`.
---@return string? problem
local function add_lengths(written, members, constants, values, locate)
  local named = {}
  for index, member in ipairs(members) do named[index] = { type = member.type } end
  for index, parameter in ipairs(written.parameters) do
    if locate(index, parameter) then named[locate(index, parameter)].name = parameter.name end
  end
  for index, parameter in ipairs(written.parameters) do
    local member = members[locate(index, parameter)]
    if member and parameter.length and not member.length_text then
      local text = outlines.map_constants(parameter.length, function(piece)
        local value = values[piece] or constants["length " .. written.scope .. piece]
        return value and ("(%d)"):format(value)
      end)
      local steps, obstacle = lengths.compile(text, named)
      if steps and types.resolve(member.type).kind == "pointer" then
        member.length_text, member.length_steps = parameter.length, steps
      elseif steps then
        return ("KILN_LEN(%s) follows '%s', which is not a pointer"):format(parameter.length, parameter.name)
      elseif not parameter.is_bound then
        return ("KILN_LEN(%s) cannot be worked out at '%s'; on a kernel it takes integer parameters and constants")
          :format(parameter.length, obstacle)
      end
    end
  end
  return nil
end

local function same_types(a, b)
  for index, parameter in ipairs(a.parameters) do
    local other = b.parameters[index]
    if not other or table.concat(parameter.type, " ") ~= table.concat(other.type, " ") then return false end
  end
  return true
end

---Takes lengths from the kernel's definition, then from its prototypes.
---@return string? problem
local function bind_lengths(context, kernel, die, members)
  local definition, namesakes = find_written(context.outline, kernel.name:match("^[^<]*"), die.line or 0, members)
  if not definition then return nil end
  local values, positions = template_values(definition, kernel.name), {}
  for index, member in ipairs(members) do positions[member.name or index] = index end
  local problem = add_lengths(definition, members, context.constants, values, function(_, parameter)
    return positions[parameter.name]
  end)
  for _, written in ipairs(namesakes) do
    if not (problem or written.is_defined) and same_types(written, definition) then
      problem = add_lengths(written, members, context.constants, values, function(index) return index end)
    end
  end
  return problem
end

---Asks for each struct that a parameter points to but that has no size, as the source spells it if possible.
local function want_pointees(context, kernel, die, members)
  local written = find_written(context.outline, kernel.name:match("^[^<]*"), die.line or 0, members)
  for index, member in ipairs(members) do
    local type = types.resolve(member.type)
    local target = type.kind == "pointer" and types.resolve(type.target)
    if target and target.kind == "record" and not target.size then
      local parameter = written and not written.template and written.parameters[index]
      local pointer = parameter and tokens.join(parameter.type):gsub("%*[%w_ ]*$", "*") or target.name .. " *"
      table.insert(context.wanted, { key = pointer, pointer = pointer, scope = written and written.scope or "" })
    end
  end
end

---@param symbol string
---@param die kiln.cuda.Die?
---@return string name with its namespaces and template arguments
local function full_name(symbol, die)
  return (symbols.name(symbol) or symbol) .. ((die and die.name or ""):match("<.*>$") or "")
end

---@return kiln.cuda.Kernel
local function describe_kernel(context, entry)
  local die, members = context.by_symbol[symbols.stable(entry.symbol)], {}
  local kernel = { symbol = entry.symbol, name = full_name(entry.symbol, die), scalars = {} }
  if not die then
    kernel.problem = "the compiler did not describe its parameters"
    return kernel
  end
  for _, child in ipairs(die) do
    if child.tag == TAG.PARAMETER then
      local type = context.reader:at(child.type)
      members[#members + 1] = { name = child.name, type = type }
      if types.resolve(type).kind == "pointer" and context.reader:is_spelled_with(child.type, "kiln_scalar") then
        table.insert(kernel.scalars, #members)
      end
    end
  end
  for index = 1, math.max(#members, #entry.sizes) do
    local type = members[index] and types.resolve(members[index].type)
    local sizes_agree = type and type.size == entry.sizes[index]
    if not sizes_agree and type and type.kind == "opaque" then
      kernel.problem = ("Lua has no value for a %s"):format(type.name)
    elseif not sizes_agree then
      kernel.problem = ("the compiler's two accounts of parameter %d disagree"):format(index)
    end
  end
  kernel.problem = kernel.problem or bind_lengths(context, kernel, die, members)
  want_pointees(context, kernel, die, members)
  kernel.type = types.func(types.void, members)
  return kernel
end

---A function's static variable has no name in Lua, but its value too must follow from image to image.
---@return kiln.cuda.Variable?
local function describe_static(key, global)
  local owner = "_Z" .. global.symbol:sub(4):gsub("^NK", "N") -- after "_ZZ" comes its function; K marks a const method
  if is_toolkits(symbols.name(owner) or "") then return nil end
  return {
    key = key, symbol = global.symbol, size = global.size, type = types.void, is_const = false,
    holds_addresses = global.value:find("%f[%w_][%a_]") ~= nil, follows_dtype = true,
    initial = require("kiln.core.system").hash(global.value),
  }
end

local function add_constant(found, name, value, type)
  found.constants[name] = value
  found.unsigned[name] = value and value < 0 and type.kind == "int" and not type.signed or nil
end

---A const number needs no device, so it joins the constants instead.
---@return kiln.cuda.Variable?
local function describe_variable(context, found, key, global)
  local die, name, rest = context.by_symbol[key], symbols.name(global.symbol)
  if not die and global.symbol:find("^_ZZ") then return describe_static(key, global) end
  if not die or die.tag ~= TAG.VARIABLE then return nil end
  if name and is_toolkits(name) then return nil end
  if rest:find("^I") then name = nil end -- it belongs to a template
  local type = types.resolve(context.reader:at(die.type))
  if name and context.reader:is_const(die.type) and is_number(type) then
    add_constant(found, name, constant_value(global, type), type)
    return nil
  end
  return {
    key = key, symbol = global.symbol, name = name, size = global.size, type = context.reader:at(die.type),
    is_const = context.reader:is_const(die.type), holds_addresses = global.value:find("%f[%w_][%a_]") ~= nil,
    follows_dtype = context.reader:contains(die.type, DTYPE_TYPEDEFS),
    initial = require("kiln.core.system").hash(global.value),
  }
end

---Completes the DIEs that kernels and variables lead to, or wants the probes that would.
local function add_traits(context, dies, entries, globals, instance)
  local inquiry = traits.inquiry(dies, context.outline, context.constants, context.wanted)
  for _, entry in ipairs(entries) do
    local die = context.by_symbol[symbols.stable(entry.symbol)]
    local is_instance = instance and instance.symbol == entry.symbol -- DWARF omits its arguments' namespaces
    if die then inquiry:start_at(die, full_name(entry.symbol, die), is_instance and instance.expression or nil) end
  end
  for _, key in ipairs(list.keys(globals)) do
    local die, name, rest = context.by_symbol[key], symbols.name(globals[key].symbol)
    if die and name and not (rest:find("^I") or is_toolkits(name)) then inquiry:start_at(die, name) end
  end
end

---@param ptx string
---@param debug_ptx string
---@param outline kiln.cuda.Outline
---@param probes kiln.cuda.Probe[] those that the debug compile had
---@param instance { symbol: string, expression: string }? the template kernel that was asked for
---@return { kernels: kiln.cuda.Kernel[], variables: kiln.cuda.Variable[], constants: table<string, number> }
---@return kiln.cuda.Probe[] wanted further probes that would complete the types
function M.read(ptx, debug_ptx, outline, probes, instance)
  local dies, in_order = dwarf.read(debug_ptx)
  local context = { outline = outline, reader = type_readers.reader(dies), by_symbol = {}, constants = {} }
  context.wanted = {}
  local found = { kernels = {}, variables = {}, constants = {}, unsigned = {} }
  for _, die in ipairs(in_order) do
    local symbol = (die.tag == TAG.FUNCTION or die.tag == TAG.VARIABLE) and die.symbol
    if symbol then context.by_symbol[symbols.stable(symbol)] = die end
  end
  local debug_globals = probes[1] and list_globals(debug_ptx) or {}
  for index, probe in ipairs(probes) do
    local global, die = debug_globals[M.PROBE_PREFIX .. index], context.by_symbol[M.PROBE_PREFIX .. index]
    local type = global and die and types.resolve(context.reader:at(die.type))
    local value = type and is_number(type) and constant_value(global, type) or nil
    context.constants[probe.key] = value
    add_constant(found, probe.key, probe.is_public and value or nil, type)
  end
  local entries, globals = list_entries(ptx), list_globals(ptx)
  add_traits(context, dies, entries, globals, instance)
  for index, entry in ipairs(entries) do found.kernels[index] = describe_kernel(context, entry) end
  for _, key in ipairs(list.keys(globals)) do
    found.variables[#found.variables + 1] = describe_variable(context, found, key, globals[key])
  end
  return found, context.wanted
end

return M
