-- Which upvalues and fields a Lua function's code depends on, read from its Lua 5.4 bytecode.
--
-- A read that only feeds a write to the same place, as in `calls = calls + 1`, is no dependence.
local M = {}

local HEADER_BYTES = 32
local GET_UPVALUE, SET_UPVALUE, GET_GLOBAL, SET_GLOBAL = 9, 10, 11, 15
local FIRST_ARITHMETIC, LAST_ARITHMETIC = 21, 45

-- The operations on a field whose key is a constant.
local READS_FIELD, WRITES_FIELD = { [11] = true, [14] = true }, { [15] = true, [18] = true }

-- Arithmetic is followed by an instruction for its metamethod, and only then by the write.
local WRITE_DISTANCE = 3

local INTEGER, FLOAT, SHORT_STRING, LONG_STRING = 3, 19, 4, 20

---@class kiln.Dependences
---@field names table<string, true> every string in the code
---@field fields table<string, true> the keys that it reads
---@field updated table<string, true> those that it reads only to write them
---@field upvalues table<integer, true> the indices of those that it reads

---@class kiln.Dump
---@field bytes string
---@field at integer

---@param dump kiln.Dump
---@param count integer
---@return string
local function take(dump, count)
  dump.at = dump.at + count
  return dump.bytes:sub(dump.at - count, dump.at - 1)
end

---@param dump kiln.Dump
---@return integer
local function read_size(dump)
  local size = 0
  repeat
    local byte = take(dump, 1):byte()
    size = size << 7 | byte & 0x7f
  until byte >= 0x80
  return size
end

---@param dump kiln.Dump
---@return string
local function read_string(dump)
  return take(dump, math.max(read_size(dump) - 1, 0))
end

---@param dump kiln.Dump
---@return table<integer, string> strings by their index, from 0
local function read_constants(dump)
  local strings = {}
  for index = 0, read_size(dump) - 1 do
    local tag = take(dump, 1):byte()
    if tag == INTEGER or tag == FLOAT then take(dump, 8) end
    if tag == SHORT_STRING or tag == LONG_STRING then strings[index] = read_string(dump) end
  end
  return strings
end

---@param code string
---@param position integer from 0
---@return integer? operation
---@return integer? b
---@return integer? c
---@return integer? a
local function decode(code, position)
  if 4 * position >= #code then return nil end
  local instruction = string.unpack("I4", code, 4 * position + 1)
  return instruction & 0x7f, instruction >> 16 & 0xff, instruction >> 24, instruction >> 7 & 0xff
end

---@param code string
---@param strings table<integer, string>
---@param outer table<integer, integer> for each upvalue, from 0, the outermost function's that it is, if any
---@param found kiln.Dependences
local function find_reads(code, strings, outer, found)
  for position = 0, #code // 4 - 1 do
    local operation, b, c = decode(code, position)
    local following = decode(code, position + 1) or 0
    local last, target = decode(code, position + WRITE_DISTANCE)
    local is_update = following >= FIRST_ARITHMETIC and following <= LAST_ARITHMETIC
    if operation == GET_UPVALUE and outer[b] and not (is_update and last == SET_UPVALUE and target == b) then
      found.upvalues[outer[b]] = true
    elseif READS_FIELD[operation] then
      local keys = is_update and WRITES_FIELD[last] and target == c and found.updated or found.fields
      keys[strings[c]] = true
    end
  end
end

---@param dump kiln.Dump
---@param enclosing table<integer, integer>? as `outer`, for the function around this one
---@param visit fun(code: string, strings: table<integer, string>, outer: table<integer, integer>)
local function read_function(dump, enclosing, visit)
  read_string(dump) -- its source, then its first and last lines, and three counts
  for _ = 1, 2 do read_size(dump) end
  take(dump, 3)
  local code = take(dump, 4 * read_size(dump))
  local strings, outer = read_constants(dump), {}
  for index = 0, read_size(dump) - 1 do
    local is_local, source = take(dump, 3):byte(1, 2)
    if not enclosing then
      outer[index] = index + 1
    elseif is_local == 0 then
      outer[index] = enclosing[source]
    end
  end
  visit(code, strings, outer)
  for _ = 1, read_size(dump) do read_function(dump, outer, visit) end
  for _ = 1, 4 do read_size(dump) end -- the tables for debugging, which are empty
end

---Adds to `names`, `fields` and `updated`, for a Lua function and those that it defines.
---@param fn function
---@param names table<string, true>
---@param fields table<string, true>
---@param updated table<string, true>
---@return table<integer, true> upvalues
function M.find_dependences(fn, names, fields, updated)
  local found = { names = names, fields = fields, updated = updated, upvalues = {} }
  read_function({ bytes = string.dump(fn, true), at = HEADER_BYTES + 1 }, nil, function(code, strings, outer)
    for _, text in next, strings do names[text] = true end
    find_reads(code, strings, outer, found)
  end)
  return found.upvalues
end

---The globals that a Lua function and those that it defines use.
---@param fn function
---@param environment integer the index of its upvalue _ENV
---@return table<string, boolean> whether each may be assigned
function M.find_globals(fn, environment)
  local globals = {}
  read_function({ bytes = string.dump(fn, true), at = HEADER_BYTES + 1 }, nil, function(code, strings, outer)
    for position = 0, #code // 4 - 1 do
      local operation, b, c, a = decode(code, position)
      if operation == GET_GLOBAL and outer[b] == environment then
        globals[strings[c]] = globals[strings[c]] or false
      elseif operation == SET_GLOBAL and outer[a] == environment then
        globals[strings[b]] = true
      elseif operation == GET_UPVALUE and outer[b] == environment then -- for a long name, or past 255 constants
        for _, text in next, strings do globals[text] = true end
      end
    end
  end)
  return globals
end

return M
