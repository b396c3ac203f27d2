local kiln = require "kiln"
local raises = require("support").raises

require("support.tiers")("scalars and strings", function(load)
  local m = load [[
    #include <stdbool.h>
    #include <stdint.h>
    #include <string.h>
    #define SAME(name, type) type name(type v) { return v; }
    SAME(i8, int8_t) SAME(u8, uint8_t) SAME(i16, short) SAME(u16, unsigned short) SAME(i32, int) SAME(u32, unsigned)
    SAME(i64, long long) SAME(u64, uint64_t) SAME(f32, float) SAME(f64, double) SAME(f80, long double) SAME(flag, bool)
    int calls;
    int add(int a, int b) { calls++; return a + b; }
    void nothing(void) {}
    size_t length(const char *text) { return strlen(text); }
    int last(const unsigned char *bytes KILN_LEN(n), int n) { return bytes[n - 1]; }
    const char *greeting(bool present) { return present ? "hello" : 0; }
    static int hidden(void) { return 1; }
    int other;
    int sum(__typeof__(other) count) { return hidden(); }
    int old(a, b) int a; int b; { return a + b; }
    int é(int ü) { return ü; }
  ]]

  it("checks each integer type's range", function()
    for name, range in pairs({ i8 = { -128, 127 }, u8 = { 0, 255 }, i16 = { -32768, 32767 }, u16 = { 0, 65535 },
      i32 = { -(1 << 31), (1 << 31) - 1 }, u32 = { 0, (1 << 32) - 1 } }) do
      assert.equal(range[1], m[name](range[1]))
      assert.equal(range[2], m[name](range[2] + 0.0))
      raises(function() m[name](range[1] - 1) end, name .. ": argument 1 'v'", "out of range")
      raises(function() m[name](range[2] + 1) end, "out of range")
    end
    assert.equal(math.mininteger, m.i64(math.mininteger))
    raises(function() m.i64(2.0 ^ 63) end, "out of range")
  end)

  it("passes uint64_t bit for bit", function()
    assert.equal(-1, m.u64(-1))
    assert.equal(math.mininteger, m.u64(2.0 ^ 63))
    raises(function() m.u64(2.0 ^ 64) end, "64 bits")
  end)

  it("converts floats and booleans", function()
    assert.equal(string.unpack("f", string.pack("f", 0.1)), m.f32(0.1))
    assert.equal("float", math.type(m.f64(2)))
    assert.equal(0.1, m.f80(0.1))
    assert.is_true(m.flag(true))
    assert.is_false(m.flag(0))
    raises(function() m.flag(2) end, "out of range")
    assert.equal(0, select("#", m.nothing()))
  end)

  it("refuses a wrong count or type before any C runs", function()
    raises(function() m.add(1) end, "add: expected 2 arguments, got 1")
    raises(function() m.add(1, 2, 3) end, "got 3")
    raises(function() m.add(1, 1.5) end, "add: argument 2 'b' (int): expected an integer, got 1.5")
    raises(function() m.add(1, 0 / 0) end, "expected an integer")
    raises(function() m.add("1", 2) end, "got string")
    raises(function() m.add(true, 2) end, "got boolean")
    raises(function() m.f32(nil) end, "expected a number, got nil")
    assert.equal(0, m.calls)
    assert.equal(3, m.add(1, 2))
  end)

  it("passes and returns strings", function()
    assert.equal(3, m.length("abc"))
    assert.equal(255, m.last("a\0\255", 3))
    raises(function() m.last("ab", 3) end, "has 2 elements, but 'n' is 3")
    raises(function() m.length(nil) end, "kiln.null")
    raises(function() m.length(12) end, "expected a string")
    assert.equal("hello", m.greeting(true))
    assert.is_nil(m.greeting(false))
    assert.equal(4, m["é"](4))
  end)

  it("calls old-style definitions", function()
    local old = load [[
      struct point { int x, y; };
      double mixed(c, f, s, left_out, p, n) register n; float f; signed char c; char *s; struct point p; {
        return c + f + *s + left_out + p.y + n; }
      float declared(float);
      float declared(x) float x; { return 2 * x; }
      float unsaid();
      float unsaid(x) float x; { return 2 * x; }
      int apply(f, a) int f(int); const int a[2]; { return f(a[1]); }
    ]]
    assert.equal(3, m.old(1, 2))
    assert.equal(-1 + 0.5 + 2 + 10 + 100 + 1000, old.mixed(-1, 0.5, kiln.new(old, "char", 2), 10, { y = 100 }, 1000))
    assert.same({ 3, 3, -2 }, { old.declared(1.5), old.unsaid(1.5), old.apply(function(x) return -x end, { 1, 2 }) })
    raises(function() old.mixed(300, 0, kiln.null, 0, {}, 0) end, "argument 1 'c' (signed char)")
    raises(function() old.apply(print, { 1 }) end, "has 1 element, but needs 2")
  end)

  it("loads around what it cannot bind", function()
    raises(function() m.sum(1) end, "sum cannot be called", "no Lua value can stand for parameter 1")
    raises(function() return m.hidden end, "it is static")
    assert.is_false(kiln.has(m, "hidden"))
  end)

  it("calls libm with no link flags", function()
    local maths = load [[
      #include <math.h>
      double mix(double x) { return fabs(x) + sqrtf((float)(x * x)) + round(x); }
    ]]
    assert.equal(2.5 + 2.5 - 3, maths.mix(-2.5))
  end)
end)
