-- The REPL's cutting of a C or CUDA block into items. No text may make it raise.
local items = require "kiln.repl.items"

return function(text)
  for _, language in ipairs({ "c", "cuda" }) do items.read(text, language, { "" }) end
end
