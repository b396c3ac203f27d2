-- The game's script. The engine calls `frame` with its particles as a tensor, and shows the text that comes back.
-- The console sees the globals: try `game.fountain.wind = 200`.
-- luacheck: globals game frame on_click
local kiln = require "kiln"

local engine = kiln.load { headers = "particle.h" }
game = kiln.load { sources = { "particles.c" } }

on_click = kiln.callback(engine, "click_handler *", function(x) game.fountain.x = x end)
engine.engine_on_click(on_click)

function frame(particles, seconds)
  game.update(particles, #particles, seconds)
  return ("score %d"):format(game.score)
end
