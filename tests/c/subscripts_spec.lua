-- The second tier's 64-bit subscripts. `PLACE(...)` gives the subscript that was used, and reads no memory.
local kiln = require "kiln"
local support = require "support"

local PRELUDE = [[
#include <stdint.h>
#define PLACE(...) (int64_t)((uintptr_t)&bytes[__VA_ARGS__] - (uintptr_t)bytes)
#define LAST(...) int64_t last = 0; for (int i = 0; i < 4; i++) for (int j = 0; j < 2; ++j) { __VA_ARGS__; } return last
int64_t is_wide(const char *bytes, int n) { LAST(last = PLACE(i * n + j)); }
]]
local BIG, INT_MAX = 1 << 30, (1 << 31) - 1
local LONG_IS_WIDE = support.target.LONG_SIZE == 8

-- A mistake in the added text would have the whole unit compiled without it, so each unit is asked.
local function load(source, cflags)
  local m = kiln.load { c = PRELUDE .. source, compiler = "cc", cflags = cflags }
  assert.equal(3 * BIG + 1, m.is_wide("", BIG))
  return m
end

local function functions_of(bodies)
  local lines = {}
  for index, body in ipairs(bodies) do
    lines[index] = ("int64_t f%d(const char *bytes, int n, int a, int b) { %s; }"):format(index, body[1])
  end
  return table.concat(lines, "\n")
end

describe("a subscript on the second tier", function()
  it("is 64 bits wide where it steps with a loop", function()
    local bodies = {
      { "LAST(last = PLACE(((i) * (n) + (j))))", 3 * BIG + 1 },
      { "LAST(last = PLACE(j + n * (i + 1) - 2))", 4 * BIG - 1 },
      { "LAST(const int at = i * n, next = at + j; last = PLACE(next))", 3 * BIG + 1 },
      { "LAST(int32_t at = i * n; { int at = 7; last = PLACE(at); } last += PLACE(at))", 3 * BIG + 7 },
      { "LAST(last = place(bytes, n, i, j))", 3 * BIG + 1 },
      { "int64_t last = 0; int k; for (k = 9; k > 2; k -= 3) last = PLACE(k * n); return last", 3 * BIG },
      { "int64_t last = 0; int k; for (k = 0; k < 4; k = k + 1) last = PLACE(k * n); return last", 3 * BIG },
      { "int64_t last = 0; int k = 0; while (k < 4) last = PLACE(k * n), k++; return last", 3 * BIG },
      { "LAST(last = PLACE(i * (int)(n + 0L) + j))", 3 * BIG + 1 },
    }
    local helper = "static int64_t place(const char *bytes, int w, int y, int x) { return PLACE(y * w + x); }\n"
    local m = load(helper .. functions_of(bodies), "-std=c99 -pedantic -Wall -Wconversion -Werror")
    for index, body in ipairs(bodies) do assert.equal(body[2], m["f" .. index]("", BIG, 0, 0), body[1]) end
  end)

  it("still wraps where a program may mean it to", function()
    local bodies = { -- `a` has wrapped around, and is 3 past `b`
      { "LAST(last = PLACE(i + (a - b)))", 6 },
      { "LAST(last = PLACE(a - b + i))", 6 },
      { "LAST(last = PLACE((unsigned char)(i + 254) + j))", 2 },
      { "LAST(last = between(bytes, a, b))", 3 },
      { "LAST(last = PLACE((i * n + n + j) & 255))", 1 },
      { "LAST(last = PLACE((i * n + n + j) % 1000))", 1 },
      { "LAST(last = PLACE(i * n + n + 1u))", 1 },
      { "LAST(last = PLACE((int)(i * n + n + j)))", 1 },
      { "LAST(unsigned u = n; int at = i * u + u + j; last = PLACE(at))", 1 },
      { "LAST(int at = i * n + n; last = PLACE(at) + (at == 0))", 1 },
      { "LAST(int at = i * n; at += n + 2; last = PLACE(at))", 2 },
      { "LAST(int at = i; { int was = at, at = i + 1; last = PLACE(was) * 10 + PLACE(at); })", 34 },
      { "LAST(int long x, at = i + 4L * (n / 8) * 2LL * 8; last = PLACE(at))", LONG_IS_WIDE and 8 * BIG + 3 or 3 },
      { "LAST(last = PLACE(i * (int)-2 + (int)sizeof(int) + 9))", 7 },
      { "typedef int T; LAST(int calls = 0; last = PLACE(i + calls++) + calls)", 4 },
      { "int64_t last = 0; for (const char *p = bytes; p < bytes + 3; p++) last = PLACE(p - bytes); return last", 2 },
    }
    local helper = "static int64_t between(const char *bytes, int to, int from) { return PLACE(to - from); }\n"
    local m = load(helper .. functions_of(bodies))
    for index, body in ipairs(bodies) do
      assert.equal(body[2], m["f" .. index]("ab", BIG, -INT_MAX, INT_MAX - 1), body[1])
    end
  end)

  it("is the same element when only its terms in another order would overflow", function()
    local m = load(functions_of({
      { "int64_t last = 0; for (int i = a; i <= a; i++) last = PLACE(b - i + a); return last" },
      { "int64_t last = 0; for (int i = a; i <= a; i++) { int at = -b + i - a; last = PLACE(at); } return last" },
    }))
    assert.same({ BIG + 9, -BIG - 9 }, { m.f1("", 0, BIG, BIG + 9), m.f2("", 0, BIG, BIG + 9) })
  end)

  it("is TinyCC's, in random expressions that do not overflow", function()
    math.randomseed(24)
    local LEAVES = { "i", "j", "i", "j", "n", "3", "u", "h", "l", "s.x", "(&s)->x", "t[j]", "t[j + 1]", "-a", "~j",
      "at", "(short)i", "(j)", "2u" }
    local function expression(depth)
      if depth == 0 or math.random(5) == 1 then return LEAVES[math.random(#LEAVES)] end
      local left, right, pick = expression(depth - 1), expression(depth - 1), math.random(12)
      if pick > 10 then return ("(%s) %s"):format(left, ({ "/ 3", "% 5", ">> 1", "& 6" })[math.random(4)]) end
      local operator = ("***---++++"):sub(pick, pick)
      return (pick % 2 == 0 and "%s %s %s" or "(%s %s %s)"):format(left, operator, right)
    end
    local bodies = {}
    for index = 1, 150 do
      bodies[index] = { ([[unsigned u = 2; short h = -3; int64_t l = 4;
        struct { int x; } s = { 5 }; int t[] = { 6, -7, 8 };
        LAST(int at = i * n - j; int other = %s; last = last * 31 + PLACE(%s) + PLACE(other))]])
        :format(expression(2), expression(3)) }
    end
    local source = functions_of(bodies)
    local wide, plain = load(source, "-O0"), kiln.load { c = PRELUDE .. source, compiler = "tcc" }
    for index, body in ipairs(bodies) do
      assert.equal(plain["f" .. index]("", 5, 2, 1), wide["f" .. index]("", 5, 2, 1), body[1])
    end
  end)

  it("is shown in an error as it was written, once", function()
    local source = "void f(float *x, int n) {\nfor (int i = 0; i < n; i++) x[i + missing] = 0; }"
    local message = support.raises(function() kiln.load { c = source, compiler = "cc" } end, "missing")
    assert.equal(1, select(2, message:gsub("error", "")))
    assert.is_nil(message:find("_Generic", 1, true))
  end)
end)
