-- PyTorch extensions, unchanged, beside PyTorch's own build of the same files. It needs nvcc but no GPU: Kiln runs the
-- kernel on its simulator, and PyTorch only builds it. Each of PyTorch's builds takes about a minute, so it runs once.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local FOLDER, CALLS = bench.source_dir .. "/bench/", 100000
local CPU_SOURCE, CUDA_SOURCE = FOLDER .. "extensions/add.cpp", FOLDER .. "extensions/add_cuda.cu"
local FIRST_RESULT = [[
  local kiln = require "kiln"
  local a = kiln.ones(4, "float32", %q)
  assert(kiln.load { sources = { %q }, cache_dir = %q }.add(a, a)[0] == 2)]]

local scratch <close> = bench.scratch()

-- Returns what the peer printed, and the seconds that its whole process took.
local function peer(source, ...)
  local start, printed = kiln.now(), {}
  local folder = scratch.path .. "/torch-" .. source:match("%w+$")
  local output = bench.run { bench.python, FOLDER .. "peers/extensions.py", source, folder, ... }
  for name, value in output:gmatch("(%S+) (%S+)\n") do printed[name] = tonumber(value) end
  return printed, kiln.now() - start
end

-- A new process, up to its first result.
local function first_result(source, cache)
  local is_cuda = source == CUDA_SOURCE
  local code = FIRST_RESULT:format(is_cuda and "cuda" or "cpu", source, scratch.path .. "/" .. cache)
  bench.run(is_cuda and { bench.kiln, "--sim", "-e", code } or { bench.kiln, "-e", code })
end

-- The cache starts empty each time, so it has no precompiled header either.
local caches = 0
local function cold(source)
  return bench.best(3, function()
    caches = caches + 1
    first_result(source, "cold" .. caches)
  end)
end

bench.faster("cold load of a CPU extension", cold(CPU_SOURCE), "PyTorch", peer(CPU_SOURCE).load, 25)
bench.faster("cold load with a .cu file", cold(CUDA_SOURCE), "PyTorch", peer(CUDA_SOURCE).load, 20)

first_result(CPU_SOURCE, "warm")
local ours, theirs = bench.best(3, function() first_result(CPU_SOURCE, "warm") end,
  function() return select(2, peer(CPU_SOURCE)) end)
bench.faster("new process, from the cache to a result", ours, "PyTorch", theirs, 100)

local m, a = kiln.load { sources = { CPU_SOURCE }, cache_dir = scratch.path .. "/warm" }, kiln.ones(4)
local pybind = peer(CPU_SOURCE, "calls")
local rows = { { "add", "a call with two small tensors, giving a third" }, { "count", "the same, giving a number" } }
for _, row in ipairs(rows) do
  local call = m[row[1]]
  local seconds = bench.best(9, function()
    for _ = 1, CALLS do call(a, a) end
  end)
  bench.at_most(row[2], seconds / CALLS, "pybind11", pybind[row[1]], 1)
end
