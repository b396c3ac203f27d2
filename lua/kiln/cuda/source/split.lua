-- Decides which declarations of a translation unit are device code, or are needed by it. NVRTC compiles no host
-- code, so the rest is blanked.
--
-- Whatever is marked for the device is kept. So are the types, aliases, constants and constexpr functions that kept
-- code names, directly or through macros. Host functions and variables never are: one that a kernel really uses
-- then gives a compile error, as it would under nvcc.
local declarations = require "kiln.source.declarations"
local libraries = require "kiln.cuda.source.libraries"
local list = require "kiln.util.list"
local macros = require "kiln.source.macros"
local tokens = require "kiln.source.tokens"

local M = {}

local DEVICE_MARKS = { "__global__", "__device__", "__constant__", "__shared__", "__managed__", "KILN_INLINE",
  "C10_DEVICE", "C10_HOST_DEVICE", "HOSTDEVICE" }
local KNOWN_NAMESPACES = list.set "std cuda cub thrust cooperative_groups nvcuda wmma"
-- Device code gets only what it uses of these, so Kiln declares them; and for the frameworks, those inside them too.
local LIBRARIES, FRAMEWORKS = list.set "std cub thrust", list.set "at c10 torch phi paddle"
local TRAIT_NAMESPACES = list.set "cub cuda"
local MAX_METHOD_CHAIN = 16
local HOST_WORDS = list.set "<<< throw try fprintf"
local HOST_CALLS = list.set [[strlen strcpy strncpy strcat strcmp strncmp strdup memmove memcmp calloc realloc sprintf
  snprintf puts fopen fclose fread fwrite exit abort rand srand]]
local HOST_LIBRARY = list.set [[cout cerr string vector unordered_map ostream istream stringstream ostringstream
  shared_ptr unique_ptr device_vector host_vector]]

---@class kiln.cuda.File
---@field path string
---@field text string
---@field tokens kiln.source.Tokens
---@field directives kiln.source.Directive[]
---@field declarations kiln.source.Declarations
---@field name string what includes it once it is edited
---@field is_nested boolean? it is included inside some declaration

---@class kiln.cuda.Split
---@field kept table<kiln.source.Declaration, true>
---@field used table<string, true> every word of the kept code
---@field taken table<string, table<string, true>> for each of LIBRARIES, the names that it has after that prefix
---@field opened table<string, true> the namespaces of libraries and frameworks that it has `using namespace` for
---@field applied table<string, true> the names with no prefix that it calls, or gives template arguments
---@field has_designators boolean? it has an initializer such as `{ .x = 1 }`
---@field inventory kiln.cuda.Inventory
---@field declared table<string, true> names that the sources declare, kept or not, with and without their scopes
---@field macros kiln.source.Macros
---@field waiting table<string, kiln.source.Declaration[]> what is kept once its name is used
---@field read table<kiln.source.Tokens, true> the headers inside kept code whose words have been noted
---@field queue kiln.source.Declaration[]

---@param declaration kiln.source.Declaration
---@return boolean
function M.is_marked(declaration)
  for _, mark in ipairs(DEVICE_MARKS) do
    if declaration.words[mark] then return true end
  end
  return false
end

---@param declaration kiln.source.Declaration
---@return boolean
function M.is_host_function(declaration)
  local words = declaration.words
  return declaration.kind == "function" and not (M.is_marked(declaration) or words.constexpr or words.consteval)
end

local function is_member_or_qualified(source, at)
  local before = source[at - 1]
  return before == "." or before == "->" or before == "::"
end

---Whether a token names something of a library's that only the host has.
local function is_from_host_library(source, at)
  if source[at - 1] ~= "::" then return false end
  if source[at] == "Tensor" then return FRAMEWORKS[source[at - 2]] ~= nil end
  return HOST_LIBRARY[source[at]] ~= nil and LIBRARIES[source[at - 2]] ~= nil
end

