-- A bridge: optimised code for a call that is already running on TinyCC. Each first-tier function is made to jump into
-- it, so the call goes over at the next function that it enters. The second tier's own build will not do: it has
-- inlined its static functions, and an #if may have shown it other ones. So this one is of the very text that TinyCC
-- compiled. It shares the first tier's data as the second tier does, and later calls never use it.
local background = require "kiln.build.background"
local comparisons = require "kiln.c.join.comparison"
local joins = require "kiln.c.join"
local requests = require "kiln.c.request"
local tasks = require "kiln.build.task"

local M = {}

---@param variant kiln.Variant
---@return string[] by unit, the static functions that its first tier has, with commas between
local function static_functions(variant)
  local names, prefix = {}, variant.request.prefix
  for unit in ipairs(variant.request.sources) do names[unit] = {} end
  for key, object in pairs(comparisons.read_program(variant.code).objects) do
    local unit, name = key:match("^(%d+):(.*)")
    local own = object.is_function and name:sub(1, #prefix) ~= prefix and names[tonumber(unit)]
    if own then own[#own + 1] = name end
  end
  for unit, own in ipairs(names) do
    table.sort(own)
    names[unit] = table.concat(own, ",")
  end
  return names
end

---@param variant kiln.Variant
---@param on_done fun(artifact: kiln.Artifact?, problem: string?)
---@return kiln.Job?
function M.build(variant, on_done)
  local request = requests.derive(variant.request, {
    preprocessed = variant.code.preprocessed, entered = static_functions(variant), is_urgent = true, blocks_load = true,
  })
  return (background.submit("kiln.c.system.worker", request, on_done, { delay = 0, interrupts_call = true }))
end

---@param variant kiln.Variant
---@param artifact kiln.Artifact
local function open(variant, artifact)
  local join, reason = joins.plan(variant.code, artifact, variant.request)
  if reason or not join then error(reason, 0) end
  join.leaves_room = true
  local code = variant:open(artifact, "compiled", join)
  code.variant = variant
  table.insert(variant.retired, code)
  require("kiln.c.symbols").announce(code)
  join:redirect(code)
end

---Sends the running call over. If that cannot be done, the call goes on as it was.
---@param variant kiln.Variant
---@param artifact kiln.Artifact?
---@param problem string? why there is none
function M.enter(variant, artifact, problem)
  local ok = false
  if artifact then ok, problem = pcall(open, variant, artifact) end
  if ok then return variant.log("the running call goes on in optimised code") end
  tasks.pass_on_interrupt(problem)
  variant.log("the running call stays on TinyCC: %s", problem)
end

return M
