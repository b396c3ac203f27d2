-- Loads, calls, optimised code and start-up, each beside its baseline.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local scratch <close> = bench.scratch()
local here, there = bench.source_dir .. "/bench/core/", scratch.path .. "/"
bench.run({ "gcc", "-O2", here .. "bare.c", "-ltcc", "-o", there .. "bare" })
bench.run({ "gcc", "-O2", "-fno-plt", "-shared", "-fPIC", "-I/usr/include/lua5.4", here .. "by_hand.c", "-o", there
  .. "by_hand.so" })
for _, name in ipairs({ "loops", "world" }) do
  bench.run({ "gcc", "-O3", "-march=native", "-shared", "-fPIC", here .. name .. ".c", "-o", there .. name .. ".so" })
end

local ADD = "int add(int a, int b) { return a + b; }"
local HEADERS = "#include <math.h>\n#include <stdint.h>\n#include <stdlib.h>\n#include <string.h>\n"

-- Loads the source with default settings, `rounds` times under different names so that the cache never has it, and
-- prints the first time and the best. Leaving by _exit keeps its background builds from slowing the next measurement.
local LOADER = bench.write(there .. "load.lua", [[
  local kiln = require "kiln"
  local source, now, first, best = io.open(arg[2]):read("a"), kiln.now, nil, math.huge
  for round = 1, tonumber(arg[1]) do
    local spec = { c = source, defines = round > 1 and { ROUND = round } or nil, cache_dir = arg[3] }
    local start = now()
    local m = kiln.load(spec)
    assert(m.add(2, 3) == 5)
    local seconds = now() - start
    first, best = first or seconds, math.min(best, seconds)
    if arg[4] == "optimize" then assert(kiln.optimize(m)) else assert(kiln.info(m).origin == arg[4]) end
  end
  print(("%.9f %.9f"):format(first, best))
  io.stdout:flush()
  kiln.load({ headers = "unistd.h", compiler = "tcc" })._exit(0)
]])

-- A subject for bench.best: the program's first round (1) or its best (2).
local function timed_by(which, arguments)
  return function() return tonumber((select(which, bench.run(arguments):match("(%S+) (%S+)")))) end
end

local function time_loads(source)
  local path, other = bench.write(there .. "add.c", source), bench.write(there .. "other.c", source .. "int other;")
  local cold, warm = there .. "cold", there .. "warm"
  local function when_cold(which, rounds, earlier_source)
    return function()
      bench.run({ "rm", "-rf", cold })
      bench.run({ "mkdir", "-m", "700", cold })
      if earlier_source then bench.run({ bench.kiln, LOADER, 1, earlier_source, cold, "compiled" }) end
      return timed_by(which, { bench.kiln, LOADER, rounds, path, cold, "compiled" })()
    end
  end
  bench.run({ bench.kiln, LOADER, 1, path, warm, "optimize" })
  bench.run({ "sleep", "0.1" })
  local times = {}
  times.later, times.bare = bench.best(10, when_cold(2, 8), timed_by(2, { there .. "bare", 8, "tcc", path }))
  times.very_first, times.first, times.bare_first, times.cached = bench.best(40, when_cold(1, 1),
    when_cold(1, 1, other), timed_by(1, { there .. "bare", 1, "tcc", path }),
    timed_by(1, { bench.kiln, LOADER, 1, path, warm, "cache" }))
  times.gcc = bench.best(2, timed_by(2, { there .. "bare", 4, "cc", path }))
  return times
end

local function loads()
  local plain, headers = time_loads(ADD), time_loads(HEADERS .. ADD)
  bench.at_most("cold load and call, no headers", plain.later, "bare libtcc", plain.bare, 1.5)
  bench.faster("  the same", plain.later, "gcc -O3 and dlopen", plain.gcc, 25)
  bench.at_most("  as a process's first load", plain.very_first, "bare libtcc", plain.bare_first, 2)
  bench.faster("  the same", plain.very_first, "gcc -O3 and dlopen", plain.gcc, 25)
  bench.at_most("  from the cache, in a new process", plain.cached, "cold", plain.first, 1)
  bench.at_most("with four libc headers that another source has used", headers.later, "none", plain.later, 3)
  bench.faster("  the same", headers.later, "gcc -O3 and dlopen", headers.gcc, 30)
  bench.at_most("  as a process's first load", headers.first, "bare libtcc", headers.bare_first, 0.5)
  bench.at_most("  as the first to use them", headers.very_first, "bare libtcc", headers.bare_first, 2)
  bench.at_most("  from the cache, in a new process", headers.cached, "cold", headers.first, 1)
end

