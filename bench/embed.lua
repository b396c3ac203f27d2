-- Hot reload, idle polls and calls through stable pointers, as a C host sees them.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"

local FRAME = 1 / 60

local scratch <close> = bench.scratch()
local program, times = scratch.path .. "/host", {}
bench.run({ "gcc", "-O2", "-I" .. bench.source_dir .. "/src/include", bench.source_dir .. "/bench/embed/host.c",
  "-L" .. bench.build_dir, "-Wl,-rpath," .. bench.build_dir, "-lkiln", "-llua5.4", "-o", program })
for name, seconds in bench.run({ program, scratch.path }):gmatch("(%a+) (%S+)") do times[name] = tonumber(seconds) end

bench.faster("reload a 200-line op", times.reload, "gcc -O3 and dlopen", times.gcc, 15)
bench.at_most("reload a 200-line op", times.reload, "a 60 Hz frame", FRAME, 0.5)
bench.at_most("idle poll of 100 modules", times.poll, "one stat", times.stat, 5)
bench.at_most("call through kiln_function", times.pointer, "an indirect call", times.indirect, 2)
bench.at_most("longest frame across 5 tier switches", times.switch, "a 60 Hz frame", FRAME, 1)
