-- Reads a macro's expansion for types: those that its parameters must have, and those that its value may have. It
-- parses no more than casts and calls. The compiler then picks the value's type, and checks the whole.
local list = require "kiln.util.list"
local token_lists = require "kiln.source.tokens"
local type_names = require "kiln.c.declarations.type_names"
local types = require "kiln.ctypes"
local units = require "kiln.core.unit"
local views = require "kiln.c.macros.view"

local M = {}

local MAX_TOKENS = 20000
local STARTS_TYPE = list.set "struct union enum const volatile"
local SPECIFIERS = list.set "__attribute__ extern static inline __inline __inline__ typedef"
local STATEMENTS = list.set "do if for while switch { asm __asm __asm__"
local BEFORE_GROUP = list.set "if while switch return else __extension__"
local ASKS_TYPE = list.set "sizeof typeof __typeof __typeof__ _Generic _Alignof __alignof__ __auto_type"
local ASSIGNS = list.set "= += -= *= /= %= &= |= ^= ++ --"
local ON_BITS = list.set "<< >> & | ^ ~ %"
local NEEDS_OBJECT = list.set "-> . [ ("
local INTEGER, REAL = types.basic("long long"), types.basic("double")

---@class kiln.MacroCall
---@field name string
---@field type kiln.Type a function's
---@field open integer where its arguments start
---@field arguments { first: integer, last: integer }[]

---@class kiln.Expansion
---@field view kiln.View
---@field tokens kiln.source.Tokens
---@field casts table<integer, kiln.Type> by the closing parenthesis
---@field calls kiln.MacroCall[] outer ones first
local Expansion = {}
Expansion.__index = Expansion

---@param first integer?
---@param last integer?
---@return string
function Expansion:text(first, last)
  return views.join(self.tokens, first, last)
end

---@param open integer
---@return integer
function Expansion:closing(open)
  return assert(token_lists.closing(self.tokens, open))
end

---A range without the parentheses around it.
---@param first integer
---@param last integer
---@return integer first
---@return integer last
function Expansion:bare(first, last)
  while self.tokens[first] == "(" and self:closing(first) == last do first, last = first + 1, last - 1 end
  return first, last
end

---@param first integer
---@param last integer
---@return integer? brace where its initialiser starts, if these tokens are an array's compound literal
function Expansion:array_literal(first, last)
  local close = self.tokens[first] == "(" and self:closing(first)
  if not (close and self.tokens[close + 1] == "{" and self:closing(close + 1) == last) then return nil end
  local cast = self.casts[close]
  local is_array = self.tokens[close - 1] == "]" or cast and types.resolve(cast).kind == "array"
  return is_array and close + 1 or nil
end

---@param view kiln.View
---@param word string
---@return any
local function starts_type(view, word)
  return types.WORDS[word] or STARTS_TYPE[word] or token_lists.is_name(word) and view.parser:typedef(word)
end

---@param open integer
function Expansion:read_cast(open)
  local parser, close = self.view.parser, self:closing(open)
  if not starts_type(self.view, self.tokens[open + 1]) then return end
  local named = setmetatable({}, { __index = function(_, name)
    local found = parser:typedef(name) or parser:tag(name:match("%S+$"))
    return found and found.type
  end })
  local text = self:text(open + 1, close - 1)
  local type = type_names.assemble(text, named)
  if not type and text:find("*", 1, true) then
    type = types.pointer(text:find("(", 1, true) and types.func(types.void, {}) or types.void)
    type.name = text
  end
  self.casts[close] = type
end

---The type of a function, or of what a variable points to, with the lengths that any of its declarations gives.
---@param name string?
---@return kiln.Type?
function Expansion:function_type(name)
  local best
  for _, found in ipairs(name and token_lists.is_name(name) and self.view:declarations(name) or {}) do
    local type = types.resolve(found.item.type)
    if type.kind == "pointer" then type = types.resolve(type.target) end
    for _, parameter in ipairs(type.kind == "function" and type.members or {}) do
      if parameter.length_text then return type end
    end
    if type.kind == "function" and not (best and best.members[1]) then best = type end
  end
  return best
