-- A parser for C declarations. It reads one top-level declaration at a time, on demand: a typedef or a tag is
-- looked up in the unit's index when it is first needed. Function bodies and expressions are never parsed, and
-- nothing is computed that a compiler can be asked, so records come out with fields but no layout.
local basic_types = require "kiln.c.basic_types"
local length = require "kiln.binding.length"
local list = require "kiln.util.list"
local types = require "kiln.binding.types"

local M = {}

---A scanned translation unit; src/bind/unit.c describes the methods.
---@class kiln.Unit
---@field files fun(self): string[], boolean[]
---@field declarations fun(self, files: table<integer, true>, definitions: boolean): integer[]
---@field about fun(self, declaration: integer): integer, integer, integer
---@field tokens fun(self, declaration: integer): string[]
---@field find fun(self, name: string, use: "typedef"|"tag"|"other"): integer[]
---@field called fun(self): integer[], string[], string[]
---@field features fun(self): table<string, boolean>, table<string, true>, string[]
---@field text fun(self, without_bounds: boolean): string

---One name that a declaration declares.
---@class kiln.Declared
---@field name string
---@field type kiln.Type
---@field const boolean?
---@field storage table<string, true> "typedef", "extern", "static", "inline", "thread"
---@field initialized boolean?
---@field symbol string? from an asm label
---@field problem string? why it cannot be bound

---What is known of a type only while its unit is being read.
---@class kiln.Note
---@field tag string? such as "struct vec"
---@field spelling string? how generated code can name it
---@field fields kiln.Member[]? a record's; `bit_size` is 0 on a bit-field until the compiler has been asked
---@field declaration table? the one that defines it
---@field is_union boolean?
---@field is_enum boolean?
---@field bound string? an array's size, when that is not a literal

---@class kiln.Parser
---@field unit kiln.Unit
---@field is_cplusplus boolean
---@field char_is_unsigned boolean?
---@field parsed table<integer, table> what `declaration` has returned
---@field typedefs table<string, { type: kiln.Type, const: boolean?, declaration: table }>
---@field tags table<string, kiln.Type>
---@field pointers table<kiln.Type, kiln.Type> by target
---@field const_pointers table<kiln.Type, kiln.Type>
---@field notes table<kiln.Type, kiln.Note>
local Parser = {}
Parser.__index = Parser

---A position in one declaration's tokens.
---@class kiln.Cursor
---@field parser kiln.Parser
---@field tokens string[]
---@field at integer
---@field result table
---@field problem string?
---@field symbol string?
---@field length string?
local Cursor = {}
Cursor.__index = Cursor

local STORAGE = {
  typedef = "typedef", extern = "extern", static = "static", inline = "inline", __inline = "inline",
  __inline__ = "inline", _Thread_local = "thread", __thread = "thread",
}
local NO_STORAGE = {}
local CONST = list.set "const __const __const__"
local IGNORED = list.set [[volatile __volatile __volatile__ restrict __restrict __restrict__ register auto
  __extension__ _Noreturn _Nullable _Nonnull _Null_unspecified _Atomic]]
local GROUPS = list.set "__attribute__ __attribute _Alignas asm __asm __asm__ __kiln_len"
local CPLUSPLUS_GROUPS = list.set "throw noexcept alignas"
local TYPEOF = list.set "typeof __typeof __typeof__"
local TAGS = list.set "struct union enum"
local CLOSERS = { ["("] = ")", ["["] = "]", ["{"] = "}" }
-- Attributes that make a type something other than it looks.
local STRANGE = list.set "vector_size __vector_size__ ext_vector_type mode __mode__ ms_abi __ms_abi__"

local KILN_TYPES = {
  ["struct kiln_tensor"] = { role = "tensor" },
  ["enum kiln_status"] = { role = "status" },
  ["struct kiln_float16"] = { dtype = "float16" },
  ["struct kiln_bfloat16"] = { dtype = "bfloat16" },
  ["struct kiln_complex64"] = { dtype = "complex64" },
  ["struct kiln_complex128"] = { dtype = "complex128" },
}

local SINGLE_QUOTE, DOUBLE_QUOTE = ("'"):byte(), ('"'):byte()

---Of all tokens, only a name or a raw string starts with a letter.
---@param token string?
---@return boolean
local function is_name(token)
  if not token then return false end
  local first, last = token:byte(1), token:byte(-1)
  local is_letter = first > 127 or first | 32 >= 97 and first | 32 <= 122 or first == 95 or first == 36
  return is_letter and last ~= DOUBLE_QUOTE and last ~= SINGLE_QUOTE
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
    depth = depth + (token == opener and 1 or token == closer and -1 or 0)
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

