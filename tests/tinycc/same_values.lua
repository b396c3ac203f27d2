-- Checks that constant expressions have the same size, signedness and value on both compilers.
local assert = require "luassert"
local kiln = require "kiln"

local LINE = 'end += sprintf(end, "@: %d %d %La\\n", (int)sizeof(@), (@) * 0 - 1 < 0, (@) + 0.0L);'

local function describe(compiler, prelude, expressions)
  local lines = { prelude, "#include <stdio.h>", "const char *f(void) { static char text[1 << 16]; char *end = text;" }
  for _, expression in ipairs(expressions) do lines[#lines + 1] = LINE:gsub("@", expression) end
  return kiln.load { compiler = compiler, c = table.concat(lines, "\n") .. "return text; }" }.f()
end

return function(prelude, expressions)
  assert.equal(describe("cc", prelude, expressions), describe("tcc", prelude, expressions))
end
