-- What a large header costs an engine's edits: a reload of a source that includes SDL.h, and a macro's first use.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local scratch <close> = bench.scratch()
local edits = 0

local function source(header)
  edits = edits + 1
  local lines = { header, "#include <math.h>\n#include <stdio.h>\n#include <stdlib.h>", "int score;" }
  for index = 1, 200 do lines[#lines + 1] = ("int step%d(int x) { return score += x + %d; }"):format(index, edits) end
  lines[#lines + 1] = "#define first_step() step1(1)"
  return table.concat(lines, "\n")
end

-- Returns a function that times one edit, and the module.
local function editor(name, header, packages)
  local path = bench.write(("%s/%s.c"):format(scratch.path, name), source(header))
  local m = kiln.load { sources = path, pkg_config = packages, cache_dir = scratch.path .. "/cache" }
  return function()
    bench.write(path, source(header))
    local start = kiln.now()
    assert(kiln.reload(m))
    m.step1(1)
    local seconds = kiln.now() - start
    assert(kiln.info(m).tier == "tcc")
    return seconds
  end, m
end

local with_sdl, game = editor("with", "#include <SDL.h>", { "sdl2" })
local ours, plain = bench.best(15, with_sdl, (editor("without", "", {})))
bench.at_most("reload of 200 lines that include SDL.h", ours, "without it", plain, 5)

local first_use = bench.best(5, function()
  with_sdl()
  local start = kiln.now()
  game.first_step()
  return kiln.now() - start
end)
bench.at_most("the first use of a macro after that", first_use, "the reload", ours)
