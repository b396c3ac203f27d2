-- Builds that run beside the script. Their results are collected on the host's own thread, at the next call of a
-- bound function, so code never changes under anyone.
local jobs = require "kiln.core.jobs"
local serial = require "kiln.core.serial"

local M = {}

---A job that someone waits for. Dropping it gives up the result, though the job may still fill the cache.
---@class kiln.Ticket
---@field id integer? nil once it is over
---@field on_done fun(value: any, problem: string?)

---@type table<integer, kiln.Ticket>
local tickets = setmetatable({}, { __mode = "v" })

local ticket_metatable = {
  __gc = function(ticket)
    if ticket.id then jobs.abandon(ticket.id) end
  end,
}

---@param module string a private module whose run_job takes and returns kiln.core.serial bytes
---@param request table
---@param on_done fun(value: any, problem: string?)
---@param options { is_lasting: boolean?, delay: integer? } a lasting job is worth finishing after the command exits
---@return kiln.Ticket?
---@return string? problem
function M.submit(module, request, on_done, options)
  local id, problem = jobs.submit(module, serial.encode(request), options.is_lasting, options.delay)
  if not id then return nil, problem end
  tickets[id] = setmetatable({ id = id, on_done = on_done }, ticket_metatable)
  return tickets[id]
end

---@param ticket kiln.Ticket
---@param only_if_queued boolean?
---@return boolean is_over false when it is already running or done, and was left so
function M.cancel(ticket, only_if_queued)
  if ticket.id and jobs.cancel(ticket.id, only_if_queued) then ticket.id = nil end
  return ticket.id == nil
end

---Hands each finished job's result to whoever waits for it.
function M.collect()
  for id, succeeded, reply in jobs.take do
    local ticket = tickets[id]
    if ticket and ticket.id then
      ticket.id, tickets[id] = nil, nil
      if succeeded then ticket.on_done(serial.decode(reply)) else ticket.on_done(nil, reply) end
    end
  end
end

return M
