-- The splitter: cuts C, C++ or CUDA tokens into the declarations of file, namespace or class scope, and says what each
-- one is. It goes by their look alone, since the names of types are in headers that it has not read. It only has to be
-- good enough to choose and order text; the compiler judges the result.
local list = require "kiln.util.list"
local macros = require "kiln.source.macros"
local tokens = require "kiln.source.tokens"

local M = {}

---@class kiln.source.Declaration
---@field tokens kiln.source.Tokens
---@field first integer
---@field last integer
---@field scope string such as "ops::", without anonymous namespaces
---@field kind "function"|"type"|"variable"|"using"|"assertion"|"macro"|"namespace"|"unknown" the last has no end
---@field names string[] what it declares
---@field words table<string, true> the words of its head, with macros expanded
---@field name string? a function's or a class's own name
---@field qualified boolean? the name follows `::`
---@field template integer? the `<` of its template header, or 0 for an explicit instantiation
---@field call integer? the `(` of a function's parameters
---@field body integer? the `{` of a function, class, enum or namespace
---@field members kiln.source.Declaration[]? for a class that is kept, the methods that may not be
---@field parts kiln.source.Declaration[]? for a macro, what it expands to

---@class kiln.source.Declarations: { [integer]: kiln.source.Declaration }
---@field namespaces table<string, true> the names of those that were opened

---@class kiln.source.Splitting
---@field first integer? the range of tokens; all by default
---@field last integer?
---@field scope string? that the range lies in
---@field is_c boolean? the keywords that C++ adds are plain names
---@field keeps_blocks boolean? a namespace or an extern block is one declaration, and is not entered
---@field may_end_macro (fun(last: integer): boolean)? whether a call of an unknown macro can be a whole declaration
---@field nesting integer? how many macros have been expanded to get here

local C_ATTRIBUTES = [[__attribute__ __attribute __declspec __launch_bounds__ __align__ alignas _Alignas _Atomic
  __cluster_dims__ __maxnreg__ typeof __typeof __typeof__ _Pragma __pragma sizeof asm __asm __asm__ ]]

---@class kiln.source.Keywords
---@field attributes table<string, true> words whose parentheses hold no parameters
---@field class_keys table<string, true>
---@field labels table<string, true> what stands between declarations

---@type table<"c"|"cxx", kiln.source.Keywords>
M.KEYWORDS = {
  c = { attributes = list.set(C_ATTRIBUTES), class_keys = list.set "struct union enum", labels = list.set ";" },
  cxx = {
    attributes = list.set(C_ATTRIBUTES .. "decltype noexcept throw requires explicit"),
    class_keys = list.set "struct class union enum", labels = list.set "; public private protected :",
  },
}
local CXX = M.KEYWORDS.cxx
local ENDS_DECLARATOR = list.set "= ; , [ { : final"
local BEFORE_BODY = list.set ") } const noexcept override"
local MAX_NESTING, MAX_SCOPE_SIZE = 8, 4096

---The walk over one declaration's head.
---@class kiln.source.Walk
---@field known kiln.source.Macros
---@field keywords kiln.source.Keywords
---@field previous string? the last name
---@field class boolean? past a word such as `struct`
---@field assigned boolean? past an `=`
---@field initializers boolean? in a constructor's initializer list

---Whether the parentheses after a macro's name are just an attribute's, as in `void BOUNDS(256) kernel(...)`.
local function is_attribute_macro(declaration, walk, close)
  local name, after = walk.previous, declaration.tokens[close + 1]
  local is_macro = walk.known[name] or not name:find("%l")
  return is_macro and tokens.is_name(after) and not BEFORE_BODY[after]
end

---@return integer? close
local function read_parentheses(declaration, walk, at)
  local source = declaration.tokens
  local close = tokens.closing(source, at)
  if not close or declaration.call or walk.assigned or walk.keywords.attributes[source[at - 1]] then return close end
  if source[at + 1] == "*" and tokens.is_name(source[close - 1]) then -- a pointer to a function or an array
    table.insert(declaration.names, source[close - 1])
    walk.assigned = true
  elseif walk.previous and not is_attribute_macro(declaration, walk, close) then
    declaration.call, declaration.name = at, walk.previous
  end
  return close
end

