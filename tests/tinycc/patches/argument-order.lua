local kiln = require "kiln"

-- The order is the system compiler's, whichever that is, so each case asks it.
local function agrees(title, c)
  return { title, function()
    c = [[
      static int count;
      static int bump(void) { return ++count; }
      static long digits(long a, long b, long c) { return 10000 * a + 100 * b + c; }
    ]] .. c
    assert.equal(kiln.load { c = c, compiler = "cc" }.f(1), kiln.load { c = c, compiler = "tcc" }.f(1))
  end }
end

return {
  agrees("calls among arguments", "long f(int a) { return digits(bump(), digits(0, 0, bump()), a ? a, bump() : 0); }"),
  agrees("a variable is read at its turn", "long f(int a) { return digits(count, bump(), count); }"),
  agrees("a local whose address escapes", [[
    static int twice(int *p) { return *p *= 2; }
    long f(int a) { return digits(a, twice(&a), a); }]]),
  agrees("literals, blocks and labels", [[
    long f(int a) {
      return digits((int[]){ bump(), 0 }[0], ({ int n = 0; again: if (bump() < 5) goto again; n + count; }), count < 3);
    }]]),
  agrees("structs and unnamed arguments", [[
    #include <stdarg.h>
    typedef struct { long n, unused[3]; } big;
    static big make(big first, ...) {
      va_list rest;
      va_start(rest, first);
      double second = va_arg(rest, double);
      first.n = digits(first.n, second, va_arg(rest, int));
      va_end(rest);
      return first;
    }
    long f(int a) { return make((big){ bump() }, (float)bump(), count).n; }]]),
  { "the function is chosen before its arguments", 1, [[
    static int first(int n) { return 1; }
    static int second(int n) { return 2; }
    static int (*chosen)(int) = first;
    static int choose(void) { chosen = second; return 0; }
    int f(int a) { return chosen(choose()); }]] },
  { "an error names the line of its argument", function()
    local c = "int g(int, int, int);\nint f(void) {\nreturn g(g(1, 2, 3),\nmissing,\ng(4, 5, 6)); }"
    local loaded, message = pcall(kiln.load, { c = c, compiler = "tcc" })
    assert(not loaded and tostring(message):find(":4:[^\n]*missing"), message)
  end },
}
