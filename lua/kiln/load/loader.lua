-- A load, from a builder to its module: its prebuilt library, or else plan, imports, CUDA, C, wrap.
local builders = require "kiln.load.builder"
local caches = require "kiln.build.cache"
local list = require "kiln.util.list"
local modules = require "kiln.load.module"
local plans = require "kiln.load.plan"
local system = require "kiln.core.system"

local M = {}

---@class kiln.Record
---@field prebuilt kiln.ship.Origin? the library that its code is from, for a builder with `prebuilt`
---@field static kiln.ship.Static? set by kiln.load_static_library

---The module last loaded from each spec table.
---@type table<table, kiln.Record>
local loaded = setmetatable({}, { __mode = "k" })

---The same for modules that came from a library, which `load_jit` must not return.
---@type table<table, kiln.Record>
local prebuilt = setmetatable({}, { __mode = "k" })

---@type table<table, true>
local in_progress = setmetatable({}, { __mode = "k" })

---@param plan kiln.Plan
---@return boolean wanted
---@return string? reason when its CUDA sources are left out
local function decide_cuda(plan)
  if plan.with_cuda == true then return true end
  if not plan.cuda_sources[1] then return false end
  if not plan.with_cuda then return false, "with_cuda is false" end
  local usable, reason = require("kiln.cuda.part").usable()
  return usable or false, reason
end

---The plan's definitions for code that is built with or without CUDA, whichever it was decided for before.
---@param plan kiln.Plan
---@param with_cuda boolean
---@return string[]
function M.definitions(plan, with_cuda)
  plan.own_definitions = plan.own_definitions or plan.definitions
  if not with_cuda then return plan.own_definitions end
  local toolkit = require("kiln.build.cuda_toolkit").locate()
  local major, minor = tostring(toolkit and toolkit.version):match("^(%d+)%.?(%d*)")
  local version = major and ("KILN_CUDA_VERSION=%d"):format(major * 1000 + (tonumber(minor) or 0) * 10)
  return list.append({ "WITH_CUDA=1", version }, plan.own_definitions)
end

---@param plan kiln.Plan
---@return kiln.Request?
local function c_request(plan)
  if plan.c_sources[1] or plan.headers[1] then return require("kiln.c.request").new(plan) end
  return nil
end

---Changes with the CUDA sources and their own headers. The flags are parsed only if one may name a header or a folder.
---@param plan kiln.Plan
---@return string
local function cuda_digest(plan)
  if not table.concat(plan.cuda_flags, " "):find("%-[Ii]") then
    return require("kiln.source.snapshot").take(plan.cuda_sources, plan.include_dirs).digest
  end
  local digests = {}
  for index, unit in ipairs(require("kiln.cuda.artifact").units(plan)) do digests[index] = unit.snapshot.digest end
  return table.concat(digests)
end

---Changes whenever loading again could give a different module.
---@param record kiln.Record
---@param request kiln.Request?
---@param wants_cuda boolean
---@return string
local function identify(record, request, wants_cuda)
  local plan, imports, cuda = record.plan, {}, ""
  for index, import in ipairs(record.imports) do imports[index] = tostring(import) end
  if wants_cuda and plan.cuda_sources[1] then cuda = cuda_digest(plan) end
  return caches.key({
    plan.name, request and request.key or "", cuda, plan.definitions, plan.cuda_flags, plan.dtypes or "",
    plan.compiler, imports, tostring(plan.wrap),
  })
end

---@param record kiln.Record
---@return boolean
local function is_current(record)
  for _, variant in ipairs(record.c and record.c:variants() or {}) do
    if caches.changed(variant.code.dependencies) then return false end
  end
  return true
end

---Compiles a plan into a new record, unless `previous` would be the same.
---@param plan kiln.Plan
---@param imports kiln.Record[]
---@param previous kiln.Record?
---@return kiln.Record
function M.build(plan, imports, previous)
  local record, definitions = { plan = plan, imports = imports }, plan.definitions
  local wants_cuda
  wants_cuda, record.without_cuda = decide_cuda(plan)
  if wants_cuda then plan.definitions = M.definitions(plan, true) end
  local request = c_request(plan)
  record.key = identify(record, request, wants_cuda)
  if previous and previous.key == record.key and is_current(previous) then return previous end
  if wants_cuda and plan.cuda_sources[1] then
    record.cuda, record.without_cuda = require("kiln.cuda.part").load(plan)
    if not record.cuda then
      plan.definitions = definitions
      request = c_request(plan)
    end
  end
  if record.without_cuda then plan.log("CUDA sources left out: %s", record.without_cuda) end
  if request then
    record.c = require("kiln.c.part").new(record, request)
    record.c:compile()
  end
  return record
