-- The assembler inside NVRTC: its verdict on inline PTX, and what it says that each kernel needs.
local kiln = require "kiln"
local support = require "support"
local cuda = require "cuda.helpers"

local with_ptxas = cuda.with_program("ptxas", it, pending)
local it = cuda.with_nvrtc(it, pending)

local function compile(files, options)
  return function() return kiln.cuda.compile({ root = support.folder(files), sources = "main.cu" }, options) end
end

describe("inline PTX", function()
  it("that is no instruction fails the load at its own line", function()
    support.raises(compile {
      ["main.cu"] = '#include "é.h"\n__global__ void k(int *x) {\n  *x = 1;\n  product();\n}',
      ["é.h"] = '__device__ void product() {\n\n  asm volatile("mma.sync.bogus;");\n}',
    }, "é.h:3: error: in PTX: Unknown modifier '.bogus'", 'asm volatile("mma.sync.bogus;");')
    support.raises(compile { ["main.cu"] = '#define RUN asm("not PTX at all;")\n__global__ void k() {\n  RUN;\n}' },
      "main.cu:3: error: in PTX:")
  end)

  it("for a newer device says which", function()
    local files = { ["main.cu"] = '__global__ void k() { asm volatile("cp.async.wait_all;"); }' }
    support.raises(compile(files, { arch = "sm_75" }), "main.cu:1", "put -arch=sm_80 in cuda_flags")
    cuda.has(compile(files, { arch = "sm_80" })(), ".target sm_80", "cp.async.wait_all")
  end)

  it("is all that brings in the assembler", function()
    local function with(body) -- an option that only the assembler refuses
      return pcall(kiln.cuda.compile, { cuda = body, cuda_flags = "-Xptxas --no-such-option" })
    end
    assert.is_true(with("__global__ void k() { __syncthreads(); } void host() { asm(\"nop\"); }"))
    assert.is_false((with('__global__ void k() { asm("membar.gl;"); }')))
  end)
end)

describe("the assembler's report", function()
  with_ptxas("gives each kernel's own registers, spills and shared memory", function()
    local ptx = kiln.cuda.compile { cuda = [=[
      __device__ __noinline__ int pick(int *x) {
        int all[64];
        for (int i = 0; i < 64; i++) all[i] = x[i];
        return all[*x];
      }
      extern "C" __global__ void tiled(int *x) { __shared__ int s[100]; s[x[0]] = 1; *x = s[x[1]] + pick(x); }
      extern "C" __global__ __launch_bounds__(1024, 1) void crowded(volatile float *x) {
        float all[100];
        _Pragma("unroll") for (int i = 0; i < 100; i++) all[i] = x[i];
        _Pragma("unroll") for (int i = 0; i < 100; i++) x[i] = all[99 - i];
      }
    ]=] }
    local input = support.write(support.folder() .. "/code.ptx", ptx)
    local log = support.run({ "ptxas", "-v", "-arch=sm_90", input, "-o", input .. ".cubin" }).output
    local found = dofile(support.source_dir .. "/lua/kiln/cuda/assembler.lua").resources(log)
    assert.same({ 400, 0, 0 }, { found.tiled.shared, found.tiled.spills, found.crowded.shared })
    assert.equal(65536 // 1024, found.crowded.registers)
    assert.is_true(found.crowded.spills >= (100 - 64) * 4)
    assert.is_nil(found.pick)
  end)
end)
