-- kiln.tune on other machines, which share the candidates out. The search goes on when one of them is lost.
local list = require "kiln.util.list"
local machines = require "kiln.remote.machine"
local protocol = require "kiln.remote.protocol"
local settings = require "kiln.timing.values"
local sources = require "kiln.remote.sources"
local system = require "kiln.core.system"

local M = {}

local expect, expect_time = protocol.expect, protocol.expect_time
local POLL_SECONDS = 0.01

---One machine's share of a search.
---@class kiln.remote.Worker
---@field connection kiln.remote.Connection
---@field trier table stand-ins for the functions of its kiln.Trier
---@field index integer? of the candidate that it is trying
---@field defines table? those that it has built last

---@class kiln.remote.Search
---@field candidates kiln.TuneConfig[]
---@field waiting integer[] candidates that nobody has yet
---@field last_tried string? the candidate of the machine that was lost last
---@field deaths table<integer, string> the failure of a machine that was trying that candidate
---@field trials kiln.Trial[]
---@field finished integer
---@field best number?
---@field report function

---A build is shared by the candidates with the same defines, so a machine stays with them, or starts on others that
---no machine has. A candidate that a machine died on comes last, since it may be the cause.
---@param search kiln.remote.Search
---@param worker kiln.remote.Worker
---@param workers kiln.remote.Worker[]
---@return integer?
local function take_candidate(search, worker, workers)
  local built, chosen = {}, 1
  for _, other in ipairs(workers) do built[other.defines or false] = other ~= worker end
  for position, index in ipairs(search.waiting) do
    if not (search.deaths[index] or built[search.candidates[index].defines]) then
      chosen = position
      break
    end
  end
  return table.remove(search.waiting, chosen)
end

