local kiln = require "kiln"
local support = require "support"

local function fails_at(c, place)
  support.raises(function() kiln.load { compiler = "tcc", c = c } end, place)
end

return {
  { "a #line that goes back, or changes only the name", function()
    fails_at("int a;\nint b;\nint c;\n#line 2\nint d = missing;", ":2:")
    fails_at('int a;\n#line 3 "other.c"\nint d = missing;', "other.c:3:")
  end },
  { "a name with a quote and a backslash", 1, [[
    #include <string.h>
    #define QUOTED(x) #x
    #define EXPANDED(x) QUOTED(x)
    #line 1 "a\"b\\c"
    int f(int a) { return !strcmp(__FILE__, "a\"b\\c") && !strcmp(EXPANDED(__FILE__), QUOTED("a\"b\\c")); }]] },
}
