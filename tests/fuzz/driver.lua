-- Loads a Lua target, which sees what Kiln's own modules see, and returns a function of the input's bytes.
--
-- Any error that leaves the target is a finding, so it calls with `pcall` whatever may refuse its input. An error of
-- Lua's own making is a finding wherever it is caught, even inside Kiln.
local path, private_require, report = ...

local INTERNAL = {
  "attempt to ", "bad argument", "stack overflow", "not enough memory", "has no integer representation",
  "index is n", "malformed pattern", "pattern too complex", "too many results", "assertion failed", "invalid value (",
  "invalid replacement", "invalid capture", "invalid use of '%'", "invalid order function",
  "'for' initial value", "'for' limit", "'for' step",
}

-- A module's first upvalue is the private environment.
local environment
debug.sethook(function()
  local called = debug.getinfo(2, "Sf")
  if called.what == "main" then environment = select(2, debug.getupvalue(called.func, 1)) end
end, "c")
private_require "kiln.util.json"
debug.sethook()

local input = ""

local function judge(message)
  local is_kilns = type(message) == "string" and not message:find('^%[string ""%]') -- and not from code of the input's
  for _, phrase in ipairs(is_kilns and INTERNAL or {}) do
    if message:find(phrase, 1, true) and not input:find(phrase, 1, true) then report(message) end
  end
  return message
end

-- Running out of memory calls no handler.
local function judge_results(ok, ...)
  if not ok then judge((...)) end
  return ok, ...
end

function environment.pcall(action, ...)
  return judge_results(xpcall(action, judge, ...))
end

local target = assert(loadfile(path, "t", environment))()
return function(bytes)
  input = bytes
  assert(xpcall(target, report, bytes))
end
