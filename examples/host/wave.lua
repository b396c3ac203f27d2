-- Run by the example host, whose spawn() this C calls directly.
local kiln = require "kiln"

local level = kiln.load {
  c = [[
    void spawn(const char *kind, float x);

    void wave(int count) {
      for (int i = 0; i < count; i++) spawn("goblin", 2.5f * i);
    }
  ]],
}

level.wave(3)
