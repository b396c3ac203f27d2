local hosts = require "ship.hosts"
local kiln = require "kiln"
local support = require "support"

local SHARED = support.target.SHARED_SUFFIX

-- Three modules define `helper`. Both `left` and `top` import `base`, which calls libc's abs, though `top` has one.
local base = kiln.op { name = "base", c = [[
  int abs(int), calls;
  int helper(int x) { return x + 1; }
  int (*volatile magnitude)(int) = abs;
  int count(int x) { return calls++, magnitude(helper(x)); }
]] }
local left = kiln.op { name = "left", imports = { base }, c = [[
  int count(int);
  int helper(int x) { return x + 10; }
  int through(int x) { return helper(count(x)); }
]] }
local top = kiln.op { name = "top", imports = { left, base }, c = [[
  #include <kiln/op.h>
  #define LIMIT 7
  typedef struct { float x, y; } point;
  typedef int visitor(int);
  int count(int), through(int);
  extern int calls;
  int abs(int x) { return 1000 + x; }
  int helper(int x) { return x + 100; }
  int all(int x) { return helper(through(x)) + count(0); }
  int counted(void) { return calls; }
  point middle(point a, const point *b) { return (point){(a.x + b->x) / 2, (a.y + b->y) / 2}; }
  int visit(visitor *f) { return f(20); }
  int crash(int *p) { return *p; }
  static void part(int64_t begin, int64_t end, void *y) { while (begin < end) ((float *)y)[begin] = begin, begin++; }
  kiln_status iota(float *y KILN_LEN(n),
    int n) { return n ? kiln_parallel_for(n, 1, part, y) : kiln_fail("%d%% empty", 100); }
  kiln_status one(void) { return kiln_output(KILN_FLOAT32, KILN_DEVICE_CPU, 1, (int64_t[]){1}) ? KILN_OK : KILN_ERROR; }
]] }
local function constant(value) return kiln.op { name = "constant", c = ("int get(void) { return %d; }")
  :format(value) } end

local folder = support.folder()
local function run(command, environment)
  local result = support.run(command, environment)
  assert.equal(0, result.status, result.output)
  return result.output
end
local function has(program) return support.which(program) ~= nil end

