-- The host code of a module's CUDA sources, as a kiln.Part. It is C++, so a C part does the work.
--
-- If the module's own C or C++ needs it, it joins those sources and this part has nothing left to do. Otherwise nothing
-- is built, and no compiler is needed, until a script wants one of its names.
local M = {}

local C_PART, SOURCES, NEEDS = "kiln.c.part", "kiln.launchers.sources", "kiln.launchers.needs"
local RUNTIME = "kiln.launchers.runtime"
local NO_THRUST = "\nnote: host code can call Thrust's algorithms for the device only if nvcc builds it; use "
  .. "`nvcc -c -Xcompiler -fPIC`, and list the object in `objects`"

---@class kiln.Plan
---@field launchers { is_hidden: (fun(name: string): boolean), prepare: fun(linkage: kiln.Linkage) }? set if its C++
---has host halves. The first says whether a name is the device's, and the second sees each linkage before it is used
---@field is_program boolean? the command will run its `main`

---@class kiln.launchers.Part: kiln.Part
---@field code kiln.CPart? once it is built by itself
---@field is_joined boolean? it is built with the module's C
---@field dependencies kiln.Dependency[]
---@field open (fun(self: kiln.launchers.Part): kiln.CPart)? takes the code from an export
---@field device_names table<string, true>?
---@field passed_over table<string, true> names that `get` has found not to be registered
---@field job kiln.Job? that builds it beside NVRTC
---@field is_building boolean?
local Part = { language = "CUDA host code", key = "" } -- the CUDA part's key covers its sources
Part.__index = Part

---@return kiln.cuda.Part
function Part:device()
  return self.record:part("CUDA")
end

---@param spelled string
---@return string name without template arguments or parameters
local function plain_name(spelled)
  return spelled:match("^%s*([^<(]-)%s*%f[<(\0]") or spelled
end

---@param spelled string
---@return boolean
function Part:is_devices(spelled)
  self.device_names = self.device_names or self:device():own_names()
  return self.device_names[plain_name(spelled)] or false
end

---Has the C part that is made from a plan launch the module's kernels, and leave their names to them.
---@param plan kiln.Plan
---@param halves kiln.launchers.Half[]
function Part:connect(plan, halves)
  local device = self:device()
  plan.launchers = {
    is_hidden = function(name) return self:is_devices(name) end,
    prepare = function(linkage) require(RUNTIME).of(linkage):add(device, halves) end,
  }
end

