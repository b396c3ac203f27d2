-- kiln bench/soak.lua [SECONDS [TEXT]]: rounds of tests/stress/workload.lua, for a minute unless told, or only of its
-- activities whose names contain TEXT. Nothing that the process holds may grow: the status is 1 if the last third's
-- peak passes the first half's by more than the allowance.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local SAMPLES = 30
local FIGURES = {
  { "resident", "KiB", 4096 }, { "heap", "KiB", 1024 }, { "lua", "KiB", 64 }, { "mappings", "", 8 },
  { "descriptors", "", 0 }, { "threads", "", 0 }, { "children", "", 0 }, { "litter", "", 0 },
}

local seconds = assert(tonumber(arg[1] or 60), "usage: kiln bench/soak.lua [SECONDS [TEXT]]")
package.path = ("%s/tests/?.lua;%s/tests/?/init.lua"):format(bench.source_dir, bench.source_dir)
package.loaded.support = nil
local system = require "stress.system"
local census = require "stress.census"
system.native.set_variable("KILN_CUDA", "sim")
system.native.set_variable("KILN_CACHE_MB", "2") -- so that the cache fills, and old entries have to go

local scratch <close> = bench.scratch()
local place <close> = system.workplace(scratch.path)
-- To catch stale pointers, the simulator remembers its last 16,384 allocations, and Kiln its last eight blocks of
-- callbacks. Filling those first keeps them from looking like growth.
local call = kiln.load { c = "void call(void (*f)(void)) { f(); }", compiler = "tcc" }.call
for _ = 1, 50000 do call(function() end) end
kiln.load { cuda = "void churn() { for (int i = 0; i < 20000; i++) { void *p; cudaMalloc(&p, 1); cudaFree(p); } }" }
  .churn()
local round = require("stress.workload").new(place.sources, arg[2])
local started, rounds, early, late = kiln.now(), 0, {}, {}
for sample = 1, SAMPLES do
  repeat
    round()
    rounds = rounds + 1
  until kiln.now() - started >= seconds * sample / SAMPLES
  local figures, peaks = census(place), sample <= SAMPLES / 2 and early or sample > SAMPLES * 2 / 3 and late or {}
  local line = ("%4.0f s, %4d rounds:"):format(kiln.now() - started, rounds)
  for _, figure in ipairs(FIGURES) do
    local name = figure[1]
    peaks[name], line = math.max(peaks[name] or 0, figures[name]), ("%s %s %d"):format(line, name, figures[name])
  end
  io.stdout:write(line, "\n"):flush()
end

local is_flat = true
for _, figure in ipairs(FIGURES) do
  local name, unit, allowance = table.unpack(figure)
  local met = late[name] <= early[name] + allowance
  bench.row(name, ("%d, then %d %s"):format(early[name], late[name], unit), "grows by at most " .. allowance, met)
  is_flat = is_flat and met
end
assert(is_flat, "something grew")
