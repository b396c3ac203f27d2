-- A remote machine through a pipe, beside what the pipe itself costs: the same pipes to `cat`, driven from C.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local CALLS, CALL_ROUNDS = 100, 300 -- short rounds, so that the best of each side is one that nothing disturbed
local BYTES, ROUNDS = 64 << 20, 9

local bare = kiln.load { compiler = "cc", sources = "remote/bare.c" }
local box <close> = kiln.remote { command = { bench.kiln, "serve" } }
local m = box:load { compiler = "cc", c = "int add(int a, int b) { return a + b; }" }

local add = m.add
local ours, theirs = bench.best(CALL_ROUNDS, function()
  for _ = 1, CALLS do add(1, 2) end
end, function() return bare.round_trips(CALLS) end)
bench.at_most("a remote call", ours / CALLS, "a bare round trip", theirs / CALLS, 3)

-- The most memory that a process has held, in bytes.
local function peak()
  local status <close> = assert(io.open("/proc/self/status"))
  return 1024 * tonumber(status:read("a"):match("VmHWM:%s*(%d+)"))
end

local here, there = kiln.ones(BYTES, "uint8"), kiln.ones(BYTES, "uint8", box:device())
local near_peak, far_peak = peak(), box:run(peak)
here:copy(there:copy(here))
local extra = math.max(peak() - near_peak, box:run(peak) - far_peak)
bench.row("memory that moving 64 MiB adds on either side", ("%.1f MiB"):format(extra / (1 << 20)), "no whole copy",
  extra < BYTES // 2)

local up, cat_up, down, cat_down = bench.best(ROUNDS,
  function() there:copy(here) end, function() return bare.pour(here, BYTES) end,
  function() here:copy(there) end, function() return bare.draw(here, BYTES) end)
for _, row in ipairs { { "64 MiB there", up, cat_up }, { "64 MiB home", down, cat_down } } do
  local ratio = row[3] / row[2]
  local figures = ("%.2f GB/s, cat %.2f GB/s: %.0f%%"):format(BYTES / row[2] / 1e9, BYTES / row[3] / 1e9, 100 * ratio)
  bench.row(row[1], figures, "at least 70%", ratio >= 0.7)
end
