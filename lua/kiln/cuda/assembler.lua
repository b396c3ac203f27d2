-- Reads the log of the assembler inside NVRTC, which is the one that a driver runs.
local M = {}

---@class kiln.cuda.Resources
---@field registers integer for each thread
---@field spills integer bytes that each thread's code stores to local memory, for want of registers
---@field stack integer bytes of local memory for each thread
---@field shared integer bytes of static shared memory for each block

---The source's place for each line of PTX that follows a .loc.
---@param ptx string
---@return table<integer, { file: string, line: integer }>
local function source_places(ptx)
  local files, places, number, place = {}, {}, 0, nil
  for index, name in ptx:gmatch('\n%s*%.file%s+(%d+)%s+"([^"\n]*)"') do
    files[index] = name:gsub("\\(%d%d%d)", function(digits) return string.char(tonumber(digits, 8)) end)
  end
  for text in ptx:gmatch("([^\n]*)\n") do
    local index, line = text:match("^%s*%.loc%s+(%d+)%s+([1-9]%d*)")
    if index then place = { file = files[index], line = tonumber(line) } end
    number = number + 1
    places[number] = place
  end
  return places
end

---The instructions that the assembler refused, each at the line of the source that it came from.
---@param log string
---@param ptx string what it was given, with line information
---@return kiln.Diagnostic[]
function M.errors(log, ptx)
  local places, items = source_places(ptx), {}
  for line, severity, message in log:gmatch("ptxas [^\n]-, line (%d+); (%a+)%s*: ([^\n]*)") do
    local place = places[tonumber(line)] or {}
    if severity ~= "warning" then
      items[#items + 1] = { file = place.file, line = place.line, severity = "error", message = "in PTX: " .. message }
    end
    local needed = severity == "error" and message:match("requires .target (sm_%w+)")
    if needed then
      local advice = "guard it with `#if __CUDA_ARCH__`, or put -arch=%s in cuda_flags"
      items[#items + 1] = { severity = "note", message = advice:format(needed) }
    end
  end
  return items
end

---@param log string of a run with -v
---@return table<string, kiln.cuda.Resources> by each kernel's symbol
function M.resources(log)
  local kernels, entry, described = {}, nil, nil
  local function figure(text, pattern) return tonumber(text:match(pattern)) or 0 end
  for text in log:gmatch("[^\n]+") do
    entry = text:match("Compiling entry function '(.-)'") or entry
    described = text:match("Function properties for (%S+)") or described -- perhaps a function that it calls
    if entry then kernels[entry] = kernels[entry] or {} end
    local kernel = kernels[entry]
    if kernel and described == entry and text:find("bytes stack frame") then
      kernel.stack = figure(text, "(%d+) bytes stack frame")
      kernel.spills = figure(text, "(%d+) bytes spill stores")
    elseif kernel and text:find("Used %d+ registers") then
      kernel.registers, kernel.shared = figure(text, "Used (%d+) registers"), figure(text, "(%d+) bytes smem")
    end
  end
  return kernels
end

return M
