-- A module's C, as a kiln.Part. Sources that name kiln_scalar are compiled once for each dtype, on first use; the
-- other sources are compiled once, and shared.
local call = require "kiln.core.call"
local linkages = require "kiln.c.linkage"
local list = require "kiln.util.list"
local variants = require "kiln.c.variant"

local M = {}

---@class kiln.CPart: kiln.Part
---@field record kiln.Record
---@field request kiln.Request all the sources
---@field plain kiln.Variant?
---@field plain_sources kiln.UnitSource[]
---@field scalar_sources kiln.UnitSource[]
---@field by_dtype table<string, kiln.Variant>
---@field default_dtype string? the one that is compiled at once, to learn the names
---@field dispatchers table<string, function>
---@field dropped table<string, kiln.Variant>? by dtype or "": those whose functions a reload left with no code
---@field compiler "auto"|"tcc"|"cc" for variants yet to be made
local Part = {}
Part.__index = Part

---Whether a source, or a header of its own, depends on the element type.
---@param snapshot kiln.Snapshot
---@param name string
---@param seen table<string, true>
---@return boolean
local function names_scalar(snapshot, name, seen)
  local snapshots, text = require "kiln.load.snapshot", snapshot.files[name]
  if seen[name] or name:find("^/<") then return false end
  seen[name] = true
  if text:find("kiln_scalar") or text:find("kiln_acc%f[^%w_]") or text:find("KILN_SCALAR_") then return true end
  for quote, header in snapshots.includes(text) do
    local found = snapshots.resolve(snapshot, header, quote == '"' and name or nil)
    if found and names_scalar(snapshot, found, seen) then return true end
  end
  return false
end

---The request for the plain sources, or for one dtype.
---@param dtype string?
---@return kiln.Request
function Part:request_for(dtype)
  local request = self.request
  if not self.scalar_sources[1] then return request end
  local requests = require "kiln.c.request"
  if not dtype then return requests.derive(request, { sources = self.plain_sources }) end
  return requests.derive(request, {
    name = ("%s<%s>"):format(request.name, dtype),
    sources = self.scalar_sources,
    macros = list.append({ "-DKILN_SCALAR_IS_" .. dtype:upper() }, request.macros),
  })
end

