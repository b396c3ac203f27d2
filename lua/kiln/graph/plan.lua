-- Turns a recording into the plan that src/bind/replay/replay.h describes: gives every temporary its memory, points
-- the stand-ins there, and finds the runs of steps that a device can take as one batch.
local core = require "kiln.core.tensor"
local listing = require "kiln.graph.listing"
local replay = require "kiln.core.replay"
local templates = require "kiln.graph.templates"

-- The kernels for tensor maths are chosen by their operands' alignment, so memory keeps its place within this.
local ALIGNMENT = 64

---Memory for the graph's own use. A block serves one buffer after another, all of its exact size, so that its guard
---bytes still show an overrun.
---@alias kiln.Blocks table<string, { tensor: kiln.Tensor, last: number }[]>

---@param buffer kiln.GraphBuffer
---@return integer padding before its first byte
local function padding_of(buffer)
  return (buffer.origin + buffer.low) % ALIGNMENT
end

---@param blocks kiln.Blocks
---@param buffer kiln.GraphBuffer
---@param last number
local function give_home(blocks, buffer, last)
  local bytes = padding_of(buffer) + buffer.high - buffer.low
  local key = buffer.device .. " " .. bytes
  blocks[key] = blocks[key] or {}
  local found
  for _, block in ipairs(blocks[key]) do
    if block.last < buffer.first then found = block end
  end
  if not found then
    found = { tensor = core.empty(bytes, "uint8", buffer.device) }
    table.insert(blocks[key], found)
  end
  found.last, buffer.home = last, replay.stand_in(found.tensor)
  replay.point(buffer.home, found.tensor, padding_of(buffer) - buffer.low)
end

---A native call may return a view with gaps, or one that starts off its alignment. A result that lies in it is then
---a view of plain bytes.
---@param buffer kiln.GraphBuffer
---@param places table<userdata, kiln.Place>
local function make_allocatable(buffer, places)
  if buffer.description.is_contiguous and padding_of(buffer) == 0 then return end
  local shift = padding_of(buffer) - buffer.low
  buffer.origin, buffer.low, buffer.high = buffer.origin - shift, 0, buffer.high + shift
  local bytes <close> = core.empty(buffer.high, "uint8", buffer.device)
  buffer.like, buffer.description = replay.stand_in(bytes), listing.describe(bytes)
  for _, place in next, places do
    if place.buffer == buffer then place.offset = place.offset + shift end
  end
end

---Numbers the buffers that the results lie in, after those that are listed.
---@param listed kiln.GraphBuffer[]
---@param places table<userdata, kiln.Place>
---@param values table templates, as from table.pack
local function list_results(listed, places, values)
  templates.map_list(values, "result", function(value)
    local place = places[value]
    local buffer = place and place.buffer
    if not buffer or buffer.role ~= "made" or buffer.number then return value end
    listed[#listed + 1], buffer.number = buffer, #listed + 1
    make_allocatable(buffer, places)
    place.is_whole = place.offset == 0 and place.description.key == buffer.description.key
    return value
  end)
end

---@param plan table
---@param recorder kiln.Recorder
---@param results table
---@param gradients table[]
local function list_buffers(plan, recorder, results, gradients)
  local listed = plan.buffers
  for _, buffer in ipairs(recorder.buffers) do
    if buffer.role == "argument" then listed[#listed + 1], buffer.number = buffer, #listed + 1 end
  end
  plan.argument_count = #listed
  list_results(listed, recorder.places, results)
  for _, entry in ipairs(gradients) do
    list_results(listed, recorder.places, { n = 1, entry[3] })
    entry.name, entry[1] = entry[1].name, entry[1].number or entry[1]
  end
  plan.result_count = #listed - plan.argument_count
  for _, buffer in ipairs(recorder.buffers) do
    if buffer.role == "captured" then listed[#listed + 1], buffer.home = buffer, buffer.like end
  end
end

---@param plan table
---@param recorder kiln.Recorder
local function give_homes(plan, recorder)
  local is_listed = { cpu = true }
  table.sort(recorder.buffers, function(a, b) return a.first < b.first end)
  for _, buffer in ipairs(recorder.buffers) do
    local has_home = buffer.home or buffer.number and buffer.device == "cpu"
    local last = buffer.last
    if last and not has_home then give_home(plan.blocks, buffer, buffer.number and math.huge or last) end
    if not is_listed[buffer.device] then
      plan.devices[#plan.devices + 1], is_listed[buffer.device] = buffer.device, true
    end
  end
end

---@param plan table
---@param lent userdata[]
local function point_stand_ins(plan, lent)
  local others = {}
  for stand_in, place in next, plan.places do
    local buffer = place.buffer
    local is_fixed = buffer.role == "captured" or place.is_in_step and buffer.home
    replay.mark(stand_in, not is_fixed and buffer.number or 0, place.offset, place)
    if is_fixed then
      replay.point(stand_in, buffer.home, place.offset)
    elseif place.is_in_step then
      table.insert(place.is_lent and lent or others, stand_in)
    end
  end
  plan.moving = table.move(others, 1, #others, #lent + 1, table.move(lent, 1, #lent, 1, {}))
end

---@param plan table
local function find_batches(plan)
  local steps, first = plan.steps, 1
  while steps[first] do
    local device, length = steps[first].device, 1
    while device and steps[first + length] and steps[first + length].device == device do length = length + 1 end
    for position, listed in ipairs(length > 1 and plan.devices or {}) do
      if listed == device then steps[first].batch_length, steps[first].batch_device = length, position end
    end
    first = first + length
  end
end

---@param guards kiln.Guard[]
---@return any[] PLAN_GUARDS
local function flatten(guards)
  local places = {}
  for place = 1, 3 * #guards do places[place] = false end -- so that those with nil stay in the array
  for position, guard in ipairs(guards) do
    places[3 * position - 2], places[3 * position - 1], places[3 * position] = guard.value, guard.holder, guard.key
  end
  return places
end

---@param recorder kiln.Recorder
---@param arguments table their templates
---@param results table likewise
---@param guards kiln.Guard[]
---@param gradients table[]
---@return kiln.Graph
return function(recorder, arguments, results, guards, gradients)
  local returns, lent = {}, {}
  local plan = {
    arguments, results, returns, lent, flatten(guards), gradients,
    guards = guards, steps = recorder.steps, places = recorder.places, buffers = {}, devices = {}, blocks = {},
  }
  for position, step in ipairs(plan.steps) do returns[position] = step.call and step.call[0] or false end
  list_buffers(plan, recorder, results, gradients)
  give_homes(plan, recorder)
  point_stand_ins(plan, lent)
  find_batches(plan)
  return replay.graph(plan)
end
