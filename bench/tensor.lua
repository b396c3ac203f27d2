-- Tensors: the memory that a loop of temporaries holds, and the built-in operations beside NumPy's and PyTorch's.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local TEMPORARY_MIB, LIMIT = 64, 5

local temporaries = [[
  local kiln = require "kiln"
  collectgarbage(%q)
  local x = kiln.ones(%d << 18)
  local y
  for _ = 1, 30 do y = (x + 1) * 2 end
  assert(y[0] == 4)
  print(io.open("/proc/self/status"):read("a"):match("VmHWM:%%s*(%%d+)"))
]]

for _, mode in ipairs({ "incremental", "generational" }) do
  local peak = tonumber(bench.run({ bench.kiln, "-e", temporaries:format(mode, TEMPORARY_MIB) })) / 1024
  bench.row(("y = (x + 1) * 2 on %d MiB, %s"):format(TEMPORARY_MIB, mode),
    ("peak %.0f MiB resident: %.2fx one temporary"):format(peak, peak / TEMPORARY_MIB),
    ("at most %dx"):format(LIMIT), peak <= LIMIT * TEMPORARY_MIB)
end

-- Each case is a title, the repeats in one timing, and the expression in Lua, for NumPy and for PyTorch.
local cases = {
  { "add, 16 floats", 20000, "small + small", "small + small", "small + small" },
  { "add, 16M floats", 1, "a + b", "a + b", "a + b" },
  { "add a row, 4096 x 4096", 1, "a + row", "a + row", "a + row" },
  { "sum, 16M floats", 1, "a:sum()", "a.sum()", "a.sum()" },
  { "sum along axis 0, 4096 x 4096", 1, "a:sum(0)", "a.sum(0)", "a.sum(0)" },
  { "max, 16M floats", 1, "a:max()", "a.max()", "a.max()" },
  { "transposed copy, 4096 x 4096", 1, "a:transpose():contiguous()", "a.T.copy()", "a.T.contiguous()" },
  { "float32 to float16, 16M", 1, "a:to('float16')", "a.astype('float16')", "a.half()" },
}

local peer = [[
import sys, timeit, numpy, torch
torch.set_num_threads(int(sys.argv[1]))
tensors = dict(small=torch.randn(16), a=torch.randn(4096, 4096), b=torch.randn(4096, 4096), row=torch.randn(4096))
arrays = {name: tensor.numpy().copy() for name, tensor in tensors.items()}
for repeats, *expressions in zip(*[iter(sys.argv[2:])] * 3):
    for expression, names in zip(expressions, (arrays, tensors)):
        print(min(timeit.repeat(expression, number=int(repeats), repeat=5, globals=names)) / int(repeats))
]]

local command = { bench.python, "-c", peer, kiln.num_threads() }
for _, case in ipairs(cases) do table.move({ case[2], case[4], case[5] }, 1, 3, #command + 1, command) end
local peer_times = bench.run(command):gmatch("%S+")

local square = { 4096, 4096 }
local names = { small = kiln.randn(16), a = kiln.randn(square), b = kiln.randn(square), row = kiln.randn(4096) }
for _, case in ipairs(cases) do
  local subject = assert(load(("for _ = 1, %d do local _ = %s end"):format(case[2], case[3]), case[1], "t", names))
  local ours = bench.best(5, subject) / case[2]
  bench.faster(case[1], ours, "NumPy", tonumber(peer_times()))
  bench.faster("", ours, "PyTorch", tonumber(peer_times()))
end
