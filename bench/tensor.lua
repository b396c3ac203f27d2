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

-- Each case is a title, the repeats in one timing, and the expression in Lua, for NumPy and for PyTorch. It may also
-- say how many times each peer's time it is allowed.
local AS_PYTORCH, NEAR_NUMPY = { PyTorch = 1 }, { NumPy = 1.5 }
local cases = {
  { "add, 16 floats", 20000, "small + small", "small + small", "small + small" },
  { "add, 16M floats", 1, "a + b", "a + b", "a + b" },
  { "add a row, 4096 x 4096", 1, "a + row", "a + row", "a + row" },
  { "sum, 16M floats", 1, "a:sum()", "a.sum()", "a.sum()" },
  { "sum along axis 0, 4096 x 4096", 1, "a:sum(0)", "a.sum(0)", "a.sum(0)" },
  { "max, 16M floats", 1, "a:max()", "a.max()", "a.max()" },
  { "transposed copy, 4096 x 4096", 1, "a:transpose():contiguous()", "a.T.copy()", "a.T.contiguous()" },
  { "float32 to float16, 16M", 1, "a:to('float16')", "a.astype('float16')", "a.half()" },
  { "matmul, 1024 x 1024", 1, "m:matmul(m)", "m @ m", "m @ m", NEAR_NUMPY },
  { "matmul by a transpose, 1024 x 1024", 1, "m:matmul(m:transpose())", "m @ n.T", "m @ n.T" },
  { "matmul by a vector, 4096 x 4096", 1, "a:matmul(row)", "a @ row", "a @ row" },
  { "softmax, 4096 x 4096", 1, "a:softmax(1)", "", "a.softmax(1)", AS_PYTORCH },
  { "softmax along axis 0, 4096 x 4096", 1, "a:softmax(0)", "", "a.softmax(0)", AS_PYTORCH },
  { "softmax, 16M floats in one row", 1, "a:reshape(-1):softmax(0)", "", "a.view(-1).softmax(0)", AS_PYTORCH },
  { "softmax, 16M floats in rows of 8", 1, "a:reshape(-1, 8):softmax(1)", "", "a.view(-1, 8).softmax(1)", AS_PYTORCH },
  { "clamp, 16M floats", 1, "a:clamp(-1, 1)", "a.clip(-1, 1)", "a.clamp(-1, 1)", AS_PYTORCH },
  { "x ^ 3, 16M floats", 1, "a ^ 3", "", "a ** 3", AS_PYTORCH },
  { "x ^ y, 16M floats", 1, "positive ^ b", "", "positive ** b", AS_PYTORCH },
  { "lt, 16M floats", 1, "a:lt(b)", "a < b", "a < b", AS_PYTORCH },
  { "where, 16M floats", 1, "kiln.where(mask, a, b)", "", "torch.where(mask, a, b)", AS_PYTORCH },
  { "maximum, 16M floats", 1, "kiln.maximum(a, b)", "", "torch.maximum(a, b)", AS_PYTORCH },
  { "argmax, 4096 x 4096", 1, "a:argmax(1)", "a.argmax(1)", "a.argmax(1)" },
  { "cumsum, 4096 x 4096", 1, "a:cumsum(1)", "a.cumsum(1)", "a.cumsum(1)" },
  { "topk of 10, 4096 x 4096", 1, "a:topk(10)", "", "a.topk(10)" },
  { "sort, 1024 x 1024", 1, "m:sort()", "", "m.sort()" },
}
for name in ("abs exp log sqrt rsqrt sin cos tanh sigmoid erf floor round"):gmatch("%S+") do
  local operand = (name == "log" or name:find("sqrt")) and "positive" or "a"
  cases[#cases + 1] =
    { name .. ", 16M floats", 1, ("%s:%s()"):format(operand, name), "", ("%s.%s()"):format(operand, name), AS_PYTORCH }
end

local peer = [[
import sys, timeit, numpy, torch
torch.set_num_threads(int(sys.argv[1]))
tensors = dict(small=torch.randn(16), a=torch.randn(4096, 4096), b=torch.randn(4096, 4096), row=torch.randn(4096))
tensors.update(m=torch.randn(1024, 1024), n=torch.randn(1024, 1024), positive=tensors["a"].abs(), mask=tensors["b"] > 0)
arrays = {name: tensor.numpy().copy() for name, tensor in tensors.items()}
tensors["torch"] = torch
for repeats, *expressions in zip(*[iter(sys.argv[2:])] * 3):
    for expression, names in zip(expressions, (arrays, tensors)):
        print(min(timeit.repeat(expression, number=int(repeats), repeat=5, globals=names)) / int(repeats))
]]

local command = { bench.python, "-c", peer, kiln.num_threads() }
for _, case in ipairs(cases) do table.move({ case[2], case[4], case[5] }, 1, 3, #command + 1, command) end
local peer_times = bench.run(command):gmatch("%S+")

local square = { 4096, 4096 }
local names = { small = kiln.randn(16), a = kiln.randn(square), b = kiln.randn(square), row = kiln.randn(4096) }
names.kiln, names.m, names.positive, names.mask = kiln, kiln.randn({ 1024, 1024 }), names.a:abs(), names.b:gt(0)
for _, case in ipairs(cases) do
  local subject = assert(load(("for _ = 1, %d do local _ = %s end"):format(case[2], case[3]), case[1], "t", names))
  local ours = bench.best(5, subject) / case[2]
  local title = case[1]
  for position, name in ipairs({ "NumPy", "PyTorch" }) do
    local theirs, limit = tonumber(peer_times()), case[6] and case[6][name]
    if limit then
      bench.at_most(title, ours, name, theirs, limit)
    elseif case[3 + position] ~= "" then
      bench.faster(title, ours, name, theirs)
    end
    if case[3 + position] ~= "" then title = "" end
  end
end
