-- Cuts tokens into the declarations of namespace or class scope, by their look alone, and says what each one is.
local list = require "kiln.util.list"
local macros = require "kiln.source.macros"
local tokens = require "kiln.source.tokens"

local M = {}

---@class kiln.source.Declaration
---@field tokens kiln.source.Tokens
---@field first integer
---@field last integer
---@field scope string such as "ops::", without anonymous namespaces
---@field kind "function"|"type"|"variable"|"using"|"assertion"|"macro"|"unknown"
---@field names string[] what it declares
---@field words table<string, true> the words of its head, with macros expanded
---@field name string? a function's or a class's own name
---@field qualified boolean? the name follows `::`
---@field template integer? the `<` of its template header, or 0 for an explicit instantiation
---@field call integer? the `(` of a function's parameters
---@field body integer? the `{` of a function, class or enum
---@field members kiln.source.Declaration[]? for a class that is kept, the methods that may not be
---@field parts kiln.source.Declaration[]? for a macro, what it expands to

---@class kiln.source.Declarations: { [integer]: kiln.source.Declaration }
---@field namespaces table<string, true> the names of those that were opened

-- Words whose parentheses hold no parameters.
local ATTRIBUTES = list.set [[__attribute__ __declspec __launch_bounds__ __align__ alignas __cluster_dims__ __maxnreg__
  decltype typeof __typeof__ noexcept throw _Pragma __pragma sizeof requires explicit asm __asm__]]
local CLASS_KEYS = list.set "struct class union enum"
local ENDS_DECLARATOR = list.set "= ; , [ { :"
local BEFORE_BODY = list.set ") } const noexcept override"
local ACCESS = list.set "public private protected"
local MAX_NESTING, MAX_SCOPE_SIZE = 8, 4096

---The walk over one declaration's head.
---@class kiln.source.Walk
---@field previous string? the last name
---@field class boolean?
---@field assigned boolean? past an `=`
---@field initializers boolean? in a constructor's initializer list

---Whether the parentheses after a macro's name are just an attribute's, as in `void BOUNDS(256) kernel(...)`.
local function is_attribute_macro(declaration, known, name, close)
  local after = declaration.tokens[close + 1]
  return (known[name] or not name:find("%l")) and tokens.is_name(after) and not BEFORE_BODY[after]
end

---@return integer? close
local function read_parentheses(declaration, walk, known, at)
  local source = declaration.tokens
  local close, name = tokens.closing(source, at), walk.previous
  if not close or declaration.call or walk.assigned or ATTRIBUTES[source[at - 1]] then return close end
  if source[at + 1] == "*" and tokens.is_name(source[close - 1]) then -- a pointer to a function or an array
    table.insert(declaration.names, source[close - 1])
    walk.assigned = true
  elseif name and not is_attribute_macro(declaration, known, name, close) then
    declaration.call, declaration.name = at, name
  end
  return close
end

---@return integer last
local function read_name(declaration, walk, known, at)
  local source = declaration.tokens
  local name = source[at]
  if walk.assigned then return at end
  if not walk.initializers then macros.reach(known, name, declaration.words) end
  if declaration.call or ATTRIBUTES[name] then return at end
  if name == "operator" then
    at = source[at + 1] == "(" and at + 2 or at
    while source[at + 1] and source[at + 1] ~= "(" and source[at + 1] ~= ";" do at = at + 1 end
  elseif name == "template" then
    declaration.template = declaration.template or source[at + 1] == "<" and at + 1 or 0
  elseif CLASS_KEYS[name] then
    walk.class = true
  end
  walk.previous, declaration.qualified = name, source[at - 1] == "::"
  if name ~= "operator" and source[at + 1] == "<" then at = tokens.closing_angle(source, at + 1) or at end
  local after = at + 1
  while source[after] == "__attribute__" or source[after] == "__align__" do
    after = (tokens.closing(source, after + 1) or after) + 1
  end
  if (ENDS_DECLARATOR[source[after]] or source[after] == "final") and not CLASS_KEYS[name] then
    table.insert(declaration.names, name)
  end
  return at
end

---@return integer? close
---@return boolean? ends_declaration
local function read_braces(declaration, walk, at)
  local source = declaration.tokens
  local close = tokens.closing(source, at)
  local is_function = declaration.call and not walk.assigned and not declaration.words.typedef
    and (BEFORE_BODY[source[at - 1]] or source.echo[at - 1] or not (walk.class or walk.initializers))
  if is_function or walk.class and not walk.assigned and not declaration.body then declaration.body = at end
  if not is_function and declaration.body == at then
    declaration.call, declaration.name, declaration.kind = nil, declaration.names[1], "type"
    for _, item in ipairs(close and declaration.words.enum and tokens.split(source, at + 1, close - 1) or {}) do
      table.insert(declaration.names, item[1])
    end
  end
  return close, is_function
end

