local kiln = require "kiln"

local m = kiln.load {
  c = [[
    float dot(const float *a KILN_LEN(n), const float *b KILN_LEN(n), int n) {
      float s = 0;
      for (int i = 0; i < n; i++) s += a[i] * b[i];
      return s;
    }
  ]],
  cuda = [[
    template <typename T>
    __global__ void scale(T *x, T by, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) x[i] *= by;
    }
  ]],
}

local x = kiln.tensor({ 1, 2, 3 }, "float32")
print(m.dot(x, x, 3))                        --> 14.0

local d = x:to("cuda")                       -- on a GPU, or under `kiln --sim`
m.scale { grid = 1, block = 32 }(d, 2, 3)    -- T is deduced from d
print(d:to("cpu")[2])                        --> 6.0

print(select(2, pcall(m.dot, x:to("float64"), x, 3)))
--> dot: argument 1 'a' (const float *): expected a float32 tensor, got float64
print(select(2, pcall(m.dot, x, x, 1000)))
--> dot: argument 1 'a' has 3 elements, but 'n' is 1000
