-- One compiled form of a module's C (all of it, or one dtype's share), and its move from the first tier to the
-- second. Code that has been replaced stays mapped for as long as the variant lives, so addresses stay valid.
local call = require "kiln.core.call"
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
---@field pinned string? why it stays on the first tier
---@field ticket kiln.Ticket? the background build
---@field ready { artifact: kiln.Artifact, origin: string }? a second tier that it has not switched to
---@field failure string? why the second tier could not be built
local Variant = {}
Variant.__index = Variant

---@param item kiln.Item
---@return lightuserdata?
function Variant:locate(item)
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
      thunk = code.entries[item.thunk], address = address, has_private_abi = item.has_private_abi,
      catcher = code.interface.catcher and code.symbol(code.interface.catcher), is_checked = self.request.check,
    })
  else
    local problem = not (item and item.is_function) and "the module no longer has it"
      or item.problem or "it is declared, but none of the module's libraries defines it"
    self.functions[name] = call.bind(held, ("%s cannot be called: %s"):format(name, problem))
  end
  return self.functions[name]
end

---An address for importers. A function's follows tier switches; a reload links the importers again.
---@param name string
---@return lightuserdata?
function Variant:address(name)
  local item = self.code.interface.items[name]
  if item and item.has_private_abi and not self:optimize(false) then
    local reason = ("TinyCC passes the structs of '%s' in its own way, so other code cannot call it"):format(name)
    error(("%s: %s"):format(self.request.name, reason), 0)
  end
  item = self.code.interface.items[name]
  local address = item and item.symbol and (item.entry and self:locate(item) or self.code.symbol(item.symbol))
  if not (address and item.is_function) then return address or nil end
  self.forwarders[name] = self.forwarders[name] or library.forwarder()
  return self.forwarders[name]:aim(address)
end

---Runs other code from now on.
---@param code kiln.Code
function Variant:install(code)
  code.variant, code.launch = self, self.launch
  local replaces = self.code ~= nil
  self.retired[#self.retired + 1] = self.code
  self.code, self.boxes, self.pinned, self.ready = code, {}, nil, nil
  if replaces and next(self.pointers) then require("kiln.reload.pointers").follow(self) end
  for name in pairs(self.functions) do self:bind(name) end
  for name in pairs(self.forwarders) do self:address(name) end
end

---Gives up the background build.
function Variant:cancel_build()
  if self.ticket then require("kiln.c.background").cancel(self.ticket) end
  self.ticket = nil
end

---Makes the functions and pointers that an older variant gave out run this one's code.
---@param older kiln.Variant
function Variant:take_over(older)
  older:cancel_build()
  self.functions, self.pointers, self.stale = older.functions, older.pointers, older.stale
  older.functions, older.pointers, older.stale = {}, {}, {}
  require("kiln.reload.pointers").follow(self)
  for name in pairs(self.functions) do self:bind(name) end
end

---Ctrl-C says nothing about the build, so it is passed on, and the next attempt starts afresh.
---@param problem any
---@return string
local function as_failure(problem)
  local text = tostring(problem)
  if text:find("^[^\n]*interrupted!?$") or text == "the build was cancelled" then error(problem, 0) end
  return text
end

---Switches to the second tier that is ready, unless scripts could tell.
---@param force boolean
function Variant:switch(force)
  local ready = assert(self.ready)
  local codes, tiers = require "kiln.c.code", require "kiln.c.tiers"
  local changed = not self.pinned and codes.difference(self.code.interface, ready.artifact.interface)
  if changed then self.pinned = ("the compilers disagree on the signature or layout of '%s'"):format(changed) end
  if self.pinned and not force then return self.log("staying on TinyCC: %s", self.pinned) end
  local ok, code = pcall(tiers.open, ready.artifact, ready.origin, self)
  if not ok then
    self.ready, self.failure = nil, as_failure(code)
    return self.log("staying on TinyCC: %s", self.failure)
  end
  self:install(code)
  self.on_switch()
  self.log("switched to the optimised tier")
end

function Variant:start_background_build()
  local started = system.now()
  local function on_done(artifact, problem)
    self.ticket, self.failure = nil, problem
    if not artifact then return self.log("the optimised build failed: %s", problem) end
    self.log("the optimised build took %.0f ms", (system.now() - started) * 1e3)
    self.ready = { artifact = artifact, origin = "compiled" }
    self:switch(false)
  end
  local is_lasting = not require("kiln.c.request").cache(self.request).problem
  local background = require "kiln.c.background"
  self.ticket = background.submit("kiln.c.background", self.request, on_done, { is_lasting = is_lasting })
end

---Waits for the background build; one that has not begun is done here instead, at full priority.
function Variant:await_build()
  local background, tasks = require "kiln.c.background", require "kiln.util.task"
  local task = tasks.start(self.request.name)
  while self.ticket and not background.cancel(self.ticket, true) do
    background.collect()
    task:waiting_for(self.request.compiler.command[1])
    if self.ticket then system.sleep(0.001) end
  end
  self.ticket = nil
  if self.code.tier == "cc" or self.ready or self.failure then return end
  local ok, artifact, origin = pcall(require("kiln.c.cc").fetch, self.request, self.log)
  if ok then self.ready = { artifact = artifact, origin = origin } else self.failure = as_failure(artifact) end
end

---@param reset boolean switch even when pinned
---@return true?
---@return string? reason
function Variant:optimize(reset)
  if self.code.tier == "cc" then return true end
  if self.compiler == "tcc" or not self.request.compiler then return nil, self.request.no_compiler or self.pinned end
  self:await_build()
  if self.ready then self:switch(reset) end
  if self.code.tier == "cc" then return true end
  return nil, self.failure or self.pinned
end

---@param fields table the fields up to `on_switch`
---@param code kiln.Code? by default, the quickest that is right
---@return kiln.Variant
function M.new(fields, code)
  local variant = setmetatable(fields, Variant)
  variant.retired, variant.functions, variant.forwarders = {}, {}, {}
  variant.pointers, variant.stale = {}, {}
  variant:install(code or (variant.first_code or require("kiln.c.tiers").first_code)(variant))
  variant.first_code = nil
  if variant.code.tier == "cc" then return variant end
  local state = variant.code.interface.state
  variant.pinned = variant.compiler == "tcc" and 'compiler is "tcc"'
    or state and ("it has writable state (%s)"):format(state)
  if variant.compiler == "auto" and variant.request.compiler then variant:start_background_build() end
  return variant
end

---A variant with no code, to hold the functions of sources that a reload has dropped.
---@param name string the module's
---@param log fun(format: string, ...)
---@return kiln.Variant
function M.empty(name, log)
  local code = { tier = "cc", interface = { items = {} } } --[[@as any]]
  return M.new({ request = { name = name }, log = log }, code)
end

return M