describe("an export", function()
  for _, extension in ipairs({ SHARED:sub(2), "o", "tar" }) do
    it("as ." .. extension .. " works as its module does", function()
      local m = kiln.load_module(top:export(folder .. "/naïve top." .. extension))
      assert.equal(4 + 10 + 100 + 1, m.all(-5))
      assert.same({ 2, 2, 7 }, { m.counted(), kiln.info(m).imports[2].calls, m.LIMIT })
      assert.same({ 2, 41 }, { m.middle({ x = 1, y = 0 }, { x = 3, y = 0 }).x,
        m.visit(function(x) return 2 * x + 1 end) })
      local y = kiln.zeros({ 3 })
      m.iota(y, 3)
      assert.same({ { 0, 1, 2 }, { 1 } }, { y:totable(), m.one().shape })
      support.raises(function() m.iota(y, 4) end, "has 3 elements")
      support.raises(function() m.iota(y, 0) end, "iota: 100% empty")
      support.raises(function() m.crash(kiln.null) end, "crash")
      assert.same({ "prebuilt", "cc" }, { kiln.info(m).origin, kiln.info(m).tier })
    end)
  end

  it("has the same bytes each time, and a manifest of the documented fields", function()
    local bytes = support.read(top:export(folder .. "/again" .. SHARED))
    assert.is_true(bytes == support.read(top:export(folder .. "/again" .. SHARED)))
    assert.same({}, require("ship.manifest").undocumented(bytes))
  end)

  it("needs no sources, compiler or NVRTC, and keeps dtypes, kernels and wrap", function()
    if not (kiln.enabled("cuda") and kiln.enabled("nvrtc")) then return pending("CUDA cannot run") end
    local tree = support.folder({
      ["twice.c"] = "#include <kiln/op.h>\nvoid twice(kiln_scalar *x) { *x *= 2; }",
      ["scale.cu"] = "template <typename T, int BY = 3> __global__ void scale(T *x) { *x *= BY; }",
      ["factor.lua"] = "return { offset = 0.5 }",
      ["build.lua"] = [[
        package.path = arg[1] .. "/?.lua"
        local factor = require "factor"
        local m = kiln.load { sources = { "twice.c", "*.cu" }, dtypes = { "float32", "int32" },
          lua_files = "factor.lua",
          wrap = function(native) return { both = function(x)
            native.twice(x)
            x = x:to("cuda")
            native.scale { grid = 1, block = 1 }(x)
            native["scale<" .. x.dtype .. ", 5>"] { grid = 1, block = 1 }(x)
            return x:to("cpu")[0] + factor.offset
          end } end }
        kiln.export(m, arg[2], { kernels = { "scale<float, 5>", "scale<int32, 5>" }, cuda_archs = { "sm_75" } })
        print("exported")]],
    })
    local library = folder .. "/whole" .. SHARED
    run({ support.kiln, tree .. "/build.lua", tree, library })
    run({ "rm", "-r", tree })
    assert.same({}, require("ship.manifest").undocumented(support.read(library)))
    local code = ([[local m = kiln.load_module(%q)
      print(m.both(kiln.tensor({ 1 })), m.both(kiln.tensor({ 2 }, "int32")), kiln.enabled("cc"),
        (kiln.enabled("nvrtc")))
      print(select(2, pcall(function() return kiln.native(m)["scale<float, 9>"] end)))]]):format(library)
    local bare = { PATH = tree, CUDA_HOME = tree, CC = false, KILN_CC = false, KILN_CACHE_DIR = support.folder() }
    assert.matches("^30.5\t60.5\tfalse\tfalse\n.*not in the export", support.eval(code, bare))
    bare.KILN_CUDA = "off"
    assert.equal("true\n", support.eval(("print(kiln.has(kiln.load_module(%q), 'twice'))"):format(library), bare))
  end)

  it("carries a wrap that stands alone without its file, and refuses one that it cannot make again", function()
    local m = constant(4):extend { wrap = function(c) return { more = function() return c.get() + 1 end } end }
    assert.equal(5, kiln.load_module(m:export(folder .. "/alone" .. SHARED)).more())
    local code = "local t = {} kiln.op { c = 'int f;', wrap = function() return t end }:export(%q)"
    assert.matches("uses 't'", support.run({ support.kiln, "-e", code:format(folder .. "/no" .. SHARED) }).output)
  end)

  it("carries a shipped op", function()
    local library = require("kiln.ops.nms"):extend { with_cuda = false,
      dtypes = { "float32" } }:export(folder .. "/nms" .. SHARED)
    local boxes = kiln.tensor({ { 0, 0, 2, 2 }, { 0, 0, 2, 2.1 }, { 5, 5, 6, 6 } })
    assert.same({ 1, 2 }, kiln.load_module(library).nms(boxes, kiln.tensor({ 0.8, 0.9, 0.1 }), 0.5):totable())
  end)

  it("keeps two modules' C++ apart", function()
    if not has("g++") then return pending("g++ is not installed") end
    local text = [[struct Box { Box() : n(%d) {} virtual int get() { return n; } int n; };
      extern "C" int %s(int x) { if (x) throw "odd"; Box box, *any = &box; return any->get(); }]]
    local tree = support.folder({ ["a.cc"] = text:format(1, "first"), ["b.cc"] = text:format(2, "second") })
    local a = kiln.op { sources = tree .. "/a.cc", cxxflags = "-O0" }
    local m = kiln.load_module(a:extend { sources = tree .. "/b.cc", imports = a }:export(folder .. "/plus" .. SHARED))
    assert.same({ 2, 1 }, { m.second(0), kiln.info(m).imports[1].first(0) })
    support.raises(function() m.second(1) end, "C++ exception: odd")
  end)

  it("holds a loaded module as it was loaded, can be replaced while in use, and survives a failed export", function()
    local tree = support.folder({ ["f.c"] = "int get(void) { return 1; }" })
    local m, library = kiln.load { sources = tree .. "/f.c", compiler = "tcc" }, tree .. "/f" .. SHARED
    support.write(tree .. "/f.c", "broken")
    local old = kiln.load_module(kiln.export(m, library))
    local new = kiln.load_module(constant(2):export(library))
    support.raises(function() kiln.op { sources = tree .. "/f.c" }:export(library) end, "f.c:1")
    local function spoil(output) error(support.write(output, "half") and "no linker") end
    support.raises(function() constant(3):export(library, { fcompile = spoil }) end, "no linker")
    assert.same({ nil, "no linker" }, { constant(3):export(library, { fcompile = function(output)
      support.write(output, "half")
      return nil, "no linker"
    end }) })
    assert.same({ 1, 2, 2 }, { old.get(), new.get(), kiln.load_module(library).get() })
    assert.equal(3, kiln.load { c = "int get(void); int f(void) { return get() + 1; }", imports = new,
      compiler = "tcc" }.f())
    support.raises(function() kiln.export(new, library) end, "cannot be exported again")
  end)

  it("keeps weak symbols, and those that are declared as imports", function()
    local lower = kiln.op { name = "lower",
      c = "__attribute__((weak)) int two(void) { return 2; } int three(void) { return 3; }" }
    local upper = kiln.op { imports = lower, c = [[
      #ifdef _WIN32
      __declspec(dllimport)
      #endif
      int three(void);
      int two(void);
      int absent(void) __attribute__((weak));
      __attribute__((weak)) int one(void) { return 1; }
      int sum(void) { return three() + two() + one() + (absent ? absent() : 0); }]] }
    for _, suffix in ipairs({ SHARED, ".o" }) do
      local m = kiln.load_module(upper:export(folder .. "/weak" .. suffix))
      assert.same({ 6, 1 }, { m.sum(), m.one() })
    end
  end)

  it("takes addons, fcompile, fpack_imports, workspace_dir and depfile", function()
    local tree = support.folder({ ["extra.c"] = "int extra(void) { return 6; }",
      ["f.c"] = "int extra(void); int f(void) { return extra(); }" })
    local builder = kiln.op { sources = tree .. "/f.c" }
    assert.equal(6, kiln.load_module(builder:export(tree .. "/a.tar",
      { addons = tree .. "/extra.c", depfile = tree .. "/d" })).f())
    assert.matches("a.tar: .*extra.c.*f.c", support.read(tree .. "/d"))
    local result = builder:export(tree .. "/b.lib", {
      addons = { tree .. "/extra.c" }, workspace_dir = tree .. "/work", flavour = "mint",
      fpack_imports = function(bytes, symbol, place)
        local source = support.write(place .. "/mine.c", ("const unsigned char %s[] = {%s};")
          :format(symbol, table.concat({ bytes:byte(1, -1) }, ",")))
        return run({ "cc", "-c", source, "-o", place .. "/mine.o" }) and place .. "/mine.o"
      end,
      fcompile = function(output, files,
        further) return run({ "cc", "-shared", "-fPIC", "-o", output, table.unpack(files) }) and further end,
    })
    assert.same({ { flavour = "mint" }, 6, true },
      { result, kiln.load_module(tree .. "/b.lib").f(), support.exists(tree .. "/work/mine.o") })
    support.raises(function() builder:export(tree .. "/c" .. SHARED, { flavour = 1 }) end, "unknown key 'flavour'")
    support.raises(function() builder:export(tree .. "/c.zip") end, "cannot tell the format")
    support.raises(function() builder:export(tree .. "/c" .. SHARED, { cpu = "abacus" }) end, "abacus")
  end)

  it("links the C++ library for an addon that needs it", function()
    if not has("c++") then return pending("there is no C++ compiler") end
    local source = 'extern "C" int more(void) { int *volatile p = new int(6), n = *p; delete p; return n; }'
    local tree = support.folder({ ["more.cc"] = source })
    run({ "c++", "-fPIC", "-c", tree .. "/more.cc", "-o", tree .. "/more.o" })
    for _, addon in ipairs({ "/more.cc", "/more.o" }) do
      local library = kiln.op { c = "int more(void); int f(void) { return more(); }" }
        :export(tree .. "/a" .. SHARED, { addons = tree .. addon })
      assert.equal("6\n", support.eval(("print(kiln.load_module(%q).f())"):format(library)))
    end
  end)

  it("takes in static libraries, objects and shared libraries", function()
    local tree = support.folder({ ["s.c"] = "int seven(void) { return 7; } int secret(void) { return 0; }",
      ["s.h"] = "int seven(void);" })
    run({ "cc", "-fPIC", "-c", tree .. "/s.c", "-o", tree .. "/s.o" })
    run({ "ar", "rcs", tree .. "/s.a", tree .. "/s.o" })
    local shared, known_as = "/libs" .. SHARED, support.is_windows and "libs.dll" or "libs.so.1"
    run({ "cc", "-shared", "-Wl,-soname," .. known_as, tree .. "/s.o", "-o", tree .. shared })
    local user = kiln.op { c = "int seven(void); int f(void) { return seven() + 1; }", compiler = "tcc" }
    for _, name in ipairs({ "/s.o", "/s.a" }) do
      local builder = user:extend { imports = { kiln.load_static_library(tree .. name, { "seven" }) } }
      assert.same({ 8, 8 }, { builder:load().f(), kiln.load_module(builder:export(tree .. "/x" .. SHARED)).f() })
      support.raises(function() builder:extend { c = "int secret(void); int f(void) { return secret(); }" }:load() end,
        "secret")
    end
    support.raises(function() kiln.load_static_library(tree .. "/s.o", { "sevem" }) end, "did you mean 'seven'")
    support.raises(function() kiln.load_module(tree .. "/s.o") end, "not exported by Kiln")
    assert.equal(7, kiln.load_module(kiln.op { root = tree, headers = "s.h",
      objects = "s.a" }:export(tree .. "/y" .. SHARED)).seven())
    user:extend { libraries = "s", library_dirs = tree }:export(folder .. "/needs" .. SHARED)
    run({ "mv", tree .. shared, folder .. "/" .. known_as })
    assert.equal(8, kiln.load_module(folder .. "/needs" .. SHARED).f())
  end)

  it("serves C and ctypes with no Kiln", function()
    top:export(folder .. "/libtop.a")
    local main = support.write(folder .. "/main.c", [[
      #include <stdio.h>
      #include "libtop.h"
      int main(void) {
        float y[3];
        point b = {3, 0};
        kiln_status good = iota(y, 3), bad = iota(y, 0);
        printf("%d %d %d %g ", all(-5), helper(0), base_helper(0), middle((point){1, 0}, &b).x);
        printf("%d %d %g %s", good, bad, y[2], top_last_error());
      }]])
    for _, library in ipairs({ folder .. "/libtop.a", top:export(folder .. "/libtop" .. SHARED) }) do
      run({ "cc", "-Wall", "-Wextra", "-Werror", main, library, "-o", folder .. "/main" })
      assert.equal("115 100 1 2 0 1 2 100% empty", run({ folder .. "/main" }))
    end
    support.write(folder .. "/mine.h", "precious")
    support.raises(function() top:export(folder .. "/mine.a") end, "mine.h is not a header that Kiln wrote")
    if support.is_windows or support.is_on_qemu then return end -- the tests have no Python for those
    if not has("python3") then return pending("Python is not installed") end
    assert.equal("115\n", run({ "python3", "-c", "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).all(-5))",
      folder .. "/libtop" .. SHARED }))
  end)

  it("is found by kiln.system_lib in a host that links it", function()
    support.raises(function() kiln.system_lib("top") end, "no export named 'top'")
    local host, reason = hosts.link([[
      #include <kiln/kiln.h>
      #include "libtop.h"
      #include "one.h"
      #include "two.h"
      int main(int count, char **words) { return count < 2 || kiln_run_string(kiln_open(0), words[1]); }]], {
      "-I" .. folder, top:export(folder .. "/libtop.a"), constant(1):export(folder .. "/one.a", { name = "one" }),
      (constant(2):export(folder .. "/two.a", { name = "two" })),
    })
    if not host then return pending(reason) end
    assert.equal("115\t1\t2\tfalse\tiota: 100% empty\n", host([[local find = require("kiln").system_lib
      print(find("top").all(-5), find("one").get(), find("two").get(),
        pcall(find("top").iota, require("kiln").null, 0))]]))
  end)

  it("runs in Node as WebAssembly", function()
    if not (kiln.enabled("wasm") and has("node")) then return pending("clang for WASI, or Node, is not installed") end
    local script = support.write(folder .. "/run.js", [[
      const wasi = new (require("node:wasi").WASI)({ version: "preview1" });
      const module_ = new WebAssembly.Module(require("node:fs").readFileSync(process.argv[2]));
      const instance = new WebAssembly.Instance(module_, { wasi_snapshot_preview1: wasi.wasiImport });
      wasi.initialize(instance);
      const m = instance.exports, y = m.malloc(12);
      console.log([m.all(-5), m.iota(y, 3), m.iota(y, 0), ...new Float32Array(m.memory.buffer, y, 3)].join());]])
    assert.equal("115,0,1,0,1,2\n", run({ "node", "--no-warnings", script, top:export(folder .. "/top.wasm") }))
    support.raises(function() top:extend { cuda = "__global__ void k() {}" }:export(folder .. "/k.wasm") end, "only C")
  end)

  it("is refused, with the cause, when it is cut, foreign, damaged, newer or reaches outside", function()
    local function refused(bytes, cause)
      support.raises(function() kiln.load_module(support.write(folder .. "/bad", bytes)) end, "cannot load", cause)
    end
    local library = support.read(constant(1):export(folder .. "/c" .. SHARED))
    local archive = support.read(constant(1):export(folder .. "/c.tar"))
    for size = 4, #library - 1, 397 do refused(library:sub(1, size), "cut short") end
    for size = 300, #archive - 1025, 397 do refused(archive:sub(1, size), "cut short") end
    local lost = support.is_windows and #library // 2 or 1999 -- a DLL ends in names that nothing needs
    refused(library:sub(1, -lost - 1) .. ("\0"):rep(lost), "cut short")
    if not support.is_windows then
      refused(library:sub(1, 40) .. ("\0"):rep(8) .. library:sub(49, 60) .. "\0\0" .. library:sub(63, 9000),
        "cut short")
    end
    refused("", "empty")
    refused("hello", "not a shared library")
    refused(support.read(support.kiln), support.is_windows and "it is a program" or "not exported by Kiln")
    local machine = support.is_windows and string.unpack("<I4", library, 61) + 4 or 18
    refused(library:sub(1, machine) .. "\243" .. library:sub(machine + 2), "another processor")
    if support.is_windows then
      for _, name in ipairs({ "version1.so", "version1.tar" }) do
        refused(support.read(support.source_dir .. "/tests/data/exports/" .. name), "it is for Linux")
      end
    else
      refused(support.read(support.source_dir .. "/tests/fuzz/pe_image/library"), "it is for Windows")
      refused(support.read(support.source_dir .. "/tests/fuzz/pe_image/object"), "it is for Windows")
    end
    refused(library:gsub("KILN%-EXPORT\1", "KILN-EXPORT\3"), "format version 3")
    refused(library:gsub("address_count", "address_mount"), "damaged")
    assert.matches("descriptor.o", run({ "tar", "-xvf", folder .. "/c.tar", "-C", folder }))
    for _, start in ipairs({ "../", "/", "a/../../", ("long/"):rep(30) .. "../" }) do
      run({ "tar", "-cPf", folder .. "/out.tar", "-C", folder, "--transform=s,^," .. start .. ",", "descriptor.o" })
      refused(support.read(folder .. "/out.tar"), "leaves the archive's folder")
    end
    support.raises(function() kiln.load_module(folder .. "/absent" .. SHARED) end, "no such file")
    assert.same({ true, false, false }, { kiln.enabled("cpu"), (kiln.enabled("abacus")), (kiln.enabled(nil)) })
  end)
end)
