-- Public: timing a function, and searching for its fastest settings.

---@class kiln
local M = {}

---@class kiln.TimingOptions
---@field number integer? calls in one repeat; 10
---@field repeats integer? also spelled ["repeat"]; 1
---@field min_repeat_ms number? raises `number` until one repeat lasts this long
---@field limit_zero_time_iterations integer? stops that raising after so many repeats that took no time; 100
---@field cooldown_interval_ms number? a pause after the first repeat, and then after every `repeats_to_cooldown`
---@field repeats_to_cooldown integer? 1
---@field cache_flush_bytes integer? this much memory is copied before each repeat, to evict the caches
---@field f_preproc function? is called with the arguments before each repeat, untimed
---@field device string? whose clock to use; by default that of the function's kernels or tensors
---@field here boolean? times a function that uses a remote machine on this one, with the link's delays

---Returns a function that takes `fn`'s arguments and times it, after a warm-up call and on the optimised tier.
---@param fn function
---@param options kiln.TimingOptions?
---@return fun(...): kiln.Timing
function M.time_evaluator(fn, options)
  local metatable = debug.getmetatable(fn)
  if type(fn) ~= "function" and not (metatable and metatable.__call) then
    error(("kiln.time_evaluator: expected a function, got %s"):format(type(fn)), 0)
  end
  local evaluator = require "kiln.timing.evaluator"
  local settings = evaluator.read_options("kiln.time_evaluator", options)
  local has_remotes = require("kiln.core.remote_tensor").is_registered
  return function(...)
    return (has_remotes() and require "kiln.remote.timing" or evaluator).measure(settings, fn, ...)
  end
end

---@class kiln.TuneOptions
---@field defines table<string, any[]>? the values to try for each macro
---@field launch table? a list of launches, or the values to try for each launch key
---@field where (fun(config: kiln.TuneConfig): boolean)? leaves out the combinations for which it is false
---@field setup (fun(config: kiln.TuneConfig): ...)? makes fresh arguments for each candidate, untimed
---@field run fun(module: any, config: kiln.TuneConfig, ...): any does the work and returns its output
---@field reference any the right output, or a function of `setup`'s values that computes it
---@field rtol number?
---@field atol number?
---@field timing kiln.TimingOptions?
---@field time_limit number? seconds for one call of `run`; 10, or 100 times the best so far if that is more
---@field key string? tells apart searches that differ in nothing that Kiln can see
---@field force boolean? searches even if a winner is remembered
---@field on (kiln.Machine|kiln.Machine[])? like machines from `kiln.remote`, which share the candidates
---@field progress (boolean|fun(trial: kiln.Trial, index: integer, count: integer))? by default a line in the log

---Finds the fastest defines and launch that give the right output, and remembers them for these sources and machine.
---@type fun(spec: table|kiln.Builder, options: kiln.TuneOptions): kiln.Tuned
M.tune = require("kiln.core.entry").wrap(function(source, chunk, line, spec, options)
  local builders = require "kiln.load.builder"
  if getmetatable(spec) ~= "kiln.builder" then
    spec = builders.new(spec, builders.site(source, chunk, line), "kiln.tune")
  end
  require "kiln.api.load" -- which gives builders their methods
  return require("kiln.timing.tune").search(spec, options, function(...)
    return require("kiln.remote.tuning").venue(...)
  end)
end)

return M
