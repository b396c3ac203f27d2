-- Launches and copies on a GPU, beside CuPy. scripts/test-gpu runs it.
--
--   kiln bench/cuda_gpu.lua [TEXT]     only the rows whose key holds TEXT
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local gpu = require "support.gpu"
local kiln = require "kiln"

if not gpu.device then return bench.row("CUDA on a GPU", "skipped: there is no GPU") end

local LAUNCHES, ELEMENTS = gpu.is_real and 20000 or 20, gpu.is_real and 1 << 26 or 1 << 12
local KERNEL = [[
extern "C" __global__ void saxpy(float *y, const float *x, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
]]
local LAUNCHER = "void launch(float *y, const float *x) { saxpy<<<1, 32>>>(y, x, 2, 32); }"

local m = kiln.load { cuda = KERNEL .. LAUNCHER, with_cuda = true }
local host = kiln.cuda.pin(kiln.ones({ ELEMENTS }))
local x, y, stream = host:to("cuda"), kiln.zeros({ ELEMENTS }, "float32", "cuda"), kiln.cuda.current_stream()

m.saxpy { n = ELEMENTS }(y, x, 2.0, ELEMENTS)
assert(y:slice(0, ELEMENTS - 1, ELEMENTS):item() == 2, "saxpy gave a wrong result")

-- Each row: its key, its name and the work; then the bytes moved, or the calls in a round. `peer` is the key in the
-- peer's output, if that is another.
local ROWS = {
  { "launch", "launch a small kernel", calls = LAUNCHES, function()
    m.saxpy { grid = 1, block = 32 }(y, x, 2.0, 32)
  end },
  { "launcher", "launch it from a launcher", calls = LAUNCHES, peer = "launch", needs = "cc", function()
    m.launch(y, x)
  end },
  { "cooperative", "launch it cooperatively", calls = LAUNCHES, function()
    m.saxpy { grid = 1, block = 32, cooperative = true }(y, x, 2.0, 32)
  end },
  { "allocate", "allocate and free 4 KB", calls = LAUNCHES, function()
    kiln.empty({ 1024 }, "float32", "cuda"):free()
  end },
  { "saxpy", "saxpy", bytes = ELEMENTS * 12, function() m.saxpy { n = ELEMENTS }(y, x, 2.0, ELEMENTS) end },
  { "fill", "fill", bytes = ELEMENTS * 4, function() y:fill(1) end },
  { "copy", "copy within the GPU", bytes = ELEMENTS * 8, function() stream:copy(y, x) end },
  { "upload", "page-locked copy to the GPU", bytes = ELEMENTS * 4, function() stream:copy(x, host) end },
  { "download", "page-locked copy from the GPU", bytes = ELEMENTS * 4, function() stream:copy(host, x) end },
}

local rows = {}
for _, row in ipairs(ROWS) do
  if gpu.wanted(row[1]) and kiln.enabled(row.needs or "cuda") then table.insert(rows, row) end
end
if #rows == 0 then return end

-- CuPy needs NVIDIA's runtime, which does not start on the simulator.
local cupy = gpu.is_real and gpu.peer("cuda_gpu.py", KERNEL, LAUNCHES, ELEMENTS, gpu.ROUNDS)
print(("%s, %s, driver for CUDA %s%s"):format(gpu.device.name, gpu.device.arch, gpu.device.driver,
  cupy and "" or "; NO PEER: CuPy did not run"))

for _, row in ipairs(rows) do
  local seconds = gpu.time(row.calls or 1, row[3])
  local name = gpu.title(row.bytes and ("%s, %.0f GB/s"):format(row[2], row.bytes / seconds / 1e9) or row[2])
  if cupy then
    bench.faster(name, seconds, "CuPy", tonumber(cupy[row.peer or row[1]]) / (row.calls or 1))
  else
    bench.row(name, bench.duration(seconds))
  end
end