---Passes over the rest of a C++ name: an operator's symbol, or a template's arguments.
---@return integer last
local function read_cxx_name(declaration, at)
  local source = declaration.tokens
  if source[at] == "operator" then
    if source[at + 1] == "(" then at = at + 2 end
    while source[at + 1] and source[at + 1] ~= "(" and source[at + 1] ~= ";" do at = at + 1 end
    return at
  end
  local has_arguments = source[at + 1] == "<"
  if source[at] == "template" and not declaration.template then declaration.template = has_arguments and at + 1 or 0 end
  return has_arguments and tokens.closing_angle(source, at + 1) or at
end

---@return integer last
local function read_name(declaration, walk, at)
  local source = declaration.tokens
  local name = source[at]
  if walk.assigned then return at end
  if not walk.initializers then macros.reach(walk.known, name, declaration.words) end
  if declaration.call or walk.keywords.attributes[name] then return at end
  walk.previous, declaration.qualified = name, source[at - 1] == "::"
  if walk.keywords.class_keys[name] then
    walk.class = true
    return at
  end
  if walk.keywords == CXX then at = read_cxx_name(declaration, at) end
  local after = at + 1
  while source[after] == "__attribute__" or source[after] == "__align__" do
    after = (tokens.closing(source, after + 1) or after) + 1
  end
  if ENDS_DECLARATOR[source[after]] then table.insert(declaration.names, name) end
  return at
end

---Whether the `{` at `at` opens a function's body, and not a class or an initializer.
local function opens_function(declaration, walk, at)
  if not declaration.call or walk.assigned or declaration.words.typedef then return false end
  local source = declaration.tokens
  return BEFORE_BODY[source[at - 1]] or source.echo[at - 1] or not (walk.class or walk.initializers)
end

---Passes over braces that are no function's body.
---@return integer? close
local function read_braces(declaration, walk, at)
  local close = tokens.closing(declaration.tokens, at)
  if not walk.class or walk.assigned or declaration.body then return close end
  declaration.body, declaration.call, declaration.name, declaration.kind = at, nil, declaration.names[1], "type"
  if close and declaration.words.enum then
    for _, enumerator in ipairs(tokens.split(declaration.tokens, at + 1, close - 1)) do
      table.insert(declaration.names, enumerator[1])
    end
  end
  return close
end

---Finds the declaration's last token. Returns nil if it has none.
---@param declaration kiln.source.Declaration
---@param walk kiln.source.Walk
---@param stop integer
---@return integer?
local function read_to_end(declaration, walk, stop)
  local source = declaration.tokens
  local at = declaration.first --[[@as integer?]]
  while at and at <= stop do
    local token = source[at]
    if source.echo[at] then
      if not declaration.body then macros.reach(walk.known, token, declaration.words) end
    elseif token == ";" then
      return at
    elseif token == "(" then
      at = read_parentheses(declaration, walk, at)
    elseif token == "{" and opens_function(declaration, walk, at) then
      declaration.body = at
      return tokens.closing(source, at)
    elseif token == "{" then
      at = read_braces(declaration, walk, at)
    elseif token == "[" then
      at = tokens.closing(source, at)
    elseif tokens.DEPTH[token] then -- it closes nothing
      return nil
    elseif token == "=" or token == "," then
      walk.assigned = token == "="
    elseif token == ":" and declaration.call then
      walk.initializers = true
    elseif tokens.is_name(token) then
      at = read_name(declaration, walk, at)
    end
    at = at and at + 1
  end
  return nil
end

---@param declaration kiln.source.Declaration
---@param keywords kiln.source.Keywords
local function classify(declaration, keywords)
  local words, is_cxx = declaration.words, keywords == CXX
  if words.static_assert then
    declaration.kind = "assertion"
  elseif is_cxx and words.using and words.namespace then
    declaration.kind = "using"
  elseif words.typedef or is_cxx and (words.using or words.namespace or words.concept) then
    declaration.kind = "type"
    if declaration.call then table.insert(declaration.names, declaration.name) end
  elseif declaration.call then
    declaration.kind, declaration.names = "function", { declaration.name }
  elseif declaration.kind ~= "type" then
    local is_forward = keywords.class_keys[declaration.tokens[declaration.last - 2]] and not words.const
    declaration.kind = is_forward and "type" or "variable"
  end
