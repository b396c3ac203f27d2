-- Artifacts on devices. A program is one translation unit at run time: an image for each dtype and each template
-- instance, compiled when first wanted and loaded on a device when first launched there.
--
-- Every image is a module with its own copy of the unit's variables, but a script must see one of each. So on a
-- device only one image is active, and a variable's value moves to the image that needs it next.
local cuda = require "kiln.core.cuda"
local kernels = require "kiln.core.kernel"
local nvrtc = require "kiln.build.cuda_toolkit"

local M = {}

---@class kiln.cuda.Image
---@field artifact kiln.cuda.Artifact
---@field request kiln.cuda.Request
---@field origin string
---@field has_state boolean? some variable of its can change
---@field modules table<integer, kiln.cuda.Module> by device
---@field entries table<kiln.cuda.Kernel, any> from kiln.core.kernel

---An image on a device.
---@class kiln.cuda.Module
---@field handle userdata
---@field cubin string? what was loaded, if not the image's PTX

---Where a variable's newest value is.
---@class kiln.cuda.Home
---@field module kiln.cuda.Module
---@field symbol string
---@field variable kiln.cuda.Variable
---@field is_inherited boolean? the module is from before a reload
---@field initial string? the bytes of a variable that cannot move, because it points into its own image

---What a script got by reading an array or a struct. Changing it, as `m.weights[0] = 1` does, misses the device.
---@class kiln.cuda.Copy
---@field value any
---@field fingerprint integer? of the value as it was read
---@field follows_change boolean? an earlier copy was changed

---Gives the artifact for a request, or nil and the reason.
---@alias kiln.cuda.Provider fun(request: kiln.cuda.Request): kiln.cuda.Artifact?, string

---@class kiln.cuda.Program
---@field name string the module's
---@field provide kiln.cuda.Provider
---@field device integer? the compute capability that it is compiled for
---@field dtypes string[]?
---@field dtype string? the first
---@field base kiln.cuda.Image for that dtype, with no instance added; `compile` sets it
---@field images table<string, kiln.cuda.Image>
---@field active table<integer, kiln.cuda.Image> by device
---@field homes table<string, kiln.cuda.Home> of the newest value, by device and variable
---@field types table<string, kiln.Type|false> those asked for by name
---@field pinned table<string, any> what was assigned, since it may own memory that a variable now points to
---@field heirlooms table<kiln.cuda.Module, true>? modules from before a reload that kept pointers may lead into
---@field copies table<string, kiln.cuda.Copy> by name, of the arrays and structs that were read since the last launch
---@field watchers fun(left: kiln.cuda.Image?)[] each has a host half look its kernels and variables up again. It is
---told of any image that the variables are about to leave, and may refuse that
local Program = {}
Program.__index = Program

---@param request kiln.cuda.Request
---@return string
function M.image_key(request)
  return ("%s %s%s"):format(request.dtype or "", request.expression or "", request.host and "\n" .. request.host or "")
end

---@param dtype string?
---@param expression string?
---@param host ("bare"|"described")?
---@return kiln.cuda.Image?
---@return string? reason
function Program:find_image(dtype, expression, host)
  local request = { device = self.device, dtype = dtype, expression = expression, host = host }
  local key = M.image_key(request)
  if self.images[key] then return self.images[key] end
  local artifact, origin = self.provide(request)
  if not artifact then return nil, origin end
  local image = { artifact = artifact, request = request, origin = origin, modules = {}, entries = {} }
  for _, variable in ipairs(artifact.variables) do image.has_state = image.has_state or not variable.is_const end
  self.images[key] = image
  return image
end

---@param name string?
---@return boolean
function Program:has_dtype(name)
  for _, dtype in ipairs(self.dtypes or {}) do
    if dtype == name then return true end
  end
  return false
end

---@param dtype string? by default the first
---@param expression string?
---@return kiln.cuda.Image
function Program:image(dtype, expression)
  local image, reason = self:find_image(self.dtypes and (dtype or self.dtype), expression)
  return image or error(("%s: cannot compile %s: %s"):format(self.name, expression or dtype, reason), 0)
end

---An image with the instances that a host half launches.
---@param dtype string?
---@param expressions string[]
---@param is_described boolean? scripts can use its kernels and variables too
---@return kiln.cuda.Image
function Program:instances_image(dtype, expressions, is_described)
  local image, reason = self:find_image(dtype, table.concat(expressions, "\n"), is_described and "described" or "bare")
  return image or error(("%s: cannot compile %s: %s"):format(self.name, expressions[1], reason), 0)
end

---@param settings { name: string, provide: kiln.cuda.Provider, device: integer?, dtypes: string[]?, dtype: string? }
---@return kiln.cuda.Program
function M.new(settings)
  return setmetatable({
    name = settings.name, provide = settings.provide, device = settings.device, dtypes = settings.dtypes,
    dtype = settings.dtype, images = {}, active = {}, homes = {}, pinned = {}, types = {}, copies = {}, watchers = {},
  }, Program)
end

---@return kiln.cuda.Image? base
---@return string? reason
function Program:compile()
  local base, reason = self:find_image(self.dtype)
  if base then self.base = base end
  return base, reason
