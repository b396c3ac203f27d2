-- A builder's `prebuilt` library, used only where it gives what compiling would. The builder's own `wrap` is used,
-- and where its sources are present they still serve for whatever the library lacks.
local builders = require "kiln.load.builder"
local file = require "kiln.core.file"
local files = require "kiln.ship.reader"
local fingerprints = require "kiln.ship.fingerprint"
local languages = require "kiln.ship.languages"
local loader = require "kiln.load.loader"
local modules = require "kiln.load.module"
local open = require "kiln.ship.open"
local path = require "kiln.util.path"
local plans = require "kiln.load.plan"
local system = require "kiln.core.system"

local M = {}

---A builder, paired with the module that was exported from it.
---@alias kiln.ship.Match { builder: kiln.Builder?, record: kiln.Record?, can_compile: boolean }

---@param name string
---@return string
local function stamp_of(name)
  return file.stamp(name) or ""
end

---@param builder kiln.Builder
---@return string? reason why the builder asks for something that no library is
local function wants_compiler(builder)
  if system.prebuilt_only then return nil end
  if builder.compiler == "tcc" then return 'compiler is "tcc"' end
  local check = builder.check
  if check == nil then check = plans.defaults.check end
  return check and "check is on" or nil
end

---@param stored kiln.ship.Module
---@param builder kiln.Builder
---@return string? difference
local function compare_languages(stored, builder)
  for language in languages.each(stored) do
    local difference = language.compare(stored, builder)
    if difference then return difference end
  end
  return nil
end

---Pairs a builder and its imports with an export's modules.
---@param manifest kiln.ship.Manifest
---@param index integer
---@param subject any a builder, or an imported module
---@param matches table<integer, kiln.ship.Match>
---@return string? difference
function M.match(manifest, index, subject, matches)
  local stored, record = manifest.modules[index], modules.record_of(subject)
  local builder, known = subject, matches[index]
  if record then builder = record.plan.builder end
  if known and known.builder == builder and known.record == record then return nil end -- by another importer
  local fingerprint = files.decode(stored.fingerprint_data, builder and fingerprints.SHAPE or {})
  if not fingerprint then return "it is other code" end
  if not builder then
    matches[index] = { record = record, can_compile = true }
    return record.key ~= fingerprint.static and "it is other code" or nil
  end
  local difference, is_whole = fingerprints.compare(fingerprint, builder)
  if difference then return difference end
  local imports, can_compile = builder.imports, is_whole and not system.prebuilt_only
  if #imports ~= #stored.imports then return "its 'imports' differs" end
  difference = can_compile and compare_languages(stored, builder) or nil
  if difference then return difference end
  matches[index] = { builder = builder, record = record, can_compile = can_compile }
  for position, import in ipairs(imports) do
    local inner = stored.imports[position]
    local reason = M.match(manifest, inner, import, matches)
    if reason then return ("in its import '%s', %s"):format(manifest.modules[inner].name, reason) end
  end
  return nil
end

---The library has its own copy of each import, which is wrong for one whose variables are already in use.
---@param manifest kiln.ship.Manifest
---@param matches table<integer, kiln.ship.Match>
---@return string? reason
local function find_shared_state(manifest, matches)
  if not matches[#manifest.modules].can_compile then return nil end
  for index = 1, #manifest.modules - 1 do
    local stored, pair = manifest.modules[index], matches[index]
    if stored.has_state and (pair.record or loader.find(pair.builder)) then
      return ("its import '%s' has state, and is already loaded"):format(stored.name)
    end
  end
  return nil
end

---@param pair kiln.ship.Match
---@param stored kiln.ship.Module
---@return kiln.Plan
local function plan_for(pair, stored)
  local builder = pair.builder
  if not builder then return open.bare_plan(stored.name) end
  if pair.can_compile then return plans.resolve(builder) end
  local plan = plans.resolve(builders.derive(builder, { sources = {}, name = builder.name or stored.name }))
  plan.builder = builder
  return plan
end

---@param opened kiln.ship.Library
---@param matches table<integer, kiln.ship.Match>
---@param stamp string
---@return kiln.Record[] each after its imports
local function make_records(opened, matches, stamp)
  local records = {}
  for index, stored in ipairs(opened.manifest.modules) do
    local pair = matches[index]
    local record = modules.new(plan_for(pair, stored), {})
    local function is_current(builder)
      if stamp ~= stamp_of(opened.path) or builder.wrap ~= record.plan.wrap then return false end
      return not M.match(opened.manifest, index, builder, {})
    end
    record.key, record.prebuilt = "prebuilt " .. stamp, { is_current = is_current }
    for position, import in ipairs(stored.imports) do record.imports[position] = records[import] end
    open.add_parts(record, stored, opened, pair.builder ~= nil and pair.can_compile)
    record:expose()
    records[index] = record
  end
  return records
end

---@param builder kiln.Builder
---@param name string the library's path
---@return kiln.Record[]? records the builder's is the last
---@return string? reason why the library is passed over
local function try(builder, name)
  local stamp, matches, opened = stamp_of(name), {}, nil
  local copy <close>, problem = files.copy(name)
  if not copy then return nil, problem end
  local export, reason = files.inspect(copy, name)
  if not export then return nil, reason end
  local manifest = export.manifest
  reason = M.match(manifest, #manifest.modules, builder, matches)
  if reason then return nil, "it was built from other sources or settings: " .. reason end
  for index = 1, #manifest.modules do
    if not matches[index] then return nil, "it was built from other imports" end
  end
  reason = find_shared_state(manifest, matches)
  if not reason then opened, reason = open.map(export) end
  if not opened then return nil, reason end
  local records = make_records(opened, matches, stamp)
  records[#records].plan.log("loaded the prebuilt %s", path.shown(name))
  return records
end

---@type table<table, string>
local reported = setmetatable({}, { __mode = "k" })

---Logs why a library was passed over: once, unless `verbose` is set.
---@param builder kiln.Builder
---@param name string the library's path
---@param reason string
---@param is_expected boolean? only `verbose` shows it
---@return string message
local function report(builder, name, reason, is_expected)
  local message = ("the prebuilt %s was passed over: %s"):format(path.shown(name), reason)
  local spec, verbose = builders.layer_of(builder, "load").original, builder.verbose
  if verbose == nil then verbose = plans.defaults.verbose end
  if verbose or not is_expected and reported[spec] ~= message then
    system.log(builder.name and ("%s: %s"):format(builder.name, message) or message)
  end
  reported[spec] = message
  return message
end

---@type kiln.OpenPrebuilt
function M.load(builder, name)
  local wish = wants_compiler(builder)
  if wish then return nil, report(builder, name, wish, true), true end
  local records, reason = try(builder, name)
  if records then return records end
  local is_shipped_op = name:find("/share/kiln/prebuilt/[^/]*$") ~= nil -- the caller never named its library
  local is_expected = is_shipped_op and not system.prebuilt_only
  return nil, report(builder, name, assert(reason), is_expected), is_expected
end

return M
