-- The methods that move a variant from the first tier to the second, and keep its importers in step.
local library = require "kiln.core.library"
local system = require "kiln.core.system"
local tiers = require "kiln.c.tiers"

---@class kiln.Variant
local Variant = {}

---Compares two types by all that a caller could notice.
---@param first kiln.Type
---@param second kiln.Type
---@param seen table<kiln.Type, kiln.Type>
---@return boolean
local function same_type(first, second, seen)
  local queue = { first, second }
  for index = 1, math.maxinteger, 2 do
    if not queue[index] then break end
    local a, b = queue[index].same or queue[index], queue[index + 1].same or queue[index + 1]
    local a_members, b_members = a.members or {}, b.members or {}
    if a.kind ~= b.kind or a.size ~= b.size or a.signed ~= b.signed or a.count ~= b.count then return false end
    if #a_members ~= #b_members then return false end
    if seen[a] ~= b then
      seen[a] = b
      if a.target then table.move({ a.target, b.target }, 1, 2, #queue + 1, queue) end
      for position, x in ipairs(a_members) do
        local y = b_members[position]
        if x.offset ~= y.offset or x.bit_offset ~= y.bit_offset or x.bit_size ~= y.bit_size then return false end
        table.move({ x.type, y.type }, 1, 2, #queue + 1, queue)
      end
    end
  end
  return true
end

---The first function or variable of the module's own that `after` lacks or declares differently.
---@param before kiln.Interface
---@param after kiln.Interface
---@return string? name
local function difference(before, after)
  local seen, first = {}, nil
  for name, item in pairs(before.items) do
    local other = after.items[name]
    local differs = not other and not item.is_external
      or other and item.type and not item.problem and not (other.type and same_type(item.type, other.type, seen))
    if differs and (not first or name < first) then first = name end
  end
  return first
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
---@param self kiln.Variant
---@param force boolean
local function switch(self, force)
  local ready = assert(self.ready)
  local changed = not self.pinned and difference(self.code.interface, ready.artifact.interface)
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

---@param artifact kiln.Artifact?
---@param problem string?
---@param seconds number
function Variant:finish_build(artifact, problem, seconds)
  self.ticket, self.failure = nil, problem
  if not artifact then return self.log("the optimised build failed: %s", problem) end
  self.log("the optimised build took %.0f ms", seconds * 1e3)
  self.ready = { artifact = artifact, origin = "compiled" }
  switch(self, false)
end

---Waits for the background build; one that has not begun is done here instead, at full priority.
---@param self kiln.Variant
local function await_build(self)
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
  await_build(self)
  if self.ready then switch(self, reset) end
  if self.code.tier == "cc" then return true end
  return nil, self.failure or self.pinned
end

---An address for importers. A function's follows tier switches; a reload links the importers again.
---@param name string
---@return lightuserdata?
function Variant:address(name)
  local item = self.code.interface.items[name]
  local address = item and item.symbol and (item.entry and self:locate(item) or self.code.symbol(item.symbol))
  if not (address and item.is_function) then return address or nil end
  self.forwarders[name] = self.forwarders[name] or library.forwarder()
  return self.forwarders[name]:aim(address)
end

return Variant
