-- A parser for C declarations. It reads one top-level declaration at a time, on demand: a typedef or a tag is
-- looked up in the unit's index when it is first needed. Function bodies and expressions are never parsed, and
-- nothing is computed that a compiler can be asked, so records come out with fields but no layout.
--
-- This file has the grammar that every unit needs. The rest is beside it, and is loaded when it is met.
local list = require "kiln.util.list"
local types = require "kiln.ctypes"

local M = {}

---A scanned translation unit; src/bind/build/unit.c describes the methods.
---@class kiln.Unit
---@field files fun(self): string[], boolean[]
---@field declarations fun(self, files: table<integer, true>, definitions: boolean): integer[]
---@field about fun(self, declaration: integer): integer, integer, integer, integer
---@field tokens fun(self, declaration: integer, is_whole: boolean?, with_places: boolean?): string[], integer[]
---@field with_subscripts fun(self): integer[]
---@field definitions fun(self, binds_statics: boolean): table[]
---@field statics fun(self): table[]
---@field uncalled fun(self): table<string, true>
---@field find fun(self, name: string, use: "typedef"|"tag"|"other"): integer[]
---@field text fun(self): string

---One name that a declaration declares.
---@class kiln.Declared
---@field name string
---@field type kiln.Type
---@field const boolean?
---@field storage table<string, true> "typedef", "extern", "static", "inline", "thread", "register"
---@field is_only_inline boolean? gcc's old `extern inline`, whose body gives no symbol
---@field initialized boolean?
---@field symbol string? from an asm label
---@field problem string? why it cannot be bound

---What is known of a type only while its unit is being read.
---@class kiln.Note
---@field tag string? such as "struct vec"
---@field spelling string? how generated code can name it
---@field fields kiln.Member[]? a record's; `bit_size` is 0 on a bit-field until the compiler has been asked
---@field has_unnamed_bits boolean?
---@field is_enum boolean?
---@field enumerators string[]?
---@field is_nested boolean? a C++ enum in a namespace or a class, where its tag may not find it
---@field bound string? an array's size, when that is not a literal

---@class kiln.Parser
---@field unit kiln.Unit
---@field is_cplusplus boolean
---@field char_is_unsigned boolean?
---@field parsed table<integer, table> what `declaration` has returned
---@field typedefs table<string, { type: kiln.Type, const: boolean? }>
---@field tags table<string, kiln.Type>
---@field pointers table<kiln.Type, kiln.Type> by target
---@field const_pointers table<kiln.Type, kiln.Type>
---@field notes table<kiln.Type, kiln.Note>
---@field sought table<string, table<string, true>> by use, the names whose declarations have been read
---@field rivals table<string, table|false> for kiln.c.declarations.scopes
---@field depth integer declarations in progress, each waiting for a name from the next
local Parser = {}
Parser.__index = Parser

---A position in one declaration's tokens.
---@class kiln.Cursor
---@field parser kiln.Parser
---@field index integer the declaration's
---@field tokens string[]
---@field at integer
---@field result table
---@field problem string?
---@field symbol string?
---@field length string?
---@field format { text: integer, first: integer }? the positions in a printf attribute that awaits its function
---@field derivations integer? pointers and arrays in the declarator so far
---@field in_record boolean?
---@field is_gnu_inline boolean?
local Cursor = {}
Cursor.__index = Cursor

local MAX_DEPTH, MAX_DERIVATIONS, MAX_WORDS_SIZE = 64, 256, 64
-- The rarer parts of the grammar are read when they are first met.
local TAGGED, ARRAYS = "kiln.c.declarations.tags", "kiln.c.declarations.arrays"
local EXTENSIONS, SCOPES = "kiln.c.declarations.extensions", "kiln.c.declarations.scopes"
local OLD_STYLE = "kiln.c.declarations.old_style"

local STORAGE = {
  typedef = "typedef", extern = "extern", static = "static", inline = "inline", __inline = "inline",
  __inline__ = "inline", _Thread_local = "thread", __thread = "thread", register = "register",
}
local NO_STORAGE = {}
local CONST = list.set "const __const __const__"
local IGNORED = list.set [[volatile __volatile __volatile__ restrict __restrict __restrict__ auto
  __extension__ _Noreturn _Nullable _Nonnull _Null_unspecified _Atomic]]
