-- Makes the two tiers one program. The second tier's library is loaded as usual, and each of its references to a
-- variable, a string or a function's address is then pointed at the first tier's. So state carries over with no copy,
-- and every address that was stored stays equal. The first tier's functions jump to their successors.
local interfaces = require "kiln.c.join.interfaces"
local outlines = require "kiln.c.join.outline"
local references = require "kiln.c.join.references"
local serial = require "kiln.core.serial"
local splice = require "kiln.core.splice"

local M = {}

-- How far apart code and data may be: 32 bits, less what a compiler may add to an address.
local REACH = (1 << 31) - (1 << 26)

---What the system compiler's build says of itself, for joining.
---@class kiln.Joints
---@field outline kiln.Outline
---@field targets kiln.Target[]
---@field obstacle string? why it cannot take over any running program
---@field processor_test string? the macro or header by which its code may depend on the processor

---Where the first tier's objects are.
---@class kiln.Program
---@field objects table<string, { address: integer, size: integer, is_function: boolean }> by a kiln.Target's keys
---@field data { address: integer, size: integer }
---@field zeroed { address: integer, size: integer }
---@field initial string the bytes of `data` before any code ran

---@class kiln.Join
---@field first kiln.Code
---@field program kiln.Program
---@field targets kiln.Target[]
---@field addresses table<kiln.Target, integer> of the first tier's counterparts
local Join = {}
Join.__index = Join

---@param program kiln.Program
---@param address integer
---@param size integer
---@return string? bytes nil outside the data that has an initialiser
local function initial_bytes(program, address, size)
  local offset = address - program.data.address
  return offset >= 0 and offset + size <= #program.initial and program.initial:sub(offset + 1, offset + size) or nil
end

---@param first kiln.Code
---@return kiln.Program
local function read_program(first)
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

---@param target kiln.Target
---@return string
local function name_of(target)
  local symbol = target.keys[1]:match(":(.*)") or "a string"
  return symbol:match("^kiln%.(.*)%.%d+$") or symbol
end

---Whether a variable starts with the same value in both builds. A compound literal has no name to be found by, so
---its counterpart is whatever the same pointer leads to.
---@param variable kiln.Target
---@param queue kiln.Target[] gains the variables that are found in that way
---@return boolean
function Join:starts_equal(variable, queue)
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
---@return kiln.Target? one that differs
function Join:match()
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
    if address and address % target.align ~= 0 then
      if target.is_variable then return target end
      self.addresses[target] = nil -- a short string that the compiler copies with aligned loads
    end
  end
  return nil
end

---Whether no data of the module's own can outlive a call. So it is with most ops, whose vector types differ between
---the compilers but only ever hold temporaries.
---@param interface kiln.Interface
---@param joints kiln.Joints
---@return boolean
local function keeps_nothing(interface, joints)
  for _, target in ipairs(joints.targets) do
    if target.is_writable then return false end
  end
  return not joints.obstacle and interfaces.passes_only_numbers(interface)
end

---@param name string
---@return string
local function disagreement(name)
  return ("the compilers disagree on '%s'"):format(name)
end

---@param first kiln.Code from TinyCC
---@param artifact kiln.Artifact
---@param request kiln.Request
---@return kiln.Join? join if the variables match, which may not be enough
---@return string? reason why the artifact cannot take over that code's data
---@return boolean? has_no_data there is none to take over, so the artifact may run all the same
function M.plan(first, artifact, request)
  local name = interfaces.difference(first.interface, artifact.interface)
  if name then return nil, disagreement(name) end
  local joints = serial.decode(assert(artifact.joints)) ---@type kiln.Joints
  local definition, is_cast_to = outlines.difference(outlines.of_texts(first.preprocessed, request), joints.outline)
  local has_no_data = not is_cast_to and keeps_nothing(first.interface, joints)
  if definition then return nil, disagreement(definition), has_no_data end
  if joints.obstacle then return nil, joints.obstacle end
  local join = { first = first, program = read_program(first), targets = joints.targets, addresses = {} }
  local differing = setmetatable(join, Join):match()
  if differing then return nil, disagreement(name_of(differing)), has_no_data end
  return join, joints.processor_test and disagreement(joints.processor_test), has_no_data
end

---@param base integer
---@param size integer
---@return boolean
function Join:is_near(base, size)
  local start = splice.number(self.first.base)
  return math.max(base + size, start + self.first.size) - math.min(base, start) < REACH
end

---Points a loaded library that nothing has run at the first tier's objects.
---@param image string
---@param loaded lightuserdata
---@param size integer
---@return lightuserdata? base where its code is to run from
---@return string? problem
function Join:attach(image, loaded, size)
  local base, edits = splice.number(loaded), {}
  if not self:is_near(base, size) then
    local room = splice.number(self.first.room)
    local copied, problem = splice.copy(image, base, room, self.first.room_size)
    if not copied then return nil, problem end
    base = room
  end
  for target, address in pairs(self.addresses) do
    for at = 1, #target.sites, string.packsize(references.SITE) do
      local site, is_distance, addend = string.unpack(references.SITE, target.sites, at)
      edits[#edits + 1] = string.pack("=I8I4I4", address + addend, site, is_distance)
    end
  end
  local rewritten, problem = splice.rewrite(image, base, table.concat(edits))
  if not rewritten then return nil, problem end
  return splice.pointer(base)
end

---Sends every call of a first-tier function whose address may be held on to its successor.
---@param code kiln.Code the library, attached
function Join:redirect(code)
  for target in pairs(self.addresses) do
    for _, key in ipairs(target.offset and target.keys or {}) do
      local object = self.program.objects[key]
      if object then splice.redirect(object.address, splice.number(code.base) + target.offset) end
    end
  end
end

---Gives the first tier's variables their initial values again.
---@param first kiln.Code
function M.reset(first)
  local program = read_program(first)
  splice.fill(program.data.address, program.data.size, program.initial)
  splice.fill(program.zeroed.address, program.zeroed.size, "")
end

return M
