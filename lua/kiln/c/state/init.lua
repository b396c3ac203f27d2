-- Keeps a variant's variables across a reload. One whose layout is unchanged stays where it is, and the new code's
-- references to it are pointed there, so every pointer to it stays true. Any other is converted into the new code's own
-- memory. Functions keep their addresses too, through doors.lua.
-- Only the new code is touched until `commit`, so a reload that fails changes nothing.
local doors = require "kiln.c.state.doors"
local layouts = require "kiln.c.state.layouts"
local list = require "kiln.util.list"
local programs = require "kiln.c.state.program"
local references = require "kiln.c.join.references"
local splice = require "kiln.core.splice"
local target = require "kiln.target"
local values = require "kiln.c.state.values"

local M = {}

local CXX = "kiln.c.state.cxx"
local MOST_UNDONE = 16 -- how many of a function's earlier versions can be brought back

---The addresses between which new code must lie to reach the old variables.
---@alias kiln.Window { lowest: integer, highest: integer }

---One variant's share of a reload.
---@class kiln.Handover
---@field old kiln.LoadedProgram
---@field new kiln.LoadedProgram?
---@field heirs table<kiln.Resident, kiln.Resident> the new version of each old variable
---@field jumps table<integer, integer> where each old door is to lead
---@field reopened kiln.Function[] those that an earlier reload cut off, and that follow this one
---@field name string the module's
---@field span { low: integer, high: integer } the addresses between which the old variables lie
---@field window kiln.Window
---@field linkage kiln.Linkage the new code's
---@field has_cxx boolean? either program has
---@field is_far boolean? the new code cannot reach the old variables
---@field loss string? why none of the variables is kept
---@field notice string? what its user must be told once it is committed
local Handover = {}
Handover.__index = Handover

---Finds the heirs of variables or of functions: by key, or else by a name that only one unmatched object has on each
---side, as when it has moved to another file or become static.
---@generic T: kiln.Resident|kiln.Function
---@param olds table<any, T>
---@param news table<any, T>
---@param field "symbol"|"name" holds the name
---@return table<T, T> heirs
local function pair(olds, news, field)
  local heirs, by_key, by_name, orphans = {}, {}, {}, {}
  for _, newer in pairs(news) do by_key[newer.key] = newer end
  for _, older in pairs(olds) do
    heirs[older], by_key[older.key] = by_key[older.key], nil
    if not heirs[older] then orphans[older[field]] = orphans[older[field]] == nil and older end
  end
  for _, newer in pairs(by_key) do by_name[newer[field]] = by_name[newer[field]] == nil and newer end
  for name, older in pairs(orphans) do
    if older then heirs[older] = by_name[name] or nil end
  end
  return heirs
end

---What the new code's request needs. A function keeps its door though the new code no longer takes its address.
---@return table changes
function Handover:request_changes()
  local names = {}
  for _, found in pairs(self.old.functions) do names[found.name] = true end
  for _, found in ipairs(self.old.waiting) do names[found.name] = true end
  return { keeps_variables = true, keeps_functions = list.keys(names) }
end

---Has a new variable or function live at an older one's address.
---@param code kiln.Code
---@param older kiln.Resident|kiln.Function
---@param newer kiln.Resident|kiln.Function
local function stay(code, older, newer)
  newer.home, newer.owner, code.homes[newer.own] = older.home, older.owner, older.home
  if not list.contains(code.owners, older.owner) then table.insert(code.owners, older.owner) end
end

