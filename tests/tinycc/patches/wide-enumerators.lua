local kiln = require "kiln"

local SOURCE = [[
  enum flags { READ = 1, LAST = 0x80000000 };
  enum { SMALL = -1, LARGE = 0x100000000 };
  enum { PLAIN = 1 };
  long long f(int a) {
    return (~0ull & ~READ) % 1000 * 1000 + (READ - 2 < 0) * 100 + sizeof SMALL * 10 + sizeof PLAIN;
  }]]

return {
  { "the small constants of a wide enum have the system compiler's type", function()
    local answer = kiln.load { c = SOURCE, compiler = "tcc" }.f(1)
    assert.equal(kiln.load { c = SOURCE, compiler = "cc" }.f(1), answer)
    assert.is_true(answer == 614144 or answer == 294084, answer) -- by C17's rule and gcc 12, or by C23's
  end },
}
