-- CUDA in an export, as a kiln.ship.Language: PTX and signatures for each source, architecture, dtype and template
-- instance. A module that was exported without its kernels reads this file too, so it requires little at once.
local list = require "kiln.util.list"

local M = {}

-- Where a spec lists no dtypes, a template kernel is made for those of these that compile.
local USUAL_DTYPES = { "float32", "float64", "int32", "int64" }
local NOT_EXPORTED = "it is not in the export; list it in the option 'kernels' of kiln.export"
local ARTIFACTS, PARTS, TOOLKIT = "kiln.cuda.artifact", "kiln.cuda.part", "kiln.build.cuda_toolkit"
local STORED = { "code", "architecture", "nvrtc", "symbol", "kernels", "variables", "constants", "unsigned",
  "outline" }

---@class kiln.ship.Node
---@field cuda kiln.ship.Cuda? absent for a static library

---@class kiln.ship.Cuda
---@field is_included boolean whether CUDA is part of the export
---@field reason string? why its sources are not
---@field units kiln.cuda.Unit[]
---@field loaded kiln.cuda.Part?
---@field extend fun(part: kiln.cuda.Part)? compiles more into the export

---One CUDA source.
---@class kiln.ship.Program
---@field dtypes string[]?
---@field dtype string? the first to be used
---@field images table<string, kiln.cuda.Artifact[]> by dtype, a space and instance; one for each architecture

---Kernels are exported wherever they can be compiled, with or without a device.
---@param plan kiln.Plan
---@param is_compiled boolean the loaded module has them
---@return boolean
---@return string? reason
local function should_include(plan, is_compiled)
  if plan.with_cuda == true or is_compiled then return true end
  if not plan.cuda_sources[1] then return false end
  if not plan.with_cuda then return false, "with_cuda was false when it was exported" end
  if require(TOOLKIT).locate() then return true end
  return false, "NVRTC was not found when it was exported"
end

---@param node kiln.ship.Node
---@param loaded kiln.cuda.Part?
function M.gather(node, loaded)
  local plan, units = assert(node.plan), loaded and loaded.units
  local is_included, reason = should_include(plan, units ~= nil)
  if is_included then node.definitions = list.append(require(TOOLKIT).definitions(), node.definitions) end
  if plan.cuda_sources[1] and not units then
    local defined = list.copy(plan)
    defined.definitions = node.definitions
    units = require(ARTIFACTS).units(defined)
  end
  node.cuda = { is_included = is_included, reason = reason, units = units or {}, loaded = loaded }
  for _, unit in ipairs(node.cuda.units) do table.insert(node.snapshots, unit.snapshot) end
  if units and plan.with_cuda then
    node.wasm_obstacle = "it has CUDA sources; set with_cuda = false to leave them out"
  end
end

---@param request kiln.cuda.Request
---@return string
local function image_key(request)
  return require("kiln.cuda.program").image_key(request)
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
      local artifact, reason = require(ARTIFACTS).fetch(for_architecture(unit, wanted[index]), request)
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
    if ok then found = true else problem = reason end
  end
  return found, problem
end

---Template instances that the module can be seen to need: for its dtypes, spelled in its code, or already used.
---@param node kiln.ship.Node
---@param part kiln.cuda.Part
local function add_instances(node, part)
  local spellings, running = {}, node.cuda.loaded
  for index, program in ipairs(part.programs) do
    for _, written in ipairs(program.base.artifact.outline.kernels) do
      if written.template then spellings[written.name] = true end
    end
    local loaded = running and running.programs[index]
    for _, image in pairs(loaded and loaded.images or {}) do
      if not image.request.host then program:image(image.request.dtype, image.request.expression) end
    end
  end
  for _, text in ipairs(list.append({}, node.native_texts, node.lua_texts)) do
    for spelled in text:gmatch("[\"']([%w_:]+<[^\"'\n]*>)[\"']") do spellings[spelled] = true end
  end
  for _, spelled in ipairs(list.keys(spellings)) do instantiate(part, spelled, node.plan.dtypes or USUAL_DTYPES) end
end

---@param node kiln.ship.Node
---@param options table the export's
---@param named table<string, true> gets those of `options.kernels` that this module has
---@return string data
local function compile(node, options, named)
  local programs, settings = {}, {}
  for index, unit in ipairs(node.cuda.units) do
    programs[index] = { dtypes = unit.dtypes, dtype = require(ARTIFACTS).first_dtype(unit), images = {} }
    settings[index] = recorder(unit, options.cuda_archs, programs[index])
  end
  local part = assert(require(PARTS).assemble(settings))
  for _, program in ipairs(part.programs) do
    for _, dtype in ipairs(program.dtypes or {}) do program:image(dtype) end
  end
  add_instances(node, part)
  for _, spelled in ipairs(options.kernels or {}) do
    local found, problem = instantiate(part, spelled, node.plan.dtypes or USUAL_DTYPES)
    if problem and not found then error(problem, 0) end
    if found then named[spelled] = true end
  end
  if node.cuda.extend then node.cuda.extend(part) end
  return require("kiln.ship.format").encode(programs)
end

