-- Coroutines, iterators and files have a state that no guard can see. A function that draws on one would get another
-- value the next time, so its recording is refused.
local replay = require "kiln.core.replay"

local M = {}

---@class kiln.IteratorWatch
---@field threads table<thread, string> their names, while they have this watch's hook
---@field positions table<any, { name: string, before: any }>
---@field resumed string? the name of a coroutine that has run
local Watch = {}
Watch.__index = Watch

---@param value any
---@return any position of a file, or of the iterator that string.gmatch makes
local function position_of(value)
  if io and io.type(value) == "file" then return (value:seek()) end
  if type(value) ~= "function" or type((select(2, debug.getupvalue(value, 2)))) ~= "string" then return nil end
  local state = select(2, debug.getupvalue(value, 3))
  return type(state) == "userdata" and not debug.getmetatable(state) and replay.bytes_of(state) or nil
end

---@param value any
---@param name string
function Watch:add(value, name)
  if type(value) == "thread" and coroutine.status(value) == "suspended" and not debug.gethook(value) then
    self.threads[value] = name
    debug.sethook(value, function() self.resumed = name end, "cr")
  elseif position_of(value) then
    self.positions[value] = { name = name, before = position_of(value) }
  end
end

function Watch:check()
  local name = self.resumed
  for value, position in next, self.positions do
    if position_of(value) ~= position.before then name = position.name end
  end
  if not name then return end
  error(("kiln.graph: the function takes values from '%s', which a replay cannot do; pass them as arguments")
    :format(name), 0)
end

function Watch:__close()
  for thread in next, self.threads do debug.sethook(thread) end
end

---@param survey kiln.Survey
---@return kiln.IteratorWatch watch to be checked after the function has run, and closed
function M.watch(survey)
  local watch = setmetatable({ threads = {}, positions = {} }, Watch)
  for value, name in next, survey.sources do
    if type(value) ~= "userdata" or survey.mentioned.read or survey.mentioned.lines then watch:add(value, name) end
    if type(value) == "function" then -- what coroutine.wrap and io.lines make
      watch:add((select(2, debug.getupvalue(value, 1))), name)
    end
  end
  return watch
end

return M
