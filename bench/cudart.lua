-- What Kiln's CUDA runtime adds to a launch. It needs no GPU: launches go to a driver that does nothing.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local MOCK = bench.build_dir .. "/libkiln-mock-driver.so"
local LAUNCHES = 5000 -- few enough that some round is not interrupted

-- `launcher` makes the calls that a compiler writes for saxpy<<<4, 256>>>(y, x, a, n).
local SOURCE = [[
#include <stddef.h>

typedef struct { unsigned x, y, z; } dim3;
void *__cudaRegisterFatBinary(const void *), __cudaRegisterFunction(void *, void *, const char *, const char *);
int __cudaPushCallConfiguration(dim3, dim3, size_t, void *);
int __cudaPopCallConfiguration(dim3 *, dim3 *, size_t *, void **);
int cudaLaunchKernel(void *, dim3, dim3, void **, size_t, void *), cudaGetLastError(void);

__attribute__((noinline)) static void saxpy(float *y, const float *x, float a, int n) {
  dim3 grid, block;
  size_t shared;
  void *stream;
  if (__cudaPopCallConfiguration(&grid, &block, &shared, &stream)) return;
  cudaLaunchKernel((void *)saxpy, grid, block, (void *[]){&y, &x, &a, &n}, shared, stream);
}

void prepare(void) {
  static const void *wrapper[] = {0, ".version 8.0\n.entry saxpy()"};
  __cudaRegisterFunction(__cudaRegisterFatBinary(wrapper), (void *)saxpy, "saxpy", "saxpy");
}

int launcher(int count) {
  for (int i = 0; i < count; i++)
    if (!__cudaPushCallConfiguration((dim3){4, 1, 1}, (dim3){256, 1, 1}, 0, 0)) saxpy(0, 0, 2, 1024);
  return cudaGetLastError();
}
]]

if os.getenv("KILN_CUDA") ~= MOCK then
  local scratch <close> = bench.scratch()
  return io.write(bench.run({ "env", "KILN_CUDA=" .. MOCK, "KILN_CACHE_DIR=" .. scratch.path, bench.kiln, arg[0] }))
end

local m = kiln.load { c = SOURCE, compiler = "cc" }
local bare = kiln.load { sources = bench.source_dir .. "/bench/support/bare_launch.c", compiler = "cc" }
m.prepare()
local ours, direct = bench.best(200,
  function() assert(m.launcher(LAUNCHES) == 0) end,
  function() assert(bare.launch(MOCK, LAUNCHES) == 0) end)
local added = (ours - direct) / LAUNCHES
bench.row("launch: <<<>>> in a launcher", ("%s added to cuLaunchKernel's %s"):format(bench.duration(added),
  bench.duration(direct / LAUNCHES)), "at most 150 ns", added <= 150e-9)
