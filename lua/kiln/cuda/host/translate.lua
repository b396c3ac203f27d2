-- Preprocessed CUDA to the C++ of its host half, with every line where it was. Kernels become stubs, launches become
-- calls, and device variables get shadows.
--
-- A function for the device alone is taken out, since the host's headers may lack the types that it mentions. If the
-- rest names it, as a template's argument or in a decltype, it stays with an empty body.
local declarations = require "kiln.source.declarations"
local editors = require "kiln.cuda.host.editor"
local launches = require "kiln.cuda.host.launches"
local list = require "kiln.util.list"
local stubs = require "kiln.cuda.host.stubs"
local tokens = require "kiln.source.tokens"
local variables = require "kiln.cuda.host.variables"

local M = {}

local MARKS = list.set "__global__ __device__ __constant__ __managed__ __shared__"
local EMPTY_BODY = '{ ::kiln_cuda_device_only("%s"); }'
local LAMBDA_MARKS = list.set "__device__ __host__"

---@class kiln.source.Declaration
---@field is_member boolean?

---@class kiln.cuda.Translation
---@field editor kiln.cuda.Editor
---@field unit integer
---@field used table<string, true> the words of what is kept
---@field qualifiers table<string, true> those of them that stand before a `::`
---@field waiting table<string, kiln.source.Declaration[]> device functions, which are kept once their name is used
---@field queue kiln.source.Declaration[] those whose name now is
---@field sides table<string, "device"|"host"> "device" if every function of that name is for the device alone
---@field classes table<string, true>
---@field externs table<string, true>
---@field namespace_uses kiln.source.Declaration[] aliases and using-directives, whose words are not in `used`

---@param translation kiln.cuda.Translation
local function use(translation, first, last)
  local source, used, waiting = translation.editor.tokens, translation.used, translation.waiting
  for at = first, last do
    local word = source[at]
    if waiting[word] then
      list.append(translation.queue, waiting[word])
      waiting[word] = nil
    end
    used[word] = true
    if word == "::" then translation.qualifiers[source[at - 1] or ""] = true end
    if word == "__noinline__" and source[at - 1] ~= "(" and source[at - 1] ~= "," then -- no macro, or glibc would break
      translation.editor:replace(at, at)
    end
  end
end

---If the `__device__` at `at` marks a lambda for the device alone, returns the `{` of its body.
---@param source kiln.source.Tokens
---@param at integer
---@return integer?
local function device_lambda_body(source, at)
  if source[at - 1] ~= "]" or LAMBDA_MARKS[source[at + 1]] then return nil end
  while source[at] and source[at] ~= "{" and source[at] ~= ";" do at = (tokens.closing(source, at) or at) + 1 end
  return source[at] == "{" and at or nil
end

---Keeps a range as host code.
---@param translation kiln.cuda.Translation
local function keep(translation, first, last)
  local editor, from = translation.editor, first
  local source = editor.tokens
  for at = first, last do
    local body = source[at] == "__device__" and at >= from and device_lambda_body(source, at)
    local close = body and tokens.closing(source, body)
    if body and close then
      use(translation, from, body)
      editor:replace(body, close, EMPTY_BODY:format("a lambda"))
      from = close
    end
  end
  use(translation, from, last)
  launches.rewrite(editor, first, last)
end

---Where a word such as `inline` can go: after the template headers and the language linkage.
---@param declaration kiln.source.Declaration
---@return integer
local function specifiers_start(declaration)
  local source, at = declaration.tokens, declaration.first
  while source[at] == "template" and source[at + 1] == "<" do at = (tokens.closing_angle(source, at + 1) or at) + 1 end
  if source[at] == "extern" and source[at + 1]:find('^"') then at = at + 2 end
  while source[at] == "[" do at = (tokens.closing(source, at) or at) + 1 end
  return at
end

---The `:` that starts a constructor's initializers.
---@param declaration kiln.source.Declaration
---@return integer?
local function initializers(declaration)
  local source, at = declaration.tokens, assert(declaration.call)
  while at < declaration.body and source[at] ~= ":" do at = (tokens.closing(source, at) or at) + 1 end
  return source[at] == ":" and at or nil
end

---Keeps a device function for its name and type. Being inline, it adds nothing to the library unless it is called. A
---constructor may be, for a shadow, so it does nothing; one with initializers cannot be, and is only declared.
---@param translation kiln.cuda.Translation
---@param declaration kiln.source.Declaration
local function keep_signature(translation, declaration)
  local editor, words, body = translation.editor, declaration.words, declaration.body
  if not body or words.constexpr then return keep(translation, declaration.first, declaration.last) end
  local colon = initializers(declaration)
  if colon and not declaration.is_member then return editor:replace(declaration.first, declaration.last) end
  local name = declaration.name
  local empty = translation.classes[name] and "{}" or EMPTY_BODY:format(declaration.scope .. name)
  body = colon or body
  editor:replace(body, declaration.last, colon and ";" or empty)
  use(translation, declaration.first, body - 1)
  if not (words.inline or words.__inline__ or words.__inline or declaration.is_member) then
    editor:before(specifiers_start(declaration), "inline")
  end
end

