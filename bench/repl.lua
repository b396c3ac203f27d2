-- The command's start-up, the REPL's first prompt, and C blocks late in a long session.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local open_terminal = dofile(bench.source_dir .. "/tests/repl/terminal.lua")
local lua = bench.run({ "which", "lua5.4" }):match("[^\n]+")
local scratch <close> = bench.scratch()
local BLOCKS, SESSIONS = 200, 5

local libc = kiln.load { headers = "stdlib.h", compiler = "tcc" }
libc.setenv("TERM", "xterm", 1)
libc.setenv("KILN_HISTORY", bench.write(scratch.path .. "/history", ""), 1)

local function time_to_end(arguments)
  return function()
    local terminal <close> = open_terminal(arguments)
    terminal:wait()
  end
end

local function time_to_prompt(program)
  return function()
    local start = kiln.now()
    local terminal <close> = open_terminal({ program })
    terminal:expect("> $")
    return kiln.now() - start
  end
end

local bare, empty, bare_prompt, prompt = bench.best(100,
  time_to_end({ lua, "-e", "" }), time_to_end({ bench.kiln, "-e", "" }), time_to_prompt(lua),
    time_to_prompt(bench.kiln))
bench.at_most('kiln -e ""', empty, "lua5.4", bare, 2)
bench.at_most("the first prompt", prompt, 'lua5.4 -e ""', bare, 3)
bench.at_most("the first prompt", prompt, "lua5.4's", bare_prompt)

local status = bench.run({ bench.kiln, "-e", 'io.write(io.open("/proc/self/status"):read("a"))' })
local megabytes = tonumber(status:match("VmHWM:%s*(%d+)") or status:match("VmRSS:%s*(%d+)")) / 1024
bench.row('kiln -e "", memory', ("%.1f MB"):format(megabytes), "under 6 MB", megabytes < 6)

-- Each block calls the one before it. Its time runs from typing it to the answer of its first call.
local best = {}
for session = 1, SESSIONS do
  libc.setenv("KILN_CACHE_DIR", scratch.path .. "/cache" .. session, 1)
  local terminal <close> = open_terminal({ bench.kiln })
  terminal:expect("> $")
  for block = 1, BLOCKS do
    local start, earlier = kiln.now(), block > 1 and ("f%d(x)"):format(block - 1) or "x"
    terminal:enter((".c int f%d(int x) { return %s + 1; }"):format(block, earlier))
    assert(terminal:enter(("f%d(0)"):format(block)) == block .. "\n")
    best[block] = math.min(best[block] or math.huge, kiln.now() - start)
  end
  terminal:type("\4")
  terminal:wait()
end
bench.at_most("the 200th C block", best[BLOCKS], "the first", best[1], 3)
bench.at_most("the 200th C block", best[BLOCKS], "the second", best[2])
