-- When a load is known to need both halves, a worker builds the host's while NVRTC compiles the device's. The load then
-- finds the result in the cache, or waits there for it. Whatever goes wrong here goes wrong again in the load.
local background = require "kiln.build.background"
local c_parts = require "kiln.c.part"
local list = require "kiln.util.list"
local needs = require "kiln.launchers.needs"
local requests = require "kiln.c.request"
local sources = require "kiln.launchers.sources"

local M = {}

local function ignore() end

---The plan that the load will build the host halves from, if it will.
---@param record kiln.Record
---@param device kiln.cuda.Part
---@return kiln.Plan?
local function coming_plan(record, device)
  local own_c, units, architecture = record:part("C"), assert(device.units), device.programs[1].device
  if own_c and needs.is_needed(record.plan, own_c.request.snapshot, units, needs.outlines(units)) then
    local plan = list.copy(record.plan)
    sources.add_to(plan, units, architecture)
    return plan
  end
  return record.plan.is_program and not own_c and (sources.own_plan(record.plan, units, architecture)) or nil
end

---@param record kiln.Record
---@param device kiln.cuda.Part
---@return kiln.Job? job which must be kept
function M.begin(record, device)
  local plan = not record.plan.cache.problem and coming_plan(record, device)
  if not plan then return nil end
  local code = c_parts.read({ plan = plan } --[[@as any]])
  local request = requests.derive(code:request_for(code.default_dtype), { is_urgent = true, blocks_load = true })
  return (background.submit("kiln.c.system.worker", request, ignore, { delay = 0 }))
end

return M
