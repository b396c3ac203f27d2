-- A running loop cannot change tier, so under the `kiln` command a call that would outlast the second tier's build
-- waits for it. That is foreseen from the function's loops, or from the same call in an earlier run. A wrong guess
-- costs time only. A call that proves long gets a bridge, which takes it to optimised code at its next function.
-- src/bind/call/call.c reports a function's first few calls here, and poll.c the end of a running call's job.
local background = require "kiln.build.background"
local caches = require "kiln.build.cache"
local linkages = require "kiln.c.linkage"
local requests = require "kiln.c.request"
local system = require "kiln.core.system"

local M = {}

-- What the system compiler takes, roughly.
local BUILD_SECONDS, BUILD_SECONDS_PER_BYTE = 0.06, 10e-6
-- An optimised call that is this much quicker than the one remembered is another function by now.
local MOST_SPEED_UP = 100
local NANOSECONDS_BEFORE_BRIDGE = 5000000

---@class kiln.RunningCall
---@field variant kiln.Variant
---@field key string
---@field limit number the seconds from which it is worth the wait
---@field remembered number? the seconds that it took on TinyCC in an earlier run
---@field is_optimized boolean
---@field started number
---@field job kiln.Job? first a timer, and then the build of its bridge
---@field built { artifact: kiln.Artifact?, problem: string? }? what that build gave

---@type kiln.RunningCall?
local running

---@type table<kiln.Variant, true>
local has_tried_bridge = setmetatable({}, { __mode = "k" })

local function ignore() end

---A callback may have switched or reloaded the module meanwhile. Any module's handler may be the next function to
---start, where Lua cannot run; nor can it on the module's threads; and the two tiers check memory in different ways.
---@param variant kiln.Variant
---@return boolean
local function can_bridge(variant)
  local is_waiting = variant.job ~= nil and variant.code.tier == "tcc"
  local is_ruled_out = linkages.has_handlers or variant.linkage.starts_threads or variant.request.check
  return is_waiting and not (has_tried_bridge[variant] or is_ruled_out)
end

---@param code kiln.Code
---@return number
local function build_seconds(code)
  local bytes = 0
  for _, text in ipairs(code.preprocessed) do bytes = bytes + #text end
  return BUILD_SECONDS + BUILD_SECONDS_PER_BYTE * bytes
end

---@param ... any
---@return table<integer, number|integer[]> sizes the numbers among them, and the shapes of the tensors
---@return string[] words the same as text
local function sizes_of(...)
  local arguments, sizes, words = table.pack(...), {}, {}
  for index = 1, arguments.n do
    local value = arguments[index]
    if type(value) == "number" then
      sizes[index], words[index] = value, tostring(value)
    elseif type(value) == "userdata" and require("kiln.core.tensor").is_tensor(value) then
      sizes[index] = { table.unpack((value --[[@as kiln.Tensor]]).shape) }
      words[index] = table.concat(sizes[index], "x")
    else
      words[index] = ""
    end
  end
  return sizes, words
end

---@param variant kiln.Variant
---@param name string
---@param ... any the arguments
function M.before(variant, name, ...)
  running = nil
  if not (variant.job and variant.code.tier == "tcc") then return end
  local limit, sizes, words = build_seconds(variant.code), sizes_of(...)
  local key = caches.key({ "long call", name, words }) -- an edit to the source leaves it alone
  local remembered = (requests.cache(variant.request):get(key) or {}).seconds
  local seconds, has_call = remembered, true
  if not seconds then seconds, has_call = require("kiln.c.long_calls.estimate").seconds(variant.code, name, sizes) end
  if seconds > limit then
    variant.log("%s would take about %.0f ms on TinyCC, so it waits for the optimised tier", name, seconds * 1e3)
    variant:optimize(false)
  end
  local timer = { delay = NANOSECONDS_BEFORE_BRIDGE, interrupts_call = true }
  running = {
    variant = variant, key = key, limit = limit, remembered = remembered, is_optimized = variant.code.tier == "cc",
    job = has_call and can_bridge(variant) and background.submit("kiln.c.long_calls", {}, ignore, timer) or nil,
    started = system.now(),
  }
end

---Runs on a worker, as the timer.
---@return string
function M.run_job()
  return require("kiln.core.serial").encode({})
end

---The running call is entering a function, and its job may have ended.
function M.poll()
  local call = running
  if not (call and call.job and call.job.id) then return end
  background.collect(call.job.id)
  if call.job.id or not can_bridge(call.variant) then return end
  local bridge = require "kiln.c.long_calls.bridge"
  if call.built then
    has_tried_bridge[call.variant] = true
    return bridge.enter(call.variant, call.built.artifact, call.built.problem)
  end
  call.job = bridge.build(call.variant, function(artifact, problem)
    call.built = { artifact = artifact, problem = problem }
  end)
end

---The call has returned.
function M.after()
  local call = running
  running = nil
  if not call then return end
  local seconds, cache = system.now() - call.started, requests.cache(call.variant.request)
  if call.job then background.cancel(call.job) end
  if not call.is_optimized and seconds > call.limit then
    cache:put(call.key, { seconds = seconds })
  elseif call.remembered and seconds * MOST_SPEED_UP < call.remembered then
    require("kiln.core.file").remove(cache:path(call.key))
  end
end

return M
