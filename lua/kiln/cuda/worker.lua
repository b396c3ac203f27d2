-- Runs NVRTC on a worker thread, for a reload that must not wait. One job builds all of a part's sources, and the
-- dtypes and template instances that its older self had in use.
local artifacts = require "kiln.cuda.artifact"
local caches = require "kiln.build.cache"
local list = require "kiln.util.list"
local nvrtc = require "kiln.build.cuda_toolkit"
local serial = require "kiln.core.serial"
local system = require "kiln.core.system"

local M = {}

---The part's units as plain data, each with what to compile.
---@param part kiln.cuda.Part
---@param older kiln.cuda.Part?
---@return table
local function job_for(part, older)
  local used, units, cache = {}, {}, part.record.plan.cache
  for index, unit in ipairs(older and older.units or {}) do used[unit.path] = assert(older).programs[index].images end
  for index, unit in ipairs(part.units) do
    local plain, program = list.copy(unit) --[[@as table]], part.programs[index]
    plain.cache, plain.log, plain.requests = nil, nil, { { device = program.device, dtype = program.dtype } }
    for _, image in pairs(used[unit.path] or {}) do table.insert(plain.requests, image.request) end
    units[index] = plain
  end
  return { units = units, cache_folder = cache.folder, cache_owner = cache.owner, machine = nvrtc.fitted }
end

---A way to get the part's artifacts that gives up rather than compile.
---@param deferral kiln.Deferral
---@param part kiln.cuda.Part
---@param older kiln.cuda.Part?
---@return kiln.cuda.Obtain
function M.without_waiting(deferral, part, older)
  local built, plan = deferral.artifacts, part.record.plan
  return function(key)
    local cached = not built[key] and plan.cache:get(key)
    if cached then return cached, "cache" end
    if not built[key] then
      local found = deferral:result_of(key, "kiln.cuda.worker", function() return job_for(part, older) end)
      for other, artifact in pairs(found) do built[other] = artifact end
    end
    return built[key] or error(("%s: a source changed during its build"):format(plan.name), 0), "compiled"
  end
end

local function ignore() end

---Runs on a worker.
---@param bytes string
---@return string artifacts by cache key
function M.run_job(bytes)
  system.lower_priority()
  local job, found = serial.decode(bytes), {}
  nvrtc.fit(job.machine)
  local function obtain(key, fetch)
    local artifact, origin = fetch()
    found[key] = artifact
    return artifact, origin
  end
  for _, unit in ipairs(job.units) do
    unit.cache, unit.log = caches.open(job.cache_folder, job.cache_owner), ignore
    artifacts.fetch(unit, unit.requests[1], obtain)
    for index = 2, #unit.requests do pcall(artifacts.fetch, unit, unit.requests[index], obtain) end -- it may have gone
  end
  return serial.encode(found)
end

return M
