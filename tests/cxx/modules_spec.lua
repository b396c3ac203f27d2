-- C++ with the rest of Kiln: several sources, imports, the cache, reloads, exports, faults and the REPL.
local kiln = require "kiln"
local support = require "support"

local raises = support.raises

local function collect()
  for _ = 1, 5 do collectgarbage() end
end

local HEADER = [[
  struct Tally {
    int total = 0;
    static int made;
    Tally() { made++; }
    ~Tally();
    int add(const int *items, int n);
    virtual int kind() const { return 1; }
  };
  int scale(int x, int by = 10);
  int nowhere(int x);
  inline int unused(int x) { return nowhere(x); }
]]
local FILES = {
  ["tally.h"] = HEADER,
  ["first.cpp"] = [[
    #include "tally.h"
    extern "C" { int in_c(int); int zeroed; }
    extern "C" int for_c(int x) { return scale(x); }
    int through_c(int x) { return in_c(x); }
    int peek(const Tally *tally) { return *(volatile const int *)&tally->total; }
  ]],
  ["tally.cpp"] = [[
    #include "tally.h"
    extern "C" void note_destroyed();
    int Tally::made;
    Tally::~Tally() { note_destroyed(); }
    int Tally::add(const int *items KILN_LEN(n), int n) { while (n--) total += items[n]; return total; }
    int scale(int x, int by) { return x * by; }
  ]],
  ["plain.c"] = "int for_c(int); int in_c(int x) { return for_c(x) + 1; }",
}

describe("a module of C and C++", function()
  local witness, root, builder, m

  setup(function()
    witness = kiln.load({ c = "int destroyed; void note_destroyed(void) { destroyed++; }" })
    root = support.folder(FILES)
    builder = kiln.op({ root = root, sources = { "first.cpp", "tally.cpp", "plain.c" }, imports = { witness } })
    m = builder:load()
  end)

  it("links its sources, each of which may know a part of a class", function()
    assert.same({ 21, 30, 0 }, { m.through_c(2), m.scale(3), m.zeroed })
    local tally <close> = m.Tally()
    assert.same({ 3, 1 }, { tally:add({ 1, 2 }, 2), m["Tally::made"] })
    raises(function() tally:add({ 1 }, 2) end, "argument 2 'items' has 1 element, but 'n' is 2")
  end)

  it("lends functions and classes to C and C++ that import it", function()
    local code = '#include "tally.h"\nint total_of(Tally &tally) { int one = 1; return scale(tally.add(&one, 1)); }'
    local importer = kiln.load({ cxx = code, include_dirs = { root }, imports = { m } })
    assert.same({ 10, 1 }, { importer.total_of(m.Tally()), m.peek(importer.Tally()) + 1 })
    assert.equal(50, kiln.load({ c = "int for_c(int); int f(void) { return for_c(5); }", imports = { m } }).f())
  end)

  it("names a missing function when loading, unless only an unused inline function needs it", function()
    raises(function() kiln.load({ root = root, sources = { "first.cpp" }, c = "int in_c;" }) end, "scale")
  end)

  it("captures faults", function()
    if support.sanitized() then return pending("the sanitizer may meet the bad pointer first") end
    raises(function() m.peek(nil) end, "peek: segmentation fault", "first.cpp:5")
    raises(function() m.unused(1) end, "declared but not defined")
  end)

  it("opens from an export with no compiler", function()
    local path = kiln.op({
      root = root, sources = { "first.cpp", "tally.cpp", "plain.c" },
      imports = { kiln.op({ c = "void note_destroyed(void) {}" }) },
    }):export(support.folder() .. "/tally" .. support.target.SHARED_SUFFIX)
    local code = "local m = kiln.load_module(%q) print(m.through_c(2), m.scale(2), m.Tally():add({ 4, 5 }, 2))"
    assert.equal("21\t20\t9\n", support.eval(code:format(path), { KILN_CC = "/no/compiler" }))
  end)

  it("destroys an object once, though its module has gone first", function()
    collect()
    local before = witness.destroyed
    local function make()
      return builder:extend({}):load().Tally()
    end
    local held = { make() }
    collect()
    assert.same({ before, 1 }, { witness.destroyed, held[1]:kind() })
    held[1] = nil
    collect()
    assert.equal(before + 1, witness.destroyed)
  end)

  it("follows a reload with the functions and objects that a script holds", function()
    local tally, scale = m.Tally(), m.scale
    tally:add({ 5 }, 1)
    support.write(root .. "/tally.cpp", (FILES["tally.cpp"]:gsub("total %+=", "total -="):gsub("x %* by", "x + by")))
    assert.is_true(kiln.reload(m))
    assert.same({ 4, 11, 4 }, { tally:add({ 1 }, 1), scale(1), m.peek(tally) })
    support.write(root .. "/tally.h", (HEADER:gsub("int total", "long first = 0; int total")))
    assert.is_true(kiln.reload(m))
    collect()
    raises(function() m.peek(tally) end, "another layout")
    local before = witness.destroyed
    assert.equal(4, tally.total)
    do local _ <close> = tally end
    assert.equal(before + 1, witness.destroyed)
  end)
end)

