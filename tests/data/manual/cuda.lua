local kiln = require "kiln"

local m = kiln.load { cuda = [[
  __constant__ float bias;

  template <typename T>
  __global__ void scale(T *x KILN_LEN(n), T by, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = x[i] * by + bias;
  }
]] }

local x = kiln.tensor({ 1, 2, 3 }, "float32", "cuda")
m.bias = 0.5
m.scale { n = 3 }(x, 2, 3)
print(x:to("cpu")[2])                              --> 6.5
print(select(2, pcall(m.scale { n = 4 }, x, 2, 4)))
--> scale<float>: argument 1 'x' has 3 elements, but 'n' is 4

local ptx = kiln.cuda.compile({ cuda = "__global__ void nothing() {}" }, { arch = "sm_90" })
print(ptx:match("%.target %S+"))                   --> .target sm_90

local stream <close> = kiln.cuda.stream()
local host = kiln.cuda.pin(kiln.tensor({ 4, 5, 6 }))
local start = stream:record()
stream:copy(x, host)
m.scale { n = 3, stream = stream }(x, 10, 3)
stream:copy(host, x)
local seconds = start:elapsed(stream:record())     -- waits for both events
print(host[0], seconds > 0)                        --> 40.5	true
