-- Makes the two tiers one program. The second tier's library is loaded as usual, and each of its references to a
-- variable, a string or a function's address is then pointed at the first tier's. So state carries over with no copy,
-- and every address that was stored stays equal. The first tier's functions jump to their successors.
local comparisons = require "kiln.c.join.comparison"
local interfaces = require "kiln.c.join.interfaces"
local splice = require "kiln.core.splice"
local target = require "kiln.target"

local M = {}

-- This much preprocessed text takes a few milliseconds to compare.
local QUICK_BYTES = 256 << 10

---@class kiln.Join
---@field first kiln.Code
---@field edits string these are a kiln.Comparison's
---@field jumps table<integer, integer>
---@field leaves_room boolean? the room behind the first tier is for a later library
local Join = {}
Join.__index = Join

---@param first kiln.Code from TinyCC
---@param artifact kiln.Artifact
---@param request kiln.Request
---@return kiln.Question
local function question(first, artifact, request)
  return {
    request = request, preprocessed = assert(first.preprocessed), objects = assert(first.objects),
    initial_data = assert(first.initial_data), joints = assert(artifact.joints), homes = first.homes,
  }
end

---Has a worker compare the tiers, if that would hold up the script.
---@param first kiln.Code from TinyCC
---@param artifact kiln.Artifact
---@param request kiln.Request
---@param on_done fun(comparison: kiln.Comparison?, problem: string?)
---@return kiln.Job?
function M.compare_in_background(first, artifact, request, on_done)
  local size = 0
  for _, text in ipairs(first.preprocessed) do size = size + #text end
  if size <= QUICK_BYTES then return nil end
  local background = require "kiln.build.background"
  return (background.submit("kiln.c.join.comparison", question(first, artifact, request), on_done, { delay = 0 }))
end

---@param name string
---@return string
local function disagreement(name)
  return ("the compilers disagree on '%s'"):format(name)
end

---Most ops have no data that outlive a call: their vector types differ between the compilers, but only ever hold
---temporaries.
---@param first kiln.Code from TinyCC
---@param artifact kiln.Artifact
---@param request kiln.Request
---@param comparison kiln.Comparison? if a worker has made it
---@return kiln.Join? join if the variables match, which may not be enough
---@return string? reason why the artifact cannot take over that code's data
---@return boolean? has_no_data there is none to take over, so the artifact may run all the same
function M.plan(first, artifact, request, comparison)
  local name = interfaces.difference(first.interface, artifact.interface)
  if name then return nil, disagreement(name) end
  local found = comparison or comparisons.compare(question(first, artifact, request))
  local join = found.edits and setmetatable({ first = first, edits = found.edits, jumps = found.jumps }, Join) or nil
  local reason = found.name and disagreement(found.name) or found.obstacle
  return join, reason, reason ~= nil and found.has_no_state and interfaces.passes_only_numbers(first.interface)
end

---@return kiln.Window
function Join:window()
  local start = splice.number(self.first.base)
  local span = self.first.span or { low = start, high = start }
  local low, high = math.min(start, span.low), math.max(start + self.first.size, span.high)
  return { lowest = math.max(high - target.REACH, target.LOWEST_ADDRESS), highest = low + target.REACH }
end

---Gives up the room behind the first tier, if a library must be loaded there, since it cannot be copied there later.
---@return kiln.Window
function Join:make_way()
  if not target.LIBRARIES_CAN_MOVE then self.first.handle:release_room() end
  return self:window()
end

---Points a loaded library that nothing has run at the first tier's objects.
---@param image string
---@param loaded lightuserdata
---@param size integer
---@return lightuserdata? base where its code is to run from
---@return string? problem
function Join:attach(image, loaded, size)
  local base, window = splice.number(loaded), self:window()
  if base < window.lowest or base + size > window.highest then
    if self.leaves_room then return nil, "it was loaded too far from the running code" end
    local room = splice.number(self.first.room)
    local copied, problem = splice.copy(image, base, room, self.first.room_size)
    if not copied then return nil, problem end
    base = room
  end
  local rewritten, problem = splice.rewrite(image, base, self.edits)
  if not rewritten then return nil, problem end
  return splice.pointer(base)
end

---Sends every call of a first-tier function whose address may be held on to its successor.
---@param code kiln.Code the library, attached
function Join:redirect(code)
  for address, offset in pairs(self.jumps) do splice.redirect(address, splice.number(code.base) + offset) end
end

---Gives the first tier's variables their initial values again.
---@param first kiln.Code
function M.reset(first)
  local program = comparisons.read_program(first)
  splice.fill(program.data.address, program.data.size, program.initial)
  splice.fill(program.zeroed.address, program.zeroed.size, "")
  if first.homes then require("kiln.c.state").reset(first) end
end

return M
