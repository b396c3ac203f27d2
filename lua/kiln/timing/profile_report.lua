-- What kiln.cuda.profile returns, and the annotated source that it prints as.
local path = require "kiln.util.path"

local M = {}

local COLUMNS = {
  { "instructions", "instructions" }, { "requests", "global_requests" }, { "sectors", "global_sectors" },
  { "wasted", "wasted_sectors" }, { "conflicts", "bank_conflicts" }, { "divergent", "divergent_branches" },
}

---@param kernel kiln.KernelProfile
---@return string
local function heading(kernel)
  local text = ("%s: %d %s"):format(kernel.name, kernel.launches, kernel.launches == 1 and "launch" or "launches")
  if not kernel.registers then return text end
  local limit = kernel.occupancy < 1 and (" (limited by %s)"):format(kernel.occupancy_limit) or ""
  return ("%s, %d registers, %d bytes spilled, occupancy %.0f%%%s")
    :format(text, kernel.registers, kernel.spills, kernel.occupancy * 100, limit)
end

---@param lines kiln.LineProfile[]
---@return integer the indentation that all of them have
local function margin_of(lines)
  local margin = math.maxinteger
  for _, line in ipairs(lines) do margin = math.min(margin, ((line.text or ""):find("%S") or math.maxinteger) - 1) end
  return margin
end

---@param kernel kiln.KernelProfile
---@return string
local function annotate(kernel)
  local rows = { heading(kernel) }
  local function add_row(cell, label)
    local cells = {}
    for index, column in ipairs(COLUMNS) do
      local text = tostring(cell(column[2], column[1]))
      cells[index] = (" "):rep(math.max(#column[1], #tostring(kernel[column[2]])) - #text) .. text
    end
    rows[#rows + 1] = ("  %s  %s"):format(table.concat(cells, "  "), label):gsub("%s+$", "")
  end
  add_row(function(_, title) return title end, "")
  add_row(function(field) return kernel[field] end, "in all")
  local margin, file = margin_of(kernel.lines), nil
  for _, line in ipairs(kernel.lines) do
    if line.file ~= file then add_row(function() return "" end, path.shown(line.file)) end
    file = line.file
    local text = (line.text or ""):sub(margin + 1)
    add_row(function(field) return line[field] > 0 and line[field] or "" end, ("%4d  %s"):format(line.line, text))
  end
  return table.concat(rows, "\n")
end

local metatable = { __name = "kiln.profile" }

---@param profile kiln.Profile
function metatable.__tostring(profile)
  if not profile.kernels[1] then return "No kernel was launched." end
  local parts = {}
  for index, kernel in ipairs(profile.kernels) do parts[index] = annotate(kernel) end
  parts[#parts + 1] = "These counts are from the simulator, for sm_80. They are not times."
  return table.concat(parts, "\n\n")
end

---@param kernels kiln.KernelProfile[]
---@return kiln.Profile
function M.new(kernels)
  return setmetatable({ kernels = kernels }, metatable)
end

return M