local FIRSTS = [[
  float firsts(const float *a, const float *b) { return a[0] + b[0]; }
  float guarded(const float *a, float *b) { return a[0] + b[0]; }
]]
local CALLS = 1000000

local function calling(f, a, b, count)
  count = count or CALLS
  return function()
    local start = kiln.now()
    for _ = 1, count do f(a, b) end
    return (kiln.now() - start) / count
  end
end

local function calls(title, spec)
  local by_hand = package.loadlib(there .. "by_hand.so", "luaopen_by_hand")()
  spec.c, spec.cache_dir = ADD .. FIRSTS, there .. "calls"
  local m, x, array = kiln.load(spec), kiln.ones({ 4 }), by_hand.new_array()
  local add, checked, plain, tensors, arrays = bench.best(25, calling(m.add, 2, 3), calling(by_hand.add_checked, 2, 3),
    calling(by_hand.add_plain, 2, 3), calling(m.firsts, x, x), calling(by_hand.two_arrays, array, array))
  bench.at_most("add(int, int), " .. title, add, "by hand with the same checks", checked, 1.1)
  bench.at_most("  the same", add, "by hand with luaL_checkinteger", plain, 1.4)
  bench.faster("two tensors, " .. title, tensors, "by hand with luaL_checkudata", arrays, 1)
  local run = calling(m.firsts, x, x)
  -- A difference this small shows only in rounds that are short enough to be undisturbed.
  local guarded, unguarded = bench.best(3000, calling(m.guarded, x, x, 3000), calling(m.firsts, x, x, 3000))
  local cost = (guarded - unguarded) * 1e9
  bench.row("  the guards of a writable one", ("%.1f ns more"):format(cost), "at most 3 ns", cost <= 3)
  collectgarbage("stop")
  local before = collectgarbage("count")
  run()
  local bytes = (collectgarbage("count") - before) * 1024 // CALLS
  collectgarbage("restart")
  bench.row("  allocated by each call", ("%d bytes"):format(bytes), "none", bytes == 0)
end

local function loops()
  local m = kiln.load { sources = here .. "loops.c", cache_dir = there .. "loops" }
  local ahead = kiln.load { objects = there .. "loops.so", compiler = "tcc", headers = bench.write(there .. "loops.h",
    "void saxpy(float a, const float *x, float *y, int n, int repeats); int mandelbrot(int size);") }
  assert(kiln.optimize(m))
  local x, y = kiln.ones({ 2048 }), kiln.zeros({ 2048 })
  for _, case in ipairs({ { "saxpy", 1e-6, x, y, 2048, 20000 }, { "mandelbrot", 300 } }) do
    local function run(module) return function() module[case[1]](table.unpack(case, 2)) end end
    local ours, theirs = bench.best(40, run(m), run(ahead))
    bench.at_most(case[1] .. " after the switch", ours, "built ahead of time", theirs, 1.05)
  end
end

local function state()
  local m = kiln.load { sources = here .. "world.c", cache_dir = there .. "world" }
  local ahead = kiln.load { objects = there .. "world.so", compiler = "tcc",
    headers = bench.write(there .. "world.h", "void simulate(int steps); extern long bounces;") }
  assert(kiln.info(m).tier == "tcc")
  m.simulate(100)
  ahead.simulate(100)
  assert(kiln.optimize(m) and m.bounces == ahead.bounces)
  local ours, theirs = bench.best(40, function() m.simulate(10000) end, function() ahead.simulate(10000) end)
  bench.at_most("a module with state after the switch", ours, "built ahead of time", theirs, 1.05)
end

local function start_up()
  local spawn = kiln.load { compiler = "tcc", c = [[
    #include <spawn.h>
    #include <sys/wait.h>
    extern char **environ;
    int run(const char **arguments) {
      int child, status = 1;
      if (!posix_spawnp(&child, arguments[0], 0, 0, (char **)arguments, environ)) waitpid(child, &status, 0);
      return status;
    }
  ]] }
  local function starting(program) return function() assert(spawn.run({ program, "-e", "" }) == 0) end end
  local ours, lua = bench.best(300, starting(bench.kiln), starting(bench.run({ "which", "lua5.4" }):match("[^\n]+")))
  bench.at_most('kiln -e ""', ours, "lua5.4", lua, 1.2)
  local kilobytes = bench.run({ bench.kiln, "-e",
    'print(io.open("/proc/self/status"):read("a"):match("VmHWM:%s*(%d+)"))' })
  bench.row("  resident", ("%.1f MB"):format(kilobytes / 1024), "under 6 MB", kilobytes / 1024 < 6)
end

loads()
calls("on TinyCC", { compiler = "tcc" })
calls("optimised", { compiler = "cc" })
calls("check = true", { compiler = "cc", check = true })
loops()
state()
start_up()
