-- The methods of a C part for all but calling it: variables, addresses, types, descriptions and optimising.

---@class kiln.CPart
local Part = {}

---A one-element view of a variable.
---@param variant kiln.Variant
---@param name string
---@param item kiln.Item
---@return any
function Part.box_of(variant, name, item)
  if variant.boxes[name] then return variant.boxes[name] end
  local values, address = require "kiln.core.value", not item.problem and variant:locate(item)
  if not address then error(("%s cannot be used: %s"):format(name, item.problem or "no library defines it"), 0) end
  variant.boxes[name] = values.at(values.types(item.type, variant.code), address, item.const)
  return variant.boxes[name]
end

---@param variant kiln.Variant
---@param name string
---@return any
function Part.read_variable(variant, name)
  local item = variant.code.interface.items[name]
  local box, type = Part.box_of(variant, name, item), assert(item.type)
  if type.kind == "array" or type.kind == "record" then -- the script gets a reference, which must follow a reload
    variant.held = variant.held or setmetatable({}, { __mode = "k" })
    variant.held[box] = variant.held[box] or { name = name, item = item }
  end
  return type.kind == "array" and not (type.same or type).count and box or box[0]
end

function Part:set(spelled, value)
  local variant, name = self:find(spelled)
  local item = variant and variant.code.interface.items[name]
  if not (variant and item) or item.is_function then return nil end
  if item.const then error(("%s is const"):format(name), 0) end
  if variant ~= self.plain and name == spelled and self.record.plan.dtypes[2] then
    error(('%s: each dtype has its own, so name one, as in m["%s<%s>"]'):format(name, name, self.default_dtype), 0)
  end
  local box = Part.box_of(variant, name, item)
  local ok, problem = pcall(function() box[0] = value end)
  return ok or error(name .. tostring(problem):gsub("^.-: item 0", "", 1), 0)
end

function Part:names()
  local names = {}
  for _, variant in ipairs(self:main_variants()) do
    for name in pairs(variant.code.interface.items) do names[#names + 1] = name end
    for name in pairs(variant.code.interface.constants) do names[#names + 1] = name end
  end
  return names
end

function Part:explain(name)
  for _, source in ipairs(name:find("^[%a_][%w_]*$") and self.request.sources or {}) do
    local text = self.request.snapshot.files[source.path]
    if text:find("static%s[%w_%s*]-%f[%w_]" .. name .. "%s*%(") then return "it is static" end
    if source.language == "c++" and text:find("%f[%w_]" .. name .. "%s*%b()%s*{") then return 'it is not extern "C"' end
  end
  return nil
end

function Part:type(text)
  return require("kiln.c.declarations.type_names").find(self, text)
end

---For importers: one of the module's own functions or variables, or one that it imports.
---@param name string
---@return lightuserdata?
function Part:address(name)
  local address = self.plain and self.plain:address(name)
  for _, import in ipairs(self.record.imports) do address = address or import.c and import.c:address(name) end
  return address
end

---For the host: a pointer that any compiler's code can call, and that follows reloads.
---@param spelled string
---@return lightuserdata? address nil unless it is a function
function Part:pointer(spelled)
  local variant, name = self:find(spelled)
  local item = variant and variant.code.interface.items[name]
  if not (variant and item and item.is_function) then return nil end
  if variant ~= self.plain and name == spelled and self.record.plan.dtypes[2] then
    error(('%s: each dtype has its own, so name one, as in "%s<%s>"'):format(name, name, self.default_dtype), 0)
  end
  local address = item.type and item.symbol and variant:locate(item)
  if not address then error(("%s cannot be called: %s"):format(name, item.problem or "no library defines it"), 0) end
  return variant:pointer(name, item, address)
end

function Part:info()
  local info = { tier = "cc", functions = {} }
  for _, variant in ipairs(self:variants()) do
    if variant.code.tier == "tcc" then info.tier = "tcc" end
    if not info.origin or variant.code.origin == "compiled" then info.origin = variant.code.origin end
    info.pinned = info.pinned or variant.pinned
    for name, item in pairs(variant.code.interface.items) do info.functions[name] = item.is_function and item or nil end
  end
  return info
end

---@param reset boolean
---@return true?
---@return string? reason
function Part:optimize(reset)
  for _, variant in ipairs(self:variants()) do
    local ok, reason = variant:optimize(reset)
    if not ok then return nil, reason end
  end
  if self.request.compiler then self.compiler = "cc" end -- dtypes met later are wanted at full speed too
  return true
end

return Part
