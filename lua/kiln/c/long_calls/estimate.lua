-- How long a call will take on TinyCC. TinyCC's code takes about the same time for each token, so this counts tokens. A
-- `for` loop is counted through if its bounds follow from the arguments, and an `if` takes its shorter branch. Of the
-- loops that cannot be counted, the innermost gets a guess and the rest run once, so a short call stays short.
local list = require "kiln.util.list"
local macros = require "kiln.c.declarations.macros"
local units = require "kiln.core.unit"

local M = {}

local SECONDS_PER_TOKEN = 0.07e-9
local GUESSED_PASSES = 64
local MOST_TOKENS_READ, MOST_DEPTH = 5000, 64
local MOST_TOKENS_FOLLOWED = 200 -- in one statement
local CLOSERS = { ["("] = ")", ["["] = "]", ["{"] = "}" }
local OPERATORS = list.set "( ) + - * /"
local ASSIGNS = list.set "= += -= *= /= ++ --"
local BEFORE_PARENTHESIS = list.set "for while if else switch return sizeof"
local TYPE_WORDS = list.set "int long unsigned size_t int64_t uint64_t int32_t uint32_t float double"

---What the readings for one call have in common.
---@class kiln.Estimates
---@field find fun(name: string): string[]?
---@field unread integer how many more tokens may be read
---@field depth integer
---@field guesses integer how many loops have had a guess
---@field is_open table<string, true> the functions that are being read; recursion counts for nothing

---One reading of a function's body.
---@class kiln.Estimate
---@field shared kiln.Estimates
---@field tokens string[]
---@field values table<string, any> those variables whose values are known; a loop's counter has its mean
---@field leaves string? the furthest jump that the statements so far may make: "break" or "return"
local Estimate = {}
Estimate.__index = Estimate

---@param from integer
---@param ends table<string, true>
---@return integer position of the first of those tokens outside brackets, or of the bracket that closes around `from`
function Estimate:seek(from, ends)
  local depth = 0
  for at = from, #self.tokens do
    local token = self.tokens[at]
    if depth == 0 and ends[token] then return at end
    depth = depth + (CLOSERS[token] and 1 or (token == ")" or token == "]" or token == "}") and -1 or 0)
    if depth < 0 then return at end
  end
  return #self.tokens + 1
end

local NOTHING, COMMA, SEMICOLON, EITHER = {}, list.set ",", list.set ";", list.set ", ;"

---A shape stands for the kiln_tensor that has it.
---@param at integer
---@return any value of the name or the number there
---@return integer last its last token
function Estimate:operand(at)
  local tokens = self.tokens
  local value = self.values[tokens[at]] or tonumber((tokens[at]:gsub("[uUlL]+$", "")))
  if type(value) == "table" and tokens[at + 1] == "->" and tokens[at + 2] == "shape" then
    return value[(math.tointeger(tonumber(tokens[at + 4])) or -1) + 1], at + 5
  end
  return value, at
end

