-- The switch: what a variant does with a finished build of the second tier. It runs that build, joined to the first
-- tier's data if it has to be; or it asks for another; or it stays where it is, and keeps the reason.
local background = require "kiln.build.background"
local joins = require "kiln.c.join"
local requests = require "kiln.c.request"
local system = require "kiln.core.system"
local tasks = require "kiln.build.task"

local M = {}

---@alias kiln.Built { artifact: kiln.Artifact, origin: string }

---Ctrl-C says nothing about the build, so it is passed on, and the next attempt starts afresh.
---@param problem any
---@return string
local function as_failure(problem)
  tasks.pass_on_interrupt(problem)
  local text = tostring(problem)
  if text == "the build was cancelled" then error(problem, 0) end
  return text
end

---@param variant kiln.Variant
---@param built kiln.Built
---@param join kiln.Join? without one, the new code has variables of its own
local function run(variant, built, join)
  local ok, code = pcall(variant.open, variant, built.artifact, built.origin, join)
  if not ok then
    variant.failure = as_failure(code)
    return variant.log("staying on TinyCC: %s", variant.failure)
  end
  variant:install(code)
  if join then join:redirect(code) end
  variant.on_switch()
  variant.log("switched to the optimised tier")
end

---Switches to a finished build, or chooses the next to try. The system compiler may see another program than TinyCC
---did, through an #if. If their data differ and some may be alive, it compiles the very text that TinyCC preprocessed.
---@param variant kiln.Variant
---@param built kiln.Built
---@param comparison kiln.Comparison? if a worker has made it
local function switch(variant, built, comparison)
  variant.uncompared = nil
  local join, reason, has_no_data = joins.plan(variant.code, built.artifact, variant.request, comparison)
  local may_have_data = variant.is_used and (not has_no_data or variant.linkage.uses_imports)
  if not (reason and may_have_data) then return run(variant, built, join) end
  if variant.unjoined then
    variant.pinned = reason
    return variant.log("staying on TinyCC: %s", reason)
  end
  variant.log("%s, so TinyCC's view of the sources is compiled instead", reason)
  variant.unjoined = built
  variant.wanted = requests.derive(variant.request, { preprocessed = variant.code.preprocessed })
end

---@param variant kiln.Variant
---@return boolean
local function needs_build(variant)
  return variant.code.tier == "tcc" and not (variant.failure or variant.pinned)
end

---Takes the result of a background build.
---@param variant kiln.Variant
---@param artifact kiln.Artifact?
---@param problem string?
---@param seconds number
function M.finish_build(variant, artifact, problem, seconds)
  variant.job, variant.failure = nil, problem
  if not artifact then return variant.log("the optimised build failed: %s", problem) end
  variant.log("the optimised build took %.0f ms", seconds * 1e3)
  local built = { artifact = artifact, origin = "compiled" }
  local function on_compared(comparison)
    variant.job = nil
    switch(variant, built, comparison)
    if needs_build(variant) then variant:start_background_build() end
  end
  variant.uncompared = built
  variant.job = joins.compare_in_background(variant.code, artifact, variant.request, on_compared)
  if not variant.job then on_compared(nil) end
end

---Waits for the background build; one that has not begun is done here instead, at full priority.
---@param variant kiln.Variant
local function await_build(variant)
  local task = tasks.start(variant.request.name)
  while variant.job and not background.cancel(variant.job, true) do
    background.collect()
    task:waiting_for(variant.request.compiler.command[1])
    if variant.job then system.sleep(0.001) end
  end
  variant.job = nil
  if not needs_build(variant) then return end
  if variant.uncompared then return switch(variant, variant.uncompared) end
  local ok, artifact, origin = pcall(require("kiln.c.system").fetch, variant.wanted, variant.log)
  if ok then return switch(variant, { artifact = artifact, origin = origin }) end
  variant.failure = as_failure(artifact)
end

---@param variant kiln.Variant
---@return kiln.Built? built the system compiler's own view of the sources, if a reset can move to it
local function own_view(variant)
  return not variant.lends_variable and variant.unjoined or nil
end

---Gives every variable its initial value, in that view if there is one. It acts once.
---@param variant kiln.Variant
local function start_afresh(variant)
  local unjoined, first = own_view(variant), variant.code.first
  variant:cancel_build()
  variant.unjoined, variant.is_afresh = nil, true
  if unjoined then return run(variant, unjoined, nil) end
  if first then joins.reset(first) end
end

---@param variant kiln.Variant
---@param reset boolean
---@return true?
---@return string? reason
function M.optimize(variant, reset)
  if variant.code.tier == "tcc" and (variant.compiler == "tcc" or not variant.request.compiler) then
    return nil, variant.request.no_compiler or variant.pinned
  end
  while needs_build(variant) and not (reset and own_view(variant)) do await_build(variant) end
  if reset and not variant.is_afresh then start_afresh(variant) end
  if variant.code.tier == "cc" then return true end
  return nil, variant.failure or variant.pinned
end

return M
