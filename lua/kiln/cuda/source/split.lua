-- Decides which declarations of a translation unit are device code, or are needed by it. NVRTC compiles no host
-- code, so the rest is blanked.
--
-- Whatever is marked for the device is kept. So are the types, aliases, constants and constexpr functions that kept
-- code names, directly or through macros. Host functions and variables never are: one that a kernel really uses
-- then gives a compile error, as it would under nvcc.
local declarations = require "kiln.source.declarations"
local list = require "kiln.util.list"
local macros = require "kiln.source.macros"
local tokens = require "kiln.source.tokens"

local M = {}

local DEVICE_MARKS = { "__global__", "__device__", "__constant__", "__shared__", "__managed__", "KILN_INLINE" }
local KNOWN_NAMESPACES = list.set "std cuda cub thrust cooperative_groups nvcuda wmma at c10"
local TRAIT_NAMESPACES = list.set "cub cuda"
local HOST_WORDS, HOST_LIBRARY = list.set "<<< throw try fprintf", list.set "cout cerr string vector unordered_map"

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
---@field standard table<string, true> the names that it takes from std::
---@field declared table<string, true> names that the sources declare, kept or not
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

local function looks_like_host_code(declaration)
  local source = declaration.tokens
  for at = declaration.first, declaration.last do
    local word = source[at]
    local is_from_host_library = HOST_LIBRARY[word] and source[at - 1] == "::"
    local calls_runtime = source[at + 1] == "(" and word:find("^cuda%u")
    if HOST_WORDS[word] or is_from_host_library or calls_runtime then return true end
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

---@param split kiln.cuda.Split
---@param source kiln.source.Tokens
local function use_range(split, source, first, last)
  local used = split.used
  for at = first, last do
    local word = source[at]
    if word == "std" and source[at + 1] == "::" and source[at - 2] ~= "cuda" then
      split.standard[source[at + 2] or ""] = true
    end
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

---A class's host methods are kept only if device code calls them. Constructors and operators are called without
---being named, so they go only when they could not compile.
---@param split kiln.cuda.Split
---@param class kiln.source.Declaration
local function use_class(split, class)
  local source, from = class.tokens, class.first
  local range = { first = class.body + 1, last = tokens.closing(source, class.body) - 1 }
  class.members = {}
  for _, member in ipairs(declarations.read(source, split.macros, range)) do
    if M.is_host_function(member) and not member.words.virtual then
      local is_special, is_host = member.name == class.name or member.name == "operator", looks_like_host_code(member)
      if is_host or not is_special then
        use_range(split, source, from, member.first - 1)
        from = member.last + 1
        table.insert(class.members, member)
        if not is_host then keep_when_used(split, member, member.names) end
      end
    end
  end
  use_range(split, source, from, class.last)
end

---Notes the words of everything in the queue, which may keep more and so add to it.
---@param split kiln.cuda.Split
local function drain(split)
  local done = {}
  while split.queue[1] do
    while split.queue[1] do
      local declaration = table.remove(split.queue)
      if declaration.scope then done[#done + 1] = declaration end -- the others are the bodies of macros
      if declaration.kind == "type" and declaration.body and not declaration.words.enum then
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
  if kind == "unknown" or M.is_marked(declaration) or is_plain_enum(declaration) then return "always" end
  if specializes_toolkit(declaration) then return "always" end
  if kind == "using" then
    local name = declaration.tokens[declaration.last - 1]
    return (KNOWN_NAMESPACES[name] or inventory.namespaces[name]) and "always" or "never"
  elseif M.is_host_function(declaration) then
    return repeats_device_function(inventory, declaration) and "always" or "never"
  elseif kind == "function" then
    return declaration.name == "operator" and "always" or "if used"
  elseif kind == "variable" then
    if words.constexpr then return "if used" end
    if words.const and not looks_like_host_code(declaration) then return "if used" end
  end
  return kind == "type" and "if used" or "never"
end

---@param split kiln.cuda.Split
local function apply_rule(split, inventory, declaration)
  local parts = declaration.parts or { declaration }
  if declaration.parts and not parts[1] then keep(split, declaration) end -- it opens or closes a namespace
  for _, part in ipairs(parts) do
    local rule = rule_for(inventory, part)
    if rule == "always" then keep(split, declaration) end
    if rule == "if used" then keep_when_used(split, declaration, part.names) end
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
  local inventory = { namespaces = {}, device = {}, host = {} }
  local function note_function(part)
    if part.kind ~= "function" then return end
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
    for _, name in ipairs(part.names) do split.declared[name] = true end
    if part.words.namespace and not part.words.using then inventory.namespaces[part.names[1] or ""] = true end
    note_function(part)
    if part.kind == "type" and part.body and not part.words.enum then
      local range = { first = part.body + 1, last = tokens.closing(part.tokens, part.body) - 1 }
      for _, member in ipairs(declarations.read(part.tokens, split.macros, range)) do note_function(member) end
    end
  end)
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
  local split =
    { kept = {}, used = {}, standard = {}, declared = {}, macros = known, waiting = {}, read = {}, queue = {} }
  local inventory = take_inventory(split, files)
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
