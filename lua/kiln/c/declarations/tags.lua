-- The types that a declaration gives a name: structs, unions, enums and typedefs.
local parsers = require "kiln.c.declarations.parser"
local types = require "kiln.ctypes"

local M = {}

local is_name = parsers.is_name

local SCOPES = "kiln.c.declarations.scopes"

-- A size and a sign do not tell the range of these.
local UNCHECKED_BASES = { bool = true, __int128 = true }
local KILN_TYPES = {
  ["struct kiln_tensor"] = { role = "tensor" },
  ["struct kiln_th_tensor"] = { role = "tensor" }, -- of kiln/torch/th.h
  ["enum kiln_status"] = { role = "status" },
  ["struct kiln_float16"] = { dtype = "float16" },
  ["struct kiln_bfloat16"] = { dtype = "bfloat16" },
  ["struct kiln_complex64"] = { dtype = "complex64" },
  ["struct kiln_complex128"] = { dtype = "complex128" },
}

---@param parser kiln.Parser
---@param keyword string
---@param tag string?
---@return kiln.Type
local function tagged(parser, keyword, tag)
  local name = keyword .. " " .. (tag or "<anonymous>")
  if parser.tags[name] then return parser.tags[name] end
  local type = keyword == "enum" and types.int(name, 4, true) or types.record(name)
  for key, value in pairs(KILN_TYPES[name] or {}) do type[key] = value end
  parser.notes[type] =
    { tag = tag, spelling = tag and name, is_enum = keyword == "enum" }
  if tag then parser.tags[name] = type end
  return type
end

---enumerator-list
---@param cursor kiln.Cursor
---@param names string[]
local function enumerators(cursor, names)
  while not cursor:accept("}") do
    local name = cursor.tokens[cursor.at]
    names[#names + 1] = is_name(name) and name or cursor:fail()
    cursor:expression()
    cursor:accept(",")
  end
end

---struct-declaration: the fields of an anonymous member are listed in its place.
---@param cursor kiln.Cursor
---@param fields kiln.Member[]
---@param record kiln.Note
local function field_declaration(cursor, fields, record)
  local base, base_const, storage = cursor:specifiers()
  if next(storage) then cursor:fail() end
  local note = cursor.parser.notes[base]
  local is_anonymous_member = cursor.tokens[cursor.at] == ";" and note and not note.tag
  for _, field in ipairs(is_anonymous_member and note.fields or {}) do fields[#fields + 1] = field end
  if is_anonymous_member and note.has_unnamed_bits then record.has_unnamed_bits = true end
  while not cursor:accept(";") and cursor.tokens[cursor.at] ~= "}" do
    cursor.derivations = 0
    local name, type, const = cursor:declarator(base, base_const)
    local field = { name = name, type = cursor.problem and types.opaque(type.name) or type, const = const }
    if type.kind == "function" then cursor:fail() end
    if cursor:accept(":") then
      field.bit_size = 0
      if cursor.parser.is_cplusplus then cursor:fail() end
      cursor:expression()
    elseif not name then
      cursor:fail()
    end
    if name then fields[#fields + 1] = field else record.has_unnamed_bits = true end
    cursor:accept(",")
  end
  cursor.problem = nil
end

---struct-declaration-list
---@param cursor kiln.Cursor
---@param fields kiln.Member[]
---@param record kiln.Note
local function field_declarations(cursor, fields, record)
  local outer = cursor.in_record
  cursor.in_record = true
  while not cursor:accept("}") do
    if cursor:accept("_Static_assert") then cursor:group() end
    if not cursor:accept(";") then field_declaration(cursor, fields, record) end
  end
  cursor.in_record = outer
end

---C++'s enum-base. The compiler is asked for the size and sign that it gives.
---@param cursor kiln.Cursor
---@return boolean
local function enum_base(cursor)
  if not cursor:accept(":") then return false end
  while is_name(cursor.tokens[cursor.at]) or cursor.tokens[cursor.at] == "::" do
    local named = cursor:typedef(cursor.tokens[cursor.at])
    if UNCHECKED_BASES[named and named.type.id or cursor.tokens[cursor.at]] then cursor:fail() end
    cursor.at = cursor.at + 1
  end
  return cursor.tokens[cursor.at] == "{" or cursor:fail()
end

---The type of a C++ tag that may not be the one in the file's own scope. Passes over its body.
---@param cursor kiln.Cursor
---@param tag string
---@return kiln.Type?
local function inner_tag(cursor, tag)
  local scopes = require(SCOPES)
  if cursor.tokens[cursor.at] ~= "{" then return (scopes.meaning(cursor, tag) or {}).type end
  if not scopes.is_hidden(cursor, tag) then return nil end
  cursor:group()
  return scopes.ambiguous(tag)
end

---struct-or-union-specifier, enum-specifier
---@param cursor kiln.Cursor
---@return kiln.Type
function M.tag_specifier(cursor)
  local parser, keyword = cursor.parser, cursor.tokens[cursor.at]
  cursor.at = cursor.at + 1
  local is_cplusplus_enum = parser.is_cplusplus and keyword == "enum"
  local is_scoped = is_cplusplus_enum and (cursor:accept("class") or cursor:accept("struct"))
  cursor:annotations()
  local tag = is_name(cursor.tokens[cursor.at]) and cursor.tokens[cursor.at] or nil
  if tag then cursor.at = cursor.at + 1 end
  local is_nested = is_cplusplus_enum and (cursor.in_record or require(SCOPES).in_namespace(cursor))
  if is_cplusplus_enum and enum_base(cursor) or is_scoped then -- the glue must be able to ask about it by its tag
    if is_nested or cursor.tokens[cursor.at] ~= "{" then cursor:fail() end
  end
  local inner = tag and parser.is_cplusplus and inner_tag(cursor, tag)
  if inner then return inner end
  local type, fields = tagged(parser, keyword, tag), {}
  if not cursor:accept("{") then return tag and type or cursor:fail() end
  if keyword == "enum" then
    local names = is_scoped and {} or cursor.result.enumerators
    local first = #names + 1
    enumerators(cursor, names)
    parser.notes[type].enumerators = table.move(names, first, #names, 1, {})
  else
    field_declarations(cursor, fields, parser.notes[type])
  end
  local note = parser.notes[type]
  note.fields, note.is_nested = fields, is_nested
  if tag then table.insert(cursor.result.tags, type) end
  return type
end

---@param cursor kiln.Cursor
---@param item kiln.Declared
function M.add_typedef(cursor, item)
  local parser, type, declaration = cursor.parser, item.type, cursor.result
  local note = parser.notes[type]
  if parser.is_cplusplus and require(SCOPES).is_hidden(cursor, item.name) then
    if item.problem or note and not note.spelling then type = require(SCOPES).ambiguous(item.name) end
    declaration.hidden[item.name] = { type = type, const = item.const }
    return
  end
  if note and not note.spelling and not note.bound then -- an anonymous record or enum takes the typedef's name
    note.spelling, type.name = item.name, item.name
    if not note.is_enum then type.id = item.name end
    if item.name == "DLTensor" then type.role = "tensor" end
  end
  local alias = types.alias(item.name, item.problem and types.opaque(item.name) or type)
  alias.is_scalar = item.name == "kiln_scalar" or type.is_scalar
  parser.typedefs[item.name] = parser.typedefs[item.name] or { type = alias, const = item.const }
end

return M