local GROUPS = list.set "__attribute__ __attribute _Alignas asm __asm __asm__ __kiln_len"
local CPLUSPLUS_GROUPS = list.set "throw noexcept alignas"
local TYPEOF = list.set "typeof __typeof __typeof__"
local TAGS = list.set "struct union enum"
local CLOSERS = { ["("] = ")", ["["] = "]", ["{"] = "}" }

local SINGLE_QUOTE, DOUBLE_QUOTE = ("'"):byte(), ('"'):byte()

---Of all tokens, only a name or a raw string starts with a letter.
local LOWER_CASE <const> = 32 -- the bit that tells a letter's case
local LETTER_A, LETTER_Z, UNDERSCORE, DOLLAR = ("az_$"):byte(1, -1)

---@param token string?
---@return boolean
local function is_name(token)
  if not token then return false end
  local first, last = token:byte(1), token:byte(-1)
  local is_letter = first | LOWER_CASE >= LETTER_A and first | LOWER_CASE <= LETTER_Z
  local starts_name = is_letter or first == UNDERSCORE or first == DOLLAR or first > 127
  return starts_name and last ~= DOUBLE_QUOTE and last ~= SINGLE_QUOTE
end

M.is_name = is_name

---@param token string?
---@return boolean?
function M.is_qualifier(token)
  return CONST[token] or IGNORED[token]
end

---@param token string?
---@return boolean?
function Cursor:is_annotation(token)
  return GROUPS[token] or self.parser.is_cplusplus and CPLUSPLUS_GROUPS[token]
end

---@return any never
function Cursor:fail()
  error({ token = self.tokens[self.at] or ";" }, 0)
end

---@param token string
---@return boolean
function Cursor:accept(token)
  if self.tokens[self.at] ~= token then return false end
  self.at = self.at + 1
  return true
end

---@param token string
function Cursor:expect(token)
  if not self:accept(token) then self:fail() end
end

---Passes over a bracketed group, and returns the tokens inside it.
---@return string[]
function Cursor:group()
  local tokens, first = self.tokens, self.at
  local opener, depth = tokens[first], 0
  local closer = CLOSERS[opener] or self:fail()
  repeat
    local token = tokens[self.at] or self:fail()
    if token == opener then depth = depth + 1 end
    if token == closer then depth = depth - 1 end
    self.at = self.at + 1
  until depth == 0
  return table.move(tokens, first + 1, self.at - 2, 1, {})
end

---Passes over an expression, up to a comma, a semicolon or a closing brace.
function Cursor:expression()
  while true do
    local token = self.tokens[self.at]
    if not token or token == "," or token == ";" or token == "}" or token == ")" then return end
    if CLOSERS[token] then self:group() else self.at = self.at + 1 end
  end
end

---Counts a pointer or an array. Each has a name as long as all before it, so they are limited.
function Cursor:derive()
  self.derivations = (self.derivations or 0) + 1
  if self.derivations > MAX_DERIVATIONS then self:fail() end
end

---Passes over attributes, asm labels and KILN_LEN.
function Cursor:annotations()
  while self:is_annotation(self.tokens[self.at]) do require(EXTENSIONS).annotation(self) end
end

---Equal pointer types are shared, which keeps a large unit small.
---@param target kiln.Type
---@param const boolean?
---@return kiln.Type
function Parser:pointer(target, const)
  local made = const and self.const_pointers or self.pointers
  made[target] = made[target] or types.pointer(target, const)
  return made[target]
end

---@param name string
---@return { type: kiln.Type, const: boolean? }?
function Cursor:typedef(name)
  return self.parser.is_cplusplus and require(SCOPES).meaning(self, name) or self.parser:typedef(name)
end

---@param token string?
---@return boolean?
function Cursor:starts_type(token)
  if types.WORDS[token] or TAGS[token] or CONST[token] or IGNORED[token] or TYPEOF[token] then return true end
  if not (token and is_name(token)) then return false end
  return token == "register" or (self:typedef(token) or types.standard(token)) ~= nil
end

---@return kiln.Type
---@return boolean? const
function Cursor:named_type()
  local name = self.tokens[self.at]
  self.at = self.at + 1
  local found = self:typedef(name)
  if found then return found.type, found.const end
  local standard = types.standard(name)
  if standard or not require(EXTENSIONS).lacks_type(self, self.at - 1) then return standard or types.opaque(name) end
  self.at = self.at - 1
  return types.basic("int")
end

