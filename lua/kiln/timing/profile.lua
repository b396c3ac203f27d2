-- Takes a profile on the simulator, and joins its counts to the sources and to the real assembler's figures.
local core = require "kiln.core.profile"
local cuda = require "kiln.core.cuda"
local modules = require "kiln.load.module"
local reports = require "kiln.timing.profile_report"
local symbols = require "kiln.cuda.symbols"

local M = {}

local CALLER = "kiln.cuda.profile"

-- In the order of Costs in src/sim/machine/profile.h.
local COUNTS = {
  "instructions", "global_requests", "global_sectors", "wasted_sectors", "shared_passes", "bank_conflicts",
  "divergent_branches",
}

-- One multiprocessor of compute capability 8.0. A warp's registers all lie in one of its partitions.
local MAX_WARPS, MAX_BLOCKS = 64, 32
local PARTITIONS, PARTITION_REGISTERS, REGISTER_UNIT = 4, 16384, 256
local SHARED, SHARED_UNIT, RESERVED_SHARED = 164 * 1024, 128, 1024

---@param amount integer
---@param unit integer
---@return integer
local function round_up(amount, unit)
  return (amount + unit - 1) // unit * unit
end

---@param registers integer for each thread
---@param threads integer in a block
---@param shared integer bytes for each block
---@return number occupancy the share of a multiprocessor's warps that can be resident
---@return string limit what keeps it from holding one more block
local function occupancy_of(registers, threads, shared)
  local warps = round_up(threads, 32) // 32
  local warps_by_registers = PARTITION_REGISTERS // round_up(math.max(registers, 1) * 32, REGISTER_UNIT) * PARTITIONS
  local blocks, limit = math.min(MAX_WARPS // warps, MAX_BLOCKS), "block size"
  for _, other in ipairs({
    { warps_by_registers // warps, "registers" },
    { SHARED // round_up(shared + RESERVED_SHARED, SHARED_UNIT), "shared memory" },
  }) do
    if other[1] < blocks then blocks, limit = other[1], other[2] end
  end
  return blocks * warps / MAX_WARPS, limit
end

---Where a loaded module came from. An export has no unit.
---@class kiln.ProfileOrigin
---@field image kiln.cuda.Image?
---@field unit kiln.cuda.Unit?

---@return table<integer, kiln.ProfileOrigin> by the simulator's handle
local function find_origins()
  local origins = {}
  for record in pairs(modules.order) do
    local part = record:part("CUDA") --[[@as kiln.cuda.Part?]]
    for index, program in ipairs(part and part.programs or {}) do
      local unit = part and part.units and part.units[index]
      for _, image in pairs(program.images) do
        for _, module in pairs(image.modules) do
          local handle = core.handle(module.handle) -- a collected record stays in `order` for one more cycle
          if handle then origins[handle] = { image = image, unit = unit } end
        end
      end
    end
  end
  return origins
end

---@type table<kiln.cuda.Image, table<string, kiln.cuda.Resources>> by stable symbol
local assembled = setmetatable({}, { __mode = "k" })

---@param origin kiln.ProfileOrigin
---@param symbol string
---@return kiln.cuda.Resources?
local function resources_of(origin, symbol)
  local image, unit = origin.image, origin.unit
  if not (image and unit) then return nil end
  if not assembled[image] then
    -- The assembler takes the whole source, and may fail on a kernel that was never launched.
    local ok, found = pcall(require("kiln.cuda.compile").resources, unit, image.request)
    if not ok then require("kiln.core.system").log(("%s: no figures from the assembler: %s"):format(CALLER, found)) end
    assembled[image] = {}
    for name, resources in pairs(ok and found or {}) do assembled[image][symbols.stable(name)] = resources end
  end
  return assembled[image][symbols.stable(symbol)]
end

---@param origin kiln.ProfileOrigin
---@param symbol string
---@return string
local function name_of(origin, symbol)
  local image = origin.image
  for _, kernel in ipairs(image and image.artifact.kernels or {}) do
    if kernel.symbol == symbol then return kernel.name end
  end
  -- A launcher's instances are known only by the expressions that asked for them, which may start with a cast.
  local next_symbol = (image and image.artifact.symbol or ""):gmatch("%S+")
  for expression in (image and image.request.expression or ""):gmatch("[^\n]+") do
    if next_symbol() == symbol then return (expression:gsub("^%b()", "")) end
  end
  return symbols.name(symbol) or symbol
end

---@param origin kiln.ProfileOrigin
---@param file string
---@return string? text nil unless it is one of the module's own files
local function own_text(origin, file)
  local snapshot = origin.unit and origin.unit.snapshot
  return snapshot and (snapshot.shown[file] or snapshot.files[file])
end

---@param total table
---@param counts integer[]?
---@return table total
local function add_counts(total, counts)
  for index, name in ipairs(COUNTS) do total[name] = (total[name] or 0) + (counts and counts[index] or 0) end
  return total
end

---@alias kiln.ProfileReader fun(format: string): ...

---Inlined code counts at its innermost line in the module's own files, and so the toolkit's at the line that calls it.
---@param read kiln.ProfileReader
---@param origin kiln.ProfileOrigin
---@return string? file
---@return integer? line
local function read_place(read, origin)
  local file, line, is_own
  repeat
    local number = read("i8")
    local name = number > 0 and read("z")
    if name and not is_own then file, line, is_own = name, number, own_text(origin, name) end
  until not name
  return file, line
end

---A kernel's entry while it is being put together.
---@class kiln.ProfileDraft
---@field kernel kiln.KernelProfile
---@field origin kiln.ProfileOrigin
---@field lines table<string, kiln.LineProfile> by place

---@param origin kiln.ProfileOrigin
---@param symbol string
---@return kiln.ProfileDraft
local function new_draft(origin, symbol)
  local resources = resources_of(origin, symbol)
  local kernel = add_counts({ name = name_of(origin, symbol), launches = 0, lines = {} })
  kernel.registers, kernel.spills = resources and resources.registers, resources and resources.spills
  return { kernel = kernel, origin = origin, lines = {} }
end

---Adds the launches that had one shape.
---@param draft kiln.ProfileDraft
---@param read kiln.ProfileReader
local function read_launches(draft, read)
  local kernel, threads, shared, launches, locations = draft.kernel, read("i8i8i8i8")
  kernel.launches = kernel.launches + launches
  if kernel.registers then
    local occupancy, limit = occupancy_of(kernel.registers, threads, shared)
    if occupancy < (kernel.occupancy or math.huge) then kernel.occupancy, kernel.occupancy_limit = occupancy, limit end
  end
  for _ = 1, locations do
    local counts = { read(("i8"):rep(#COUNTS)) }
    local file, line = read_place(read, draft.origin)
    add_counts(kernel, counts)
    if file then
      local place = line .. " " .. file
      if not draft.lines[place] then
        draft.lines[place] = add_counts({ file = file, line = line })
        table.insert(kernel.lines, draft.lines[place])
      end
      add_counts(draft.lines[place], counts)
    end
  end
end

---Sorts the lines, and gives each its text.
---@param draft kiln.ProfileDraft
---@return kiln.KernelProfile
local function finish(draft)
  local lines, files = draft.kernel.lines, {}
  table.sort(lines, function(a, b)
    if a.file ~= b.file then return a.file < b.file end
    return a.line < b.line
  end)
  for _, line in ipairs(lines) do
    if not files[line.file] then
      files[line.file] = {}
      for text in (own_text(draft.origin, line.file) or ""):gmatch("[^\n]*") do table.insert(files[line.file], text) end
    end
    line.text = files[line.file][line.line]
  end
  return draft.kernel
end

---@param bytes string from src/sim/machine/profile.c
---@return kiln.KernelProfile[]
local function read_kernels(bytes)
  local origins, drafts, kernels, at = find_origins(), {}, {}, 1
  local function read(format)
    local values = { string.unpack(format, bytes, at) }
    at = table.remove(values)
    return table.unpack(values)
  end
  while at <= #bytes do
    local handle, symbol = read("i8z")
    local origin = origins[handle] or {}
    local key = ("%s %s"):format(origin.image or handle, symbol) -- an image has a handle on each device
    if not drafts[key] then
      drafts[key] = new_draft(origin, symbol)
      table.insert(drafts, drafts[key])
    end
    read_launches(drafts[key], read)
  end
  for index, draft in ipairs(drafts) do kernels[index] = finish(draft) end
  return kernels
end

---@param subject any
local function check_can_profile(subject)
  local metatable = debug.getmetatable(subject)
  if type(subject) ~= "function" and not (metatable and metatable.__call) then
    error(("%s: expected a function, got %s"):format(CALLER, type(subject)), 0)
  end
  if not (cuda.start() and cuda.describe(0).simulated) then
    error(CALLER .. ": only the simulator takes profiles; run with `kiln --sim`, or set KILN_CUDA=sim", 0)
  end
end

---@param subject function
---@param ... any its arguments
---@return kiln.Profile
function M.take(subject, ...)
  check_can_profile(subject)
  if not core.start() then error(CALLER .. ": a profile is being taken already", 0) end
  local bytes
  local _ <close> = modules.hold() -- one that `subject` loads and drops is still needed for its sources
  do
    local _ <close> = setmetatable({}, { __close = function() bytes = core.stop() end })
    subject(...)
  end
  return reports.new(read_kernels(bytes))
end

return M
