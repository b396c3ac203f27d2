-- What the benchmarks of scripts/test-gpu share. On the simulator they rehearse: sizes are small, every row says
-- that it is simulated, and no target applies.
local bench = require "support"
local kiln = require "kiln"

local M = { device = kiln.cuda.devices()[1] }

M.is_real = M.device and not M.device.simulated
M.ROUNDS = M.is_real and 7 or 1

-- Whether the command line's filter lets a row through.
function M.wanted(name)
  return name:find(arg[1] or "", 1, true) ~= nil
end

function M.title(name)
  return M.is_real and name or "SIMULATED " .. name
end

function M.target(value)
  return M.is_real and value or nil
end

-- The best time of one call, among rounds of `calls` that end when the device has finished. A first call is not timed.
function M.time(calls, work)
  work()
  kiln.cuda.synchronize()
  return bench.best(M.ROUNDS, function()
    for _ = 1, calls do work() end
    kiln.cuda.synchronize()
  end) / calls
end

-- Runs a script of bench/peers, and returns what follows the first word of each line that it printed, by that word.
-- Returns nothing if it failed.
function M.peer(script, ...)
  local ran, output = pcall(bench.run, { bench.python, bench.source_dir .. "/bench/peers/" .. script, ... })
  if not ran then return nil end
  local answers = {}
  for name, answer in output:gmatch("(%S+) ([^\n]+)") do answers[name] = answer end
  return answers
end

return M
