-- What messages, the host, the REPL and kiln.info ask about a module's C, and a load does not.
local M = {}

---@param part kiln.CPart
function M.names(part)
  local names = {}
  for _, variant in ipairs(part:main_variants()) do
    for name, item in pairs(variant.code.interface.items) do names[#names + 1] = not item.is_field and name or nil end
    for name in pairs(variant.code.interface.constants) do names[#names + 1] = name end
  end
  return names
end

---@param part kiln.CPart
function M.explain(part, name)
  for _, source in ipairs(name:find("^[%a_][%w_]*$") and part.request.sources or {}) do
    local text = part.request.snapshot.files[source.path]
    if text:find("static%s[%w_%s*]-%f[%w_]" .. name .. "%s*%(") then return "it is static" end
    if source.language == "c++" and text:find("template%s*%b<>[^;{}(]-%f[%w_]" .. name .. "%s*[({]") then
      return "it is a template, and has no explicit instance"
    end
  end
  for _, variant in ipairs(part:main_variants()) do
    local reason = variant.code.cxx and variant.code.cxx:explain(name)
    if reason then return reason end
  end
  return require("kiln.c.macros").explain(part, name)
end

---For the host: a pointer that any compiler's code can call, and that follows reloads.
---@param part kiln.CPart
---@param spelled string
---@return lightuserdata? address nil unless it is a function
function M.pointer(part, spelled)
  local variant, name = part:find(spelled)
  local item = variant and variant.code.interface.items[name]
  if not (variant and item and item.is_function) then return nil end
  if variant ~= part.plain and name == spelled and part.record.plan.dtypes[2] then
    error(('%s: each dtype has its own, so name one, as in "%s<%s>"'):format(name, name, part.default_dtype), 0)
  end
  local address = item.type and item.symbol and variant:locate(item)
  if not address then error(("%s cannot be called: %s"):format(name, item.problem or "no library defines it"), 0) end
  if variant.linkage.launchers then variant.linkage.launchers:resolve_all() end -- the host calls it without Lua
  return variant:pointer(name, item, address)
end

---@param part kiln.CPart
function M.describe(part, info)
  local origin
  info.tier = "cc"
  for _, variant in ipairs(part:variants()) do
    if variant.code.tier == "tcc" then info.tier = "tcc" end
    if not origin or variant.code.origin == "compiled" then origin = variant.code.origin end
    info.pinned = info.pinned or variant.pinned
    if variant.code.cxx then variant.code.cxx:describe(info) end
    for name, item in pairs(variant.code.interface.items) do
      if item.is_function and not item.is_accessor then table.insert(info.functions, name) end
    end
  end
  info.origin = info.origin or origin
end

---@param part kiln.CPart
function M.why_slow(part, subject)
  for _, variant in ipairs(part:variants()) do
    for name, bound in pairs(variant.code.tier == "tcc" and variant.functions or {}) do
      if bound == subject or part.dispatchers[name] == subject then
        return variant.pinned or variant.request.no_compiler or "the optimised build failed"
      end
    end
  end
  return nil
end

---@param part kiln.CPart
---@param subject any
---@return string? name if it is a function that this part gave out
---@return kiln.Variant?
function M.find_function(part, subject)
  for name, dispatcher in pairs(part.dispatchers) do
    if dispatcher == subject then return name, (part:find(name)) end
  end
  for _, variant in ipairs(part:variants()) do
    for name, bound in pairs(variant.functions) do
      if bound == subject then return name, variant end
    end
  end
  return nil
end

return M
