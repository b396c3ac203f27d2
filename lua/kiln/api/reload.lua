-- Public: rebuilding modules in place when their files change.
local modules = require "kiln.load.module"
local polling = require "kiln.reload.poll"
local swap = require "kiln.reload.swap"

---@class kiln
local M = {}

---Rebuilds a module if its sources, headers or imports have changed, so that the functions that scripts hold run the
---new code. Its C globals start afresh. A broken edit leaves the old code running, and is reported once.
---@param module any
---@return boolean? reloaded false when nothing has changed; nil for a broken edit
---@return string? diagnostics
function M.reload(module)
  local reloaded, detail = swap.update(modules.record_of(module, "kiln.reload"))
  if reloaded == nil then return nil, detail end
  for _, record in ipairs(detail) do modules.arrivals[record] = true end
  return reloaded
end

---Reloads every module whose files have changed, cheaply enough for each frame. It never waits for the system compiler
---or NVRTC: a later poll makes the swap. It returns what `kiln.reload` does.
---@type fun(): boolean?, string?
M.poll = polling.poll

return M
