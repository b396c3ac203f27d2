-- kiln victim.lua KIND NUMBER FOLDER: builds code that depends on the number, and fails unless it gives the right
-- answer. Sources that must be files go in the folder.
local kiln = require "kiln"

local kind, n, folder = arg[1], math.tointeger(tonumber(arg[2])), arg[3]

local function load_c(compiler, functions, extra)
  local lines = { "#include <math.h>", "#include <stdio.h>", extra }
  for index = 1, functions do
    lines[#lines + 1] = ("int f%d(int x) { return sqrt(x) + %d + %d; }"):format(index, index, n)
  end
  local m = kiln.load { name = "victim", c = table.concat(lines, "\n"), compiler = compiler }
  local function check() assert(m.f1(9) == n + 4 and m["f" .. functions](16) == n + functions + 4) end
  check()
  return m, check
end

local kinds = {}

function kinds.tcc()
  load_c("tcc", 2000)
end

function kinds.cc()
  load_c("cc", 20)
end

function kinds.background()
  local m, check = load_c("auto", 20)
  assert(kiln.optimize(m))
  check()
end

-- It exits at once, and leaves the optimised build to a detached process.
function kinds.detached()
  load_c("auto", 20)
end

-- The large array makes an entry that takes a while to write.
function kinds.publishing()
  assert(load_c("cc", 1, "const char table[4 << 20] = {1, [(4 << 20) - 1] = 2};").table[(4 << 20) - 1] == 2)
end

function kinds.nvrtc()
  local m = kiln.load { name = "victim", cuda = ("__global__ void put(int *x) { x[threadIdx.x] = %d; }"):format(n) }
  local x = kiln.zeros(2, "int32", "cuda")
  m.put { grid = 1, block = 2 }(x)
  assert(x:to("cpu")[1] == n)
end

-- It is built with a precompiled header, which is an entry too.
function kinds.cxx()
  local code = "#define NUMBER %d\n#include <utility>\nstd::pair<int, int> both(int x) { return {x, NUMBER}; }"
  local first, second = kiln.load { name = "victim", cxx = code:format(n) }.both(7)
  assert(first == 7 and second == n)
end

-- The launch makes a template's instance, and the graph needs the kernel of a sum.
function kinds.launcher()
  local m = kiln.load { name = "victim", cuda = ([[
    template <int value> __global__ void put(int *x) { x[threadIdx.x] = value; }
    void launch(int *x) { put<%d><<<1, 2>>>(x); }
  ]]):format(n) }
  local x = kiln.zeros(2, "int32", "cuda")
  local graph = kiln.graph(function() m.launch(x) return x + x end)
  x:fill(0)
  assert(graph():to("cpu")[1] == 2 * n)
end

function kinds.reload()
  local path = ("%s/victim%d.c"):format(folder, n)
  local function save(fields)
    local code = "struct { %s } game; int play(void) { return game.score += %d; }"
    assert(io.open(path, "w")):write(code:format(fields, n)):close()
  end
  save("int score;")
  local m = kiln.load { name = "victim", sources = path }
  assert(m.play() == n and kiln.optimize(m))
  save("double lives; int score;")
  assert(kiln.reload(m) and m.play() == 2 * n and kiln.optimize(m) and m.play() == 3 * n)
end

kinds[kind]()
