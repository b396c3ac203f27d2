-- Comments, literals and continued lines mean the same to the REPL as to kiln.load, in C and in CUDA.
local helpers = require "repl.helpers"
local kiln = require "kiln"
local support = require "support"

-- What could be taken for the end of a literal, a comment, a function or a block.
local TRAPS = { "}", "{", ";", ")", "(", "//", "/*", "#if 0", "#endif", " ", "x" }

local function pick(choices)
  return choices[math.random(#choices)]
end

local function noise(extra)
  local pieces = {}
  for index = 1, math.random(5) do pieces[index] = pick(math.random(3) == 1 and extra or TRAPS) end
  return table.concat(pieces, " ")
end

-- Each gives an expression and its value, which is known from how it was made.
local TERMS = {
  function()
    local text = noise({ "'", "*/" })
    return ('sizeof("%s\\"\\\\")'):format(text), #text + 3
  end,
  function()
    local character = pick({ "}", "{", ";", '"', "(", "#", "/" })
    return ("'%s' + '\\'' + '\\\\'"):format(character), character:byte() + 39 + 92
  end,
  function() return ("/* %s */ 1"):format(noise({ "'", '"', "\n", "\n\n" })), 1 end,
  function() return ("2 // %s\n"):format(noise({ "'", '"', "*/", "\\\n" }) .. " ."), 2 end,
  function() return "\n#if 0\n} ; don't\n#else\n3\n#endif\n", 3 end,
  -- Only the system compiler and NVRTC take the rest.
  function()
    local text, mark = noise({ "'", '"', "\n", "\n\n", "*/", "\\", ')"' }), pick({ "a", "--", "}" })
    return ('sizeof(%sR"%s(%s.)%s")'):format(pick({ "", "u8" }), mark, text, mark), #text + 2, true
  end,
  function() return "1'0'0 + 0x1'f + '}'", 100 + 31 + 125, true end,
}
local PLAIN_C, GNU_C, CXX = 5, 6, 7

-- A backslash and a newline may come between any two characters, but for those of a raw string.
local function with_splices(text)
  return (text:gsub("[^\\\n]", function(character) return math.random(12) == 1 and character .. "\\\n" or nil end))
end

---@return string expression
---@return integer value
local function random_sum(kinds)
  local terms, sum = {}, 0
  for index = 1, 4 do
    local text, value, is_raw = TERMS[math.random(kinds)]()
    terms[index], sum = not is_raw and math.random(2) == 1 and with_splices(text) or text, sum + value
  end
  return table.concat(terms, " + "), sum
end

local function check_c(kinds, count)
  local functions, calls, expected = {}, {}, {}
  for index = 1, count do
    local expression, sum = random_sum(kinds)
    functions[index] = ("int f%d(void) { ret\\\nurn %s; }\n"):format(index, expression)
    calls[index], expected[index] = ("%sf%d()\n"):format(functions[index], index), sum .. "\n"
  end
  local m = kiln.load { c = table.concat(functions) }
  for index = 1, count do assert.equal(expected[index], m["f" .. index]() .. "\n", functions[index]) end
  assert.same({ table.concat(expected), 0 }, { helpers.pipe(table.concat(calls)) })
end

describe("random comments, literals and continued lines", function()
  before_each(function() math.randomseed(16) end)

  it("give the same values in the REPL and in a load", function()
    check_c(PLAIN_C, 60)
  end)

  it("and raw strings do too", function()
    if not kiln.enabled("cc") then return pending("it needs the system compiler") end
    check_c(GNU_C, 8)
  end)

  it("and digit separators do in CUDA, between host functions that are left out", function()
    if not helpers.has_cuda() then return pending("it needs NVRTC") end
    local functions, stores, expected = {}, {}, {}
    for index = 1, 40 do
      local expression, sum = random_sum(CXX)
      functions[index] = ("int host%d() { return %s + undeclared; }\n__dev\\\nice__ int f%d() { return %s; }\n")
        :format(index, random_sum(CXX), index, expression)
      stores[index], expected[index] = ("out[%d] = f%d();"):format(index - 1, index), sum
    end
    local code = ("%s__global__ void fill(int *out) { %s }\n"):format(table.concat(functions), table.concat(stores))
    local out = kiln.zeros({ #expected }, "int32", "cuda")
    kiln.load { cuda = code }.fill { grid = 1, block = 1 }(out)
    assert.same(expected, require("cuda.helpers").values(out))
    local output = helpers.pipe((".cuda {\n%s}\n"):format(code) .. [[
      out = kiln.zeros({ 40 }, "int32", "cuda") fill { grid = 1, block = 1 }(out) out = out:to "cpu"
      for index = 0, 39 do print(out[index]) end
    ]])
    assert.equal(table.concat(expected, "\n") .. "\n", output)
  end)
end)

describe("a block in the REPL", function()
  local function prints(expected, input)
    assert.same({ expected, 0 }, { helpers.pipe(input) })
  end

  it("goes on past a brace and an empty line in a raw string", function()
    if not kiln.enabled("cc") then return pending("it needs the system compiler") end
    prints('a"; }\n\nb\n', '.c\nconst char *text(void) { return R"(a"; }\n\nb)"; }\ntext()\n')
  end)

  it("may use the keywords of C++ as names in C", function()
    prints("10\n", [[
      .c int operator[] = { (1) }, private = 2;
      .c int explicit(void) { return 3; }
      .c int namespace(int class) { return class + operator[0] + private + explicit(); }
      namespace(4)
    ]])
  end)

  it("may give a function a head in each branch of an #if", function()
    prints("3\n", ".c\n#ifdef WIDE\nlong f(long x) {\n#else\nint f(int x) {\n#endif\n  return x + 1;\n}\n"
      .. "int g(void) { return f(2); }\ng()\n")
  end)

  it("may put a macro in a type, or a prototype beside a variable", function()
    prints("7\n", "#define API(type) type\n.c API(int) f(void) { return 3; }\n.c API(int) g(void) { return 4; }\n"
      .. "int n = 1, f(void);\nn = 0\nint h(void) { return f() + g() + n; }\nh()\n")
  end)

  it("ends, with an error, though a bracket or a quote is left open", function()
    for _, code in ipairs({ "int f(int *a) { return a[1; }", "int f(void) { return g(1; }", "int a[3;",
      "int f(void) { return 'a; }", "int f(void)) { return 1; }", "int f(void) { return 1; } }" }) do
      local output, status = helpers.pipe((".c %s\n6 * 7\n"):format(code))
      assert.same({ "\n42\n", 1 }, { output:sub(-4), status }, code)
    end
  end)

  it("keeps a namespace's alias and a using directive for later blocks", function()
    if not helpers.has_cuda() then return pending("it needs NVRTC") end
    prints("5\n", [[
      .cuda namespace a { constexpr int two = 2; } namespace b { constexpr int three = 3; }
      .cuda namespace c = a; using namespace b;
      .cuda __global__ void k(int *x) { *x = c::two + three; }
      x = kiln.zeros({ 1 }, "int32", "cuda") k { grid = 1, block = 1 }(x) return x:to("cpu")[0]
    ]])
  end)
end)

it("a kernel's length may have digit separators", function()
  if not helpers.has_cuda() then return pending("it needs NVRTC") end
  local m = kiln.load { cuda = "__global__ void k(int *x KILN_LEN(1'000)) {}" }
  support.raises(function() m.k { grid = 1, block = 1 }(kiln.zeros({ 999 }, "int32", "cuda")) end, "1000")
end)