---Decides where each old door is to lead. One that has been cut off waits for the edit to be undone, until a variable
---moves: the function's callers may then hold pointers to the old copy.
---@param code kiln.Code
---@param has_converted boolean some variable's layout has changed
function Handover:settle_doors(code, has_converted)
  local new, cut_off = assert(self.new), {}
  local function follow(older, newer)
    local is_free = newer and newer.home == newer.own and not self.is_far
    if not (is_free and doors.can_follow(older, newer, has_converted)) then return false end
    stay(code, older, newer)
    self.jumps[older.home], new.doors[older.home] = newer.own, newer
    return true
  end
  local heirs = pair(self.old.functions, new.functions, "name")
  for _, older in pairs(self.old.functions) do
    if not follow(older, heirs[older]) then cut_off[#cut_off + 1] = older end
  end
  local versions = {}
  if not has_converted then list.append(new.waiting, cut_off) end
  for _, older in ipairs(has_converted and {} or self.old.waiting) do -- the newest come first
    versions[older.key] = (versions[older.key] or 0) + 1
    if follow(older, new.functions[older.key]) then
      table.insert(self.reopened, older)
    elseif versions[older.key] < MOST_UNDONE then
      table.insert(new.waiting, older)
    end
  end
  new.dead_ends = cut_off[1] and doors.cut_off(cut_off, self) or self.old.dead_ends
  new.has_state = new.has_state or new.dead_ends ~= nil
  code.owners[#code.owners + 1] = new.dead_ends
  for door in pairs(self.jumps) do doors.unlock(door, self.name) end
end

---Reads the new code, and decides which of its variables and functions live where the old ones do.
---@param code kiln.Code
---@param alignment fun(variable: kiln.Resident): integer? that the code assumes; nil if it cannot be pointed elsewhere
function Handover:settle(code, alignment)
  self.new = programs.read(code, self.linkage)
  code.program, code.homes, code.owners, code.span = self.new, {}, {}, self.span
  self.heirs = pair(self.old.variables, self.new.variables, "symbol")
  local function can_stay(older, newer)
    local align = older.is_writable and newer.is_writable and not newer.must_move and alignment(newer)
    return align and older.home % align == 0 or false
  end
  self.has_cxx = self.has_cxx or code.interface.cxx ~= nil
  if self.has_cxx then
    self.loss = require(CXX).sift(self, can_stay)
    self.notice = require(CXX).settle_virtuals(self, code)
  end
  if self.loss then
    self.heirs, self.notice = {}, "its variables start afresh, since " .. self.loss
    return
  end
  local has_converted = false
  for older, newer in pairs(self.heirs) do
    local is_same = layouts.is_same(older.type, newer.type)
    if is_same and can_stay(older, newer) then stay(code, older, newer) end
    has_converted = has_converted or older.is_writable and not is_same
  end
  self:settle_doors(code, has_converted)
end

---Points code from TinyCC, which nothing has run, at the variables that stay.
---@param code kiln.Code
function Handover:attach_first_tier(code)
  if not code.variables then return end
  self:settle(code, function(variable) return variable.align end)
  for at = 1, #code.references, 24 do
    local word, own, is_distance = string.unpack("=i8i8i8", code.references, at)
    if code.homes[own] then splice.shift(word, code.homes[own] - own, is_distance == 1) end
  end
end

---@param code kiln.Code from the system compiler
---@return boolean whether it can reach the old variables from where it lies
function Handover:is_near(code)
  local base, extent = splice.number(code.base), require("kiln.object").extent(assert(code.image))
  return base >= self.window.lowest and base + extent <= self.window.highest
end

---Copies a library to where it can.
---@param code kiln.Code
---@return string? problem
function Handover:bring_near(code)
  local base, window = splice.number(code.base), self.window
  local extent = require("kiln.object").extent(assert(code.image))
  local room, start = splice.reserve(extent, window.lowest, window.highest)
  if not room then return start end
  splice.move(start + code.size, base + code.size, extent - code.size) -- a constructor may have set zeroed variables
  local copied, problem = splice.copy(code.image, base, start, code.size)
  code.base, code.handle = splice.pointer(start), { code.handle, room }
  return not copied and problem or nil
end

---The same for a library from the system compiler.
---@param code kiln.Code
---@param artifact kiln.Artifact
---@return string? problem
function Handover:attach_second_tier(code, artifact)
  if not code.variables then return nil end
  local has_cxx = code.interface.cxx ~= nil -- no exception could be thrown through a copy of that
  local problem = not (has_cxx or self:is_near(code)) and self:bring_near(code)
  if problem then return problem end
  local targets, edits = {}, {}
  for _, found in ipairs(require("kiln.core.serial").decode(assert(artifact.joints)).targets) do
    for _, key in ipairs(found.keys) do targets[key] = list.append(targets[key] or {}, { found }) end -- each unit's
  end
  self.is_far = has_cxx and not self:is_near(code)
  self:settle(code, function(variable)
    return not self.is_far and targets[variable.object_key] and targets[variable.object_key][1].align or nil
  end)
  for _, objects in ipairs({ self.new.variables, self.new.functions }) do
    for _, object in pairs(objects) do
      for _, found in ipairs(object.home ~= object.own and targets[object.object_key] or {}) do
        references.add_edits(edits, found, object.home)
      end
    end
  end
  if has_cxx then
    function code.home_of(own)
      local home = code.homes[splice.number(own)]
      return home and splice.pointer(home)
    end
  end
  return select(2, splice.rewrite(code.image, splice.number(code.base), table.concat(edits)))
end

---Old code may stay for long, and the addresses near the variables must last for thousands of reloads.
---@param older kiln.Variant
local function release_room(older)
  local first = older.code.first or older.code
  if first.room and first.room ~= older.code.base then first.handle:release_room() end
end

---Carries the values over.
---@param heir kiln.Variant
---@param older kiln.Variant
---@param moves kiln.Move[] this reload's so far, which gains the variant's own
---@return boolean may_hold_addresses whether they may lead into the code that is being replaced
function Handover:commit(heir, older, moves)
  if not self.new then return false end
  if self.has_cxx then require(CXX).commit_virtuals(self.old, self.new) end
  if self.loss then return false end
  local is_edited = values.edit_test(self.old, self.new, self.heirs)
  table.insert(moves, values.move(self.old, self.new, self.heirs))
  local carry, may_hold_addresses, owns_virtuals = values.carrier(self.old, moves), false, false
  for source, variable in pairs(self.heirs) do
    local is_kept = variable.is_writable and not (source.is_const or variable.is_fresh)
    local steps = is_kept and layouts.match(source.type, variable.type)
    if steps and not is_edited(steps, source, variable) then
      carry(steps, source, variable)
    elseif variable.home ~= variable.own then
      splice.move(variable.home, variable.own, variable.size)
    end
    may_hold_addresses = may_hold_addresses or variable.is_writable and layouts.may_hold_address(variable.type)
    owns_virtuals = owns_virtuals or is_kept and variable.owns_virtuals or false
  end
  if self.has_cxx then values.mend_constructed(self.new) end
  values.outdate_pointers(self.old, self.heirs)
  for door, destination in pairs(self.jumps) do splice.redirect(door, destination) end
  for _, found in ipairs(self.reopened) do doors.reopen(found) end
  -- The process may go through a door until it exits. And an object's destructor is called as the code that made it is
  -- unloaded, by when newer code would have gone.
  if next(self.jumps) and older.linkage.is_lasting or owns_virtuals then
    heir.linkage.is_lasting = true
    heir.linkage:keep(heir.code)
    doors.reopen_at_close(self.new.dead_ends)
  end
  release_room(older)
  heir.is_used = true
  return may_hold_addresses
end

---@param older kiln.Variant the one that is running
---@return kiln.Handover? handover nil if it has no state
function M.begin(older)
  local code = older.code.first or older.code
  if code.program == nil and code.variables then code.program = programs.read(code, older.linkage) end
  if code.program == nil and code.tier == "tcc" then
    code.program = programs.read_unasked(code, older.request, older.linkage) or false
  end
  local old = code.program
  if not (old and old.has_state) then return nil end
  local low, high = math.maxinteger, 0
  for _, variable in ipairs(old.variables) do
    low, high = math.min(low, variable.home), math.max(high, variable.home + variable.size)
  end
  for _, functions in ipairs({ old.functions, old.waiting }) do
    for _, found in pairs(functions) do low, high = math.min(low, found.home), math.max(high, found.home) end
  end
  if low > high then low, high = old.base, old.base end -- all that it has is dead ends
  local window = { lowest = math.max(high - target.REACH, target.LOWEST_ADDRESS), highest = low + target.REACH }
  return setmetatable({
    old = old, heirs = {}, jumps = {}, reopened = {}, span = { low = low, high = high }, window = window,
    name = older.request.name, has_cxx = code.interface.cxx ~= nil,
  }, Handover)
end

---Keeps the code that a reload has replaced, with its strings, and what scripts have stored through it.
---@param kept any[]
---@param olds kiln.Record[]
function M.keep_reachable(kept, olds)
  for _, old in ipairs(olds) do
    local codes = {}
    for _, part in ipairs(old.parts) do
      part:keep_code(kept)
      part:add_code(codes)
    end
    for _, code in ipairs(codes) do kept[#kept + 1] = code.pins end
  end
end

---Gives first-tier code's variables their initial values again, once its own memory has them.
---@param first kiln.Code
function M.reset(first)
  for at = 1, #first.references, 24 do
    local word, own, is_distance = string.unpack("=i8i8i8", first.references, at)
    local is_stale = first.homes[own] and is_distance == 0 and first.program.initial(word, 8)
    if is_stale then splice.shift(word, first.homes[own] - own, false) end
  end
  for _, variable in ipairs(first.program.variables) do splice.move(variable.home, variable.own, variable.size) end
end

return M
