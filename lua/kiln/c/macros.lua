-- Numeric macros. The preprocessor expands each candidate at the end of the unit; those that come out as
-- arithmetic on constants are then evaluated by the compiler.
local basic_types = require "kiln.c.basic_types"
local length = require "kiln.binding.length"
local list = require "kiln.util.list"

local M = {}

local MARKER = "__kiln_macro"
local BINARY = list.set "+ - * / % << >> < > <= >= == != & ^ | && || ? :"
local UNARY = list.set "+ - ~ !"
local FLOAT_BUILTINS = list.set "__builtin_inf __builtin_inff __builtin_huge_val __builtin_huge_valf"

---Adds the object-like macros that a text defines, in any #if branch, to a set.
---@param text string
---@param names table<string, boolean>
function M.collect(text, names)
  if not text:find("define", 1, true) then return end
  for name, body in text:gmatch("#[ \t]*define[ \t]+([%a_][%w_]*)[ \t]+([^\n]*)") do
    -- An open parenthesis could make the preprocessor read on, and _Pragma would act.
    local is_open = body:gsub("/[*/].*", ""):gsub("%b()", ""):find("%([^\\]*$")
    local is_safe = not is_open and not body:find("_Pragma", 1, true)
    names[name] = names[name] ~= false and is_safe and not name:find("^__")
  end
end

---What to put after a source so that its macros are expanded there. The semicolon keeps the preprocessor from
---looking past the line for a parenthesis.
---@param names table<string, boolean>
---@return string
function M.probes(names)
  local lines = {}
  for _, name in ipairs(list.keys(names)) do
    if names[name] then lines[#lines + 1] = ('#ifdef %s\n%s "%s" %s;\n#endif\n'):format(name, MARKER, name, name) end
  end
  return table.concat(lines)
end

---Takes the expansions off the end of a preprocessed unit.
---@param text string
---@return string text
---@return { name: string, expansion: string }[]
function M.cut(text)
  local start = text:find(MARKER .. ' "', 1, true)
  if not start then return text, {} end
  local found = {}
  local tail = text:sub(start):gsub("\n#[^\n]*", ""):gsub("\n", " "):gsub(MARKER .. ' +"', "\n")
  for name, expansion in tail:gmatch('\n([%w_]+)"([^\n]*);') do
    found[#found + 1] = { name = name, expansion = expansion }
  end
  return text:sub(1, start - 1), found
end

---@param text string
---@return string[]
local function tokenize(text)
  local tokens, at = {}, text:find("%S")
  while at do
    local pair = text:sub(at, at + 1)
    local token = text:match("^[%d.]+[eE][+-][%w]+", at) or text:match("^0[xX][%x.]+[pP][+-]%w+", at)
      or text:match("^[%w_.]+", at) or text:match("^'\\?.%w*'", at) or BINARY[pair] and pair or text:sub(at, at)
    tokens[#tokens + 1] = token
    at = text:find("%S", at + #token)
  end
  return tokens
end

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
    local word = basic_types.WORDS[tokens[last]]
    local named = not word and tokens[last] and parser:typedef(tokens[last])
    local kind = (word and basic_types.of(word) or named and named.type or {}).kind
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
    depth, at = depth + (tokens[at] == "(" and 1 or tokens[at] == ")" and -1 or 0), at + 1
  until depth == 0 or not tokens[at]
  return at
end

---@param expansion string
---@param parser kiln.Parser
---@param enumerators table<string, any>
---@return ("integer"|"maybe float")? kind nil unless the text is arithmetic on constants
function M.classify(expansion, parser, enumerators)
  local tokens, at, depth, wants_operand, has_float = tokenize(expansion), 1, 0, true, false
  while tokens[at] do
    local token, after = tokens[at], at + 1
    if not wants_operand then
      wants_operand = BINARY[token] or false
      if not (wants_operand or token == ")" and depth > 0) then return nil end
      if not wants_operand then depth = depth - 1 end
    elseif token == "(" then
      local after_cast, is_float = skip_cast(tokens, at, parser)
      if after_cast then after, has_float = after_cast, has_float or is_float or false else depth = depth + 1 end
    elseif (token == "sizeof" or FLOAT_BUILTINS[token]) and tokens[after] == "(" then
      after, wants_operand, has_float = skip_group(tokens, after), false, has_float or token ~= "sizeof"
    elseif length.integer(token) or token:find("^[1-9]%d*[uUlL]*$") or token:find("^'.") or enumerators[token] then
      wants_operand = false
    elseif token:find("[.eEpP]") and tonumber((token:gsub("[fFlL]$", ""))) then
      wants_operand, has_float = false, true
    elseif not UNARY[token] then
      return nil
    end
    at = after
  end
  if wants_operand or depth > 0 then return nil end
  return has_float and "maybe float" or "integer"
end

return M
