-- Attention in one pass on the tensor cores, beside a plain version: kiln --sim examples/attention.lua [length]
-- It computes softmax(q k' / sqrt(WIDTH)) v for one head, and never stores the scores. It needs sm_80 or later.
local kiln = require "kiln"

local WIDTH = 32
local n = math.tointeger(tonumber(arg[1] or 100))
assert(n and n > 0, "the length must be a positive integer")

local m = kiln.load {
  defines = { WIDTH = WIDTH },
  c = [[
    #include <math.h>
    void plain(const float *q KILN_LEN(n * WIDTH), const float *k KILN_LEN(n * WIDTH),
               const float *v KILN_LEN(n * WIDTH), float *out KILN_LEN(n * WIDTH), int n) {
      for (int i = 0; i < n; i++) {
        double total = 0, sums[WIDTH] = {0};
        for (int j = 0; j < n; j++) {
          double score = 0;
          for (int d = 0; d < WIDTH; d++) score += q[i * WIDTH + d] * k[j * WIDTH + d];
          double weight = exp(score / sqrt(WIDTH));
          total += weight;
          for (int d = 0; d < WIDTH; d++) sums[d] += weight * v[j * WIDTH + d];
        }
        for (int d = 0; d < WIDTH; d++) out[i * WIDTH + d] = sums[d] / total;
      }
    }
  ]],
  cuda = [[
    #include <cuda_fp16.h>

    // A warp takes 16 queries, and the keys and values 16 at a time. In a 16 by 8 result of mma, a lane holds two
    // neighbours of row lane / 4, and the same two of the row 8 below it.
    typedef half Tile[16][WIDTH + 8];

    // Rows from `n` on are zeros.
    __device__ void stage(Tile tile, const half *from, int first, int n) {
      for (int column = threadIdx.x / 16 * 8, row = threadIdx.x % 16; column < WIDTH; column += 16)
        *(int4 *)&tile[row][column] = first + row < n ? *(const int4 *)&from[(first + row) * WIDTH + column] : int4{};
    }

    // The 16 by 16 square at a column, as four 8 by 8 parts: top left, bottom left, top right, bottom right.
    template <bool TRANSPOSED> __device__ uint4 square(Tile tile, int column) {
      unsigned row = __cvta_generic_to_shared(&tile[threadIdx.x % 16][column + threadIdx.x / 16 * 8]);
      uint4 parts;
      if (TRANSPOSED)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(parts.x), "=r"(parts.y), "=r"(parts.z), "=r"(parts.w) : "r"(row) : "memory");
      else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(parts.x), "=r"(parts.y), "=r"(parts.z), "=r"(parts.w) : "r"(row) : "memory");
      return parts;
    }

    __device__ void add_product(float *sum, uint4 a, unsigned b0, unsigned b1) {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"
          "{%0, %1, %2, %3};"
          : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
          : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
    }

    __device__ unsigned as_halves(const float *two) {
      __half2_raw pair = __floats2half2_rn(two[0], two[1]);
      return pair.x | (unsigned)pair.y << 16;
    }

    __global__ void attention(const half *q KILN_LEN(n * WIDTH), const half *k KILN_LEN(n * WIDTH),
                              const half *v KILN_LEN(n * WIDTH), float *out KILN_LEN(n * WIDTH), int n) {
      __shared__ __align__(16) Tile queries, keys, values;
      int top = blockIdx.x * 16, pair = threadIdx.x % 4 * 2;
      float sums[WIDTH / 8][4] = {}, highest[2] = {-1e30f, -1e30f}, total[2] = {};
      stage(queries, q, top, n);
      for (int first = 0; first < n; first += 16) {
        stage(keys, k, first, n);
        stage(values, v, first, n);
        __syncwarp();
        float scores[2][4] = {};
        for (int d = 0; d < WIDTH; d += 16) {
          uint4 a = square<false>(queries, d), b = square<false>(keys, d);
          add_product(scores[0], a, b.x, b.z);
          add_product(scores[1], a, b.y, b.w);
        }
        // Each row's weights are relative to its highest score so far, so a higher one rescales the earlier sums.
        for (int lower = 0; lower < 2; lower++) {
          float high = highest[lower];
          for (int i = 0; i < 4; i++) {
            float &score = scores[i / 2][lower * 2 + i % 2];
            score = first + i / 2 * 8 + pair + i % 2 < n ? score * rsqrtf(WIDTH) : -1e30f;
            high = fmaxf(high, score);
          }
          for (int step = 1; step < 4; step *= 2) high = fmaxf(high, __shfl_xor_sync(~0u, high, step));
          float rescale = __expf(highest[lower] - high);
          highest[lower] = high;
          total[lower] *= rescale;
          for (int i = 0; i < WIDTH / 4; i++) sums[i / 2][lower * 2 + i % 2] *= rescale;
          for (int i = 0; i < 4; i++) {
            float &score = scores[i / 2][lower * 2 + i % 2];
            total[lower] += score = __expf(score - high);
          }
        }
        uint4 weights = {as_halves(scores[0]), as_halves(scores[0] + 2),
                         as_halves(scores[1]), as_halves(scores[1] + 2)};
        for (int d = 0; d < WIDTH; d += 16) {
          uint4 b = square<true>(values, d);
          add_product(sums[d / 8], weights, b.x, b.y);
          add_product(sums[d / 8 + 1], weights, b.z, b.w);
        }
        __syncwarp();
      }
      for (int lower = 0; lower < 2; lower++) {
        for (int step = 1; step < 4; step *= 2) total[lower] += __shfl_xor_sync(~0u, total[lower], step);
        int row = top + lower * 8 + threadIdx.x / 4;
        for (int i = 0; i < WIDTH / 8 && row < n; i++)
          *(float2 *)&out[row * WIDTH + i * 8 + pair] = {sums[i][lower * 2] / total[lower],
                                                         sums[i][lower * 2 + 1] / total[lower]};
      }
    }
  ]],
}

local function random_rows() return kiln.randn({ n, WIDTH }):to("float16") end

local q, k, v = random_rows(), random_rows(), random_rows()
local expected, out = kiln.zeros({ n, WIDTH }), kiln.zeros({ n, WIDTH }, "float32", "cuda")
m.plain(q:to("float32"), k:to("float32"), v:to("float32"), expected, n)
m.attention { grid = (n + 15) // 16, block = 32 }(q:to("cuda"), k:to("cuda"), v:to("cuda"), out, n)

-- The weights are rounded to halves.
assert(kiln.allclose(out:to("cpu"), expected, { atol = 3e-3 }), "the results differ")
print(("attention over %d positions on %s agrees with the plain version"):format(n, kiln.cuda.devices()[1].name))
