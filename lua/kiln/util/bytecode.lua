-- What a Lua function's code names, read from its Lua 5.4 bytecode.
local M = {}

local HEADER_BYTES = 32
local GET_UPVALUE, GET_GLOBAL, SET_GLOBAL = 9, 11, 15
local INTEGER, FLOAT, SHORT_STRING, LONG_STRING = 3, 19, 4, 20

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

---Reads the start of a function.
---@param dump kiln.Dump
---@return string code
---@return table<integer, string> strings
local function read_code(dump)
  read_string(dump) -- its source, then its first and last lines, and three counts
  for _ = 1, 2 do read_size(dump) end
  take(dump, 3)
  return take(dump, 4 * read_size(dump)), read_constants(dump)
end

---`visit` also gets, for each upvalue from 0, the index of the outermost function's that it is, if any.
---@param dump kiln.Dump
---@param enclosing table<integer, integer>? the same for the function around this one
---@param visit fun(code: string, strings: table<integer, string>, outer: table<integer, integer>)
local function read_function(dump, enclosing, visit)
  local code, strings = read_code(dump)
  local outer = {}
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

---@param fn function
---@return kiln.Dump
local function dump_of(fn)
  return { bytes = string.dump(fn, true), at = HEADER_BYTES + 1 }
end

---The strings among a Lua function's constants, by their index from 0.
---@param fn function
---@return table<integer, string>
function M.find_strings(fn)
  return (select(2, read_code(dump_of(fn))))
end

---The globals that a Lua function and those that it defines use.
---@param fn function
---@param environment integer the index of its upvalue _ENV
---@return table<string, boolean> whether each may be assigned
function M.find_globals(fn, environment)
  local globals = {}
  read_function(dump_of(fn), nil, function(code, strings, outer)
    local may_be_any = false
    for position = 1, #code, 4 do
      local word = string.unpack("I4", code, position)
      local operation, a, b, c = word & 0x7f, word >> 7 & 0xff, word >> 16 & 0xff, word >> 24
      if operation == GET_GLOBAL and outer[b] == environment then
        globals[strings[c]] = globals[strings[c]] or false
      elseif operation == SET_GLOBAL and outer[a] == environment then
        globals[strings[b]] = true
      elseif operation == GET_UPVALUE and outer[b] == environment then -- for a long name, or past 255 constants
        may_be_any = true
      end
    end
    for _, text in next, may_be_any and strings or {} do globals[text] = true end
  end)
  return globals
end

return M
