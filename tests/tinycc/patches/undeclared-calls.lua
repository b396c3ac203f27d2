local kiln = require "kiln"
local support = require "support"

local function refuses(source, words)
  return function() support.raises(function() kiln.load { c = source, compiler = "tcc" } end, words) end
end

return {
  { "a definition that fits the guess", 9, [[
    static int total;
    int f(int a) { add(a, 2.5); return twice(total) + 1; }
    void add(int n, double x) { total += n + x + 0.5; }
    int twice(n) { return 2 * n; }]] },
  { "a definition with another result",
    refuses("double f(void) { return half(); } double half(void) { return 0.5; }", "incompatible types") },
  { "a definition that takes a float",
    refuses("int f(void) { return whole(2.5f); } int whole(float x) { return x; }", "takes a float") },
}
