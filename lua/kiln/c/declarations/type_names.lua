-- Turns the text of a C type into its description. A known name with stars and literal bounds is put together
-- here; for anything else the module's source is compiled again with a typedef of the text after it.
local list = require "kiln.util.list"
local requests = require "kiln.c.request"
local types = require "kiln.ctypes"

local M = {}

local MAX_SIZE = 1024

---@param name string
---@param named table<string, kiln.Type>
---@return kiln.Type?
local function base_type(name, named)
  local words = {}
  for word in name:gmatch("%S+") do
    words[#words + 1] = types.WORDS[word]
    if not types.WORDS[word] then return named[name] or types.standard(name) end
  end
  return words[1] and types.basic(table.concat(words, " "))
end

---Builds "const NAME **[3][4]" from the types in `named`.
---@param text string
---@param named table<string, kiln.Type>
---@return kiln.Type?
function M.assemble(text, named)
  if #text > MAX_SIZE then return nil end
  local name, stars, bounds = text:gsub("%s+", " "):match("^ ?([%w_ ]*[%w_])([* ]*)(.*)")
  if not name or bounds:gsub("%[ ?[1-9]%d* ?%] ?", "") ~= "" then return nil end
  local bare, const_count = name:gsub("^const ", "")
  local type, counts = base_type(bare, named), {}
  if not type then return nil end
  local const = const_count > 0
  for _ in stars:gmatch("%*") do type, const = types.pointer(type, const), false end
  for count in bounds:gmatch("%d+") do table.insert(counts, 1, math.tointeger(tonumber(count)) or math.maxinteger) end
  for _, count in ipairs(counts) do type = types.array(type, count) end
  return type
end

---@param part kiln.CPart
---@param variant kiln.Variant
---@param index integer which of its sources
---@param text string
---@return kiln.Type?
---@return kiln.Code?
local function probe(part, variant, index, text)
  local sources = list.append({}, variant.request.sources)
  sources[index] = list.copy(sources[index])
  sources[index].suffix = ("typedef __typeof__(%s) kiln_probe;"):format(text)
  local prober = part:new_variant(requests.derive(variant.request, { sources = sources }), nil)
  prober.linkage, prober.compiler = variant.linkage, variant.unjoined and "tcc" or variant.code.tier
  if prober.compiler == "tcc" then
    local code = prober:first_code()
    code.variant, code.launch = variant, variant.launch
    return code.interface.named.kiln_probe, code
  end
  local artifact, origin = require("kiln.c.system").fetch(prober.request, prober.log)
  local type = artifact.interface.named.kiln_probe
  -- Loading it would run the module's constructors again, so that is done only for a function's stub and thunk.
  if not (type and type.id:find("%)")) then return type, nil end
  local code = prober:open(artifact, origin)
  code.variant, code.launch = variant, variant.launch
  return type, code
end

---@param part kiln.CPart
---@param text string
---@return kiln.Type?
---@return kiln.Code? code that holds the stubs for its callbacks
function M.find(part, text)
  for _, variant in ipairs(part:main_variants()) do
    variant.is_used = true
    local type = M.assemble(text, variant.code.interface.named)
    if type then return type, variant.code end
  end
  if text:find("[^%w_%s*%[%](),.+/<-]") or text:gsub("%b()", ""):find("[()]") or text:find("/[*/]") then return nil end
  local incomplete, its_code
  for _, variant in ipairs(part:main_variants()) do
    for index in ipairs(variant.request.sources) do
      local ok, alias, code = pcall(probe, part, variant, index, text)
      local type = ok and alias and types.alias(text, alias)
      if type and (type.kind ~= "record" or type.same.size) and type.kind ~= "opaque" then return type, code end
      if type and type.kind == "record" then incomplete, its_code = type, code end
    end
  end
  return incomplete, its_code
end

return M
