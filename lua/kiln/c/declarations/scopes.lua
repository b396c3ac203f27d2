-- C++ can give one name a type in each namespace and class, and the parser keeps only the file's own scope. So an
-- inner type whose name is not unique stays out of the parser's tables, and a name that might mean either is opaque.
local list = require "kiln.util.list"
local types = require "kiln.ctypes"
local units = require "kiln.core.unit"

local M = {}

local MAX_DEPTH = 64
local TAG_WORDS = list.set "struct class union enum )"
local AFTER_TYPEDEF_NAME = list.set "; , [ ( ) __attribute__"

---Where a declaration gives a type this name. It goes by the tokens, since much of C++ cannot be parsed.
---@param tokens string[]
---@param name string
---@return ("top"|"nested")?
local function place_of(tokens, name)
  local braces, angles, is_typedef, place = 0, 0, false, nil
  for index, token in ipairs(tokens) do
    local before, after = tokens[index - 1], tokens[index + 1] or ";"
    if token == "{" then braces = braces + 1 end
    if token == "}" then braces = braces - 1 end
    if braces == 0 and token:find("^[<>]+$") then angles = angles + (token:find("<") and #token or -#token) end
    is_typedef = is_typedef or braces == 0 and token == "typedef"
    if token == name then
      local is_tag = TAG_WORDS[before] and (after == "{" or after == ":")
      local is_alias = before == "using" or is_typedef and angles <= 0 and AFTER_TYPEDEF_NAME[after]
      if braces == 0 and (is_tag or is_alias) then return "top" end
      place = is_tag and "nested" or place
    end
  end
  return place
end

local function is_in_namespace(parser, index)
  return parser.unit:about(index) & units.IN_NAMESPACE ~= 0
end

---@param parser kiln.Parser
---@param name string
---@return table<integer, "top"|"nested">? by declaration; nil unless there are several, not all outermost
local function rivals(parser, name)
  if parser.rivals[name] == nil then
    local candidates = list.append(parser.unit:find(name, "typedef"), parser.unit:find(name, "tag"))
    local places, has_inner = {}, false
    for _, index in ipairs(candidates[2] and candidates or {}) do
      places[index] = places[index] or place_of(parser.unit:tokens(index), name)
      has_inner = has_inner or places[index] == "nested" or places[index] and is_in_namespace(parser, index)
    end
    parser.rivals[name] = has_inner and next(places, (next(places))) and places or false
  end
  return parser.rivals[name] or nil
end

---@param cursor kiln.Cursor
---@return boolean
function M.in_namespace(cursor)
  return is_in_namespace(cursor.parser, cursor.index)
end

---Whether a type that is being given this name must stay out of the parser's tables.
---@param cursor kiln.Cursor
---@param name string
---@return boolean
function M.is_hidden(cursor, name)
  return (cursor.in_record or M.in_namespace(cursor)) and rivals(cursor.parser, name) ~= nil
end

---@param name string
---@return kiln.Type
function M.ambiguous(name)
  return types.opaque(name .. ", a name that several scopes define")
end

local function agree(parser, first, second)
  local a, b = types.resolve(first.type), types.resolve(second.type)
  local is_number = (a.kind == "int" or a.kind == "float") and not (parser.notes[a] or parser.notes[b])
  return first.const == second.const and (a == b or is_number and a.id == b.id)
end

---What a name means at the cursor, where that may not be what it means in the file's own scope.
---@param cursor kiln.Cursor
---@param name string
---@return { type: kiln.Type, const: boolean? }?
function M.meaning(cursor, name)
  local parser, places = cursor.parser, rivals(cursor.parser, name)
  if not places then return nil end
  local unknown = { type = M.ambiguous(name) }
  if places[cursor.index] == "nested" or parser.depth >= MAX_DEPTH then return unknown end
  local outer, found = parser:typedef(name), nil
  if outer and not M.in_namespace(cursor) then return nil end
  for index, place in pairs(places) do
    if place == "top" then
      local theirs = outer
      if is_in_namespace(parser, index) then theirs = parser:declaration(index).hidden[name] end
      if not theirs and index ~= cursor.index then theirs = unknown end
      if theirs and found and not agree(parser, theirs, found) then return unknown end
      found = found or theirs
    end
  end
  return found
end

return M
