-- Times programs that print "name value" lines, in turn and at a given thread count.
local bench = require "support"

local M = {}

local THREAD_VARIABLES = { "KILN_NUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS", "OPENBLAS_NUM_THREADS" }

-- Runs the program, and lowers each entry of `least` to the value that it printed for that name.
function M.measure(least, threads, ...)
  local command = { "env" }
  for _, variable in ipairs(THREAD_VARIABLES) do command[#command + 1] = variable .. "=" .. threads end
  table.move({ ... }, 1, select("#", ...), #command + 1, command)
  for name, value in bench.run(command):gmatch("(%S+) (%S+)\n") do
    least[name] = math.min(least[name] or math.huge, tonumber(value))
  end
  return least
end

function M.heading(title, threads)
  return ("%s, %d thread%s"):format(title, threads, threads > 1 and "s" or "")
end

return M
