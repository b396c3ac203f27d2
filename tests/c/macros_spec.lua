-- The names that are bound on first use: macros that are more than arithmetic, and static constants.
local kiln = require "kiln"
local support = require "support"
local on_each_tier = require "support.tiers"
local raises = support.raises

local SOURCE = [[
  #include <stdio.h>
  #include <stdlib.h>
  #include <string.h>
  typedef struct { unsigned char r, g, b; } color;
  #pragma pack(push, 1)
  struct tight { char c; int i; };
  #pragma pack(pop)
  enum { BASE = 40 };
  struct { int lives; color skin; } player = { 3, { 1, 2, 3 } };
  int counter;
  int add(int a, int b) { return a + b; }
  double scale(double x, double by) { return x * by; }
  int brightness(color c) { return c.r + c.g + c.b; }
  int sum(const int *x KILN_LEN(n), int n) { int s = 0; while (n--) s += x[n]; return s; }
  long long address_of(void (*f)(void *)) { return (long long)f; }
  void increase(int *p) { ++*p; }
  static int thrice(int x) { return 3 * x; }
  static int secret;
  static int next_id(void) { static int id; return ++id; }

  static const int LIMIT = BASE + 2;
  static const double HALVES[] = { 0.5, 1.5, 2.5 };
  static const color SKY = { 10, 20, 30 };
  static const char *const GREETING = "hello";
  static const struct tight TIGHT = { 1, 77 };

  static int (*const ABSOLUTE)(int) = abs;
  _Bool is_odd(int x) { return x & 1; }
  static int mixed(int x) { x <<= 2; x += L'a'; x ^= 1; return x-- >= 0 ? x : 0; }

  #define next_is_odd(x) is_odd((x) + 1)
  #define mix(x) mixed(x)
  #define LOW_BYTE(p) ((unsigned char)(long long)(p))
  #define TEXT(x) #x
  #define QUOTED(x) TEXT(x)
  #define MAJOR 2
  #define VERSION "v" QUOTED(MAJOR) ".\x30\0!"
  #define plus add
  #define total counter
  #define length strlen
  #define RED ((color){ 255, 0, 0 })
  #define KEEP ((void (*)(void *))0)
  #define COPY ((void (*)(void *))-1)
  #define DOUBLED (counter * 2)
  #define SKIN (player.skin)
  #define add_base(x) add((x), BASE)
  #define plus_base add_base
  #define half(x) scale(x, 0.5)
  #define is_dark(c) (brightness(c) < LIMIT)
  #define sum3(x) sum(x, 3)
  #define bump() do { increase(&counter); } while (0)
  #define sixfold(x) (2 * thrice(x))
  #define BUTTON(n) (1u << ((n) - 1))
  #define show(buffer, ...) snprintf(buffer, 8, __VA_ARGS__)

  #define SQUARE(x) ((x) * (x))
  #define CLEAR(x) memset(&(x), 0, sizeof(x))
  #define PUT(s) fwrite(s, 1, sizeof(s), stdout)
  #define RESET(x) ((x) = add(x, 0))
  #define SECRET (secret + 1)
  #define NEW_ID() next_id()
  #define ORIGIN { 0, 0 }
  #define DEFAULT_SKY (&SKY)
  #define API
  #if 0
  #define ABSENT "x"
  #endif
]]

