-- Kernels in an export: PTX and signatures for each source, architecture, dtype and template instance.
local artifacts = require "kiln.cuda.artifact"
local list = require "kiln.util.list"
local parts = require "kiln.cuda.part"

local M = {}

-- Where a spec lists no dtypes, a template kernel is made for those of these that compile.
local USUAL_DTYPES = { "float32", "float64", "int32", "int64" }
local NOT_EXPORTED = "it is not in the export; list it in the option 'kernels' of kiln.export"
local STORED = { "code", "architecture", "nvrtc", "symbol", "kernels", "variables", "constants", "outline" }

---One CUDA source.
---@class kiln.ship.Program
---@field dtypes string[]?
---@field dtype string? the first to be used
---@field images table<string, kiln.cuda.Artifact[]> by dtype, a space and instance; one for each architecture

---@param request kiln.cuda.Request
---@return string
local function image_key(request)
  return (request.dtype or "") .. " " .. (request.expression or "")
end

---@param unit kiln.cuda.Unit
---@param architecture string?
---@return kiln.cuda.Unit
local function for_architecture(unit, architecture)
  local copy = list.copy(unit)
  copy.flags = list.copy(unit.flags)
  copy.flags.architectures = { architecture }
  return copy
end

---Settings for a program that compiles what it is asked for, for every architecture, and keeps it.
---@param unit kiln.cuda.Unit
---@param architectures string[]?
---@param stored kiln.ship.Program
---@return table
local function recorder(unit, architectures, stored)
  local wanted = architectures or unit.flags.architectures
  local function provide(request)
    local images = {}
    for index = 1, math.max(1, #wanted) do
      local artifact, reason = artifacts.fetch(for_architecture(unit, wanted[index]), request)
      if not artifact then error(("%s: %s"):format(unit.name, reason), 0) end
      images[index] = {}
      for _, field in ipairs(STORED) do images[index][field] = artifact[field] end
    end
    stored.images[image_key(request)] = images
    return images[1], "compiled"
  end
  return { name = unit.name, dtypes = stored.dtypes, dtype = stored.dtype, provide = provide }
end

---Compiles what a call by this spelling would, for each dtype.
---@param part kiln.cuda.Part
---@param text string such as "scale" or "reduce<float, 256>"
---@param dtypes string[]
---@return boolean found
---@return any problem
local function instantiate(part, text, dtypes)
  local name, arguments = text:match("^([^<]-)%s*<%s*(.-)%s*>$")
  local spelling, found, problem = { text = text, name = name or text, arguments = arguments }, false, nil
  for _, dtype in ipairs(part.kernels[spelling.name] and dtypes or {}) do
    local ok, reason = pcall(require("kiln.cuda.choose").entry, part.kernels[spelling.name], spelling, {}, dtype)
    found, problem = found or ok, not ok and reason or problem
  end
  return found, problem
end

---Template instances that the module can be seen to need: for its dtypes, spelled in its code, or already used.
---@param node kiln.ship.Node
---@param part kiln.cuda.Part
---@param texts string[] its C and its Lua
local function add_instances(node, part, texts)
  local spellings, running = {}, node.record and node.record:part("CUDA")
  for index, program in ipairs(part.programs) do
    for _, written in ipairs(program.base.artifact.outline.kernels) do
      if written.template then spellings[written.name] = true end
    end
    local loaded = running and running.programs[index]
    for _, image in pairs(loaded and loaded.images or {}) do
      program:image(image.request.dtype, image.request.expression)
    end
  end
  for _, text in ipairs(texts) do
    for spelled in text:gmatch("[\"']([%w_:]+<[^\"'\n]*>)[\"']") do spellings[spelled] = true end
  end
  for _, spelled in ipairs(list.keys(spellings)) do instantiate(part, spelled, node.plan.dtypes or USUAL_DTYPES) end
end

---@param node kiln.ship.Node
---@param options table the export's
---@param texts string[] the module's C and Lua
---@param named table<string, true> gets those of `options.kernels` that this module has
---@return string data
function M.store(node, options, texts, named)
  local programs, settings = {}, {}
  for index, unit in ipairs(node.units) do
    programs[index] = { dtypes = unit.dtypes, dtype = artifacts.first_dtype(unit), images = {} }
    settings[index] = recorder(unit, options.cuda_archs, programs[index])
  end
  local part = assert(parts.assemble(settings))
  for _, program in ipairs(part.programs) do
    for _, dtype in ipairs(program.dtypes or {}) do program:image(dtype) end
  end
  add_instances(node, part, texts)
  for _, spelled in ipairs(options.kernels or {}) do
    local found, problem = instantiate(part, spelled, node.plan.dtypes or USUAL_DTYPES)
    if problem and not found then error(problem, 0) end
    named[spelled] = named[spelled] or found or nil
  end
  return require("kiln.ship.format").encode(programs)
end

---The newest PTX that the device can run.
---@param images kiln.cuda.Artifact[]
---@param device integer?
---@return kiln.cuda.Artifact?
---@return string? reason
local function best_image(images, device)
  local best, best_number, all = nil, 0, {}
  for index, image in ipairs(images) do
    local number = tonumber(image.architecture:match("%d+"), 10)
    local fits = not device or require("kiln.cuda.flags").runs_on(image.architecture, device)
    if fits and number > best_number then best, best_number = image, number end
    all[index] = "sm_" .. image.architecture
  end
  if best then return best end
  return nil, ("it was exported for %s, and the device is sm_%d"):format(table.concat(all, ", "), device)
end

---@param name string the module's
---@param data string from `store`
---@param units kiln.cuda.Unit[]? its sources, for what the export lacks
---@return kiln.cuda.Part?
---@return string? reason
function M.open(name, data, units)
  local device, settings = parts.device_architecture(), {}
  for index, stored in ipairs(require("kiln.core.serial").decode(data)) do
    local function provide(request)
      local images = not (request.cubin or request.type) and stored.images[image_key(request)]
      local image, reason
      if images then image, reason = best_image(images, device) end
      if image then return image, "prebuilt" end
      if units then return artifacts.fetch(units[index], request) end
      return nil, reason or request.cubin and "the export holds only PTX" or NOT_EXPORTED
    end
    settings[index] = { name = name, device = device, dtypes = stored.dtypes, dtype = stored.dtype, provide = provide }
  end
  local part, reason = parts.assemble(settings)
  if part then part.units = units end
  return part, reason
end

return M
