-- tests/reload/state_spec.lua has the cases for keeping state.
local kiln = require "kiln"
local support = require "support"

local SOURCE = [[int global; static int own, *pointer = &own;
  int f(void) { static int local; return %d + 100 * ++global + 10 * ++*pointer + ++local + own; }]]

return {
  { "new code reaches old variables directly, through its table and through its data", function()
    local root = support.folder({ ["a.c"] = SOURCE:format(0) })
    local m = kiln.load { root = root, sources = "a.c", compiler = "tcc" }
    assert.equal(112, m.f())
    support.write(root .. "/a.c", SOURCE:format(1000))
    assert(kiln.reload(m))
    assert.equal(1224, m.f())
  end },
}
