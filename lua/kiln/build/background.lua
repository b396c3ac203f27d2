-- Builds that run beside the script. Their results are collected on the host's own thread, at the next call of a
-- bound function.
local serial = require "kiln.core.serial"
local workers = require "kiln.core.jobs"

local M = {}

---A job that someone waits for. Dropping it gives up the result, though the job may still fill the cache.
---@class kiln.Job
---@field id integer? nil once it is over
---@field on_done fun(value: any, problem: string?)

---@type table<integer, kiln.Job>
local jobs = setmetatable({}, { __mode = "v" })

local job_metatable = {
  __gc = function(job)
    if job.id then workers.abandon(job.id) end
  end,
}

---@class kiln.JobOptions
---@field is_lasting boolean? it is worth finishing after the command exits
---@field delay integer? nanoseconds before it may start
---@field interrupts_call boolean? as it ends, running first-tier code calls kiln.c.long_calls

---@param module string a private module whose run_job takes and returns kiln.core.serial bytes
---@param request table
---@param on_done fun(value: any, problem: string?)
---@param options kiln.JobOptions
---@return kiln.Job?
---@return string? problem
function M.submit(module, request, on_done, options)
  local bytes = serial.encode(request)
  local id, problem = workers.submit(module, bytes, options.is_lasting, options.delay, options.interrupts_call)
  if not id then return nil, problem end
  jobs[id] = setmetatable({ id = id, on_done = on_done }, job_metatable)
  return jobs[id]
end

---@param job kiln.Job
---@param only_if_queued boolean?
---@return boolean is_over false when it is already running or done, and was left so
function M.cancel(job, only_if_queued)
  if job.id and workers.cancel(job.id, only_if_queued) then job.id = nil end
  return job.id == nil
end

---Hands each finished job's result to whoever waits for it.
---@param only integer? the id of the one job to look for
function M.collect(only)
  for id, succeeded, reply in workers.take, only do
    local job = jobs[id]
    if job and job.id then
      job.id, jobs[id] = nil, nil
      if succeeded then job.on_done(serial.decode(reply)) else job.on_done(nil, reply) end
    end
  end
end

return M
