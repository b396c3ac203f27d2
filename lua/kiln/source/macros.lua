-- Enough of the preprocessor to see what a macro declares. Conditions are not evaluated, so a name may have
-- several definitions. No code that runs is compiled from these expansions.
local tokens = require "kiln.source.tokens"

local M = {}

-- One expansion stops at MAX_TOKENS, and leaves the rest as it is. A unit that needs MAX_WORK in all is refused.
local MAX_DEPTH, MAX_TOKENS, MAX_WORK = 64, 200000, 4000000
local WORK = {}

---@class kiln.source.Macro
---@field parameters table<string, integer>? positions by name; nil for an object-like macro
---@field rest integer? the position of the variable arguments
---@field body kiln.source.Tokens

---@alias kiln.source.Macros table<string, { [integer]: kiln.source.Macro, longest: kiln.source.Macro, numeric: boolean? }>

---@param macros table
---@param count integer of tokens
local function add_work(macros, count)
  macros[WORK] = (macros[WORK] or 0) + count
  if macros[WORK] > MAX_WORK then error({ limit = "its macros expand past the limit of 4 million tokens" }) end
end

---Adds what a #define says, and returns it.
---@param macros kiln.source.Macros
---@param directive kiln.source.Directive
---@return kiln.source.Macro?
function M.define(macros, directive)
  local name, macro, first = directive[2], {}, 3
  if not tokens.is_name(name) or name == "KILN_LEN" then return nil end
  if directive[3] == "(" and directive.at[3] == directive.at[2] + #name then
    first = (tokens.closing(directive, 3) or #directive) + 1
    macro.parameters = {}
    for position, words in ipairs(tokens.split(directive, 4, first - 2)) do
      if words[#words] == "..." then macro.rest = position end
      macro.parameters[words[1] == "..." and "__VA_ARGS__" or words[1] or ""] = position
    end
  end
  macro.body = tokens.of(table.move(directive, first, #directive, 1, {}))
  table.move(directive.at, first, #directive, 1, macro.body.at)
  local definitions = macros[name] or { longest = macro }
  if #macro.body > #definitions.longest.body then definitions.longest = macro end
  macros[name], definitions[#definitions + 1] = definitions, macro
  return macro
end

---Adds a word to a set, with all that it may expand to under any of its definitions.
---@param macros kiln.source.Macros
---@param word string
---@param words table<string, true>
function M.reach(macros, word, words)
  local pending = not words[word] and macros[word] and { word }
  words[word] = true
  while pending and pending[1] do
    for _, macro in ipairs(macros[table.remove(pending)]) do
      add_work(macros, #macro.body + 1)
      for _, token in ipairs(macro.body) do
        if macros[token] and not words[token] then pending[#pending + 1] = token end
        words[token] = true
      end
    end
  end
end

local ARITHMETIC = {}
for operator in ("( ) + - * / % << >> & | ^ ~"):gmatch("%S+") do ARITHMETIC[operator] = true end

---Whether every definition of the name is arithmetic on numbers and other such macros.
---@param macros kiln.source.Macros
---@param name string
---@param depth integer?
---@return boolean
function M.is_numeric(macros, name, depth)
  local definitions = macros[name]
  if not definitions or (depth or 0) > MAX_DEPTH then return false end
  if definitions.numeric ~= nil then return definitions.numeric end
  definitions.numeric = false
  for _, macro in ipairs(definitions) do
    local operands = 0
    for _, token in ipairs(macro.body) do
      if token:find("^%.?%d") or M.is_numeric(macros, token, (depth or 0) + 1) then
        operands = operands + 1
      elseif not ARITHMETIC[token] then
        return false
      end
    end
    if macro.parameters or operands == 0 then return false end
  end
  definitions.numeric = true
  return true
end

---@param macro kiln.source.Macro
---@param arguments kiln.source.Tokens[]
---@param expand fun(words: kiln.source.Tokens): kiln.source.Tokens
---@param spend fun(count: integer): boolean
---@return kiln.source.Tokens? nil once `spend` has refused
local function substitute(macro, arguments, expand, spend)
  local result, body = {}, macro.body
  for index, token in ipairs(body) do
    local position, words = macro.parameters and macro.parameters[token], { token }
    if position then
      words = table.move(arguments[position] or {}, 1, #(arguments[position] or {}), 1, {})
      for later = position + 1, position == macro.rest and #arguments or 0 do
        words[#words + 1] = ","
        table.move(arguments[later], 1, #arguments[later], #words + 1, words)
      end
      if not spend(#words) then return nil end
      if body[index - 1] ~= "##" and body[index + 1] ~= "##" then words = expand(tokens.of(words)) end
      if body[index - 1] == "#" then words = { '""' } end
    end
    local pastes = body[index - 1] == "##" and #result > 0 and words[1] and result[#result] ~= ","
    if not spend(#words + (pastes and #result[#result] + #words[1] or 0)) then return nil end
    if pastes then result[#result] = result[#result] .. words[1] end
    if token ~= "##" and token ~= "#" then table.move(words, pastes and 2 or 1, #words, #result + 1, result) end
  end
  return tokens.of(result)
end

---Expands a range, with each name's longest definition. Numeric macros stay as names, for the compiler to value.
---@param macros kiln.source.Macros
---@param source kiln.source.Tokens
---@param first integer
---@param last integer
---@param only_certain boolean? leaves names that have several definitions too
---@return kiln.source.Tokens
function M.expand(macros, source, first, last, only_certain)
  local active, budget = {}, MAX_TOKENS
  local function spend(count)
    add_work(macros, count)
    budget = budget - count
    return budget > 0
  end
  local function expand(words, at, stop, depth, result)
    while at <= stop do
      local name = words[at]
      local definitions = not active[name] and depth < MAX_DEPTH and budget > 0 and macros[name]
      local macro = definitions and not (only_certain and definitions[2]) and definitions.longest
      local close = macro and macro.parameters and words[at + 1] == "(" and tokens.closing(words, at + 1)
      local is_call = macro and (close or not macro.parameters) and not M.is_numeric(macros, name)
      local body = is_call and spend(close and close - at or 1)
        and substitute(macro, close and tokens.split(words, at + 2, close - 1) or {}, function(argument)
          return expand(argument, 1, #argument, depth + 1, tokens.of({}))
        end, spend)
      if body then
        active[name] = true
        expand(body, 1, #body, depth + 1, result)
        active[name], at = nil, close or at
      elseif not words.echo[at] then
        result[#result + 1] = name
      end
      at = at + 1
    end
    return result
  end
  return expand(source, first, last, 0, tokens.of({}))
end

return M
