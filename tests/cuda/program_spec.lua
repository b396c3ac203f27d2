-- `kiln program.cu`, for programs that were written with only nvcc in mind.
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

describe("a CUDA program's host code", function()
  simulated("is linked with its objects, with or without C beside it", function()
    local folder = support.folder {
      ["main.cu"] = "int seven(); int main() { return seven(); }",
      ["seven.cpp"] = "int seven() { return 7; }",
      ["other.c"] = "int other(void) { return 0; }",
    }
    local function run(...) return support.run { "env", "-C", folder, ... } end
    assert.equal(0, run("c++", "-fPIC", "-c", "seven.cpp").status)
    local expected = { output = "", status = 7 }
    assert.same(expected, run(support.kiln, "--sim", "--with", "seven.o", "main.cu"))
    assert.same(expected, run(support.kiln, "--sim", "--with", "seven.o", "--with", "other.c", "main.cu"))
  end)
end)