---@param inventory kiln.cuda.Inventory
---@param declaration kiln.source.Declaration
local function looks_like_host_code(inventory, declaration)
  local source = declaration.tokens
  for at = declaration.first, declaration.last do
    local word = source[at]
    if HOST_WORDS[word] or is_from_host_library(source, at) then return true end
    if word == "std" and source[at + 1] == "::" and source[at - 1] ~= "::" then
      if not libraries.has("std", source[at + 2] or "") then return true end
    end
    if source[at + 1] == "(" and not is_member_or_qualified(source, at) then
      if word:find("^cuda%u") or inventory.host_only[word] then return true end
    end
  end
  return false
end

---Whether a function for both sides takes or returns a type of the host's. nvcc allows that until a kernel calls it.
local function has_host_signature(declaration)
  if declaration.kind ~= "function" or declaration.words.__global__ then return false end
  for at = declaration.first, declaration.body or declaration.last do
    if is_from_host_library(declaration.tokens, at) then return true end
  end
  return false
end

---@param split kiln.cuda.Split
local function keep(split, declaration)
  if split.kept[declaration] then return end
  split.kept[declaration] = true
  table.insert(split.queue, declaration)
end

---@param split kiln.cuda.Split
local function keep_when_used(split, declaration, names)
  for _, name in ipairs(names) do
    if split.used[name] then keep(split, declaration) end
    split.waiting[name] = split.waiting[name] or {}
    table.insert(split.waiting[name], declaration)
  end
end

