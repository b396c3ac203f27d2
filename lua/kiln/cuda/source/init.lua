-- A .cu file as it is, to the texts that NVRTC can compile. Host code is overwritten with spaces and directives stay
-- where they are, so every line and column is still true.
local declarations = require "kiln.source.declarations"
local gnu = require "kiln.cuda.source.gnu"
local headers = require "kiln.cuda.source.headers"
local known_headers = require "kiln.cuda.source.known_headers"
local list = require "kiln.util.list"
local macros = require "kiln.source.macros"
local outlines = require "kiln.cuda.source.outline"
local snapshots = require "kiln.source.snapshot"
local splits = require "kiln.cuda.source.split"
local tokens = require "kiln.source.tokens"

local M = {}

local KILN_HEADER = snapshots.KILN_INCLUDE .. "/kiln/op.h"
local MAX_NESTING = 256
-- What a header means depends on where it is included. At file scope it is split like any source. Inside host code
-- only its directives count, and inside device code all of it does. These macros tell it where it is.
local IN_HOST_CODE, IN_DEVICE_CODE = "KILN_INTERNAL_IN_HOST_CODE", "KILN_INTERNAL_IN_DEVICE_CODE"

---@class kiln.source.Directive
---@field header string? what it includes, as written
---@field is_quoted boolean that name is in quotes
---@field target kiln.cuda.File? that file, if it is one of the module's own
---@field is_nested boolean? it includes that file inside a declaration
---@field macro kiln.source.Macro? what it defines

---@class kiln.cuda.Prepared
---@field source string
---@field headers table<string, string> text by the name that includes it
---@field outline kiln.cuda.Outline
---@field probes kiln.cuda.Probe[]
---@field used table<string, true> the words of the device code
---@field split kiln.cuda.Split
---@field toolkit_headers string[] included directly
---@field absent_headers string[] treated as empty
---@field has_computed_include boolean?

---@class kiln.cuda.Edit
---@field first integer
---@field last integer
---@field text string?

---@param file kiln.cuda.File
---@param directive kiln.source.Directive
---@return string? quote
---@return string name
local function included_name(file, directive)
  if directive.dead or not (directive[1] or ""):find("^include") or not directive[2] then return nil, "" end
  return file.text:match('^([<"])([^\n>"]+)', directive.at[2])
end

---The path of a header, if it is one of the module's own.
---@param unit kiln.cuda.Unit
---@param file kiln.cuda.File that includes it
---@param quote string
---@param name string
---@return string?
local function own_header(unit, file, quote, name)
  local path = snapshots.resolve(unit.snapshot, name, quote == '"' and file.path or nil)
  local function exists(landmark) return snapshots.read(landmark) ~= nil end
  local is_kilns = path and path ~= KILN_HEADER and path:find(snapshots.KILN_INCLUDE, 1, true) == 1
  if not path or is_kilns or known_headers.is_installed_framework(name, path, exists) then return nil end
  return path
end