---@param first integer
---@param last integer
---@return any value nil unless it is one known operand, or plain arithmetic on numbers
function Estimate:evaluate(first, last)
  local words, at = { "return" }, first
  while at <= last do
    local token = self.tokens[at]
    if token == "(" and TYPE_WORDS[self.tokens[at + 1]] then
      at = self:seek(at + 1, NOTHING)
    elseif OPERATORS[token] then
      words[#words + 1] = token
    else
      local value, ending = self:operand(at)
      if type(value) ~= "number" then return first == last and value or nil end
      words[#words + 1], at = ("(%a)"):format(value), ending
    end
    at = at + 1
  end
  local ok, value = pcall(load(table.concat(words, " "), "", "t", {}) or error)
  return ok and value or nil
end

local read_function

---@param name string
---@param open integer its parenthesis
---@return number tokens
function Estimate:call(name, open)
  local arguments, first = {}, open + 1
  if self.shared.is_open[name] or not self.shared.find(name) then return 0 end
  for position = 1, math.huge do
    local stop = self:seek(first, COMMA)
    arguments[position], first = self:evaluate(first, stop - 1), stop + 1
    if self.tokens[stop] ~= "," then break end
  end
  return read_function(self.shared, name, arguments)
end

---Follows the assignments and calls of an expression or a declaration.
---@param first integer
---@param stop integer
---@return number tokens
function Estimate:expression(first, stop)
  local tokens, count, is_sure = self.tokens, stop - first, true
  for at = first, math.min(stop - 1, first + MOST_TOKENS_FOLLOWED) do
    local token, after = tokens[at], tokens[at + 1]
    is_sure = is_sure and token ~= "?" and token ~= "&&" and token ~= "||"
    if ASSIGNS[after] or tokens[at - 1] == "++" or tokens[at - 1] == "--" then
      local is_variable = after == "=" and tokens[at - 1] ~= "." and tokens[at - 1] ~= "->"
      self.values[token] = is_variable and self:evaluate(at + 2, self:seek(at + 2, EITHER) - 1) or nil
    elseif after == "(" and is_sure and token:find("^[%a_]") then
      count = count + self:call(token, at + 1)
    end
  end
  self.shared.unread = self.shared.unread - (stop - first)
  return count
end

---For `counter < bound; counter++`, and likewise with `<=`, `++counter` or `+= step`.
---@param test integer where the condition starts
---@param step integer where the third clause starts
---@return number? passes
function Estimate:count_passes(test, step)
  local tokens = self.tokens
  local counter, relation = tokens[test], tokens[test + 1]
  local start, bound, stride = self.values[counter], self:evaluate(test + 2, step - 2), nil
  if tokens[step] == "++" or tokens[step + 1] == "++" then stride = 1 end
  if tokens[step + 1] == "+=" then stride = self:evaluate(step + 2, self:seek(step, COMMA) - 1) end
  local is_counted = (relation == "<" or relation == "<=") and (tokens[step] == counter or tokens[step + 1] == counter)
  if not (is_counted and math.type(start) and math.type(bound) and math.type(stride) and stride > 0) then return nil end
  self.values[counter] = (start + bound) / 2
  return math.max(bound - start, 0) / stride
end

---@param open integer the parenthesis after `for`, `while` or `switch`
---@return number tokens
---@return integer next
function Estimate:loop(open)
  local close, before, passes = self:seek(open + 1, NOTHING), self.leaves, nil
  local test = self:seek(open + 1, SEMICOLON) + 1
  if test < close then
    self:expression(open + 1, test - 1)
    passes = self:count_passes(test, self:seek(test, SEMICOLON) + 1)
  end
  local guesses = self.shared.guesses
  self.leaves = nil
  local count, following = self:statement(close + 1)
  local is_loop = self.tokens[open - 1] ~= "switch" and self.tokens[open + 1] ~= "0"
  if is_loop and (self.leaves or not passes) and self.shared.guesses == guesses then
    passes, self.shared.guesses = math.min(passes or GUESSED_PASSES, GUESSED_PASSES), guesses + 1
  elseif self.leaves or not passes then
    passes = 1
  end
  self.leaves = self.leaves == "return" and "return" or before
  return passes * (count + math.max(close - test, 0)), following
end

---@param at integer
---@return number tokens
---@return integer next
function Estimate:statement(at)
  local token, shared, count, following = self.tokens[at], self.shared, 0, at + 1
  if not token or shared.unread < 0 or shared.depth > MOST_DEPTH then return 0, #self.tokens + 1 end
  shared.depth, shared.unread = shared.depth + 1, shared.unread - 1
  if token == "{" then
    while self.tokens[following] and self.tokens[following] ~= "}" do
      local more
      more, following = self:statement(following)
      count = count + more
    end
    following = following + 1
  elseif token == "for" or token == "while" or token == "switch" then
    count, following = self:loop(at + 1)
  elseif token == "if" then
    local close, other = self:seek(at + 2, NOTHING), 0
    count, following = self:statement(close + 1)
    if self.tokens[following] == "else" then other, following = self:statement(following + 1) end
    count = close - at + math.min(count, other)
  elseif token ~= "do" then
    if token == "return" or token == "goto" then self.leaves = "return" end
    if token == "break" or token == "continue" then self.leaves = self.leaves or "break" end
    following = self:seek(at, SEMICOLON) + 1
    count = self:expression(at, following - 1)
  end
  shared.depth = shared.depth - 1
  return count, following
end

---@param shared kiln.Estimates
---@param name string
---@param arguments table
---@return number tokens
function read_function(shared, name, arguments)
  local tokens = shared.find(name) or {}
  local self = setmetatable({ shared = shared, tokens = tokens, values = {} }, Estimate)
  local at = self:seek(1, { [name] = true }) + 1
  for position = 1, math.huge do
    at = self:seek(at + 1, COMMA)
    self.values[tokens[at - 1] or ""] = arguments[position]
    if tokens[at] ~= "," then break end
  end
  shared.is_open[name] = true
  local count = tokens[at + 1] == "{" and self:statement(at + 1) or 0
  shared.is_open[name] = nil
  return count
end

---By a unit's text. A script's first calls come close together, and a large unit takes a millisecond to scan.
---@type table<string, fun(name: string): string[]?>
local finders = setmetatable({}, { __mode = "v" })

---@param text string a preprocessed unit
---@return fun(name: string): string[]? find the tokens of a function that the unit defines
local function finder(text)
  local unit, found = assert(units.scan((macros.cut(text)), false)), {}
  return function(name)
    for _, index in ipairs(found[name] == nil and unit:find(name, "other") or {}) do
      if unit:about(index) & units.BODY ~= 0 then found[name] = unit:tokens(index, true) end
    end
    found[name] = found[name] or false
    return found[name] or nil
  end
end

---@param tokens string[] a function's
---@return boolean
local function has_call(tokens)
  local is_in_body = false
  for at, token in ipairs(tokens) do
    is_in_body = is_in_body or token == "{"
    local before = is_in_body and token == "(" and tokens[at - 1]
    if before and before:find("[%w_)%]]$") and not BEFORE_PARENTHESIS[before] then return true end
  end
  return false
end

---@param code kiln.Code from TinyCC
---@param name string
---@param arguments table<integer, number|integer[]> the numbers, and the shapes of the tensors
---@return number seconds
---@return boolean has_call the function may call another
function M.seconds(code, name, arguments)
  for _, text in ipairs(code.preprocessed) do
    if text:find(name, 1, true) then
      local shared = {
        find = finders[text] or finder(text), unread = MOST_TOKENS_READ, depth = 0, guesses = 0, is_open = {},
      }
      finders[text] = shared.find
      local tokens = shared.find(name)
      if tokens then return SECONDS_PER_TOKEN * read_function(shared, name, arguments), has_call(tokens) end
    end
  end
  return 0, false
end

return M