end

---A macro that stands for whole declarations needs no semicolon. Returns its last token if the declaration is one.
---@param declaration kiln.source.Declaration
---@param known kiln.source.Macros
---@param options kiln.source.Splitting
---@return integer?
local function read_macro(declaration, known, options)
  local source, first, nesting = declaration.tokens, declaration.first, options.nesting or 0
  local last = source[first + 1] == "(" and tokens.closing(source, first + 1) or first
  if not known[source[first]] then -- it may still be one, from a header that has not been read
    if last == first or source[first]:find("%l") or source[last + 1] == "{" then return nil end
    if options.may_end_macro and not options.may_end_macro(last) then return nil end
    return last
  end
  local expansion = macros.expand(known, source, first, last)
  if source[last + 1] == ";" then last, expansion[#expansion + 1] = last + 1, ";" end
  if not expansion[1] or not expansion[#expansion]:find("^[;{}]$") or nesting > MAX_NESTING then return nil end
  declaration.parts = M.read(expansion, {}, { scope = declaration.scope, nesting = nesting + 1, is_c = options.is_c })
  return last
end

---If a namespace or an extern block opens at `at`, returns its `{` and what it adds to the scope.
---@return integer? opening
---@return string? scope
local function read_opening(source, at, keywords)
  if source[at] == "extern" and source[at + 2] == "{" and source[at + 1]:find('^"') then return at + 2, "" end
  if source[at] == "inline" then at = at + 1 end
  if source[at] ~= "namespace" or keywords ~= CXX then return nil end
  local names = {}
  repeat
    at = at + 1
    if keywords.attributes[source[at]] then
      at = tokens.closing(source, at + 1) or at
    elseif tokens.is_name(source[at]) then
      names[#names + 1] = source[at] .. "::"
    end
  until (source[at] or ";"):find("^[{=;]$")
  if source[at] ~= "{" then return nil end
  return at, table.concat(names)
end

---Reads the declaration that starts at `declaration.first`.
---@param declaration kiln.source.Declaration
---@param walk kiln.source.Walk
---@param options kiln.source.Splitting
local function read_declaration(declaration, walk, options)
  local source = declaration.tokens
  local stop = options.last or #source
  local last
  if declaration.kind == "namespace" then
    last = tokens.closing(source, declaration.body)
  else
    last = read_macro(declaration, walk.known, options)
    if last then declaration.kind = "macro" else last = read_to_end(declaration, walk, stop) end
  end
  declaration.last = last or stop
  if not last then
    declaration.kind = "unknown"
  elseif declaration.kind ~= "macro" and declaration.kind ~= "namespace" then
    classify(declaration, walk.keywords)
  end
  while source.echo[declaration.last + 1] do declaration.last = declaration.last + 1 end
end

---Raises a table with the field `limit` for a source that is past one.
---@param source kiln.source.Tokens
---@param known kiln.source.Macros
---@param options kiln.source.Splitting
---@return kiln.source.Declarations
function M.read(source, known, options)
  local found, scopes = { namespaces = {} }, { options.scope or "" }
  local keywords = options.is_c and M.KEYWORDS.c or CXX
  local at, stop = options.first or 1, options.last or #source
  while at <= stop do
    local opening, scope = read_opening(source, at, keywords)
    if source.echo[at] or keywords.labels[source[at]] then
      at = at + 1
    elseif opening and scope and not options.keeps_blocks then
      scopes[#scopes + 1], at = scopes[#scopes] .. scope, opening + 1
      if #scopes[#scopes] > MAX_SCOPE_SIZE then
        error({ limit = "a namespace's full name passes the limit of 4096 bytes" })
      end
      for name in scope:gmatch("[^:]+") do found.namespaces[name] = true end
    elseif source[at] == "}" and not options.keeps_blocks then
      if scopes[2] then table.remove(scopes) end
      at = at + 1
    else
      local declaration = { tokens = source, first = at, scope = scopes[#scopes], names = {}, words = {} }
      if scope then
        declaration.kind, declaration.body, declaration.name = "namespace", opening, scope:match("[^:]+")
      end
      read_declaration(declaration, { known = known, keywords = keywords }, options)
      found[#found + 1], at = declaration, declaration.last + 1
    end
  end
  return found
end

return M
