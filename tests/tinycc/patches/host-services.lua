local kiln = require "kiln"
local support = require "support"

return {
  { "a header comes from Kiln's memory, and a symbol from an import", 42, [[
    #include <kiln/op.h>
    int twice(int);
    int f(int a) { return twice(21 * a); }]], other = "int twice(int a) { return 2 * a; }" },

  { "an error while linking neither prints nor exits", function()
    local printed = support.eval([[
      local text = '__asm__(".data; far: .long puts"); int f(void) { return 1; }'
      io.write(tostring((pcall(kiln.load, { compiler = "tcc", c = text }))))]])
    assert.equal("false", printed)
  end },
}
