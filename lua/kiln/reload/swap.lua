-- Rebuilding modules in place. A module and the modules that import it change together or not at all, so new code
-- never calls old code by a declaration that no longer holds.
local core = require "kiln.core.reload"
local inputs = require "kiln.reload.inputs"
local list = require "kiln.util.list"
local loader = require "kiln.load.loader"
local modules = require "kiln.load.module"
local plans = require "kiln.load.plan"
local retired = require "kiln.reload.retired"
local system = require "kiln.core.system"

local M = {}

---For a module whose last reload failed: the files of the whole attempt, as it saw them.
---@type table<kiln.Record, kiln.Inputs>
M.refused = setmetatable({}, { __mode = "k" })

---A swap that ran out of memory half way may leave pointers to the old code, so that code stays for good.
---@type table<kiln.Attempt, true>
M.unfinished = {}

-- What stays when a record is given other code.
local LASTING = list.set "namespace exposed after_reload"

---The modules that must be rebuilt with this one, imports first, and their files as they are now.
---@param root kiln.Record
---@param is_forced boolean? the root is among them though nothing has changed
---@return kiln.Record[]
---@return kiln.Inputs
local function gather(root, is_forced)
  local group, now, inspected, is_member = {}, inputs.new(), {}, {}
  local inspect
  local function add(record)
    if is_member[record] then return end
    is_member[record], group[#group + 1] = true, record
    inspect(record)
    for other in pairs(modules.order) do
      if other.plan.builder and list.contains(other.imports, record) then add(other) end
    end
  end
  function inspect(record)
    if inspected[record] then return end
    inspected[record] = true
    local current, has_changed = inputs.reread(inputs.of(record))
    inputs.merge(now, current)
    if has_changed then add(record) end
    for _, import in ipairs(record.imports) do inspect(import) end
  end
  inspect(root)
  if is_forced then add(root) end
  table.sort(group, function(a, b) return modules.order[a] < modules.order[b] end)
  return group, now
end

---@param record kiln.Record
---@param fields kiln.Record
local function assign(record, fields)
  for key in pairs(record) do
    if not LASTING[key] then record[key] = fields[key] end
  end
  for key, value in pairs(fields) do record[key] = value end
  for _, part in ipairs(record.parts) do part.record = record end
end

---@class kiln.Attempt
---@field olds kiln.Record[] copies of the records that have been given new code so far
---@field plans kiln.Plan[]
---@field fresh kiln.Record[] the new code
---@field deferral kiln.Deferral?
---@field reset kiln.Record? the one whose variables start afresh

---Gives the record its new code, so that its importers link to that. Scripts see none of it yet.
---@param record kiln.Record
---@param attempt kiln.Attempt
local function stage(record, attempt)
  local plan = plans.resolve(record.plan.builder)
  if record == attempt.reset then plan.keep_state = false end
  table.insert(attempt.plans, plan)
  local fresh = loader.read(plan, record.imports)
  table.insert(attempt.fresh, fresh)
  loader.compile(fresh, attempt.deferral, record)
  for _, part in ipairs(record.parts) do
    if not fresh:part(part.language) then
      local reason = fresh.left_out[part.language] or "it no longer has any"
      error(("%s: cannot reload its %s: %s"):format(plan.name, part.language, reason), 0)
    end
  end
  table.insert(attempt.olds, list.copy(record))
  assign(record, fresh)
end

---@param group kiln.Record[]
---@param attempt kiln.Attempt
local function commit(group, attempt)
  M.unfinished[attempt] = true
  retired.add(attempt.olds)
  local moves = {}
  for index, record in ipairs(group) do
    local old = attempt.olds[index]
    M.refused[record] = nil
    record:forget()
    for _, part in ipairs(old.parts) do record:part(part.language):take_over(part, moves) end
    for _, action in pairs(record.after_reload or {}) do action() end
    for _, part in ipairs(record.parts) do part:keep_reachable(attempt.olds) end
  end
  M.unfinished[attempt] = nil
end

---@param group kiln.Record[]
---@param attempt kiln.Attempt
local function roll_back(group, attempt)
  for index, old in ipairs(attempt.olds) do assign(group[index], old) end
  for _, fresh in ipairs(attempt.fresh) do fresh:cancel_builds() end
end

---@param root kiln.Record
---@param deferral kiln.Deferral?
---@param reset boolean?
---@return boolean?
---@return kiln.Record[]|string
---@return { record: kiln.Record? }? culprit held weakly, if it is not the root
local function update(root, deferral, reset)
  local group, now = gather(root, reset)
  if reset or not group[1] then M.refused[root] = nil end
  if not group[1] or M.refused[root] and not select(2, inputs.reread(M.refused[root])) then return false, {} end
  local started, attempt = system.now(), { olds = {}, plans = {}, fresh = {}, deferral = deferral }
  attempt.reset = reset and root or nil
  local ok, problem = pcall(function()
    for _, record in ipairs(group) do stage(record, attempt) end
  end)
  if not ok then roll_back(group, attempt) end
  if ok then
    commit(group, attempt)
    root.plan.log("reloaded in %.2f ms", (system.now() - started) * 1e3)
    return true, group
  end
  if deferral and problem == deferral.PENDING then return false, group end
  for index, plan in ipairs(attempt.plans) do inputs.add_plan(now, plan, group[index]) end
  for _, record in ipairs(group) do M.refused[record] = now end
  M.refused[root] = now
  local culprit = group[#attempt.olds + 1]
  return nil, tostring(problem), culprit ~= root and setmetatable({ record = culprit }, { __mode = "v" }) or nil
end

---Logs what a reload could not keep.
---@param group kiln.Record[] the modules that it has rebuilt
---@return string? notices
function M.tell(group)
  local notices = {}
  for _, record in ipairs(group) do notices[#notices + 1] = record.notice end
  for _, notice in ipairs(notices) do system.log(notice) end
  return notices[1] and table.concat(notices, "\n")
end

---Rebuilds what has changed of a module and its imports. A failure is reported once, until a file changes again.
---@param record kiln.Record
---@param deferral kiln.Deferral? to give up rather than wait for a compiler
---@param reset boolean? to rebuild it in any case, with its variables at their initial values
---@return boolean? reloaded nil after a failure
---@return any detail the diagnostics; or the modules that were reloaded, or that wait for a compiler
function M.update(record, deferral, reset)
  retired.sweep()
  local ok, reloaded, detail, culprit = core.shield(update, record, deferral, reset)
  if not ok then error(reloaded, 0) end
  if culprit then collectgarbage() end -- an importer that nobody holds any more has no say
  if not culprit or culprit.record then return reloaded, detail end
  M.refused[record] = nil
  return M.update(record, deferral, reset)
end

return M
