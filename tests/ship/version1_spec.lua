-- Libraries that were exported in format version 1, and are never made again. Nothing here may be loosened: a failure
-- means that users' libraries have stopped working.
local hosts = require "ship.hosts"
local kiln = require "kiln"
local stored = require "ship.stored"
local support = require "support"

local LIBRARY = stored.path("version1.so")

describe("a library of format version 1", function()
  local wrapped, m
  before_each(function()
    wrapped = kiln.load_module(LIBRARY)
    m = kiln.native(wrapped)
  end)

  it("has only documented fields", function()
    assert.same({}, require("ship.manifest").undocumented(support.read(LIBRARY)))
  end)

  it("passes scalars and strings", function()
    assert.equal(1.5 * (-128 + 65535 + 1024 + 0.5 + 0.25 + 1 - 2),
      m.scalars(-128, 65535, 1024, 0.5, 0.25, true, m.BLUE))
    assert.equal(1.5 * (1 << 40), m.scalars(0, 0, 1 << 40, 0, 0, false, 0))
    assert.same({ -1, "b" }, { m.same(-1), m.second({ "a", "b" }) })
    support.raises(function() m.scalars(128, 0, 0, 0, 0, true, 0) end, "argument 1 'a' (int8_t)")
    support.raises(function() m.scalars(0, -1, 0, 0, 0, true, 0) end, "argument 2 'b' (uint16_t)")
    if not stored.are_originals then return end
    support.raises(function() m.variadic(1) end, "variable number of arguments", "export it again")
  end)

  it("has its macros, enums and globals", function()
    assert.same({ 3, 0.5, 0, 5, -2, 30 }, { m.THREE, m.HALF, m.RED, m.GREEN, m.BLUE, m.limits[2] })
    m.level = 4
    assert.same({ 4, 1.5 }, { m.scalars(1, 0, 0, 0, 0, false, 0), kiln.native(kiln.load_module(LIBRARY)).level })
    support.raises(function() m.limits[0] = 1 end, "const")
    support.raises(function() return m.limits[3] end, "3")
  end)

  it("lays out its structs, which are the same types as a new module's", function()
    local pair, mixed = m.swapped({ x = 1, y = 2 }), kiln.new(m, "struct mixed")
    m.fill(mixed)
    assert.same({ 2, 1, -3, 100, 7, 7, 3, 7 },
      { pair.x, pair.y, mixed.low, mixed.high, mixed.whole, mixed.bytes[0], mixed.cells[1][0], mixed.next.whole })
    local new = kiln.load { include_dirs = stored.FOLDER .. "version1", c = [[
      #include "shapes.h"
      int high(struct mixed *m) { return m->high; }
      int count(const pair *p, visitor *unused) { return p->x; }]] }
    assert.same({ 100, 2 }, { new.high(mixed), new.count(pair, kiln.callback(m, "visitor *", print)) })
    assert.equal(9, m.swapped(kiln.new(new, "pair", { y = 9 })).x)
  end)

  it("calls back", function()
    local function visit(pair, text) return { y = pair.x * pair.y + #text } end
    assert.same({ 11.5, 11.5 }, { m.apply(visit), m.apply(kiln.callback(m, "visitor *", visit)) })
    if not stored.are_originals then return end
    support.raises(function() kiln.callback(m, "visitor *", visit)({}, "") end, "function pointer", "export it again")
  end)

  it("checks lengths", function()
    for _, case in ipairs({ { 6, 3 }, { 3, 6 }, { 5, 5 }, { 9, 0 }, { 0, 0 }, { 13, 22 } }) do
      local n, k = case[1], case[2]
      local length = n * k // 4 % 7 + (n << 2) - (n >> 1) + (n & k) * 2 + (n ~ k) * 3 + (n | k) * 5
      for bit, holds in ipairs({
        n < k, n > k, n <= k, n >= k, n == k, n ~= k, n * k > 0, n + k > 0, k ~= 0, k == 0,
      }) do length = length + (holds and 1 << bit - 1 or 0) end
      support.raises(function() m.lengths(kiln.zeros({ 1 }, "int8"), n, k) end, "' is " .. length)
      m.lengths(kiln.zeros({ length }, "int8"), n, k)
    end
    m.counted({ 1, 2 }, { x = 2 })
    support.raises(function() m.counted({ 1, 2 }, { x = 3 }) end, "has 2 elements, but 'p->x' is 3")
  end)

  it("chooses among its dtypes", function()
    assert.same({ 4, 6, 3 }, { m.sum(kiln.tensor({ 1.5, 2.5 }, "float16"), 2),
      m.sum(kiln.tensor({ 1, 2, 3 }, "int32"), 3), m["sum<int32>"]({ 1, 2 }, 2) })
    support.raises(function() m.sum(kiln.tensor({ 1 }), 1) end, "its dtypes are float16, int32")
  end)

  it("calls its host", function()
    assert.same({ 0, 1, 2 }, m.iota_like(kiln.zeros({ 3 })):totable())
    support.raises(function() m.iota_like(kiln.zeros({ 1, 1 })) end, "iota_like: 2 axes")
    support.raises(m.give_up, "exit(3) was called")
    assert.equal("3\n", support.eval(("print(kiln.native(kiln.load_module(%q)).threads())"):format(LIBRARY),
      { KILN_NUM_THREADS = "3" }))
  end)

  it("has its import, that import's library, and both kinds of wrap", function()
    assert.same({ 10, 20, 2 }, { m.through_import(), m.through_import(), wrapped.base.calls() })
    assert.equal(wrapped.base, kiln.info(m).imports[1])
    assert.equal(0xCBF43926, kiln.native(wrapped.base).crc32(0, "123456789", 9))
    assert.same({ "hello, you!", 7 }, { wrapped.greet("you"), wrapped.base.offset })
  end)

  it("launches its kernels", function()
    if not kiln.enabled("cuda") then return pending("CUDA cannot run") end
    local x, whole = kiln.tensor({ 1, 2 }, "float32", "cuda"), kiln.tensor({ 5, 8, 0 }, "int32", "cuda")
    m.bump { n = 2 }(x, 2)
    m.step = 10
    m.launch_bump(x)
    assert.same({ { 12, 13 }, 10, 32 }, { x:to("cpu"):totable(), m.step, m.TILE })
    support.raises(function() m.bump { n = 2 }(x, 3) end, "has 2 elements, but 'n' is 3")
    m["ops::scale"] { grid = 1, block = 1 }(whole, { by = 2, plus = 1 }, 3)
    m["ops::scale<int, 3>"] { grid = 1, block = 1 }(whole, { by = 2, plus = 1 }, 1)
    assert.equal(67, whole:to("cpu")[0])
    support.raises(function() m["ops::scale<int, 3>"] { n = 1 }(whole, {}, 2) end, "is 6")
    for _, dtype in ipairs({ "float16", "int32" }) do
      local pair = kiln.tensor({ 1, 2 }, dtype, "cuda")
      m.copy_second { grid = 1, block = 1 }(pair)
      assert.same({ 2, 2 }, pair:to("cpu"):totable())
    end
  end)

  it("needs no compiler, and is found once it is part of the process", function()
    local empty = support.folder()
    assert.equal("hello, a!\t10\t0\n", support.eval(([[
      assert(package.loadlib(%q, "*"))
      local m = kiln.system_lib("version1")
      print(m.greet("a"), kiln.native(m).through_import(), kiln.native(m).iota_like(kiln.zeros({ 1 }))[0])
    ]]):format(LIBRARY), { PATH = empty, CUDA_HOME = empty, CC = false, KILN_CC = false }))
  end)

  it("serves as `prebuilt` for the sources that it was made from, and for no others", function()
    local folder = support.folder() .. "/moved"
    support.run({ "cp", "-r", stored.FOLDER .. "version1", folder })
    local code = ("print(kiln.info(dofile(%q):extend { prebuilt = %q }:load()).origin)")
      :format(folder .. "/init.lua", LIBRARY)
    assert.equal("prebuilt\n", support.eval(code, { KILN_CC = "none" }))
    support.write(folder .. "/shapes.h", "#error changed")
    assert.matches("shapes.h has changed", support.run({ support.kiln, "-e", code }, { KILN_CC = "none" }).output)
  end)

  it("is linked from an archive, and catches C++ exceptions", function()
    if not support.which("g++") then return pending("g++ is not installed") end
    local throws = kiln.load_module(stored.path("version1.tar"))
    assert.equal(4, throws.checked(4))
    support.raises(function() throws.checked(-1) end, "C++ exception: negative")
  end)

  it("is loaded from one object", function()
    local archive, folder = stored.path("version1.a"), support.folder()
    assert.equal(0, support.run({ "ar", "x", archive }, nil, { folder = folder }).status)
    local halves = kiln.load_module(folder .. "/" .. support.list(folder)[1])
    assert.same({ 1, 2.5 }, halves.halved(kiln.tensor { 2, 5 }):totable())
  end)

  it("is linked into a host as a static library, with its header", function()
    local archive = stored.path("version1.a")
    local host, reason = hosts.link([[
      #include <kiln/kiln.h>
      #include <stdio.h>
      #include "version1.h"
      int main(int count, char **words) {
        if (halve(NULL, 0) == KILN_ERROR) puts(halves_last_error());
        fflush(stdout);
        return count < 2 || kiln_run_string(kiln_open(NULL), words[1]);
      }]], { "-I" .. archive:match("^.*/"), archive })
    if not host then return pending(reason) end
    assert.equal("nothing to halve\n1.5\n", host([[
      local kiln = require "kiln"
      print(kiln.system_lib("halves").halved(kiln.tensor { 3 })[0])]]))
  end)
end)
