-- A module's CUDA: its kernels, variables and constants by name. See kiln.Part in kiln.load.module.
local artifacts = require "kiln.cuda.artifact"
local cuda = require "kiln.core.cuda"
local kernels = require "kiln.core.kernel"
local list = require "kiln.util.list"
local nvrtc = require "kiln.build.cuda_toolkit"
local programs = require "kiln.cuda.program"

local M = {}

---@class kiln.cuda.Part: kiln.Part
---@field programs kiln.cuda.Program[]
---@field units kiln.cuda.Unit[]? what they were compiled from
---@field is_compiled boolean until then the next three are empty
---@field kernels table<string, kiln.cuda.Program[]> the programs that have each kernel
---@field variables table<string, kiln.cuda.Program>
---@field constants table<string, number>
---@field unsigned table<string, true> those that are negative only in Lua
---@field ambiguous table<string, true> variables that several sources have, and constants on which they differ
---@field handles table<string, { call: function, handle: any }> the functions given out, by spelling
---@field adopted table<any, string> the spellings of handles that older parts gave out
---@field launched table<string, any> the entries that C has launched
---@field obtain kiln.cuda.Obtain? set while a reload compiles it
---@field before_compiling function? may start other work, to run beside NVRTC
local Part = { language = "CUDA" }
Part.__index = Part

---Whether kernels can run. It starts the driver, but creates no context.
---@return true?
---@return string? reason
function M.usable()
  local count, reason = cuda.start()
  return count and true, reason
end

