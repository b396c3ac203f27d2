-- Reloading every module as its files change. With nothing to do, a poll is one system call and allocates nothing.
local background = require "kiln.build.background"
local core = require "kiln.core.reload"
local deferred = require "kiln.build.deferral"
local folders = require "kiln.reload.folders"
local inputs = require "kiln.reload.inputs"
local modules = require "kiln.load.module"
local retired = require "kiln.reload.retired"
local swap = require "kiln.reload.swap"
local system = require "kiln.core.system"

local M = {}

-- Part of the way through a save, a file may be missing or half written. Unless the save is seen to end, the file is
-- left alone for this long.
local SETTLE_SECONDS = 0.1
-- Some editors empty a file and close it before they write it, which looks like a whole save.
local EMPTIED_SECONDS = 1
-- How often files are read when the system has no watches left.
local UNWATCHED_SECONDS = 0.25

---When to look at each module next.
---@type table<kiln.Record, number>
local due = setmetatable({}, { __mode = "k" })

---For modules that wait for a compiler.
---@type table<kiln.Record, kiln.Deferral>
local deferrals = setmetatable({}, { __mode = "k" })

---For modules with a file that has become empty: when to believe it.
---@type table<kiln.Record, number>
local emptied = setmetatable({}, { __mode = "k" })

local has_unreported_reload, is_polling = false, false
---What the unreported reloads could not keep.
---@type string[]
local notices = {}

---@param record kiln.Record
---@param is_complete boolean
local function concern(record, is_complete)
  due[record] = is_complete and 0 or system.now() + SETTLE_SECONDS
end

---@param record kiln.Record
---@return kiln.Inputs
local function files_of(record)
  local files = inputs.of(record)
  inputs.merge(files, swap.refused[record] or inputs.new())
  return files
end

---A file that is new to the module may have changed before its watch began, so each is read once more afterwards.
---@param record kiln.Record
local function watch(record)
  local is_watched = folders.watch(record, files_of(record))
  if not deferrals[record] and select(2, inputs.reread(swap.refused[record] or inputs.of(record))) then
    due[record] = due[record] or 0
  elseif not is_watched then
    due[record] = due[record] or system.now() + UNWATCHED_SECONDS
  end
end

---@param record kiln.Record
---@param problems string[]
local function visit(record, problems)
  local now, is_emptied = system.now(), inputs.is_any_emptied(inputs.of(record))
  emptied[record] = is_emptied and (emptied[record] or now + EMPTIED_SECONDS) or nil
  if is_emptied and now < emptied[record] then
    due[record] = emptied[record]
    return
  end
  local deferral = deferrals[record] or deferred.new(function() due[record] = due[record] or 0 end)
  local reloaded, detail = swap.update(record, deferral)
  local is_waiting = reloaded == false and detail[1] ~= nil
  deferral:prune(is_waiting)
  due[record], deferrals[record] = nil, is_waiting and deferral or nil
  has_unreported_reload = has_unreported_reload or reloaded or false
  notices[#notices + 1] = reloaded and swap.tell(detail) or nil
  if reloaded == nil then problems[#problems + 1] = detail end
  watch(record)
  for _, other in ipairs(reloaded and detail or {}) do
    if other ~= record then watch(other) end
  end
end

---@param now number
---@return string? problems
local function visit_due(now)
  local records, problems = {}, {}
  for record, time in pairs(due) do records[#records + 1] = time <= now and record or nil end
  table.sort(records, function(a, b) return modules.order[a] < modules.order[b] end)
  for _, record in ipairs(records) do visit(record, problems) end
  return problems[1] and table.concat(problems, "\n")
end

---@return number? now if any module is due
local function time_if_due()
  local now = next(due) and system.now()
  for _, time in next, due do
    if time <= now then return now end
  end
  return nil
end

---@return boolean? reloaded
---@return string? message
function M.poll()
  if is_polling then return false end -- from a finalizer, a log callback or a spec's function
  local builds_finished, problems = core.news()
  if builds_finished then background.collect() end
  retired.sweep()
  for record in next, modules.arrivals do
    watch(record)
    modules.arrivals[record] = nil
  end
  folders.drain(concern)
  local now = time_if_due()
  if now then
    is_polling = true
    local _, more = pcall(visit_due, now)
    is_polling = false
    if more then problems = problems and ("%s\n%s"):format(more, problems) or more end
  end
  if problems then return nil, problems end
  local reloaded = has_unreported_reload
  has_unreported_reload = false
  if not notices[1] then return reloaded end
  local message = table.concat(notices, "\n")
  notices = {}
  return true, message
end

---For sources that are not on disk.
---@param name string? an absolute path; nil for any
function M.notify(name)
  for record in pairs(modules.order) do
    if not name or files_of(record).texts[name] then due[record] = 0 end
  end
end

---Tries the failed reloads again, after something other than a file has changed.
function M.retry()
  for record in pairs(swap.refused) do swap.refused[record], due[record] = nil, 0 end
end

---Ends the watches and the builds; the next poll starts afresh.
function M.stop()
  for record, deferral in pairs(deferrals) do
    deferral:prune(false)
    deferrals[record] = nil
  end
  folders.close()
  for record in pairs(modules.order) do modules.arrivals[record] = true end
end

return M
