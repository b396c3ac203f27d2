-- Reads an op's table of options.
local M = {}

---@param value any
---@return string
function M.describe(value)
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

return M