---declaration-specifiers
---@return kiln.Type
---@return boolean? const
---@return table<string, true> storage
function Cursor:specifiers()
  local storage, words, const, type = NO_STORAGE, nil, nil, nil
  while true do
    local token, own_const = self.tokens[self.at], nil
    if self:is_annotation(token) then
      self:annotations()
    elseif TYPEOF[token] or token == "_Atomic" and self.tokens[self.at + 1] == "(" then
      type, own_const = require(EXTENSIONS).typeof_specifier(self)
    elseif TAGS[token] then
      type = require(TAGGED).tag_specifier(self)
    elseif token == "auto" and self.parser.is_cplusplus then
      type, self.at = types.opaque(token), self.at + 1
    elseif STORAGE[token] or CONST[token] or IGNORED[token] or types.WORDS[token] then
      local word = types.WORDS[token]
      if word then words = words and words .. " " .. word or word end
      if words and #words > MAX_WORDS_SIZE then self:fail() end
      if STORAGE[token] then
        storage = storage == NO_STORAGE and {} or storage
        storage[STORAGE[token]] = true
      end
      own_const, self.at = CONST[token], self.at + 1
    elseif not (type or words) and is_name(token) then
      type, own_const = self:named_type()
    else
      if token == "*" and not self.parser.is_cplusplus then words = words or "int" end -- as in `static *p;`
      return type or words and types.basic(words, self.parser.char_is_unsigned) or self:fail(), const, storage
    end
    const = const or own_const
  end
end

---type-name
---@return kiln.Type
---@return boolean? const
function Cursor:type_name()
  local base, base_const = self:specifiers()
  return select(2, self:declarator(base, base_const))
end

