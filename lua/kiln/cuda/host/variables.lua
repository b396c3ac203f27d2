-- What a device variable is on the host. As under nvcc it has a shadow there, private to its source, whose address
-- stands for it in calls such as cudaMemcpyToSymbol. A __managed__ variable is a reference to the memory itself.
local tokens = require "kiln.source.tokens"

local M = {}

local REGISTRATION = 'static const ::kiln_cuda_variable kiln_variable_%d(__builtin_addressof(%s), "%d %s");'
-- Kiln gives this symbol its address as the library is loaded.
local REFERENCE = 'extern "C" { extern char kiln_cuda_managed_%s[]; } '
  .. 'static auto &%s = *(decltype(%s) *)kiln_cuda_managed_%s;'

---Where each of the declaration's variables is named.
---@param declaration kiln.source.Declaration
---@return integer[]
local function declarators(declaration)
  local source, wanted, found = declaration.tokens, {}, {}
  for _, name in ipairs(declaration.names) do wanted[name] = true end
  local at = declaration.body and assert(tokens.closing(source, declaration.body)) or declaration.first
  while at < declaration.last do
    if wanted[source[at]] and source[at - 1] ~= "::" then found[#found + 1], wanted[source[at]] = at, nil end
    at = (source[at] == "<" and tokens.closing_angle(source, at) or at) + 1
  end
  return found
end

---@param declaration kiln.source.Declaration
---@return boolean
local function is_definition(declaration)
  if not declaration.words.extern then return true end
  for at = declaration.first, declaration.last do
    if declaration.tokens[at] == "=" or declaration.tokens[at] == "{" then return true end
  end
  return false
end

---@param editor kiln.cuda.Editor
---@param declaration kiln.source.Declaration
---@param unit integer
---@param externs table<string, true> the variables declared extern so far, which cannot become static
function M.write(editor, declaration, unit, externs)
  local source, words, is_shared = editor.tokens, declaration.words, false
  if declaration.template then return end
  for _, at in ipairs(declarators(declaration)) do
    local name, shadow = source[at], source[at]
    local full_name = declaration.scope .. name
    externs[full_name] = externs[full_name] or words.extern
    is_shared = is_shared or externs[full_name]
    if words.__managed__ then
      shadow = "kiln_shadow_" .. name
      editor:replace(at, at, shadow)
    end
    if is_definition(declaration) then
      editor:after(declaration.last, REGISTRATION:format(at, shadow, unit, full_name))
      local id = unit .. "_" .. full_name:gsub(".", function(byte) return ("%02x"):format(byte:byte()) end)
      if words.__managed__ then editor:after(declaration.last, REFERENCE:format(id, name, shadow, id)) end
    end
  end
  if not (is_shared or words.static) then editor:before(declaration.first, "static") end
end

return M
