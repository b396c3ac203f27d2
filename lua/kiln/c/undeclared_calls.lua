-- Calls to functions that nothing has declared, which both tiers treat alike. C guesses a declaration, and the guess
-- gives wrong values unless the unit itself defines the function, in which case the compiler checks it.
local M = {}

---Old code calls these libraries without declaring them, so a unit with such a call is compiled again after them.
M.HEADERS = { "ctype.h", "math.h", "stdio.h", "stdlib.h", "string.h" }

---The compiler's message about the first such call to a function that is not the unit's own, as an error.
---@param messages string
---@param found kiln.Declarations
---@return string?
function M.first(messages, found)
  local defined = {}
  for _, bindable in ipairs(found.bindables) do defined[bindable.name] = true end
  for line in messages:gmatch("[^\n]+") do
    local name = line:match("implicit[%a ]+function '([%w_]+)'")
    if name and not defined[name] then return (line:gsub("warning:", "error:")) end
  end
  return nil
end

return M