---parameter-type-list
---@return kiln.Member[]
---@return boolean variadic
function Cursor:parameters()
  local parameters, outer_length, outer_derivations, variadic = {}, self.length, self.derivations, false
  if self.tokens[self.at] == "void" and self.tokens[self.at + 1] == ")" then self.at = self.at + 1 end
  while not self:accept(")") do
    if #parameters > 0 then self:expect(",") end
    variadic = self:accept("...")
    if variadic then
      self:expect(")")
      break
    end
    self.length, self.derivations = nil, 0
    local base, base_const = self:specifiers()
    local name, type, const = self:declarator(base, base_const)
    local parameter = { name = name, type = type, length_text = self.length }
    if self:accept("=") then self:expression() end -- C++'s default, which Lua must still pass
    if type.kind == "array" then require(ARRAYS).adjust(self, parameter, const) end
    if type.kind == "function" then parameter.type = types.pointer(type) end
    parameters[#parameters + 1] = parameter
  end
  self.length, self.derivations = outer_length, outer_derivations
  return parameters, variadic
end

---Whether the parenthesis here encloses a declarator rather than parameters.
---@return boolean?
function Cursor:opens_declarator()
  local next_token = self.tokens[self.at + 1]
  if self.tokens[self.at] ~= "(" then return false end
  if next_token == "*" or next_token == "(" then return true end
  return is_name(next_token) and not self:starts_type(next_token)
end

---The array and function suffixes here, applied to `type` from the last to the first.
---@param type kiln.Type
---@return kiln.Type
function Cursor:suffixes(type)
  if self.tokens[self.at] == "[" then return require(ARRAYS).suffix(self, type) end
  if not self:accept("(") then return type end
  local parameters, variadic = self:parameters()
  if self.parser.is_cplusplus then type = require(EXTENSIONS).trailing_return_type(self) or type end
  type = types.func(type, parameters, variadic)
  if variadic then require(EXTENSIONS).take_format(self, type) end
  return type
end

---declarator, abstract-declarator
---@param type kiln.Type
---@param const boolean?
---@return string? name
---@return kiln.Type
---@return boolean? const
function Cursor:declarator(type, const)
  local tokens, name = self.tokens, nil
  self:annotations()
  while self:accept("*") do
    self:derive()
    type, const = self.parser:pointer(type, const), nil
    self:annotations()
    while CONST[tokens[self.at]] or IGNORED[tokens[self.at]] do
      const, self.at = const or CONST[tokens[self.at]], self.at + 1
      self:annotations()
    end
  end
  if self:opens_declarator() then -- what follows the parentheses applies first
    local inside = self.at + 1
    self:group()
    type = self:suffixes(type)
    local after = self.at
    self.at = inside
    name, type, const = self:declarator(type, type.kind ~= "function" and const or nil)
    self:expect(")")
    self.at = after
  else
    if is_name(tokens[self.at]) then name, self.at = tokens[self.at], self.at + 1 end
    type = self:suffixes(type)
  end
  self:annotations()
  return name, type, type.kind ~= "function" and const or nil
end

---declaration, function-definition
function Cursor:declaration()
  if self.tokens[1] == "_Static_assert" or self.tokens[1]:find("^_*asm_*$") then return end
  if self.parser.is_cplusplus and self:accept("using") then return require(EXTENSIONS).alias_declaration(self) end
  local base, base_const, storage = self:specifiers()
  local shared_problem = self.problem
  while self.tokens[self.at] do
    self.problem, self.symbol, self.derivations = shared_problem, nil, 0
    local name, type, const = self:declarator(base, base_const)
    local item = { name = name or self:fail(), type = type, const = const, storage = storage }
    item.symbol, item.problem, item.initialized = self.symbol, self.problem, self:accept("=")
    item.is_only_inline = self.is_gnu_inline and storage.extern
    if item.initialized then self:expression() end
    if self.tokens[self.at] and not self:accept(",") then require(OLD_STYLE).declaration_list(self, item) end
    if storage.typedef then require(TAGGED).add_typedef(self, item) end
    table.insert(self.result.items, item)
  end
end

---Parses one of the unit's declarations, once. One that cannot be read gets a `problem`, and perhaps a `name`.
---@param index integer
---@param tokens string[]? to parse instead, as of a declaration inside a function
---@return table
function Parser:declaration(index, tokens)
  local result = not tokens and self.parsed[index]
  if result then return result end
  result = { items = {}, enumerators = {}, tags = {}, hidden = self.is_cplusplus and {} }
  if not tokens then self.parsed[index] = result end
  local cursor = { parser = self, index = index, tokens = tokens or self.unit:tokens(index), at = 1, result = result }
  setmetatable(cursor, Cursor)
  self.depth = self.depth + 1
  local ok, failure = pcall(cursor.declaration, cursor)
  self.depth = self.depth - 1
  if not ok then
    if type(failure) ~= "table" then error(failure, 0) end
    result.problem = ("Kiln cannot read its declaration at '%s'"):format(failure.token)
    result.name = require(EXTENSIONS).guess_function_name(cursor)
  end
  return result
end

---Reads the declarations that may declare a name, oldest first, unless that has been done.
---@param name string
---@param use "typedef"|"tag"
function Parser:seek(name, use)
  if self.sought[use][name] then return end
  local candidates = self.unit:find(name, use)
  if candidates[1] and self.depth >= MAX_DEPTH then return end
  self.sought[use][name] = true
  for position = #candidates, 1, -1 do
    self:declaration(candidates[position])
    if use == "typedef" and self.typedefs[name] then break end
  end
end

---@param name string
---@return { type: kiln.Type, const: boolean? }?
function Parser:typedef(name)
  if not self.typedefs[name] then self:seek(name, "typedef") end
  return self.typedefs[name] or self.is_cplusplus and self:tag(name) or nil
end

---The struct, union or enum that the unit defines with this tag.
---@param name string
---@return { type: kiln.Type }?
function Parser:tag(name)
  self:seek(name, "tag")
  local tagged = self.tags["struct " .. name] or self.tags["union " .. name] or self.tags["enum " .. name]
  return tagged and { type = tagged }
end

---A record's or an enum's note, with its fields read if the unit defines them.
---@param type kiln.Type
---@return kiln.Note?
function Parser:complete(type)
  local note = self.notes[type]
  if note and note.tag and not note.fields then self:seek(note.tag, "tag") end
  return note
end

---@param unit kiln.Unit from kiln.core.unit
---@param is_cplusplus boolean
---@param char_is_unsigned boolean?
---@return kiln.Parser
function M.new(unit, is_cplusplus, char_is_unsigned)
  local parser = { unit = unit, is_cplusplus = is_cplusplus, char_is_unsigned = char_is_unsigned }
  parser.parsed, parser.typedefs, parser.tags, parser.notes, parser.rivals = {}, {}, {}, {}, {}
  parser.pointers, parser.const_pointers, parser.sought, parser.depth = {}, {}, { typedef = {}, tag = {} }, 0
  return setmetatable(parser, Parser)
end

return M
