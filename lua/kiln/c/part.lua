-- A module's C, as a kiln.Part. Sources that name kiln_scalar are compiled once for each dtype, on first use; the
-- other sources are compiled once, and shared.
local linkages = require "kiln.c.linkage"
local list = require "kiln.util.list"
local variants = require "kiln.c.variant"

local M = {}

local REQUESTS = "kiln.c.request" -- required where it is used, since opening an export needs no sources
local DTYPES, MACROS, QUERIES, RELOAD = "kiln.c.dtypes", "kiln.c.macros", "kiln.c.queries", "kiln.c.reload"

---@class kiln.CPart: kiln.Part
---@field request kiln.Request all the sources
---@field plain kiln.Variant?
---@field plain_sources kiln.UnitSource[]
---@field scalar_sources kiln.UnitSource[]
---@field by_dtype table<string, kiln.Variant>
---@field default_dtype string? the one that is compiled at once, to learn the names
---@field dispatchers table<string, function>
---@field dropped table<string, kiln.Variant>? by dtype or "": those whose functions a reload left with no code
---@field heirlooms any[]? what its variables, kept across reloads, may still lead to
---@field macros kiln.Macros? the names that are bound on first use
---@field compiler "auto"|"tcc"|"cc" for variants yet to be made
---@field is_compiled boolean?
local Part = { language = "C" }
Part.__index = Part

---A variant of this module, with no code yet.
---@param request kiln.Request
---@param dtype string?
---@return kiln.Variant
function Part:new_variant(request, dtype)
  local imports = list.append({ dtype and self.plain }, self.record.imports)
  local function explain(name)
    local left_out = self.record:describe_left_out()
    return self.record:explain(name, self) or left_out and "the module's " .. left_out
  end
  local function launch(kernel, ...)
    local parts = self.record.parts
    for index = #parts, 1, -1 do
      if parts[index]:launch(kernel, dtype, ...) then return end
    end
    error(("cannot launch %s: %s"):format(kernel, self.record.left_out.CUDA or "the module has no CUDA sources"), 0)
  end
  local linkage = linkages.new(request.name, request.shared, imports, request.check)
  if self.record.plan.launchers then self.record.plan.launchers.prepare(linkage) end
  return variants.new({
    request = request, compiler = self.compiler, log = self.record.plan.log, explain = explain, launch = launch,
    linkage = linkage, on_switch = function() self:on_switch() end,
  })
end

function Part:on_switch()
  self.record:forget()
  for _, variant in ipairs(self.macros and self:main_variants() or {}) do
    local has_own_variables = variant.code.tier == "cc" and not variant.code.first
    if has_own_variables then return require(MACROS).renew(self, self.macros) end
  end
end

---Gives the part code that is already compiled, for its plain sources or for a dtype.
---@param dtype string?
---@param code kiln.Code
function Part:add_ready(dtype, code)
  local variant = self:new_variant(self:request_for(dtype), dtype):start(code)
  if dtype then self.by_dtype[dtype] = variant else self.plain = variant end
end

---The same for a library that is yet to be loaded.
---@param dtype string?
---@param artifact kiln.Artifact
function Part:add_built(dtype, artifact)
  local variant = self:new_variant(self:request_for(dtype), dtype)
  variant:start(variant:open(artifact, "prebuilt"))
  variant.linkage:ready_launchers()
  if dtype then self.by_dtype[dtype] = variant else self.plain = variant end
end

---Compiles the plain sources, or a dtype.
---@param dtype string?
---@param deferral kiln.Deferral?
---@param older kiln.Variant? the one that it is to replace
function Part:compile_variant(dtype, deferral, older)
  local request = self:request_for(dtype)
  local handover = older and self.record.plan.keep_state ~= false and require("kiln.c.state").begin(older) or nil
  if handover then request = require(REQUESTS).derive(request, handover:request_changes()) end
  local variant = self:new_variant(request, dtype)
  variant.is_reload = older ~= nil
  if handover then variant.handover, handover.linkage = handover, variant.linkage end
  variant:start(variant:first_code(deferral))
  variant.linkage:ready_launchers()
  if dtype then self.by_dtype[dtype] = variant else self.plain = variant end
end

---The request for the plain sources, or for one dtype.
---@param dtype string?
---@return kiln.Request
function Part:request_for(dtype)
  return self.scalar_sources[1] and require(DTYPES).request_for(self, dtype) or self.request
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

---Whether a source has given scripts this name itself, as with m.def.
---@param name string
---@return boolean
function Part:registers(name)
  for _, variant in ipairs(self:main_variants()) do
    if (variant.code.interface.items[name] or {}).is_registered then return true end
  end
  return false
end

---@param name string
---@return kiln.Variant?
---@return string name without any "<dtype>"
function Part:find(name)
  local launchers = self.record.plan.launchers
  if launchers and launchers.is_hidden(name) and not self:registers(name) then return nil, name end
  local plain_name, dtype = name:match("^(.-)%s*<%s*(%w+)%s*>$")
  for _, variant in ipairs(self:main_variants()) do
    local interface = variant.code.interface
    if interface.items[name] or interface.constants[name] then return variant, name end
    if plain_name and variant ~= self.plain and (interface.items[plain_name] or interface.constants[plain_name]) then
      return require(DTYPES).variant(self, dtype, plain_name), plain_name
    end
  end
  return nil, name
