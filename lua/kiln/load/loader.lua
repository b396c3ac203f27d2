-- A load, from a builder to its module: the plan, the imports, a part for each language, and `wrap`.
local builders = require "kiln.load.builder"
local caches = require "kiln.build.cache"
local modules = require "kiln.load.module"
local plans = require "kiln.load.plan"
local system = require "kiln.core.system"

local M = {}

---Each module makes a kiln.Part. They are read and compiled in this order, and names are looked up in the reverse.
---A language may define macros for those after it, as CUDA does for C.
---@type { name: string, module: string, is_in: fun(plan: kiln.Plan): any }[]
local LANGUAGES = {
  { name = "CUDA", module = "kiln.cuda.part", is_in = function(plan)
    return plan.cuda_sources[1] or plan.with_cuda == true
  end },
  { name = "CUDA host code", module = "kiln.launchers.part", is_in = function(plan) return plan.cuda_sources[1] end },
  { name = "C", module = "kiln.c.part", is_in = function(plan) return plan.c_sources[1] or plan.headers[1] end },
}

---@class kiln.Record
---@field prebuilt { is_current: fun(builder: table): boolean }? set if its code is from a builder's `prebuilt` library

---Opens a builder's `prebuilt` library. It returns the library's modules, the builder's last; or nil, a message, and
---whether nobody would be surprised by that.
---@alias kiln.OpenPrebuilt fun(builder: table, library: string): kiln.Record[]?, string?, boolean?

---The module last loaded from each spec table.
---@type table<table, kiln.Record>
local loaded = setmetatable({}, { __mode = "k" })

---The same for modules that came from a library, which `load_jit` must not return.
---@type table<table, kiln.Record>
local prebuilt = setmetatable({}, { __mode = "k" })

---@type table<table, true>
local in_progress = setmetatable({}, { __mode = "k" })

---@param record kiln.Record
local function read_parts(record)
  record.parts, record.plan.definitions = {}, record.plan.own_definitions
  for _, language in ipairs(LANGUAGES) do
    if language.is_in(record.plan) and not record.left_out[language.name] then
      local part, reason = require(language.module).read(record)
      if part then table.insert(record.parts, 1, part) end
      record.left_out[language.name] = reason
    end
  end
end

---Reads a plan's sources into a new record, and compiles nothing.
---@param plan kiln.Plan
---@param imports kiln.Record[]
---@return kiln.Record
function M.read(plan, imports)
  local record, parts, imported = modules.new(plan, imports), {}, {}
  read_parts(record)
  for index, part in ipairs(record.parts) do parts[index] = part.key end
  for index, import in ipairs(imports) do imported[index] = tostring(import) end
  record.key = caches.key({
    plan.name, parts, plan.definitions, plan.dtypes or "", plan.compiler, imported, tostring(plan.wrap),
  })
  return record
end

---@param record kiln.Record
---@param deferral kiln.Deferral? to give up rather than wait for a compiler
---@param older kiln.Record? what it is to replace
function M.compile(record, deferral, older)
  for index = #record.parts, 1, -1 do
    local part = record.parts[index]
    local ok, reason = part:compile(deferral, older and older:part(part.language))
    if not ok then -- the others are read again, without its macros
      record.left_out[part.language] = reason
      read_parts(record)
      return M.compile(record, deferral, older)
    end
  end
  for language, reason in pairs(record.left_out) do record.plan.log("%s sources left out: %s", language, reason) end
end

---Whether the files that only a compiler found are still the same.
---@param record kiln.Record
---@return boolean
local function is_current(record)
  for _, part in ipairs(record.parts) do
    local _, found = part:inputs()
    if caches.changed(found) then return false end
  end
  return true
end

local leaves_progress = {
  __close = function(marker) in_progress[marker.spec] = nil end,
}

---@param plan kiln.Plan
function M.require_code(plan)
  if not (plan.all_sources[1] or plan.headers[1] or plan.imports[1] or plan.wrap) then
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
---@param open_prebuilt kiln.OpenPrebuilt?
---@return kiln.Record
local function build(builder, spec, open_prebuilt)
  local started, plan, imports = system.now(), plans.resolve(builder), {}
  M.require_code(plan)
  for index, import in ipairs(plan.imports) do
    imports[index] = modules.record_of(import) or M.load(import, open_prebuilt)
  end
  local record, previous = M.read(plan, imports), loaded[spec]
  if previous and previous.key == record.key and is_current(previous) then
    plan.log("unchanged since it was loaded")
    return previous
  end
  M.compile(record)
  record:expose()
  loaded[spec] = record
  plan.log("loaded in %.2f ms", (system.now() - started) * 1e3)
  return record
end

---@param spec table
---@param builder table
---@return kiln.Record? record from a library, if it is still what loading would give
local function current_prebuilt(spec, builder)
  local record = prebuilt[spec]
  if record and record.prebuilt and record.prebuilt.is_current(builder) then return record end
  if record and not record.prebuilt then loaded[spec] = record end -- a reload has compiled it since
  prebuilt[spec] = nil
  return nil
end

---The library's imports become those builders' modules too, unless they have been loaded already.
---@param builder table
---@param spec table
---@param library string
---@param open_prebuilt kiln.OpenPrebuilt
---@return kiln.Record
local function load_prebuilt_first(builder, spec, library, open_prebuilt)
  local records, message, is_expected = open_prebuilt(builder, library)
  for _, record in ipairs(records or {}) do
    local import = record.plan.builder
    if import and not M.find(import) then prebuilt[builders.layer_of(import, "load").original] = record end
  end
  if records then
    prebuilt[spec] = records[#records]
    return prebuilt[spec]
  end
  local ok, result = pcall(build, builder, spec, open_prebuilt)
  if ok then return result end
  if is_expected or type(result) ~= "string" then error(result, 0) end
  error(("%s\n%s"):format(result, message), 0)
end

---@param builder table
---@param open_prebuilt kiln.OpenPrebuilt? without it `prebuilt` is ignored, that of imports too
---@return kiln.Record
function M.load(builder, open_prebuilt)
  local layer = builders.layer_of(builder, "load")
  local spec = layer.original
  builders.announce(builder)
  local record = layer.exported or open_prebuilt and current_prebuilt(spec, builder)
  if record then return record end
  if in_progress[spec] then error(("%s: it imports itself"):format(builder.name or "inline"), 0) end
  in_progress[spec] = true
  local _ <close> = setmetatable({ spec = spec }, leaves_progress)
  local library = open_prebuilt and builder.prebuilt
  if open_prebuilt and library then return load_prebuilt_first(builder, spec, library, open_prebuilt) end
  return build(builder, spec, open_prebuilt)
end

---Drops a builder's cache entries, and forgets its module.
---@param builder table
function M.clear(builder)
  local spec, plan = builders.layer_of(builder, "clear").original, plans.resolve(builder)
  if loaded[spec] then loaded[spec]:cancel_builds() end
  loaded[spec], prebuilt[spec] = nil, nil
  require("kiln.build.cache_upkeep").clear(plan.cache)
end

return M
