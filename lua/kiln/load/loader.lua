-- A load, from a builder to its module: plan, imports, CUDA, C, wrap.
local builders = require "kiln.load.builder"
local caches = require "kiln.load.cache"
local list = require "kiln.util.list"
local modules = require "kiln.load.module"
local plans = require "kiln.load.plan"
local system = require "kiln.core.system"

local M = {}

---The module last loaded from each spec table.
---@type table<table, kiln.Record>
local loaded = setmetatable({}, { __mode = "k" })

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

---The plan's definitions for code that is built with CUDA.
---@param plan kiln.Plan
---@return string[]
local function cuda_definitions(plan)
  local toolkit = require("kiln.cuda.nvrtc").locate()
  local major, minor = tostring(toolkit and toolkit.version):match("^(%d+)%.?(%d*)")
  local version = major and ("KILN_CUDA_VERSION=%d"):format(major * 1000 + (tonumber(minor) or 0) * 10)
  return list.append({ "WITH_CUDA=1", version }, plan.definitions)
end

---@param plan kiln.Plan
---@return kiln.Request?
local function c_request(plan)
  if plan.c_sources[1] or plan.headers[1] then return require("kiln.c.request").new(plan) end
  return nil
end

---Changes whenever loading again could give a different module.
---@param record kiln.Record
---@param request kiln.Request?
---@param wants_cuda boolean
---@return string
local function identify(record, request, wants_cuda)
  local plan, imports, cuda = record.plan, {}, ""
  for index, import in ipairs(record.imports) do imports[index] = tostring(import) end
  if wants_cuda and plan.cuda_sources[1] then
    local folders = list.append({}, plan.include_dirs)
    for index, word in ipairs(plan.cuda_flags) do
      local folder = word == "-I" and plan.cuda_flags[index + 1] or word:match("^-I(.+)")
      folders[#folders + 1] = folder and require("kiln.util.path").absolute(folder, plan.root)
    end
    cuda = require("kiln.load.snapshot").take(plan.cuda_sources, folders).digest
  end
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
  if wants_cuda then plan.definitions = cuda_definitions(plan) end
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

---@param builder table
---@return kiln.Record
function M.load(builder)
  local started, spec = system.now(), builders.layer_of(builder, "load").original
  local plan = plans.resolve(builder)
  if not (plan.c_sources[1] or plan.cuda_sources[1] or plan.headers[1] or plan.imports[1] or plan.wrap) then
    error(("%s: there is nothing to load; give sources, c, cuda or headers"):format(plan.name), 0)
  end
  if in_progress[spec] then error(("%s: it imports itself"):format(plan.name), 0) end
  in_progress[spec] = true
  local _ <close> = setmetatable({ spec = spec }, leaves_progress)
  local imports = {}
  for index, import in ipairs(plan.imports) do imports[index] = M.load(import) end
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

---Drops a builder's cache entries, and forgets its module.
---@param builder table
function M.clear(builder)
  local spec, plan = builders.layer_of(builder, "clear").original, plans.resolve(builder)
  for _, variant in ipairs(loaded[spec] and loaded[spec].c and loaded[spec].c:variants() or {}) do
    if variant.ticket then require("kiln.c.background").cancel(variant.ticket) end
  end
  loaded[spec] = nil
  plan.cache:clear()
end

return M
