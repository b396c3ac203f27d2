-- Enough of the preprocessor to see what a macro declares. Conditions are not evaluated, so a name may have
-- several definitions. No code that runs is compiled from these expansions.
local list = require "kiln.util.list"
local tokens = require "kiln.source.tokens"

local M = {}

-- One expansion stops at MAX_TOKENS, and leaves the rest as it is. A unit that needs MAX_WORK in all is refused.
local MAX_DEPTH, MAX_TOKENS, MAX_WORK = 64, 200000, 4000000
local WORK = {} -- the key under which a table of macros counts that work

---@class kiln.source.Macro
---@field parameters table<string, integer>? positions by name; nil for an object-like macro
---@field rest integer? the position of the variable arguments
---@field body kiln.source.Tokens

---@class kiln.source.Definitions: { [integer]: kiln.source.Macro }
---@field longest kiln.source.Macro
---@field numeric boolean? once `is_numeric` has been asked

---@alias kiln.source.Macros table<string, kiln.source.Definitions>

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
  if directive[3] == "(" and directive.at[3] == tokens.last_offset(directive, 2) + 1 then
    first = (tokens.closing(directive, 3) or #directive) + 1
    macro.parameters = {}
    for position, words in ipairs(tokens.split(directive, 4, first - 2)) do
      if words[#words] == "..." then macro.rest = position end
      local parameter = words[1] or ""
      macro.parameters[parameter == "..." and "__VA_ARGS__" or parameter] = position
    end
  end
  macro.body = tokens.of(table.move(directive, first, #directive, 1, {}))
  table.move(directive.at, first, #directive, 1, macro.body.at)
  macro.body.spliced = directive.spliced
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
  local is_new = not words[word]
  words[word] = true
  if not (is_new and macros[word]) then return end
  local pending = { word }
  while pending[1] do
    for _, macro in ipairs(macros[table.remove(pending)]) do
      add_work(macros, #macro.body + 1)
      for _, token in ipairs(macro.body) do
        if macros[token] and not words[token] then pending[#pending + 1] = token end
        words[token] = true
      end
    end
  end
end

local ARITHMETIC = list.set "( ) + - * / % << >> & | ^ ~"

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

---A copy of the argument for a parameter. The variable arguments come as one, with their commas.
---@param macro kiln.source.Macro
---@param arguments kiln.source.Tokens[]
---@param position integer
---@return string[]
local function argument_at(macro, arguments, position)
  local words = list.append({}, arguments[position] or {})
  if position ~= macro.rest then return words end
  for later = position + 1, #arguments do list.append(words, { "," }, arguments[later]) end
  return words
end

---A macro's body, with its arguments in place and its tokens pasted.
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
      words = argument_at(macro, arguments, position)
      if not spend(#words) then return nil end
      if body[index - 1] ~= "##" and body[index + 1] ~= "##" then words = expand(tokens.of(words)) end
      if body[index - 1] == "#" then words = { '""' } end
    end
    local previous = result[#result]
    local pastes = body[index - 1] == "##" and previous and previous ~= "," and words[1]
    if not spend(#words + (pastes and #previous + #words[1] or 0)) then return nil end
    if pastes then result[#result] = previous .. words[1] end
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
  local expand
  ---If a macro is called at `at`, returns what replaces it, and the call's last token.
  local function replacement(words, at, depth)
    local name = words[at]
    local definitions = macros[name]
    if active[name] or depth >= MAX_DEPTH or budget <= 0 then return nil end
    if only_certain and definitions[2] or M.is_numeric(macros, name) then return nil end
    local macro, close = definitions.longest, at
    if macro.parameters then
      close = words[at + 1] == "(" and tokens.closing(words, at + 1)
      if not close then return nil end
    end
    if not spend(math.max(close - at, 1)) then return nil end
    local function expand_argument(argument) return expand(argument, 1, #argument, depth + 1, tokens.of({})) end
    return substitute(macro, tokens.split(words, at + 2, close - 1), expand_argument, spend), close
  end
  function expand(words, at, stop, depth, result)
    while at <= stop do
      local name, body, call_last = words[at], nil, nil
      if macros[name] then body, call_last = replacement(words, at, depth) end
      if body then
        active[name] = true
        expand(body, 1, #body, depth + 1, result)
        active[name], at = nil, call_last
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