---@param node kiln.ship.Node
---@return boolean
local function asks_about_cuda(node)
  for _, text in ipairs(node.native_texts) do
    if text:find("WITH_CUDA", 1, true) or text:find("KILN_CUDA_VERSION", 1, true) then return true end
  end
  return false
end

---@param bundle kiln.ship.Bundle
---@param modules kiln.ship.Module[]
function M.store(bundle, modules)
  local named = {}
  for index, node in ipairs(bundle.nodes) do
    local stored, cuda, plan = modules[index], node.cuda, node.plan
    if cuda and plan then
      stored.without_cuda, stored.needs_cuda = cuda.reason, plan.with_cuda == true or nil
      if asks_about_cuda(node) then stored.cuda_macro = cuda.is_included end
      if cuda.is_included and cuda.units[1] then
        stored.cuda_data = compile(node, bundle.options, named)
      elseif cuda.reason and plan.with_cuda then
        require("kiln.core.system").log(node.name .. ": exported without its kernels, because NVRTC was not found")
      end
    end
  end
  for _, spelled in ipairs(bundle.options.kernels or {}) do
    if not named[spelled] then
      error(("%s: there is no kernel '%s' to export"):format(bundle.workspace.name, spelled), 0)
    end
  end
end

---Whether a load of the builder on this machine would define WITH_CUDA.
---@param stored kiln.ship.Module
---@param builder kiln.Builder
---@return boolean
local function would_have_cuda(stored, builder)
  if builder.with_cuda ~= "auto" then return builder.with_cuda == true end
  local has_sources = stored.cuda_data or stored.without_cuda
  if not (has_sources and require(PARTS).usable()) then return false end
  return (stored.cuda_data or require(TOOLKIT).locate()) ~= nil
end

---@param stored kiln.ship.Module
---@param builder kiln.Builder
---@return string? difference
function M.compare(stored, builder)
  if stored.cuda_macro == nil or stored.cuda_macro == would_have_cuda(stored, builder) then return nil end
  return ("its C was built %s WITH_CUDA"):format(stored.cuda_macro and "with" or "without")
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
---@param data string from `compile`
---@param units kiln.cuda.Unit[]? its sources, for what the export lacks
---@return kiln.cuda.Part?
---@return string? reason
local function assemble(name, data, units)
  local device, settings = require(PARTS).device_architecture(), {}
  for index, stored in ipairs(require("kiln.core.serial").decode(data)) do
    local function provide(request)
      local images = not (request.cubin or request.type) and stored.images[image_key(request)]
      local image, reason
      if images then image, reason = best_image(images, device) end
      if image then return image, "prebuilt" end
      if units then return require(ARTIFACTS).fetch(units[index], request) end
      if request.cubin then return nil, "the export holds only PTX" end
      return nil, reason or NOT_EXPORTED
    end
    settings[index] = { name = name, device = device, dtypes = stored.dtypes, dtype = stored.dtype, provide = provide }
  end
  local part, reason = require(PARTS).assemble(settings)
  if part then part.units = units end
  return part, reason
end

---For a module that stands in for a builder. The sources serve for the kernels that the export lacks, or for all if it
---was made without CUDA.
---@param record kiln.Record
---@param stored kiln.ship.Module
---@param may_compile boolean
---@param units kiln.cuda.Unit[]? if they have been read already
---@return kiln.Part?
---@return string? reason why there are none
local function open_for_builder(record, stored, may_compile, units)
  local plan = record.plan
  if not plan.with_cuda then return nil, "with_cuda is false" end
  if plan.with_cuda == "auto" then
    local usable, reason = require(PARTS).usable()
    if not usable then return nil, reason end
  end
  local from_sources = may_compile and require(PARTS).read(record, units) or nil
  if stored.cuda_data then return assemble(plan.name, stored.cuda_data, from_sources and from_sources.units) end
  if not from_sources then return nil, stored.without_cuda end
  if from_sources:can_compile_later() then return from_sources end
  local ok, reason = from_sources:compile()
  return ok and from_sources, reason
end

---@param record kiln.Record
---@param stored kiln.ship.Module
---@param may_compile boolean
---@return kiln.Part?
---@return string? reason
function M.open(record, stored, _, may_compile)
  if record.plan.builder and (stored.cuda_data or stored.without_cuda) then
    if record.plan.with_cuda == "auto" and require("kiln.core.cuda").awaits_start() then
      local units = may_compile and require(ARTIFACTS).units(record.plan) or nil -- as they are now, beside the C
      local function open() return open_for_builder(record, stored, may_compile, units) end
      local deferred = require "kiln.cuda.deferred"
      return deferred.new(record, open), nil
    end
    local part, reason = open_for_builder(record, stored, may_compile)
    if reason and record.plan.with_cuda == true then error(("%s: %s"):format(record.plan.name, reason), 0) end
    return part, reason
  end
  if not stored.cuda_data then return nil, stored.without_cuda end
  if not stored.needs_cuda then
    local usable, reason = require(PARTS).usable()
    if not usable then return nil, reason end
  end
  return assemble(stored.name, stored.cuda_data)
end

return M
