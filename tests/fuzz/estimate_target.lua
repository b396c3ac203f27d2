-- The estimate of how long a call of `f` will take. It reads only what TinyCC has compiled, but no text may make it
-- raise, since that would fail a call that is sound.
local estimate = require "kiln.c.long_calls.estimate"
local units = require "kiln.core.unit"

return function(text)
  local unit <close> = units.scan((require("kiln.c.declarations.macros").cut(text)), false)
  if not unit then return end
  assert(math.type(estimate.seconds({ preprocessed = { text } }, "f", { 768, { 3, 1 << 40 }, -0.5 })))
end