end

---@param variant kiln.Variant
---@param name string
---@return any
local function read_variable(variant, name)
  local item = variant.code.interface.items[name]
  local box, type = variant:box(name, item), assert(item.type)
  if type.kind == "array" or type.kind == "record" then -- the script gets a reference, which must follow a reload
    variant.held = variant.held or setmetatable({}, { __mode = "k" })
    variant.held[box] = variant.held[box] or { name = name, item = item }
  end
  local is_unbounded = type.kind == "array" and not (type.same or type).count
  if is_unbounded then return box end
  return box[0]
end

function Part:get(spelled)
  local variant, name = self:find(spelled)
  if not variant then return nil end
  local item = variant.code.interface.items[name]
  if not item then
    local interface = variant.code.interface
    local value, is_unsigned = interface.constants[name], interface.unsigned and interface.unsigned[name]
    return value, not (is_unsigned and require("kiln.core.signs").note_unsigned(value))
  end
  if item.is_accessor then return (variant.functions[name] or variant:bind(name))(), false end
  if not item.is_function then return read_variable(variant, name), false end
  if variant == self.plain or name ~= spelled then return variant.functions[name] or variant:bind(name), true end
  return self.dispatchers[name] or require(DTYPES).dispatcher(self, name), true
end

function Part:derive(name)
  for _, variant in ipairs(self:main_variants()) do
    local meaning = variant.code.cxx and variant.code.cxx:derive(name)
    if meaning then return meaning end
  end
  return require(MACROS).find(self, name)
end

function Part:set(spelled, value)
  local variant, name = self:find(spelled)
  local item = variant and variant.code.interface.items[name]
  if variant and item and item.is_accessor then
    if not item.overloads[2] then error(("%s cannot be assigned"):format(name), 0) end
    return true, (variant.functions[name] or variant:bind(name))(value)
  end
  if not (variant and item) or item.is_function then return nil end
  if item.const then error(("%s is const"):format(name), 0) end
  if variant ~= self.plain and name == spelled and self.record.plan.dtypes[2] then
    error(('%s: each dtype has its own, so name one, as in m["%s<%s>"]'):format(name, name, self.default_dtype), 0)
  end
  local box = variant:box(name, item)
  local ok, problem = pcall(function() box[0] = value end)
  return ok or error(name .. tostring(problem):gsub("^.-: item 0", "", 1), 0)
end

function Part:names()
  return require(QUERIES).names(self)
end

function Part:explain(name)
  return require(QUERIES).explain(self, name)
end

function Part:type(text)
  return require("kiln.c.declarations.type_names").find(self, text)
end

---For importers: one of the module's own functions or variables, or one that it imports.
---@param name string
---@return lightuserdata?
function Part:address(name)
  local address = self.plain and self.plain:address(name)
  for _, import in ipairs(self.record.imports) do address = address or import:address(name) end
  return address
end

function Part:pointer(name)
  return require(QUERIES).pointer(self, name)
end

function Part:describe(info)
  require(QUERIES).describe(self, info)
end

function Part:why_slow(subject)
  return require(QUERIES).why_slow(self, subject)
end

function Part.launch()
  return false
end

function Part:add_code(found)
  for _, variant in ipairs(self:variants()) do variant:add_code(found) end
  for _, import in ipairs(self.record.imports) do import:add_code(found) end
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

function Part:await_builds()
  for _, variant in ipairs(self:variants()) do
    if variant.job then variant:optimize(false) end
  end
end

function Part:cancel_builds()
  for _, variant in ipairs(self:variants()) do variant:cancel_build() end
end

function Part:inputs()
  local found = {}
  for _, variant in ipairs(self:variants()) do list.append(found, variant.code.dependencies or {}) end
  return { self.request.snapshot }, found, self.request.objects
end

---@param older kiln.CPart?
function Part:compile(deferral, older)
  if self.is_compiled then return true end
  self.is_compiled = true
  if self.plain_sources[1] then self:compile_variant(nil, deferral, older and older.plain) end
  if self.default_dtype then require(DTYPES).compile(self, deferral, older) end
  return true
end

function Part:take_over(older, moves)
  require(RELOAD).take_over(self, older, moves)
end

function Part:keep_reachable(olds)
  if self.heirlooms then require("kiln.c.state").keep_reachable(self.heirlooms, olds) end
end

function Part:takes_callbacks()
  return require("kiln.c.pointers").takes_callbacks(self:variants())
end

function Part:may_have_lent_addresses()
  return require(RELOAD).may_have_lent_addresses(self)
end

function Part:keep_code(kept)
  require(RELOAD).keep_code(self, kept)
end

---Sorts the sources; nothing is compiled until `compile`.
---@param record kiln.Record
---@param request kiln.Request
---@return kiln.CPart
function M.new(record, request)
  local part = setmetatable({
    record = record, request = request, compiler = record.plan.compiler, by_dtype = {}, dispatchers = {},
    plain_sources = request.sources, scalar_sources = {}, key = request.key,
  }, Part)
  if record.plan.dtypes then require(DTYPES).sort_sources(part) end
  return part
end

---@param record kiln.Record
---@return kiln.CPart
function M.read(record)
  return M.new(record, require(REQUESTS).new(record.plan))
end

return M