---What a variant of this module needs besides its code.
---@param request kiln.Request
---@param dtype string?
---@return table
function Part:surroundings(request, dtype)
  local record, imports = self.record, {}
  imports[1] = dtype and self.plain
  for _, import in ipairs(record.imports) do imports[#imports + 1] = import.c end
  return {
    request = request,
    compiler = self.compiler,
    linkage = linkages.new(request.name, request.shared, imports, request.check),
    log = record.plan.log,
    explain = function(name)
      return record.cuda and record.cuda:explain(name)
        or record.without_cuda and "the module's CUDA sources were left out: " .. record.without_cuda
    end,
    launch = function(kernel, config, arguments, device)
      if record.cuda then return record.cuda:launch(kernel, dtype, config, arguments, device) end
      error(("cannot launch %s: %s"):format(kernel, record.without_cuda or "the module has no CUDA sources"), 0)
    end,
    first_code = record.plan.first_code,
    on_switch = function() require("kiln.load.module").forget(self.record) end,
  }
end

---@param dtype string?
---@param caller string
---@return kiln.Variant
function Part:variant(dtype, caller)
  if not dtype then return assert(self.plain) end
  if self.by_dtype[dtype] then return self.by_dtype[dtype] end
  local supported = self.record.plan.dtypes or {}
  if not list.contains(supported, dtype) then
    error(("%s: %s is not supported; its dtypes are %s"):format(caller, dtype, table.concat(supported, ", ")), 0)
  end
  self.by_dtype[dtype] = variants.new(self:surroundings(self:request_for(dtype), dtype))
  return self.by_dtype[dtype]
end

---The variants that define the module's names.
---@return kiln.Variant[]
function Part:main_variants()
  local found = { self.plain }
  found[#found + 1] = self.by_dtype[self.default_dtype]
  return found
end

---Every variant compiled so far.
---@return kiln.Variant[]
function Part:variants()
  local found = { self.plain }
  for _, dtype in ipairs(list.keys(self.by_dtype)) do found[#found + 1] = self.by_dtype[dtype] end
  return found
end

---Which arguments choose the dtype, a byte each, and whether the function's types leave it open at all.
---@param type kiln.Type?
---@return string positions
---@return boolean is_generic
local function scalar_positions(type)
  local positions, is_generic = {}, false
  type = type and (type.same or type)
  for index, parameter in ipairs(type and type.members or {}) do
    local target = parameter.type
    while target.kind == "pointer" do target = assert((target.same or target).target) end
    if target.is_scalar and target ~= parameter.type then positions[#positions + 1] = string.char(index) end
    is_generic = is_generic or target.is_scalar or (target.same or target).role == "tensor" or false
  end
  return table.concat(positions), is_generic or type and type.target.is_scalar or false
end

---A function that passes each call on to the variant for its tensors' dtype.
---@param name string
---@return function
function Part:dispatcher(name)
  local default = self.by_dtype[self.default_dtype]
  local item = default and default.code.interface.items[name]
  if not item then -- it is held from before a reload
    self.dispatchers[name] = call.dispatcher(self.dispatchers[name], "", function()
      local variant = self.plain or error(("%s cannot be called: the module no longer has it"):format(name), 0)
      return variant.functions[name] or variant:bind(name)
    end)
    return self.dispatchers[name]
  end
  local positions, is_generic = scalar_positions(item.type)
  local dtypes = assert(self.record.plan.dtypes)
  self.dispatchers[name] = call.dispatcher(self.dispatchers[name], positions, function(dtype)
    if not dtype and is_generic and dtypes[2] then
      local example = ('m["%s<%s>"]'):format(name, self.default_dtype)
      error(("%s: no argument is a tensor, so name the dtype, as in %s"):format(name, example), 0)
    end
    if not dtype or not is_generic and not list.contains(dtypes, dtype) then dtype = self.default_dtype end
    local variant = self:variant(dtype, name)
    return variant.functions[name] or variant:bind(name)
  end)
  return self.dispatchers[name]
end

---A one-element view of a variable.
---@param variant kiln.Variant
---@param name string
---@param item kiln.Item
---@return any
local function box_of(variant, name, item)
  if variant.boxes[name] then return variant.boxes[name] end
  local values, address = require "kiln.core.value", not item.problem and variant:locate(item)
  if not address then error(("%s cannot be used: %s"):format(name, item.problem or "no library defines it"), 0) end
  variant.boxes[name] = values.at(values.types(item.type, variant.code), address, item.const)
  return variant.boxes[name]
end

---@param name string
---@return kiln.Variant?
---@return string name without any "<dtype>"
function Part:find(name)
  local plain_name, dtype = name:match("^(.-)%s*<%s*(%w+)%s*>$")
  for _, variant in ipairs(self:main_variants()) do
    local interface = variant.code.interface
    if interface.items[name] or interface.constants[name] then return variant, name end
    if plain_name and variant ~= self.plain and (interface.items[plain_name] or interface.constants[plain_name]) then
      return self:variant(dtype, plain_name), plain_name
    end
  end
  return nil, name
end

function Part:get(spelled)
  local variant, name = self:find(spelled)
  if not variant then return nil end
  local item = variant.code.interface.items[name]
  if not item then return variant.code.interface.constants[name], true end
  if not item.is_function then
    local box, type = box_of(variant, name, item), assert(item.type)
    return type.kind == "array" and not (type.same or type).count and box or box[0], false
  end
  if variant ~= self.plain and name == spelled then return self.dispatchers[name] or self:dispatcher(name), true end
  return variant.functions[name] or variant:bind(name), true
end

function Part:set(spelled, value)
  local variant, name = self:find(spelled)
  local item = variant and variant.code.interface.items[name]
  if not (variant and item) or item.is_function then return nil end
  if item.const then error(("%s is const"):format(name), 0) end
  if variant ~= self.plain and name == spelled and self.record.plan.dtypes[2] then
    error(('%s: each dtype has its own, so name one, as in m["%s<%s>"]'):format(name, name, self.default_dtype), 0)
  end
  local box = box_of(variant, name, item)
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
  return require("kiln.c.type_names").find(self, text)
end

---For importers: one of the module's own functions or variables, or one that it imports.
---@param name string
---@return lightuserdata?
function Part:address(name)
  local address = self.plain and self.plain:address(name)
  for _, import in ipairs(self.record.imports) do address = address or import.c and import.c:address(name) end
  return address
end

---@param type kiln.Type a function's
---@return boolean
local function passes_records(type)
  type = type.same or type
  for _, parameter in ipairs(type.members) do
    if parameter.type.kind == "record" then return true end
  end
  return type.target.kind == "record"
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
  variant:address(name) -- leaves TinyCC, if that passes the function's structs in its own way
  item = variant.code.interface.items[name]
  local address = item.type and item.symbol and variant:locate(item)
  if not address then error(("%s cannot be called: %s"):format(name, item.problem or "no library defines it"), 0) end
  self.record.needs_cc = self.record.needs_cc or passes_records(item.type) and variant.code.tier == "cc" or nil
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

---The variants that hold functions or pointers, by dtype or "".
---@param part kiln.CPart
---@return table<string, kiln.Variant>
local function holders(part)
  local found = list.copy(part.dropped or {})
  for dtype, variant in pairs(part.by_dtype) do found[dtype] = variant end
  found[""] = part.plain or found[""]
  return found
end

---Compiles every dtype that an older part had, so that `take_over` cannot fail.
---@param older kiln.CPart
function Part:match(older)
  for _, dtype in ipairs(self.default_dtype and self.record.plan.dtypes or {}) do
    if holders(older)[dtype] then self:variant(dtype, self.request.name) end
  end
end

---Makes the functions that an older part gave out run this part's code.
---@param older kiln.CPart
function Part:take_over(older)
  local heirs = holders(self)
  self.dropped = {}
  for key, variant in pairs(holders(older)) do
    if not heirs[key] then self.dropped[key] = variants.empty(self.request.name, self.record.plan.log) end
    local heir = heirs[key] or self.dropped[key]
    heir:take_over(variant)
  end
  self.dispatchers, older.dispatchers = older.dispatchers, {}
  for name in pairs(self.dispatchers) do self:dispatcher(name) end
end

---Sorts the sources; nothing is compiled until `compile`.
---@param record kiln.Record
---@param request kiln.Request
---@return kiln.CPart
function M.new(record, request)
  local dtypes = record.plan.dtypes
  local part = { record = record, request = request, compiler = record.plan.compiler, by_dtype = {}, dispatchers = {} }
  part.plain_sources, part.scalar_sources = {}, {}
  for _, source in ipairs(request.sources) do
    local is_scalar = dtypes and names_scalar(request.snapshot, source.path, {})
    table.insert(is_scalar and part.scalar_sources or part.plain_sources, source)
  end
  if dtypes and part.scalar_sources[1] then
    part.default_dtype = list.contains(dtypes, "float32") and "float32" or dtypes[1]
  end
  return setmetatable(part, Part)
end

function Part:compile()
  if self.plain_sources[1] then self.plain = variants.new(self:surroundings(self:request_for(nil), nil)) end
  if self.default_dtype then self:variant(self.default_dtype, self.request.name) end
end

return M
