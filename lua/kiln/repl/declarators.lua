-- Finds the names in one declaration, such as `u`, `p` and `f` in `static int u = 1, *p, (*f)(int);`, and where the
-- part of each starts and ends. A session needs them because each name can be redefined without the others.
local declarations = require "kiln.source.declarations"
local tokens = require "kiln.source.tokens"

local M = {}

---Every number is an index of the tokens.
---@class kiln.repl.Declarator
---@field first integer? after the words that all of the declaration's names share
---@field name integer?
---@field equals integer? the `=` of its initialiser
---@field stop integer the `,` or `;` after it, or the `{` of its body
---@field is_function boolean?
---@field is_const boolean? it is constant itself, and not only what it points to
---@field is_named boolean? no later word can be its name

---A struct, union, class or enum that a declaration names.
---@class kiln.repl.Tagged
---@field key integer the word `struct` or its kin
---@field tag integer?
---@field body integer? its `{`
---@field last integer

---@class kiln.repl.Declarators: { [integer]: kiln.repl.Declarator }
---@field words table<string, integer> where the words of the first are, outside brackets and the initialiser
---@field tagged kiln.repl.Tagged?

---@param source kiln.source.Tokens
---@param at integer
---@return integer last of the brackets that open at `at`, or `at` itself
local function group_end(source, at)
  return tokens.closing(source, at) or at
end

---Reads `struct [attributes] [tag] [: base] [{ ... }]`.
---@param source kiln.source.Tokens
---@param key integer
---@param keywords kiln.source.Keywords
---@return kiln.repl.Tagged
function M.read_tagged(source, key, keywords)
  local tagged, at = { key = key, last = key }, key + 1
  if source[key] == "enum" and keywords.class_keys[source[at]] then at = at + 1 end
  while source[at] == "[" or keywords.attributes[source[at]] and source[at + 1] == "(" do
    at = group_end(source, source[at] == "[" and at or at + 1) + 1
  end
  if tokens.is_name(source[at]) then tagged.tag, tagged.last, at = at, at, at + 1 end
  if source[at] == "<" then at = (tokens.closing_angle(source, at) or at) + 1 end -- a specialization
  if source[at] == "final" then at = at + 1 end
  if source[at] == ":" then
    repeat at = at + 1 until not source[at] or source[at]:find("^[{};]$") or source[at] == source[key]
  end
  if source[at] == "{" then tagged.body, tagged.last = at, group_end(source, at) end
  return tagged
end

---Whether the parentheses at `at` are around a name, as in `(*f)(int)`, and not after one, as in `f(int)`.
local function is_around_name(source, at)
  local close = group_end(source, at)
  return source[at + 1] == "*" or source[close + 1] == "(" or source[close + 1] == "[" and source[close + 2] ~= "["
end

---Whether the parentheses at `at` belong to a macro that is part of the type, as in `API(int) f(void)`.
local function is_type_macro(source, at, keywords)
  local after = source[group_end(source, at) + 1] or ""
  local is_trailing_attribute = keywords.attributes[after] or after:find("^__")
  if source[at - 1]:find("%l") or is_trailing_attribute then return false end
  return after == "*" or tokens.is_name(after) and after:find("%l") ~= nil
end

---Takes in a token that comes before the declarator's name is certain.
---@param declarator kiln.repl.Declarator
---@param source kiln.source.Tokens
---@param at integer
---@param keywords kiln.source.Keywords
---@return integer last of the tokens taken
local function read_toward_name(declarator, source, at, keywords)
  local token = source[at]
  if token == "*" or token == "&" then
    declarator.first, declarator.is_const = declarator.first or at, false
  elseif token == "const" then
    declarator.is_const = true
  elseif token == "(" and is_around_name(source, at) then
    declarator.first = declarator.first or at
  elseif token == "(" and at > 1 and is_type_macro(source, at, keywords) then
    return group_end(source, at)
  elseif token == "[" and source[at + 1] == "[" then -- an attribute
    return group_end(source, at)
  elseif tokens.DEPTH[token] then
    local is_bracketed_function = token == ")" and source[at - 2] == "(" and source[at + 1] == "(" -- `int (f)(int)`
    declarator.is_named, declarator.is_function = true, token == "(" or is_bracketed_function
    return group_end(source, at)
  elseif tokens.is_name(token) then
    declarator.name = at
  end
  return at
end

---@param declaration kiln.source.Declaration
---@param keywords kiln.source.Keywords
---@return kiln.repl.Declarators
function M.read(declaration, keywords)
  local source, at, stop = declaration.tokens, declaration.first, declaration.last + 1
  if declaration.kind == "function" and declaration.body then
    stop = declaration.body --[[@as integer]]
  elseif source[declaration.last] == ";" then
    stop = declaration.last
  end
  local declarator = { stop = stop }
  local found, is_cxx = { declarator, words = {} }, keywords == declarations.KEYWORDS.cxx
  while at < stop do
    local token = source[at]
    if not (found[2] or declarator.equals) then found.words[token] = found.words[token] or at end
    if token == "," then
      declarator.stop = at
      declarator = { first = at + 1, stop = stop }
      found[#found + 1] = declarator
    elseif token == "=" then
      declarator.equals, declarator.is_named = declarator.equals or at, true
    elseif token == "<" and is_cxx then
      at = tokens.closing_angle(source, at) or at
    elseif declarator.is_named then
      at = group_end(source, at)
    elseif keywords.attributes[token] and source[at + 1] == "(" then
      at = group_end(source, at + 1)
    elseif keywords.class_keys[token] then
      found.tagged = M.read_tagged(source, at, keywords)
      at, declarator.name = found.tagged.last, nil
    else
      at = read_toward_name(declarator, source, at, keywords)
    end
    at = at + 1
  end
  found[1].first = found[1].first or found[1].name
  return found
end

return M
