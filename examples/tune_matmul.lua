-- Tunes a tiled matrix product, on the CPU and on CUDA if it can run: kiln examples/tune_matmul.lua [size] [quick]
-- A second run remembers the winners and searches nothing.
local kiln = require "kiln"

local n, is_quick = math.tointeger(tonumber(arg[1] or 256)), arg[2] == "quick"

local plain = kiln.load {
  c = [[
    void matmul(const float *a KILN_LEN(n * n), const float *b KILN_LEN(n * n), float *c KILN_LEN(n * n), int n) {
      for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
          float sum = 0;
          for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
          c[i * n + j] = sum;
        }
    }
  ]],
}

-- A tile of ROWS by COLUMNS sums stays in registers while a row of `a` and a column of `b` pass by.
local on_cpu = kiln.op {
  name = "matmul",
  c = [[
    static inline void tile(const float *a, const float *b, float *c, long n, int rows, int columns) {
      float sums[ROWS][COLUMNS] = {{0}};
      for (int k = 0; k < n; k++)
        for (int i = 0; i < rows; i++)
          for (int j = 0; j < columns; j++) sums[i][j] += a[i * n + k] * b[k * n + j];
      for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) c[i * n + j] = sums[i][j];
    }

    void matmul(const float *a KILN_LEN(n * n), const float *b KILN_LEN(n * n), float *c KILN_LEN(n * n), int n) {
      for (int j = 0; j < n; j += COLUMNS)
        for (int i = 0; i < n; i += ROWS) {
          int rows = n - i < ROWS ? n - i : ROWS, columns = n - j < COLUMNS ? n - j : COLUMNS;
          if (rows == ROWS && columns == COLUMNS) /* constant bounds, which the compiler unrolls */
            tile(a + i * n, b + j, c + i * n + j, n, ROWS, COLUMNS);
          else
            tile(a + i * n, b + j, c + i * n + j, n, rows, columns);
        }
    }
  ]],
}

-- A block brings TILE by TILE parts of `a` and `b` into shared memory.
local on_cuda = kiln.op {
  name = "matmul_cuda",
  cuda = [[
    __global__ void matmul(const float *a, const float *b, float *c, int n) {
      __shared__ float from_a[TILE][TILE], from_b[TILE][TILE];
      int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
      float sum = 0;
      for (int start = 0; start < n; start += TILE) {
        from_a[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
        from_b[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += from_a[y][k] * from_b[k][x];
        __syncthreads();
      }
      if (row < n && column < n) c[row * n + column] = sum;
    }
  ]],
}

local a, b, expected = kiln.rand({ n, n }), kiln.rand({ n, n }), kiln.empty({ n, n })
local baseline = kiln.time_evaluator(plain.matmul, { number = 1, repeats = 3 })(a, b, expected, n)

local best = kiln.tune(on_cpu, {
  defines = is_quick and { ROWS = { 2, 4 }, COLUMNS = { 8 } } or { ROWS = { 1, 2, 4 }, COLUMNS = { 16, 32, 64 } },
  setup = function() return kiln.zeros({ n, n }) end,
  run = function(m, _, c)
    m.matmul(a, b, c, n)
    return c
  end,
  reference = expected,
})
print(("best on the CPU: %s, %.1f times the plain loop's speed"):format(best, baseline.min / best.time))

if kiln.enabled("cuda") and kiln.enabled("nvrtc") then
  best = kiln.tune(on_cuda, {
    defines = { TILE = is_quick and { 8 } or { 8, 16, 32, 64 } }, -- 64 needs more threads than a block can have
    setup = function() return a:to("cuda"), b:to("cuda"), kiln.zeros({ n, n }, "float32", "cuda") end,
    run = function(m, config, x, y, c)
      local tile = config.defines.TILE
      local blocks = (n + tile - 1) // tile
      m.matmul { grid = { blocks, blocks }, block = { tile, tile } }(x, y, c, n)
      return c
    end,
    reference = expected,
    rtol = 1e-4,
  })
  print(("on CUDA: %s"):format(best))
end
