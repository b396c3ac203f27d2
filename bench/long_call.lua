-- A script's one call on a cold cache, from its load to its answer, beside each compiler alone.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local scratch <close> = bench.scratch()
local there = scratch.path .. "/"

local SOURCE = arg[0]:gsub("%.lua$", "/programs.c")
bench.write(there .. "programs.c", assert(io.open(SOURCE)):read("a"))
bench.write(there .. "run.h", "void run(float *a, float *b, float *c, int n);")

local SIZES = {
  { "matmul", 8, 64, 200, 300, 400, 768, 1600 }, { "mandelbrot", 16, 200, 500, 1000, 2000 },
  { "queens", 6, 11, 13, 14 }, { "relaxation", 16, 64, 128, 400 },
}

-- Leaving by _exit keeps a background build from slowing the next measurement.
local SCRIPT = bench.write(there .. "call.lua", [[
  local kiln = require "kiln"
  local macro, n, compiler, library = arg[1], tonumber(arg[2]), arg[3], arg[4]
  local a, c = kiln.ones { n, n }, kiln.zeros { n, n }
  local spec = library and { headers = "run.h", objects = library } or { sources = "programs.c" }
  spec.compiler, spec.cache_dir, spec.defines = compiler, "cache", { [macro] = true }
  local start = kiln.now()
  kiln.load(spec).run(a, a, c, n)
  io.write(kiln.now() - start):flush()
  assert(c:sum():item() > 0)
  kiln.load({ headers = "unistd.h", compiler = "tcc" })._exit(0)
]])

local function run(...)
  bench.run({ "rm", "-rf", there .. "cache" })
  return tonumber(bench.run({ bench.kiln, SCRIPT, ... }))
end

for _, sizes in ipairs(SIZES) do
  local name, macro, library = sizes[1], sizes[1]:upper(), there .. "programs.so"
  for place = 2, #sizes do
    local n = sizes[place]
    local function gcc_alone()
      local start = kiln.now()
      bench.run({ "gcc", "-O3", "-march=native", "-shared", "-fPIC", "-D" .. macro, SOURCE, "-o", library })
      return kiln.now() - start + run(macro, n, "tcc", library)
    end
    local ours, tinycc, gcc = bench.best(place == #sizes and 1 or 3, function() return run(macro, n, "auto") end,
      function() return run(macro, n, "tcc") end, gcc_alone)
    bench.at_most(("%s of %d"):format(name, n), ours, tinycc < gcc and "TinyCC" or "gcc", math.min(tinycc, gcc), 1.5)
  end
end
