local kiln = require "kiln"
local support = require "support"
local raises = support.raises

require("support.tiers")("a compile error", function(load, compiler)
  it("points into the Lua file for inline code", function()
    local script = support.write(support.folder() .. "/script.lua", ([==[
local kiln = require "kiln"
kiln.load { compiler = "%s", c = [[
  int f(void) {
    return 1 + missing;
  }
]] }]==]):format(compiler))
    local message = raises(function() dofile(script) end, "script.lua:4:", "error:", "missing")
    assert.matches("\n    4 |     return 1 + missing;\n      |                ^", message, 1, true)
  end)

  it("points into a header", function()
    local root = support.folder({ ["a.c"] = '#include "sub/b.h"', ["sub/b.h"] = "int ok;\nint bad = nothing;" })
    raises(function() load { root = root, sources = "a.c" } end, root .. "/sub/b.h:2:", "| int bad = nothing;", "^")
  end)

  it("has a line for an unclosed brace, a missing header and a bad KILN_LEN", function()
    raises(function() load "int f(void) {\n  return (1;\n}" end, ":2:", "return (1;")
    raises(function() load '\n#include "absent.h"' end, ":2:", "absent.h")
    raises(function() load "void f(int *p KILN_LEN(count), int n) {}" end, "KILN_LEN(count) in f", "count")
  end)

  it("leaves earlier modules working", function()
    local m = load "int f(void) { return 1; }"
    raises(function() load "int f(void) { return; 1 +; }" end, "error")
    assert.equal(1, m.f())
  end)
end)

describe("input past a limit", function()
  it("is refused", function()
    local function refused(code, text) raises(function() kiln.load { c = code } end, text) end
    refused("int x = " .. ("("):rep(200000) .. "1" .. (")"):rep(200000) .. ";", "deeper than the limit of 256")
    refused("void f(void) " .. ("{"):rep(300) .. ("}"):rep(300), "deeper than the limit of 256")
    refused("int f(int x) { return " .. ("!"):rep(200000) .. "x; }", "nests too deeply")
    refused("int f(int x) { " .. ("if (x) "):rep(200000) .. "return 1; }", "nests too deeply")
    refused((" "):rep(65 << 20), "larger than the limit")
    local bomb = { "#define M0 1 + 1 + 1 + 1" }
    for level = 1, 12 do bomb[#bomb + 1] = ("#define M%d" .. (" M%d"):rep(8)):format(level,
      table.unpack({ level - 1, level - 1,
      level - 1, level - 1, level - 1, level - 1, level - 1, level - 1 })) end
    refused(table.concat(bomb, "\n") .. "\nint x = M12;", "expands past the limit")
  end)

  it("is loaded just below it", function()
    assert.equal(1, kiln.load({ compiler = "tcc", c = "int f(void) { return " .. ("("):rep(250) .. "1"
      .. (")"):rep(250) .. "; }" }).f())
  end)
end)

describe("mutated declarations", function()
  local SOURCE = [[
    #define N (2 + 1)
    typedef struct s { int a : 3, *b[N]; union { float c; char d[2]; }; struct s *next; } t, *p;
    enum e { A = 1, B }; static const int k[] = { 1, 2 }; int (*hook)(t, enum e);
    __attribute__((unused)) int f(const float *x KILN_LEN(n * 2), int n, int y[n], p q) { static int z;
      return z + k[0]; }
  ]]

  it("load or raise a compile error, and never an internal one", function()
    math.randomseed(1)
    local tokens, loaded = {}, 0
    for token in SOURCE:gsub("[^%w_%s#]", " %0 "):gsub("N  %(", "N ("):gmatch("%S+\n?") do
      tokens[#tokens + 1] = token
    end
    for _ = 1, 1500 do
      local mutated, at = { table.unpack(tokens) }, math.random(#tokens)
      local choice, other = math.random(3), tokens[math.random(#tokens)]
      if choice == 1 then table.remove(mutated, at) elseif choice == 2 then mutated[at] =
        other else table.insert(mutated, at, other) end
      local code = table.concat(mutated, " "):gsub("typedef", "\ntypedef")
      local ok, result = pcall(kiln.load, { c = code, compiler = "tcc" })
      if ok then for _ in pairs(result) do loaded = loaded + 1 end end
      assert(ok or not result:find("[kiln]", 1, true), tostring(result) .. "\n" .. code)
    end
    assert.is_true(loaded > 100)
  end)
end)