---Finds the declaration's last token. Returns nil if it has none.
---@param declaration kiln.source.Declaration
---@param known kiln.source.Macros
---@param stop integer
---@return integer?
local function read_to_end(declaration, known, stop)
  local source, walk = declaration.tokens, {}
  local at = declaration.first --[[@as integer?]]
  while at and at <= stop do
    local token, ends = source[at], nil
    if source.echo[at] then
      macros.reach(known, declaration.body and "" or token, declaration.words)
    elseif token == ";" then
      return at
    elseif token == "(" then
      at = read_parentheses(declaration, walk, known, at)
    elseif token == "{" then
      at, ends = read_braces(declaration, walk, at)
    elseif tokens.DEPTH[token] then
      at = token == "[" and tokens.closing(source, at) or nil
    elseif token == "=" or token == "," then
      walk.assigned = token == "="
    elseif token == ":" and declaration.call then
      walk.initializers = true
    elseif tokens.is_name(token) then
      at = read_name(declaration, walk, known, at)
    end
    if ends then return at end
    at = at and at + 1
  end
  return nil
end

---@param declaration kiln.source.Declaration
local function classify(declaration)
  local words = declaration.words
  if words.static_assert then
    declaration.kind = "assertion"
  elseif words.using and words.namespace then
    declaration.kind = "using"
  elseif words.typedef or words.using or words.namespace or words.concept then
    declaration.kind = "type"
    table.insert(declaration.names, declaration.call and declaration.name or nil)
  elseif declaration.call then
    declaration.kind, declaration.names = "function", { declaration.name }
  elseif declaration.kind ~= "type" then
    local is_forward = (words.struct or words.class or words.union or words.enum) and not words.const
      and CLASS_KEYS[declaration.tokens[declaration.last - 2]]
    declaration.kind = is_forward and "type" or "variable"
  end
end

---A macro that stands for whole declarations needs no semicolon. Returns its last token if the one at `first` does.
local function read_macro(declaration, known, nesting)
  local source, first = declaration.tokens, declaration.first
  local name = source[first]
  local last = source[first + 1] == "(" and tokens.closing(source, first + 1) or first
  if not known[name] then -- one from a header that is missing
    local is_call = last > first and not name:find("%l") and source[last + 1] ~= "{"
    declaration.kind = is_call and "macro" or declaration.kind
    return is_call and last or nil
  end
  local expansion = macros.expand(known, source, first, last)
  if source[last + 1] == ";" then last, expansion[#expansion + 1] = last + 1, ";" end
  if not expansion[1] or not expansion[#expansion]:find("^[;{}]$") or nesting > MAX_NESTING then return nil end
  declaration.kind = "macro"
  declaration.parts = M.read(expansion, {}, { scope = declaration.scope, nesting = nesting + 1 })
  return last
end

---If a namespace or an extern block opens at `at`, returns its `{` and what it adds to the scope.
local function read_opening(source, at)
  if source[at] == "extern" and source[at + 2] == "{" and source[at + 1]:find('^"') then return at + 2, "" end
  if source[at] == "inline" then at = at + 1 end
  if source[at] ~= "namespace" then return nil end
  local names = {}
  repeat
    at = at + 1
    if ATTRIBUTES[source[at]] then
      at = tokens.closing(source, at + 1) or at
    elseif tokens.is_name(source[at]) then
      names[#names + 1] = source[at] .. "::"
    end
  until (source[at] or ";"):find("^[{=;]$")
  return source[at] == "{" and at or nil, table.concat(names)
end

---@param source kiln.source.Tokens
---@param known kiln.source.Macros
---@param range { first: integer?, last: integer?, scope: string?, nesting: integer? }
---@return kiln.source.Declarations
function M.read(source, known, range)
  local found, scopes = { namespaces = {} }, { range.scope or "" }
  local at, stop = range.first or 1, range.last or #source
  while at <= stop do
    local opening, scope = read_opening(source, at)
    if source.echo[at] or source[at] == ";" or ACCESS[source[at]] or source[at] == ":" then
      at = at + 1
    elseif opening and scope then
      scopes[#scopes + 1], at = scopes[#scopes] .. scope, opening + 1
      if #scopes[#scopes] > MAX_SCOPE_SIZE then
        error({ limit = "a namespace's full name passes the limit of 4096 bytes" })
      end
      for name in scope:gmatch("[^:]+") do found.namespaces[name] = true end
    elseif source[at] == "}" then
      scopes[math.max(#scopes, 2)], at = nil, at + 1
    else
      local declaration = { tokens = source, first = at, scope = scopes[#scopes], names = {}, words = {} }
      local last = read_macro(declaration, known, range.nesting or 0) or read_to_end(declaration, known, stop)
      declaration.last = last or stop
      if not last then declaration.kind = "unknown" elseif declaration.kind ~= "macro" then classify(declaration) end
      while source.echo[declaration.last + 1] do declaration.last = declaration.last + 1 end
      found[#found + 1], at = declaration, declaration.last + 1
    end
  end
  return found
end

return M
