-- Public: rebuilding modules in place when their files change.
local modules = require "kiln.load.module"
local polling = require "kiln.reload.poll"
local swap = require "kiln.reload.swap"

---@class kiln
local M = {}

---@param options any
---@return boolean?
local function wants_reset(options)
  if options == nil then return false end
  if type(options) ~= "table" then error("kiln.reload: expected a table of options, got " .. type(options), 0) end
  require("kiln.util.suggest").check_keys("kiln.reload", options, { reset = true })
  if options.reset == nil or type(options.reset) == "boolean" then return options.reset end
  error(("kiln.reload: 'reset' must be true or false, not %s"):format(type(options.reset)), 0)
end

---Rebuilds a module if its sources, headers or imports have changed, so that the functions that scripts hold run the
---new code. Its variables keep their values. A broken edit changes nothing, and is reported once.
---@param module any
---@param options { reset: boolean? }? `reset` rebuilds it in any case, and starts its variables afresh
---@return boolean? reloaded false when nothing has changed; nil for a broken edit
---@return string? message the diagnostics; or after a reload, what it could not keep
function M.reload(module, options)
  local record, reset = modules.record_of(module, "kiln.reload"), wants_reset(options)
  if record:part("remote") then return record:part("remote"):reload(reset) end
  if reset and not record.plan.builder then
    error(("kiln.reload: module '%s' has no sources to start afresh from; load it again"):format(record.plan.name), 0)
  end
  local reloaded, detail = swap.update(record, nil, reset)
  if reloaded == nil then return nil, detail end
  for _, rebuilt in ipairs(detail) do modules.arrivals[rebuilt] = true end
  local notice = reloaded and swap.tell(detail)
  if notice then return true, notice end
  return reloaded
end

---Reloads every module whose files have changed, cheaply enough for each frame. It never waits for the system compiler
---or NVRTC: a later poll makes the swap. It returns what `kiln.reload` does.
---@type fun(): boolean?, string?
M.poll = polling.poll

return M