---@param search kiln.remote.Search
---@param index integer
---@param outcome table
---@param machine string?
local function finish_trial(search, index, outcome, machine)
  local trial = list.copy(search.candidates[index]) --[[@as kiln.Trial]]
  trial.machine = machine
  if outcome.skipped then
    trial.skipped = expect(outcome.skipped, "string", "a reason")
  else
    trial.time, trial.simulated = expect_time(outcome.time), outcome.simulated == true
    search.best = math.min(search.best or math.huge, trial.time)
  end
  search.trials[index], search.finished = trial, search.finished + 1
  search.report(trial, search.finished, #search.candidates)
end

---Gives an idle machine a candidate, or looks briefly for a busy one's answer.
---@param search kiln.remote.Search
---@param worker kiln.remote.Worker
---@param workers kiln.remote.Worker[]
---@return table? outcome
local function advance(search, worker, workers)
  local connection = worker.connection
  if not worker.index then
    worker.index = take_candidate(search, worker, workers)
    local config = search.candidates[worker.index]
    if not config then return nil end
    worker.defines = config.defines
    connection.captures:in_step()
    connection:turn():begin("call", worker.trier.try, config, search.best)
  end
  local kind, bytes = connection:step(POLL_SECONDS)
  if not kind then return nil end
  connection:end_turn()
  local outcome = expect(select(2, connection:conclude(kind, bytes)), "table", "a trial")
  connection.captures:fetch_changes()
  if type(outcome.skipped) == "string" then outcome.skipped = connection:localize(outcome.skipped) end
  return outcome
end

---@param search kiln.remote.Search
---@param worker kiln.remote.Worker
local function bury(search, worker)
  local index, failure = assert(worker.index), assert(worker.connection.failure)
  local reason = failure:match("[^\n]*"):gsub("%. It said:$", "")
  search.last_tried = require("kiln.timing.tune").describe(search.candidates[index])
  system.log(("tuning goes on without %s; it was trying %s"):format(reason, search.last_tried))
  worker.connection:end_turn()
  worker.index, worker.defines = nil, nil
  if search.deaths[index] then
    finish_trial(search, index, { skipped = "two machines were lost while trying it; " .. failure })
  else
    search.deaths[index] = failure
    table.insert(search.waiting, index)
  end
end

local Workers = {
  __close = function(workers)
    for _, worker in ipairs(workers) do
      if worker.index then worker.connection:end_turn() end
    end
  end,
}

---@param workers kiln.remote.Worker[]
---@return kiln.remote.Worker?
local function first_alive(workers)
  for _, worker in ipairs(workers) do
    if not worker.connection.failure then return worker end
  end
  return nil
end

---@param workers kiln.remote.Worker[]
---@param candidates kiln.TuneConfig[]
---@param report function
---@return kiln.Trial[]
local function share_out(workers, candidates, report)
  local search = { candidates = candidates, waiting = {}, deaths = {}, trials = {}, finished = 0, report = report }
  for index in ipairs(candidates) do search.waiting[index] = index end
  local _ <close> = setmetatable(workers, Workers)
  while search.finished < #candidates and first_alive(workers) do
    for _, worker in ipairs(workers) do
      if worker.index or not worker.connection.failure then
        local ok, outcome = pcall(advance, search, worker, workers)
        if not ok and not worker.connection.failure then error(outcome, 0) end
        if not ok then
          bury(search, worker)
        elseif outcome then
          local index = assert(worker.index)
          worker.index = nil
          finish_trial(search, index, outcome, worker.connection.name)
        end
      end
    end
  end
  for _, index in ipairs(search.waiting) do
    if not search.deaths[index] then
      error(("kiln.tune: every machine was lost, the last while trying %s, with %d candidates left. %s")
        :format(search.last_tried, #search.waiting, workers[1].connection.failure), 0)
    end
    finish_trial(search, index, { skipped = "its machine was lost; " .. search.deaths[index] })
  end
  return search.trials
end

---Asks the machines in turn, until one answers without dying.
---@param workers kiln.remote.Worker[]
---@param ask fun(worker: kiln.remote.Worker): any
---@return boolean is_answered
---@return any answer or the last failure
local function ask_any(workers, ask)
  local ok, answer
  for _, worker in ipairs(workers) do
    ok, answer = pcall(ask, worker)
    if ok then break end
    if not worker.connection.failure then error(answer, 0) end
  end
  return ok, answer
end

---Times from machines that differ cannot be ranked together.
---@param on any the option
---@param builder kiln.Builder
---@param options table
---@return kiln.remote.Worker[]
---@return table machine what they all are
local function hire(on, builder, options)
  local workers, seen, machine, failure = {}, {}, nil, nil
  for _, box in ipairs(getmetatable(on) and { on } or on) do
    local connection = machines.connection(box, "kiln.tune: on")
    local ok, trier, own = pcall(function()
      local far_builder = sources.send_builder(connection, builder)
      local search <close> = sources.pack(connection, options, "the search")
      search.captures:keep(search, workers)
      return connection:request("tune", far_builder, search)
    end)
    if not (ok or connection.failure) then error(trier, 0) end
    if not ok then
      failure = trier
      system.log(("tuning goes on without %s"):format(failure:match("[^\n]*")))
    elseif machine and settings.describe(own) ~= settings.describe(machine) then
      error(("kiln.tune: the machines must be alike, but %s is %s and %s is %s"):format(
        workers[1].connection.name, settings.describe(machine), connection.name, settings.describe(own)), 0)
    elseif not seen[connection] then
      workers[#workers + 1] = { connection = connection, trier = expect(trier, "table", "a search") }
      seen[connection], machine = true, expect(own, "table", "a machine's description")
    end
  end
  if not machine then error("kiln.tune: " .. (failure or "'on' lists no machine"), 0) end
  return workers, machine
end

---@param on any the option
---@param builder kiln.Builder
---@param options table those that a kiln.Trier needs
---@return kiln.Venue
function M.venue(on, builder, options)
  local workers, machine = hire(on, builder, options)
  local json, venue = require "kiln.util.json", {}
  venue.machine = {
    cpu = machine.cpu and expect(machine.cpu, "string", "a processor"), optimized = machine.optimized == true,
    threads = machine.threads and expect(machine.threads, "integer", "a count"), gpus = json.array {},
  }
  for index, name in ipairs(expect(machine.gpus, "table", "a list of GPUs")) do
    venue.machine.gpus[index] = expect(name, "string", "a GPU")
  end
  function venue.describe_arguments(config)
    local ok, text = ask_any(workers, function(worker) return worker.trier.describe_arguments(config) end)
    return ok and expect(text, "string", "a description") or error(text, 0)
  end
  function venue.is_still_right(winner)
    return select(2, ask_any(workers, function(worker) return worker.trier.is_still_right(winner) end)) == true
  end
  function venue.try_all(candidates, report) return share_out(workers, candidates, report) end
  function venue.load(best)
    for _, worker in ipairs(workers) do worker.connection.captures:forget(workers) end
    local ok, module = ask_any(workers, function(worker) return machines.load(worker.connection, best) end)
    return ok and module or nil
  end
  return venue
end

return M
