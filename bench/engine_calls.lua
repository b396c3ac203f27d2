-- A call through a function pointer, and a variadic call, beside a call of a bound function.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local CALLS = 200000

local m = kiln.load {
  compiler = "cc",
  c = [[
    #include <stdarg.h>

    int add(int a, int b) { return a + b; }
    int (*pointer)(int, int) = add;

    int add_extra(int a, ...) {
      va_list list;
      va_start(list, a);
      a += va_arg(list, int);
      va_end(list);
      return a;
    }

    int note(const char *text, int number) { return *text + number; }
    __attribute__((format(printf, 1, 2))) int note_extra(const char *format, ...) { return *format; }
  ]],
}

local function calls_of(subject, first)
  return function()
    local start = os.clock()
    for index = 1, CALLS do subject(first, index) end
    return (os.clock() - start) / CALLS
  end
end

local bound, pointer, variadic, with_text, with_format = bench.best(30, calls_of(m.add, 1), calls_of(m.pointer, 1),
  calls_of(m.add_extra, 1), calls_of(m.note, "%d"), calls_of(m.note_extra, "%d"))

bench.at_most("a call through a function pointer", pointer, "a bound call", bound, 1.5)
bench.at_most("a variadic call", variadic, "a bound call", bound, 4)
bench.at_most("a variadic call with a printf format", with_format, "a bound call with a string", with_text, 4)
