local kiln = require "kiln"

local base = kiln.op { name = "sum", c = "int sum(void) { return A + B; }", cflags = { "-DA=1", "-DB=2" } }
local derived = base:extend {
  cflags = function(self) return { self.parent.cflags, "-UB", "-DB=40" } end,
}
print(base:load().sum(), derived:load().sum()) --> 3	41