---A view of the module for a C part that holds the host halves alone. It can call the module's own C.
---@param plan kiln.Plan
---@return kiln.Record
function Part:view(plan)
  local imports = { self.record:part("C") }
  table.move(self.record.imports, 1, #self.record.imports, #imports + 1, imports)
  return setmetatable({ plan = plan, imports = imports }, { __index = function(_, key) return self.record[key] end })
end

---@param deferral kiln.Deferral?
---@param older kiln.CPart?
---@return kiln.CPart
function Part:build(deferral, older)
  local device = self:device()
  local plan, dependencies =
    require(SOURCES).own_plan(self.record.plan, assert(device.units), device.programs[1].device, deferral)
  local code = require(C_PART).read(self:view(plan))
  self:connect(plan, require(SOURCES).halves(plan, device.units))
  code:compile(deferral, older)
  self.dependencies = dependencies
  return code
end

---@param deferral kiln.Deferral?
function Part:join(deferral)
  local record, device = self.record, self:device()
  self.dependencies = require(SOURCES).add_to(record.plan, device.units, device.programs[1].device, deferral)
  local code = require(C_PART).read(record)
  for index, part in ipairs(record.parts) do
    if part.language == code.language then record.parts[index] = code end
  end
  self:connect(record.plan, require(SOURCES).halves(record.plan, device.units))
  self.is_joined = true
end

---@param older kiln.launchers.Part?
function Part:compile(deferral, older)
  local own_c, device = self.record:part("C"), self:device()
  if own_c and (older and older.is_joined
    or require(NEEDS).is_needed(self.record.plan, own_c.request.snapshot, device.units, device:outlines())) then
    self:join(deferral)
  end
  if not (older and older.code) then return true end
  own_c = self.record:part("C") -- the halves may call it, so it is compiled first
  if own_c then own_c:compile(deferral, older.record:part("C")) end
  self.code = self:build(deferral, older.code)
  return true
end

---An export's CUDA may turn out to have no device only now.
---@return boolean
function Part:can_build()
  if self.is_joined or self.is_building or not (self:device() and self:device().programs) then return false end
  return (self.open or self:device().units) ~= nil
end

---Whether the sources seem to have host code of this name.
---@param spelled string
---@return boolean
function Part:may_have(spelled)
  if not self:can_build() or self:is_devices(spelled) then return false end
  for _, outline in ipairs(self:device():outlines()) do
    if (outline.host_names or {})[plain_name(spelled):match("[^:]*$")] then return true end
  end
  return self:registers_names()
end

---@return boolean
function Part:registers_names()
  return require(NEEDS).registers_names(self:device().units or {})
end

---An export has no sources to search for the name.
---@param name string
---@return boolean
function Part:may_register(name)
  local units = self:device().units
  if units then return require(NEEDS).may_register(units, name) end
  return self:registers_names()
end

---@param name string
---@return kiln.CPart? code that may have the name, which is built if need be
function Part:code_for(name)
  if self.code or not self:may_have(name) then return self.code end
  return self:first_build()
end

---@return kiln.CPart
function Part:first_build()
  self.is_building = true
  local ok, result = pcall(self.open or self.build, self)
  self.is_building = nil
  if not ok and tostring(result):find("unimplemented for this system", 1, true) then result = result .. NO_THRUST end
  if not ok then error(result, 0) end
  self.code = result
  return result
end

---A name that a source registers, as with m.def, comes before a kernel's. Any other is left to `derive`.
function Part:get(name)
  if self.passed_over[name] or not self:can_build() then return nil end
  local code = self:may_register(name) and self:is_devices(name) and (self.code or self:first_build())
  if code and code:registers(name) then return code:get(name) end
  self.passed_over[name] = true
  return nil
end

function Part:derive(name)
  local code = self:code_for(name)
  if not code then return nil end
  local value, is_fixed = code:get(name)
  local meaning = is_fixed == nil and self:may_have(name) and code:derive(name)
  if meaning then return meaning end
  if is_fixed then return { value = value } end
  return is_fixed == false and { read = function() return (self.code:get(name)) end } or nil
end

function Part:set(name, value)
  local code = self:code_for(name)
  return code and code:set(name, value)
end

function Part:explain(name)
  return self.code and not self:is_devices(name) and self.code:explain(name) or nil
end

function Part:pointer(name)
  local code = self:code_for(name)
  return code and code:pointer(name)
end

---An importer asks for every name that it lacks, so only one that is surely here starts a build.
function Part:address(name)
  for _, outline in ipairs(not self.code and self:can_build() and self:device():outlines() or {}) do
    local plain = require("kiln.cuda.symbols").name(name) or name
    if (outline.linkable or {})[plain:match("[^:]*$")] then self:code_for(plain) end
  end
  return self.code and self.code.plain and self.code.plain:address(name)
end

function Part:inputs()
  local _, found = {}, {}
  if self.code then _, found = self.code:inputs() end
  return {}, table.move(self.dependencies, 1, #self.dependencies, #found + 1, found), {}
end

function Part:optimize(reset)
  if not self.code then return true end
  return self.code:optimize(reset)
end

---@param older kiln.launchers.Part
function Part:take_over(older, moves)
  if older.code then self.code:take_over(older.code, moves) end
end

-- Its names are bound on demand, and its types are the device's.
function Part.names() return {} end
local function nothing() end
Part.type, Part.describe, Part.why_slow, Part.launch = nothing, nothing, nothing, nothing

---@param method string
---@return function that passes the call on to the code, if that is built
local function forward(method)
  return function(self, ...) return self.code ~= nil and self.code[method](self.code, ...) end
end

Part.await_builds, Part.cancel_builds = forward "await_builds", forward "cancel_builds"
Part.add_code, Part.keep_code, Part.keep_reachable = forward "add_code", forward "keep_code", forward "keep_reachable"
Part.takes_callbacks, Part.may_have_lent_addresses = forward "takes_callbacks", forward "may_have_lent_addresses"

---@param units kiln.cuda.Unit[]
---@return boolean
local function has_launch(units)
  for _, unit in ipairs(units) do
    for _, text in pairs(unit.snapshot.files) do
      if text:find("<<<", 1, true) then return true end
    end
  end
  return false
end

---@param record kiln.Record
---@return kiln.launchers.Part? part nil if the module does without its CUDA
function M.read(record)
  local device, plan = record:part("CUDA"), record.plan
  local part = device and setmetatable({ record = record, dependencies = {}, passed_over = {} }, Part)
  if part and (plan.c_sources[1] or plan.is_program) then
    function device.before_compiling()
      if has_launch(device.units) then part.job = require("kiln.launchers.head_start").begin(record, device) end
    end
  end
  return part
end

return M