end

local leaves_progress = {
  __close = function(marker) in_progress[marker.spec] = nil end,
}

---@param plan kiln.Plan
function M.require_code(plan)
  if not (plan.c_sources[1] or plan.cuda_sources[1] or plan.headers[1] or plan.imports[1] or plan.wrap) then
    error(("%s: there is nothing to load; give sources, c, cuda or headers"):format(plan.name), 0)
  end
end

---@param builder table
---@return kiln.Record? record that it was last loaded as
function M.find(builder)
  local spec = builders.layer_of(builder, "load").original
  return prebuilt[spec] or loaded[spec]
end

---@param builder table
---@param spec table
---@param is_jit boolean?
---@return kiln.Record
local function compile(builder, spec, is_jit)
  local started, plan, imports = system.now(), plans.resolve(builder), {}
  M.require_code(plan)
  for index, import in ipairs(plan.imports) do imports[index] = modules.record_of(import) or M.load(import, is_jit) end
  local record = M.build(plan, imports, loaded[spec])
  if record == loaded[spec] then
    plan.log("unchanged since it was loaded")
    return record
  end
  modules.expose(record)
  loaded[spec] = record
  plan.log("loaded in %.2f ms", (system.now() - started) * 1e3)
  return record
end

---@param spec table
---@param builder table
---@return kiln.Record? record from a library, if it is still what loading would give
local function current_prebuilt(spec, builder)
  local record = prebuilt[spec]
  if record and record.prebuilt and require("kiln.ship.prebuilt").is_current(record, builder) then return record end
  if record and not record.prebuilt then loaded[spec] = record end -- a reload has compiled it since
  prebuilt[spec] = nil
  return nil
end

---The library's imports become those builders' modules too, unless they have been loaded already.
---@param builder table
---@param spec table
---@param library string
---@return kiln.Record
local function load_prebuilt_first(builder, spec, library)
  local shipping = require "kiln.ship.prebuilt"
  local records, reason, is_expected = shipping.load(builder, library)
  for _, record in ipairs(records or {}) do
    local import = record.plan.builder
    if import and not M.find(import) then prebuilt[builders.layer_of(import, "load").original] = record end
  end
  if records then
    prebuilt[spec] = records[#records]
    return prebuilt[spec]
  end
  local message = shipping.report(builder, library, assert(reason), is_expected)
  local ok, record = pcall(compile, builder, spec)
  if ok then return record end
  error((is_expected or type(record) ~= "string") and record or ("%s\n%s"):format(record, message), 0)
end

---@param builder table
---@param is_jit boolean? ignores `prebuilt`, that of imports too
---@return kiln.Record
function M.load(builder, is_jit)
  local layer = builders.layer_of(builder, "load")
  local spec = layer.original
  if builders.observer then builders.observer.using(builder) end
  local record = layer.exported or not is_jit and current_prebuilt(spec, builder)
  if record then return record end
  if in_progress[spec] then error(("%s: it imports itself"):format(builder.name or "inline"), 0) end
  in_progress[spec] = true
  local _ <close> = setmetatable({ spec = spec }, leaves_progress)
  local library = not is_jit and builder.prebuilt
  return library and load_prebuilt_first(builder, spec, library) or compile(builder, spec, is_jit)
end

---Drops a builder's cache entries, and forgets its module.
---@param builder table
function M.clear(builder)
  local spec, plan = builders.layer_of(builder, "clear").original, plans.resolve(builder)
  for _, variant in ipairs(loaded[spec] and loaded[spec].c and loaded[spec].c:variants() or {}) do
    if variant.ticket then require("kiln.build.background").cancel(variant.ticket) end
  end
  loaded[spec], prebuilt[spec] = nil, nil
  plan.cache:clear()
end

return M
