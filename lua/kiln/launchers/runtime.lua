-- Ties loaded host halves to their module's CUDA, through Kiln's CUDA runtime.
local cuda = require "kiln.core.cuda"

local M = {}

local INSTANCES, RESOLVER = "kiln.cuda.host.instances", "kiln.cuda.host.resolver"
local MANAGED_SYMBOL = "^kiln_cuda_managed_(%d+)_(%x+)$" -- as kiln.cuda.host.variables writes it
local HOLDS_ADDRESSES = "%s: host code holds the addresses of this source's variables, so they cannot move to a "
  .. "template instance or dtype that no launcher uses; instantiate it in the source"

---The halves in one library.
---@class kiln.launchers.Library
---@field halves table<integer, { half: kiln.launchers.Half, part: kiln.cuda.Part }> by number
---@field resolvers table<integer, kiln.cuda.Resolver>
---@field client any of the runtime
---@field image string? the library's bytes
---@field takes_addresses boolean? its code can learn where a variable is
---@field chooses_devices boolean?
---@field has_threads boolean? its code may launch from a thread where Lua cannot be asked
local Library = {}
Library.__index = Library

---@param number integer
---@return kiln.cuda.Resolver
function Library:resolver(number)
  if self.resolvers[number] then return self.resolvers[number] end
  local entry = self.halves[number]
  if not (entry and entry.part.programs) then error("the module's CUDA sources were left out", 0) end
  local half, program = entry.half, entry.part.programs[entry.half.index]
  local resolver = require(RESOLVER).new({
    part = entry.part, program = program, dtype = half.dtype,
    mangled = half.mangled or require(INSTANCES).launchable(assert(self.image), number),
  })
  resolver.wants_all = half.mangled ~= nil or self.has_threads
  table.insert(program.watchers, function(left)
    local is_held = self.takes_addresses or self.has_threads
    if left and left == resolver.shared and is_held then error(HOLDS_ADDRESSES:format(program.name), 0) end
    if not self.has_threads then self.client:forget_places() end
  end)
  self.resolvers[number] = resolver
  return resolver
end

---@param name string as it was registered
---@param device integer
---@param is_kernel boolean
---@return userdata module
---@return string symbol
function Library:resolve(name, device, is_kernel)
  local number, variable = name:match("^(%d+) (.*)")
  local resolver = self:resolver(tonumber(number) or require(INSTANCES).unit_of(name))
  return resolver:resolve(variable or name, device, is_kernel)
end

---Looks all the names up on each device that it may use, for code that will run where Lua cannot be asked.
function Library:resolve_all()
  local count = self.client and cuda.start()
  if not count then return end
  self.has_threads = true
  for _, resolver in pairs(self.resolvers) do resolver.wants_all = true end
  local function try(...) -- a name that cannot be found fails when it is used, if it ever is
    local ok, module, symbol = pcall(self.resolve, self, ...)
    if not ok then require("kiln.build.task").pass_on_interrupt(module) end
    return ok and module or nil, symbol
  end
  for device = 0, count - 1 do
    if self.chooses_devices or device == cuda.current_device() then self.client:resolve_all(device, try) end
  end
end

---Sees each name that the library needs, as it is loaded.
---@param linkage kiln.Linkage
---@param name string
---@param image string?
---@return lightuserdata? address if it is a __managed__ variable's
function Library:on_undefined(linkage, name, image)
  if name == "cudaGetSymbolAddress" then self.takes_addresses = true end
  if name == "cudaSetDevice" then self.chooses_devices = true end
  if not name:find("^kiln_cuda_") then return nil end
  self.image, self.client = image, require("kiln.c.cuda_runtime").client(linkage)
  self.client:set_resolver(function(...) return self:resolve(...) end)
  local number, digits = name:match(MANAGED_SYMBOL)
  if not number then return nil end
  local variable = digits:gsub("%x%x", function(byte) return string.char(tonumber(byte, 16)) end)
  self.takes_addresses = true
  local module, symbol = self:resolve(number .. " " .. variable, cuda.current_device(), false)
  return require("kiln.core.cuda_variable").address(module, symbol)
end

---@param part kiln.cuda.Part
---@param halves kiln.launchers.Half[]
function Library:add(part, halves)
  for _, half in ipairs(halves) do self.halves[half.number] = { half = half, part = part } end
end

---The halves that a linkage's code has. Call it before that is loaded.
---@param linkage kiln.Linkage
---@return kiln.launchers.Library
function M.of(linkage)
  linkage.launchers = linkage.launchers or setmetatable({ halves = {}, resolvers = {} }, Library)
  return linkage.launchers
end

return M
