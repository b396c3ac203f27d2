-- What lengths, array bounds and macros share of C's constant expressions: operators, literals and spelling.
local M = {}

---The precedence of each binary operator.
M.PRECEDENCE = {
  ["*"] = 10, ["/"] = 10, ["%"] = 10, ["+"] = 9, ["-"] = 9, ["<<"] = 8, [">>"] = 8, ["<"] = 7, [">"] = 7, ["<="] = 7,
  [">="] = 7, ["=="] = 6, ["!="] = 6, ["&"] = 5, ["^"] = 4, ["|"] = 3, ["&&"] = 2, ["||"] = 1,
}

---Tokens as a person would write them.
---@param tokens string[]
---@param first integer?
---@return string
function M.join(tokens, first)
  local text = table.concat(tokens, " ", first)
  if not tokens[2] then return text end
  return (text:gsub("([(%[]) ", "%1"):gsub(" ([)%]%[,])", "%1"):gsub(" %-> ", "->"))
end

---The value of an integer literal.
---@param token string
---@return integer?
function M.integer(token)
  if token:find("'", 2, true) and token:find("^%d") then token = token:gsub("'", "") end
  local digits = token:match("^(0[xX]%x+)[uUlL]*$") or token:match("^(%d+)[uUlL]*$")
  if digits and digits:find("^0[0-7]+$") then return tonumber(digits, 8) end
  return digits and math.tointeger(tonumber(digits))
end

return M
