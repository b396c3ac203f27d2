-- One CUDA kernel. With no GPU, run it as: kiln --sim examples/kernel.lua
local kiln = require "kiln"

local m = kiln.load { cuda = [[
  template <typename T>
  __global__ void scale(T *x KILN_LEN(n), T by, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= by;
  }
]] }

local x = kiln.tensor({ 1, 2, 3 }, "float32", "cuda")
m.scale { n = #x }(x, 2, #x)
print(("   1, 2, 3 doubled on %s is %s"):format(kiln.cuda.devices()[1].name, table.concat(x:to("cpu"):totable(), ", ")))