---The compute capability to compile for, or nil with no device: the lowest of the devices', unless NVRTC has dropped it
---and there is another.
---@return integer?
function M.device_architecture()
  local all = {}
  for device = 1, cuda.start() or 0 do all[device] = cuda.architecture(device - 1) end
  table.sort(all)
  if all[1] and not nvrtc.fitted then nvrtc.fit({ device = all[1], driver = cuda.driver_version() }) end
  for _, architecture in ipairs(all) do
    if not nvrtc.has_dropped(architecture) then return architecture end
  end
  return all[#all]
end

---A name that two sources give different meanings has none.
local function add_unique(part, names, name, meaning)
  if names[name] and names[name] ~= meaning then part.ambiguous[name] = true end
  names[name] = not part.ambiguous[name] and meaning or nil
end

---The constants in Kiln's version of a framework's headers are not the module's.
local function is_frameworks(name)
  return name:find("^c10::k%u") or name:find("^torch::k%u") or name:find("^[%l:]+::[%u_]*CUDA_NUM_THREADS$")
end

local function add_names(part, program)
  local artifact = program.base.artifact
  local function add_kernel(name)
    part.kernels[name] = part.kernels[name] or {}
    if part.kernels[name][#part.kernels[name]] ~= program then table.insert(part.kernels[name], program) end
  end
  for _, kernel in ipairs(artifact.kernels) do add_kernel(kernel.name:match("^[^<]*")) end
  for _, written in ipairs(artifact.outline.kernels) do
    if written.template and written.is_defined then add_kernel(written.name) end
  end
  for _, variable in ipairs(artifact.variables) do
    -- An extern declaration that this source never uses leaves the name to the source that defines it.
    local is_unused_extern = (artifact.outline.externs or {})[variable.name] == false and #part.programs > 1
    if variable.name and not is_unused_extern and not is_frameworks(variable.name) then
      add_unique(part, part.variables, variable.name, program)
    end
  end
  for name, value in pairs(artifact.constants) do
    if not is_frameworks(name) then add_unique(part, part.constants, name, value) end
    part.unsigned[name] = artifact.unsigned and artifact.unsigned[name]
  end
end

local EXTERN = "%s: '%s' is declared extern in one CUDA source and defined in another. Each source is compiled alone, "
  .. "so they would be two variables; #include the sources in one file, and list only that"

---@param part kiln.cuda.Part
local function check_externs(part)
  for _, program in ipairs(part.programs) do
    for name, is_used in pairs(program.base.artifact.outline.externs or {}) do
      if is_used and part.ambiguous[name] then error(EXTERN:format(program.name, name), 0) end
    end
  end
end

---@param settings table[] for kiln.cuda.program's `new`
---@return kiln.cuda.Part
local function new_part(settings)
  local part = { programs = {}, kernels = {}, variables = {}, constants = {}, handles = {}, launched = {} }
  part.unsigned = {}
  part.is_compiled, part.ambiguous, part.adopted = false, {}, setmetatable({}, { __mode = "k" })
  for index, setting in ipairs(settings) do part.programs[index] = programs.new(setting) end
  return setmetatable(part, Part)
end

---@param part kiln.cuda.Part
---@param older kiln.cuda.Part
local function inherit_variables(part, older)
  local by_path = {}
  for index, unit in ipairs(older.units or {}) do by_path[unit.path] = older.programs[index] end
  for index, unit in ipairs(part.units or {}) do
    if by_path[unit.path] then part.programs[index]:inherit(by_path[unit.path]) end
  end
end

---@return kiln.cuda.Part? self
---@return string? reason why a provider has no artifact
function Part:compile_programs()
  for _, program in ipairs(self.programs) do
    local base, reason = program:compile()
    if not base then return nil, reason end
  end
  for _, program in ipairs(self.programs) do add_names(self, program) end
  check_externs(self)
  self.is_compiled = true
  return self
end

function Part:require_compiled()
  if self.is_compiled then return end
  local ok, reason = self:compile_programs()
  if not ok then error(("%s: %s"):format(self.programs[1].name, reason), 0) end
end

---Makes a part from whatever the settings provide, and compiles it at once.
---@param settings table[] for kiln.cuda.program's `new`; a provider may read an export
---@return kiln.cuda.Part?
---@return string? reason why a provider has no artifact
function M.assemble(settings)
  return new_part(settings):compile_programs()
end

local function log_omissions(plan, artifact)
  local left_out = list.keys(artifact.outline.left_out)
  if left_out[1] then plan.log("host code, built when it is first wanted: %s", table.concat(left_out, ", ")) end
  if artifact.absent_headers[1] then
    plan.log("headers treated as empty: %s", table.concat(artifact.absent_headers, ", "))
  end
end

---A way to get the part's artifacts that calls `before_compiling` when the cache first lacks one.
---@param part kiln.cuda.Part
---@return kiln.cuda.Obtain
local function announcing(part)
  return function(key, fetch)
    local listener = not require("kiln.core.file").stat(part.record.plan.cache:path(key)) and part.before_compiling
    if listener then
      part.before_compiling = nil
      local ok, problem = pcall(listener)
      if not ok then require("kiln.build.task").pass_on_interrupt(problem) end
    end
    return fetch()
  end
end

---Raises unless `with_cuda` is "auto" and the trouble is that no NVRTC can compile for the device.
---@param older kiln.cuda.Part?
function Part:compile(deferral, older)
  local plan = self.record.plan
  self.obtain = deferral and require("kiln.cuda.worker").without_waiting(deferral, self, older)
  if self.before_compiling and not older then self.obtain = announcing(self) end
  local ok, result, reason = pcall(self.compile_programs, self)
  self.obtain = nil
  if not ok then
    reason = type(result) == "string" and require("kiln.cuda.compile").obstacle(self.programs[1].device) or nil
    if not reason then error(result, 0) end
  end
  if reason and plan.with_cuda == "auto" then return nil, reason end
  if reason then error(("%s: %s"):format(plan.name, reason), 0) end
  for _, program in ipairs(plan.verbose and self.programs or {}) do log_omissions(plan, program.base.artifact) end
  return true
end

---Whether compiling can wait for the first use, since nothing but an error in the sources could make it fail.
---@return boolean
function Part:can_compile_later()
  local device = self.programs[1].device
  if self.record.plan.with_cuda ~= "auto" or not device then return false end
  return nvrtc.locate() ~= nil and not nvrtc.has_dropped(device)
end

---Decides whether the module has CUDA. If so, every source of it sees WITH_CUDA.
---@param record kiln.Record
---@param units kiln.cuda.Unit[]? if they have been read already
---@return kiln.cuda.Part?
---@return string? reason why its sources are left out
function M.read(record, units)
  local plan = record.plan
  if not plan.with_cuda then return nil, "with_cuda is false" end
  if plan.with_cuda == "auto" then
    local usable, reason = M.usable()
    if not usable then return nil, reason end
  end
  local device = plan.cuda_sources[1] and M.device_architecture() -- first, since it decides which NVRTC is used
  plan.definitions = list.append(nvrtc.definitions(), plan.own_definitions)
  if not plan.cuda_sources[1] then return nil end
  units = units or artifacts.units(plan)
  local settings, digests = {}, {}
  local part ---@type kiln.cuda.Part
  for index, unit in ipairs(units) do
    digests[index] = artifacts.digest(unit)
    settings[index] = {
      name = plan.name, device = device, dtypes = unit.dtypes, dtype = artifacts.first_dtype(unit),
      provide = function(request) return artifacts.fetch(unit, request, part.obtain) end,
    }
  end
  part = new_part(settings)
  part.record, part.units, part.key = record, units, table.concat(digests)
  return part
end

function Part:inputs()
  local snapshots = {}
  for index, unit in ipairs(self.units or {}) do snapshots[index] = unit.snapshot end
  return snapshots, {}, {}
end

-- Kernels have one tier, and no address on the host.
local function nothing() end
local function never() return false end
Part.await_builds, Part.cancel_builds, Part.why_slow = nothing, nothing, nothing
Part.address, Part.pointer, Part.add_code, Part.keep_code = nothing, nothing, nothing, nothing
Part.keep_reachable = nothing
Part.takes_callbacks, Part.may_have_lent_addresses = never, never

function Part.optimize()
  return true
end

---@param text string
---@return kiln.cuda.Spelling
local function read_spelling(text)
  local head, parameters = text:match("^(.-)%s*(%b())%s*$")
  local name, arguments = (head or text):match("^([^<]-)%s*<%s*(.-)%s*>%s*$")
  parameters = parameters and parameters:sub(2, -2)
  return { text = text, name = name or head or text, arguments = arguments, parameters = parameters }
end

---The only kernel of that name, if nothing is left to choose.
local function plain_kernel(owners, spelling)
  if owners[2] or owners[1].dtypes or spelling.text ~= spelling.name then return nil end
  local artifact, found = owners[1].base.artifact, nil
  for _, written in ipairs(artifact.outline.kernels) do
    if written.template and written.name == spelling.name then return nil end
  end
  for _, kernel in ipairs(artifact.kernels) do
    if kernel.name == spelling.name then
      if found or kernel.problem then return nil end
      found = kernel
    end
  end
  return found
end

---What a spelling's handle points to: an entry, or a function that chooses one.
---@param spelling kiln.cuda.Spelling
---@return userdata|function|nil
function Part:target(spelling)
  local owners = self.kernels[spelling.name]
  if not owners then return nil end
  local kernel = plain_kernel(owners, spelling)
  if kernel then return owners[1]:entry(owners[1].base, kernel) end
  local choose = require "kiln.cuda.choose"
  if spelling.arguments and not owners[2] and not choose.takes_arguments(owners[1], spelling) then return nil end
  if choose.is_complete(owners, spelling) then return (choose.entry(owners, spelling, {})) end
  return function(...) return choose.entry(owners, spelling, table.pack(...)) end
end

---@param spelling kiln.cuda.Spelling
---@return kiln.cuda.Program? program that has this variable, and the dtype if one is spelled
function Part:variable_owner(spelling)
  local program = not spelling.parameters and self.variables[spelling.name] or nil
  if not program or not spelling.arguments then return program end
  local is_there = program:has_dtype(spelling.arguments) and program:find_variable(spelling.name, spelling.arguments)
  return is_there and program or nil
end

---The kernels, the variables, and the functions that only kernels can call.
---@return table<string, true>
function Part:own_names()
  local names = {}
  for _, outline in ipairs(self:outlines()) do
    for name in pairs(outline.device_functions) do
      names[name] = not (outline.host_names or {})[name:match("[^:]*$")] or nil
    end
  end
  for _, known in ipairs({ self.kernels, self.variables, self.ambiguous }) do
    for name in pairs(known) do names[name] = true end
  end
  return names
end

---@return kiln.cuda.Outline[] one for each source
function Part:outlines()
  self:require_compiled()
  local outlines = {}
  for index, program in ipairs(self.programs) do outlines[index] = program.base.artifact.outline end
  return outlines
end

function Part:names()
  self:require_compiled()
  return list.append(list.keys(self.kernels), list.keys(self.variables), list.keys(self.constants))
end

function Part:get(name)
  self:require_compiled()
  if self.handles[name] then return self.handles[name].call, true end
  local constant = self.constants[name]
  if constant then return constant, not (self.unsigned[name] and require("kiln.core.signs").note_unsigned(constant)) end
  local spelling = read_spelling(name)
  local owner = self:variable_owner(spelling)
  if owner then return owner:read(spelling.name, spelling.arguments), false end
  local target = self:target(spelling)
  if not target then return nil end
  local call, handle = kernels.handle(name)
  handle:point(target)
  self.handles[name] = { call = call, handle = handle }
  return call, true
end

function Part.derive() end

function Part:set(name, value)
  self:require_compiled()
  local spelling = read_spelling(name)
  local owner = self:variable_owner(spelling)
  if owner then owner:write(spelling.name, spelling.arguments, value) end
  return owner ~= nil
end

function Part:explain(name)
  self:require_compiled()
  local spelling = read_spelling(name)
  local suffix = "::" .. spelling.name
  if self.ambiguous[spelling.name] then
    return "several CUDA sources each have their own; rename one, or load them as separate modules"
  end
  if self.kernels[spelling.name] then
    return require("kiln.cuda.choose").describe_mismatch(self.kernels[spelling.name], spelling)
  end
  for _, other in ipairs(self:names()) do
    if other:sub(-#suffix) == suffix then return ('it is in a namespace; write m["%s"]'):format(other) end
  end
  for _, program in ipairs(self.programs) do
    local outline = program.base.artifact.outline
    for _, other in ipairs(list.keys(outline.left_out)) do
      if other:sub(-#suffix) == suffix then return ('it is in a namespace; write m["%s"]'):format(other) end
      if other == spelling.name then
        return ("'%s' (%s) is host code that cannot be reached from here"):format(other, outline.left_out[other])
      end
    end
    if outline.device_functions[spelling.name] then
      return ("'%s' is a __device__ function, which only kernels can call"):format(spelling.name)
    end
  end
  return nil
end

local VECTOR_NAMES = { "^u?char[1-4]$", "^u?short[1-4]$", "^u?int[1-4]$", "^u?longl?o?n?g?[1-4]$", "^float[1-4]$",
  "^double[1-4]$", "^dim3$", "^__half2?$", "^__nv_bfloat162?$" }

local function knows_type(program, text)
  for word in text:gmatch("[%w_]+") do
    if program.base.artifact.outline.types[word] then return true end
    for _, pattern in ipairs(VECTOR_NAMES) do
      if word:find(pattern) then return true end
    end
  end
  return false
end

---The compiler describes the type, as the parameter of a kernel made for the purpose.
function Part:type(text)
  self:require_compiled()
  if not text:find("^[%w_%s:<>,*%[%]]+$") then return nil end
  for _, program in ipairs(self.programs) do
    if program.types[text] == nil and knows_type(program, text) then
      local request = { device = program.device, dtype = program.dtype, type = text }
      local ok, artifact = pcall(program.provide, request)
      program.types[text] = false
      for _, kernel in ipairs(ok and artifact and artifact.kernels or {}) do
        if kernel.name == "kiln_type_probe" then program.types[text] = kernel.type.members[1].type.target end
      end
    end
    if program.types[text] then return program.types[text] end
  end
  return nil
end

---`ptx` joins that of every source and instance compiled so far.
function Part:describe(info)
  self:require_compiled()
  local texts, origin = {}, nil
  for _, program in ipairs(self.programs) do
    if origin ~= "compiled" then origin = program.base.origin end
    for _, key in ipairs(list.keys(program.images)) do texts[#texts + 1] = program.images[key].artifact.code end
  end
  info.ptx, info.origin = table.concat(texts, "\n"), info.origin or origin
  list.append(info.functions, list.keys(self.kernels))
end

---For kiln_launch.
---@param name string
---@param dtype string? the calling C variant's
---@param request lightuserdata
---@param device integer?
---@return true
function Part:launch(name, dtype, request, device)
  local key = dtype and name .. " " .. dtype or name
  if not self.launched[key] then
    self:require_compiled()
    local spelling = read_spelling(name)
    local owners = self.kernels[spelling.name]
    if not owners then
      local reason = self:explain(name)
      local hint = reason and ": " .. reason or require("kiln.util.suggest").hint(name, self.kernels)
      error(("kiln_launch: the module has no kernel '%s'%s"):format(name, hint), 0)
    end
    self.launched[key] = require("kiln.cuda.choose").entry(owners, spelling, {}, dtype)
  end
  self.launched[key]:launch(request, device)
  return true
end

---Makes the functions that an older part gave out run this part's code. One whose kernel is gone raises.
---@param older kiln.cuda.Part
---@param only string? one kernel's name, with all its instances
function Part:take_over_kernels(older, only)
  local held = list.copy(older.adopted)
  for name, given in pairs(older.handles) do held[given.handle] = name end
  for handle, name in pairs(held) do
    if only and name:match("^[%w_:]*") ~= only then held[handle] = nil end
  end
  for handle, name in pairs(held) do
    self.adopted[handle] = name
    handle:point(function(...)
      local target = self:target(read_spelling(name))
      if not target then error(("the kernel '%s' is no longer in its module"):format(name), 0) end
      handle:point(target)
      if type(target) == "function" then return target(...) end
      return target
    end)
  end
end

---Makes an image stand for a source's own, all of whose kernels and variables it has.
---@param program kiln.cuda.Program
---@param dtype string?
---@param image kiln.cuda.Image
function Part:replace_image(program, dtype, image)
  program.images[programs.image_key({ dtype = dtype })] = image
  if dtype == program.dtype then program.base = image end
  self.launched = {}
  self:take_over_kernels(self)
end

---@param older kiln.cuda.Part
function Part:take_over(older)
  if self.record.plan.keep_state ~= false then inherit_variables(self, older) end
  self:take_over_kernels(older)
end

return M
