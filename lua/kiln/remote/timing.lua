-- Timing on another machine. The function that is timed goes over there, so no time includes the link.
local connections = require "kiln.remote.connection"
local core = require "kiln.core.tensor"
local evaluator = require "kiln.timing.evaluator"
local list = require "kiln.util.list"
local protocol = require "kiln.remote.protocol"
local sources = require "kiln.remote.sources"
local timings = require "kiln.timing.result"
local values = require "kiln.remote.values"

local M = {}

local expect, expect_time = protocol.expect, protocol.expect_time

---@param connection kiln.remote.Connection
---@param options table
---@param subject function
---@param ... any
---@return kiln.Timing
local function measure_on(connection, options, subject, ...)
  local job <close> = sources.pack(connection, { options = options, subject = subject }, "what is timed")
  local _ <close> = job.captures:in_step()
  local default = core.set_device("cpu") -- which is the only way to read it
  core.set_device(default)
  local far, results = connection:request("time", job, sources.far_name(connection, default), ...), {}
  expect(far, "table", "a timing")
  for index, seconds in ipairs(expect(far.results, "table", "a timing")) do results[index] = expect_time(seconds) end
  expect_time(results[1])
  return timings.new({
    results = results, number = expect(far.number, "integer", "a count"), simulated = far.simulated == true,
    device = expect(far.device, "string", "a device"), machine = connection.name,
    unoptimized = far.unoptimized and expect(far.unoptimized, "string", "a reason"),
  })
end

---As the evaluator's `measure`, on the machine where the work is done. For a Lua function its first call shows that.
---@param options table
---@param subject function
---@param ... any
---@return kiln.Timing
function M.measure(options, subject, ...)
  if options.here then return evaluator.measure(options, subject, ...) end
  local connection = values.owner(subject)
  if connection then return measure_on(connection, options, subject, ...) end
  local watched, requests = list.copy(options), connections.requests
  function watched.goes_on()
    connection = connections.requests ~= requests and connections.latest[1] or nil
    return not connection
  end
  return evaluator.measure(watched, subject, ...) or measure_on(assert(connection), options, subject, ...)
end

return M
