local kiln = require "kiln"
local support = require "support"

return {
  { "a header beside the source has one whole name", function()
    local folder = support.folder {
      ["src/main.c"] = '#include "../name.h"\n#include <name.h>\nconst char *f(void) { return name; }\n',
      ["name.h"] = "#pragma once\nstatic const char name[] = __FILE__;\n",
    }
    local module = kiln.load { compiler = "tcc", sources = { folder .. "/src/main.c" }, include_dirs = { folder } }
    assert.equal(folder .. "/name.h", module.f())
  end },
}
