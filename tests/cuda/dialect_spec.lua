-- Device code that nvcc takes and NVRTC alone does not. Expected values follow from the languages' and the libraries'
-- documentation, or from plain Lua.
local kiln = require "kiln"
local support = require "support"
local cuda = require "cuda.helpers"

local it = cuda.with_device(it, pending)
local zeros, values = cuda.zeros, cuda.values

-- Each case is an expression and its value. One kernel works them all out, after the statements in `before`.
local function check(declarations, before, cases)
  local lines = { declarations, "__global__ void k(double *out) {", before }
  for index, case in ipairs(cases) do lines[#lines + 1] = ("out[%d] = %s;"):format(index - 1, case[1]) end
  local out = zeros(#cases, "float64")
  kiln.load { cuda = table.concat(lines, "\n") .. "}" }.k { grid = 1, block = 1 }(out)
  for index, got in ipairs(values(out)) do assert.equal(cases[index][2], got, cases[index][1]) end
end

describe("GNU C++", function()
  it("has its keywords, built-ins and syntax", function()
    check([[
      constexpr int top = __LINE__;
      #define LARGER(a, b) ({ typeof(a) x_ = (a); __typeof__(b) y_ = (b); \
                              x_ > y_ ? x_ : y_; })
      #define ORIGIN (float2){ 0, 7 }
      struct S { __extension__ union { int a; float b; }; int c;
                 __device__ int operator=(S){ return 5; } };
      __device__ int first(int2 pair) { return pair.x; }
      __device__ int kind(int c) { switch (c) { case 1 ... 3: return 1; case 'a' ... 'z': return 2; } return 0; }
    ]], [[register int n = 3, zero = 0; S s; __asm__ __volatile__("" ::: "memory");
      ({ if (n) { zero = 0; } }); ({ __syncthreads(); });]], {
      { "LARGER(n++, 2)", 3 }, { "n", 4 }, { "LARGER(9, 2.5)", 9 }, { "first({ 6, 1 })", 6 },
      { "({ int sum = 0; for (int i = 0; i < 4; i++) { sum += i; } sum * 2; })", 12 },
      { "n++ ?: 9", 4 }, { "n", 5 }, { "(zero ?: zero ?: n > 1 ? 8 : 7) + 1", 9 },
      { "zero ? 1 : first({ 0, 1 }) ?: 2", 2 },
      { "(ORIGIN).y + first((int2){ 2, 3 })", 9 }, { "s = s", 5 },
      { "kind(2) + 10 * kind('q') + 100 * kind(4) + 1000 * kind(3)", 1021 },
      { "__builtin_popcount(0xf0f) + __builtin_clz(1) + __builtin_ctzll(1ull << 40)", 8 + 31 + 40 },
      { "__builtin_bswap32(0x01020304)", 0x04030201 }, { "__builtin_offsetof(S, c) + __alignof__(double)", 12 },
      { "(long long)((unsigned __int128)n << 70 >> 68)", 20 }, { "__FLT_EPSILON__", 2 ^ -23 },
      { "__LINE__ - top", 29 },
    })
  end)

  it("lays out a struct by the attributes after its braces", function()
    check([[
      #define PACKED __attribute__((packed))
      struct Tight { char a; int b; } PACKED;
      typedef struct { char a; } __attribute__((aligned(16))) Wide;
      template <class T> struct Both { char a; T b; } PACKED __align__(2);
    ]], "", { { "sizeof(Tight)", 5 }, { "sizeof(Wide)", 16 }, { "sizeof(Both<double>)", 10 } })
  end)

  it("has designated initializers", function()
    check("struct S { int a, b; };", "S s = { .a = 1, .b = 2 };", { { "s.b", 2 } })
  end)

  it("is refused where a statement expression would return from its function", function()
    support.raises(function()
      kiln.load { cuda = "__device__ int f(int n) { return 1 + ({ if (n) return 2; n; }); }" }
    end, "cannot compile")
  end)
end)

