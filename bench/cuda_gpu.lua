-- Launches and copies on a real GPU, beside CuPy. scripts/test-gpu runs it; without a GPU it measures nothing.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local gpu = kiln.cuda.devices()[1]
if not gpu or gpu.simulated then return bench.row("CUDA on a GPU", "skipped: there is no GPU") end

local LAUNCHES, ELEMENTS, ROUNDS = 20000, 1 << 26, 7
local SOURCE = [[
extern "C" __global__ void saxpy(float *y, const float *x, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}
]]

local m = kiln.load { cuda = SOURCE, with_cuda = true }
local host = kiln.cuda.pin(kiln.ones({ ELEMENTS }))
local x, y, stream = host:to("cuda"), kiln.zeros({ ELEMENTS }, "float32", "cuda"), kiln.cuda.current_stream()

-- Each row: its key in the peer's output, its name, the work, and the bytes moved or the times it is done.
local ROWS = {
  { "launch", "launch a small kernel", times = LAUNCHES, function()
    for _ = 1, LAUNCHES do m.saxpy { grid = 1, block = 32 }(y, x, 2.0, 32) end
  end },
  { "allocate", "allocate and free 4 KB", times = LAUNCHES, function()
    for _ = 1, LAUNCHES do kiln.empty({ 1024 }, "float32", "cuda"):free() end
  end },
  { "saxpy", "saxpy", bytes = ELEMENTS * 12, function() m.saxpy { n = ELEMENTS }(y, x, 2.0, ELEMENTS) end },
  { "upload", "page-locked copy to the GPU", bytes = ELEMENTS * 4, function() stream:copy(x, host) end },
  { "download", "page-locked copy from the GPU", bytes = ELEMENTS * 4, function() stream:copy(host, x) end },
}

local ran, output = pcall(bench.run,
  { bench.python, bench.source_dir .. "/bench/peers/cuda_gpu.py", SOURCE, LAUNCHES, ELEMENTS, ROUNDS })
print(("%s, %s, driver for CUDA %s%s"):format(gpu.name, gpu.arch, gpu.driver, ran and "" or "; CuPy did not run"))

for _, row in ipairs(ROWS) do
  local seconds = bench.best(ROUNDS, function()
    row[3]()
    kiln.cuda.synchronize()
  end) / (row.times or 1)
  local name = row.bytes and ("%s, %.0f GB/s"):format(row[2], row.bytes / seconds / 1e9) or row[2]
  local peer = ran and tonumber(output:match(row[1] .. " (%S+)"))
  if peer then
    bench.faster(name, seconds, "CuPy", peer / (row.times or 1))
  else
    bench.row(name, bench.duration(seconds))
  end
end

local last = y:slice(0, ELEMENTS - 1, ELEMENTS):to("cpu")[0]
assert(last == 2 * ROUNDS, "saxpy gave a wrong result")
