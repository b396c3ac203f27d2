-- Times a function. The timed loop is Lua code made for the number of arguments, so each call costs what it costs
-- in a script, and the clock is read twice for each repeat.
local list = require "kiln.util.list"
local modules = require "kiln.load.module"
local rules = require "kiln.util.rules"
local system = require "kiln.core.system"
local time_limit = require "kiln.core.time_limit"
local timer = require "kiln.core.timer"
local timings = require "kiln.timing.result"
local values = require "kiln.timing.values"

local M = {}

local GROWTH = 1.618 -- the least that `number` grows by
local MAX_LOCALS = 100

local RULES = {
  number = rules.integer(1, 10),
  ["repeat"] = rules.integer(1),
  repeats = rules.integer(1),
  min_repeat_ms = rules.amount(0),
  limit_zero_time_iterations = rules.integer(0, 100),
  cooldown_interval_ms = rules.amount(0),
  repeats_to_cooldown = rules.integer(1, 1),
  cache_flush_bytes = rules.integer(0, 0),
  f_preproc = rules.of_type("a function", "function"),
  here = rules.of_type("a boolean", "boolean"),
  device = {
    expected = '"cpu", "cuda" or a device such as "cuda:1"',
    read = function(value)
      if type(value) ~= "string" then return nil end
      if value == "cpu" or value == "cuda" or value:find("^cuda:%d+$") then return value end
    end,
  },
}

---@param caller string
---@param given any
---@return table
function M.read_options(caller, given)
  local options = rules.read(caller, given, RULES)
  if options["repeat"] and options.repeats and options["repeat"] ~= options.repeats then
    error(("%s: 'repeat' and 'repeats' are one option, but they differ"):format(caller), 0)
  end
  options.repeats = options["repeat"] or options.repeats or 1
  return options
end

---@type table<integer, fun(number: integer, subject: function, ...)>
local loops = {}

---@param count integer of arguments
---@return fun(number: integer, subject: function, ...)
local function loop_for(count)
  if loops[count] then return loops[count] end
  local names = {}
  for index = 1, count do names[index] = "a" .. index end
  local arguments = (count == 0 or count > MAX_LOCALS) and "..." or table.concat(names, ", ")
  local text = ("return function(number, subject, %s) for _ = 1, number do subject(%s) end end")
    :format(arguments, count == 0 and "" or arguments)
  loops[count] = assert(load(text, "=(time_evaluator)", "t", {}))()
  return loops[count]
end

---Measures one run of the loop, in seconds.
---@alias kiln.Stopwatch fun(loop: function, ...): number

---@type kiln.Stopwatch
local function on_cpu(loop, ...)
  local now = system.now
  local started = now()
  loop(...)
  return now() - started
end

---@param device string one that queues its work, and has no clock of its own that Kiln can read
---@return kiln.Stopwatch
local function with_waits(device)
  local wait = require("kiln.core.tensor").wait
  return function(loop, ...)
    wait(device)
    local started = system.now()
    loop(...)
    wait(device)
    return system.now() - started
  end
end

---@param device string
---@return kiln.Stopwatch
local function with_events(device)
  local cuda = require("kiln").cuda
  return function(loop, ...)
    local start <close> = cuda.event(device)
    local stop <close> = cuda.event(device)
    cuda.synchronize(device)
    start:record()
    loop(...)
    return start:elapsed(stop:record())
  end
end

---Every pending build is awaited: a Lua function may call any module, and a running compiler disturbs the clock.
local function await_optimised_tier()
  local _ <close> = time_limit.pause()
  for record in pairs(list.copy(modules.order)) do
    for _, part in ipairs(record.parts) do part:await_builds() end
  end
end

---@param subject function
---@return string? reason why a bound function is still TinyCC's code
local function find_slow_tier(subject)
  for record in pairs(modules.order) do
    for _, part in ipairs(record.parts) do
      local reason = part:why_slow(subject)
      if reason then return reason end
    end
  end
  return nil
end

---Makes the call that is not counted, and learns from it where the work runs.
---@param subject function
---@param ... any
---@return string device
local function warm_up(subject, ...)
  await_optimised_tier()
  timer.launched()
  subject(...)
  local launched = timer.launched()
  await_optimised_tier() -- the call may have compiled another dtype
  if launched then return "cuda:" .. launched end
  for index = 1, select("#", ...) do
    local value = select(index, ...)
    if values.is_tensor(value) and value.device ~= "cpu" then return value.device end
  end
  return "cpu"
end

---@param bytes integer
---@param device string
---@return function flush evicts the caches by copying that much memory
local function cache_flusher(bytes, device)
  if bytes == 0 then return function() end end
  local kiln = require "kiln"
  local from, to = kiln.ones({ bytes }, "uint8", device), kiln.empty({ bytes }, "uint8", device)
  return function() to:copy(from) end
end

---Makes a run of that many calls of the function that is timed, and returns what `action` does.
---@alias kiln.Supervisor fun(calls: integer, action: function, ...): any

---@type kiln.Supervisor
local function unsupervised(_, action, ...)
  return action(...)
end

---Besides those of `read_options`, the options may have `supervise`, a kiln.Supervisor; `once_if_simulated`; and
---`goes_on`, which is asked after the warm-up call. If that returns false, the result is nil.
---@param options table
---@param subject function
---@param ... any its arguments
---@return any timing a kiln.Timing
function M.measure(options, subject, ...)
  local supervise = options.supervise or unsupervised
  local device = supervise(1, warm_up, subject, ...)
  if options.goes_on and not options.goes_on() then return nil end
  device = options.device or device
  local is_cuda, stopwatch = device:find("^cuda") ~= nil, on_cpu
  if is_cuda then
    stopwatch = with_events(device)
  elseif device ~= "cpu" then
    stopwatch = with_waits(device)
  end
  local flush, loop = cache_flusher(options.cache_flush_bytes, device), loop_for(select("#", ...))
  local simulated = is_cuda and require("kiln").cuda.devices()[1].simulated
  local number, repeats, least, results = options.number, options.repeats, options.min_repeat_ms / 1e3, {}
  if simulated and options.once_if_simulated then number, repeats, least = 1, 1, 0 end
  for round = 1, repeats do
    if options.f_preproc then options.f_preproc(...) end
    local seconds, zero_times = 0.0, 0
    repeat
      if seconds > 0 then number = math.floor(math.max(least / seconds * number, number * GROWTH)) + 1 end
      flush()
      seconds = supervise(number, stopwatch, loop, number, subject, ...)
      if seconds <= 0 then zero_times = zero_times + 1 end
      local is_too_quick_to_time = seconds <= 0 and zero_times >= options.limit_zero_time_iterations
    until seconds >= least or is_too_quick_to_time
    results[round] = seconds / number
    if options.cooldown_interval_ms > 0 and (round - 1) % options.repeats_to_cooldown == 0 then
      system.sleep(options.cooldown_interval_ms / 1e3)
    end
  end
  return timings.new({
    results = results, number = number, device = device, unoptimized = find_slow_tier(subject),
    simulated = simulated,
  })
end

return M
