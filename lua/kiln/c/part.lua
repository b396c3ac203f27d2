-- A module's C, as a kiln.Part. Sources that name kiln_scalar are compiled once for each dtype, on first use; the
-- other sources are compiled once, and shared.
local defer = require "kiln.util.defer"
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
defer(Part, "kiln.c.part_access", "read_variable set names explain type address pointer info optimize")
defer(Part, "kiln.c.part_dtypes", "sort_sources request_for variant dispatcher")
defer(Part, "kiln.c.part_reload", "match take_over")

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
    launch = function(kernel, asked, device)
      if record.cuda then return record.cuda:launch(kernel, dtype, asked, device) end
      error(("cannot launch %s: %s"):format(kernel, record.without_cuda or "the module has no CUDA sources"), 0)
    end,
    first_code = record.plan.first_code,
    on_switch = function() require("kiln.load.module").forget(self.record) end,
  }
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
  if not item.is_function then return self.read_variable(variant, name), false end
  if variant ~= self.plain and name == spelled then return self.dispatchers[name] or self:dispatcher(name), true end
  return variant.functions[name] or variant:bind(name), true
end

---Sorts the sources; nothing is compiled until `compile`.
---@param record kiln.Record
---@param request kiln.Request
---@return kiln.CPart
function M.new(record, request)
  local part = setmetatable({
    record = record, request = request, compiler = record.plan.compiler, by_dtype = {}, dispatchers = {},
    plain_sources = request.sources, scalar_sources = {},
  }, Part)
  if record.plan.dtypes then part:sort_sources() end
  return part
end

function Part:compile()
  local request = self.default_dtype and self:request_for(nil) or self.request
  if self.plain_sources[1] then self.plain = variants.new(self:surroundings(request, nil)) end
  if self.default_dtype then self:variant(self.default_dtype, self.request.name) end
end

return M
