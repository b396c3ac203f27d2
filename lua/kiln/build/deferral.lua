-- Building without waiting. A build that needs the system compiler or NVRTC hands that step to a worker and gives up;
-- when the worker is done, the whole build is tried again and finds the result here.
local background = require "kiln.build.background"

local M = {}

---@class kiln.Deferral
---@field steps table<string, { job: kiln.Job?, result: table?, problem: string? }> by cache key
---@field wanted table<string, true> the keys that the latest attempt asked for
---@field artifacts table<string, table> what workers have built beside their results, by cache key
---@field on_done function
local Deferral = {}
Deferral.__index = Deferral

---What a build raises when it must be tried again later.
Deferral.PENDING = setmetatable({}, { __tostring = function() return "a compiler is still at work" end })

---@param on_done function called when an attempt is worth making again
---@return kiln.Deferral
function M.new(on_done)
  return setmetatable({ steps = {}, wanted = {}, artifacts = {}, on_done = on_done }, Deferral)
end

---@param key string
---@return boolean
function Deferral:has_begun(key)
  return self.steps[key] ~= nil
end

---Raises the step's error, or PENDING until it has a result.
---@param key string
---@param worker string the module that does it, as kiln.build.background takes one
---@param make_request fun(): table
---@return table
function Deferral:result_of(key, worker, make_request)
  local step = self.steps[key]
  self.wanted[key] = true
  if not step then
    step = {}
    step.job, step.problem = background.submit(worker, make_request(), function(result, problem)
      step.job, step.result, step.problem = nil, result, problem
      self.on_done()
    end, { delay = 0 })
    self.steps[key] = step
  end
  return step.result or error(step.problem or self.PENDING, 0)
end

---Ends an attempt: cancels the steps that it had no use for.
---@param keep_wanted boolean
function Deferral:prune(keep_wanted)
  for key, step in pairs(self.steps) do
    if not (keep_wanted and self.wanted[key]) then
      if step.job then background.cancel(step.job) end
      self.steps[key] = nil
    end
  end
  self.wanted = {}
end

return M