---@param tokens string[]
---@return string
local function join(tokens)
  if not tokens[2] then return tokens[1] or "" end
  return (table.concat(tokens, " "):gsub("([(%[]) ", "%1"):gsub(" ([)%]%[,])", "%1"):gsub(" %-> ", "->"))
end

---Passes over attributes, asm labels and KILN_LEN, noting what matters in them.
function Cursor:annotations()
  while true do
    local word = self.tokens[self.at]
    if not (GROUPS[word] or self.parser.is_cplusplus and CPLUSPLUS_GROUPS[word]) then return end
    self.at = self.at + 1
    local inside = self.tokens[self.at] == "(" and self:group() or {}
    if word == "__kiln_len" then
      self.length = join(inside)
    elseif word:find("asm") then
      self.symbol = table.concat(inside):gsub('"', "")
    else
      for _, token in ipairs(inside) do
        if word == "_Alignas" or token == "aligned" or token == "__aligned__" then self.result.is_aligned = true end
        if STRANGE[token] then self.problem = ("it has the attribute %s"):format(token) end
      end
    end
  end
end

---@param keyword string
---@param tag string?
---@return kiln.Type
function Parser:tagged(keyword, tag)
  local name = keyword .. " " .. (tag or "<anonymous>")
  if self.tags[name] then return self.tags[name] end
  local type = keyword == "enum" and types.int(name, 4, true) or types.record(name)
  for key, value in pairs(KILN_TYPES[name] or {}) do type[key] = value end
  self.notes[type] = { tag = tag, spelling = tag and name, is_union = keyword == "union", is_enum = keyword == "enum" }
  if tag then self.tags[name] = type end
  return type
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

---enumerator-list
function Cursor:enumerators()
  while not self:accept("}") do
    table.insert(self.result.enumerators, is_name(self.tokens[self.at]) and self.tokens[self.at] or self:fail())
    self:expression()
    self:accept(",")
  end
end

