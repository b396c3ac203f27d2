-- A variant: one compiled form of a module's C, which is all of it or one dtype's share. It starts on the quickest code
-- that is right, and moves to the second tier when that is built. Code that has been replaced stays in memory for as
-- long as the variant lives, so addresses stay valid.
local call = require "kiln.core.call"
local interrupt = require "kiln.core.interrupt"
local library = require "kiln.core.library"
local path = require "kiln.util.path"
local system = require "kiln.core.system"

local M = {}

local REQUESTS = "kiln.c.request" -- required where it is used, since opening an export needs no sources

local WORKER = "kiln.c.system.worker"

---Compiled C in memory, from either tier.
---@class kiln.Code
---@field tier "tcc"|"cc"
---@field origin "compiled"|"cache"|"prebuilt"
---@field interface kiln.Interface
---@field entries lightuserdata[] the glue's addresses
---@field symbol fun(name: string): lightuserdata? finds one of its own
---@field base lightuserdata where its code starts
---@field size integer
---@field range userdata lets Ctrl-C stop the code
---@field dependencies table[]? files outside the snapshot that it was built from
---@field first kiln.Code? the first tier, whose variables and addresses it has taken over
---@field preprocessed string[]? this and the next four are the first tier's; kiln.core.tinycc describes them
---@field objects string?
---@field initial_data string?
---@field room lightuserdata?
---@field room_size integer?
---@field image string? on the second tier, the library's bytes
---@field is_copied boolean? it runs elsewhere than where the dynamic linker put it
---@field handle any what keeps it in memory
---@field pins table[]? what scripts have stored in C's memory through its types, as kiln.core.value lists it
---@field references string? this and the next eight are for kiln.c.state
---@field variables (kiln.Inventory[]|string)? encoded on the second tier
---@field program kiln.LoadedProgram|false|nil
---@field homes table<integer, integer>? where the variables that a reload has kept live, by their own addresses
---@field home_of (fun(own: lightuserdata?): lightuserdata?)? the same, for C++
---@field constructed table<integer, string>? by offset, the variables that C++ may have set, as they were once loaded
---@field unlisted string? why a reload cannot keep its variables
---@field owners any[]? what keeps those in memory
---@field span { low: integer, high: integer }? the addresses between which they lie
---@field variant kiln.Variant? set by the variant that runs it, which a bound function thereby keeps alive
---@field launch function? serves kiln_launch
---@field cxx kiln.cxx.Loaded?
---@field replaced table<string, lightuserdata>? by symbol, the variables that it uses in place of its own
---@field linkage kiln.Linkage? of an export, which was linked before it had a variant

---Whether a debugger or a profiler may want to hear of new code.
---@return boolean
local function is_watched()
  local has_debugger, has_profiler = library.watchers()
  return has_debugger or has_profiler or path.setting("KILN_SYMBOLS") ~= nil
end

---@param code table
---@return kiln.Code
function M.read_entries(code)
  code.entries, code.range = {}, interrupt.range(code.base, code.size)
  for _, entry_table in ipairs(code.interface.tables) do
    library.append_addresses(code.entries, code.symbol(entry_table.symbol), entry_table.count)
  end
  return code
end

---@param code { base: lightuserdata, size: integer }
---@param address lightuserdata
---@return integer? offset nil when the address is elsewhere
function M.offset_in(code, address)
  local offset = library.distance(address, code.base)
  return offset >= 0 and offset < code.size and offset or nil
end

---@class kiln.Pointer
---@field name string
---@field item kiln.Item? what its callers take the function to be; dropped once `signature` is known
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
---@field explain fun(name: string): string? why a symbol is missing, if the rest of the module knows
---@field launch function serves kiln_launch
---@field on_switch function
---@field code kiln.Code
---@field handover kiln.Handover? during a reload, the variables that it takes over
---@field is_reload boolean? it is to replace another
---@field has_told boolean? its user knows that a reload keeps none of them
---@field retired kiln.Code[]
---@field functions table<string, function> those bound so far
---@field pointers table<string, kiln.Pointer> the C pointers given out, which outlive a reload
---@field stale table<string, kiln.Pointer> those that a reload has cut off, by name and signature
---@field forwarders table<string, { aim: fun(self, address: lightuserdata): lightuserdata }>
---@field boxes table<string, any> views of its variables
---@field held table<any, kiln.HeldVariable>? weakly, the boxes that scripts may have a part of
---@field pinned string? why it stays on the first tier
---@field job kiln.Job? the background build
---@field wanted kiln.Request what that build is of
---@field uncompared kiln.Built? that build's result, while `job` compares it with the first tier
---@field unjoined kiln.Built? a second tier whose data differ from the first's
---@field is_used boolean? a script or an importer has reached it, so data in its layouts may exist
---@field lends_variable boolean? an importer holds the address of one, so they cannot move
---@field is_afresh boolean? kiln.optimize has reset it
---@field failure string? why the second tier could not be built
local Variant = {}
Variant.__index = Variant

