-- luacheck: read globals of_int
-- A Kiln session. Run it with `kiln FILE`, or go on with `kiln -i FILE`.
local kiln_repl = require "kiln.repl"

kiln_repl.cxx [[
template <class T> T thrice(T x) { return 3 * x; } int of_int(int x) { return thrice(x); }
]]
kiln_repl.show(of_int(4))