end

---@param image kiln.cuda.Image
---@param device integer
---@return kiln.cuda.Module?
---@return string? problem
function Program:load_cubin(image, device)
  local request = { dtype = image.request.dtype, expression = image.request.expression, host = image.request.host }
  request.cubin = require("kiln.cuda.flags").cubin_architecture(image.artifact.architecture, cuda.architecture(device))
  local artifact, problem = self.provide(request)
  local handle
  if artifact then handle, problem = cuda.load_module(device, artifact.code) end
  return handle and { handle = handle, cubin = artifact and artifact.code }, problem
end

local NO_CODE = "%s: %s, and no cubin could take its place: %s\nThe code is from NVRTC %s and the driver is for "
  .. "CUDA %s. Update the driver, or set CUDA_HOME to an NVRTC that is no newer than it."

---A driver that is older than NVRTC refuses its PTX, but within a major release it still takes its machine code.
---@param image kiln.cuda.Image
---@param device integer
---@return kiln.cuda.Module
function Program:load(image, device)
  local artifact = image.artifact
  local tuned = artifact.wants_cubin and not cuda.describe(device).simulated and self:load_cubin(image, device)
  if tuned then return tuned end
  local handle, refusal, wants_cubin = cuda.load_module(device, artifact.code)
  if handle then return { handle = handle } end
  if not wants_cubin then
    error(("%s: %s\nIt was compiled for sm_%s, and the device is sm_%d.")
      :format(self.name, refusal, artifact.architecture, cuda.architecture(device)), 0)
  end
  local ok, module, problem = pcall(self.load_cubin, self, image, device)
  if ok and module then return module end
  local reason = ok and problem or module
  error(NO_CODE:format(self.name, refusal, reason, nvrtc.version_text(artifact.nvrtc), cuda.describe(device).driver), 0)
end

---What the module calls a symbol of its image's PTX. A cubin comes from a compile of its own.
---@param module kiln.cuda.Module
---@param symbol string
---@return string
local function symbol_in(module, symbol)
  return module.cubin and require("kiln.cuda.symbols").counterpart(symbol, module.cubin) or symbol
end

---@param image kiln.cuda.Image
---@param variable kiln.cuda.Variable
---@return string the same for variables that can share a value
local function identity(image, variable)
  return ("%s %s %d"):format(variable.key, variable.follows_dtype and image.request.dtype or "", variable.size)
end

local CANNOT_MOVE = "%s: a kernel has changed '%s', which was initialised with an address, so its value cannot pass "
  .. "to another template instance or dtype; keep an index in it instead"

---@param type kiln.Type
---@return boolean
local function may_hold_pointer(type)
  type = require("kiln.ctypes").resolve(type)
  if type.kind == "array" then return may_hold_pointer(type.target) end
  for _, member in ipairs(type.kind == "record" and type.members or {}) do
    if may_hold_pointer(member.type) then return true end
  end
  return type.kind == "pointer" or type.kind == "void" -- a function's static has no known type
end

---Whether a variable's value passes to its version after a reload.
---@param older kiln.cuda.Variable
---@param newer kiln.cuda.Variable
---@return boolean
local function is_unedited(older, newer)
  local signature_of = require("kiln.ctypes.signature").of
  return older.initial == newer.initial and not newer.holds_addresses and signature_of(older) == signature_of(newer)
end

---Makes the program start from an older one's values, which move when an image first needs them.
---@param older kiln.cuda.Program
function Program:inherit(older)
  self.pinned, self.heirlooms = older.pinned, older.heirlooms or {}
  for slot, home in pairs(older.homes) do
    self.homes[slot], home.is_inherited = home, true
    -- Its pointers may lead to that module's strings, or to variables that stay behind.
    local variable = home.variable
    if variable.size >= 8 and may_hold_pointer(variable.type) then self.heirlooms[home.module] = true end
  end
  -- A host half may have its addresses already. A device that fails here fails again at its next use.
  for device, image in pairs(self.active) do pcall(self.gather_variables, self, image, device) end
end