---Loads a build of the second tier, or raises.
---@param artifact kiln.Artifact
---@param origin string
---@param join kiln.Join? the running program that it takes over
---@return kiln.Code
function Variant:open(artifact, origin, join)
  return require("kiln.c.artifact").open(self, artifact, origin, join)
end

---@param self kiln.Variant
---@return kiln.Code?
local function try_cache(self)
  local cache, key = require(REQUESTS).cache(self.request), self.request.key
  local artifact, reason = cache:get(key)
  if not artifact then return self.log("cache miss: %s", reason) end
  self.log("cache hit: %s", cache:path(key))
  return self:open(artifact, "cache")
end

---@param self kiln.Variant
---@return kiln.Code?
---@return kiln.Refusal?
local function compile_with_tinycc(self)
  local request, started = self.request, system.now()
  local reason = require(REQUESTS).rules_out_tinycc(request)
  if reason then return nil, { reason = reason } end
  local function resolve(name)
    return self.linkage:resolve(name)
  end
  local is_replaceable = self.compiler == "auto" and request.compiler ~= nil
  local window = self.handover and self.handover.window
  local code, refusal = require("kiln.c.tcc").build(request, resolve, self.log, is_replaceable, window)
  if not code then return nil, refusal end
  if self.handover then self.handover:attach_first_tier(code) end
  self.log("TinyCC compiled it in %.2f ms", (system.now() - started) * 1e3)
  self.linkage:keep_if_lasting(code)
  code.tier, code.origin = "tcc", "compiled"
  function code.symbol(name)
    return code.symbols[name]
  end
  return M.read_entries(code)
end

---Raises TinyCC's refusal, unless the system compiler may do better.
---@param self kiln.Variant
---@param why_not_cc string?
---@return kiln.Code?
local function try_tinycc(self, why_not_cc)
  local code, refusal = compile_with_tinycc(self)
  if not refusal then return code end
  if refusal.is_final or why_not_cc then
    if refusal.is_final then why_not_cc = nil end
    error(require("kiln.c.refusals").describe(self.request, refusal, why_not_cc, self.explain), 0)
  end
  self.log("going straight to the system compiler: %s", refusal.reason or refusal.messages:match("[^\n]*error[^\n]*"))
  return nil
end

---The quickest code that is right: from the cache, from TinyCC, or else from the system compiler.
---@param deferral kiln.Deferral? to give up rather than wait for that
---@return kiln.Code
function Variant:first_code(deferral)
  local request, code = self.request, nil
  local why_not_cc = self.compiler == "tcc" and 'compiler is "tcc"' or request.no_compiler
  if system.prebuilt_only then error(("%s: this host loads only prebuilt modules"):format(request.name), 0) end
  if self.compiler == "cc" and why_not_cc then error(("%s: %s"):format(request.name, why_not_cc), 0) end
  if not (deferral and deferral:has_begun(request.key)) then
    if not why_not_cc then code = try_cache(self) end
    if not code and self.compiler ~= "cc" then code = try_tinycc(self, why_not_cc) end
  end
  if code then return code end
  if not deferral then return self:open(require("kiln.c.system").fetch(request, self.log)) end
  local function urgent_request()
    return require(REQUESTS).derive(request, { is_urgent = true })
  end
  return self:open(deferral:result_of(request.key, WORKER, urgent_request), "compiled")
end

---@param item kiln.Item
---@return lightuserdata?
function Variant:locate(item)
  self.is_used = true
  if item.entry then return self.code.entries[item.entry] end
  local symbol, linkage = assert(item.symbol), self.linkage
  return self.code.symbol(symbol) or linkage:in_libraries(symbol) or linkage:resolve(symbol)
end

---A one-element view of a variable.
---@param name string
---@param item kiln.Item
---@return any
function Variant:box(name, item)
  if self.boxes[name] then return self.boxes[name] end
  local values, address = require "kiln.core.value", not item.problem and self:locate(item)
  if not address then error(("%s cannot be used: %s"):format(name, item.problem or "no library defines it"), 0) end
  self.boxes[name] = values.at(values.types(item.type, self.code), address, item.const)
  return self.boxes[name]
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

---@param code kiln.Code
---@param thunk lightuserdata
---@param address lightuserdata
---@return table how to call a function, as kiln.core.call's bind takes it
function Variant:calling(code, thunk, address)
  return {
    thunk = thunk, address = address, is_checked = self.request.check, takes_devices = self.linkage:reaches_cuda(),
    catcher = code.interface.catcher and code.symbol(code.interface.catcher),
  }
end

---Whether the code may have a loop, or a call of its own functions. This spares the simplest sources a closer look.
---@param code kiln.Code
---@param name string
---@return boolean
local function may_run_long(code, name)
  for _, text in ipairs(code.preprocessed or {}) do
    local _, body = text:find("{", 1, true)
    for _, sign in ipairs({ "for", "while", "{", name }) do
      if body and text:find(sign, body + 1, true) then return true end
    end
  end
  return false
