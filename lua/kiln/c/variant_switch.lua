-- The methods that move a variant from the first tier to the second, and keep its importers in step.
--
-- The system compiler may see another program than TinyCC did, through an #if. If their data differ and some may
-- be alive, it compiles once more, from the very text that TinyCC preprocessed.
local library = require "kiln.core.library"
local system = require "kiln.core.system"
local tiers = require "kiln.c.tiers"

---@class kiln.Variant
local Variant = {}

---Ctrl-C says nothing about the build, so it is passed on, and the next attempt starts afresh.
---@param problem any
---@return string
local function as_failure(problem)
  local text = tostring(problem)
  if text:find("^[^\n]*interrupted!?$") or text == "the build was cancelled" then error(problem, 0) end
  return text
end

---@param self kiln.Variant
---@param built kiln.Built
---@param join kiln.Join? without one, the new code has variables of its own
local function run(self, built, join)
  local ok, code = pcall(tiers.open, built.artifact, built.origin, self, join)
  if not ok then
    self.failure = as_failure(code)
    return self.log("staying on TinyCC: %s", self.failure)
  end
  self:install(code)
  if join then join:redirect(code) end
  self.on_switch()
  self.log("switched to the optimised tier")
end

---Switches to a finished build, or chooses the next to try.
---@param self kiln.Variant
---@param built kiln.Built
local function switch(self, built)
  local join, reason, has_no_data = require("kiln.c.join").plan(self.code, built.artifact, self.request)
  if join or not self.is_used or has_no_data and not self.linkage.imports[1] then return run(self, built, join) end
  if self.unjoined then
    self.pinned = reason
    return self.log("staying on TinyCC: %s", reason)
  end
  self.log("%s, so TinyCC's view of the sources is compiled instead", reason)
  self.unjoined = built
  self.wanted = require("kiln.c.request").derive(self.request, { preprocessed = self.code.preprocessed })
end

---@param self kiln.Variant
---@return boolean
local function needs_build(self)
  return self.code.tier == "tcc" and not (self.failure or self.pinned)
end

---@param artifact kiln.Artifact?
---@param problem string?
---@param seconds number
function Variant:finish_build(artifact, problem, seconds)
  self.ticket, self.failure = nil, problem
  if not artifact then return self.log("the optimised build failed: %s", problem) end
  self.log("the optimised build took %.0f ms", seconds * 1e3)
  switch(self, { artifact = artifact, origin = "compiled" })
  if needs_build(self) then self:start_background_build() end
end

---Waits for the background build; one that has not begun is done here instead, at full priority.
---@param self kiln.Variant
local function await_build(self)
  local background, tasks = require "kiln.build.background", require "kiln.build.task"
  local task = tasks.start(self.request.name)
  while self.ticket and not background.cancel(self.ticket, true) do
    background.collect()
    task:waiting_for(self.request.compiler.command[1])
    if self.ticket then system.sleep(0.001) end
  end
  self.ticket = nil
  if not needs_build(self) then return end
  local ok, artifact, origin = pcall(require("kiln.c.system").fetch, self.wanted, self.log)
  if ok then switch(self, { artifact = artifact, origin = origin }) else self.failure = as_failure(artifact) end
end

---Runs the system compiler's own view of the sources, with every variable at its initial value. It acts once.
---@param self kiln.Variant
local function start_afresh(self)
  local unjoined, first = self.unjoined, self.code.first
  self:cancel_build()
  self.unjoined, self.is_afresh = nil, true
  if unjoined then return run(self, unjoined, nil) end
  if first then require("kiln.c.join").reset(first) end
end

---@param reset boolean
---@return true?
---@return string? reason
function Variant:optimize(reset)
  if self.code.tier == "tcc" and (self.compiler == "tcc" or not self.request.compiler) then
    return nil, self.request.no_compiler or self.pinned
  end
  while needs_build(self) and not (reset and self.unjoined) do await_build(self) end
  if reset and not self.is_afresh then start_afresh(self) end
  if self.code.tier == "cc" then return true end
  return nil, self.failure or self.pinned
end

---An address for importers. A function's follows tier switches; a reload links the importers again.
---@param name string
---@return lightuserdata?
function Variant:address(name)
  local item = self.code.interface.items[name]
  local address = item and item.symbol and (item.entry and self:locate(item) or self.code.symbol(item.symbol))
  self.is_used = self.is_used or address ~= nil
  if not (address and item.is_function) then return address or nil end
  self.forwarders[name] = self.forwarders[name] or library.forwarder()
  return self.forwarders[name]:aim(address)
end

return Variant
