-- The values of `defines` as C spells them.
local list = require "kiln.util.list"

local M = {}

---@param value number|string|true
---@return string
local function macro_text(value)
  if value == true then return "1" end
  if type(value) ~= "number" or math.type(value) == "integer" then return tostring(value) end
  if value ~= value then return "(0.0 / 0.0)" end
  if value == math.huge then return "(1.0 / 0.0)" end
  if value == -math.huge then return "(-1.0 / 0.0)" end
  local digits = ("%.15g"):format(value)
  if tonumber(digits) ~= value then digits = ("%.17g"):format(value) end
  digits = digits:gsub("[^%de+-]+", ".") -- whatever the locale's decimal point is
  return digits:find("[.e]") and digits or digits .. ".0"
end

---@param defines table<string, number|string|boolean>
---@return string[] definitions each "NAME=value", sorted
function M.spell(defines)
  local definitions = {}
  for _, name in ipairs(list.keys(defines)) do
    if defines[name] then table.insert(definitions, name .. "=" .. macro_text(defines[name])) end
  end
  return definitions
end

return M