end

---Makes a function, or points one that scripts already hold at the current code.
---@param name string
---@return function
function Variant:bind(name)
  local code, held = self.code, self.functions[name]
  local item = code.interface.items[name]
  local bound = code.cxx and (not item or item.overloads) and code.cxx:bind(held, name)
  if bound then
    self.functions[name] = bound
    return bound
  end
  local address = item and item.is_function and not item.problem and self:locate(item)
  if address then
    if not item.is_external then address = self:pointer(name, item, address) end -- C may be given it, and keep it
    local calling = self:calling(code, code.entries[item.thunk], address)
    calling.watcher = self.job and not item.is_external and may_run_long(code, name) and self or nil
    self.functions[name] = call.bind(held, name, item.type, code, calling)
  else
    local problem = "the module no longer has it"
    if item and item.is_function then
      problem = item.problem or "it is declared, but none of the module's libraries defines it"
      if problem == "it takes a variable number of arguments" then
        problem = problem .. ", " .. require("kiln.c.function_pointers").OLD_EXPORT
      end
    end
    self.functions[name] = call.bind(held, ("%s cannot be called: %s"):format(name, problem))
  end
  return self.functions[name]
end

---An export's interface is decoded on first use, which only C++ cannot wait for.
---@param code kiln.Code
---@return boolean
local function has_cxx(code)
  local stored = rawget(code, "stored")
  if stored then return stored.has_cxx or false end
  return code.interface.cxx ~= nil
end

---Runs other code from now on.
---@param code kiln.Code
function Variant:install(code)
  code.variant, code.launch, code.pins = self, self.launch, {}
  if has_cxx(code) then code.cxx = require("kiln.cxx").attach(code) end
  local linked = code.linkage
  if linked then self.linkage.cuda_runtime, self.linkage.cuda_client = linked.cuda_runtime, linked.cuda_client end
  if is_watched() then require("kiln.c.symbols").announce(code) end
  local replaces = self.code ~= nil
  self.retired[#self.retired + 1] = self.code
  self.code, self.pinned = code, nil
  if not code.first then self.boxes = {} end -- they keep alive what was stored in the variables
  if replaces and next(self.pointers) then require("kiln.c.pointers").follow(self) end
  if self.held then require("kiln.c.pointers").follow_variables(self, self) end
  for name in pairs(self.functions) do self:bind(name) end
  for name in pairs(self.forwarders) do self:address(name) end
end

---An address for importers. A function's follows tier switches; a reload links the importers again.
---@param name string
---@return lightuserdata?
function Variant:address(name)
  local item = self.code.interface.items[name]
  if self.code.cxx and name:find("^_Z") then return self.code.symbol(name) end
  if not (item and item.symbol) then return nil end
  local address = item.entry and self:locate(item) or self.code.symbol(item.symbol)
  self.is_used = self.is_used or address ~= nil
  self.lends_variable = self.lends_variable or address ~= nil and not item.is_function
  if not (address and item.is_function) then return address or nil end
  self.forwarders[name] = self.forwarders[name] or library.forwarder()
  return self.forwarders[name]:aim(address)
end

---Adds its code, on every tier that it has run on.
---@param found kiln.Code[]
function Variant:add_code(found)
  found[#found + 1] = self.code
  table.move(self.retired, 1, #self.retired, #found + 1, found)
end

---Gives up the background build.
function Variant:cancel_build()
  if self.job then require("kiln.build.background").cancel(self.job) end
  self.job, self.uncompared = nil, nil
end

function Variant:start_background_build()
  local started = system.now()
  local function on_done(artifact, problem)
    require("kiln.c.join.switch").finish_build(self, artifact, problem, system.now() - started)
  end
  local is_lasting = not self.unjoined and not require(REQUESTS).cache(self.request).problem
  local background = require "kiln.build.background"
  self.job = background.submit(WORKER, self.wanted, on_done, { is_lasting = is_lasting })
end

---Waits for the second tier, and switches to it.
---@param reset boolean
---@return true?
---@return string? reason
function Variant:optimize(reset)
  if self.code.tier == "cc" and not reset then return true end
  return require("kiln.c.join.switch").optimize(self, reset)
end

---Runs its first code, and has the second tier built if that is TinyCC's.
---@param code kiln.Code
---@return kiln.Variant self
function Variant:start(code)
  self:install(code)
  if code.tier == "cc" then return self end
  if self.compiler == "tcc" then self.pinned = 'compiler is "tcc"' end
  if self.compiler == "auto" and self.request.compiler then self:start_background_build() end
  return self
end

---A variant with no code yet.
---@param fields table the fields up to `on_switch`
---@return kiln.Variant
function M.new(fields)
  fields.retired, fields.functions, fields.forwarders = {}, {}, {}
  fields.pointers, fields.stale, fields.wanted = {}, {}, fields.request
  return setmetatable(fields, Variant)
end

return M