describe("a class with host members", function()
  it("keeps its layout and its device members", function()
    check([[
      #include <iostream>
      #include <vector>
      using uint = unsigned;
      int lookup(int);
      __host__ constexpr int three() { return 3; }
      template <class T> __host__ __device__ T head(std::vector<T> &all) { return all[0]; }
      struct Config {
        uint n;
        struct Inner { int m; __host__ int show() { return lookup(m); } void print() { std::cout << m; } } inner;
        __device__ Config() : n(4) {}
        __host__ Config(FILE *file) { fread(this, 1, 1, file); }
        Config(const char *name) : n(lookup(*name)) {}
        __host__ int twice(int) const { return getpid(); }
        int twice(float) const { return std::to_string(n).size(); }
        __device__ int twice() const { return 2 * n; }
        __host__ int operator()(FILE *) { return 0; }
        friend std::ostream &operator<<(std::ostream &to, Config c) { return to << c.n; }
      };
      struct Shape { __host__ virtual int save() { return lookup(1); } __device__ virtual int sides() { return 6; } };
    ]], "Shape shape;", { { "Config().twice()", 8 }, { "three()", 3 }, { "sizeof(Shape) + shape.sides()", 14 } })
  end)
end)

describe("a library's device-usable part", function()
  it("is there for std::, with or without the prefix", function()
    check([[
      #include <algorithm>
      #include <numeric>
      #include <cub/cub.cuh>
      using namespace std;
      using namespace cub;
      constexpr int most = std::max({ 1, 5, 3 }), common = std::gcd(-12, 18) + std::lcm(4, 6);
      struct Own { __device__ bool is_odd(int n) { return n & 1; } __device__ int f() { return is_odd(3); } };
    ]], "int v[] = { 3, 1, 4, 1, 5 }, w[5], *end = v + 5; auto wider = [](int a, int b) { return a > b; };", {
      { "most", 5 }, { "common", 18 }, { "min({ 4, 2, 9 }) + max(1, 2)", 4 }, { "std::min(1, 2, wider)", 2 },
      { "std::fmaxf(1, 2) + Own().f()", 3 }, { "accumulate(v, end, 0.5)", 14.5 }, { "std::count(v, end, 1)", 2 },
      { "std::min_element(v, end) - v", 1 }, { "*std::max_element(v, end)", 5 }, { "std::find(v, end, 4) - v", 2 },
      { "std::inner_product(v, end, v, 0)", 52 }, { "(std::partial_sum(v, end, w), w[3])", 9 },
      { "(std::iota(w, w + 5, 7), std::reverse(w, w + 5), w[1])", 10 }, { "(std::sort(v, end), v[2])", 3 },
      { "std::upper_bound(v, end, 1) - std::lower_bound(v, end, 1)", 2 }, { "std::binary_search(v, end, 2)", 0 },
      { "std::unique(v, end) - v", 4 },
    })
  end)

  it("is there for Thrust, whatever else the file includes", function()
    check([[
      #include <thrust/complex.h>
      #include <thrust/device_vector.h>
      #include <thrust/execution_policy.h>
      #include <thrust/sort.h>
      #include <cub/device/device_scan.cuh>
    ]], "thrust::complex<float> z(3, 4); int v[4], *end = v + 4; thrust::sequence(thrust::seq, v, end, 1, 2);", {
      { "lrint(thrust::abs(z)) + lrint(abs(z))", 10 }, { "(thrust::conj(z) * 2).imag() + (0.5 * z).real()", -6.5 },
      { "thrust::reduce(thrust::device, v, end)", 16 }, { "thrust::count(thrust::seq, v, end, 3)", 1 },
      { "thrust::reduce(thrust::seq, v, end, 0, thrust::maximum<int>())", 7 },
      { "thrust::get<1>(thrust::make_tuple(1, 2)) + thrust::max(1, 3)", 5 },
      { "(thrust::exclusive_scan(thrust::seq, v, end, v), v[3])", 9 },
    })
  end)

  it("sorts stably, at any length", function()
    local m = kiln.load { cuda = [[
      #include <thrust/sort.h>
      using namespace thrust;
      __global__ void k(int *keys, int *places, int n) { sort_by_key(seq, keys, keys + n, places); }
    ]] }
    math.randomseed(18)
    for _, length in ipairs({ 1, 2, 16, 17, 33, 100, 257 }) do
      local keys, order = {}, {}
      for index = 1, length do keys[index], order[index] = math.random(length // 3 + 1), index end
      local places = cuda.device(order, "int32")
      m.k { grid = 1, block = 1 }(cuda.device(keys, "int32"), places, length)
      table.sort(order, function(a, b) return keys[a] * length + a < keys[b] * length + b end)
      assert.same(order, values(places))
    end
  end)
end)

describe("a framework's helpers", function()
  it("add atomically in every dtype", function()
    local m = kiln.load { cuda = [[
      #include <THC/THCAtomics.cuh>
      template <class T> __device__ double total() {
        __shared__ __align__(8) T sums[4];
        if (threadIdx.x < 4) sums[threadIdx.x] = T(0);
        __syncthreads();
        gpuAtomicAdd(sums + threadIdx.x % 4, 1);
        atomicAdd(sums + 1, T(1));
        __syncthreads();
        return (double)sums[0] + 100 * (double)sums[1];
      }
      __global__ void k(double *out) {
        double all[] = { total<int8_t>(), total<uint8_t>(), total<short>(), total<int>(), total<int64_t>(),
                         total<long>(), total<at::Half>(), total<at::BFloat16>(), total<float>(), total<double>(),
                         total<bool>() };
        if (threadIdx.x < 11) out[threadIdx.x] = all[threadIdx.x];
      }
      template <class T> __global__ void thirds(T *sums) { gpuAtomicAdd(sums + threadIdx.x % 3, 1); }
      __global__ void shared_thirds(uint8_t *out) {
        extern __shared__ uint8_t sums[];
        if (threadIdx.x < 3) sums[threadIdx.x] = 0;
        __syncthreads();
        gpuAtomicAdd(sums + threadIdx.x % 3, 1);
        __syncthreads();
        if (threadIdx.x < 3) out[threadIdx.x] = sums[threadIdx.x];
      }
    ]] }
    local out, bytes = zeros(11, "float64"), zeros(4, "uint8")
    m.k { grid = 1, block = 64 }(out)
    for index, got in ipairs(values(out)) do assert.equal(index == 11 and 101 or 8016, got) end
    m.thirds { grid = 2, block = 30 }(bytes)
    assert.same({ 20, 20, 20, 0 }, values(bytes))

    -- The word around the last element reaches past the end of these.
    for _, dtype in ipairs { "uint8", "float16" } do
      local sums = zeros(3, dtype)
      m.thirds { grid = 2, block = 30 }(sums)
      assert.same({ 20, 20, 20 }, values(sums))
    end
    m.shared_thirds { grid = 1, block = 30, shared = 3 }(bytes)
    assert.same({ 10, 10, 10, 0 }, values(bytes))
    if kiln.cuda.devices()[1].simulated then
      support.raises(function() m.thirds { grid = 1, block = 3 }(zeros(2, "uint8")) end, "out-of-bounds atomic")
    end
  end)

  it("loop over the grid, shuffle, and give way to the source's own", function()
    local m = kiln.load { cuda = [[
      #include <ATen/cuda/detail/KernelUtils.h>
      #include <paddle/extension.h>
      using namespace at::cuda::detail;
      template <class T> __device__ T THCRoundUp(T a, T b) { return -1; }
      C10_HOST_DEVICE int twice(int n) { return 2 * n; }
      HOSTDEVICE int thrice(int n) { return 3 * n; }
      C10_LAUNCH_BOUNDS_2(32, 64) __global__ void k(double *out, float *most) {
        CUDA_KERNEL_LOOP(i, 70) gpuAtomicAdd(out, i);
        double below = WARP_SHFL_DOWN(threadIdx.x + 0.5, 3), flipped = WARP_SHFL_XOR((short)threadIdx.x, 5);
        gpuAtomicMax(most, threadIdx.x), phi::CudaAtomicMin(most + 1, -1.0f * threadIdx.x);
        if (threadIdx.x + blockIdx.x) return;
        out[1] = below + flipped, out[2] = THCCeilDiv(33, C10_WARP_SIZE) + at::ceil_div(9, 4) + GET_BLOCKS(1025);
        out[3] = THCRoundUp(1, 2) + twice(1) + thrice(1);
      }
    ]] }
    local out, most = zeros(4, "float64"), zeros(2)
    m.k { grid = 2, block = 32 }(out, most)
    assert.same({ { 69 * 35, 8.5, 7, 4 }, { 31, -31 } }, { values(out), values(most) })
    support.raises(function() m.k { grid = 1, block = 64 }(out, most) end, "32")
  end)
end)
