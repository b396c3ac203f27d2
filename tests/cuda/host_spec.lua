-- Host code in CUDA sources: launchers, built with the system's C++ compiler when they are first wanted.
local kiln = require "kiln"
local support = require "support"
local cuda = require "cuda.helpers"

local simulating = cuda.with_simulator(it, pending)
local it = cuda.with_device(it, pending)
local raises, values, has = support.raises, cuda.values, cuda.has

local FORMS = support.source_dir .. "/tests/cuda/host/forms.cu"
local NO_TOOLS = { KILN_CC = "/no/such/compiler", CUDA_HOME = "/no/such/toolkit" }

local function line_of(text)
  local before = support.read(FORMS):match("^(.-)" .. text:gsub("%p", "%%%0"))
  return select(2, before:gsub("\n", "")) + 1
end

local function filled(launcher, count)
  local out = cuda.zeros(count, "int32")
  launcher(out)
  return values(out)
end

describe("a launcher", function()
  local spec = { sources = FORMS }
  local function forms() return kiln.load(spec) end

  it("launches from macros, lambdas, templates and headers, and keeps its lines", function()
    assert.same({ 7, 2, 3, 4, 11, 6, 24, line_of("__LINE__"), 8, 2 }, filled(forms().syntax, 10))
  end)

  it("keeps the lines of a raw string that look like directives", function()
    local shader = '\n#version 330\n#include COMMON\n#define A A\n#pragma unroll\n# 5 "a" 1\n'
    local m = kiln.load { cuda = ('const char *shader() { return R"x(%s)x" R"(%s)"; }'):format(shader, shader) }
    assert.equal(shader .. shader, m.shader())
  end)

  it("finds kernels that are private, nested, overloaded, specialized or variadic", function()
    assert.same({ 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 3 }, filled(forms().declarations, 11))
  end)

  it("passes functors, structs, functions and halves, and sees no __CUDA_ARCH__", function()
    assert.same({ 16, 10, 6, 25, -8, 10, 12, 1, 23 }, filled(forms().arguments, 9))
    assert.equal(2, forms().side())
  end)

  it("holds kernels in pointers, and gives them to the runtime", function()
    assert.same({ 20000, 2, 3, 4 }, filled(forms().pointers, 4))
  end)

  it("shares its variables with Lua and with the kernels that Lua launches", function()
    local m, out = forms(), cuda.zeros(1, "int32")
    m.reset { grid = 1, block = 1 }()
    assert.equal(101, m.variables(out))
    m.set_weight(5)
    assert.same({ 1, 5 }, m.weights:totable())
    m["weigh<1000>"] { grid = 1, block = 1 }(out) -- which no launcher makes
    assert.same({ 5102 }, values(out))
    assert.equal(103, m.variables(out))
    assert.same({ 153 }, values(out))
    m["state::calls"] = 0
    assert.equal(1, m.variables(out))
  end)

  it("takes tensors and streams, checks lengths, and has variables of its own", function()
    local m, x, y = forms(), cuda.device { 1, 2, 3 }, cuda.zeros(3)
    local stream <close> = kiln.cuda.stream()
    m.launches = 10
    m.accumulate(x, y, 3, kiln.null)
    m.accumulate(x, y, 2, stream)
    stream:synchronize()
    assert.same({ 2, 4, 3 }, values(y))
    assert.equal(12, m.launches)
    raises(function() m.accumulate(x, y, 4, kiln.null) end, "accumulate", "'x'")
  end)

  simulating("raises a finding with the kernel's line", function()
    raises(function() forms().accumulate(cuda.zeros(3), cuda.zeros(2), 3, kiln.null) end,
      "kernel 'add'", "forms.cu:" .. line_of("y[i] += x[i]"))
  end)

  it("says why a lambda cannot be launched, and what is for the device alone", function()
    raises(function() filled(forms().with_lambda, 1) end, "apply cannot be launched", "lambda", "operator()")
    raises(function() forms().misuse() end, "successor", "device alone")
    raises(function() return forms().successor end, "__device__ function")
  end)

  it("leaves no last error behind once a failure has been raised", function()
    local other = kiln.load { c = "int cudaGetLastError(void); int ask(void) { return cudaGetLastError(); }" }
    raises(function() filled(forms().with_lambda, 1) end, "cannot be launched")
    assert.equal(0, other.ask())
  end)

  it("runs from an export, with no compiler and no NVRTC", function()
    local path = support.folder() .. "/forms" .. support.target.SHARED_SUFFIX
    kiln.export(forms(), path)
    local result = support.run({ support.kiln, "-e", ([[
      local kiln = require "kiln"
      local m, out = kiln.load_module(%q), kiln.zeros({ 11 }, "int32", "cuda")
      m.declarations(out)
      print(table.concat(out:to("cpu"):totable(), " "), m.variables(out), m["state::calls"])]]):format(path)
    }, NO_TOOLS)
    assert.equal("1 2 3 4 5 6 7 8 9 10 3\t1\t1\n", result.output)
  end)
end)

