-- tests/c/bridge_spec.lua has the cases in which a poll is due. Only code that may be replaced has one.
local kiln = require "kiln"

return {
  { "a function's arguments outlast the test for a poll", function()
    local m = kiln.load { c = [[
      struct big { long long a, b, c; };
      static struct big add(struct big x, float y, int n, int z[n]) { x.c += (int)y + z[n - 1]; return x; }
      int f(int a) { return (int)add((struct big){ 1, 2, 40 }, 2.0f, a + 1, (int[]){ 0, 3 }).c; }]] }
    assert.same({ "tcc", 45 }, { kiln.info(m).tier, m.f(1) })
  end },
}
