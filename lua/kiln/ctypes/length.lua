-- KILN_LEN expressions over integer parameters, compiled to a small stack program. src/bind/call/length.c runs it in
-- 64 bits and notices overflow, which the same expression in C would not.
local expressions = require "kiln.ctypes.expression"
local units = require "kiln.core.unit"

local M = {}

local MAX_DEPTH = 32
local PRECEDENCE = expressions.PRECEDENCE

-- The step numbers of src/bind/call/length.c. CONSTANT and PARAMETER are followed by an operand.
local CONSTANT, PARAMETER, CHOOSE = 0, 1, 2
local BINARY = {
  ["*"] = 3, ["/"] = 4, ["%"] = 5, ["+"] = 6, ["-"] = 7, ["<<"] = 8, [">>"] = 9, ["<"] = 10, [">"] = 11, ["<="] = 12,
  [">="] = 13, ["=="] = 14, ["!="] = 15, ["&"] = 16, ["^"] = 17, ["|"] = 18, ["&&"] = 19, ["||"] = 20,
}
-- A unary operator is a binary one with a constant on the right.
local UNARY = { ["-"] = { -1, "*" }, ["+"] = { 1, "*" }, ["!"] = { 0, "==" }, ["~"] = { -1, "^" } }
-- A cast that only widens changes nothing here.
local WIDE_CAST = { "%(%s*u?int64_t%s*%)", "%(%s*size_t%s*%)", "%(%s*long%s*%)", "%(%s*long%s+long%s*%)" }

---@param text string such as "n * 4"
---@param parameters kiln.Member[]
---@return integer[]? steps nil when the expression needs more than integer parameters and literals
---@return string? obstacle the first token that does
function M.compile(text, parameters)
  for index, parameter in ipairs(parameters) do
    if parameter.name == text and parameter.type.kind == "int" then return { PARAMETER, index - 1 } end
  end
  for _, cast in ipairs(WIDE_CAST) do text = text:gsub(cast, " ") end
  local tokens, at, steps = units.lex(text), 1, {}
  local conditional

  local function emit(step, operand)
    steps[#steps + 1] = step
    steps[#steps + 1] = operand
    return true
  end

  -- A uint64_t past 2^63 would count as negative, so it is divided by whether it is not.
  local function emit_parameter(position, type)
    emit(PARAMETER, position)
    if type.size < 8 or type.signed then return true end
    emit(PARAMETER, position)
    emit(CONSTANT, 0)
    emit(BINARY[">="])
    return emit(BINARY["/"])
  end

  local function accept(token)
    if tokens[at] ~= token then return false end
    at = at + 1
    return true
  end

  local function operand(depth)
    local token = tokens[at]
    if not token or depth > MAX_DEPTH then return false end
    if accept("(") then return conditional(depth + 1) and accept(")") end
    if UNARY[token] and accept(token) then
      return operand(depth + 1) and emit(CONSTANT, UNARY[token][1]) and emit(BINARY[UNARY[token][2]])
    end
    for index, parameter in ipairs(parameters) do
      local is_integer = parameter.type.kind == "int" or parameter.type.kind == "bool"
      if parameter.name == token then
        return is_integer and accept(token) and emit_parameter(index - 1, parameter.type.same or parameter.type)
      end
    end
    local value = expressions.integer(token)
    return value and accept(token) and emit(CONSTANT, value)
  end

  local function binary(precedence, depth)
    if not operand(depth) then return false end
    while (PRECEDENCE[tokens[at]] or 0) >= precedence do
      local operator = tokens[at]
      at = at + 1
      if not (binary(PRECEDENCE[operator] + 1, depth + 1) and emit(BINARY[operator])) then return false end
    end
    return true
  end

  function conditional(depth)
    if not binary(1, depth) then return false end
    if not accept("?") then return true end
    return conditional(depth + 1) and accept(":") and conditional(depth + 2) and emit(CHOOSE)
  end

  if conditional(0) and at > #tokens then return steps end
  return nil, tokens[at] or "the end"
end

return M
