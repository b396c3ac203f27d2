-- Compares the initial values of two versions of a variable, and carries the current value from one to the other.
local layouts = require "kiln.c.state.layouts"
local programs = require "kiln.c.state.program"
local splice = require "kiln.core.splice"
local target = require "kiln.target"

local M = {}

local UNTYPED = { void = true, opaque = true }

---@param value integer
---@return boolean
local function is_address(value)
  return value >= target.LOWEST_ADDRESS and value <= target.HIGHEST_ADDRESS
end

---Makes a search for the variable that holds an address.
---@param program kiln.LoadedProgram
---@param place "own"|"home"
---@return fun(address: integer): kiln.Resident?
local function finder(program, place)
  local sorted
  return function(address)
    if not sorted then
      sorted = table.move(program.variables, 1, #program.variables, 1, {})
      table.sort(sorted, function(a, b) return a[place] < b[place] end)
    end
    local low, high = 0, #sorted
    while low < high do
      local middle = (low + high + 1) // 2
      if sorted[middle][place] <= address then low = middle else high = middle - 1 end
    end
    local found = sorted[low]
    return found and address < found[place] + found.size and found or nil
  end
end

---Makes a search for the variable that a pointer leads into, and the offset there. The end of one array is often the
---start of another variable, so the pointer's type decides between them.
---@param program kiln.LoadedProgram
---@param place "own"|"home"
---@return fun(address: integer, wanted: kiln.Type): kiln.Resident?, integer
local function locator(program, place)
  local find = finder(program, place)
  return function(address, wanted)
    local found = find(address)
    local before = not (found and found[place] < address) and find(address - 1)
    if before and before.type.kind == "array" and layouts.is_same(before.type.target, wanted) then
      if not (found and layouts.starts_with(found.type, wanted)) then found = before end
    end
    return found, found and address - found[place] or 0
  end
end

---@param program kiln.LoadedProgram
---@param address integer
---@return boolean
local function is_inside(program, address)
  return address >= program.base and address < program.base + program.size
end

---@param program kiln.LoadedProgram
---@param value integer
---@return boolean whether it is an address outside the program
function M.is_elsewhere(program, value)
  return is_address(value) and not is_inside(program, value)
end

---@param program kiln.LoadedProgram
---@param address integer
---@param size integer
---@return string
local function initial_bytes(program, address, size)
  return program.initial(address, size) or ("\0"):rep(size)
end

---@param program kiln.LoadedProgram
---@param address integer
---@return string
local function initial_text(program, address)
  local size = 64
  while true do
    local bytes = program.initial(address, size) or ""
    if #bytes < size or bytes:find("\0", 1, true) then return bytes:match("^[^\0]*") end
    size = size * 4
  end
end

---Makes a test of whether a variable's initialiser has been edited: whether any part that both versions have starts
---with another value. So adding a field, with its value, is no edit.
---@param old kiln.LoadedProgram
---@param new kiln.LoadedProgram
---@param heirs table<kiln.Resident, kiln.Resident>
---@return fun(steps: kiln.Step[], older: kiln.Resident, newer: kiln.Resident): boolean
function M.edit_test(old, new, heirs)
  local locate_old, locate_new, differs = locator(old, "own"), locator(new, "own"), {}
  function differs.bytes(step, from, to)
    local before, after = old.initial(from, step.size), new.initial(to, step.size)
    if before and after then return before ~= after end
    return (before or after or ""):find("[^\0]") ~= nil
  end
  function differs.number(step, from, to)
    local before = layouts.decode(step.old, initial_bytes(old, from, layouts.number_size(step.old)))
    local after = layouts.decode(step.new, initial_bytes(new, to, layouts.number_size(step.new)))
    if layouts.renumber(step, before) == after then return false end
    if step.is_renumbered then return before ~= 0 or after ~= 0 end -- zero may only be the lack of an initialiser
    -- 0.1 is one initialiser, though a float and a double hold different numbers for it.
    local are_floats = step.old.type.kind == "float" and step.new.type.kind == "float"
    return not are_floats or string.pack("f", before) ~= string.pack("f", after)
  end
  function differs.pointer(step, from, to)
    local before, after, wanted = old.initial_pointer(from), new.initial_pointer(to), step.old.type.target
    if not (is_address(before) and is_address(after)) then return before ~= after end
    if is_inside(old, before) ~= is_inside(new, after) then return true end
    if not is_inside(old, before) then return false end -- an import's may have moved
    if old.doors[before] and new.doors[after] then return old.doors[before].key ~= new.doors[after].key end
    local older, offset = locate_old(before, wanted)
    local newer, new_offset = locate_new(after, step.new.type.target)
    if older and newer and (offset < older.size) == (new_offset < newer.size) then
      return heirs[older] ~= newer or layouts.follow(older.type, newer.type, offset, wanted) ~= new_offset
    end
    local is_text = wanted.kind == "int" and wanted.size == 1
    local is_named = older and offset < older.size or newer and new_offset < newer.size
    return is_text and not is_named and initial_text(old, before) ~= initial_text(new, after)
  end
  return function(steps, older, newer)
    return layouts.walk(steps, older.own, newer.own, differs)
  end
end

---Says where a reload has put what an address led to, or gives nil if it knows nothing of that address.
---@alias kiln.Move fun(address: integer, wanted: kiln.Type): integer?

---Whether a variable holds a pointer to memory outside the program.
---@param program kiln.LoadedProgram
---@param variable kiln.Resident
---@param kinds table<string, true>? only a pointer to a type of one of these kinds counts
---@return boolean
function M.points_elsewhere(program, variable, kinds)
  return layouts.walk(layouts.match(variable.type, variable.type), variable.home, variable.home, {
    pointer = function(step, from)
      local value = string.unpack("=i8", programs.bytes(from, 8))
      return (not kinds or kinds[step.old.type.target.kind]) and M.is_elsewhere(program, value)
    end,
  })
end

---@param program kiln.LoadedProgram
---@return boolean
local function has_untyped_memory(program)
  for _, variable in ipairs(program.variables) do
    if variable.is_writable and M.points_elsewhere(program, variable, UNTYPED) then return true end
  end
  return false
end

---Points what the new code's constructors have stored in its variables at the objects that stay.
---@param new kiln.LoadedProgram
function M.mend_constructed(new)
  local find, mend = finder(new, "own"), {}
  function mend.pointer(_, at)
    local value = string.unpack("=i8", programs.bytes(at, 8))
    local object = find(value)
    if object and object.home ~= object.own then splice.shift(at, object.home - object.own, false) end
  end
  for _, variable in ipairs(new.variables) do
    if variable.is_set_up then
      layouts.walk(layouts.match(variable.type, variable.type), variable.home, variable.home, mend)
    end
  end
end

---The move of one program's functions and variables.
---@param old kiln.LoadedProgram
---@param new kiln.LoadedProgram
---@param heirs table<kiln.Resident, kiln.Resident>
---@return kiln.Move
function M.move(old, new, heirs)
  -- A function that may be handed memory in an old layout stays cut off, whoever holds its address.
  local locate, may_be_outdated = locator(old, "home"), new.dead_ends and has_untyped_memory(old)
  return function(address, wanted)
    local called = old.doors[address]
    local successor = called and new.functions[called.key]
    local is_cut_off = successor and successor.home ~= called.home
    if is_cut_off and may_be_outdated and layouts.takes_unknown(called.parts) then return nil end
    if successor and successor.id == called.id then return successor.home end
    local older, offset = locate(address, wanted)
    local newer = heirs[older]
    local new_offset = older and newer and layouts.follow(older.type, newer.type, offset, wanted)
    return new_offset and newer.home + new_offset
  end
end

---Ends the scripts' pointers into variables that have moved, since those would lead to the old copies.
---@param old kiln.LoadedProgram
---@param heirs table<kiln.Resident, kiln.Resident>
function M.outdate_pointers(old, heirs)
  local find, moved = finder(old, "home"), {}
  for older, newer in pairs(heirs) do moved[older] = older.is_writable and older.home ~= newer.home or nil end
  if not next(moved) then return end
  require("kiln.core.value").outdate(function(address) return moved[find(address)] end)
end

---Makes a function that says what a pointer of the old program's is to be in the new. It returns nil for the initial
---value, which is also what a pointer to memory in an outdated layout gets.
---@param old kiln.LoadedProgram
---@param moves kiln.Move[]
---@return fun(step: kiln.Step, value: integer, initial: integer): integer?
local function pointer_rule(old, moves)
  return function(step, value, initial)
    if not is_address(value) then return value end
    local wanted, called = assert(step.old.type.target), old.doors[value]
    if value == initial and not is_inside(old, value) then return nil end -- the initialiser may name something else
    for index = #moves, 1, -1 do
      local moved = moves[index](value, wanted)
      if moved then return moved end
    end
    -- Of what an initialiser can point to, only a compound literal has state that nothing else carries.
    local is_literal = is_inside(old, value) and not (called or step.old.type.const or wanted.size == 1)
    if value == initial and not is_literal then return nil end
    return layouts.is_same_throughout(step.old.type, step.new.type) and value or nil
  end
end

---Makes a function that gives a variable the value of its older version.
---@param old kiln.LoadedProgram
---@param moves kiln.Move[] those of what it links to, and last its own
---@return fun(steps: kiln.Step[], older: kiln.Resident, newer: kiln.Resident)
function M.carrier(old, moves)
  local rule, copy = pointer_rule(old, moves), {}
  local old_shift, new_shift = 0, 0 -- from the homes of the variable's two versions to their own memory
  function copy.bytes(step, from, to)
    splice.move(to, from, step.size)
  end
  copy.shared = copy.bytes
  function copy.number(step, from, to)
    local value = layouts.decode(step.old, programs.bytes(from, layouts.number_size(step.old)))
    local size = layouts.number_size(step.new)
    value = layouts.renumber(step, value) or layouts.decode(step.new, programs.bytes(to + new_shift, size))
    local bytes = layouts.encode(step.new, value, programs.bytes(to, size))
    if bytes then splice.fill(to, #bytes, bytes) end
  end
  function copy.pointer(step, from, to)
    local value = string.unpack("=i8", programs.bytes(from, 8))
    local carried = rule(step, value, old.initial_pointer(from + old_shift))
    if not carried then return splice.move(to, to + new_shift, 8) end
    if carried ~= value or from ~= to then splice.fill(to, 8, string.pack("=i8", carried)) end
  end
  local in_place = { pointer = copy.pointer }
  function in_place.number(step, from, to)
    if step.is_renumbered then copy.number(step, from, to) end
  end
  return function(steps, older, newer)
    old_shift, new_shift = older.own - older.home, newer.own - newer.home
    layouts.walk(steps, older.home, newer.home, older.home == newer.home and in_place or copy)
  end
end

return M
