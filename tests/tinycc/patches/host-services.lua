local support = require "support"

return {
  { "a header comes from Kiln's memory, and a symbol from an import", 42, [[
    #include <kiln/op.h>
    int twice(int);
    int f(int a) { return twice(21 * a); }]], other = "int twice(int a) { return 2 * a; }" },

  -- tests/host/allocation_test.c covers the errors on which libtcc would exit.
  { "nothing is printed, by the preprocessor or on an error", function()
    local printed = support.eval([[
      kiln.load { compiler = "tcc", c = "#warning careful\nint f(void) { return 1; }" }
      io.write(tostring((pcall(kiln.load, { compiler = "tcc", c = "int f(void) { return missing; }" }))))]])
    assert.equal("false", printed)
  end },
}
