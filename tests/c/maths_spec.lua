-- The C library's maths, where a careless library gives other digits. The expected values are from exact arithmetic.
local kiln = require "kiln"
local support = require "support"

local function cases(load)
  local m
  setup(function()
    m = load [[
      #include <math.h>
      static double (*volatile called)(double, double, double) = fma;
      static float (*volatile called_float)(float, float, float) = fmaf;
      double fused(double a, double b, double c) { return called(a, b, c); }
      float fused_float(float a, float b, float c) { return called_float(a, b, c); }
      double sine(double x) { return sin(x); }
      double cosine(double x) { return cos(x); }
      double product(double x) { return sin(x) * cos(x); }
      double power(double x, double y) { return pow(x, y); }
      double area(double x) { return acosh(x); }
      double gamma_of(double x) { return tgamma(x); }
      float gamma_float(float x) { return tgammaf(x); }
      double rounded(double x) { return round(x) + lround(x) + llround(x) + roundl(x); }
      float rounded_float(float x) { return roundf(x) + lroundf(x) + llroundf(x); }]]
  end)

  it("rounds fma once", function()
    assert.equal(0x1.eb851eb851eb8p-58, m.fused(0.1, 0.7, -(0.1 * 0.7)))
    assert.equal(-0x1.eb8520p-32, m.fused_float(0.1, 0.7, -0x1.1eb852p-4))
  end)

  it("rounds both products of a complex one", function()
    local complex = load [[
      void square(double *restrict c, const double *restrict a, const double *restrict b, long n) {
        for (long i = 0; i < n; i++) {
          c[2 * i] = a[2 * i] * b[2 * i] - a[2 * i + 1] * b[2 * i + 1];
          c[2 * i + 1] = a[2 * i] * b[2 * i + 1] + a[2 * i + 1] * b[2 * i];
        }
      }]]
    local tenths, squares = kiln.full({ 64 }, 0.1, "float64"), kiln.zeros({ 64 }, "float64")
    complex.square(squares, tenths, tenths, 32)
    assert.same({ 0, 0.1 * 0.1 * 2 }, { table.unpack(squares:totable(), 1, 2) })
  end)

  it("keeps the digits of sin and cos near a multiple of pi, and far from 0", function()
    assert.near(1.2246467991473532e-16, m.sine(math.pi), 1e-31)
    assert.near(6.123233995736766e-17, m.cosine(math.pi / 2), 1e-31)
    assert.near(-0.8522008497671888, m.sine(1e22), 1e-15)
    assert.near(-1.2246467991473532e-16, m.product(math.pi), 1e-31)
  end)

  it("keeps the digits of a large whole power, and of acosh near 1", function()
    assert.near(2.718281827193246621, m.power(1 + 2 ^ -30, 1 << 30), 1e-15)
    assert.same({ 1, 1, -8 }, { m.power(1, 0 / 0), m.power(-1, math.huge), m.power(-2, 3) })
    assert.near(4.315837287180595797e-5, m.area(1 + 2 ^ -30), 2e-20)
  end)

  it("rounds a half away from 0, and nothing less", function()
    assert.same({ 0, 4, -12 }, { m.rounded(0.5 - 2 ^ -54), m.rounded(0.5), m.rounded(-2.5) })
    assert.same({ 0, 3, -9 }, { m.rounded_float(0.5 - 2 ^ -25), m.rounded_float(0.5), m.rounded_float(-2.5) })
  end)

  it("gives infinity for the gamma of a large number", function()
    assert.same({ 24, math.huge, math.huge }, { m.gamma_of(5), m.gamma_of(1e38), m.gamma_float(1e22) })
  end)
end

it("Lua's own maths keeps those digits", function()
  assert.near(1.2246467991473532e-16, math.sin(math.pi), 1e-31)
  assert.near(2.718281827193246621, (1 + 2 ^ -30) ^ (1 << 30), 1e-15)
end)

require("support.tiers")("the C library", cases)

describe("the C library, in an export", function()
  local function exported(code, options)
    local path = support.folder() .. "/maths" .. support.target.SHARED_SUFFIX
    return kiln.load_module(kiln.op { c = code }:export(path, options))
  end

  cases(exported)

  it("gives way to a function that is linked in", function()
    local addon = support.folder { ["own.c"] = "double cos(double x) { return 7 * x; }" } .. "/own.c"
    local m = exported([[
      #include <math.h>
      double sine(double x) { return sin(x); }
      double cosine(double x) { return cos(x); }]], { addons = { addon } })
    assert.near(1.2246467991473532e-16, m.sine(math.pi), 1e-31)
    assert.equal(14, m.cosine(2))
  end)
end)
