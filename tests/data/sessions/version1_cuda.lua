-- luacheck: read globals kiln sq more
-- A Kiln session. Run it with `kiln FILE`, or go on with `kiln -i FILE`.
local kiln_repl = require "kiln.repl"

kiln_repl.c [[
int twice(int x) { return 2*x; }
]]
kiln_repl.cuda [[
__global__ void sq(float *x) { x[0] *= x[0]; }
]]
local d = kiln.tensor({3},"float32","cuda")
kiln_repl.show(sq{grid=1,block=1}(d))
kiln_repl.show(d)
kiln_repl.c [[
int more(int a) { return twice(a)+1; }
]]
kiln_repl.show(more(4))
local s <const> = "]]"
kiln_repl.show(s)
