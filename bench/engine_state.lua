-- A reload that keeps state, beside the system compiler building the same file.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local kiln = require "kiln"
local bench = require "support"

local FRAME = 1 / 60
local VARIABLES = {
  "int v@ = @;", "static float v@ = @;", "static double v@ = 0.5;", "static long v@;",
}
local STEP = [[
float step@(struct body *bodies, int count, float dt) {
  static int calls; calls++;
  for (int i = 0; i < count; i++) { bodies[i].x += bodies[i].vx * dt * v@; world[i & 63].y += sqrtf(dt) * EDIT; }
  return v@ += %s + calls;
}
]]

-- 200 lines, with 80 variables outside its functions and 20 inside.
local function source(edit)
  local lines = { "#include <math.h>\n#define EDIT " .. edit .. "\n", ("\n"):rep(17),
    "struct body { float x, y, vx, vy; const char *name; };\nstatic struct body world[64];\n" }
  for number = 1, 79 do lines[#lines + 1] = VARIABLES[number % 4 + 1]:gsub("@", number) .. "\n" end
  for number = 1, 20 do
    local others = ("++v%d + ++v%d + ++v%d"):format(number + 20, number + 40, math.min(number + 60, 79))
    lines[#lines + 1] = STEP:format(others):gsub("@", number)
  end
  return table.concat(lines)
end

local scratch <close> = bench.scratch()
local path, edits = scratch.path .. "/op.c", 0
bench.write(path, source(edits))
local m = kiln.load { sources = { path }, cache_dir = scratch.path .. "/cache" }
for number = 1, 20 do assert(m["step" .. number]) end
m.v4 = 1234

local function reload()
  assert(kiln.optimize(m)) -- so that no background build shares the processor
  edits = edits + 1
  bench.write(path, source(edits))
  local start = kiln.now()
  assert(kiln.reload(m))
  local seconds = kiln.now() - start
  assert(m.v4 == 1234 and kiln.optimize(m))
  return seconds
end

local first = reload()
local ours, theirs = bench.best(9, reload, function()
  bench.run({ "gcc", "-O3", "-shared", "-fPIC", path, "-o", scratch.path .. "/op.so" })
end)
bench.at_most("first reload of 200 lines with 100 variables", first, "a 60 Hz frame", FRAME, 1)
bench.at_most("later ones", ours, "a 60 Hz frame", FRAME, 1)
bench.faster("later ones", ours, "gcc -O3", theirs, 15)
