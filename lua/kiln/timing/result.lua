-- What an evaluator returns: the times, their statistics, and the table that they print as.
local M = {}

---Times are in seconds, for one call.
---@class kiln.Timing
---@field results number[] one for each repeat
---@field min number
---@field mean number
---@field median number
---@field max number
---@field std number of the population
---@field number integer the calls in the last repeat
---@field device string where it was timed
---@field machine string? the name of the remote machine that has that device
---@field simulated boolean true on the CUDA simulator, whose times say nothing about a GPU
---@field unoptimized string? why the function was still TinyCC's code

local COLUMNS = { "mean", "median", "max", "min", "std" }

---Four decimals, or more where that would leave fewer than three digits.
---@param seconds number
---@return string
function M.milliseconds(seconds)
  local value = seconds * 1e3
  local decimals = value > 0 and math.min(9, math.max(4, 2 - math.floor(math.log(value, 10)))) or 4
  return (("%." .. decimals .. "f"):format(value):gsub("%D+", ".")) -- whatever the locale's decimal point is
end

local metatable = { __name = "kiln.timing" }

---@param timing kiln.Timing
function metatable.__tostring(timing)
  local headings, figures = {}, {}
  for index, column in ipairs(COLUMNS) do
    headings[index] = ("%13s"):format(column .. " (ms)")
    figures[index] = ("%13s"):format(M.milliseconds(timing[column]))
  end
  local lines = { "Execution time summary:", table.concat(headings), table.concat(figures) }
  lines[#lines + 1] = timing.simulated and "These times are simulated, and say nothing about a GPU." or nil
  lines[#lines + 1] = timing.unoptimized and ("This is TinyCC's unoptimised code: %s."):format(timing.unoptimized)
  return table.concat(lines, "\n")
end

---@param timing table every field but the statistics
---@return kiln.Timing
function M.new(timing)
  local count, sum, squares = #timing.results, 0, 0
  local sorted = table.move(timing.results, 1, count, 1, {})
  table.sort(sorted)
  for _, seconds in ipairs(sorted) do sum = sum + seconds end
  timing.min, timing.max = sorted[1], sorted[count]
  timing.mean = math.min(math.max(sum / count, timing.min), timing.max) -- rounding must not put it outside
  for _, seconds in ipairs(sorted) do squares = squares + (seconds - timing.mean) ^ 2 end
  timing.median = (sorted[(count + 1) // 2] + sorted[count // 2 + 1]) / 2
  timing.std = math.sqrt(squares / count)
  return setmetatable(timing, metatable)
end

return M
