-- Replaced code that may still be running, or that a C pointer may still reach. All other replaced code is left to
-- the collector.
local core = require "kiln.core.reload"

local M = {}

---Set once the host has been given a function pointer.
M.host_has_pointers = false

---Kept until the C callers further up the stack have returned.
local running = {}
---Kept until the host calls kiln_collect.
local reachable = {}

---@param old kiln.Record
---@return boolean
local function may_have_lent_addresses(old)
  for _, part in ipairs(old.parts) do
    if part:may_have_lent_addresses() then return true end
  end
  for _, import in ipairs(old.imports) do
    for _, part in ipairs(import.parts) do
      if part:takes_callbacks() then return true end
    end
  end
  return false
end

---Takes what one reload has replaced. Old importers call old imports, so all are kept if any is.
---@param olds kiln.Record[] copies of the records as they were
function M.add(olds)
  if core.is_under_c() then running[#running + 1] = olds end
  local is_reachable = M.host_has_pointers
  for _, old in ipairs(olds) do is_reachable = is_reachable or may_have_lent_addresses(old) end
  if not is_reachable then return end
  for _, old in ipairs(olds) do
    for _, part in ipairs(old.parts) do part:keep_code(reachable) end
  end
end

---Lets go of code that has returned since it was replaced.
function M.sweep()
  if running[1] and not core.is_under_c() then running = {} end
end

---Lets go of the rest, unless loaded code is the caller.
---@return boolean found_any
function M.release()
  if core.is_under_c() or not (running[1] or reachable[1]) then return false end
  running, reachable = {}, {}
  return true
end

return M
