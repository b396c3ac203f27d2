-- Has the system compiler compute a loop's subscripts in 64 bits. The second tier lets an `int` wrap around, as TinyCC
-- does, so it cannot assume that `c[i * n + j]` and the same for the next `j` are neighbours, and will not vectorise
-- the loop. In 64 bits they are, and the element is the same unless the subscript overflows an `int`.
--
-- This reads tokens and knows no types, so it offers both forms, and `_Generic` takes the wide one only for an `int`:
--
--   c[i * n + j]    becomes    c[_Generic(i * n + j, int: (long long)i * (long long)n + (long long)j, default: ...)]
--
-- A sum is widened from its first term with a loop's counter onwards, so `head - tail + i` still wraps. Terms keep
-- their order: `high - i + low` may fit in an `int` where `high + low` does not.
-- A variable such as `int at = i * n + j` that only subscripts use gets a wide twin, which they use instead.
local list = require "kiln.util.list"
local tokenizer = require "kiln.source.tokens"
local units = require "kiln.core.unit"

local M = {}

local MOST_TOKENS = 200 -- in a subscript, which is copied twice
local STEPS, WHILE_TESTS, STATEMENT_ENDS = list.set "++ -- += -= =", list.set "< <= > >= --", list.set "{ } ;"
local ADDS, MULTIPLIES, COMMA = list.set "+ -", list.set "*", list.set ","
-- What may stand in an expression that is safe to reorder, beside names and numbers; and what may in a term's factor.
local PURE = list.set "+ - * / % & | ^ ~ << >> . -> ( ) [ ]"
local BELOW_SUM, BELOW_PRODUCT = list.set "& | ^ << >>", list.set "/ %"
local TYPE_WORDS = list.set [[char short int long signed unsigned float double const volatile _Bool enum struct union]]
local INT_TYPES = list.set "int int32_t"
local TWIN = "kiln_wide_"

---Tokens `first` to `last`, after the operator `sign` if there is one.
---@alias kiln.Span { first: integer, last: integer, sign: string? }

---One function's definition.
---@class kiln.Widening
---@field unit kiln.Unit
---@field tokens kiln.source.Tokens
---@field places integer[] the bytes of the unit before each token
---@field closers table<integer, integer> by opening bracket
---@field stepping table<string, string> the wide spelling of each counter, and of each variable that has a twin
---@field insertions table<integer, string>
local Widening = {}
Widening.__index = Widening

---@param token string
---@return boolean
local function ends_operand(token)
  return token == ")" or token == "]" or token:find("[%w_\128-\255]%.?$") ~= nil
end

