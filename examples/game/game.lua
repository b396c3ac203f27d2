-- The game's script. The engine calls the function that it leaves in `frame`, with its particles as a tensor.
local kiln = require "kiln"

local update = kiln.load { sources = { "particles.c" } }.update

function frame(particles, seconds) -- luacheck: globals frame
  update(particles, #particles, seconds)
end