describe("C++", function()
  it("is compiled for each dtype", function()
    local code = "#include <kiln/op.h>\nnamespace ops { double first(const kiln_scalar *x) { return x[0]; } }"
    local m = kiln.load({ cxx = code, dtypes = { "float32", "int8" } })
    assert.same({ 1.5, 7 }, { m.first(kiln.tensor({ 1.5 })), m["ops::first"](kiln.tensor({ 7 }, "int8")) })
  end)

  it("reports an error at its line", function()
    local line = debug.getinfo(1, "l").currentline + 1
    raises(function() kiln.load({ cxx = "int f() { return nothing; }" }) end, "modules_spec.lua:" .. line, "nothing")
  end)

  it("may define its own names, and then has no others", function()
    local m = kiln.load({ cxxflags = "-std=c++11 -Wall -Wextra -Werror", cxx = [[
      #include <kiln/internal/bind.hpp>
      struct Metres {
        double value;
        explicit Metres(double v) : value(v) {}
        explicit operator double() const { return value; }
      };
      namespace kiln { namespace binding { namespace {
        template <> struct convert<Metres> : by_way_of<Metres, double> {};
      } } }
      int other() { return 1; }
      __attribute__((constructor)) static void define_names() {
        int by = 3;
        kiln::binding::define("longer", [by](Metres length) { return Metres(length.value + by); }, "length");
      }
    ]] })
    assert.equal(4.5, m.longer(1.5))
    raises(function() m.longer("a") end, "argument 1 'length'")
    raises(function() return m.other end, "has no 'other'")
  end)

  for _, compiler in ipairs({ "gcc", "clang" }) do
    it("precompiles the leading headers, whose meaning stays the same, with " .. compiler, function()
      local cache, system = support.folder(), support.folder({ ["size.h"] = "enum { SIZE = BASE + 1 };" })
      local function run(base, body)
        local code = ("#define BASE %d\n#include <size.h>\n#include <utility>\n#include <cstdlib>\n#include <cmath>\n\z
          constexpr double kHalf = 0.5; std::pair<int, int> f(int x = 2) { return { SIZE, %s }; }"):format(base, body)
        local output = support.eval(("local m = kiln.load { cxx = %q, cflags = { '-isystem', %q }, verbose = true } \z
          print(m.kHalf, m.f())"):format(code, system), { KILN_CC = compiler, KILN_CACHE_DIR = cache })
        return output:match("[^\n]*\n$"), output:find("c++-header", 1, true) ~= nil, output:find("cache hit") ~= nil
      end
      assert.same({ "0.5\t2\t2\n", false, false }, { run(1, "x") })
      assert.same({ "0.5\t2\t3\n", true, false }, { run(1, "x + 1") })
      assert.same({ "0.5\t2\t4\n", false, false }, { run(1, "x + 2") })
      assert.same({ "0.5\t2\t4\n", false, true }, { run(1, "x + 2") })
      support.write(system .. "/size.h", "enum { SIZE = BASE + 5 };")
      assert.same({ "0.5\t6\t4\n", false, false }, { run(1, "x + 2") })
    end)
  end

  it("takes long chains of typedefs, and names the limit that a type passes", function()
    local function chain(count, link)
      local lines = { "typedef int T0;" }
      for level = 1, count do lines[level + 1] = link:gsub("[@$]", { ["@"] = level, ["$"] = level - 1 }) end
      return kiln.load { cxx = ("%s int f(T%d x) { return 7; }"):format(table.concat(lines, "\n"), count) }
    end
    assert.equal(7, chain(300, "typedef T$ T@;").f(1))
    support.raises(function() return chain(22, "typedef void (*T@)(T$, T$);").f end, "the limit of 65536 bytes")
  end)

  it("grows from block to block in the REPL", function()
    local output, status = require("repl.helpers").pipe([[
.c int from_c(int x) { return x + 100; }
.cxx {
extern "C" int from_c(int);
int calls = 0;
namespace geo { int side() { return 2; } int area() { calls++; return side() * side(); } }
struct Counter { int total = 0; int next(); };
int Counter::next() { return ++total; }
}
c, area = Counter(), _.area
area(), c:next()
.cxx {
int three() { return from_c(3) - 100; }
namespace geo { int side() { return three(); } }
int Counter::next() { return total += 10; }
}
area(), c:next(), calls
.cxx int three() { return nothing; }
three()
]])
    assert.matches("^4\t1\n9\t11\t2\n.*block 4:1.*nothing.*\n3\n$", output)
    assert.equal(1, status)
  end)
end)
