-- A matrix product on the tensor cores, checked against a plain one: kiln --sim examples/tensor_cores.lua [size]
-- On the simulator it also prints the kernel's profile.
local kiln = require "kiln"

local n = math.tointeger(tonumber(arg[1] or 128))
assert(n and n > 0 and n % 32 == 0, "the size must be a multiple of 32")

local m = kiln.load {
  c = [[
    void plain(const float *a KILN_LEN(n * n), const float *b KILN_LEN(n * n), float *c KILN_LEN(n * n), int n) {
      for (int i = 0; i < n; i++)
        for (int k = 0; k < n; k++)
          for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
    }
  ]],
  cuda = [[
    #include <mma.h>
    using namespace nvcuda::wmma;

    // Four warps make a 32 by 32 tile of the product, a quarter each. The padding keeps a fragment's rows in
    // different banks.
    enum { TILE = 32, PITCH = TILE + 8 };

    __global__ void matmul(const half *a KILN_LEN(n * n), const half *b KILN_LEN(n * n), float *c KILN_LEN(n * n),
                           int n) {
      __shared__ __align__(32) half from_a[TILE][PITCH], from_b[TILE][PITCH];
      int top = blockIdx.y * TILE, left = blockIdx.x * TILE;
      int warp = threadIdx.x / 32, down = warp / 2 * 16, across = warp % 2 * 16;
      int row = warp * 8 + threadIdx.x % 8, column = threadIdx.x % 32 / 8 * 8; // the 8 halves that it copies
      fragment<matrix_a, 16, 16, 16, half, row_major> part_a;
      fragment<matrix_b, 16, 16, 16, half, row_major> part_b;
      fragment<accumulator, 16, 16, 16, float> sum;
      fill_fragment(sum, 0);
      for (int start = 0; start < n; start += TILE) {
        *(int4 *)&from_a[row][column] = *(const int4 *)&a[(top + row) * n + start + column];
        *(int4 *)&from_b[row][column] = *(const int4 *)&b[(start + row) * n + left + column];
        __syncthreads();
        for (int k = 0; k < TILE; k += 16) {
          load_matrix_sync(part_a, &from_a[down][k], PITCH);
          load_matrix_sync(part_b, &from_b[k][across], PITCH);
          mma_sync(sum, part_a, part_b, sum);
        }
        __syncthreads();
      }
      store_matrix_sync(&c[(top + down) * n + left + across], sum, n, mem_row_major);
    }
  ]],
}

local a, b = kiln.rand({ n, n }):to("float16"), kiln.rand({ n, n }):to("float16")
local expected, c = kiln.zeros({ n, n }), kiln.zeros({ n, n }, "float32", "cuda")
m.plain(a:to("float32"), b:to("float32"), expected, n)

local multiply = m.matmul { grid = { n // 32, n // 32 }, block = 128 }
multiply(a:to("cuda"), b:to("cuda"), c, n)
assert(kiln.allclose(c:to("cpu"), expected, { rtol = 1e-4 }), "the products differ")

local device = kiln.cuda.devices()[1]
print(("the %d by %d product on %s agrees with the plain one"):format(n, n, device.name))
if device.simulated then print(kiln.cuda.profile(multiply, a:to("cuda"), b:to("cuda"), c, n)) end
