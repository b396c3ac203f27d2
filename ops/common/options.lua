-- What every op does with its arguments: reads options, refuses bad values, and makes results of the size they ask for.
-- An op runs this file by its path, so that it has no public name, and lists it in `lua_files` for exports.
local kiln = require "kiln"

local M = {}

---@param value any
---@return string
function M.describe(value)
  if type(value) == "string" and #value <= 40 and not value:find("%c") then return '"' .. value .. '"' end
  if value ~= value then return "NaN" end
  local shown = type(value) == "number" or type(value) == "boolean"
  return shown and tostring(value) or type(value)
end

---@param op string
---@param argument string
---@param expected string
---@param value any
function M.refuse(op, argument, expected, value)
  error(("%s: '%s' must be %s, got %s"):format(op, argument, expected, M.describe(value)), 0)
end

---Calls a native function that checks an argument's elements, and raises its failure in the op's name. A static graph
---cannot record a check in Lua, which would read them.
---@param op string
---@param native_check function returns a kiln_status
---@param ... any
function M.check(op, native_check, ...)
  local has_passed, problem = pcall(native_check, ...)
  if has_passed then return end
  error(type(problem) == "string" and problem:gsub("^[%w_<>]+:", op .. ":") or problem, 0)
end

---A new tensor for a result. If it cannot be made, the error names the arguments that decide its size.
---@param op string
---@param arguments string such as "'a' and 'b'"
---@param shape integer[]
---@param dtype string
---@param device string
---@return kiln.Tensor
function M.result(op, arguments, shape, dtype, device)
  local made, result = pcall(kiln.empty, shape, dtype, device)
  if made then return result end
  error(("%s: cannot make the [%s] result for %s: %s"):format(op, table.concat(shape, ", "), arguments, result), 0)
end

---Returns `given` completed from `defaults`. A key that `defaults` lacks raises.
---@param op string
---@param given any
---@param defaults table<string, any>
---@return table<string, any>
function M.read(op, given, defaults)
  if given == nil then return defaults end
  if type(given) ~= "table" then M.refuse(op, "options", "a table", given) end
  local options, names = {}, {}
  for name, value in pairs(defaults) do options[name], names[#names + 1] = value, name end
  table.sort(names)
  for name, value in pairs(given) do
    if defaults[name] == nil then
      error(("%s: unknown option '%s'; the options are: %s"):format(op, name, table.concat(names, ", ")), 0)
    end
    options[name] = value
  end
  return options
end

---Makes each named function refuse arguments past its count. The same ops elsewhere take more, such as an output to
---fill or a second radius, and to ignore one would give a wrong result.
---@param functions table<string, function>
---@param counts table<string, integer>
---@return table<string, function> functions
function M.limit_arguments(functions, counts)
  for name, count in pairs(counts) do
    local run = functions[name]
    functions[name] = function(...)
      for place = count + 1, select("#", ...) do
        if select(place, ...) ~= nil then error(("%s: takes %d arguments, got %d"):format(name, count, place), 0) end
      end
      return run(...)
    end
  end
  return functions
end

return M
