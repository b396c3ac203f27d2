-- Turns C or CUDA text into items: its directives and top-level declarations, each with what it defines and what it
-- mentions. An item stands alone. It carries the #if lines and the `#pragma pack` that it lies under, so that it can be
-- replaced, or used by a later block, without the rest of its text.
local declarations = require "kiln.source.declarations"
local declarators = require "kiln.repl.declarators"
local list = require "kiln.util.list"
local tokens = require "kiln.source.tokens"

local M = {}

---"inline" is code that every user compiles a copy of: inline and device functions, and constants.
---@alias kiln.repl.Kind "include"|"pragma"|"macro"|"type"|"prototype"|"inline"|"function"|"variable"

---@class kiln.repl.Item
---@field kind kiln.repl.Kind
---@field text string
---@field line integer
---@field names string[] what it defines; a tag is "tag NAME" and a prototype "prototype NAME"
---@field mentions table<string, true>
---@field declaration string? of a C function or variable: what other units see
---@field declares table<string, true> the mentions of that, or of the whole text
---@field before string the directives that it lies under
---@field after string those that close them
---@field packing string? the `#pragma pack` lines among those
---@field is_static boolean? the word has been blanked out of `text`
---@field is_inline boolean? a function whose `declaration` is a copy of it
---@field is_forward boolean? it only announces a tag
---@field is_always boolean? code can use it without naming it, so every later unit gets it
---@field [string] any what kiln.repl.space adds

---The `#pragma pack` lines in force, with a level for each push.
---@alias kiln.repl.Packing string[]

---One text on its way to becoming items.
---@class kiln.repl.Reading
---@field text string
---@field source kiln.source.Tokens
---@field language "c"|"cuda"
---@field keywords kiln.source.Keywords
---@field is_block boolean a block's code is compiled from its items, and a file's is not
---@field is_separated boolean?
---@field conditions string[] for each open #if, its lines so far; "" for an include guard
---@field packing kiln.repl.Packing

local INLINE_WORDS = { "inline", "__inline", "__inline__" }
local MAX_SEPARATED = 256 -- each name of a declaration gets a copy of what comes before it
local MAX_NESTING = 256

---The words of any text, Lua's too.
---@param text string
---@return table<string, true>
function M.words(text)
  local words = {}
  for word in text:gmatch("[%w_]+") do words[word] = true end
  return words
end

---@param words table<string, true>
---@param source kiln.source.Tokens
---@param first integer
---@param last integer
local function add_words(words, source, first, last)
  for at = first, last do words[source[at]] = true end
end

---@param text string
---@return string text with the same lines and columns, and nothing in it
local function spaces(text)
  return (text:gsub("[^\n]", " "))
end

