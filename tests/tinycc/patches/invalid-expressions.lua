local kiln = require "kiln"
local support = require "support"

local function rejects(title, c, words)
  return { title, function() support.raises(function() kiln.load { c = c, compiler = "tcc" } end, words) end }
end

return {
  rejects("rejects a statement expression outside a function", "int n[sizeof({ 3; })];", "outside a function"),
  rejects("rejects a number after a string", 'void f(void) { "12" 3; }', "';' expected"),
  rejects("rejects a pointer plus a float", "int *f(int *p, double d) { return p + d; }", "invalid operand types"),
  { "starts a statement with two strings", 97, 'int f(int a) { return ({ "a" "b"[0]; }); }' },
}
