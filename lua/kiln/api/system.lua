-- Public: the clock, the threads and the version.
local system = require "kiln.core.system"

---@class kiln
local M = {}

---Kiln's version, such as "0.1.0".
---@type string
M.version = ("%d.%d.%d"):format(system.version // 10000, system.version // 100 % 100, system.version % 100)

---A monotonic clock, in seconds.
---@type fun(): number
M.now = system.now

---How many threads `kiln_parallel_for` uses: `KILN_NUM_THREADS`, else the CPUs that the process may run on.
---@return integer
function M.num_threads()
  return system.threads
end

return M
