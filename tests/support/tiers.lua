-- Runs a block of specs once for each C tier, giving it a `load` that pins the compiler.
local busted = require "busted"
local kiln = require "kiln"

return function(title, body)
  for _, compiler in ipairs({ "tcc", "cc" }) do
    busted.describe(("%s, on %s"):format(title, compiler), function()
      body(function(spec)
        if type(spec) == "string" then spec = { c = spec } end
        spec.compiler = compiler
        return kiln.load(spec)
      end, compiler)
    end)
  end
end
