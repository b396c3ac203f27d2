-- A C++ host whose loaded C++ uses its classes, as gameplay code uses an engine's.
local support = require "support"

local FILES = {
  ["engine.h"] = [[
    struct World {
      int actors = 0;
      void spawn();
      static World &get() { static World world; return world; }
    };
    struct Clock { Clock(); ~Clock(); int ticks; };
    inline Clock &game_clock() { static Clock clock; return clock; }
    inline int frame;
  ]],
  ["play.cpp"] = [[
    #include "engine.h"
    int calls;
    void update(World *world) { world->spawn(), World::get().spawn(), game_clock().ticks += frame, calls += 1; }
  ]],
  ["main.cpp"] = [[
    #include <kiln/kiln.h>
    #include <stdio.h>
    #include "engine.h"
    void World::spawn() { actors++; }
    Clock::Clock() : ticks(100) {}
    Clock::~Clock() { printf("clock %d\n", ticks); }
    int main(int count, char **words) {
      kiln_host *host = kiln_open(NULL);
      kiln_value world = kiln_pointer(&World::get());
      for (frame = 1; frame < count; frame++) {
        if (kiln_run_string(host, words[frame]) || kiln_call(host, "play", "update", &world, 1, NULL, 0))
          return puts(kiln_last_error(host));
        kiln_collect(host);
      }
      kiln_close(host);
      printf("actors %d, ticks %d\n", World::get().actors, game_clock().ticks);
    }
  ]],
}

local LOAD = "kiln = require 'kiln' play = kiln.load { sources = 'play.cpp' }"
local EDIT = [[local text = io.open("play.cpp"):read("a"):gsub("+= frame", "+= 10 * frame")
  io.open("play.cpp", "w"):write(text):close()
  assert(kiln.reload(play))]]

describe("loaded C++", function()
  local function run(flag, ...)
    local folder = support.folder(FILES)
    assert.same({ output = "", status = 0 }, support.run { "c++", "-std=c++17", folder .. "/main.cpp", "-o",
      folder .. "/game", "-I" .. support.source_dir .. "/src/include", "-L" .. support.build_dir, "-lkiln", "-llua5.4",
      "-Wl,-rpath," .. support.build_dir, flag })
    return support.run({ folder .. "/game", ... }, nil, { folder = folder }).output
  end

  it("shares the objects and the singletons of a host that exports them, and says when one does not", function()
    if support.is_windows then return pending("a Windows program cannot lend its classes; only a DLL can") end
    if support.sanitized() or not support.exists(support.build_dir .. "/libkiln.so") then
      return pending("there is no libkiln without sanitizers to link a host with")
    end
    assert.equal("3\nactors 6, ticks 151\nclock 151\n", run("-rdynamic", LOAD, EDIT, "print(play.calls + 1)"))
    assert.matches("undefined symbol '%a+::[^']*%(%)' %(_Z.*%-rdynamic", run("-O0", LOAD))
  end)
end)
