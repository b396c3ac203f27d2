-- A script's call that goes over to optimised code while it runs. Each runs until it sees that it has.
local support = require "support"

local PRELUDE = [[
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>
static int is_optimized(void) { int one = 1; return __builtin_constant_p(one); }
#define UNTIL_OPTIMIZED for (time_t start = time(0); !is_optimized() && time(0) < start + 30;)
]]

-- What the script prints, and the log.
local function run(files, script)
  local folder = support.folder({ ["prelude.h"] = PRELUDE, ["a.c"] = '#include "prelude.h"\n' .. files[1],
    ["b.c"] = files[2], ["script.lua"] = "local m = kiln.load { sources = '*.c', verbose = true }\n" .. script })
  local output = support.run({ support.kiln, folder .. "/script.lua" }, { KILN_CACHE_DIR = folder .. "/cache" }).output
  return (output:gsub("kiln: [^\n]*\n", ""):gsub("==%d+==WARNING: ASan doesn't fully[^\n]*\n", "")), output
end

describe("a running call", function()
  it("enters optimised static functions, with its variables, addresses and errno as they were", function()
    local printed, log = run({ [[
      typedef struct { double x; int n; } pair;
      static long long total;
      int other(void);
      static const char *name(void) { return "kept"; }
      static int *counter(void) { static int n = 5; return &n; }
      static pair step(pair p, char by, ...) {
        va_list more;
        va_start(more, by);
        p.x += va_arg(more, double), p.n += by, total += 3;
        va_end(more);
        return p;
      }
      static inline int same(int x) { return x; }
      int run(void) {
        const char *text = name();
        int *n = counter(), (*held)(int) = same, wrong = 0;
        pair p = { 0, 0 };
        errno = 77;
        UNTIL_OPTIMIZED p = step(p, 1, 0.5), ++*counter(), wrong |= errno != 77;
        for (int i = 0; i < 9; i++) p = step(p, 1, 0.5), ++*counter();
        wrong |= p.x * 2 != p.n || total != 3LL * p.n || *n != 5 + p.n || n != counter() || text != name();
        return is_optimized() + 10 * other() + 100 * (wrong || held != same || held(4) != 4);
      }
      int grows(void) { return total++ > 27; }]],
      [[static int same(int x) { int one = 1; return 2 * x * __builtin_constant_p(one); }
      int other(void) { return same(1); }]],
    }, "print(m.run(), kiln.optimize(m), m.grows())")
    assert.equal("21\ttrue\t1\n", printed, log)
  end)

  it("keeps to TinyCC's branches, where the second tier has others", function()
    local printed, log = run({ [[
      #ifdef __TINYC__
      static int pick(int a, int b) { return b - a; }
      #define PICK pick(1, 4)
      #else
      static int pick(double a) { return (int)a; }
      #define PICK pick(3.0)
      #endif
      int run(void) { UNTIL_OPTIMIZED {} return 10 * is_optimized() + PICK; }]] }, "print(m.run())")
    assert.equal("13\n", printed, log)
  end)

  it("has a crash after that reported at its line", function()
    local printed, log = run({ [[
      static int peek(int *p) { return *p; }
      int run(int *p) { UNTIL_OPTIMIZED {} return peek(p); }]] }, "print(pcall(m.run, kiln.null))")
    assert.matches("^false\trun: segmentation fault .* in peek at .*a%.c:2", printed, log)
  end)

  it("goes over between parallel loops, in code that has left a handler for the exit", function()
    local printed, log = run({ [[
      #include <kiln/op.h>
      #include <stdio.h>
      static int seen;
      static void body(int64_t begin, int64_t end, void *user) { if (!begin) seen = is_optimized(); }
      static void last(void) { printf("last %d\n", is_optimized()); }
      int run(void) {
        atexit(last);
        for (time_t start = time(0); !seen && time(0) < start + 30;) kiln_parallel_for(8, 1, body, 0);
        return seen;
      }]] }, "print(m.run())")
    assert.equal("1\nlast 1\n", printed, log)
  end)

  it("is not broken into by a finalizer, and keeps its floating-point flags", function()
    local printed, log = run({ [[
      #include <fenv.h>
      int is_busy;
      int run(void) {
        is_busy = 1, feclearexcept(FE_ALL_EXCEPT);
        UNTIL_OPTIMIZED {}
        is_busy = 0;
        return is_optimized() + 10 * fetestexcept(FE_ALL_EXCEPT);
      }]] }, [[
      local intruders = 0
      local function litter()
        setmetatable({}, { __gc = function() intruders = intruders + m.is_busy; litter() end })
      end
      litter()
      collectgarbage("incremental", 100, 1000)
      collectgarbage()
      print(m.run(), intruders, collectgarbage("isrunning"))]])
    assert.equal("1\t0\ttrue\n", printed, log)
  end)

  it("stays on TinyCC if any module's code may be running as a signal's handler", function()
    local printed, log = run({ [[
      int run(void) {
        for (clock_t start = clock(); !is_optimized() && clock() - start < CLOCKS_PER_SEC;) {}
        return is_optimized();
      }]] }, [==[
      kiln.load { c = [[#include <signal.h>
        static void handle(int number) { (void)number; }
        void install(void) { signal(SIGTERM, handle); }]] }.install()
      print(m.run())]==])
    assert.equal("0\n", printed, log)
  end)

  it("writes nothing below a small stack that it has made inside its own", function()
    if support.is_windows then return pending("Windows has no makecontext") end
    local printed, log = run({ [[
      #include <ucontext.h>
      static void spin(void) { for (clock_t start = clock(); !is_optimized() && clock() - start < CLOCKS_PER_SEC;) {} }
      int run(void) {
        struct { char below[1 << 16], stack[1 << 12]; } own = { 0 };
        ucontext_t outer, inner;
        getcontext(&inner);
        inner.uc_stack.ss_sp = own.stack, inner.uc_stack.ss_size = sizeof own.stack, inner.uc_link = &outer;
        makecontext(&inner, spin, 0);
        swapcontext(&outer, &inner);
        int written = 0;
        for (size_t i = 0; i < sizeof own.below; i++) written += own.below[i] != 0;
        return written;
      }]] }, "print(m.run())")
    assert.equal("0\n", printed, log)
  end)
end)
