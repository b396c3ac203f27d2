-- Gives a kernel the body that it has on the host: a stub that launches it. The stub names its own address as an
-- argument of `kiln_cuda_kernel`, so the compiler makes one instance of that for each instance of the kernel, and their
-- mangled names list what NVRTC must compile. To say its own name it needs one for every parameter.
local list = require "kiln.util.list"
local tokens = require "kiln.source.tokens"

local M = {}

local QUALIFIERS = list.set [[const volatile __restrict__ __restrict register __grid_constant__ struct class enum union
  typename]]
local TYPE_WORDS = list.set "void bool char short int long float double signed unsigned auto wchar_t char16_t char32_t"
local ATTRIBUTES = list.set "__attribute__ alignas KILN_LEN"
local ADDRESS = "::kiln_cuda_argument<decltype(%s)>((const void *)__builtin_addressof(%s))%s"
local BODY = "{ ::kiln_cuda_kernel<%d, void(%s), &%s>::kiln_launch(%s); }"

---The ranges between the commas of a list, each without its default.
---@param source kiln.source.Tokens
---@param first integer
---@param last integer
---@return { first: integer, last: integer }[]
local function items(source, first, last)
  local found, start, equals, at = {}, first, nil, first
  while first <= last and at <= last + 1 do
    if at > last or source[at] == "," then
      found[#found + 1], start, equals = { first = start, last = (equals or at) - 1 }, at + 1, nil
    elseif source[at] == "=" then
      equals = equals or at
    else
      local close = source[at] == "<" and tokens.closing_angle(source, at) or tokens.closing(source, at)
      at = math.min(close or at, last)
    end
    at = at + 1
  end
  return found
end

---Finds a parameter's name, or where one would go.
---@param source kiln.source.Tokens
---@param first integer
---@param last integer
---@param has_type boolean? the range is the inside of a declarator's parentheses
---@return integer at
---@return boolean is_named if not, the name belongs after `at`
---@return boolean is_pack
local function find_name(source, first, last, has_type)
  local at, is_pack = first, false
  while at <= last do
    local token, after = source[at], source[at + 1]
    if ATTRIBUTES[token] or token == "decltype" then
      at, has_type = tokens.closing(source, at + 1) or at, has_type or token == "decltype"
    elseif token == "[" and after == "[" then
      at = tokens.closing(source, at) or at
    elseif token == "(" and (after == "*" or after == "&") then
      return find_name(source, at + 1, (tokens.closing(source, at) or last) - 1, true)
    elseif token == "(" or token == "[" then
      break
    elseif token == "<" then
      at = math.min(tokens.closing_angle(source, at) or at, last)
    elseif token == "..." then
      is_pack = true
    elseif tokens.is_name(token) and not QUALIFIERS[token] and token ~= "template" then
      local is_type = TYPE_WORDS[token] or not has_type or source[at - 1] == "::" or source[at - 1] == "template"
      if not is_type and after ~= "::" then return at, true, is_pack end
      has_type = true
    end
    at = at + 1
  end
  return at - 1, false, is_pack
end

---@param editor kiln.cuda.Editor
---@param item { first: integer, last: integer }
---@param made_up string the name to give it if it has none
---@param taken string? or has this one
---@return string name
---@return string expansion "..." for a pack
local function name_of(editor, item, made_up, taken)
  local source, first = editor.tokens, item.first
  if source[first] == "template" then first = (tokens.closing_angle(source, first + 1) or first) + 1 end
  local is_type = (source[first] == "class" or source[first] == "typename") and item.last - first <= 2
  local at, is_named, is_pack = find_name(source, first, item.last, is_type and not taken)
  local expansion = is_pack and "..." or ""
  if is_named and source[at] ~= taken then return source[at], expansion end
  if is_named then editor:replace(at, at, made_up) else editor:after(at, made_up) end
  return made_up, expansion
end

---The kernel's template parameters as arguments. Those after a pack can only be deduced.
---@param editor kiln.cuda.Editor
---@param kernel kiln.source.Declaration
---@return string
local function own_arguments(editor, kernel)
  local source, open = editor.tokens, kernel.template
  local close = open and open > 0 and tokens.closing_angle(source, open)
  if not (open and close) or close == open + 1 then return "" end
  local names = {}
  for index, item in ipairs(items(source, open + 1, close - 1)) do
    local name, expansion = name_of(editor, item, "kiln_argument_" .. index)
    names[index] = name .. expansion
    if expansion ~= "" then break end
  end
  return ("<%s>"):format(table.concat(names, ", "))
end

---The name as the definition spells it, with any namespaces and a specialization's arguments.
---@param editor kiln.cuda.Editor
---@param kernel kiln.source.Declaration
---@return string
local function own_name(editor, kernel)
  local source, at = editor.tokens, kernel.first
  while at < kernel.call and not (source[at] == kernel.name and (at + 1 == kernel.call or source[at + 1] == "<")) do
    at = at + 1
  end
  while source[at - 1] == "::" and tokens.is_name(source[at - 2]) and source[at - 2] ~= "void" do at = at - 2 end
  return editor:spell(at, kernel.call - 1)
end

---@param editor kiln.cuda.Editor
---@param kernel kiln.source.Declaration a definition
---@param unit integer tells the kernels of one source from those of another in the same library
function M.write(editor, kernel, unit)
  local source, types, addresses = editor.tokens, {}, {}
  local close = assert(tokens.closing(source, kernel.call))
  local has_parameters = not (source[kernel.call + 1] == "void" and close == kernel.call + 2)
  for index, item in ipairs(has_parameters and items(source, kernel.call + 1, close - 1) or {}) do
    local name, expansion = name_of(editor, item, "kiln_parameter_" .. index, kernel.name)
    types[index] = ("typename ::kiln_cuda_parameter<decltype(%s)>::type%s"):format(name, expansion)
    addresses[index] = ADDRESS:format(name, name, expansion)
  end
  local name = own_name(editor, kernel) .. own_arguments(editor, kernel)
  local body = BODY:format(unit, table.concat(types, ", "), name, table.concat(addresses, ", "))
  editor:replace(kernel.body, kernel.last, body)
  for at = kernel.first, kernel.call do
    if source[at] == "__global__" then editor:replace(at, at, "KILN_INTERNAL_STUB") end
  end
end

return M
