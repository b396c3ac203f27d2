-- A macro with parameters, from its text to the function that a script gets, which is never called. An input is the
-- macro's body. It is bound, or refused with a reason.
local kiln = require "kiln"

local SOURCE = [[
  typedef struct point { int x; float *y; struct point *next; } point;
  enum colour { RED };
  static const int table[2] = { 1, 2 };
  point origin;
  int (*handler)(int);
  float sum(const float *items KILN_LEN(n), int n) { return n; }
  point *find(const char *name, ...) { return 0; }
  #define INNER(p) ((point *)(p))
  #define M(a, b, ...) ]]

return function(body)
  if body:find("[\0\r\n]") or body:find("asm") or body:find("_Pragma") then return end
  local is_loaded, m = pcall(kiln.load, { c = SOURCE .. body .. "\n", compiler = "tcc" })
  if is_loaded then pcall(function() return m.M end) end
end
