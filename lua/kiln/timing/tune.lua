-- A search over defines and launch shapes. Only a candidate that builds, runs and agrees with the reference can win,
-- and the winner is remembered. The simulator's times say nothing about a GPU, so there candidates are only checked.
local builders = require "kiln.load.builder"
local evaluator = require "kiln.timing.evaluator"
local list = require "kiln.util.list"
local loader = require "kiln.load.loader"
local results = require "kiln.timing.result"
local rules = require "kiln.util.rules"
local system = require "kiln.core.system"
local time_limit = require "kiln.core.time_limit"
local values = require "kiln.timing.values"
local winners = require "kiln.timing.winners"

local M = {}

local CALLER = "kiln.tune"
local MAX_CANDIDATES = 100000
local EXACTLY = { rtol = 0, atol = 0, equal_nan = true }
local DEFAULT_TIMING = { number = 1, repeats = 3, min_repeat_ms = 10 }
local LEAST_TIME_LIMIT, LIMIT_OVER_BEST = 10, 100
local LOOP_ALLOWANCE = 4 -- each further call of a timed loop may take this many times as long as the last did

---@param value any
---@return number?
local function positive(value)
  return math.type(value) and value > 0 and value or nil
end

local RULES = {
  defines = rules.of_type("a table of lists", "table"),
  launch = rules.of_type("a list of launches, or a table of lists", "table"),
  where = rules.of_type("a function", "function"),
  setup = rules.of_type("a function", "function"),
  run = rules.of_type("a function", "function"),
  reference = { expected = "a value", read = function(value) return value end },
  rtol = rules.amount(),
  atol = rules.amount(),
  timing = rules.of_type("a table", "table"),
  time_limit = { expected = "a number of seconds above 0, or math.huge", read = positive },
  on = rules.of_type("a machine or a list of machines", "table"),
  key = rules.of_type("a string", "string"),
  force = rules.of_type("a boolean", "boolean"),
  progress = rules.of_type("a function or a boolean", "function", "boolean"),
}

local TRIAL_OPTIONS = list.set "setup run reference rtol atol timing time_limit"

---@class kiln.TuneConfig
---@field defines table<string, any>
---@field launch table?

---@class kiln.Trial: kiln.TuneConfig
---@field time number? the best repeat, in seconds
---@field simulated boolean?
---@field machine string? the name of the remote machine that tried it
---@field skipped string? why it could not win

---@class kiln.Tuned: kiln.TuneConfig
---@field time number
---@field simulated boolean true if nothing was ranked, and this is only the first candidate that passed
---@field builder kiln.Builder with the winning defines
---@field module any on the first of the machines in `on` that is left, if one is
---@field trials kiln.Trial[] empty when the winner was remembered
---@field remembered boolean

---@param count integer
local function check_count(count)
  if count <= MAX_CANDIDATES then return end
  error(("%s: there are more than %d combinations"):format(CALLER, MAX_CANDIDATES), 0)
end

