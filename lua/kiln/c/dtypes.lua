-- The C part of a module with dtypes: which sources are compiled for each, and how a call finds the right one.
local call = require "kiln.core.call"
local list = require "kiln.util.list"

local M = {}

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
---@param part kiln.CPart
function M.sort_sources(part)
  local dtypes = assert(part.record.plan.dtypes)
  part.plain_sources = {}
  for _, source in ipairs(part.request.sources) do
    local is_scalar = names_scalar(part.request.snapshot, source.path, {})
    table.insert(is_scalar and part.scalar_sources or part.plain_sources, source)
  end
  if part.scalar_sources[1] then part.default_dtype = list.contains(dtypes, "float32") and "float32" or dtypes[1] end
end

---The request for the plain sources, or for one dtype.
---@param part kiln.CPart
---@param dtype string?
---@return kiln.Request
function M.request_for(part, dtype)
  local request, requests = part.request, require "kiln.c.request"
  if not dtype then return requests.derive(request, { sources = part.plain_sources }) end
  return requests.derive(request, {
    name = ("%s<%s>"):format(request.name, dtype),
    sources = part.scalar_sources,
    macros = list.append({ "-DKILN_SCALAR_IS_" .. dtype:upper() }, request.macros),
  })
end

---@param part kiln.CPart
---@param dtype string?
---@param caller string
---@return kiln.Variant
function M.variant(part, dtype, caller)
  if not dtype then return assert(part.plain) end
  if part.by_dtype[dtype] then return part.by_dtype[dtype] end
  local supported = part.record.plan.dtypes or {}
  if not list.contains(supported, dtype) then
    error(("%s: %s is not supported; its dtypes are %s"):format(caller, dtype, table.concat(supported, ", ")), 0)
  end
  part:compile_variant(dtype)
  return part.by_dtype[dtype]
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
---@param part kiln.CPart
---@param name string
---@return function
function M.dispatcher(part, name)
  local default = part.by_dtype[part.default_dtype]
  local item = default and default.code.interface.items[name]
  if not item then -- it is held from before a reload
    part.dispatchers[name] = call.dispatcher(part.dispatchers[name], "", function()
      local variant = part.plain or error(("%s cannot be called: the module no longer has it"):format(name), 0)
      return variant.functions[name] or variant:bind(name)
    end)
    return part.dispatchers[name]
  end
  local positions, is_generic = scalar_positions(item.type)
  local dtypes = assert(part.record.plan.dtypes)
  part.dispatchers[name] = call.dispatcher(part.dispatchers[name], positions, function(dtype)
    if not dtype and is_generic and dtypes[2] then
      local example = ('m["%s<%s>"]'):format(name, part.default_dtype)
      error(("%s: no argument is a tensor, so name the dtype, as in %s"):format(name, example), 0)
    end
    if not dtype or not is_generic and not list.contains(dtypes, dtype) then dtype = part.default_dtype end
    local variant = M.variant(part, dtype, name)
    return variant.functions[name] or variant:bind(name)
  end)
  return part.dispatchers[name]
end

---Compiles the default dtype, and those that the part's older self had in use.
---@param part kiln.CPart
---@param deferral kiln.Deferral?
---@param older kiln.CPart?
function M.compile(part, deferral, older)
  local replaced = older and older.by_dtype or {}
  part:compile_variant(part.default_dtype, deferral, replaced[part.default_dtype])
  local dropped = older and older.dropped or {}
  for _, dtype in ipairs(part.record.plan.dtypes) do
    local is_in_use = replaced[dtype] or dropped[dtype]
    if is_in_use and not part.by_dtype[dtype] then part:compile_variant(dtype, deferral, replaced[dtype]) end
  end
end

return M
