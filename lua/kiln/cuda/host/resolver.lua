-- Finds on a device what a host half's stubs and shadows stand for, when the runtime first asks.
--
-- A plain kernel is in the image that the load compiled. Template instances are compiled when one is launched, in
-- batches, so those for dtypes that never run cost nothing. But host code may keep a variable's address, so a source
-- that has variables gets all its instances in one image, which scripts then use too.
local instances = require "kiln.cuda.host.instances"
local list = require "kiln.util.list"
local symbols = require "kiln.cuda.symbols"
local tasks = require "kiln.build.task"

local M = {}

-- A run of NVRTC costs about as much as this many small kernels.
local BATCH_SIZE = 8

---@class kiln.cuda.Resolver
---@field part kiln.cuda.Part
---@field program kiln.cuda.Program
---@field dtype string?
---@field mangled string[] the names of all that the host half can launch
---@field wants_all boolean? there is no point in batches, since every instance will be asked for
---@field wanted table<string, kiln.cuda.Instance>? by expression: those that the source's own image lacks
---@field has_state boolean? the source has variables that can change
---@field shared kiln.cuda.Image? the one with the variables
local Resolver = {}
Resolver.__index = Resolver

---@param settings { part: kiln.cuda.Part, program: kiln.cuda.Program, dtype: string?, mangled: string[] }
---@return kiln.cuda.Resolver
function M.new(settings)
  return setmetatable(settings --[[@as any]], Resolver)
end

---@param image kiln.cuda.Image
---@param instance kiln.cuda.Instance
---@return string? symbol if it is one of the image's kernels, and no template's
local function find_plain(image, instance)
  local namesakes = {}
  for _, kernel in ipairs(instance.arguments == "" and image.artifact.kernels or {}) do
    if kernel.name == instance.name then table.insert(namesakes, kernel.symbol) end
  end
  for _, symbol in ipairs(namesakes) do
    if not namesakes[2] or instances.has_parameters(symbol, instance) then return symbol end
  end
  return nil
end

---@param instance kiln.cuda.Instance
---@return string
function Resolver:expression(instance)
  return instances.expression(instance, self.program.base.artifact.outline)
end

---@return table<string, kiln.cuda.Instance>
function Resolver:missing()
  if self.wanted then return self.wanted end
  local image, wanted = self.program:image(self.dtype), {}
  for _, mangled in ipairs(self.mangled) do
    local instance = instances.read(mangled)
    if not find_plain(image, instance) then wanted[self:expression(instance)] = instance end
  end
  self.wanted = wanted
  return wanted
end

local function name_of(instance) return instance.name end

---The instances to compile with one: all, or those of its element type, or of its kernel too, or none.
---@param instance kiln.cuda.Instance
---@return string[] expressions
function Resolver:batch_of(instance)
  local wanted = self:missing()
  local batch = list.keys(wanted)
  if self.wants_all then return batch end
  for _, trait in ipairs({ instances.element_type, name_of }) do
    local alike = {}
    for _, expression in ipairs(batch) do
      if trait(wanted[expression]) == trait(instance) then table.insert(alike, expression) end
    end
    batch = alike
    if #batch <= BATCH_SIZE then return batch end
  end
  return { self:expression(instance) }
end

---One instance that NVRTC refuses must not stop the others, which are then compiled alone.
---@param expressions string[]
---@param has_signatures boolean?
---@return kiln.cuda.Image?
function Resolver:try_image(expressions, has_signatures)
  local ok, result = pcall(self.program.instances_image, self.program, self.dtype, expressions, has_signatures)
  if not ok then tasks.pass_on_interrupt(result) end
  return ok and result or nil
end

---Puts every instance in the image that scripts use, if NVRTC takes them all.
function Resolver:share_one_image()
  local expressions = list.keys(self:missing())
  local image = expressions[1] and self:try_image(expressions, true)
  if image then self.part:replace_image(self.program, self.dtype, image) end
  self.shared, self.has_state = image or self.shared, true
end

---The image that has the source's plain kernels and its variables.
---@return kiln.cuda.Image
function Resolver:main_image()
  if not self.shared then
    self.shared = self.program:image(self.dtype)
    if self.shared.has_state then self:share_one_image() end
  end
  return self.shared
end

---The symbols of the variables that some PTX defines, each with where its declaration ends.
---@param ptx string
---@return table<string, integer>
local function variables_in(ptx)
  local found = {}
  for head, last in ptx:gmatch("\n(%.[^\n=;]*)()") do
    local symbol = (head:find("%.global%s") or head:find("%.const%s")) and head:match("%.[bfsu]%d+%s+([^%s%[]+)")
    if symbol then found[symbol] = last end
  end
  return found
end

---Whether instances use a variable that only they have: a variable template's, or the static of a function template.
---@param image kiln.cuda.Image
---@param own kiln.cuda.Image without them
---@return boolean
local function adds_variables(image, own)
  local ptx, known = image.artifact.code, variables_in(own.artifact.code)
  for symbol, last in pairs(variables_in(ptx)) do
    local is_named = symbol:find("^_Z[^T]") and not symbol:find("__PRETTY_FUNCTION__", 1, true)
    if is_named and not known[symbol] and ptx:find(symbol, last, true) then return true end
  end
  return false
end

---@param image kiln.cuda.Image?
---@param expression string
---@return string? symbol
local function find_instance(image, expression)
  if not image then return nil end
  local next_symbol = image.artifact.symbol:gmatch("%S+")
  for other in (image.request.expression or ""):gmatch("[^\n]+") do
    local symbol = next_symbol()
    if other == expression then return symbol end
  end
  return nil
end

---@param mangled string
---@return kiln.cuda.Image
---@return string symbol
function Resolver:find_kernel(mangled)
  local instance, main = instances.read(mangled), self:main_image()
  if instance.problem then error(("%s cannot be launched: %s"):format(instance.name, instance.problem), 0) end
  local expression = self:expression(instance)
  local symbol = find_plain(main, instance) or find_instance(main, expression)
  if symbol then return main, symbol end
  local batch = not self.has_state and self:batch_of(instance) or {}
  local image = batch[2] and self:try_image(batch)
  if not (image and find_instance(image, expression)) then
    image = self.program:instances_image(self.dtype, { expression }, self.has_state)
  end
  if self.has_state or not adds_variables(image, main) then return image, assert(find_instance(image, expression)) end
  self:share_one_image()
  return self:find_kernel(mangled)
end

---A variable that is const is not among the artifact's, so this reads the PTX.
---@param name string
---@return kiln.cuda.Image
---@return string symbol
function Resolver:find_variable(name)
  local image = self:main_image()
  for symbol in pairs(variables_in(image.artifact.code)) do
    if symbols.name(symbol) == name then return image, symbol end
  end
  error(("%s: the device code has no variable '%s'"):format(self.program.name, name), 0)
end

---@param name string a kernel's mangled name, or a variable's own
---@param device integer
---@param is_kernel boolean
---@return userdata module
---@return string symbol
function Resolver:resolve(name, device, is_kernel)
  local image, symbol
  if is_kernel then image, symbol = self:find_kernel(name) else image, symbol = self:find_variable(name) end
  if is_kernel then self.program:check_copies() end
  return self.program:activate(image, device, symbol)
end

---Compiles all that the host half can launch.
function Resolver:compile_all()
  self.wants_all = true
  for _, mangled in ipairs(self.mangled) do self:find_kernel(mangled) end
end

return M