on_each_tier("a name that is bound on first use", function(load)
  local m = load { c = SOURCE, defines = { TITLE = '"a title"' } }

  it("may be a string", function()
    assert.equal("v2.0\0!", m.VERSION)
    assert.equal("a title", m.TITLE)
  end)

  it("may be an alias", function()
    assert.equal(m.add, m.plus)
    m.total = 6
    assert.same({ 6, 6, 5, 41 }, { m.counter, m.total, m.length("hello"), m.plus_base(1) })
  end)

  it("may be a struct or a pointer", function()
    m.RED.g = 9
    assert.equal(255, m.brightness(m.RED))
    assert.same({ 0, -1 }, { m.address_of(m.KEEP), m.address_of(m.COPY) })
  end)

  it("may be a static constant", function()
    assert.same({ 42, 3, 2.5, "hello", 77 }, { m.LIMIT, #m.HALVES, m.HALVES[2], m.GREETING, m.TIGHT.i })
    assert.same({ 60, 3 }, { m.brightness(m.SKY), m.ABSOLUTE(-3) })
    raises(function() m.SKY.r = 1 end, "const")
    raises(function() m.HALVES = 1 end, "not a variable")
  end)

  it("shares the module's variables", function()
    m.counter = 1
    m.bump()
    assert.equal(4, m.DOUBLED)
    m.bump()
    assert.equal(6, m.DOUBLED)
    m.SKIN.g = 50
    assert.equal(50, m.player.skin.g)
  end)

  it("may be like a function, with the checks of the call that it expands to", function()
    assert.same({ 42, 1.25, 1, 0 }, { m.add_base(2), m.half(2.5), m.is_dark({ r = 41 }), m.is_dark(m.RED) })
    assert.same({ 6, 42, 4 }, { m.sum3({ 1, 2, 3 }), m.sixfold(7), m.BUTTON(3) })
    assert.same({ true, (4 * 3 + 97 ~ 1) - 1 }, { m.next_is_odd(2), m.mix(3) })
    assert.same({ 1, 255 }, { m.LOW_BYTE(257), m.LOW_BYTE(m.COPY) })
    raises(function() m.add_base(1.5) end, "add_base: argument 1 'x'")
    raises(function() m.add_base() end, "add_base", "1 argument")
    raises(function() m.sum3({ 1, 2 }) end, "sum3: argument 1 'x' has 2 elements")
  end)

  it("may take a variable number of arguments", function()
    local buffer = kiln.new(m, "char[8]")
    assert.equal(4, m.show(buffer, "%d%s", 12, "ab"))
    assert.equal("12ab", kiln.string(buffer))
    raises(function() m.show() end, "show: expected at least 1")
  end)

  for name, reason in pairs({
    SQUARE = "no call or cast in it gives its parameter 'x' a type", CLEAR = "takes the address of its parameter 'x'",
    PUT = "depends on the C type of its parameter 's'", RESET = "assigns to its parameter 'x'",
    TEXT = "pastes or quotes", SECRET = "uses 'secret', which is static", NEW_ID = "uses 'next_id', which is static",
    ORIGIN = "an initialiser", DEFAULT_SKY = "the address of 'SKY'", API = "expands to nothing", ABSENT = "an #if",
    secret = "it is static, and not const", color = "it is a type", EOF = "it is a macro of ",
    fclose = "it is a function of ", fflush = "/include/stdio.h, which is not among the module's `headers`",
  }) do
    it("says why " .. name .. " cannot be bound", function()
      assert.is_false(kiln.has(m, name))
      assert.not_matches("did you mean", raises(function() return m[name] end, reason))
    end)
  end

  it("names the limit that a macro passes", function()
    local source = "#define LONG(a) (%s0)\n#define DEEP(a) %sa%s\n"
    local large = kiln.load { c = source:format(("a + "):rep(10001), ("("):rep(300), (")"):rep(300)), compiler = "tcc" }
    raises(function() return large.LONG end, "the limit of 20000 tokens")
    raises(function() return large.DEEP end, "the limit of 256")
  end)

  it("suggests only a near name", function()
    raises(function() return m.brigthness end, "did you mean 'brightness'?")
    assert.not_matches("did you mean", raises(function() return m.tightness_of end))
    assert.not_matches("did you mean", raises(function() return m.sin_ end))
  end)
end)

describe("a macro that a script holds", function()
  local STEP = "int count; int step(int by) { return count += by; }\n"

  it("follows the switch to the second tier", function()
    local m = kiln.load { c = STEP .. "#define twice(x) step(2 * (x))\n#define COUNT (count + 0)" }
    local twice = m.twice
    assert.equal(2, twice(1))
    assert(kiln.optimize(m))
    assert.same({ 6, 7, 7 }, { twice(2), m.step(1), m.COUNT })
    assert.equal(twice, m.twice)
  end)

  it("reaches the variables that a reload has kept, on either tier", function()
    local source, macros = support.folder() .. "/step.c", "void add(int *p) { ++*p; }\n#define bump() add(&count)\n"
    local m = kiln.load { sources = support.write(source, STEP .. macros) }
    local bump = m.bump
    bump()
    support.write(source, "int other = 5;\n" .. STEP .. macros)
    assert(kiln.reload(m))
    bump()
    assert(kiln.optimize(m))
    bump()
    assert.equal(3, m.step(0))
  end)

  it("follows a reload", function()
    local source = support.folder() .. "/step.c"
    local function write(text)
      support.write(source, "int negate(int x) { return -x; }\n" .. text)
    end
    write('#define f(x) negate(x)\n#define NAME "old"')
    local m = kiln.load { sources = source, compiler = "tcc" }
    local f = m.f
    assert.same({ -1, "old" }, { f(1), m.NAME })
    write('#define f(x) (negate(x) * 10)\n#define NAME "newer"')
    assert(kiln.reload(m))
    assert.same({ -10, "newer" }, { f(1), m.NAME })
    write("")
    assert(kiln.reload(m))
    raises(function() f(1) end, "f cannot be called: the module no longer has it")
  end)
end)

describe("a macro for an array", function()
  it("gives a new one at each read", function()
    local m = kiln.load { compiler = "tcc", c = [[
      typedef float vec3[3];
      typedef vec3 mat3[3];
      void flip(vec3 v) { v[1] = -v[1]; }
      #define UP ((vec3){ 0, 1, 0 })
      #define SCALES ((mat3){ { 1 }, { 0, 2 }, { 0, 0, 3 } })
      #define PRIMES (const int[]){ 2, 3, 5, 7 }
    ]] }
    local up = m.UP
    m.flip(up)
    assert.same({ -1, 1, 3, 4, 7 }, { up[1], m.UP[1], m.SCALES[2][2], #m.PRIMES, m.PRIMES[3] })
  end)
end)
