local kiln = require "kiln"

return {
  { "the second tier takes over arrays and structs of a few bytes", function()
    local m = kiln.load { c = [[
      char a[1] = { 1 }, b[2] = { 2 }, c[1] = { 3 };
      struct { short n; } d = { 4 }, e = { 5 };
      int f(void) { return a[0]++ + b[0]++ + c[0]++ + d.n++ + e.n++; }]] }
    assert.same({ 15, true, 20 }, { m.f(), kiln.optimize(m), m.f() })
  end },
}
