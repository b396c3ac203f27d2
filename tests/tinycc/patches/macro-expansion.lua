local kiln = require "kiln"
local support = require "support"

local function expands(title, macros, call, wanted)
  return { title, 1, macros .. ([[

    #include <string.h>
    #define QUOTED(...) #__VA_ARGS__
    #define EXPANDED(...) QUOTED(__VA_ARGS__)
    int f(int a) { return strcmp(EXPANDED(%s), %q) == 0; }]]):format(call, wanted) }
end

return {
  expands("__VA_OPT__", "#define NONE\n#define F(x, ...) x##__VA_OPT__(_of(__VA_ARGS__))",
    "F(a)F(b,NONE)+F(c,1,2)", "ab+c_of(1,2)"),
  expands("the comma before ## __VA_ARGS__", "#define F(x, ...) (x,##__VA_ARGS__)\n#define G(...) (0,##__VA_ARGS__)",
    "F(1)F(1,)F(1,2)G()", "(1)(1,)(1,2)(0)"),
  { "a name stays unexpanded in a call that ends outside its macro", 6, [[
    static int more = 5;
    #define ID(x) x
    #define more ID(1 + more
    int f(int a) { return more); }]] },
  expands("bytes past ASCII, quoted twice", "", 'QUOTED("é")', [["\"é\""]]),
  { "a paste that gives no token is an error", function()
    local c = "#define JOIN(a, b) a##b\nint f(void) { return JOIN(1, +) 2; }"
    support.raises(function() kiln.load { compiler = "tcc", c = c } end, "does not give a valid preprocessing token")
  end },
}
