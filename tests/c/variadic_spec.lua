local kiln = require "kiln"
local support = require "support"
local raises = support.raises

-- Structs of each kind that the calling convention tells apart, and how to add up their fields.
local RECORDS = {
  { "struct { char a, b, c; }", "a b c" },
  { "struct { float a, b, c; }", "a b c" },
  { "struct { int a; float b; double c; }", "a b c" },
  { "struct { double a; long long b; }", "a b" },
  { "struct { long long a, b; }", "a b" },
  { "struct { double a, b, c; }", "a b c" },
  { "struct { long double a; }", "a" },
  { "struct { float a; int b : 9; }", "a b" },
  { "struct __attribute__((packed)) { char a; int b; }", "a b" },
  { "union { float a; int b; }", "a" },
  { "union { long double a; double b; }", "a" },
  { "struct { struct { float a; }; float b; }", "a b" },
  { "struct { double a, b, c, d; }", "a b c d" },
  { "struct { float a, b, c, d, e; }", "a b c d e" },
  { "struct { long double a, b; }", "a b" },
  { "struct { float a, more[2]; }", "a" },
  { "struct { float a; double b; }", "a b" },
  { "struct { float a, b, none[0]; }", "a b" },
}
local ALIGNED = "struct __attribute__((aligned(16))) { long long a, b; }"
local IS_AARCH64 = support.private("kiln.target").MACHINE == "aarch64"
if not IS_AARCH64 then RECORDS[#RECORDS + 1] = { ALIGNED, "a b" } end

-- `fold` reads an argument for each letter. `echoN` takes and returns record N, with the fold added to it.
local function folding_source()
  local typedefs, cases, echoes = {}, {}, {}
  for index, record in ipairs(RECORDS) do
    typedefs[index] = ("typedef %s r%d;"):format(record[1], index)
    cases[index] = ("case %d: { r%d r = va_arg(*list, r%d); %s break; }"):format(
      64 + index, index, index, (record[2]:gsub("%a", "ADD(r.%0);")))
    echoes[index] = ("r%d echo%d(r%d r, const char *kinds, ...) { FOLD; r.a += sum %% 50; return r; }"):format(
      index, index, index)
  end
  return table.concat(typedefs, "\n") .. "\n" .. [[
    #include <stdarg.h>
    #define ADD(x) sum = (sum * 31 + (long)(x)) % 1000003
    #define FOLD va_list list; va_start(list, kinds); long sum = read_all(kinds, &list); va_end(list)
    static long read_all(const char *kinds, va_list *list) {
      long sum = 0;
      for (; *kinds; kinds++) switch (*kinds) {
        case 'i': ADD(va_arg(*list, int)); break;
        case 'l': ADD(va_arg(*list, long)); break;
        case 'd': ADD(va_arg(*list, double)); break;
        case 'e': ADD(va_arg(*list, long double)); break;
        case 's': ADD(*va_arg(*list, char *)); break;
  ]] .. table.concat(cases, "\n") .. [[
      }
      return sum;
    }
    long fold(const char *kinds, ...) { FOLD; return sum; }
    float narrow(float x, const char *kinds, ...) { FOLD; return x + sum; }
    long double wide(long double x, const char *kinds, ...) { FOLD; return x + sum; }
  ]] .. table.concat(echoes, "\n")
end

local function random_arguments(m)
  local kinds, values, sum = "", {}, 0
  local function number()
    local value = math.random(1, 60)
    sum = (sum * 31 + value) % 1000003
    return value
  end
  local makers = {
    function() return "i", kiln.new(m, "short", number()) end,
    function() return "i", number() end,
    function() return "l", number() end,
    function() return "d", number() + 0.5 end,
    function() return "d", kiln.new(m, "float", number()) end,
    function() return "e", kiln.new(m, "long double", number()) end,
    function() return "s", string.char(number()) end,
  }
  local function record()
    local index, fields = math.random(#RECORDS), {}
    for name in RECORDS[index][2]:gmatch("%a") do fields[name] = number() end
    return string.char(64 + index), kiln.new(m, "r" .. index, fields)
  end
  for index = 1, math.random(0, 24) do
    local kind, value = (makers[math.random(#makers + 3)] or record)()
    kinds, values[index] = kinds .. kind, value
  end
  return sum, { kinds, table.unpack(values) }
end

require("support.tiers")("a variadic call", function(load)
  local c = load { headers = "stdio.h" }
  local m = load [[
    #include <stdarg.h>
    #include <stdio.h>
    #include <kiln/op.h>
    #define FIRST(type) va_list list; va_start(list, n); type first = va_arg(list, type); va_end(list)
    typedef int (*unary)(int);
    struct gap { float x; int : 32; };
    struct big { char bytes[5000]; };
    int negate(int x) { return -x; }
    long long as_long(int n, ...) { FIRST(long long); return first; }
    void *as_pointer(int n, ...) { FIRST(void *); return first; }
    void fill(int n, ...) { FIRST(float *); while (n--) first[n] = 7; }
    int apply(int n, ...) { FIRST(unary); return first(n); }
    float last(const float *x KILN_LEN(n), int n, ...) { return x[n - 1]; }
    int released;
    void release(void *p, ...) { released++; }
    __attribute__((format(printf, 1, 2))) int before(const char *format, ...) { return 1; }
    int after(const char *format, int level, ...) __attribute__((__format__(__printf__, 1, 3)));
    int after(const char *format, int level, ...) { return level; }
    int warn(const char *text, ...) { return 3; }
    static int relay(char *to, size_t size, const char *n, ...) {
      va_list list;
      va_start(list, n);
      int length = vsnprintf(to, size, n, list);
      va_end(list);
      return length;
    }
    struct { int (*say)(char *, size_t, const char *, ...) __attribute__((format(printf, 3, 4)));
             long long (*plain)(int, ...); } hooks = { relay, as_long };
  ]]
  local text = kiln.new(c, "char[200]")
  local function printed(...)
    c.snprintf(text, #text, ...)
    return kiln.string(text)
  end

  it("puts any mix of values where the compiler looks for them", function()
    local folds = load(folding_source())
    math.randomseed(17)
    for round = 1, 400 do
      local sum, arguments = random_arguments(folds)
      local index = round % #RECORDS + 1
      assert.equal(sum, folds.fold(table.unpack(arguments)), arguments[1])
      assert.equal(sum + 0.5, folds.narrow(0.5, table.unpack(arguments)), arguments[1])
      assert.equal(sum + 0.5, folds.wide(0.5, table.unpack(arguments)), arguments[1])
      assert.equal(3 + sum % 50, folds["echo" .. index]({ a = 3 }, table.unpack(arguments)).a, RECORDS[index][1])
    end
  end)

  it("passes a struct that was given an alignment, or says that it cannot", function()
    local aligned = load("#include <stdarg.h>\ntypedef " .. ALIGNED .. [[ pair;
      int second(int n, ...) { va_list list; va_start(list, n); n = va_arg(list, pair).b; va_end(list); return n; }]])
    local function call() return aligned.second(0, kiln.new(aligned, "pair", { a = 1, b = 2 })) end
    if IS_AARCH64 then raises(call, "pair cannot be passed by value") else assert.equal(2, call()) end
  end)

  it("passes integers as 64 bits, and a box as what it holds", function()
    assert.same({ math.mininteger, 1, -2, 0xffffffff }, { m.as_long(0, math.mininteger), m.as_long(0, true),
      m.as_long(0, kiln.new(m, "signed char", -2)), m.as_long(0, kiln.new(m, "unsigned", 0xffffffff)) })
    assert.equal("abc", kiln.string(m.as_pointer(0, kiln.new(m, "const char *", "abc"))))
    assert.is_nil(m.as_pointer(0, kiln.new(m, "int *")))
  end)

  it("passes tensors, arrays, pointers and functions as addresses", function()
    local tensor, one = kiln.zeros(2), kiln.new(m, "float[1]")
    m.fill(2, tensor)
    m.fill(1, one)
    assert.same({ { 7, 7 }, 7 }, { tensor:totable(), one[0] })
    assert.is_nil(m.as_pointer(0, kiln.null))
    assert.equal(-4, m.apply(4, m.negate))
    assert.equal(16, m.apply(4, kiln.callback(m, "unary", function(x) return x * x end)))
  end)

  it("has the checks of any call", function()
    raises(function() m.as_long() end, "as_long: expected at least 1 argument, got 0")
    raises(function() m.as_long(0.5, 1) end, "argument 1 'n' (int)")
    raises(function() m.last({ 1 }, 2, 0) end, "has 1 element, but 'n' is 2")
    raises(function() m.fill(3, kiln.zeros(2)) end, "a write went past the end of argument 2")
    raises(function() m.fill(2, kiln.zeros({ 2, 2 }):transpose(0, 1)) end, "argument 2", "not contiguous")
    raises(function() m.fill(1, 8) end, "fill: ", "on address")
    local owned = kiln.gc(kiln.new(m, "int[1]"), m.release)
    m.release(owned, 1)
    raises(function() m.fill(1, owned) end, "has been closed")
    kiln.close(owned)
    assert.equal(1, m.released)
  end)

  it("refuses what it cannot pass", function()
    raises(function() m.as_long(0, nil) end, "argument 2", "kiln.null")
    raises(function() m.as_long(0, {}) end, "argument 2", "kiln.new")
    raises(function() m.as_long(0, print) end, "argument 2", "kiln.callback")
    raises(function() m.as_long(0, coroutine.create(print)) end, "argument 2", "got thread")
    if not support.is_windows then -- where only a struct's size matters
      raises(function() m.as_long(0, kiln.new(m, "struct gap")) end, "struct gap cannot be passed by value")
    end
    raises(function() m.as_long(0, kiln.new(m, "struct big")) end, "at most 4096 bytes")
    raises(function() m.as_long(("x"):rep(128):byte(1, -1)) end, "at most 127 arguments, got 128")
    assert.equal(120, m.as_long(("x"):rep(127):byte(1, -1)))
  end)

  it("prints what Lua's own format does", function()
    math.randomseed(18)
    local choices = { { "%5d", -12 }, { "%-+4i", 7.0 }, { "%#x", 255 }, { "%c", 65 }, { "%.2f", 3 }, { "%g", 0.25 },
      { "%10.3e", 1e10 }, { "%s", "text" }, { "%.2s", "text" }, { "%%" } }
    for _ = 1, 100 do
      local format, values = "", {}
      for _ = 1, math.random(0, 16) do
        local choice = choices[math.random(#choices)]
        format, values[#values + 1] = format .. choice[1] .. " ", choice[2]
      end
      assert.equal(format:format(table.unpack(values)), printed(format, table.unpack(values)))
    end
  end)

  it("reads the rest of printf's grammar", function()
    local long = 1 << 8 * support.target.LONG_SIZE - 2
    assert.equal(("-1 18446744073709551615 %d 1 2.5"):format(long),
      printed("%lld %zu %ld %hhd %Lg", -1, -1, long, 1, 2.5))
    assert.equal("  1.50|", printed("%*.*f|", 6, 2, 1.5))
    if not support.is_windows then assert.equal("b  10 a", printed("%2$s %1$*3$d %1$x", 10, "b", 3)) end
    local wide = kiln.new(c, "wchar_t[3]", { 104, 105 })
    assert.equal(support.is_windows and "hi 5 0000000000000000" or "hi 5 (nil)",
      printed("%ls %d %p", wide, kiln.new(c, "int", 5), kiln.null))
    assert.equal("4", printed(kiln.new(c, "char[3]", "%d"), 4))
  end)

  it("raises where the format and the arguments differ", function()
    for problem, arguments in pairs({
      ["argument 4 (int): expected an integer, got string"] = { "%d", "a" },
      ["argument 4 (int): expected an integer, got 1.5"] = { "%d", 1.5 },
      ["argument 4 (int): 4294967296 is out of range"] = { "%d", 1 << 32 },
      ["argument 5 (const char *): expected a string, got 2"] = { "%d %s", 1, 2 },
      ["expected a string, got int[2]"] = { "%s", kiln.new(c, "int[2]") },
      ["argument 4 (double): expected a number, got string"] = { "%f", "1" },
      ["argument 4 (const void *)"] = { "%p", 1 },
      ["argument 4 (const wchar_t *)"] = { "%ls", "a" },
      ["the format needs 2 arguments after it, got 1"] = { "%d %d", 1 },
      ["the format needs 1 argument after it, got 0"] = { "%s" },
      ["the format needs 0 arguments after it, got 1"] = { "100%%", 1 },
      ["'%n' in the format is refused"] = { "%n", kiln.new(c, "int[1]") },
      ["'%y' in the format is not a conversion"] = { "%y", 1 },
      ["'%9999$%' in the format is not a conversion"] = { "%9999$%" },
      ["'%5l' in the format is unfinished"] = { "%5l", 1 },
      ["mixes numbered arguments with others"] = { "%1$d %d", 1, 2 },
      ["gives its argument a second type"] = { "%1$d %1$s", 1 },
      ["never uses %1$"] = { "%2$d", 1, 2 },
      ["expected a format string, got 5"] = { 5 },
    }) do
      raises(function() printed(table.unpack(arguments)) end, "snprintf: ", problem)
    end
  end)

  it("finds a format by its attribute, and not by a name that the module defines", function()
    assert.same({ 1, 2, 3 }, { m.before("%d", 1), m.after("%s", 2, "a"), m.warn("%s", 1) })
    raises(function() m.before("%s", 1) end, "expected a string")
    raises(function() m.after("%s", 2) end, "the format needs 1 argument")
  end)

  it("goes through a pointer", function()
    assert.equal(5, m.hooks.say(text, #text, "%d %.1f", 1, 2))
    assert.same({ "1 2.0", 9 }, { kiln.string(text), m.hooks.plain(0, 9) })
    raises(function() m.hooks.say(text, #text, "%s", 1) end, "argument 4 (const char *)")
    local finder = kiln.load { compiler = "tcc", c = "#include <stdio.h>\nvoid *find(void) { return sprintf; }" }
    local found = kiln.cast(m, "int (*)(char *, const char *, ...)", finder.find())
    assert.equal(3, found(text, "%.1f", 2))
    raises(function() found(text, "%s", 1) end, "argument 3 (const char *)")
  end)
end)

describe("a format", function()
  it("is checked on the first tier though a library's header shows its attribute only to gcc", function()
    local root = support.folder { ["log.h"] = [[
      #ifdef __GNUC__
      #define FORMAT(at) \
        __attribute__((format(__printf__, (at), (at) + 1)))
      #else
      #define FORMAT(position)
      #endif
      int report(int level, int flags, int line, const char *format, ...) FORMAT(4);
      enum { LINE = __LINE__ };
    ]] }
    local m = kiln.load { root = root, libraries = "z", compiler = "tcc", c = [[
      #include "log.h"
      int report(int level, int flags, int line, const char *format, ...) { return LINE; }
    ]] }
    assert.equal(8, m.report(0, 0, 0, "%d", 1))
    raises(function() m.report(0, 0, 0, "%s", 1) end, "expected a string, got 1")
  end)

  it("of scanf takes a writable pointer for each conversion", function()
    local c = kiln.load { headers = "stdio.h" }
    local number, word = kiln.new(c, "int"), kiln.new(c, "char[8]")
    assert.equal(2, c.sscanf("7 42% a]%b", "%*d %d%% %7[]%a]", number, word))
    assert.same({ 42, "a]%" }, { number[0], kiln.string(word) })
    raises(function() c.sscanf("42", "%d") end, "the format needs 1 argument after it, got 0")
    raises(function() c.sscanf("42", "%d", 0) end, "argument 3")
    raises(function() c.sscanf("ab", "%s", "text") end, "argument 3")
    raises(function() c.sscanf("ab", "%[a", word) end, "is unfinished")
  end)

  it("of scanf refuses a pointer to another type than a conversion writes", function()
    local c = kiln.load { headers = "stdio.h" }
    local written = {
      { "%hhd", "char" }, { "%hu", "short" }, { "%x", "int" }, { "%lld", "long long" }, { "%f", "float" },
      { "%lf", "double" },
    }
    for _, row in ipairs(written) do
      for _, other in ipairs(written) do
        local box = kiln.new(c, other[2])
        assert.equal(row == other, (pcall(c.sscanf, "7", row[1], box)), row[1] .. " into " .. other[2])
        assert.equal(row == other and 7 or 0, box[0])
      end
    end
    local floats = kiln.zeros(2)
    raises(function() c.sscanf("1 2", "%f %d", floats, floats) end,
      "'%d' in the format writes 32-bit integers, but argument 4 points to another type")
    raises(function() c.sscanf("ab", "%2s", kiln.new(c, "int[4]")) end, "'%2s' in the format")
    assert.equal(2, c.sscanf("2.5 1", "%f %hhd", floats, kiln.cast(c, "void *", kiln.new(c, "int"))))
    assert.equal(2.5, floats[0])
  end)
end)
