local kiln = require "kiln"
local support = require "support"

return {
  { "a colon and braces in an include folder", function()
    local folder = support.folder { ["a:{B}/n.h"] = "#define N 7\n" }
    local c = "#include <n.h>\nint f(void) { return N; }"
    assert.equal(7, kiln.load { compiler = "tcc", c = c, include_dirs = { folder .. "/a:{B}" } }.f())
  end },
}
