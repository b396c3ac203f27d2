-- Kills builds with SIGKILL at seeded moments. The load that follows each must give the right answer, and what the
-- killed ones leave must go once it is old.
local kiln = require "kiln"
local support = require "support"
local system = require "stress.system"

local native = system.native
local VICTIM = debug.getinfo(1, "S").source:match("^@(.*/)") .. "victim.lua"
local SIGKILL, NO_CHILD = 9, 256

local M = {}

local function start(run, kind, number)
  local child = native.start({ run.command, "--sim", VICTIM, kind, tostring(number), run.place.sources })
  return child > 0 and child or error("cannot start " .. run.command)
end

local function await_all()
  local was_any_killed = false
  repeat
    local status = native.reap(-1)
    was_any_killed = was_any_killed or status == -SIGKILL
  until status == NO_CHILD
  return was_any_killed
end

-- Compilers have process groups of their own, so they are found by descent.
local function kill_all()
  for _, id in ipairs(system.descendants()) do native.kill_process(id) end
end

local function load_rightly(run, kind, number)
  local status = native.reap(start(run, kind, number))
  if status ~= 0 then error(("the load of '%s', number %d, ended with status %d"):format(kind, number, status), 0) end
end

-- How long a build of this kind lasts when left alone. That follows the machine's load, so it is measured again.
local function duration(run, kind, number)
  local known = run.durations[kind]
  if not known or number > known.number + 30 then
    local started = kiln.now()
    load_rightly(run, kind, 1000000 + number)
    await_all()
    run.durations[kind] = { number = number, seconds = kiln.now() - started }
  end
  return run.durations[kind].seconds
end

-- Returns whether the kill came before the build was over.
local function kill_one(run, kind, number, with_compilers)
  local delay = math.random() * (kind == "publishing" and 0.002 or duration(run, kind, number))
  local child = start(run, kind, number)
  if kind == "publishing" then native.await_name(run.place.cache, ".tmp", child) end
  native.sleep_for(delay)
  if kind ~= "detached" then native.kill_process(child) end
  if with_compilers or kind == "detached" then kill_all() end
  local status = native.reap(child)
  assert(status == 0 or status == -SIGKILL, "the build failed before it was killed")
  load_rightly(run, kind == "detached" and "background" or kind, number) -- while orphans may still be at work
  return await_all() or status ~= 0
end

M.KINDS = { "tcc", "cc", "background", "detached", "publishing", "nvrtc", "cxx", "launcher", "reload" }

-- `options` has `command`, `folder`, `kinds`, `count` and `seed`. Returns how many kills of each kind came in time, the
-- most litter that was seen, and the names of the litter that outlasts its age and one more build.
function M.run(options)
  local place <close> = system.workplace(options.folder)
  local run, kinds = { command = options.command, place = place, durations = {} }, options.kinds
  local in_time, most_litter = {}, 0
  native.adopt_orphans(1)
  local _ <close> = setmetatable({}, { __close = function() native.adopt_orphans(0) end })
  math.randomseed(options.seed)
  for number = 1, options.count do
    local kind, lap = kinds[(number - 1) % #kinds + 1], (number - 1) // #kinds
    in_time[kind] = (in_time[kind] or 0) + (kill_one(run, kind, number, (number + lap) % 2 == 0) and 1 or 0)
    most_litter = math.max(most_litter, #system.litter(place))
  end
  local abandoned = start(run, "cc", -1) -- nobody builds this one again
  native.await_name(place.cache, ".lock", abandoned)
  kill_all()
  await_all()
  local aging = { "find", place.temporary, place.cache, "-mindepth", "1", "-exec", "touch", "-d", "-1 day", "{}", "+" }
  assert(support.run(aging).status == 0)
  load_rightly(run, "cc", -2)
  return in_time, most_litter, system.litter(place)
end

return M
