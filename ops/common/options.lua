-- Reads an op's table of options, and counts its arguments.
local M = {}

---@param value any
---@return string
function M.describe(value)
  if type(value) == "string" and #value <= 40 and not value:find("%c") then return '"' .. value .. '"' end
  local shown = type(value) == "number" or type(value) == "boolean"
  return shown and tostring(value) or type(value)
end

---Returns `given` completed from `defaults`. A key that `defaults` lacks raises.
---@param op string
---@param given any
---@param defaults table<string, any>
---@return table<string, any>
function M.read(op, given, defaults)
  if given == nil then return defaults end
  if type(given) ~= "table" then error(("%s: 'options' must be a table, got %s"):format(op, M.describe(given)), 0) end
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