---Every way to take one value from each list.
---@param choices table<string, any[]>
---@param option string
---@return table[]
local function combinations(choices, option)
  local found = { {} }
  for name, choice in pairs(choices) do
    if type(name) ~= "string" or type(choice) ~= "table" or choice[1] == nil then
      error(("%s: %s.%s must be a list of values to try"):format(CALLER, option, name), 0)
    end
  end
  for _, name in ipairs(list.keys(choices)) do
    check_count(#found * #choices[name])
    local longer = {}
    for _, partial in ipairs(found) do
      for _, value in ipairs(choices[name]) do
        longer[#longer + 1] = list.copy(partial)
        longer[#longer][name] = value
      end
    end
    found = longer
  end
  return found
end

---@param launch table? the option: a list of launches, or a table of lists
---@return (table|false)[] launches just false if there are none to choose from
local function list_launches(launch)
  if not launch then return { false } end
  return launch[1] and launch or combinations(launch, "launch")
end

---@param options table
---@return kiln.TuneConfig[] those with the same defines side by side, sharing the table
local function list_candidates(options)
  local launches, candidates = list_launches(options.launch), {}
  local builds = combinations(options.defines or {}, "defines")
  check_count(#builds * #launches)
  for _, defines in ipairs(builds) do
    for _, shape in ipairs(launches) do
      local config = { defines = defines, launch = shape or nil }
      if not options.where or options.where(config) then candidates[#candidates + 1] = config end
    end
  end
  if not candidates[1] then error(CALLER .. ": 'where' leaves nothing to try", 0) end
  return candidates
end

---@param config kiln.TuneConfig
---@return string
local function describe(config)
  local words = {}
  if next(config.defines) then table.insert(words, values.describe(config.defines):sub(2, -2)) end
  if config.launch then table.insert(words, values.describe(config.launch):sub(2, -2)) end
  return words[1] and table.concat(words, ", ") or "the defaults"
end

M.describe = describe

---@param trial kiln.Trial
---@return string
local function outcome(trial)
  if trial.skipped then return "skipped: " .. trial.skipped:match("[^\n]*") end
  if trial.simulated then return "passed on the simulator" end
  return results.milliseconds(trial.time) .. " ms"
end

---A candidate is built optimised at once, since TinyCC's code would be thrown away.
---@param builder kiln.Builder
---@param defines table
---@param has_compiler any whether the machine that builds it has one; by default, whether this one does
---@return kiln.Builder
local function derive(builder, defines, has_compiler)
  local merged = builder.defines
  for name, value in pairs(defines) do merged[name] = value end
  if has_compiler == nil then has_compiler = require("kiln.build.toolchain").compiler() end
  local can_optimize = builder.compiler == "auto" and has_compiler
  return builders.derive(builder, { defines = merged, compiler = can_optimize and "cc" or nil })
end

---@param options table
---@param config kiln.TuneConfig
---@return table arguments packed
local function set_up(options, config)
  if options.setup then return table.pack(options.setup(config)) end
  return { n = 0 }
end

---The reference works on copies, so that no candidate inherits its answer, and runs again only for other arguments.
---@param reference any
---@return fun(arguments: table): any
local function expectation(reference)
  local seen, expected = nil, values.copy(reference)
  return function(arguments)
    if type(reference) == "function" and not (seen and values.agree(arguments, seen, EXACTLY)) then
      seen, expected = values.copy(arguments), reference(table.unpack(values.copy(arguments), 1, arguments.n))
      expected = values.copy(expected)
    end
    if expected == nil then error(CALLER .. ": 'reference' returned no output", 0) end
    return expected
  end
end

---How long one call of `run` may take.
---@param options table
---@param best number? the best time so far
---@return number seconds
local function limit_for(options, best)
  return options.time_limit or math.max(LEAST_TIME_LIMIT, LIMIT_OVER_BEST * (best or 0))
end

---Holds one candidate's runs to the time limit.
---@param limit number seconds
---@return kiln.Supervisor
local function supervisor(limit)
  local per_call ---@type number?
  return function(calls, action, ...)
    local allowed, started = limit + LOOP_ALLOWANCE * (calls - 1) * (per_call or 0), system.now()
    local is_watchful = not per_call -- the first run is not timed, so a hook on its coroutines may slow it
    local is_late, ok, result = time_limit.run(allowed, is_watchful, action, ...)
    if is_late then error(("it did not finish in %.3g s; 'time_limit' allows more"):format(allowed), 0) end
    if not ok then error(result, 0) end
    per_call = (system.now() - started) / calls
    return result
  end
end

---Raises the reason why the candidate cannot win.
---@param options table
---@param module any
---@param config kiln.TuneConfig
---@param supervise kiln.Supervisor
---@return table arguments packed
local function check(options, module, config, supervise)
  local arguments = set_up(options, config)
  local ok, expected = pcall(options.expect, arguments)
  if not ok then error({ reference_failure = expected }, 0) end
  local output = supervise(1, options.run, module, config, table.unpack(arguments, 1, arguments.n))
  local tolerance = { rtol = options.rtol, atol = options.atol, equal_nan = true }
  if output == nil then error("'run' returned no output to check", 0) end
  if not values.agree(output, expected, tolerance) then error("its output differs from the reference", 0) end
  return arguments
end

---@param options table
---@param module any
---@param config kiln.TuneConfig
---@param limit number
---@return kiln.Timing
local function check_and_time(options, module, config, limit)
  local timing = list.copy(options.timing)
  timing.supervise, timing.once_if_simulated = supervisor(limit), true
  local arguments = check(options, module, config, timing.supervise)
  return evaluator.measure(timing, options.run, module, config, table.unpack(arguments, 1, arguments.n))
end

---@param name string
---@param setting boolean|function|nil
---@return fun(trial: kiln.Trial, index: integer, count: integer)
local function progress_reporter(name, setting)
  if type(setting) == "function" then return setting end
  return function(trial, index, count)
    if setting == false then return end
    local place = trial.machine and " on " .. trial.machine or ""
    system.log(("tuning %s [%d/%d] %s%s: %s"):format(name, index, count, describe(trial), place, outcome(trial)))
  end
end

---Raises if the problem is not the candidate's own: the reference failed, or Ctrl-C was pressed.
---@param problem any
---@return string reason
local function reason_to_skip(problem)
  if type(problem) == "table" and problem.reference_failure then error(problem.reference_failure, 0) end
  local text = tostring(problem)
  if text:find("interrupted!?$") or text:find(": interrupted") then error(problem, 0) end
  return text
end

---The fastest trial; or, if any was simulated, the first that passed, marked as simulated.
---@param trials kiln.Trial[]
---@return kiln.Trial
local function choose(trials)
  local first, best, reasons = nil, nil, {}
  for _, trial in ipairs(trials) do
    if trial.time then
      first = first or trial
      if trial.simulated then
        return { defines = first.defines, launch = first.launch, time = first.time, simulated = true }
      end
    end
    if trial.time and (not best or trial.time < best.time) then best = trial end
    if trial.skipped and #reasons < 10 then
      reasons[#reasons + 1] = ("  %s: %s"):format(describe(trial), trial.skipped)
    end
  end
  return best or error(("%s: none of the %d candidates worked:\n%s")
    :format(CALLER, #trials, table.concat(reasons, "\n")), 0)
end

local tuned_metatable = {
  __tostring = function(tuned)
    if not tuned.simulated then return ("%s: %s"):format(describe(tuned), outcome(tuned)) end
    return ("no winner, since the simulator cannot rank; %s is the first that passed"):format(describe(tuned))
  end,
}

---@param given any
---@return table
local function read_options(given)
  local options = rules.read(CALLER, given, RULES)
  if not options.run or debug.getinfo(options.run, "S").what == "C" then
    error(CALLER .. ": 'run' must be a Lua function, run(module, config, ...), that returns the output", 0)
  end
  if options.reference == nil then
    error(CALLER .. ": 'reference' is missing; give the right output, or a function that computes it", 0)
  end
  options.timing = evaluator.read_options(CALLER .. ": timing", options.timing or DEFAULT_TIMING)
  return options
end

---The key cannot see the data or the reference, so a remembered winner is checked again.
---@param builder kiln.Builder
---@param options table
---@param winner kiln.Trial
---@return boolean
local function is_still_right(builder, options, winner)
  local ok, problem = pcall(function()
    local module = derive(builder, winner.defines):load()
    check(options, module, winner, supervisor(limit_for(options, winner.time)))
  end)
  if not ok then reason_to_skip(problem) end
  return ok
end

---@param known table?
---@param defines table with the same names
---@return boolean
local function have_same_values(known, defines)
  for name, value in pairs(known or {}) do
    if value ~= defines[name] or math.type(value) ~= math.type(defines[name]) then return false end
  end
  return known ~= nil
end

---What tries candidates on the machine that it was made on.
---@class kiln.Trier
---@field try fun(config: kiln.TuneConfig, best: number?): kiln.Trial given the best time so far
---@field is_still_right fun(winner: kiln.Trial): boolean
---@field describe_arguments fun(config: kiln.TuneConfig): string

---@param builder kiln.Builder
---@param given table the options named in TRIAL_OPTIONS
---@return kiln.Trier
function M.trier(builder, given)
  local options, built, trier = list.copy(given), {}, {}
  options.expect = expectation(options.reference)
  function trier.describe_arguments(config) return values.describe(set_up(options, config)) end
  function trier.is_still_right(winner) return is_still_right(builder, options, winner) end
  function trier.try(config, best)
    local trial = list.copy(config) --[[@as kiln.Trial]]
    if not have_same_values(built.defines, config.defines) then
      built = {}
      built.ok, built.value = pcall(loader.load, derive(builder, config.defines))
      built.problem = not built.ok and reason_to_skip(built.value)
      built.defines = config.defines
    end
    if built.problem then
      trial.skipped = "it does not build: " .. built.problem
      return trial
    end
    local ok, timing = pcall(check_and_time, options, built.value.exposed, config, limit_for(options, best))
    if ok then
      trial.time, trial.simulated = timing.min, timing.simulated
    else
      trial.skipped = reason_to_skip(timing)
    end
    return trial
  end
  return trier
end

---Where a search runs: on this machine, or on several others.
---@class kiln.Venue
---@field machine table as a winner's file describes it
---@field try_all fun(candidates: kiln.TuneConfig[], report: function): kiln.Trial[]
---@field is_still_right fun(winner: kiln.Trial): boolean
---@field describe_arguments fun(config: kiln.TuneConfig): string
---@field load fun(builder: kiln.Builder): any

---@param plan kiln.Plan
---@param options table
---@return kiln.Venue
local function this_machine(plan, options)
  local trier = M.trier(plan.builder, options)
  local function try_all(candidates, report)
    local trials, best = {}, nil
    for index, config in ipairs(candidates) do
      local trial = trier.try(config, best)
      if trial.time then best = math.min(best or math.huge, trial.time) end
      trials[index] = trial
      report(trial, index, #candidates)
    end
    return trials
  end
  return {
    machine = winners.describe_machine(plan), try_all = try_all, is_still_right = trier.is_still_right,
    describe_arguments = trier.describe_arguments, load = function(builder) return builder:load() end,
  }
end

---@param builder kiln.Builder
---@param given any
---@param elsewhere fun(on: any, builder: kiln.Builder, options: table): kiln.Venue for the option `on`
---@return kiln.Tuned
function M.search(builder, given, elsewhere)
  local options, for_trials, trials = read_options(given), {}, {}
  local plan, candidates = require("kiln.load.plan").resolve(builder), list_candidates(options)
  for name in pairs(TRIAL_OPTIONS) do for_trials[name] = options[name] end
  local venue = options.on and elsewhere(options.on, builder, for_trials) or this_machine(plan, for_trials)
  local place = winners.place(plan, options, candidates, venue.machine, venue.describe_arguments(candidates[1]))
  local winner, is_unreadable
  if not options.force then winner, is_unreadable = winners.recall(place, candidates) end
  if not (winner and not winner.simulated and venue.is_still_right(winner)) then
    trials = venue.try_all(candidates, progress_reporter(plan.name, options.progress))
    winner = choose(trials)
    if not (is_unreadable or winner.simulated) then winners.keep(place, winner) end
  end
  local best = derive(builder, winner.defines, venue.machine.optimized)
  return setmetatable({
    defines = winner.defines, launch = winner.launch, time = winner.time, simulated = winner.simulated, builder = best,
    module = venue.load(best), trials = trials, remembered = not trials[1],
  }, tuned_metatable)
end

return M
