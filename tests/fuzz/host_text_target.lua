-- The text of a host half, from what the preprocessor makes of a CUDA source. Only a stated limit may make it raise.
local texts = require "kiln.cuda.host.text"

local PLACES = {
  real = function(name) return name end,
  is_kilns = function(name) return name:find("^/<kiln>") ~= nil end,
  is_own = function(name) return name == "own.h" end,
}

return function(bytes)
  local ok, problem = pcall(texts.from_preprocessed, texts.START .. bytes .. "\n", PLACES, 1)
  assert(ok or type(problem) == "table" and problem.limit, problem)
end
