local helpers = require "repl.helpers"
local support = require "support"

-- Pipes the lines in, and compares the output with their `--> text` comments.
local function check(text, folder)
  local expected = {}
  for line in text:gmatch("%-%-> ([^\n]*)") do expected[#expected + 1] = line .. "\n" end
  local output, status = helpers.pipe(text:gsub(" *%-%-> [^\n]*", ""), folder)
  assert.equal(table.concat(expected), output)
  assert.equal(0, status)
  return output
end

describe("Lua at the prompt", function()
  it("prints what structs, arrays and objects hold, and only the first names of a large module", function()
    check [[
c = kiln.load { c = "struct hero { int hp; float at[2]; } hero = { 3, { 1, 2 } };" }
c.hero --> struct hero { hp = 3, at = float[2] { 1.0, 2.0 } }
x = kiln.load { cxx = "struct V { V() : x(1), y(2) {} int x, y; }; struct Ship : V { V aim; bool on = true; } ship;" }
x.ship --> Ship { aim = V { x = 1, y = 2 }, on = true, x = 1, y = 2 }
n = 0
big = kiln.load { c = ("int @;"):rep(1000):gsub("@", function() n = n + 1 return "v" .. n end) .. "" }
tostring(big):match "and %d+ more$" --> and 940 more
]]
  end)

  it("leaves the text of a long string as it is", function()
    check "local s <const> = [[\nlocal z <const> = 1]]\ns --> local z <const> = 1\n"
  end)

  it("prints expressions, continues, and keeps locals as a script would", function()
    check [[
1 +
  2 --> 3
_ * 2 --> 6
local n <const> = 5
local count = 0
local function bump() count = count + n return count end
bump() --> 5
count = 100
bump() --> 105
local count = count + 1
bump() --> 110
count --> 106
rawget(_G, "count") --> nil
do local inner = 1 end
inner --> nil
local t <close> = kiln.tensor { { 1, 2 } }
t:numel() --> 2
{ 1, "a", k = { true } } --> { 1, "a", k = { true } }
]]
  end)

  it("keeps more locals than one function can hold, and saves them", function()
    local lines, folder = {}, support.folder()
    for index = 1, 300 do lines[index] = ("local v%d = %d"):format(index, index) end
    check(table.concat(lines, "\n") .. "\nv1 + v300 --> 301\n.save s.lua\n", folder)
    assert.equal("301\n", support.run({ support.kiln, folder .. "/s.lua" }).output)
  end)

  it("shows functions, modules and tensors", function()
    local output = helpers.pipe [[
m = kiln.load { name = "demo", compiler = "tcc", c = "float first(const float *x) { return *x; }" }
m.first
m
kiln.ones({ 2 }, "int32")
kiln.zeros { 500, 40 }
]]
    assert.matches("^float first%(const float %*x%)\nmodule demo %(tcc%): first\n", output)
    assert.matches("tensor%({1, 1}, int32, cpu, shape %[2%]%)", output)
    assert.matches("%.%.%..*float32, cpu, shape %[500, 40%]", output)
  end)

  it("goes on after a failure, and ends with status 1", function()
    for _, input in ipairs({ "error {}", "1 + + 1", ".nope", ".time", ".c int f(void) { return x; }",
      ".load none.c" }) do
      local output, status = helpers.pipe(input .. "\n6 * 7\n")
      assert.same({ "\n42\n", 1 }, { output:sub(-4), status }, input)
    end
    assert.equal(1, select(2, helpers.pipe("if x then\n")))
    assert.equal(1, select(2, helpers.pipe(".c int f(void) {\n")))
  end)

  it("reads input with a byte-order mark, and any line ending", function()
    assert.equal("1\n", (helpers.pipe(".c\rint f(void) {\r\rreturn 1; }\rf()\r")))
    assert.equal("2\n",
      (helpers.pipe("\239\187\191.c\r\n#define TWO \\\r\n 2\r\nint f(void) { return TWO; }\r\nf()\r\n")))
  end)
end)

describe("C at the prompt", function()
  it("uses earlier includes, macros, types, variables and functions", function()
    check [[
.c
#include <string.h>

#define TWICE(x) (2 * (x)) /* } */
typedef struct node node;
struct node { node *next; int value; };
enum colour { RED, GREEN = 5 };
static const int limits[] = { 1, 2, 3 };
static int table[] = { 4, 5, 6, 7 }, spare;
static inline int half(int x) { return x / 2; }
static int length(const char *s) { return strlen(s) + strlen("};{"); }
#if GREEN_IS_NOT_A_MACRO
#error no
#endif
.c int all(void) { node n = { 0, GREEN }; return half(TWICE(n.value)) + sizeof table + sizeof limits + length("a"); }
all() --> 37
GREEN --> 5
spare = 3
.c int (*pick(void))(int) { return half; }
.c int read_spare(void) { return spare++; }
read_spare(), spare --> 3	4
#define DEFINE(name, n) int name(void) { return n; }
.c DEFINE(nine, 9)
.c int ten(void) { return nine() + 1; }
ten() --> 10
long
eleven(void)
{
  return ten() + 1;
}
eleven() --> 11
]]
  end)

  it("gives a redefinition to every caller, and keeps their state", function()
    check [[
.c {
  int total;
  int step(void) { return 1; }
  int advance(void) { return total += step(); }
}
.c int count(void) { static int calls; return ++calls * 1000 + advance(); }
.c int (*held)(void) = step;
.c int through(void) { return held(); }
local old = step
count() --> 1001
.c int step(void) { return 10; }
count(), old(), through() --> 2011	10	10
.c double step(void) { return 2.0; }
advance() --> 13
]]
  end)

  it("recompiles what a new type or macro changes", function()
    check [[
.c #define N 2
.c typedef struct { int a[N]; } box;
.c int size(void) { return sizeof(box); }
.c int first(box b) { return b.a[0]; }
.c #define N 3
size() --> 12
.c {
  typedef struct { double pad; int a[N]; } box;
  int seven(void) { box b = { 0, { 7 } }; return first(b); }
}
seven(), size() --> 7	24
.c {
  int is_odd(int n);
  int is_even(int n) { return n ? is_odd(n - 1) : 1; }
  int is_odd(int n) { return n ? is_even(n - 1) : 0; }
}
.c int is_odd(int n) { return 5; }
is_even(2) --> 5
]]
  end)

  it("withdraws callers that no longer compile, until they do", function()
    local output = helpers.pipe [[
.c int base(int x) { return x; }
.c int middle(void) { return base(2); }
.c int top(void) { return middle() + 1; }
.c int base(int x, int y) { return y; }
"result", base(1, 2), (pcall(middle)), (pcall(top))
.c int base(int x) { return syntax error; }
.c int base(int x) { return 10 * x; }
"result", top()
]]
    assert.matches("middle cannot be used until it compiles again", output)
    assert.matches("result\t2\tfalse\tfalse\n.*result\t21\n", output)
  end)

  it("replaces one name of a declaration, and keeps the others", function()
    check [[
static int u = 1, *p, v[] = { 2, 3 }, (*f)(int, int);
int sum(void) { return u + v[1] + !p + !f; }
v[1] = 30
double u = 100;
sum(), u --> 132	100.0
const int A = 1, B = 2;
const int A = 5;
int product(void) { return A * B; }
product() --> 10
struct point { int x; } a = { 1 }, b = { 2 };
struct { int y; } c = { 3 }, d = { 4 };
struct point a = { 10 };
int c = 20;
int all(void) { return a.x + b.x + c + d.y; }
all() --> 36
]]
  end)

  it("lays out a packed struct the same way in every block", function()
    check [[
.c {
#pragma pack(push, 1)
struct packed { char c; int i; };
#pragma pack(pop)
struct plain { char c; int i; };
}
int sizes(void) { return sizeof(struct packed) * 10 + sizeof(struct plain); }
sizes() --> 58
#pragma pack(2)
struct plain { char c; int i; };
#pragma pack()
sizes() --> 56
struct packed { char c; int i; };
sizes() --> 86
]]
  end)

  it("binds inline functions and unnamed enums, and drops constants that are gone", function()
    check [[
static inline int power(int x) { return x * x; }
int next_power(int x) { return power(x + 1); }
power(3), next_power(3) --> 9	16
inline int power(int x) { return x * x * x; }
power(3), next_power(3) --> 27	64
enum { OLD, KEPT };
enum { KEPT, NEW };
OLD, KEPT, NEW --> nil	0	1
#define N 3
#define N 4
N --> 4
#undef N
N --> nil
]]
  end)

  it("calls a block's function that has a C library name, on both tiers", function()
    if not require("kiln").enabled("cc") then return pending("it needs the system compiler") end
    check [[
int abs(int x) { return 42; }
int use(int x) { return abs(x); }
m = _
use(-1), kiln.optimize(m), use(-1) --> 42	true	42
]]
  end)

  it("agrees with a model under random redefinitions", function()
    local lines, model = {}, {}
    local function value(index)
      return model[index].own + (model[index].callee and value(model[index].callee) or 0)
    end
    math.randomseed(9)
    for round = 1, 120 do
      local index = math.random(math.min(#model + 1, 10))
      model[index] = { own = round, callee = index > 1 and math.random(index - 1) or nil }
      local form = ({ "int", "long", "static inline int" })[math.random(index % 3 == 0 and 3 or 2)]
      local called = model[index].callee and ("f%d()"):format(model[index].callee) or "0"
      lines[#lines + 1] = (".c %s f%d(void) { return %d + %s; }"):format(form, index, round, called)
      local asked = math.random(#model)
      lines[#lines + 1] = ("f%d() --> %d"):format(asked, value(asked))
    end
    check(table.concat(lines, "\n") .. "\n")
  end)

  it("survives a crash, and names its block and line", function()
    local output = helpers.pipe [[
.c int kept = 4;
.c
int get(int *p) {
  return *p;
}
.c int f(void) { return get(0); }
f()
kept
]]
    assert.matches("^f: segmentation fault.* in get at block 2:2\n4\n$", output)
  end)

  it("times, and shows machine code and help", function()
    if not require("kiln").enabled("cc") then return pending("it needs the system compiler") end
    local output, status = helpers.pipe [[
.c int square(int x) { return x * x; }
.time square(3)
.asm square
.help square
.help kiln.optimize
.help reshape
.help
]]
    assert.equal(0, status, output)
    assert.matches("^[%d.]+ [nu]s median[^\n(]*\nsquare: ; optimised\n.*mul.*\nint square%(int x%)\nkiln.optimize%(",
      output)
    assert.matches("Tensor:reshape%(.*one extent may be.*%.save file", output)
  end)
end)

describe("files", function()
  it("are loaded again when they or their headers are saved", function()
    local folder = support.folder({
      ["é k.c"] =
        '\239\187\191#include "n.h"\r\nstatic int own(void) { return N; }\r\nint get(void) { return own(); }\r\n',
      ["n.h"] = "#define N 1\n",
      ["f.lua"] = "function greet() return 'old' end",
    })
    check([[
function put(name, text) io.open(name, "w"):write(text):close() end
.load f.lua
.c int own(void) { return 100; }
.load é k.c --> module é k (tcc): N, get
.c int more(void) { return get() + own(); }
more(), greet() --> 101	old
put("n.h", "#define N 2\n") put("f.lua", "function greet() return 'new' end")
get(), more(), greet() --> 2	102	new
]], folder)
  end)

  it("get the session as a script that prints the same", function()
    local folder = support.folder({ ["f.lua"] = "return 'loaded'" })
    local output = check([==[
local add = "hidden"
.c int add(int a[1], int b) { int i[] = { 0 }; return a[i[0]] + b; }
local x = kiln.tensor({ 4 }, "int32")
add(x, 1) -- a comment --> 5
_ + 1; --> 6
.load f.lua --> loaded
(x)[0] = 9
for _ = 1, 1 do return x[0] end --> 9
.save out.lua
]==], folder)
    local replayed = support.run({ support.kiln, folder .. "/out.lua" })
    assert.same({ output, 0 }, { replayed.output, replayed.status })
  end)
end)

describe("CUDA at the prompt", function()
  it("launches the newest kernel from a function that Lua already holds", function()
    if not helpers.has_cuda() then return pending("it needs NVRTC") end
    check [[
__global__ void put(int *x) { *x = 1; }
local held, x = put, kiln.zeros({ 1 }, "int32", "cuda")
__global__ void put(int *x) { *x = 2; }
held { grid = 1, block = 1 }(x) return x:to("cpu")[0] --> 2
__global__ void put(int *x) { *x = 3; }
held { grid = 1, block = 1 }(x) return x:to("cpu")[0] --> 3
]]
  end)

  it("places an error in a snippet, which cannot be taken for a block of threads", function()
    if not helpers.has_cuda() then return pending("it needs NVRTC") end
    assert.matches("snippet 2:2:", (helpers.pipe(".c int n;\n__global__ void k(int *x) {\n  *x = oops;\n}\n")))
  end)

  it("shows how to launch when given nvcc's brackets", function()
    assert.matches("launch it as m.k { grid = ", helpers.pipe("m.k<<<1, 32>>>(x);\n"), 1, true)
  end)

  it("shares types, functions and variables between blocks, and survives a fault", function()
    if not helpers.has_cuda() then return pending("it needs NVRTC") end
    local output = helpers.pipe [[
.c #define STEP 1
.cuda __device__ int total;
.cuda __device__ int step() { return STEP; }
.cuda __global__ void advance() { total += step(); }
advance { grid = 1, block = 1 }()
template <typename T>
__global__ void fetch(T *x) { *x = total; }
.c #define STEP 10
advance { grid = 1, block = 1 }()
x = kiln.zeros({ 1 }, "int32", "cuda")
fetch { grid = 1, block = 1 }(x)
x:to("cpu")[0]
.ptx fetch<float>
.cuda __global__ void wild(int *x) { x[1 << 20] = 1; }
if kiln.cuda.devices()[1].simulated then wild { n = 1 }(x) kiln.cuda.synchronize() end
"after", total
]]
    assert.matches("^11\n.*%.entry _Z5fetchIf.*after\t11\n$", output)
  end)
end)

describe("a struct variable that Lua holds", function()
  it("follows a redefinition", function()
    local output = helpers.pipe [[
.c struct point { int x; }; struct point p = {1};
local held = p
.c struct point p = {2};
print("x is " .. held.x)
]]
    assert.matches("x is 2", output)
  end)
end)
