-- The simulator on one core, beside the same computation in plain C. These are simulated runs, not a GPU's.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local ELEMENTS, SIDE, ROUNDS = 1 << 20, 256, 7

local CUDA = [[
  __global__ void add(const float *a, const float *b, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a[i] + b[i];
  }

  __global__ void block_sums(const float *a, const float *, float *out, int n) {
    __shared__ float part[256];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    part[t] = i < n ? a[i] : 0;
    __syncthreads();
    for (int half = blockDim.x / 2; half; half /= 2) {
      if (t < half) part[t] += part[t + half];
      __syncthreads();
    }
    if (t == 0) out[blockIdx.x] = part[0];
  }

  __global__ void warp_sums(const float *a, const float *, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = i < n ? a[i] : 0;
    for (int step = 16; step; step /= 2) sum += __shfl_down_sync(0xffffffff, sum, step);
    if (i % 32 == 0) out[i / 32] = sum;
  }

  __global__ void multiply(const float *a, const float *b, float *out, int n) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int tile = 0; tile < n; tile += 16) {
      left[y][x] = a[row * n + tile + x];
      right[y][x] = b[(tile + y) * n + column];
      __syncthreads();
      for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
      __syncthreads();
    }
    out[row * n + column] = sum;
  }
]]

local TENSOR_CORES = [[
  #include <mma.h>
  using namespace nvcuda::wmma;

  __global__ void multiply(const half *a, const half *b, float *out, int n) {
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    int row = blockIdx.y * 16, column = blockIdx.x * 16;
    fill_fragment(sum, 0);
    for (int k = 0; k < n; k += 16) {
      load_matrix_sync(left, a + row * n + k, n);
      load_matrix_sync(right, b + k * n + column, n);
      mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(out + row * n + column, sum, n, mem_row_major);
  }
]]

local C = [[
  void add(const float *a, const float *b, float *out, int n) {
    for (int i = 0; i < n; i++) out[i] = a[i] + b[i];
  }

  static void sums(const float *a, float *out, int n, int width) {
    for (int group = 0; group < n / width; group++) {
      float sum = 0;
      for (int i = 0; i < width; i++) sum += a[group * width + i];
      out[group] = sum;
    }
  }

  void block_sums(const float *a, const float *b, float *out, int n) { sums(a, out, n, 256); }
  void warp_sums(const float *a, const float *b, float *out, int n) { sums(a, out, n, 32); }

  void multiply(const float *a, const float *b, float *out, int n) {
    for (int row = 0; row < n; row++)
      for (int column = 0; column < n; column++) {
        float sum = 0;
        for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
        out[row * n + column] = sum;
      }
  }
]]

local LINE, SQUARE = { grid = ELEMENTS // 256, block = 256 }, { grid = { SIDE // 16, SIDE // 16 }, block = { 16, 16 } }

-- `floor` is the target with checks off, in million threads a second: half of what a bare interpreter of only
-- these kernels' instructions reaches.
local CASES = {
  { name = "add", title = "vector add", launch = LINE, n = ELEMENTS, threads = ELEMENTS, floor = 54.5 },
  { name = "block_sums", title = "barrier reduction", launch = LINE, n = ELEMENTS, threads = ELEMENTS, floor = 12.5 },
  { name = "warp_sums", title = "shuffle sum", launch = LINE, n = ELEMENTS, threads = ELEMENTS, floor = 25.5 },
  { name = "multiply", title = "tiled 256x256 matmul", launch = SQUARE, n = SIDE, threads = SIDE * SIDE, floor = 0.6 },
}

-- Times by the processor's clock: the floors are absolute, and other programs may be sharing the core.
local function on_cpu_clock(action)
  return function()
    local start = os.clock()
    action()
    return os.clock() - start
  end
end

local function measure_tensor_cores(tiled, checks)
  local wmma = kiln.load { cuda = TENSOR_CORES }
  local a, b = kiln.rand({ SIDE, SIDE }):to("float16"):to("cuda"), kiln.rand({ SIDE, SIDE }):to("float16"):to("cuda")
  local wide_a, wide_b = a:to("float32"), b:to("float32")
  local out, expected = kiln.zeros({ SIDE, SIDE }, "float32", "cuda"), kiln.zeros({ SIDE, SIDE }, "float32", "cuda")
  local time, tiled_time = bench.best(ROUNDS, on_cpu_clock(function()
    wmma.multiply { grid = SQUARE.grid, block = 32 }(a, b, out, SIDE)
    kiln.cuda.synchronize()
  end), on_cpu_clock(function()
    tiled(SQUARE)(wide_a, wide_b, expected, SIDE)
    kiln.cuda.synchronize()
  end))
  assert(kiln.allclose(out:to("cpu"), expected:to("cpu"), { rtol = 1e-5 }), "the wmma matmul gave a wrong answer")
  local figures = ("%s, the tiled one %s: %.2fx its time")
    :format(bench.duration(time), bench.duration(tiled_time), time / tiled_time)
  local title = "simulated wmma 256x256 matmul, checks " .. (checks and "on" or "off")
  bench.row(title, figures, "at most 1x", time <= tiled_time)
end

local function measure(checks)
  local compiles, reason = pcall(kiln.cuda.compile, { cuda = CUDA })
  if not compiles and reason:find("was not found", 1, true) then return print("simulator: skipped: " .. reason) end
  local device, host = kiln.load { cuda = CUDA }, kiln.load { c = C, compiler = "cc" }
  local a, b = kiln.rand({ ELEMENTS }), kiln.rand({ ELEMENTS })
  local device_a, device_b = a:to("cuda"), b:to("cuda")
  for _, case in ipairs(CASES) do
    local expected, out = kiln.zeros({ ELEMENTS }), kiln.zeros({ ELEMENTS }, "float32", "cuda")
    local simulated, plain = bench.best(ROUNDS, on_cpu_clock(function()
      device[case.name](case.launch)(device_a, device_b, out, case.n)
      kiln.cuda.synchronize()
    end), on_cpu_clock(function() host[case.name](a, b, expected, case.n) end))
    assert(kiln.allclose(out:to("cpu"), expected, { rtol = 1e-5 }), case.title .. " gave a wrong answer")
    local rate = case.threads / simulated / 1e6
    local figures = ("%.3g M threads/s, plain C %s: %.1fx its time")
      :format(rate, bench.duration(plain), simulated / plain)
    if checks then
      bench.row(("simulated %s, checks on"):format(case.title), figures)
    else
      bench.row(("simulated %s, checks off"):format(case.title), figures, ("at least %g M/s"):format(case.floor),
        rate >= case.floor)
    end
  end
  measure_tensor_cores(device.multiply, checks)
end

-- The simulator reads its settings once, so each runs in a process of its own.
if arg[1] == "--checks" then return measure(arg[2] == "1") end
for checks = 0, 1 do
  io.write(bench.run {
    "env", "KILN_CUDA=sim", "KILN_SIM_THREADS=1", "KILN_SIM_CHECKS=" .. checks, bench.kiln, arg[0], "--checks", checks,
  })
end
