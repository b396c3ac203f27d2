-- tests/host/allocation_test.c also fails each of TinyCC's allocations in turn.
local kiln = require "kiln"
local support = require "support"

return {
  { "a source compiles after one that was refused its memory in mid-statement", function()
    local greedy = "int f(int n) { int a[n]; switch (n) { case 1:; static char big[1L << 30] = { 1 }; } return 0; }"
    support.raises(function() kiln.load { c = greedy, compiler = "tcc" } end, "256 MiB")
    local modest = "#define TWICE(x) (2 * (x))\nint f(int n) { int a[n]; return TWICE(sizeof a); }"
    assert.equal(24, kiln.load({ c = modest, compiler = "tcc" }).f(3))
  end },
}