---The text of a range of tokens, with spaces in the place of some.
---@param reading kiln.repl.Reading
---@param first integer
---@param last integer
---@param blanked integer[]? in order
---@return string
local function text_of(reading, first, last, blanked)
  if last < first then return "" end
  local source, text, pieces = reading.source, reading.text, {}
  local from = source.at[first]
  for _, at in ipairs(blanked or {}) do
    local stop = tokens.last_offset(source, at)
    pieces[#pieces + 1] = text:sub(from, source.at[at] - 1) .. spaces(text:sub(source.at[at], stop))
    from = stop + 1
  end
  return table.concat(pieces) .. text:sub(from, tokens.last_offset(source, last))
end

---Adds the tags and the enumerators that a declaration defines, at any depth.
local function add_tags(reading, item, declaration)
  local source = reading.source
  for at = declaration.first, declaration.last do
    local is_key = reading.keywords.class_keys[source[at]] and source[at - 1] ~= "enum"
    local tagged = is_key and declarators.read_tagged(source, at, reading.keywords)
    if tagged and tagged.body then
      if tagged.tag then table.insert(item.names, "tag " .. source[tagged.tag]) end
      local enumerators = source[at] == "enum" and tokens.split(source, tagged.body + 1, tagged.last - 1)
      for _, enumerator in ipairs(enumerators or {}) do table.insert(item.names, enumerator[1]) end
    end
  end
end

---Where the first declarator has any of these words.
---@param found kiln.repl.Declarators
---@param words string[]
---@return integer[] in order
local function places_of(found, words)
  local places = {}
  for _, word in ipairs(words) do places[#places + 1] = found.words[word] end
  table.sort(places)
  return places
end

---Whether a declaration says `inline`, or is static with a macro such as `lib_inline`, which probably says it.
local function is_inline(found)
  if places_of(found, INLINE_WORDS)[1] then return true end
  if not (found.words.static and found[1].is_function) then return false end
  for word, at in pairs(found.words) do
    if at < (found[1].name or 0) and word:find("inline$") then return true end
  end
  return false
end

---A function's head and a semicolon. Each branch of an #if may have a head and an opening brace of its own.
local function prototype_of(reading, declaration, blanked)
  local source, braces, after = reading.source, { declaration.body }, declaration.body + 1
  while source.echo[after] and after < declaration.last do
    if source[after] == "{" then braces[#braces + 1] = after end
    after = after + 1
  end
  if not braces[2] then after = table.remove(braces) end
  return text_of(reading, declaration.first, after, list.append({}, blanked, braces, { after })) .. ";"
end

---Describes a function with a body. A block's C functions are for the whole session, so they lose `static`. An inline
---one becomes a function like any other, except that other units get a copy in the place of a declaration.
---@param reading kiln.repl.Reading
---@param item kiln.repl.Item
---@param declaration kiln.source.Declaration
---@param found kiln.repl.Declarators
local function describe_function(reading, item, declaration, found)
  local source, words = reading.source, found.words
  item.names[1], item.kind = source[found[1].name] or declaration.name, "function"
  if reading.language == "cuda" then
    if not words.__global__ then item.kind = "inline" end
    item.is_always = words.operator ~= nil
    if item.is_always then item.names[1] = tokens.join(source, declaration.first, declaration.body - 1) end
  elseif not is_inline(found) then
    item.is_static = words.static ~= nil
    item.text = text_of(reading, declaration.first, declaration.last, { words.static })
    item.declaration, item.declares = prototype_of(reading, declaration, { words.static }), {}
    add_words(item.declares, source, declaration.first, declaration.body - 1)
  elseif reading.is_block and places_of(found, INLINE_WORDS)[1] and not words.__attribute__ then
    local linkage = places_of(found, { "static", "extern", table.unpack(INLINE_WORDS) })
    item.text = text_of(reading, declaration.first, declaration.last, linkage)
    item.is_inline, item.declaration = true, "static inline " .. item.text
  else
    item.kind = "inline"
  end
end

---Gives variables a declaration for other units: `extern`, and no initialisers.
local function declare_extern(reading, item, declaration, found, blanked)
  local pieces, from = { "extern" }, declaration.first
  item.declares = {}
  for _, declarator in ipairs(found) do
    local last = (declarator.equals or declarator.stop) - 1
    pieces[#pieces + 1] = text_of(reading, from, last, from == declaration.first and blanked or nil)
    add_words(item.declares, reading.source, from, last)
    from = declarator.stop
  end
  item.declaration = table.concat(pieces, " ") .. ";"
end

---Describes what ends in a semicolon: types, prototypes, constants and variables.
---@param reading kiln.repl.Reading
---@param item kiln.repl.Item
---@param declaration kiln.source.Declaration
---@param found kiln.repl.Declarators
local function describe_names(reading, item, declaration, found)
  local source, words, tagged = reading.source, found.words, found.tagged
  local is_cuda = reading.language == "cuda"
  local is_alias = words.typedef or is_cuda and (words.using or words.namespace or words.concept)
  local is_constant = words.constexpr or found[1].equals and found[1].is_const
  item.kind = "type"
  add_tags(reading, item, declaration)
  local announced = tagged and not tagged.body and source[tagged.tag]
  if announced and not found[1].name then
    item.kind, item.is_forward, item.names[1] = "prototype", true, "prototype " .. announced
  elseif announced and words.typedef then
    item.is_forward = found[1].name == declaration.last - 1 and not found[2]
  end
  for _, declarator in ipairs(found) do
    local name = source[declarator.name]
    if name and is_alias then
      table.insert(item.names, name)
    elseif name and (declarator.is_function or words.extern and not declarator.equals) then
      if item.kind == "type" then item.kind = "prototype" end
      table.insert(item.names, "prototype " .. name)
    elseif name then
      item.kind = is_constant and "inline" or "variable"
      table.insert(item.names, name)
    end
  end
  local blanked = {}
  if not is_cuda and words.static and not is_inline(found) then
    item.is_static, blanked[1] = true, words.static
    item.text = text_of(reading, declaration.first, declaration.last, blanked)
  end
  if item.kind == "variable" then
    declare_extern(reading, item, declaration, found, places_of(found, { source[blanked[1]] or "extern" }))
  end
end

---What declares each name of `int a = 1, *b;` or `struct s { ... } c;` alone, at the line where it was.
---@param reading kiln.repl.Reading
---@param item kiln.repl.Item
---@param declaration kiln.source.Declaration
---@param found kiln.repl.Declarators
---@return string[]? texts nil for what need not or cannot be taken apart
local function separate(reading, item, declaration, found)
  local source, text, tagged = reading.source, reading.text, found.tagged
  local is_data = item.kind == "variable" or item.kind == "inline" and source[declaration.last] == ";"
  if not (is_data and item.names[2] and #item.names <= MAX_SEPARATED and found[1].first) then return nil end
  if found.words.template or found.words["<"] then return nil end
  local start = source.at[found[1].first]
  local shared, texts = text:sub(source.at[declaration.first], start - 1), {}
  if tagged and tagged.body then
    if item.mentions.__attribute__ or item.mentions[":"] and reading.language == "cuda" then return nil end
    local type_name = source[tagged.key] .. " " .. (source[tagged.tag] or ("type_of_" .. item.names[#item.names]))
    local body = text_of(reading, tagged.body, tagged.last)
    texts[1] = type_name .. " " .. body .. ";"
    shared = text:sub(source.at[declaration.first], source.at[tagged.key] - 1) .. type_name .. spaces(body)
      .. text:sub(source.at[tagged.last] + 1, start - 1)
  end
  for _, declarator in ipairs(found) do
    if not declarator.name then return nil end
    local padding = spaces(text:sub(start, source.at[declarator.first] - 1)):gsub("%f[ ] +\n", "\n")
    texts[#texts + 1] = shared .. padding .. text_of(reading, declarator.first, declarator.stop - 1) .. ";"
  end
  return texts
end

---A namespace with a name is one definition. One without, or an extern block, defines all that is in it.
local function describe_namespace(reading, item, declaration)
  item.kind, item.names[1] = "type", declaration.name
  if declaration.name then return end
  local inside = reading.text:sub(reading.source.at[declaration.body] + 1, reading.source.at[declaration.last] - 1)
  for _, inner in ipairs((M.read(inside, reading.language))) do list.append(item.names, inner.names) end
end

---@param reading kiln.repl.Reading
---@param item kiln.repl.Item
---@param declaration kiln.source.Declaration
---@return string[]? texts to read in its place
local function describe_declaration(reading, item, declaration)
  item.text = text_of(reading, declaration.first, declaration.last)
  add_words(item.mentions, reading.source, declaration.first, declaration.last)
  if declaration.kind == "unknown" or declaration.kind == "using" then
    item.kind, item.is_always = "type", true -- the compiler will refuse the unknown one
  elseif declaration.kind == "namespace" then
    describe_namespace(reading, item, declaration)
  else
    local found = declarators.read(declaration, reading.keywords)
    if declaration.kind == "function" and declaration.body then
      return describe_function(reading, item, declaration, found)
    end
    describe_names(reading, item, declaration, found)
    return reading.is_block and not reading.is_separated and separate(reading, item, declaration, found) or nil
  end
end

---Follows #if and its kin.
---@param reading kiln.repl.Reading
---@param directive kiln.source.Directive
---@return boolean is_condition
local function follow_condition(reading, directive)
  local conditions, word = reading.conditions, directive[1] or ""
  local line, open = reading.text:sub(directive.first, directive.last) .. "\n", conditions[#conditions]
  if word:find("^if") then
    conditions[#conditions + 1] = line
  elseif open and word:find("^el") then
    conditions[#conditions] = open == "" and "#if 0\n" or open .. line
  elseif open and word == "endif" then
    conditions[#conditions] = nil
  else
    return false
  end
  return true
end

---Follows `#pragma pack(push, 1)`, `(pop)`, `(2)` and `()`.
---@param packing kiln.repl.Packing
---@param directive kiln.source.Directive
---@param item kiln.repl.Item made from it
local function follow_packing(packing, directive, item)
  if directive[4] == "push" then packing[#packing + 1] = packing[#packing] end
  if directive[4] == "pop" and packing[2] then table.remove(packing) end
  local size = directive[#directive - 1]
  if size == "push" or size == "pop" then return end
  local line = ("%s#pragma pack(%s)%s\n"):format(item.before, size == "(" and "" or size, item.after)
  if item.before ~= "" then
    packing[#packing] = packing[#packing] .. line -- its condition may be false
  else
    packing[#packing] = size == "(" and "" or line
  end
end

---@param reading kiln.repl.Reading
---@return string
local function closing_lines(reading)
  local count = 0
  for _, lines in ipairs(reading.conditions) do
    if lines ~= "" then count = count + 1 end
  end
  return ("\n#endif"):rep(count)
end

---@param reading kiln.repl.Reading
---@return kiln.repl.Item
local function new_item(reading)
  local item = { names = {}, before = table.concat(reading.conditions), after = closing_lines(reading) }
  item.mentions = M.words(item.before)
  item.declares = item.mentions
  return item
end

---@param reading kiln.repl.Reading
---@param directive kiln.source.Directive
---@return kiln.repl.Item?
local function read_directive(reading, directive)
  if follow_condition(reading, directive) or directive.dead then return nil end
  local item, word, conditions = new_item(reading), directive[1], reading.conditions
  local guard = word == "define" and conditions[1] and conditions[#conditions]:match("^#%s*ifndef%s+([%w_]+)%s*$")
  if guard and guard == directive[2] then conditions[#conditions] = "" end -- what follows does not count as under it
  if word == "pragma" and directive[2] == "pack" and directive[3] == "(" and directive[#directive] == ")" then
    return follow_packing(reading.packing, directive, item)
  end
  item.text, item.kind = reading.text:sub(directive.first, directive.last), word == "include" and "include" or "pragma"
  if word == "define" or word == "undef" then item.kind, item.names[1] = "macro", directive[2] or "" end
  add_words(item.mentions, directive, 1, #directive)
  return item
end

---@param reading kiln.repl.Reading
---@param declaration kiln.source.Declaration
---@param inner kiln.source.Directive[] those among its tokens
---@return kiln.repl.Item[]
local function read_declaration(reading, declaration, inner)
  local item, packing = new_item(reading), reading.packing[#reading.packing]
  local texts = describe_declaration(reading, item, declaration)
  local surroundings = M.words(item.before .. packing)
  for _, directive in ipairs(inner) do
    follow_condition(reading, directive)
    add_words(surroundings, directive, 1, #directive)
  end
  item.after = closing_lines(reading)
  if texts and not inner[1] then
    return (M.read(item.before .. table.concat(texts, "\n") .. item.after, reading.language, { packing }, true))
  end
  for word in pairs(surroundings) do item.mentions[word], item.declares[word] = true, true end
  if packing ~= "" then
    item.packing, item.before, item.after = packing, item.before .. packing, "\n#pragma pack()" .. item.after
  end
  return { item }
end

---@param text string
---@param source kiln.source.Tokens
---@param language kiln.repl.Language
---@return kiln.source.Declaration[]
---@return boolean is_complete false if more text could finish the last one
function M.split(text, source, language)
  local function ends_line(last) -- `DEFINE(nine, 9)` is a declaration, but `API(int) f(void)` goes on
    if not source[last + 1] then return true end
    return source[last + 1] ~= ";" and text:sub(source.at[last], source.at[last + 1]):find("\n") ~= nil
  end
  local found = { { tokens = source, first = 1, last = #source, kind = "unknown" } }
  local depth = tokens.match_brackets(source)
  if depth <= MAX_NESTING then
    found = declarations.read(source, {}, { is_c = language == "c", keeps_blocks = true, may_end_macro = ends_line })
  end
  if not found[1] or found[#found].kind ~= "unknown" then return found, true end
  local unmatched = assert(source.unmatched)
  if unmatched["{"] then return found, false end
  local closes_too_many = unmatched[")"] or unmatched["]"] or unmatched["}"]
  return found, closes_too_many or source[#source] == ";" or source[#source] == "}" and depth > MAX_NESTING
end

---@param text string
---@param language "c"|"cuda"
---@param packing kiln.repl.Packing? for a block, which updates it in place
---@param is_separated boolean? it holds the pieces of one declaration, which are not taken apart again
---@return kiln.repl.Item[]
---@return boolean is_complete false when the text stops inside a declaration, a comment or an #if
function M.read(text, language, packing, is_separated)
  local source, directives, awaited = tokens.read(text)
  local found, is_complete = M.split(text, source, language)
  local reading = {
    text = text, source = source, language = language, is_block = packing ~= nil, conditions = {},
    is_separated = is_separated,
    keywords = declarations.KEYWORDS[language == "c" and "c" or "cxx"], packing = packing or { "" },
  }
  local items, taken, line, line_end = {}, 0, 1, text:find("\n", 1, true)
  local function add(offset, made)
    while line_end and line_end < offset do line, line_end = line + 1, text:find("\n", line_end + 1, true) end
    for _, item in ipairs(made) do item.line, items[#items + 1] = line, item end
  end
  local function take_directives(before)
    local first = taken + 1
    while directives[taken + 1] and directives[taken + 1].first < before do taken = taken + 1 end
    return table.move(directives, first, taken, 1, {})
  end
  local function add_directives(before)
    for _, directive in ipairs(take_directives(before)) do
      add(directive.first, { read_directive(reading, directive) })
    end
  end
  if not is_complete then table.remove(found) end
  for _, declaration in ipairs(found) do
    local start = source.at[declaration.first]
    add_directives(start)
    add(start, read_declaration(reading, declaration, take_directives(source.at[declaration.last])))
  end
  add_directives(math.maxinteger)
  return items, is_complete and not awaited
end

return M
