-- One compiled form of a module's C (all of it, or one dtype's share), and its move from the first tier to the
-- second. Code that has been replaced stays mapped for as long as the variant lives, so addresses stay valid.
local call = require "kiln.core.call"
local defer = require "kiln.util.defer"
local library = require "kiln.core.library"
local system = require "kiln.core.system"

local M = {}

---@class kiln.Pointer
---@field name string
---@field item kiln.Item? what its holders take the function to be; dropped once `signature` is known
---@field signature string?
---@field result_size integer?
---@field forwarder { aim: fun(self, address: lightuserdata): lightuserdata }
---@field stale_target userdata?
---@field stale_address lightuserdata

---@alias kiln.Built { artifact: kiln.Artifact, origin: string }

---@class kiln.Variant
---@field request kiln.Request
---@field compiler "auto"|"tcc"|"cc"
---@field linkage kiln.Linkage
---@field log fun(format: string, ...)
---@field explain fun(name: string): string? why a symbol is missing, if the module's CUDA knows
---@field launch function serves kiln_launch
---@field on_switch function
---@field first_code (fun(variant: kiln.Variant): kiln.Code)? in place of kiln.c.tiers's
---@field code kiln.Code
---@field retired kiln.Code[]
---@field functions table<string, function> those bound so far
---@field pointers table<string, kiln.Pointer> the C pointers given out, which outlive a reload
---@field stale table<string, kiln.Pointer> those that a reload has cut off, by name and signature
---@field forwarders table<string, { aim: fun(self, address: lightuserdata): lightuserdata }>
---@field boxes table<string, any> views of its variables
---@field held table<any, kiln.HeldVariable>? weakly, the boxes that scripts may have a part of
---@field pinned string? why it stays on the first tier
---@field ticket kiln.Ticket? the background build
---@field wanted kiln.Request what that build is of
---@field unjoined kiln.Built? a second tier whose data differ from the first's
---@field is_used boolean? a script or an importer has reached it, so data in its layouts may exist
---@field is_afresh boolean? kiln.optimize has reset it
---@field failure string? why the second tier could not be built
local Variant = {}
Variant.__index = Variant
defer(Variant, "kiln.c.variant_switch", "finish_build optimize address")

---@param item kiln.Item
---@return lightuserdata?
function Variant:locate(item)
  self.is_used = true
  if item.entry then return self.code.entries[item.entry] end
  local symbol, linkage = assert(item.symbol), self.linkage
  return self.code.symbol(symbol) or linkage:in_libraries(symbol) or linkage:resolve(symbol)
end

---A C pointer to one of its functions, which follows tier switches and reloads.
---@param name string
---@param item kiln.Item
---@param address lightuserdata where the function is now
---@return lightuserdata
function Variant:pointer(name, item, address)
  self.pointers[name] = self.pointers[name] or { name = name, item = item, forwarder = library.forwarder() }
  return self.pointers[name].forwarder:aim(address)
end

---Makes a function, or points one that scripts already hold at the current code.
---@param name string
---@return function
function Variant:bind(name)
  local code, held = self.code, self.functions[name]
  local item = code.interface.items[name]
  local address = item and item.is_function and not item.problem and self:locate(item)
  if address then
    if not item.is_external then address = self:pointer(name, item, address) end -- C may be given it, and keep it
    self.functions[name] = call.bind(held, name, item.type, code, {
      thunk = code.entries[item.thunk], address = address,
      catcher = code.interface.catcher and code.symbol(code.interface.catcher), is_checked = self.request.check,
    })
  else
    local problem = not (item and item.is_function) and "the module no longer has it"
      or item.problem or "it is declared, but none of the module's libraries defines it"
    self.functions[name] = call.bind(held, ("%s cannot be called: %s"):format(name, problem))
  end
  return self.functions[name]
end

---Runs other code from now on.
---@param code kiln.Code
function Variant:install(code)
  code.variant, code.launch = self, self.launch
  local replaces = self.code ~= nil
  self.retired[#self.retired + 1] = self.code
  self.code, self.pinned = code, nil
  if not code.first then self.boxes = {} end -- they keep alive what was stored in the variables
  if replaces and next(self.pointers) then require("kiln.c.pointers").follow(self) end
  if self.held then require("kiln.c.pointers").follow_variables(self, self) end
  for name in pairs(self.functions) do self:bind(name) end
  for name in pairs(self.forwarders) do self:address(name) end
end

---Gives up the background build.
function Variant:cancel_build()
  if self.ticket then require("kiln.build.background").cancel(self.ticket) end
  self.ticket = nil
end

function Variant:start_background_build()
  local started = system.now()
  local function on_done(artifact, problem)
    self:finish_build(artifact, problem, system.now() - started)
  end
  local is_lasting = not self.unjoined and not require("kiln.c.request").cache(self.request).problem
  local background = require "kiln.build.background"
  self.ticket = background.submit("kiln.c.system.worker", self.wanted, on_done, { is_lasting = is_lasting })
end

---@param fields table the fields up to `on_switch`
---@param code kiln.Code? by default, the quickest that is right
---@return kiln.Variant
function M.new(fields, code)
  local variant = setmetatable(fields, Variant)
  variant.retired, variant.functions, variant.forwarders = {}, {}, {}
  variant.pointers, variant.stale, variant.wanted = {}, {}, variant.request
  variant:install(code or (variant.first_code or require("kiln.c.tiers").first_code)(variant))
  variant.first_code = nil
  if variant.code.tier == "cc" then return variant end
  if variant.compiler == "tcc" then variant.pinned = 'compiler is "tcc"' end
  if variant.compiler == "auto" and variant.request.compiler then variant:start_background_build() end
  return variant
end

return M
