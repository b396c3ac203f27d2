-- Tables of options, checked against a table of rules.
local suggest = require "kiln.util.suggest"

local M = {}

---@class kiln.OptionRule
---@field expected string completes "must be"
---@field read fun(value: any): any the normal form, or nil to refuse the value
---@field default any

---@param expected string
---@param ... string the Lua types that will do
---@return kiln.OptionRule
function M.of_type(expected, ...)
  local types = require("kiln.util.list").set(table.concat({ ... }, " "))
  local function read(value)
    if types[type(value)] then return value end
  end
  return { expected = expected, read = read }
end

---@param least integer
---@param default integer?
---@return kiln.OptionRule
function M.integer(least, default)
  local function read(value)
    local whole = math.type(value) and math.tointeger(value)
    return whole and whole >= least and whole or nil
  end
  return { expected = ("a whole number of at least %d"):format(least), read = read, default = default }
end

---@param default number?
---@return kiln.OptionRule
function M.amount(default)
  local function read(value)
    local is_valid = math.type(value) and value >= 0 and value < math.huge
    return is_valid and value or nil
  end
  return { expected = "a number that is not negative", read = read, default = default }
end

---One item or a list of them.
---@param expected string
---@param read_item fun(item: any): any
---@return kiln.OptionRule
function M.list(expected, read_item)
  local function read(value)
    local items, given = {}, type(value) == "table" and value or { value }
    for key, item in pairs(given) do
      if math.type(key) ~= "integer" or key < 1 or key > #given or not read_item(item) then return nil end
    end
    for index = 1, #given do items[index] = read_item(given[index]) end
    return items
  end
  return { expected = expected, read = read }
end

---@param value any
---@return string?
function M.text(value)
  local is_valid = type(value) == "string" and value ~= "" and not value:find("\0", 1, true)
  return is_valid and value or nil
end

---@param value any
---@return string
function M.describe(value)
  if type(value) == "string" then return ("'%s'"):format(value) end
  return (math.type(value) or type(value) == "boolean") and tostring(value) or type(value)
end

---@param caller string
---@param given any
---@param rules table<string, kiln.OptionRule>
---@return table options in normal form, with the defaults
function M.read(caller, given, rules)
  if given == nil then given = {} end
  if type(given) ~= "table" then error(("%s: the options must be a table, got %s"):format(caller, type(given)), 0) end
  suggest.check_keys(caller, given, rules)
  local options = {}
  for name, rule in pairs(rules) do
    options[name] = rule.default
    if given[name] ~= nil then
      options[name] = rule.read(given[name])
      if options[name] == nil then
        error(("%s: '%s' must be %s, got %s"):format(caller, name, rule.expected, M.describe(given[name])), 0)
      end
    end
  end
  return options
end

return M