---A definition outside its class, an explicit instantiation and a specialization may leave out the original's marks.
---@param translation kiln.cuda.Translation
---@param declaration kiln.source.Declaration
---@return boolean
local function is_for_device(translation, declaration)
  local words, name, template = declaration.words, assert(declaration.name), declaration.template
  local repeats = declaration.qualified or template == 0 or template and declaration.tokens[template + 1] == ">"
  if repeats and not (words.__device__ or words.__host__) then return translation.sides[name] == "device" end
  local is_device = words.__device__ and not words.__host__ or false
  translation.sides[name] = is_device and translation.sides[name] ~= "host" and "device" or "host"
  return is_device
end

---@param translation kiln.cuda.Translation
---@param declaration kiln.source.Declaration
local function read_device_function(translation, declaration)
  local name, words = assert(declaration.name), declaration.words
  local is_called_unnamed = name == "operator" or translation.classes[name] or words.virtual
  if name == "operator" and (not declaration.is_member or words.friend) then
    return translation.editor:replace(declaration.first, declaration.last)
  elseif declaration.is_member and is_called_unnamed or translation.used[name] then
    return table.insert(translation.queue, declaration)
  end
  translation.waiting[name] = translation.waiting[name] or {}
  table.insert(translation.waiting[name], declaration)
end

---@param translation kiln.cuda.Translation
---@param kernel kiln.source.Declaration
local function read_kernel(translation, kernel)
  translation.sides[kernel.name] = "host"
  use(translation, kernel.first, kernel.body or kernel.last)
  if kernel.body then stubs.write(translation.editor, kernel, translation.unit) end
end

local function has_mark(source, first, last)
  for at = first, last do
    if MARKS[source[at]] then return true end
  end
  return false
end

local read_range

---@param translation kiln.cuda.Translation
---@param class kiln.source.Declaration
local function read_class(translation, class)
  local close = assert(tokens.closing(class.tokens, class.body))
  use(translation, class.first, class.body)
  read_range(translation, { first = class.body + 1, last = close - 1, scope = class.scope }, true)
  keep(translation, close, class.last)
end

---nvcc lets a class say `using Scan = Scan<T>`, as CUB does, and gcc does not unless the template's name is qualified.
---@param editor kiln.cuda.Editor
---@param alias kiln.source.Declaration
local function qualify_namesake(editor, alias)
  local source = alias.tokens
  local at = alias.first + (alias.words.using and 3 or 1)
  local name = source[alias.words.using and alias.first + 1 or alias.last - 1]
  if source[at] == name and source[at + 1] == "<" then
    editor:before(at, "::" .. (alias.scope:match("^[^:]+::") or ""))
  end
end

---A member may start from a special register, which the host's headers do not have.
---@param editor kiln.cuda.Editor
---@param member kiln.source.Declaration
local function drop_register_read(editor, member)
  local source, equals = member.tokens, nil
  for at = member.first, member.last do
    equals = equals or source[at] == "=" and at or nil
    if equals and source[at]:find("^get_sreg_") then return editor:replace(equals + 1, member.last - 1, "{}") end
  end
end

---@param translation kiln.cuda.Translation
---@param declaration kiln.source.Declaration
local function read_declaration(translation, declaration)
  local words, kind, source = declaration.words, declaration.kind, declaration.tokens
  local is_data = kind == "variable" or kind == "type" and not words.typedef and not words.using
  if kind == "type" and declaration.body then translation.classes[declaration.name or ""] = true end
  if declaration.is_member and (words.using or words.typedef) then qualify_namesake(translation.editor, declaration) end
  if declaration.is_member and kind == "variable" then drop_register_read(translation.editor, declaration) end
  if kind == "function" and words.__global__ then
    read_kernel(translation, declaration)
  elseif kind == "function" and is_for_device(translation, declaration) then
    read_device_function(translation, declaration)
  elseif words.namespace then
    table.insert(translation.namespace_uses, declaration)
  elseif is_data and words.__shared__ then
    translation.editor:replace(declaration.first, declaration.last)
  elseif kind == "type" and declaration.body and has_mark(source, declaration.body, declaration.last) then
    read_class(translation, declaration)
  else
    keep(translation, declaration.first, declaration.last)
  end
  local is_on_device = words.__device__ or words.__constant__ or words.__managed__
  if is_data and is_on_device and not (words.__shared__ or declaration.is_member) then
    variables.write(translation.editor, declaration, translation.unit, translation.externs)
  end
end

---@param translation kiln.cuda.Translation
---@param range kiln.source.Splitting
---@param in_class boolean
function read_range(translation, range, in_class)
  function range.may_end_macro() return false end -- no macro is left
  for _, declaration in ipairs(declarations.read(translation.editor.tokens, {}, range)) do
    declaration.is_member = in_class
    read_declaration(translation, declaration)
  end
end

---@param text string
---@param unit integer tells this source's kernels and variables from others' in the same library
---@return string
---@return kiln.cuda.Translation
function M.run(text, unit)
  local translation = {
    editor = editors.new(text), unit = unit, used = {}, waiting = {}, queue = {}, sides = {}, classes = {},
    externs = {}, qualifiers = {}, namespace_uses = {},
  }
  read_range(translation, {}, false)
  while translation.queue[1] do keep_signature(translation, table.remove(translation.queue)) end
  for _, unused in pairs(translation.waiting) do
    for _, declaration in ipairs(unused) do translation.editor:replace(declaration.first, declaration.last) end
  end
  return translation.editor:result(), translation
end

return M
