-- The methods of a C part that compile sources once for each dtype, and choose among the results.
local call = require "kiln.core.call"
local list = require "kiln.util.list"
local variants = require "kiln.c.variant"

---@class kiln.CPart
local Part = {}

---Whether a source, or a header of its own, depends on the element type.
---@param snapshot kiln.Snapshot
---@param name string
---@param seen table<string, true>
---@return boolean
local function names_scalar(snapshot, name, seen)
  local snapshots, text = require "kiln.source.snapshot", snapshot.files[name]
  if seen[name] or name:find("^/<") then return false end
  seen[name] = true
  if text:find("kiln_scalar") or text:find("kiln_acc%f[^%w_]") or text:find("KILN_SCALAR_") then return true end
  for quote, header in snapshots.includes(text) do
    local found = snapshots.resolve(snapshot, header, quote == '"' and name or nil)
    if found and names_scalar(snapshot, found, seen) then return true end
  end
  return false
end

---Moves the sources that name kiln_scalar out of the plain ones.
function Part:sort_sources()
  local dtypes = assert(self.record.plan.dtypes)
  self.plain_sources = {}
  for _, source in ipairs(self.request.sources) do
    local is_scalar = names_scalar(self.request.snapshot, source.path, {})
    table.insert(is_scalar and self.scalar_sources or self.plain_sources, source)
  end
  if self.scalar_sources[1] then self.default_dtype = list.contains(dtypes, "float32") and "float32" or dtypes[1] end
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

return Part
