-- Building without waiting. A build that needs the system compiler or NVRTC hands that step to a worker and gives up;
-- when the worker is done, the whole build is tried again and finds the result here.
local background = require "kiln.build.background"
local caches = require "kiln.build.cache"
local list = require "kiln.util.list"
local requests = require "kiln.c.request"
local serial = require "kiln.core.serial"
local tiers = require "kiln.c.tiers"

local M = {}

---What a build raises when it must be tried again later.
M.PENDING = setmetatable({}, { __tostring = function() return "a compiler is still at work" end })

---@class kiln.Deferral
---@field jobs table<string, { ticket: kiln.Ticket?, result: table?, problem: string? }> by cache key
---@field wanted table<string, true> the keys that the latest attempt asked for
---@field artifacts table<string, table> CUDA's, by cache key
---@field on_done function
local Deferral = {}
Deferral.__index = Deferral

---@param on_done function called when an attempt is worth making again
---@return kiln.Deferral
function M.new(on_done)
  return setmetatable({ jobs = {}, wanted = {}, artifacts = {}, on_done = on_done }, Deferral)
end

---Raises the job's error, or PENDING until it has a result.
---@param key string
---@param make_request fun(): table
---@return table
function Deferral:result_of(key, make_request)
  local job = self.jobs[key]
  self.wanted[key] = true
  if not job then
    job = {}
    job.ticket, job.problem = background.submit("kiln.reload.deferred", make_request(), function(result, problem)
      job.ticket, job.result, job.problem = nil, result, problem
      self.on_done()
    end, { delay = 0 })
    self.jobs[key] = job
  end
  return job.result or error(job.problem or M.PENDING, 0)
end

---Stands in for kiln.c.tiers.first_code.
---@param variant kiln.Variant
---@return kiln.Code
function Deferral:first_code(variant)
  local request = variant.request
  if variant.compiler == "tcc" or not request.compiler or require("kiln.core.system").prebuilt_only then
    return tiers.first_code(variant)
  end
  if not self.jobs[request.key] then
    local artifact = requests.cache(request):get(request.key)
    if artifact then return tiers.open(artifact, "cache", variant) end
    if variant.compiler == "auto" then
      local ok, code = pcall(tiers.try_tinycc, variant)
      if ok and code then return code end
    end
  end
  return tiers.open(self:result_of(request.key, function() return { c = request } end), "compiled", variant)
end

---The CUDA units as plain data, each with what to compile: its base, then the instances that were in use.
---@param plan kiln.Plan
---@param record kiln.Record
---@return table
local function cuda_request(plan, record)
  local artifacts, used = require "kiln.cuda.artifact", {}
  for index, unit in ipairs(record.cuda and record.cuda.units or {}) do
    used[unit.path] = record.cuda.programs[index].images
  end
  local units, device = artifacts.units(plan), require("kiln.cuda.part").device_architecture()
  for _, unit in ipairs(units --[[@as table[] ]]) do
    unit.cache, unit.log, unit.requests = nil, nil, { { device = device, dtype = artifacts.first_dtype(unit) } }
    for _, image in pairs(used[unit.path] or {}) do table.insert(unit.requests, image.request) end
  end
  return { units = units, cache_folder = plan.cache.folder, cache_owner = plan.cache.owner }
end

---Makes a plan's builds give up rather than wait, until `M.restore`.
---@param plan kiln.Plan
---@param record kiln.Record what it is to replace
function Deferral:apply(plan, record)
  function plan.first_code(variant)
    return self:first_code(variant)
  end
  local cache = plan.cache --[[@as table]]
  function cache.fetch(_, key)
    local cached = not self.artifacts[key] and cache:get(key)
    if cached then return cached, "cache" end
    if not self.artifacts[key] then
      local found = self:result_of(key, function() return cuda_request(plan, record) end)
      for other, artifact in pairs(found) do self.artifacts[other] = artifact end
    end
    return self.artifacts[key] or error(("%s: a source changed during its build"):format(plan.name), 0), "compiled"
  end
end

---@param plan kiln.Plan
function M.restore(plan)
  plan.first_code = nil
  rawset(plan.cache, "fetch", nil)
end

---Ends an attempt: cancels the jobs that it had no use for.
---@param keep_wanted boolean
function Deferral:prune(keep_wanted)
  for key, job in pairs(self.jobs) do
    if not (keep_wanted and self.wanted[key]) then
      if job.ticket then background.cancel(job.ticket) end
      self.jobs[key] = nil
    end
  end
  self.wanted = {}
end

local function ignore() end

---@param request table
---@return table<string, table> artifacts by cache key
local function compile_cuda(request)
  local artifacts, found = require "kiln.cuda.artifact", {}
  local cache = caches.open(request.cache_folder, request.cache_owner)
  local recorder = setmetatable(list.copy(cache), getmetatable(cache))
  function recorder.fetch(_, key, ...)
    local artifact, origin = cache:fetch(key, ...)
    found[key] = artifact
    return artifact, origin
  end
  for _, unit in ipairs(request.units) do
    unit.cache, unit.log = recorder, ignore
    artifacts.fetch(unit, unit.requests[1])
    for index = 2, #unit.requests do pcall(artifacts.fetch, unit, unit.requests[index]) end -- it may have gone
  end
  return found
end

---Runs on a worker.
---@param bytes string
---@return string
function M.run_job(bytes)
  require("kiln.core.system").lower_priority()
  local request = serial.decode(bytes)
  return serial.encode(request.c and require("kiln.c.system").fetch(request.c, ignore) or compile_cuda(request))
end

return M
