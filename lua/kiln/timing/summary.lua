-- A timing in one line, for kiln bench and the REPL's .time.
local M = {}

---@param seconds number
---@return string
local function duration(seconds)
  for _, unit in ipairs({ { 1, "s" }, { 1e-3, "ms" }, { 1e-6, "us" } }) do
    if seconds >= unit[1] * 0.9995 then return ("%.3g %s"):format(seconds / unit[1], unit[2]) end
  end
  return ("%.3g ns"):format(seconds / 1e-9)
end

---@param result table from kiln.time_evaluator
---@param info { tier: string?, pinned: string? }? of the code that was timed
---@return string
function M.describe(result, info)
  local text = ("%s median, %s to %s, in %d runs of %d"):format(
    duration(result.median), duration(result.min), duration(result.max), #result.results, result.number)
  if result.machine then text = text .. " on " .. result.machine end
  if result.simulated then text = text .. " (simulated: it says nothing about a GPU)" end
  if not (info and info.tier == "tcc") then return text end
  return ("%s (unoptimised, on TinyCC%s)"):format(text, info.pinned and ": " .. info.pinned or "")
end

return M