---The namespace that a using-directive names, such as "at::cuda", and its first part.
local function namespace_used(source, at)
  if source[at] == "::" then at = at + 1 end
  local last = at
  while source[last + 1] == "::" and source[last + 2] do last = last + 2 end
  return table.concat(source, "", at, math.min(last, #source)), source[at]
end

local NOTABLE = list.set "std cub thrust ( < . namespace"

---Notes what one of NOTABLE says about the words beside it.
---@param split kiln.cuda.Split
---@param source kiln.source.Tokens
local function note_context(split, source, at)
  local word, before = source[at], source[at - 1]
  if word == "(" or word == "<" then
    if not tokens.is_name(before) or split.applied[before] or is_member_or_qualified(source, at - 1) then return end
    if word == "(" or tokens.closing_angle(source, at) then split.applied[before] = true end
  elseif word == "." then
    if before == "{" then split.has_designators = true end
  elseif word == "namespace" then
    local name, root = namespace_used(source, at + 1)
    if before == "using" and (LIBRARIES[name] or FRAMEWORKS[root]) then split.opened[name] = true end
  elseif source[at + 1] == "::" and source[at - 2] ~= "cuda" then
    split.taken[word][source[at + 2] or ""] = true
  end
end

---@param split kiln.cuda.Split
---@param source kiln.source.Tokens
local function use_range(split, source, first, last)
  local used = split.used
  for at = first, last do
    local word = source[at]
    if NOTABLE[word] then note_context(split, source, at) end
    if not used[word] then
      used[word] = true
      for _, declaration in ipairs(split.waiting[word] or {}) do keep(split, declaration) end
      for _, macro in ipairs(split.macros[word] or {}) do
        table.insert(split.queue, { tokens = macro.body, first = 1, last = #macro.body, words = {} })
      end
    end
  end
  if not source.included then return end
  for at = first + 1, last do
    for _, header in ipairs(source.included[at] or {}) do
      if not split.read[header] then
        split.read[header] = true
        use_range(split, header, 1, #header)
      end
    end
  end
end

local function is_class(declaration)
  return declaration.kind == "type" and declaration.body ~= nil and not declaration.words.enum
end

---@param class kiln.source.Declaration
---@param known kiln.source.Macros
---@return kiln.source.Declarations
local function members_of(class, known)
  local range = { first = class.body + 1, last = tokens.closing(class.tokens, class.body) - 1 }
  return declarations.read(class.tokens, known, range)
end

---A class's unmarked methods are kept only if device code calls them. Constructors, operators and virtual methods are
---called without being named, so they go only when they are plainly the host's.
---@param split kiln.cuda.Split
---@param class kiln.source.Declaration
---@param member kiln.source.Declaration
---@return "always"|"if used"|"never"
local function rule_for_member(split, class, member)
  local words = member.words
  if words.virtual and not member.body then return "always" end
  if has_host_signature(member) and not words.virtual then return "never" end
  if not M.is_host_function(member) then return "always" end
  if words.__host__ or words.C10_HOST or looks_like_host_code(split.inventory, member) then return "never" end
  return (words.virtual or member.name == class.name or member.name == "operator") and "always" or "if used"
end

local function calls_any(method, names)
  local source = method.tokens
  for at = method.body or method.last, method.last do
    local is_own = not is_member_or_qualified(source, at) or source[at - 2] == "this"
    if names[source[at]] and source[at + 1] == "(" and is_own then return true end
  end
  return false
end

---An unmarked method that calls one of the host's is the host's too.
---@param class kiln.source.Declaration
---@param members kiln.source.Declaration[]
---@param rules table<kiln.source.Declaration, string> which it changes
local function drop_callers_of_host_methods(class, members, rules)
  for _ = 1, MAX_METHOD_CHAIN do
    local on_host, has_changed = { [class.name or ""] = false, operator = false }, false
    for _, member in ipairs(members) do -- a name counts only if all its overloads do
      if member.name then on_host[member.name] = on_host[member.name] ~= false and rules[member] == "never" end
    end
    for _, member in ipairs(members) do
      if rules[member] ~= "never" and M.is_host_function(member) and calls_any(member, on_host) then
        rules[member], has_changed = "never", true
      end
    end
    if not has_changed then return end
  end
end

---Lists the methods that may be left out, those of inner classes too.
---@param split kiln.cuda.Split
---@param class kiln.source.Declaration
---@param methods kiln.source.Declaration[]
local function find_host_methods(split, class, methods)
  local members, rules = members_of(class, split.macros), {}
  for _, member in ipairs(members) do rules[member] = rule_for_member(split, class, member) end
  drop_callers_of_host_methods(class, members, rules)
  for _, member in ipairs(members) do
    local rule = rules[member]
    if is_class(member) then find_host_methods(split, member, methods) end
    if rule ~= "always" then table.insert(methods, member) end
    if rule == "if used" then keep_when_used(split, member, member.names) end
  end
end

---@param split kiln.cuda.Split
---@param class kiln.source.Declaration
local function use_class(split, class)
  local from = class.first
  class.members = {}
  find_host_methods(split, class, class.members)
  for _, method in ipairs(class.members) do
    use_range(split, class.tokens, from, method.words.virtual and method.body or method.first - 1)
    from = method.last + 1
  end
  use_range(split, class.tokens, from, class.last)
end

---Notes the words of everything in the queue, which may keep more and so add to it.
---@param split kiln.cuda.Split
local function drain(split)
  local done = {}
  while split.queue[1] do
    while split.queue[1] do
      local declaration = table.remove(split.queue)
      if declaration.scope then done[#done + 1] = declaration end -- the others are the bodies of macros
      if is_class(declaration) then
        use_class(split, declaration)
      else
        use_range(split, declaration.tokens, declaration.first, declaration.last)
      end
    end
    while split.used["##"] and done[1] do -- pasting makes names that no text holds
      local declaration = table.remove(done)
      local expansion = macros.expand(split.macros, declaration.tokens, declaration.first, declaration.last)
      if not declaration.members then use_range(split, expansion, 1, #expansion) end
    end
  end
end

---The names of an enum's values, with the macros in it and the headers that it includes expanded.
---@param enum kiln.source.Declaration
---@param known kiln.source.Macros
---@return string[]
function M.enumerators(enum, known)
  local source, names = enum.tokens, {}
  local function add_values(words, first, last)
    local expansion = macros.expand(known, words, first, last)
    for _, item in ipairs(tokens.split(expansion, 1, #expansion)) do
      if tokens.is_name(item[1]) then names[#names + 1] = item[1] end
    end
  end
  local close = tokens.closing(source, enum.body) or enum.body
  add_values(source, enum.body + 1, close - 1)
  for at = enum.body + 1, source.included and close or 0 do
    for _, header in ipairs(source.included[at] or {}) do add_values(header, 1, #header) end
  end
  return names
end

---Whether an enum's values need nothing outside it, so that keeping it is safe.
local function is_plain_enum(declaration)
  if not (declaration.words.enum and declaration.body) then return false end
  local own = list.set(table.concat(declaration.names, " "))
  for at = declaration.body, declaration.last do
    if tokens.is_name(declaration.tokens[at]) and not own[declaration.tokens[at]] then return false end
  end
  return true
end

---What the sources declare, which some rules depend on.
---@class kiln.cuda.Inventory
---@field namespaces table<string, true>
---@field device table<string, true> functions declared for the device
---@field host table<string, true> and for the host
---@field host_only table<string, true> those outside classes whose names nothing on the device could have

---Whether a function is a definition outside its class, an explicit instantiation or a specialization. These may leave
---out the marks of the original.
local function repeats_a_declaration(declaration)
  local template = declaration.template
  if declaration.qualified or template == 0 then return true end
  return template ~= nil and declaration.tokens[template + 1] == ">"
end

local function repeats_device_function(inventory, declaration)
  local name = declaration.name
  return repeats_a_declaration(declaration) and inventory.device[name] and not inventory.host[name]
end

---A specialization of one of CUB's or libcu++'s traits is used by code that is not ours to read.
local function specializes_toolkit(declaration)
  if not (declaration.kind == "type" and declaration.template and declaration.body) then return false end
  local source, at = declaration.tokens, declaration.first
  while at < declaration.body and source[at] ~= declaration.name do at = at + 1 end
  while source[at - 1] == "::" do at = at - 2 end
  return TRAIT_NAMESPACES[declaration.scope:match("^[^:]+") or source[at]] ~= nil
end

---@param inventory kiln.cuda.Inventory
---@param declaration kiln.source.Declaration
---@return "always"|"if used"|"never"
local function rule_for(inventory, declaration)
  local kind, words = declaration.kind, declaration.words
  if has_host_signature(declaration) then return "never" end
  if kind == "macro" and declaration.tokens[declaration.first]:find("^C10_LAUNCH_BOUNDS") then return "always" end
  if kind == "unknown" or M.is_marked(declaration) or is_plain_enum(declaration) then return "always" end
  if specializes_toolkit(declaration) then return "always" end
  if kind == "using" then
    local name = declaration.tokens[declaration.last - 1]
    local _, root = namespace_used(declaration.tokens, declaration.first + 2)
    return (KNOWN_NAMESPACES[name] or FRAMEWORKS[root] or inventory.namespaces[name]) and "always" or "never"
  elseif M.is_host_function(declaration) then
    return repeats_device_function(inventory, declaration) and "always" or "never"
  elseif kind == "function" then
    return declaration.name == "operator" and "always" or "if used"
  elseif kind == "variable" then
    if words.constexpr then return "if used" end
    if words.const and not looks_like_host_code(inventory, declaration) then return "if used" end
  end
  return kind == "type" and "if used" or "never"
end

---The names that keep a declaration. Macros may write an enum's values, as in `enum { COLOURS(NAME) }`.
---@param split kiln.cuda.Split
---@param part kiln.source.Declaration
---@return string[]
local function names_given_by(split, part)
  if not (part.kind == "type" and part.words.enum and part.body) then return part.names end
  local names = list.append({}, part.names)
  for _, value in ipairs(M.enumerators(part, split.macros)) do names[#names + 1] = value end
  return names
end

---@param split kiln.cuda.Split
local function apply_rule(split, inventory, declaration)
  local parts = declaration.parts or { declaration }
  if declaration.parts and not parts[1] then keep(split, declaration) end -- it opens or closes a namespace
  for _, part in ipairs(parts) do
    local rule = rule_for(inventory, part)
    if rule == "always" then keep(split, declaration) end
    if rule == "if used" then keep_when_used(split, declaration, names_given_by(split, part)) end
  end
end

---Every declaration, with each macro's expansion in the macro's place.
---@param files kiln.cuda.File[]
---@param visit fun(part: kiln.source.Declaration, whole: kiln.source.Declaration, file: kiln.cuda.File)
function M.each_part(files, visit)
  for _, file in ipairs(files) do
    for _, declaration in ipairs(file.declarations) do
      for _, part in ipairs(declaration.parts or { declaration }) do visit(part, declaration, file) end
    end
  end
end

---@param split kiln.cuda.Split
---@param files kiln.cuda.File[]
---@return kiln.cuda.Inventory
local function take_inventory(split, files)
  local inventory = { namespaces = {}, device = {}, host = {}, host_only = {} }
  local on_device = {}
  local function note_function(part, is_member)
    if part.kind ~= "function" then return end
    local is_host_only = not is_member and M.is_host_function(part) and not repeats_a_declaration(part)
    if is_host_only then inventory.host_only[part.name] = true else on_device[part.name] = true end
    if M.is_marked(part) then
      inventory.device[part.name] = true
    elseif not repeats_a_declaration(part) then
      inventory.host[part.name] = true
    end
  end
  for _, file in ipairs(files) do
    for name in pairs(file.declarations.namespaces) do
      inventory.namespaces[name], split.declared[name] = true, true
    end
  end
  M.each_part(files, function(part)
    for _, name in ipairs(part.names) do split.declared[name], split.declared[part.scope .. name] = true, true end
    if part.words.namespace and not part.words.using then inventory.namespaces[part.names[1] or ""] = true end
    note_function(part)
    for _, member in ipairs(is_class(part) and members_of(part, split.macros) or {}) do note_function(member, true) end
  end)
  for name in pairs(HOST_CALLS) do inventory.host_only[name] = not split.macros[name] or nil end
  for name in pairs(inventory.host_only) do -- a source may define for the host what CUDA has for the device
    if on_device[name] or name:find("^make_") or name:find("^__") or libraries.has("std", name) then
      inventory.host_only[name] = nil
    end
  end
  return inventory
end

---A static_assert stays unless it is about something that device code has no use for.
local function concerns_device_code(split, assertion)
  for at = assertion.first + 1, assertion.last do
    local word = assertion.tokens[at]
    local is_plain = word == "sizeof" or word == "alignof" or macros.is_numeric(split.macros, word)
    if tokens.is_name(word) and not is_plain and not split.used[word] then return false end
  end
  return true
end

---@param files kiln.cuda.File[]
---@param known kiln.source.Macros
---@param roots kiln.source.Tokens further code that will be compiled, such as a template's arguments
---@return kiln.cuda.Split
function M.run(files, known, roots)
  local split = {
    kept = {}, used = {}, taken = { std = {}, thrust = {}, cub = {} }, opened = {}, applied = {}, declared = {},
    macros = known, waiting = {}, read = {}, queue = {},
  }
  local inventory = take_inventory(split, files)
  split.inventory = inventory
  for _, file in ipairs(files) do
    for _, declaration in ipairs(file.declarations) do apply_rule(split, inventory, declaration) end
  end
  use_range(split, roots, 1, #roots)
  drain(split)
  M.each_part(files, function(part, whole)
    if part == whole and part.kind == "assertion" and concerns_device_code(split, part) then keep(split, part) end
  end)
  drain(split)
  return split
end

return M
