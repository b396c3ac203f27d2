-- Which calls wait for the second tier. Their loops are long by the count, but the optimiser removes them.
local support = require "support"

local SOURCE = [[
#include <kiln/op.h>
#include <time.h>
int nest(int n) {
  int s = 0;
  for (int i = 0; i < n; i++) for (int j = 0; j <= i; ++j) { int m = n * 2; for (int k = 0; k < m; k += 2) s = 1; }
  return s;
}
static int inner(int count) { int s = 0; for (size_t i = 0; i < (size_t)count; i++) s = 2; return s; }
int outer(int n) { int s = 0; for (int i = 0; i < n; i++) s = inner(n + 1); return s; }
int rows(const kiln_tensor *t) { return outer((int)t->shape[1]); }
int leaves(int n) { for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) if (j == 3) return 3; return 0; }
int breaks(int n) { for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) { if (j) break; } return 4; }
int guarded(int n, int on) { if (on) return outer(n); return on ? outer(n) : 5; }
int shrinks(int n) { n /= 1000; return outer(n); }
int escapes(int n) {
  int s = 0;
  for (int i = 0; i < n; i++) for (int k = 0; k < 1000; k++) { if (k * k > 9000) break; s = 7; }
  return s;
}
int spins(int ms) { for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 1000 * ms;) {} return 6; }
]]

local serial = 0

-- The call's result, and whether it waited.
local function run(call, cache)
  serial = serial + 1
  local script = ("local m = kiln.load { name = 'long', verbose = true, c = %q } print('=', m.%s)")
    :format(SOURCE .. "// " .. serial, call)
  local output = support.eval(script, { KILN_CACHE_DIR = cache or support.folder() .. "/cache" })
  return { tonumber(output:match("=\t(%d+)")), output:find("so it waits", 1, true) ~= nil }
end

describe("a script's call on a cold cache", function()
  it("waits when its loops are sure to outlast the build", function()
    assert.same({ 1, true }, run "nest(2000)")
    assert.same({ 2, true }, run "outer(100000)")
    assert.same({ 2, true }, run "rows(kiln.zeros { 1, 100000 })")
  end)

  it("waits when many passes each have a loop that cannot be counted", function()
    assert.same({ 7, true }, run "escapes(4000000)")
    assert.same({ 7, false }, run "escapes(1000)")
  end)

  it("runs at once when they are short, or may be", function()
    assert.same({ 1, false }, run "nest(20)")
    assert.same({ 3, false }, run "leaves(100000)")
    assert.same({ 4, false }, run "breaks(100000)")
    assert.same({ 5, false }, run "guarded(100000, 0)")
    assert.same({ 2, false }, run "shrinks(100000)")
  end)

  it("waits when the same call was long before the last edit", function()
    local cache = support.folder() .. "/cache"
    assert.same({ 6, false }, run("spins(300)", cache))
    assert.same({ 6, true }, run("spins(300)", cache))
    assert.same({ 6, false }, run("spins(1)", cache))
  end)
end)