---Makes the file's conditions mean what they do to nvcc. NVRTC lacks the platform's macros, and it gets the module's
---headers under other names, so its __has_include would miss them. The text keeps its length.
---@param unit kiln.cuda.Unit
---@param file kiln.cuda.File
local function mend_conditions(unit, file)
  local pieces, from = {}, 1
  for _, directive in ipairs(file.directives) do
    for index, token in ipairs(directive) do
      local at, text = directive.at[index], headers.PLATFORM[token]
      if token == "__has_include" then
        local call, quote, name = file.text:match('^(__has_include *%( *([<"])([^\n>"]+)[>"] *%))', at)
        if call and own_header(unit, file, quote, name) then text = "1" .. (" "):rep(#call - 1) end
      end
      if text and at >= from and file.text:sub(at, at + #token - 1) == token then -- no backslash divides it
        pieces[#pieces + 1], from = file.text:sub(from, at - 1) .. text, at + #text
      end
    end
  end
  if pieces[1] then file.text = table.concat(pieces) .. file.text:sub(from) end
end

---Marks a header that is included inside a declaration, and those that it includes. Lists their tokens in `reached`.
---@param file kiln.cuda.File
---@param reached kiln.source.Tokens[]
local function mark_nested(file, reached)
  if list.contains(reached, file.tokens) then return end
  file.is_nested, reached[#reached + 1] = true, file.tokens
  for _, directive in ipairs(file.directives) do
    if directive.target then mark_nested(directive.target, reached) end
  end
end

---Whether the gap before token `at` is within a declaration's brackets, or is its initializer. Elsewhere, what comes
---before the gap may be just a macro that Kiln does not know.
---@param declaration kiln.source.Declaration
---@param at integer
---@return boolean
local function is_inside(declaration, at)
  local source, before = declaration.tokens, declaration.first
  while before < at do before = (tokens.closing(source, before) or before) + 1 end
  return at > declaration.first and (before > at or source[at - 1] == "=")
end

---Cuts a file into declarations, and likewise the headers that it includes between them.
---@param file kiln.cuda.File
---@param known kiln.source.Macros
local function split_file(file, known)
  if file.declarations then return end
  local source, index, at = file.tokens, 1, 1
  local found = declarations.read(source, known, {})
  file.declarations = found
  for _, directive in ipairs(file.directives) do
    if directive.target then
      while source[at] and source.at[at] < directive.first do at = at + 1 end
      while found[index] and found[index].last < at do index = index + 1 end
      directive.is_nested = found[index] and is_inside(found[index], at)
      if directive.is_nested then
        source.included = source.included or {}
        source.included[at] = source.included[at] or {}
        mark_nested(directive.target, source.included[at])
      else
        split_file(directive.target, known)
      end
    end
  end
end

---Reads the unit's source and the local headers that it reaches. Sets each include's `header` and `target`.
---@param unit kiln.cuda.Unit
---@return kiln.cuda.File[]
---@return kiln.source.Macros
local function read_files(unit)
  local files, by_path, known = {}, {}, {}
  local function add(path)
    if path == KILN_HEADER then return { name = "kiln/op.h", tokens = tokens.of({}), directives = {} } end
    if not by_path[path] then
      by_path[path] = { path = path, text = unit.snapshot.files[path], name = ("kiln_file_%d.h"):format(#files) }
      files[#files + 1] = by_path[path]
    end
    return by_path[path]
  end
  for _, source in ipairs(unit.sources) do add(source.path) end
  for _, definition in ipairs(unit.flags.definitions) do
    macros.define(known, select(2, tokens.read("#define " .. definition:gsub("=", " ", 1)))[1])
  end
  for _, file in ipairs(files) do -- the list grows
    file.tokens, file.directives = tokens.read(file.text)
    if tokens.match_brackets(file.tokens) > MAX_NESTING then
      error({ limit = ("%s nests brackets deeper than the limit of %d"):format(file.path, MAX_NESTING) })
    end
    for _, directive in ipairs(file.directives) do
      local quote, name = included_name(file, directive)
      if quote then
        local path = own_header(unit, file, quote, name)
        directive.header, directive.is_quoted, directive.target = name, quote == '"', path and add(path)
      end
      if directive[1] == "define" and not directive.dead then directive.macro = macros.define(known, directive) end
    end
    mend_conditions(unit, file)
  end
  for _, source in ipairs(unit.sources) do split_file(add(source.path), known) end
  for _, file in ipairs(files) do file.declarations = file.declarations or { namespaces = {} } end
  return files, known
end

---@param declaration kiln.source.Declaration
---@return kiln.cuda.Edit
local function span_of(declaration)
  local source = declaration.tokens
  return { first = source.at[declaration.first], last = tokens.last_offset(source, declaration.last) }
end

---A virtual method loses only its body, since the class's layout depends on it.
---@param method kiln.source.Declaration
---@return kiln.cuda.Edit
local function method_span(method)
  if not method.words.virtual then return span_of(method) end
  return { first = method.tokens.at[method.body] + 1, last = method.tokens.at[method.last] - 1 }
end

---A macro's device code, written out in the macro's place.
---@return kiln.cuda.Edit?
local function written_out(declaration, known)
  local expansion = macros.expand(known, declaration.tokens, declaration.first, declaration.last, true)
  local edit, has_function = span_of(declaration), false
  for _, part in ipairs(declarations.read(expansion, known, {})) do
    has_function = has_function or part.body ~= nil
    if part.body and splits.is_host_function(part) then
      for at = part.first, part.last do expansion[at] = "" end
    end
  end
  edit.text = table.concat(expansion, " ")
  return has_function and edit or nil
end

---@return kiln.cuda.Edit[] spans in order
local function host_spans(file, split, writes_out_macros)
  local spans = {}
  for _, declaration in ipairs(file.declarations) do
    if writes_out_macros and declaration.parts and split.kept[declaration] then
      spans[#spans + 1] = written_out(declaration, split.macros)
    end
    if not split.kept[declaration] then spans[#spans + 1] = span_of(declaration) end
    for _, method in ipairs(declaration.members or {}) do -- only a class that is kept has any
      if not split.kept[method] then spans[#spans + 1] = method_span(method) end
    end
  end
  return spans
end

---A macro that makes a kernel often makes its launcher too.
local function add_launchers_in_macro(edits, macro, known)
  local parts, has_kernel = declarations.read(macro.body, known, {}), false
  for _, part in ipairs(parts) do has_kernel = has_kernel or part.words.__global__ end
  for _, part in ipairs(has_kernel and parts or {}) do
    if part.body and splits.is_host_function(part) then edits[#edits + 1] = span_of(part) end
  end
end

---The name of a header that includes the file and tells it where it is.
---@param prepared kiln.cuda.Prepared
---@param file kiln.cuda.File
---@param place string IN_HOST_CODE or IN_DEVICE_CODE
---@return string
local function wrap(prepared, file, place)
  local name = place:lower() .. "/" .. file.name
  prepared.headers[name] = ("#define %s\n#include <%s>\n#undef %s\n"):format(place, file.name, place)
  return name
end

---@param prepared kiln.cuda.Prepared
---@param directive kiln.source.Directive that names a header
---@param place string? where it is, if that is inside a declaration
---@return kiln.cuda.Edit? nil leaves it as it is
local function rewrite_include(prepared, directive, place)
  local name
  if directive.target then
    name = place and wrap(prepared, directive.target, place) or directive.target.name
  else
    local action, replacement = headers.classify(directive.header, directive.is_quoted, prepared.split)
    if action == "toolkit" then
      table.insert(prepared.toolkit_headers, directive.header)
      return nil
    end
    if action == "left out" then table.insert(prepared.absent_headers, directive.header) end
    name = replacement
  end
  return { first = directive.first, last = directive.last, text = name and ("#include <%s>"):format(name) or "" }
end

---Whether a directive inside host code is dropped with it. A header that a macro names may hold host code, which Kiln
---has not read and so cannot take out.
---@param directive kiln.source.Directive
---@return boolean
local function goes_with_host_code(directive)
  if directive[1] == "pragma" then return directive[2] ~= "once" end
  return directive[1] == "include" and not directive.header
end

---The edits for a file, in order: its host spans, cut around the directives that must stay.
---@param prepared kiln.cuda.Prepared
---@param file kiln.cuda.File
---@param spans kiln.cuda.Edit[]
---@param known kiln.source.Macros
---@param is_nested boolean? the edits are for where the file is included inside a declaration
---@return kiln.cuda.Edit[]
local function plan_edits(prepared, file, spans, known, is_nested)
  local edits, next_span = {}, 1
  for _, directive in ipairs(file.directives) do
    while spans[next_span] and spans[next_span].last < directive.first do
      edits[#edits + 1], next_span = spans[next_span], next_span + 1
    end
    local span = spans[next_span]
    local in_host_code = span and span.first <= directive.first
    if not (in_host_code and goes_with_host_code(directive)) then
      if in_host_code then
        edits[#edits + 1], span.first = { first = span.first, last = directive.first - 1 }, directive.last + 1
      end
      if directive.header then
        local place -- a header within a nested one is in the same place, which is already said
        if directive.is_nested and not is_nested then place = in_host_code and IN_HOST_CODE or IN_DEVICE_CODE end
        edits[#edits + 1] = rewrite_include(prepared, directive, place)
      elseif directive.macro then
        add_launchers_in_macro(edits, directive.macro, known)
      elseif directive[1] == "include" and not directive.dead then
        prepared.has_computed_include = true
      end
    end
  end
  return table.move(spans, next_span, #spans, #edits + 1, edits)
end

---@param text string
---@return string text of the same shape, still continuing the lines that were continued
local function blank(text)
  return (text:gsub("([^\n]+)(\n?)", function(line, newline)
    local is_continued = newline ~= "" and line:sub(-1) == "\\"
    local ending = is_continued and "\\" or ""
    return (" "):rep(#line - #ending) .. ending .. newline
  end))
end

---@param file kiln.cuda.File
---@param edits kiln.cuda.Edit[]
---@return string
local function apply(file, edits)
  local pieces, at = { snapshots.line_directive(1, file.path) }, 1
  for _, edit in ipairs(edits) do
    local old = file.text:sub(edit.first, edit.last)
    pieces[#pieces + 1] = file.text:sub(at, edit.first - 1)
    pieces[#pieces + 1] = edit.text and edit.text .. old:gsub("[^\n]+", "") or blank(old)
    at = edit.last + 1
  end
  return table.concat(pieces) .. file.text:sub(at) .. "\n\n"
end

---The file's text for NVRTC, wherever it is included.
---@param prepared kiln.cuda.Prepared
---@param file kiln.cuda.File
---@param split kiln.cuda.Split
---@param writes_out_macros boolean?
---@return string
local function device_text(prepared, file, split, writes_out_macros)
  local function without(spans, is_nested)
    return apply(file, plan_edits(prepared, file, spans, split.macros, is_nested))
  end
  local at_file_scope = without(host_spans(file, split, writes_out_macros))
  if not file.is_nested then return at_file_scope end
  local only_directives, whole = without({ { first = 1, last = #file.text } }, true), without({}, true)
  return ("#if defined %s\n%s#elif defined %s\n%s#else\n%s#endif\n")
    :format(IN_HOST_CODE, only_directives, IN_DEVICE_CODE, whole, at_file_scope)
end

---@return kiln.cuda.Prepared
local function prepare(unit, extra, in_toolkit, writes_out_macros)
  local files, known = read_files(unit)
  local split = splits.run(files, known, (tokens.read(extra)))
  local outline, included = outlines.read(files, split), {}
  local prepared = {
    headers = headers.stand_ins(), outline = outline, probes = outlines.probes(files, split, outline),
    used = split.used, split = split, toolkit_headers = {}, absent_headers = {},
  }
  prepared.headers["kiln/op.h"] = snapshots.read(KILN_HEADER)
  local wanted = {}
  for _, file in ipairs(files) do
    local text, needs_gnu = gnu.rewrite(device_text(prepared, file, split, writes_out_macros), split)
    prepared.headers[file.name] = text
    if needs_gnu then wanted["kiln_gnu.h"] = true end
    for _, directive in ipairs(file.directives) do included[directive.header or ""] = true end
  end
  outline.is_torch = headers.is_torch(included)
  local prelude, added = headers.prelude(split, included, in_toolkit, wanted)
  for _, name in ipairs(added) do
    if not prepared.headers[name] then table.insert(prepared.toolkit_headers, name) end
  end
  for index = 2, #unit.sources do prelude = prelude .. ("#include <%s>\n"):format(files[index].name) end
  prepared.source = prelude .. prepared.headers[files[1].name]
  return prepared
end

---Raises only for a source that is past a limit.
---@param unit kiln.cuda.Unit
---@param extra string code that will be compiled with it, whose names must be kept
---@param in_toolkit fun(name: string): string?
---@param writes_out_macros boolean? expands the macros that define functions
---@return kiln.cuda.Prepared
function M.prepare(unit, extra, in_toolkit, writes_out_macros)
  local ok, result = pcall(prepare, unit, extra, in_toolkit, writes_out_macros) ---@type boolean, any
  if ok then return result end
  if type(result) == "table" then result = ("%s: %s"):format(unit.name, result.limit) end
  error(result, 0)
end

return M
