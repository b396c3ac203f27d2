-- Host code in a .cu file: loading it and calling its launcher, beside `nvcc -shared` and beside a C module. It needs
-- no GPU: launches go to a driver that does nothing.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local MOCK = bench.build_dir .. "/libkiln-mock-driver.so"
local LAUNCHES = 50000

local SOURCE = [[
#include <cuda_runtime.h>
#include <stdio.h>

template <int block> __global__ void saxpy(float *y, const float *x, float a, int n) {
  int i = blockIdx.x * block + threadIdx.x;
  if (i < n) y[i] += a * x[i] + VERSION;
}

int launch(float *y, const float *x, float a, int n, int times) {
  for (int i = 0; i < times; i++) {
    if (n > 4096) saxpy<256><<<(n + 255) / 256, 256>>>(y, x, a, n);
    else saxpy<64><<<(n + 63) / 64, 64>>>(y, x, a, n);
  }
  cudaError_t status = cudaGetLastError();
  if (status != cudaSuccess) fprintf(stderr, "saxpy: %s\n", cudaGetErrorString(status));
  return status == cudaSuccess ? VERSION : -1;
}
]]

-- What a child process does, by its first argument. The driver has started before any clock does.
local CHILD = {}

function CHILD.cuda(path, version)
  local x = kiln.zeros({ 1024 }, "float32", "cuda")
  local start = kiln.now()
  assert(kiln.load { sources = path }.launch(x, x, 2, 1024, 1) == tonumber(version))
  print(kiln.now() - start)
end

function CHILD.c(path)
  local start = kiln.now()
  assert(kiln.load { sources = path, compiler = "cc" }.add(2, 3) == 5)
  print(kiln.now() - start)
end

function CHILD.launches(path)
  local x, m = kiln.zeros({ 1024 }, "float32", "cuda"), kiln.load { sources = path }
  local bare = kiln.load { sources = bench.source_dir .. "/bench/support/bare_launch.c", compiler = "cc" }
  local ours, direct = bench.best(25, function() assert(m.launch(x, x, 2, 1024, LAUNCHES) >= 0) end,
    function() assert(bare.launch(MOCK, LAUNCHES) == 0) end)
  local added = (ours - direct) / LAUNCHES
  bench.row("a launch with <<<>>>", ("%s added to cuLaunchKernel's %s"):format(bench.duration(added),
    bench.duration(direct / LAUNCHES)), "at most 150 ns", added <= 150e-9)
end

if arg[1] then return CHILD[arg[1]](table.unpack(arg, 2)) end

local scratch <close> = bench.scratch()
local has_nvrtc, reason = pcall(kiln.cuda.compile, { cuda = "__global__ void k() {}", cache_dir = scratch.path })
if not has_nvrtc then return bench.row("launchers", "skipped: " .. reason) end

local function child(...)
  return bench.run({ "env", "KILN_CUDA=" .. MOCK, "KILN_CACHE_DIR=" .. scratch.path, bench.kiln, arg[0], ... })
end

local path, version = scratch.path .. "/saxpy.cu", 0

local function load() return tonumber(child("cuda", path, tostring(version))) end

-- Both halves change.
local function edit_and_load()
  version = version + 1
  bench.write(path, (SOURCE:gsub("VERSION", version)))
  return load()
end

local function nvcc()
  bench.run({ "nvcc", "-shared", "-Xcompiler", "-fPIC", "-O3", "-arch=sm_86", path, "-o", scratch.path .. "/saxpy.so" })
end

local first, second = edit_and_load(), edit_and_load()
if pcall(bench.run, { "sh", "-c", "command -v nvcc" }) then
  local cold, theirs = bench.best(5, edit_and_load, nvcc)
  bench.faster("cold load and launch, an empty cache", first, "nvcc -shared", theirs)
  bench.faster("  the second, which precompiles the headers", second, "nvcc -shared", theirs)
  bench.faster("cold load and launch", cold, "nvcc -shared", theirs, 3)
else
  bench.row("cold load and launch", "skipped: nvcc is not installed")
end

local c_path = scratch.path .. "/add.c"
bench.write(c_path, "#include <string.h>\nint add(int a, int b) { return a + b; }\n")
local function load_c() return tonumber(child("c", c_path)) end
load_c()
local cached, c_cached = bench.best(30, load, load_c)
bench.at_most("from the cache, in a new process", cached, "C", c_cached, 3)
io.write(child("launches", path))
