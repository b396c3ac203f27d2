local kiln = require "kiln"

local base = kiln.op {
  name = "scaled",
  c = "int scale(int x) { return FACTOR * x; }",
  defines = { FACTOR = 2 },
  cflags = "-O2 -Wall",
}
local triple = base:extend {
  defines = { FACTOR = 3 },
  cflags = function(self) return { self.parent.cflags, "-g" } end,
}
print(base:load().scale(5), triple:load().scale(5))   --> 10 15
print(table.concat(triple.cflags, " "))               --> -O2 -Wall -g

local counter = kiln.load { c = "int count(void) { static int n; return ++n; }" }
counter.count()
print(kiln.optimize(counter))                         --> nil it has writable state (n)
print(kiln.optimize(counter, { reset = true }))       --> true
print(kiln.info(counter).tier, counter.count())       --> cc 1

local checked = kiln.load { check = true, c = "float at(const float *x, int i) { return x[i]; }" }
local _, problem = pcall(checked.at, kiln.ones({ 3 }), 3)
print(problem:match("4 bytes .-'x'"))                 --> 4 bytes past the end of argument 1 'x'