---Cuts a span at the binary operators that stand outside its brackets.
---@param span kiln.Span
---@param operators table<string, true>
---@return kiln.Span[]
function Widening:split(span, operators)
  local parts, at = { { first = span.first } }, span.first
  while at <= span.last do
    if operators[self.tokens[at]] and at > span.first and ends_operand(self.tokens[at - 1]) then
      parts[#parts].last = at - 1
      parts[#parts + 1] = { first = at + 1, sign = self.tokens[at] }
    end
    at = (self.closers[at] or at) + 1
  end
  parts[#parts].last = span.last
  return parts
end

---@param at integer an opening parenthesis
---@return boolean
function Widening:is_cast(at)
  local inside = self.tokens[at + 1]
  return TYPE_WORDS[inside] or self.unit:find(inside, "typedef")[1] ~= nil
end

---Whether it changes nothing, calls nothing, and has no cast that could pass for an operand, as in `(int) -x`.
---@param span kiln.Span
---@return boolean
function Widening:is_pure(span)
  if span.last < span.first or span.last - span.first > MOST_TOKENS then return false end
  local ends_cast = {}
  for at = span.first, span.last do
    local token = self.tokens[at]
    if not (PURE[token] or ends_operand(token)) then return false end
    if token == "(" then
      local close = self.closers[at]
      local after = self.tokens[close + 1]
      if ends_operand(self.tokens[at - 1]) and not ends_cast[at - 1] then return false end
      ends_cast[close] = self:is_cast(at)
      if ends_cast[close] and not (ends_operand(after) or after == "(") then return false end
    end
  end
  return true
end

---@param span kiln.Span
---@return string
function Widening:text(span)
  return table.concat(self.tokens, " ", span.first, span.last)
end

---@param term kiln.Span a product
---@return string? wide nil if none of its factors steps
function Widening:wide_term(term)
  if self:split(term, BELOW_PRODUCT)[2] then return nil end
  local factors, steps = {}, false
  for index, factor in ipairs(self:split(term, MULTIPLIES)) do
    local wide = factor.first == factor.last and self.stepping[self.tokens[factor.first]] or nil
    if self.tokens[factor.first] == "(" and self.closers[factor.first] == factor.last then
      wide = self:wide_sum({ first = factor.first + 1, last = factor.last - 1 })
    end
    factors[index], steps = wide or ("(long long)(%s)"):format(self:text(factor)), steps or wide ~= nil
  end
  return steps and table.concat(factors, " * ") or nil
end

---@param sum kiln.Span
---@return string? wide nil if none of its terms steps
function Widening:wide_sum(sum)
  if self:split(sum, BELOW_SUM)[2] then return nil end
  local leading, rest = {}, {}
  for _, term in ipairs(self:split(sum, ADDS)) do
    local wide, sign = self:wide_term(term), term.sign or "+"
    if wide or rest[1] then
      rest[#rest + 1] = ("%s %s"):format(sign, wide or ("(long long)(%s)"):format(self:text(term)))
    else -- this must also compile when it is not chosen, and the term is a pointer
      leading[#leading + 1] = ("%s (int)(long long)(%s)"):format(sign, self:text(term))
    end
  end
  return rest[1] and ("((long long)(0 %s) %s)"):format(table.concat(leading, " "), table.concat(rest, " "))
end

---@param at integer a token
---@param text string to go before it
function Widening:insert(at, text)
  local place = self.places[at]
  self.insertions[place] = (self.insertions[place] or "") .. text
end

---@param span kiln.Span
---@param wide string
---@return string opening of the choice between `wide` and whatever follows, up to a closing parenthesis
function Widening:choice(span, wide)
  return ("__extension__ _Generic((%s), int: %s, default: "):format(self:text(span), wide)
end

---@param token string
function Widening:add_counter(token)
  if token:find("^[%a_]") then self.stepping[token] = "(long long)" .. token end
end

---Notes the variables that the third clause of a `for` loop steps.
---@param open integer its parenthesis
function Widening:add_counters(open)
  local tokens, at = self.tokens, self.closers[open] - 1
  while at > open and tokens[at] ~= ";" do
    local is_stepped = STEPS[tokens[at - 1]] and not tokens[at - 1]:find("=") or STEPS[tokens[at + 1]]
    if is_stepped then self:add_counter(tokens[at]) end
    at = at - 1
  end
end

---A small function such as `pixel(image, x, y)` is inlined in its callers' loops, so its parameters count as counters.
---@param subscripts kiln.Span[]
function Widening:add_parameters(subscripts)
  for _, subscript in ipairs(subscripts) do
    if self:text(subscript):find(" - ", 1, true) then return end
  end
  for at, token in ipairs(self.tokens) do
    if token == "{" then return end
    if INT_TYPES[token] then self:add_counter(self.tokens[at + 1]) end
  end
end

---The variables of a statement such as `const int a = i * n, b = a + 1;`.
---@param start integer
---@return { start: integer, name: integer, value: kiln.Span }[]
function Widening:int_variables(start)
  local tokens, found = self.tokens, {}
  local first = tokens[start] == "const" and start + 2 or start + 1
  local last = first
  if not INT_TYPES[tokens[first - 1]] or TYPE_WORDS[tokens[first]] or tokens[first]:find("^__") then return found end
  while tokens[last] and not STATEMENT_ENDS[tokens[last]] do last = last + 1 end
  if tokens[last] ~= ";" or last - first > MOST_TOKENS then return found end
  local earlier = {} -- every twin is declared before the statement, where it would hide an outer one from these
  for _, declarator in ipairs(self:split({ first = first, last = last - 1 }, COMMA)) do
    local name, value = declarator.first, { first = declarator.first + 2, last = declarator.last }
    for at = value.first, value.last do earlier[tokens[at]] = true end
    if tokens[name + 1] == "=" and not earlier[tokens[name]] and self:is_pure(value) then
      found[#found + 1] = { start = start, name = name, value = value }
    end
  end
  return found
end

---@param variables { start: integer, name: integer, value: kiln.Span }[]
---@param subscripts kiln.Span[]
---@return table<string, true> names that stand anywhere but in those, so that they may be changed or hidden
function Widening:used_elsewhere(variables, subscripts)
  local is_seen, names = {}, {}
  local spans = list.copy(subscripts)
  for _, variable in ipairs(variables) do spans[#spans + 1] = { first = variable.name, last = variable.value.last } end
  for _, span in ipairs(spans) do
    for at = span.first, span.last do is_seen[at] = true end
  end
  for at, token in ipairs(self.tokens) do
    if not (is_seen[at] or self.tokens[at - 1] == "." or self.tokens[at - 1] == "->") then names[token] = true end
  end
  return names
end

---A name's first declaration decides. All that follow then get a twin too, so that twins hide each other as they do.
---@param variables { start: integer, name: integer, value: kiln.Span }[]
---@param unfit table<string, true>
function Widening:add_twins(variables, unfit)
  for _, variable in ipairs(variables) do
    local name, value = self.tokens[variable.name], variable.value
    local wide = self:wide_sum(value)
    if not (wide or self.stepping[name]) then unfit[name] = true end
    if not unfit[name] then
      self.stepping[name] = TWIN .. name
      self:insert(variable.start, ("__extension__ long long %s%s __attribute__((unused)); "):format(TWIN, name))
      self:insert(value.first, ("(int)(%s%s = %s(int)("):format(TWIN, name, wide and self:choice(value, wide) or "("))
      self:insert(value.last + 1, ")))")
    end
  end
end

---@param is_private boolean only its own unit calls the function
function Widening:run(is_private)
  local tokens, variables, subscripts = self.tokens, {}, {}
  for at, token in ipairs(tokens) do
    local inside = token == "[" and { first = at + 1, last = self.closers[at] - 1 }
    if token == "for" and tokens[at + 1] == "(" then self:add_counters(at + 1) end
    if token == "while" and WHILE_TESTS[tokens[at + 3]] then self:add_counter(tokens[at + 2]) end
    if inside and self:is_pure(inside) then subscripts[#subscripts + 1] = inside end
    if STATEMENT_ENDS[token] then list.append(variables, self:int_variables(at + 1)) end
  end
  if is_private and not next(self.stepping) then self:add_parameters(subscripts) end
  if variables[1] then self:add_twins(variables, self:used_elsewhere(variables, subscripts)) end
  for _, subscript in ipairs(subscripts) do
    local wide = self:wide_sum(subscript)
    if wide and (subscript.first < subscript.last or wide:find(TWIN, 1, true)) then
      self:insert(subscript.first, self:choice(subscript, wide))
      self:insert(subscript.last + 1, ")")
    end
  end
end

---@param unit kiln.Unit of C
---@param insertions table<integer, string> gains the text to add, by the number of bytes before each
---@return boolean whether it has gained any
function M.widen(unit, insertions)
  local added = {}
  for _, declaration in ipairs(unit:with_subscripts()) do
    local words, places = unit:tokens(declaration, true, true)
    local tokens = tokenizer.of(words)
    tokenizer.match_brackets(tokens)
    local widening = {
      unit = unit, tokens = tokens, places = places, closers = tokens.closers, stepping = {}, insertions = added,
    }
    setmetatable(widening, Widening):run(unit:about(declaration) & (units.STATIC | units.INLINE) ~= 0)
  end
  for place, text in pairs(added) do insertions[place] = (insertions[place] or "") .. text end
  return next(added) ~= nil
end

return M
