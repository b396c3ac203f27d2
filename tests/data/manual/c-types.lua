local kiln = require "kiln"

local m = kiln.load { c = [[
  #include <stdlib.h>
  struct vec { float x, y, z; };
  enum axis { X, Y, Z };
  int calls;

  float trace(int n, const float *a KILN_LEN(n * n)) { return n ? a[0] + a[n * n - 1] : 0; }
  struct vec doubled(struct vec v) { calls++; return (struct vec){2 * v.x, 2 * v.y, 2 * v.z}; }
  void make_squares(int n, int **out) {
    *out = malloc(n * sizeof **out);
    for (int i = 0; i < n; i++) (*out)[i] = i * i;
  }
  void release(void *p) { free(p); }
  int twice(int (*f)(int), int x) { return f(f(x)); }
]] }

print(m.trace(2, { 1, 2, 3, 4 }))                  --> 5.0
print(select(2, pcall(m.trace, 3, { 1, 2, 3, 4 })))
--> trace: argument 2 'a' has 4 elements, but 'n * n' is 9

local v = kiln.new(m, "struct vec", { x = 1 })
v.y = 2
print(m.doubled(v).y, m.calls, m.Z)                --> 4.0 1 2

local out = kiln.new(m, "int *")                   -- a box, for a pointer that C writes through
m.make_squares(4, out)
local squares <close> = kiln.gc(out[0], m.release)
print(squares[3], kiln.view(squares, { 2, 2 })[1][0])   --> 9 4

print(m.twice(function(x) return x + 10 end, 1))   --> 21
local square = kiln.callback(m, "int (*)(int)", function(x) return x * x end)
print(m.twice(square, 3))                          --> 81

local z = kiln.load { headers = "zlib.h", libraries = "z" }
print(("%x"):format(z.crc32(0, "123456789", 9)), z.Z_BEST_SPEED)   --> cbf43926 1
