-- A module's constants: its enumerators, and the macros that come out as arithmetic on constants. The compiler
-- evaluates them, in the glue.
local expressions = require "kiln.ctypes.expression"
local list = require "kiln.util.list"
local types = require "kiln.ctypes"
local units = require "kiln.core.unit"

local M = {}

local MAX_LEFT_OUT = 100
local UNARY = list.set "+ - ~ !"
local FLOAT_BUILTINS = list.set [[__builtin_inf __builtin_inff __builtin_huge_val __builtin_huge_valf __builtin_nan
  __builtin_nanf]]

---Passes over "( words )" that name an arithmetic type.
---@param tokens string[]
---@param at integer
---@param parser kiln.Parser
---@return integer? after
---@return boolean? is_float
local function skip_cast(tokens, at, parser)
  local is_float, last = false, at
  while tokens[last + 1] ~= ")" do
    last = last + 1
    local word = types.WORDS[tokens[last]]
    local named = not word and tokens[last] and parser:typedef(tokens[last])
    if not (word or named) then return nil end
    local kind = named and named.type.kind or types.basic(word).kind
    if kind ~= "int" and kind ~= "float" then return nil end
    is_float = is_float or kind == "float"
  end
  return last > at and last + 2 or nil, is_float
end

---@param tokens string[]
---@param at integer
---@return integer after the group that opens at `at`
local function skip_group(tokens, at)
  local depth = 0
  repeat
    if tokens[at] == "(" then depth = depth + 1 end
    if tokens[at] == ")" then depth = depth - 1 end
    at = at + 1
  until depth == 0 or not tokens[at]
  return at
end

---@param expansion string
---@param parser kiln.Parser
---@param enumerators table<string, any>
---@return ("integer"|"maybe float")? kind nil unless the text is arithmetic on constants
function M.classify(expansion, parser, enumerators)
  local tokens, at, depth, wants_operand, has_float = units.lex(expansion), 1, 0, true, false
  while tokens[at] do
    local token, after = tokens[at], at + 1
    if not wants_operand then
      wants_operand = expressions.PRECEDENCE[token] ~= nil or token == "?" or token == ":"
      if not (wants_operand or token == ")" and depth > 0) then return nil end
      if not wants_operand then depth = depth - 1 end
    elseif token == "(" then
      local after_cast, is_float = skip_cast(tokens, at, parser)
      if after_cast then after, has_float = after_cast, has_float or is_float or false else depth = depth + 1 end
    elseif (token == "sizeof" or FLOAT_BUILTINS[token]) and tokens[after] == "(" then
      after, wants_operand, has_float = skip_group(tokens, after), false, has_float or token ~= "sizeof"
    elseif expressions.integer(token) or token:find("^[1-9]%d*[uUlL]*$") or token:find("^'.") or enumerators[token] then
      wants_operand = false
    elseif token == "__nan__" or token:find("[.eEpP]") and tonumber((token:gsub("[fFlL]$", ""))) then
      wants_operand, has_float = false, true
    elseif not UNARY[token] then
      return nil
    end
    at = after
  end
  if wants_operand or depth > 0 then return nil end
  return has_float and "maybe float" or "integer"
end

local function ignore() end

---A zero follows each value, since TinyCC reports an error only after it has read on.
---@param glue kiln.Glue
---@param constant { name: string, expression: string, kind: string }
function M.ask(glue, constant)
  local constants, name, expression = glue.interface.constants, constant.name, constant.expression
  local function ask(kind, text, take) -- under the constant's name, which an error then gives
    glue:ask(kind, ('\n# 1 "%s %s" 3\n%s, 0\n# 1 "%s" 3\n'):format(glue.FILE, name, text, glue.FILE), take)
    table.insert(glue.data[kind].takers, ignore)
  end
  if constant.kind == "integer" then
    ask("facts", ("(long long)(%s)"):format(expression), function(value) constants[name] = value end)
    if #expression < 18 and expression:find("^%d%w*$") then return end -- too short to reach 2^63
    return ask("facts", ("(%s) > 0"):format(expression), function(is_positive)
      if is_positive ~= 0 and constants[name] < 0 then glue.interface.unsigned[name] = true end
    end)
  end
  local is_float
  local test = glue.parser.is_cplusplus and "(1 ? 1 : (%s)) / 2 != 0"
    or "_Generic((%s), float: 1, double: 1, long double: 1, default: 0)"
  ask("facts", test:format(expression), function(value) is_float = value ~= 0 end)
  ask("reals", ("(double)(%s)"):format(expression), function(value)
    constants[name] = not is_float and math.tointeger(value) or value
  end)
end

---Adds the constants that a failed compile's messages name.
---@param left_out table a list, and a set
---@param messages string
---@param log fun(format: string, ...)
---@return boolean should_retry
function M.leave_out(left_out, messages, log)
  local count = #left_out
  for name in messages:gmatch("<kiln glue> ([^:\n]+):[%d:]+ error") do
    if not left_out[name] then left_out[name], left_out[#left_out + 1] = true, name end
  end
  if #left_out == count or #left_out >= MAX_LEFT_OUT then return false end
  log("leaving out %s, which cannot be evaluated", table.concat(left_out, ", ", count + 1))
  return true
end

return M
