-- A CUDA program that checks no status and uses a name that CUDA 13 dropped, as much old code does.
local support = require "support"
local cuda = require "cuda.helpers"

local simulated = cuda.with_simulator(it, pending)

describe("a careless CUDA program", function()
  local folder = support.folder {
    ["main.cu"] = [[
      #include <stdio.h>
      __global__ void set(int *x) { *x = 7; }
      int main() {
        int *x, value = 0;
        cudaMalloc(&x, sizeof value);
        set<<<1, 1>>>(x);
        cudaThreadSynchronize();
        cudaMemcpy(&value, x, sizeof value, cudaMemcpyDeviceToHost);
        printf("%d\n", value);
      }]],
  }

  simulated("runs, and Kiln says so if it has no device", function()
    local command = { support.kiln, folder .. "/main.cu" }
    assert.same({ output = "7\n", status = 0 }, support.run(command, { KILN_CUDA = "sim" }))
    local result = support.run(command, { KILN_CUDA = folder .. "/no-driver.so" })
    cuda.has(result.output, "no-driver.so")
  end)
end)