---struct-declaration: the fields of an anonymous member are listed in its place.
---@param fields kiln.Member[]
function Cursor:field_declaration(fields)
  local base, base_const, storage = self:specifiers()
  if next(storage) then self:fail() end
  local note = self.parser.notes[base]
  for _, field in ipairs(self.tokens[self.at] == ";" and note and not note.tag and note.fields or {}) do
    field.in_anonymous, fields[#fields + 1] = true, field
  end
  while not self:accept(";") and self.tokens[self.at] ~= "}" do
    local name, type, const = self:declarator(base, base_const)
    local field = { name = name, type = self.problem and types.opaque(type.name) or type, const = const }
    if type.kind == "function" then self:fail() end
    if self:accept(":") then
      field.bit_size = 0
      if self.parser.is_cplusplus then self:fail() end
      self:expression()
    elseif not name then
      self:fail()
    end
    if name then fields[#fields + 1] = field end
    self:accept(",")
  end
  self.problem = nil
end

---struct-or-union-specifier, enum-specifier
---@return kiln.Type
function Cursor:tag_specifier()
  local keyword = self.tokens[self.at]
  self.at = self.at + 1
  self:annotations()
  local tag = is_name(self.tokens[self.at]) and self.tokens[self.at] or nil
  if tag then self.at = self.at + 1 end
  local type = self.parser:tagged(keyword, tag)
  if not self:accept("{") then return tag and type or self:fail() end
  local fields = {}
  if keyword == "enum" then self:enumerators() end
  while keyword ~= "enum" and not self:accept("}") do
    if self:accept("_Static_assert") then self:group() end
    if not self:accept(";") then self:field_declaration(fields) end
  end
  self.parser.notes[type].fields, self.parser.notes[type].declaration = fields, self.result
  if tag then table.insert(self.result.tags, type) end
  return type
end

---@param token string?
---@return boolean?
function Cursor:starts_type(token)
  return basic_types.WORDS[token] or TAGS[token] or CONST[token] or IGNORED[token] or TYPEOF[token]
    or token and is_name(token) and (self.parser:typedef(token) or basic_types.standard(token)) ~= nil
end

---typeof ( type-name ), or _Atomic ( type-name ); the type of an expression is not worked out.
---@return kiln.Type
---@return boolean? const
function Cursor:typeof_specifier()
  self.at = self.at + 1
  if not self:starts_type(self.tokens[self.at + 1]) then
    return types.opaque(("typeof(%s)"):format(join(self:group())))
  end
  self:expect("(")
  local base, base_const = self:specifiers()
  local _, type, const = self:declarator(base, base_const)
  self:expect(")")
  return type, const
end

---@return kiln.Type
---@return boolean? const
function Cursor:named_type()
  local name = self.tokens[self.at]
  self.at = self.at + 1
  local found = self.parser:typedef(name)
  if found then return found.type, found.const end
  return basic_types.standard(name) or types.opaque(name)
end

---declaration-specifiers
---@return kiln.Type
---@return boolean? const
---@return table<string, true> storage
function Cursor:specifiers()
  local storage, words, const, type = NO_STORAGE, nil, nil, nil
  while true do
    local token, own_const = self.tokens[self.at], nil
    if GROUPS[token] or self.parser.is_cplusplus and CPLUSPLUS_GROUPS[token] then
      self:annotations()
    elseif TYPEOF[token] or token == "_Atomic" and self.tokens[self.at + 1] == "(" then
      type, own_const = self:typeof_specifier()
    elseif TAGS[token] then
      type = self:tag_specifier()
    elseif STORAGE[token] or CONST[token] or IGNORED[token] or basic_types.WORDS[token] then
      local word = basic_types.WORDS[token]
      if word then words = words and words .. " " .. word or word end
      if STORAGE[token] then
        storage = storage == NO_STORAGE and {} or storage
        storage[STORAGE[token]] = true
      end
      own_const, self.at = CONST[token], self.at + 1
    elseif not (type or words) and is_name(token) then
      type, own_const = self:named_type()
    else
      return type or words and basic_types.of(words, self.parser.char_is_unsigned) or self:fail(), const, storage
    end
    const = const or own_const
  end
end

---A parameter declared as an array is a pointer, and its bound is a length. Further bounds that are not
---literals are multiplied into that, since they may name other parameters.
---@param parameter kiln.Member
---@param array kiln.Type
---@param const boolean?
function Cursor:adjust_array(parameter, array, const)
  local notes = self.parser.notes
  local text = array.count and tostring(array.count) or (notes[array] or {}).bound
  local element = array.target
  while element and notes[element] and notes[element].bound do
    text, element = text and ("(%s) * (%s)"):format(text, notes[element].bound), element.target
  end
  parameter.type = types.pointer(assert(element), const)
  parameter.length_text = parameter.length_text or text
end

---parameter-type-list
---@return kiln.Member[]
---@return boolean variadic
function Cursor:parameters()
  local parameters, outer_length = {}, self.length
  if self.tokens[self.at] == "void" and self.tokens[self.at + 1] == ")" then self.at = self.at + 1 end
  while not self:accept(")") do
    if #parameters > 0 then self:expect(",") end
    if self:accept("...") then
      self:expect(")")
      return parameters, true
    end
    self.length = nil
    local base, base_const = self:specifiers()
    local name, type, const = self:declarator(base, base_const)
    local parameter = { name = name, type = type, length_text = self.length }
    if self:accept("=") then self:expression() end -- C++'s default, which Lua must still pass
    if type.kind == "array" then self:adjust_array(parameter, types.resolve(type), const) end
    if type.kind == "function" then parameter.type = types.pointer(type) end
    parameters[#parameters + 1] = parameter
  end
  self.length = outer_length
  return parameters, false
end

---@param element kiln.Type
---@param tokens string[] between the brackets
---@return kiln.Type
function Cursor:array_of(element, tokens)
  while tokens[1] == "static" or CONST[tokens[1]] or IGNORED[tokens[1]] do table.remove(tokens, 1) end
  local bound = join(tokens)
  local array = types.array(element, length.integer(bound))
  if not array.count and bound ~= "" and bound ~= "*" then self.parser.notes[array] = { bound = bound } end
  return array
end

---Whether the parenthesis here encloses a declarator rather than parameters.
---@return boolean?
function Cursor:opens_declarator()
  local next_token = self.tokens[self.at + 1]
  return self.tokens[self.at] == "("
    and (next_token == "*" or next_token == "(" or is_name(next_token) and not self:starts_type(next_token))
end

---The array and function suffixes here, applied to `type` from the last to the first.
---@param type kiln.Type
---@return kiln.Type
function Cursor:suffixes(type)
  if self.tokens[self.at] == "[" then
    local bound = self:group()
    return self:array_of(self:suffixes(type), bound)
  elseif self:accept("(") then
    local parameters, variadic = self:parameters()
    return types.func(type, parameters, variadic)
  end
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

---@param item kiln.Declared
---@param declaration table
function Parser:add_typedef(item, declaration)
  local type, note = item.type, self.notes[item.type]
  if note and not note.spelling and not note.bound then -- an anonymous record or enum takes the typedef's name
    note.spelling, type.name = item.name, item.name
    if not note.is_enum then type.id = item.name end
    if item.name == "DLTensor" then type.role = "tensor" end
  end
  local alias = types.alias(item.name, item.problem and types.opaque(item.name) or type)
  alias.is_scalar = item.name == "kiln_scalar" or type.is_scalar
  self.typedefs[item.name] = self.typedefs[item.name] or { type = alias, const = item.const, declaration = declaration }
end

---C++'s alias-declaration, after `using`
function Cursor:alias_declaration()
  local name = self.tokens[self.at]
  self.at = self.at + 1
  self:expect("=")
  local base, base_const = self:specifiers()
  local _, type, const = self:declarator(base, base_const)
  if self.tokens[self.at] then self:fail() end
  self.parser:add_typedef({ name = name, type = type, const = const, storage = NO_STORAGE }, self.result)
end

---declaration, function-definition
function Cursor:declaration()
  if self.tokens[1] == "_Static_assert" or self.tokens[1]:find("^_*asm_*$") then return end
  if self.parser.is_cplusplus and self:accept("using") then return self:alias_declaration() end
  local base, base_const, storage = self:specifiers()
  local shared_problem = self.problem
  while self.tokens[self.at] do
    self.problem, self.symbol = shared_problem, nil
    local name, type, const = self:declarator(base, base_const)
    local item = { name = name or self:fail(), type = type, const = const, storage = storage }
    item.symbol, item.problem, item.initialized = self.symbol, self.problem, self:accept("=")
    if item.initialized then self:expression() end
    if self.tokens[self.at] then self:expect(",") end
    if storage.typedef then self.parser:add_typedef(item, self.result) end
    table.insert(self.result.items, item)
  end
end

---The name before the first parameter list, for a declaration that could not be read.
---@param tokens string[]
---@return string?
local function guess_function_name(tokens)
  for index, token in ipairs(tokens) do
    if token == "=" or token == "{" then return nil end
    local is_call = tokens[index + 1] == "(" and tokens[index + 2] ~= "*" and tokens[index - 1] ~= "("
    if is_call and is_name(token) and not (GROUPS[token] or TYPEOF[token] or basic_types.WORDS[token]) then
      return token
    end
  end
  return nil
end

---Parses one of the unit's declarations, once. One that cannot be read gets a `problem`, and perhaps a `name`.
---@param index integer
---@return table
function Parser:declaration(index)
  local result = self.parsed[index]
  if result then return result end
  result = { items = {}, enumerators = {}, tags = {} }
  self.parsed[index] = result
  local cursor = setmetatable({ parser = self, tokens = self.unit:tokens(index), at = 1, result = result }, Cursor)
  local ok, failure = pcall(cursor.declaration, cursor)
  if not ok then
    if type(failure) ~= "table" then error(failure, 0) end
    result.problem = ("Kiln cannot read its declaration at '%s'"):format(failure.token)
    result.name = guess_function_name(cursor.tokens)
  end
  return result
end

---@param name string
---@return { type: kiln.Type, const: boolean? }?
function Parser:typedef(name)
  local candidates = not self.typedefs[name] and self.unit:find(name, "typedef") or {}
  for position = #candidates, 1, -1 do
    self:declaration(candidates[position])
    if self.typedefs[name] then break end
  end
  return self.typedefs[name] or self.is_cplusplus and self:tag(name) or nil
end

---The struct, union or enum that the unit defines with this tag.
---@param name string
---@return { type: kiln.Type }?
function Parser:tag(name)
  for _, index in ipairs(self.unit:find(name, "tag")) do self:declaration(index) end
  local tagged = self.tags["struct " .. name] or self.tags["union " .. name] or self.tags["enum " .. name]
  return tagged and { type = tagged }
end

---A record's or an enum's note, with its fields read if the unit defines them.
---@param type kiln.Type
---@return kiln.Note?
function Parser:complete(type)
  local note = self.notes[type]
  for _, index in ipairs(note and note.tag and not note.fields and self.unit:find(note.tag, "tag") or {}) do
    self:declaration(index)
  end
  return note
end

---@param unit kiln.Unit from kiln.core.unit
---@param is_cplusplus boolean
---@param char_is_unsigned boolean?
---@return kiln.Parser
function M.new(unit, is_cplusplus, char_is_unsigned)
  local parser = { unit = unit, is_cplusplus = is_cplusplus, char_is_unsigned = char_is_unsigned }
  parser.parsed, parser.typedefs, parser.tags, parser.notes = {}, {}, {}, {}
  parser.pointers, parser.const_pointers = {}, {}
  return setmetatable(parser, Parser)
end

return M