end

---@param open integer
function Expansion:read_call(open)
  local tokens, close = self.tokens, self:closing(open)
  local at = tokens[open - 1] == ")" and tokens[open - 3] == "(" and open - 2 or open - 1
  local type = tokens[at - 1] ~= "." and tokens[at - 1] ~= "->" and self:function_type(tokens[at])
  if not type then return end
  local call, first = { name = tokens[at], type = type, open = open, arguments = {} }, open + 1
  for index, argument in ipairs(token_lists.split(tokens, open + 1, close - 1)) do
    call.arguments[index], first = { first = first, last = first + #argument - 1 }, first + #argument + 1
  end
  table.insert(self.calls, call)
end

---The call that is all of it.
---@return kiln.MacroCall?
function Expansion:only_call()
  local call, first, last = self.calls[1], self:bare(1, #self.tokens)
  if not call or self:closing(call.open) ~= last then return nil end
  local from, to = self:bare(first, call.open - 1)
  return from == to and call or nil
end

---@return boolean
function Expansion:is_statement()
  return STATEMENTS[self.tokens[1]] or self.tokens[#self.tokens] == ";"
end

---Whether an operand ends here.
---@param at integer
---@return boolean
function Expansion:ends_operand(at)
  local token = self.tokens[at]
  if not token or BEFORE_GROUP[token] or self.casts[at] then return false end
  return token:find("[%w_)%]'\"]$") ~= nil
end

---The range of a token with the parentheses that only enclose it.
---@param at integer
---@return integer first
---@return integer last
function Expansion:operand(at)
  local first, last = at, at
  while self.tokens[first - 1] == "(" and self.tokens[last + 1] == ")" and not self:ends_operand(first - 2) do
    first, last = first - 1, last + 1
  end
  return first, last
end

---Whether `&` is applied to the token here.
---@param at integer
---@return boolean
function Expansion:takes_address(at)
  local first, last = self:operand(at)
  return self.tokens[first - 1] == "&" and not self:ends_operand(first - 2) and self.tokens[last + 1] ~= "->"
end

---Why a function's parameter could not stand for the argument here.
---@param at integer
---@return string?
function Expansion:misuse(at)
  local tokens, first, last = self.tokens, self:operand(at)
  local before, after = tokens[first - 1], tokens[last + 1]
  if self:takes_address(at) then return "takes the address of" end
  local is_assigned = ASSIGNS[after] or ON_BITS[after] and tokens[last + 2] == "="
  if is_assigned and before ~= "*" or before == "++" or before == "--" then return "assigns to" end
  if before == "." or before == "->" then return "takes a field's name for" end
  local is_pointee = before == "*" or after == "->" or after == "["
  if not is_pointee and (ASKS_TYPE[before] or before == "(" and ASKS_TYPE[tokens[first - 2]]) then
    return "depends on the C type of"
  end
  return nil
end

---The innermost call that has the token here in an argument, and that argument's position.
---@param at integer
---@return kiln.MacroCall?
---@return integer
function Expansion:call_around(at)
  for index = #self.calls, 1, -1 do
    for position, argument in ipairs(self.calls[index].arguments) do
      if argument.first <= at and at <= argument.last then return self.calls[index], position end
    end
  end
  return nil, 0
end

---A parameter's KILN_LEN, in terms of a call's arguments. One that would make a call twice is left out.
---@param call kiln.MacroCall
---@param text string?
---@return string?
function Expansion:length(call, text)
  if not text then return nil end
  local spelled, is_pure = {}, true
  for position, parameter in ipairs(call.type.members) do
    local argument = call.arguments[position]
    if parameter.name and argument then
      local first, last = self:bare(argument.first, argument.last)
      spelled[parameter.name] = (first == last and "%s" or "(%s)"):format(self:text(first, last))
    end
  end
  text = text:gsub("[%w_]+", function(word)
    is_pure = is_pure and not (spelled[word] or ""):gsub("sizeof", ""):find("[%w_] %(")
    return spelled[word]
  end)
  return is_pure and text or nil
end

---The type that one use of a parameter asks for.
---@param at integer
---@return kiln.Type?
---@return string? length
function Expansion:demand(at)
  local tokens, first, last = self.tokens, self:operand(at)
  if NEEDS_OBJECT[tokens[last + 1]] or tokens[first - 1] == "*" and not self:ends_operand(first - 2) then return nil end
  local cast = self.casts[first - 1]
  local target = cast and cast.kind == "pointer" and types.resolve(cast).target
  if target and target.kind ~= "function" then return types.pointer(types.void, types.resolve(cast).const) end
  if cast and cast.kind ~= "void" then return cast end
  local call, position = self:call_around(at)
  local parameter = call and call.type.members[position]
  if call and parameter then
    local argument, kind = call.arguments[position], parameter.type.kind
    if argument.first == first and argument.last == last then
      return parameter.type, self:length(call, parameter.length_text)
    end
    if kind == "int" or kind == "float" then return kind == "int" and INTEGER or REAL end
  end
  return nil
end

---A type that serves two uses.
---@param a kiln.Type?
---@param b kiln.Type?
---@return kiln.Type?
local function common(a, b)
  if not (a and b) then return a or b end
  if a.kind == "pointer" and b.kind == "pointer" then
    local first, second = types.resolve(a), types.resolve(b)
    local is_looser = first.target.kind == "void" and second.target.kind ~= "void" or first.const and not second.const
    return is_looser and b or a
  end
  if a.id == b.id or a.kind == "pointer" or a.kind == "record" then return a end
  return (a.kind == "float" or b.kind == "float") and REAL or INTEGER
end

---@return boolean
function Expansion:works_on_bits()
  for at, token in ipairs(self.tokens) do
    if ON_BITS[token] and (token ~= "&" or self:ends_operand(at - 1)) then return true end
  end
  return false
end

---Declares one of the macro's parameters, or raises the reason why it has no type.
---@param name string
---@return string
function Expansion:declare(name)
  local type, length, uses, is_number = nil, nil, 0, true
  for at, token in ipairs(self.tokens) do
    if token == name then
      local misuse, demanded, its_length = self:misuse(at), self:demand(at)
      if misuse then error(("it %s its parameter '%s'"):format(misuse, name), 0) end
      type, length, uses = common(type, demanded), length or its_length, uses + 1
      is_number = is_number and not NEEDS_OBJECT[self.tokens[select(2, self:operand(at)) + 1]]
    end
  end
  if type and type.kind == "float" and uses > 1 then type = REAL end -- another use may want all its digits
  if not type and uses > 0 and is_number and self:works_on_bits() then type = INTEGER end
  if not type then error(("no call or cast in it gives its parameter '%s' a type"):format(name), 0) end
  return ("__typeof__(%s) %s"):format(type.name, name) .. (length and (" KILN_LEN(%s)"):format(length) or "")
end

---Whether each use of a parameter casts it to an integer that could hold an address, as GPOINTER_TO_INT does.
---@param name string
---@return boolean
function Expansion:may_be_pointer(name)
  for at, token in ipairs(self.tokens) do
    local cast = token == name and self.casts[self:operand(at) - 1]
    if token == name and not (cast and cast.kind == "int" and types.resolve(cast).size == 8) then return false end
  end
  return true
end

local BUILT_IN = { "_Bool", "char", "signed char", "unsigned char", "short", "unsigned short", "int", "unsigned",
  "long", "unsigned long", "long long", "unsigned long long", "float", "double", "long double", "void *",
  "const void *", "const char *" }

---The types that its value may have: those of its casts and names, what they point to or hold, and C's own.
---@return { name: string, kind: string? }[]
function Expansion:candidates()
  local found, seen, mentioned = {}, {}, list.set(self:text())
  local function add(type, const)
    local plain = types.resolve(type)
    if seen[type.name] or plain.kind == "void" or plain.kind == "opaque" then return end
    seen[type.name] = true
    local note = self.view.parser:complete(plain)
    if plain.kind == "array" then return add(types.pointer(plain.target, const)) end
    if plain.kind == "function" then return add(plain.target) end
    local can_be_named = not note or note.fields and (type.same or note.tag)
    if can_be_named and not type.name:find("anonymous", 1, true) then found[#found + 1] = type end
    if plain.target then add(plain.target) end
    for _, field in ipairs(note and note.fields or {}) do
      if mentioned[field.name] then add(field.type) end
    end
  end
  for at, token in ipairs(self.tokens) do
    if self.casts[at] then add(self.casts[at]) end
    local declared = token_lists.is_name(token) and self.view:declarations(token)[1]
    if declared then add(declared.item.type, declared.item.const) end
    if declared and self:takes_address(at) then add(types.pointer(declared.item.type, declared.item.const)) end
  end
  for _, call in ipairs(self.calls) do
    for _, parameter in ipairs(call.type.members) do add(parameter.type) end
  end
  for _, name in ipairs(BUILT_IN) do found[#found + 1] = { name = name } end
  return found
end

---Gives the placeholders in an expansion the names of the macro's own parameters, as far as those hide nothing.
---@param view kiln.View
---@param tokens string[]
---@param parameters string[]
---@return string[] names
local function name_parameters(view, tokens, parameters)
  local taken, names, renamed = list.set(table.concat(tokens, " ")), {}, {}
  for position, name in ipairs(parameters) do
    if not name:find("%.%.%.$") then
      while taken[name] or types.WORDS[name] or view.parser:typedef(name) or view:declarations(name)[1] do
        name = name .. "_"
      end
      taken[name], names[position], renamed[views.ARGUMENT:format(position)] = true, name, name
    end
  end
  for at, token in ipairs(tokens) do
    tokens[at] = renamed[token] or token
    if tokens[at] ~= views.REST and tokens[at]:find("kiln_argument_", 1, true) then
      error("it pastes or quotes an argument", 0)
    end
  end
  return names
end

---Raises the reason if the text cannot be read.
---@param view kiln.View
---@param text string
---@param parameters string[]? the macro's
---@return kiln.Expansion
---@return string[] names of the parameters in it, without any `...`
function M.read(view, text, parameters)
  local tokens = token_lists.of(units.lex(text))
  if #tokens > MAX_TOKENS then error(("it expands past the limit of %d tokens"):format(MAX_TOKENS), 0) end
  if not tokens[1] and units.nesting(text) > units.MAX_NESTING then
    error("it nests brackets deeper than the limit of " .. units.MAX_NESTING, 0)
  end
  if not tokens[1] then error(text:find("%S") and "its brackets do not balance" or "it expands to nothing", 0) end
  local names = name_parameters(view, tokens, parameters or {})
  if starts_type(view, tokens[1]) then error("it stands for a type", 0) end
  if SPECIFIERS[tokens[1]] then error("it is part of a declaration", 0) end
  token_lists.match_brackets(tokens)
  local expansion = setmetatable({ view = view, tokens = tokens, casts = {}, calls = {} }, Expansion)
  for at, token in ipairs(tokens) do
    if token == "return" or token == "goto" then error(("it has a `%s`"):format(token), 0) end
    if token == "(" and expansion:ends_operand(at - 1) then
      expansion:read_call(at)
    elseif token == "(" then
      expansion:read_cast(at)
    end
  end
  return expansion, names
end

return M
