-- The tokens of C's constant expressions, for lengths, array bounds and macros.
local M = {}

---The precedence of each binary operator.
M.PRECEDENCE = {
  ["*"] = 10, ["/"] = 10, ["%"] = 10, ["+"] = 9, ["-"] = 9, ["<<"] = 8, [">>"] = 8, ["<"] = 7, [">"] = 7, ["<="] = 7,
  [">="] = 7, ["=="] = 6, ["!="] = 6, ["&"] = 5, ["^"] = 4, ["|"] = 3, ["&&"] = 2, ["||"] = 1,
}

---@param text string
---@return string[]
function M.tokens(text)
  local tokens, at = {}, text:find("%S")
  while at do
    local pair = text:sub(at, at + 1)
    local token = text:match("^[%d.]+[eE][+-][%w]+", at) or text:match("^0[xX][%x.]+[pP][+-]%w+", at)
      or text:match("^[%w_.]+", at) or text:match("^'\\?.%w*'", at)
      or (M.PRECEDENCE[pair] or pair == "->") and pair or text:sub(at, at)
    tokens[#tokens + 1] = token
    at = text:find("%S", at + #token)
  end
  return tokens
end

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
  local digits = token:match("^(0[xX]%x+)[uUlL]*$") or token:match("^(%d+)[uUlL]*$")
  if digits and digits:find("^0[0-7]+$") then return tonumber(digits, 8) end
  return digits and math.tointeger(tonumber(digits))
end

return M
