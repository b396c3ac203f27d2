-- Compares a running first tier with a build of the second, and works out how to join them. It takes and gives plain
-- data and touches neither program, so for a large module it runs on a worker, and the script does not pause.
local outlines = require "kiln.c.join.outline"
local references = require "kiln.c.join.references"
local serial = require "kiln.core.serial"

local M = {}

---@class kiln.Question
---@field request kiln.Request
---@field preprocessed string[] this and the next two are the first tier's
---@field objects string
---@field initial_data string
---@field homes table<integer, integer>? where its variables live that a reload has kept, by their own addresses
---@field joints string the second tier's kiln.Joints, encoded

---@class kiln.Comparison
---@field name string? of something on which the compilers disagree
---@field obstacle string? why the build cannot take over any running program
---@field has_no_state boolean it has no writable variables, and lays no type that differs over other memory
---@field edits string? for kiln.core.splice.rewrite, if the variables match
---@field jumps table<integer, integer>? with them: by a first-tier function's address, its successor's offset

---What the system compiler's build says of itself, for joining.
---@class kiln.Joints
---@field outline kiln.Outline
---@field targets kiln.Referent[]
---@field obstacle string? why it cannot take over any running program
---@field processor_test string? the macro or header by which its code may depend on the processor

---Where the first tier's objects are.
---@class kiln.Program
---@field objects table<string, { address: integer, size: integer, is_function: boolean }> by a kiln.Referent's keys
---@field data { address: integer, size: integer }
---@field zeroed { address: integer, size: integer }
---@field initial string the bytes of `data` before any code ran

---@class kiln.Matching
---@field program kiln.Program
---@field targets kiln.Referent[]
---@field addresses table<kiln.Referent, integer> of the first tier's counterparts
---@field homes table<integer, integer>
local Matching = {}
Matching.__index = Matching

---@param program kiln.Program
---@param address integer
---@param size integer
---@return string? bytes nil outside the data that has an initialiser
local function initial_bytes(program, address, size)
  local offset = address - program.data.address
  return offset >= 0 and offset + size <= #program.initial and program.initial:sub(offset + 1, offset + size) or nil
end

---@param first kiln.Code|kiln.Question
---@return kiln.Program
function M.read_program(first)
  local program, counts, at = { objects = {}, initial = first.initial_data }, {}, 1
  while at <= #first.objects do
    local kind, unit, address, size, name
    kind, unit, address, size, name, at = string.unpack("=I4I4I8I8z", first.objects, at)
    local object = { address = address, size = size, is_function = kind == ("f"):byte() }
    if kind == ("d"):byte() then
      program.data = object
    elseif kind == ("z"):byte() then
      program.zeroed = object
    elseif kind == ("l"):byte() then
      program.objects["=" .. initial_bytes(program, address, size)] = object
    else
      local key = unit .. ":" .. name
      counts[key] = (counts[key] or 0) + 1
      program.objects[key] = object
      local is_local = name:find(".", 1, true)
      if is_local then program.objects[unit .. ":" .. outlines.local_symbol(name, counts[key])] = object end
    end
  end
  return program
end

---@param target kiln.Referent
---@return string
local function name_of(target)
  local symbol = target.keys[1]:match(":(.*)") or "a string"
  return symbol:match("^kiln%.(.*)%.%d+$") or symbol
end

---Whether a variable starts with the same value in both builds. A compound literal has no name to be found by, so
---its counterpart is whatever the same pointer leads to.
---@param variable kiln.Referent
---@param queue kiln.Referent[] gains the variables that are found in that way
---@return boolean
function Matching:starts_equal(variable, queue)
  local bytes = initial_bytes(self.program, self.addresses[variable], assert(variable.size))
  if not bytes then return not variable.digest and not variable.pointers[1] end
  local pieces, from = {}, 1
  table.sort(variable.pointers, function(a, b) return a.offset < b.offset end)
  for _, pointer in ipairs(variable.pointers) do
    local target = self.targets[pointer.target]
    local address = string.unpack("=I8", bytes, pointer.offset + 1) - pointer.addend
    if target and not self.addresses[target] and name_of(target):find("compound_?literal") then
      self.addresses[target], queue[#queue + 1] = address, target
    end
    if target and self.addresses[target] ~= address then return false end
    pieces[#pieces + 1], from = bytes:sub(from, pointer.offset) .. ("\0"):rep(8), pointer.offset + 9
  end
  pieces[#pieces + 1] = bytes:sub(from)
  return references.digest(table.concat(pieces)) == variable.digest
end

---Finds each target's counterpart.
---@return kiln.Referent? one that differs
function Matching:match()
  local variables = {}
  for _, target in ipairs(self.targets) do
    for _, key in ipairs(target.keys) do
      local object = not self.addresses[target] and self.program.objects[key]
      if object then
        if object.is_function ~= (target.offset ~= nil) then return target end
        if target.is_variable and object.size ~= target.size then return target end
        self.addresses[target] = object.address
        if target.is_variable then variables[#variables + 1] = target end
      end
    end
  end
  for _, variable in ipairs(variables) do
    if not self:starts_equal(variable, variables) then return variable end
  end
  for _, target in ipairs(self.targets) do
    local address = self.addresses[target]
    if target.is_writable and not address then return target end
    if address and (self.homes[address] or address) % target.align ~= 0 then
      if target.is_variable then return target end
      self.addresses[target] = nil -- a short string that the compiler copies with aligned loads
    end
  end
  return nil
end

---@return string edits that point the library's words at the first tier's objects
function Matching:edits()
  local edits = {}
  for target, address in pairs(self.addresses) do
    references.add_edits(edits, target, self.homes[address] or address)
  end
  return table.concat(edits)
end

---@return table<integer, integer> jumps for the first tier's functions whose addresses may be held
function Matching:jumps()
  local jumps = {}
  for target in pairs(self.addresses) do
    for _, key in ipairs(target.offset and target.keys or {}) do
      local object = self.program.objects[key]
      if object then jumps[object.address] = target.offset end
    end
  end
  return jumps
end

---@param joints kiln.Joints
---@return boolean
local function has_state(joints)
  for _, target in ipairs(joints.targets) do
    if target.is_writable then return true end
  end
  return joints.obstacle ~= nil
end

---@param question kiln.Question
---@return kiln.Comparison
function M.compare(question)
  local joints = serial.decode(question.joints) ---@type kiln.Joints
  local outline = outlines.of_texts(question.preprocessed, question.request)
  local name, is_cast_to = outlines.difference(outline, joints.outline)
  local found = { name = name, obstacle = joints.obstacle, has_no_state = not (is_cast_to or has_state(joints)) }
  if name or joints.obstacle then return found end
  local matching = { program = M.read_program(question), targets = joints.targets, addresses = {} }
  matching.homes = question.homes or {}
  local differing = setmetatable(matching, Matching):match()
  found.name = differing and name_of(differing) or joints.processor_test
  if not differing then found.edits, found.jumps = matching:edits(), matching:jumps() end
  return found
end

---Runs on a worker.
---@param bytes string a kiln.Question
---@return string comparison
function M.run_job(bytes)
  return serial.encode(M.compare(serial.decode(bytes)))
end

return M
