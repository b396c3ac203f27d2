-- C computes #if in 64 bits, whatever the types of its constants would be in code.
local kiln = require "kiln"
local support = require "support"

local raises = support.raises

describe("an #if", function()
  local function load(setup, condition, compiler)
    local choice = ("#if 0\n#elif %s\nreturn 1;\n#else\nreturn 0;\n#endif"):format(condition)
    return kiln.load { c = ("%s\nint f(void) {\n%s\n}"):format(setup, choice), defines = { GIVEN = 65536 },
      compiler = compiler }
  end

  -- Each is true in C, where it is computed in intmax_t.
  for _, case in ipairs {
    { "#define SIDE 65536\n#define AREA (SIDE * SIDE)", "AREA" },
    { "#define KB(n) ((n) * 1024)\n#define LARGE KB(KB(KB(3))) > 0", "LARGE" },
    { "#define SQUARE(n) n * n", "SQUARE(GIVEN) /* a\ncomment */ != \\\n0" },
    { "#include <limits.h>\n#define MORE INT_MAX + 1", "MORE > 0" },
    { "#define NONE -1", "NONE < 0xffffffff" },
    { "#define ALL (0u - 1)", "ALL > 4294967295" },
    { "#define BIT(n) (defined_as_nothing == 0) << n", "(BIT(31)) > 0 && defined GIVEN" },
    { "", "(GIVEN >> 32) == 0" },
    { "#define __AREA (65536 * 65536)", "__AREA" },
    { "", [['\377' != 0xffffffffu]] },
  } do
    it("that overflows an int is true on both tiers: " .. case[2]:match("[^\n]*"), function()
      assert.same({ 1, 1 }, { load(case[1], case[2], "tcc").f(), load(case[1], case[2], "cc").f() })
    end)
  end

  it("that holds a string is an error at its line", function()
    for _, condition in ipairs { 'MODE == "fast"', "MODE > 2", 'L"a"' } do
      for _, compiler in ipairs { "tcc", "auto" } do
        raises(function() load('#define MODE "fast"', condition, compiler) end, ":4:", "error")
      end
    end
  end)

  it("is seen however its directive is spaced", function()
    for _, directive in ipairs { "#/**/if", "#\\\nif", "\f#if" } do
      local code = ("int f(void) {\n%s 1 << 32 != 1\nreturn 1;\n#endif\nreturn 0; }"):format(directive)
      assert.equal(1, kiln.load { c = code }.f())
    end
  end)

  for _, case in ipairs {
    { "#define VERSION(a, b) (a * 1000000 + b)", "VERSION(2, 1) > 2000000" },
    { "#include <stdint.h>", "SIZE_MAX - 1 > UINT32_MAX && (1ULL << 40) > GIVEN" },
    { '/*\n#if GIVEN * GIVEN\n*/ char s[] = "/*"; // #endif', "~GIVEN & 1" },
    { "#ifdef ABSENT\n#if GIVEN * GIVEN\n#endif\n#endif", "!defined(ABSENT) || GIVEN * GIVEN" },
    { "#if 1\n#elif UNKNOWN(1) + 1\n#endif", "GIVEN" },
  } do
    it("that fits is true on TinyCC: " .. case[2], function() assert.equal(1, load(case[1], case[2], "tcc").f()) end)
  end
end)
