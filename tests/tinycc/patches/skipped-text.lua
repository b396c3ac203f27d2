local kiln = require "kiln"
local support = require "support"

return {
  { "an apostrophe, a comment and #elifdef", 123, [[
    #if 0
    this isn't C
    #else
    #define A 100
    #endif
    #if 0
    /* a note */ #else
    #define B 20
    #endif
    #if 0
    #elifndef A
    #define C 1
    #elifdef B
    #define C 3
    #else
    #define C 5
    #endif
    int f(int a) { return A + B + C; }]] },
  { "an unknown directive is an error", function()
    support.raises(function() kiln.load { compiler = "tcc", c = '#embed "data"\n' } end, "#embed is not supported")
  end },
}
