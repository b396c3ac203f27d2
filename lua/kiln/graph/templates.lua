-- Copying and comparing the arguments and results of functions, which may have tensors inside tables.
local identity = require "kiln.util.identity"

local M = {}

local MAX_DEPTH = 16

---@param name string
---@param key any
---@return string
function M.name_of_field(name, key)
  if type(key) == "string" then return name .. "." .. key end
  return ("%s[%s]"):format(name, math.type(key) and key or "?")
end

---@param value any
---@param name string
---@param replace fun(value: any, name: string): any
---@param seen table<table, true>
---@param depth integer
---@return any
local function map(value, name, replace, seen, depth)
  if type(value) ~= "table" then return replace(value, name) end
  if depth == MAX_DEPTH then
    error(("kiln.graph: %s holds itself, or nests over %d deep"):format(name:match("^[^.[]*"), MAX_DEPTH), 0)
  end
  seen[value] = true
  local copy = {}
  for key, item in next, value do
    copy[key] = map(item, M.name_of_field(name, key), replace, seen, depth + 1)
  end
  return debug.setmetatable(copy, debug.getmetatable(value))
end

---A copy of a list and of every table in it, with `replace(value, name)` in the place of each other value.
---@param values table from table.pack
---@param word string starts each name, as in "argument 2[1]"
---@param replace fun(value: any, name: string): any
---@param seen table<table, true>? gets each table that is copied
---@return table
function M.map_list(values, word, replace, seen)
  local copy = { n = values.n }
  for position = 1, values.n do
    copy[position] = map(values[position], word .. " " .. position, replace, seen or {}, 0)
  end
  return copy
end

---Finds where a value departs from a template.
---@param expected any
---@param got any
---@param name string
---@param is_same fun(expected: any, got: any): boolean for what is not a table
---@return string? name
---@return any expected
---@return any got
function M.find_difference(expected, got, name, is_same)
  if type(expected) ~= "table" or type(got) ~= "table" then
    if is_same(expected, got) then return nil end
    return name, expected, got
  end
  for _, keys in ipairs({ expected, got }) do
    for key in next, keys do
      local field = M.name_of_field(name, key)
      local where, left, right = M.find_difference(rawget(expected, key), rawget(got, key), field, is_same)
      if where then return where, left, right end
    end
  end
  if debug.getmetatable(expected) ~= debug.getmetatable(got) then return name, expected, got end
end

---Where two lists from `map_list` differ, such as "2[1]", or nil.
---@param before table
---@param after table
---@return string?
function M.difference(before, after)
  for position = 1, before.n do
    local name = M.find_difference(before[position], after[position], tostring(position), identity.is_same)
    if name then return name end
  end
end

return M
