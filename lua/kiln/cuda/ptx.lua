-- kiln.cuda.compile: PTX for a stated architecture, whatever devices there are.
local artifacts = require "kiln.cuda.artifact"
local list = require "kiln.util.list"
local suggest = require "kiln.util.suggest"

local M = {}

local CALLER = "kiln.cuda.compile"

---@param plan kiln.Plan
---@param options any
local function check_options(plan, options)
  if type(options) ~= "table" then error(("%s: expected options, got %s"):format(CALLER, type(options)), 0) end
  suggest.check_keys(CALLER, options, { arch = true, dtype = true, kernel = true })
  for key, value in pairs(options) do
    if type(value) ~= "string" then error(("%s: '%s' must be a string, got %s"):format(CALLER, key, type(value)), 0) end
  end
  if options.arch and not options.arch:find("^%l+_%d+%l?$") then
    error(("%s: '%s' is not an architecture such as sm_80"):format(CALLER, options.arch), 0)
  end
  if options.dtype and not list.contains(plan.dtypes or {}, options.dtype) then
    error(("%s: '%s' is not among the spec's dtypes"):format(CALLER, options.dtype), 0)
  end
  if not plan.cuda_sources[1] then error(("%s: %s has no CUDA source"):format(CALLER, plan.name), 0) end
end

local function fetch(unit, request)
  local artifact, reason = artifacts.fetch(unit, request)
  return artifact or error(("%s: %s"):format(unit.name, reason), 0)
end

local function has_kernel(artifact, name)
  for _, written in ipairs(artifact.outline.kernels) do
    if written.name == name and written.is_defined then return true end
  end
  return false
end

---@param plan kiln.Plan
---@param options kiln.CudaCompileOptions
---@return string ... the PTX of each source
function M.compile(plan, options)
  check_options(plan, options)
  local texts, is_found = {}, not options.kernel
  for index, unit in ipairs(artifacts.units(plan)) do
    if options.arch then unit.flags.architectures = { options.arch:match("_(.*)") } end
    local dtype = unit.dtypes and options.dtype or artifacts.first_dtype(unit)
    local artifact = fetch(unit, { dtype = dtype })
    if options.kernel and has_kernel(artifact, options.kernel:match("^[^<%s]*")) then
      artifact, is_found = fetch(unit, { dtype = dtype, expression = options.kernel }), true
    end
    texts[index] = artifact.code
  end
  if not is_found then error(("%s: %s has no kernel '%s'"):format(CALLER, plan.name, options.kernel), 0) end
  return table.unpack(texts)
end

return M