describe("the host half", function()
  it("is not built for kernels alone, and its errors have their lines", function()
    local root = support.folder { ["main.cu"] = "__global__ void k(int *x) { *x = 1; }\nvoid go(int *x) {\n  k<<<1,\n"
      .. "    1>>>(x, missing);\n}\n" }
    local script = ('local m = require "kiln".load { root = %q, sources = "main.cu" } print(type(m.k)) print(m.go)')
      :format(root)
    local result = support.run({ support.kiln, "-e", script }, { KILN_CC = NO_TOOLS.KILN_CC })
    has(result.output, "function\n", "host code needs a C++ compiler")
    local m = kiln.load { root = root, sources = "main.cu" }
    raises(function() return m.og end, "has no 'og'")
    raises(function() return m.go end, "main.cu:4:", "missing", "1>>>(x, missing);")
  end)

  it("compiles only the instances for the dtypes that run, and is cached", function()
    local script = ([==[
      local kiln = require "kiln"
      local m = kiln.load { verbose = true, root = %q, cuda = [[
        template <class T, int n> __global__ void k(int *x) { x[n] = sizeof(T); }
        template <class T> void both(int *x) { k<T, 0><<<1, 1>>>(x); k<T, 1><<<1, 1>>>(x); }
        extern "C" void go(int *x, bool is_wide) { is_wide ? both<double>(x) : both<short>(x); }]] }
      local x = kiln.zeros({ 2 }, "int32", "cuda")
      m.go(x, false)
      print("sum", x:to("cpu"):sum())]==]):format(support.folder())
    local output = support.eval(script)
    has(output, "NVRTC compiled k<short, 0>, k<short, 1>", "sum\t", "4")
    cuda.lacks(output, "double")
    output = support.eval(script)
    has(output, "sum\t")
    cuda.lacks(output, "running")
    cuda.lacks(output, "NVRTC compiled")
  end)

  it("gives all instances the same variables, also those that only instances have", function()
    local m = kiln.load { cuda = [[
      template <class T> __device__ T counter;
      template <class T> __global__ void k(int *x) { *x = ++counter<int>; }
      void go(int *x) { k<float><<<1, 1>>>(x); k<double><<<1, 1>>>(x); k<float><<<1, 1>>>(x); }]] }
    assert.same({ 3 }, filled(m.go, 1))
  end)

  it("reloads with its kernels, whose variables stay", function()
    local function source(step)
      return ([[
        __device__ int total;
        __managed__ int seen[2] = { 0, 40 };
        template <int n> __global__ void k() { seen[0] = total += n; }
        extern "C" int go() { k<%d><<<1, 1>>>(); cudaDeviceSynchronize(); return seen[0] + ++seen[1]; }]]):format(step)
    end
    local root = support.folder { ["main.cu"] = source(1) }
    local m = kiln.load { root = root, sources = "main.cu" }
    local go = m.go
    assert.equal(1 + 41, go())
    assert.same({ 1, 41 }, m.seen:totable())
    raises(function() m["k<5>"] { grid = 1, block = 1 }() end, "holds the addresses")
    support.write(root .. "/main.cu", source(100))
    assert(kiln.reload(m))
    assert.equal(101 + 42, go())
  end)

  it("is built for each dtype, and launches from other threads", function()
    local m = kiln.load { dtypes = { "float32", "int16" }, cuda = [[
      #include <kiln/op.h>
      #include <pthread.h>
      template <class T> __global__ void k(T *x) { *x = sizeof(kiln_scalar); }
      static void *work(void *x) { k<<<1, 1>>>((kiln_scalar *)x); cudaDeviceSynchronize(); return 0; }
      extern "C" void go(kiln_scalar *x) {
        pthread_t other;
        pthread_create(&other, 0, work, x);
        pthread_join(other, 0);
      }]] }
    for dtype, size in pairs { float32 = 4, int16 = 2 } do
      local x = cuda.zeros(1, dtype)
      m.go(x)
      assert.same({ size }, values(x))
    end
  end)

  it("is linked with the C that calls it, loaded or exported", function()
    local spec = {
      name = "joined",
      c = [[
        void fill(int *x, int value);
        int offset(void) { return 30; }
        void fill_twice(int *x) { fill(x, 1); fill(x + 1, 2); }]],
      cuda = [[
        extern "C" int offset(void);
        extern "C" __global__ void plain(int *x) { *x = 9; }
        template <class T> __global__ void k(T *x, T value) { *x = value; }
        extern "C" void fill(int *x, int value) { k<<<1, 1>>>(x, value + offset()); }]],
    }
    local path = support.folder() .. "/joined" .. support.target.SHARED_SUFFIX
    kiln.export(kiln.load(spec), path)
    for _, m in ipairs { kiln.load(spec), kiln.load_module(path) } do
      assert.same({ 31, 32 }, filled(m.fill_twice, 2))
      assert.same({ 9 }, filled(m.plain { grid = 1, block = 1 }, 1))
    end
  end)

  it("knows CUB's types", function()
    local m = kiln.load { cuda = [[
      #include <cub/block/block_reduce.cuh>
      template <int n> struct Sum {
        using BlockReduce = cub::BlockReduce<int, n>;
        using Room = typename BlockReduce::TempStorage;
      };
      template <class S> __global__ void k(int *out) {
        extern __shared__ char room[];
        int sum = typename S::BlockReduce(*(typename S::Room *)room).Sum((int)threadIdx.x);
        if (threadIdx.x == 0) *out = sum;
      }
      extern "C" void go(int *out) { k<Sum<64>><<<1, 64, sizeof(Sum<64>::Room)>>>(out); }]] }
    assert.same({ 63 * 64 // 2 }, filled(m.go, 1))
  end)
end)