---Brings the newest value of each variable into the image. Pointers among them follow what they point to.
---@param image kiln.cuda.Image
---@param device integer
function Program:gather_variables(image, device)
  local variables, module = require "kiln.core.cuda_variable", image.modules[device]
  local shifts, pointing = {}, {}
  for _, variable in ipairs(image.artifact.variables) do
    local slot = device .. " " .. identity(image, variable)
    local home = self.homes[slot] ---@type kiln.cuda.Home?
    if home and home.is_inherited and not is_unedited(home.variable, variable) then home = nil end
    -- A value that points into its own image cannot move, unless a script has assigned another.
    local stays = variable.holds_addresses and self.pinned[slot] == nil
    if not variable.is_const and not (home and home.module == module) then
      local from, symbol = home and home.module.handle, symbol_in(module, variable.symbol)
      if home and not stays then
        local old, new = variables.move(module.handle, symbol, from, home.symbol, variable.size)
        shifts[#shifts + 1] = string.pack("i8i8i8", old, new, variable.size)
        if variable.size >= 8 and may_hold_pointer(variable.type) then pointing[symbol] = variable.size end
      elseif home and home.initial and variables.bytes(from, home.symbol, variable.size) ~= home.initial then
        error(CANNOT_MOVE:format(self.name, variable.name or variable.symbol), 0)
      end
      local initial = stays and variables.bytes(module.handle, symbol, variable.size) or nil
      self.homes[slot] = { module = module, symbol = symbol, initial = initial, variable = variable }
    end
  end
  for symbol, size in pairs(pointing) do variables.relocate(module.handle, symbol, size, table.concat(shifts)) end
end

---Loads the image on the device and makes it the one whose variables count.
---@param image kiln.cuda.Image
---@param device integer
---@param symbol string of the kernel or variable that is wanted
---@return userdata module
---@return string symbol as that module has it
function Program:activate(image, device, symbol)
  image.modules[device] = image.modules[device] or self:load(image, device)
  local module, before = image.modules[device], self.active[device]
  if before ~= image and image.has_state then
    for _, watcher in ipairs(before and self.watchers or {}) do watcher(before) end
    self.active[device] = nil
    for _, entry in pairs(before and before.entries or {}) do entry:unbind(device) end
    self:gather_variables(image, device)
    self.active[device] = image
  end
  return module.handle, symbol_in(module, symbol)
end

local LOST_CHANGE = "%s: reading '%s' gave a copy, which was changed but not assigned back, so no kernel would see the "
  .. "change. Write `local v = m.%s`, change v, then `m.%s = v`; or change a clone"

---@param copy kiln.cuda.Copy
---@return boolean
local function was_changed(copy)
  local fingerprint = require("kiln.core.cuda_variable").fingerprint(copy.value)
  if copy.follows_change then return true end
  return fingerprint ~= nil and fingerprint ~= copy.fingerprint
end

---Raises, once, if a launch would miss a change that was made to a copy.
function Program:check_copies()
  local copies = self.copies
  self.copies = {}
  for name, copy in pairs(copies) do
    if was_changed(copy) then error(LOST_CHANGE:format(self.name, name, name, name), 0) end
  end
end

---Keeps a copy for the next launch to check. Unbinding the kernels sends that launch through their loader.
---@param name string
---@param value any
---@param image kiln.cuda.Image
---@param device integer
function Program:remember_copy(name, value, image, device)
  local earlier, fingerprint = self.copies[name], require("kiln.core.cuda_variable").fingerprint(value)
  self.copies[name] = { value = value, fingerprint = fingerprint, follows_change = earlier and was_changed(earlier) }
  for _, entry in pairs((self.active[device] or image).entries) do entry:unbind(device) end
  for _, watcher in ipairs(self.watchers) do watcher() end
end

---The kiln.core.kernel entry for one of an image's kernels.
---@param image kiln.cuda.Image
---@param kernel kiln.cuda.Kernel
---@return userdata
function Program:entry(image, kernel)
  if kernel.problem then error(("%s cannot be launched: %s"):format(kernel.name, kernel.problem), 0) end
  image.entries[kernel] = image.entries[kernel] or kernels.entry(kernel.name, kernel.type, function(entry, device)
    self:check_copies()
    entry:bind(self:activate(image, device, kernel.symbol))
  end)
  return image.entries[kernel]
end

---@param name string
---@param dtype string?
---@return kiln.cuda.Variable?
---@return kiln.cuda.Image
function Program:find_variable(name, dtype)
  local image = self:image(dtype)
  for _, variable in ipairs(image.artifact.variables) do
    if variable.name == name and variable.follows_dtype and self.dtypes and not dtype then
      error(('%s: the type of \'%s\' depends on the dtype, so name one, as in m["%s<%s>"]')
        :format(self.name, name, name, image.request.dtype), 0)
    end
    if variable.name == name then return variable, image end
  end
  return nil, image
end

---A copy of a variable's value on the current device.
---@param name string
---@param dtype string?
---@return any
function Program:read(name, dtype)
  local variable, image = assert(self:find_variable(name, dtype))
  local device = cuda.current_device()
  local module, symbol = self:activate(image, device, variable.symbol)
  local value = require("kiln.core.cuda_variable").read(module, symbol, name, variable.type)
  if type(value) == "userdata" then self:remember_copy(name, value, image, device) end
  return value
end

---@param name string
---@param dtype string?
---@param value any
function Program:write(name, dtype, value)
  local variable, image = assert(self:find_variable(name, dtype))
  if variable.is_const then error(("%s: '%s' is const"):format(self.name, name), 0) end
  local device = cuda.current_device()
  local module, symbol = self:activate(image, device, variable.symbol)
  require("kiln.core.cuda_variable").write(module, symbol, name, variable.type, value)
  for other, copy in pairs(self.copies) do
    if other == name or rawequal(copy.value, value) then self.copies[other] = nil end
  end
  local may_own_memory = variable.type.id:find("*", 1, true) or variable.type.id:find("^struct")
  self.pinned[device .. " " .. identity(image, variable)] = may_own_memory and value or true
end

return M
