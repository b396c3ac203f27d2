-- The recorder: hears from the bindings of every step that a function takes (src/bind/tensor/recorder.h), and notes
-- which memory each uses. It holds none of the function's tensors, only stand-ins for them, so it can see at the
-- end whether one has been kept.
local core = require "kiln.core.tensor"
local listing = require "kiln.graph.listing"
local null = require("kiln.core.value").null
local replay = require "kiln.core.replay"
local templates = require "kiln.graph.templates"

---The memory of one storage.
---@class kiln.GraphBuffer
---@field role "argument"|"made"|"captured"
---@field name string
---@field device string
---@field storage lightuserdata
---@field origin integer the address that offsets count from
---@field low integer its bytes lie from this offset
---@field high integer up to this one
---@field like userdata a stand-in for its tensor; a captured one's points at it
---@field description kiln.Description its tensor's
---@field first integer the step from which it is needed
---@field last number? and the last that may use it
---@field is_written boolean?
---@field may_be_written boolean?
---@field number integer? its place among the arguments and results
---@field home userdata?

---What a stand-in stands for.
---@class kiln.Place
---@field buffer kiln.GraphBuffer
---@field offset integer
---@field description kiln.Description
---@field is_in_step boolean? and not only in a template of the graph's own
---@field is_lent boolean? a native call gets it
---@field is_whole boolean?
---@field is_fresh boolean?
---@field has_loss boolean?
---@field has_node boolean? in the gradient graph
---@field requires_grad boolean?

---A replay_step of src/bind/replay/replay.h. Its numbers are at its first places.
---@class kiln.GraphStep
---@field kind string
---@field name string
---@field tensors (userdata|kiln.Tensor)[] the stand-in that it writes, and those that it reads
---@field call table? the function, its arguments, and at 0 the templates of its results
---@field device string? the one that it only queues work on
---@field [string] any

---@class kiln.Recorder
---@field steps kiln.GraphStep[]
---@field buffers kiln.GraphBuffer[]
---@field places table<userdata, kiln.Place>
---@field by_keeper table<userdata, kiln.GraphBuffer> the arguments, and what has been made, while Lua can reach them
---@field captured table<lightuserdata, kiln.GraphBuffer>
---@field counts table<string, integer> of the buffers in each role
---@field exposed table<kiln.GraphBuffer, true> those whose address loaded code may have kept
---@field unswept integer the bytes that have joined them since the last look
---@field gradients table<kiln.History, kiln.GradientUse>
---@field adopted table<kiln.History, { example: kiln.Tensor?, buffer: kiln.GraphBuffer }>
---@field device_setting integer what kiln.set_device had chosen before the function ran
---@field uses_device_setting boolean?
---@field failure any
local Recorder = {}
Recorder.__index = Recorder

-- How much memory is worth a collection, to see which of it can be used again.
local SWEPT_BYTES = 8 << 20

---@return kiln.Recorder
function Recorder.new()
  return setmetatable({
    steps = {}, buffers = {}, places = {}, captured = {}, counts = {}, exposed = {}, unswept = 0, adopted = {},
    by_keeper = setmetatable({}, { __mode = "k" }), gradients = setmetatable({}, { __mode = "k" }),
    device_setting = replay.device_setting(),
  }, Recorder)
end

---Keeps the first error, in case the function catches it.
---@param problem any
function Recorder:spoil(problem)
  self.failure = self.failure or problem
end

---The innermost line of a script, as " at FILE:LINE".
---@return string
local function find_line()
  for level = 3, math.huge do
    local info = debug.getinfo(level --[[@as integer]], "Sl")
    if not info then break end
    if info.currentline > 0 and not listing.is_kilns(info) then
      return (" at %s:%d"):format(info.short_src, info.currentline)
    end
  end
  return ""
end

---@param name string
---@param why string
function Recorder:refuse(name, why)
  local message = ("kiln.graph: step %d (%s)%s %s, which cannot be replayed")
    :format(#self.steps + 1, self.calling or name ~= "" and name or "indexing", find_line(), why)
  self:spoil(message)
  error(message, 0)
end

-- Buffers.

---@param role string
---@param tensor kiln.Tensor
---@return kiln.GraphBuffer
function Recorder:add_buffer(role, tensor)
  local storage, keeper, address, low, high = replay.locate(tensor)
  self.counts[role] = (self.counts[role] or 0) + 1
  local buffer = {
    role = role, name = (role == "made" and "t" or "captured") .. self.counts[role], device = tensor.device,
    storage = storage, origin = address, low = low, high = high, like = replay.stand_in(tensor),
    description = listing.describe(tensor), first = #self.steps + 1,
  }
  self.buffers[#self.buffers + 1] = buffer
  if role == "captured" then
    self.captured[storage] = buffer
    replay.point(buffer.like, tensor, 0)
  else
    self.by_keeper[keeper] = buffer
  end
  return buffer
end

---@param tensor kiln.Tensor
---@return kiln.GraphBuffer?
function Recorder:find(tensor)
  local storage, keeper = replay.locate(tensor)
  return self.by_keeper[keeper] or self.captured[storage]
end

---A new stand-in. A tensor that is not known by now was there before the function ran.
---@param tensor kiln.Tensor
---@return userdata
---@return kiln.Place
function Recorder:result(tensor)
  local buffer = self:find(tensor) or self:add_buffer("captured", tensor)
  local _, _, address, low, high = replay.locate(tensor)
  local stand_in, offset = replay.stand_in(tensor), address - buffer.origin
  if buffer.role == "captured" then
    buffer.low, buffer.high = math.min(buffer.low, offset + low), math.max(buffer.high, offset + high)
  end
  self.places[stand_in] = { buffer = buffer, offset = offset, description = listing.describe(tensor) }
  return stand_in, self.places[stand_in]
end

---A stand-in for the coming step.
---@param tensor kiln.Tensor
---@return userdata
---@return kiln.Place
function Recorder:use(tensor)
  local stand_in, place = self:result(tensor)
  place.is_in_step, place.buffer.last = true, math.max(place.buffer.last or 0, #self.steps + 1)
  return stand_in, place
end

---@param tensor kiln.Tensor
---@param name string
---@return kiln.Tensor own the one that the function is to use
---@return kiln.GraphBuffer
---@return userdata template
function Recorder:add_argument(tensor, name)
  local own = replay.separate(tensor)
  local buffer = self:add_buffer("argument", own)
  local template, place = self:result(own)
  buffer.name, buffer.first, place.requires_grad = name, 0, tensor.requires_grad
  return own, buffer, template
end

---@return table<kiln.GraphBuffer, true> those that a script could still use
function Recorder:find_reachable()
  collectgarbage()
  collectgarbage() -- the first leaves what awaits a finalizer
  local reachable = {}
  for _, buffer in next, self.by_keeper do reachable[buffer] = replay.is_open(buffer.storage) or nil end
  return reachable
end

---Loaded code may keep an address for as long as its tensor lives, so such memory is not reused before then.
---@param buffer kiln.GraphBuffer
function Recorder:expose(buffer)
  if buffer.role ~= "made" or self.exposed[buffer] then return end
  self.exposed[buffer], buffer.last, self.unswept = true, math.huge, self.unswept + buffer.high - buffer.low
end

function Recorder:sweep()
  local reachable = self:find_reachable()
  for buffer in next, self.exposed do
    if not reachable[buffer] then self.exposed[buffer], buffer.last = nil, #self.steps end
  end
  self.unswept = 0
end

---A replay would leave a kept tensor as it is, and the next would not start from it.
function Recorder:check_nothing_is_kept()
  local reachable = self:find_reachable()
  for _, buffer in ipairs(self.buffers) do
    if reachable[buffer] then
      local step = self.steps[buffer.first]
      local what = buffer.role == "argument" and buffer.name
        or ("the tensor that step %d (%s) makes"):format(buffer.first, step and step.name or "kiln.empty")
      error(("kiln.graph: the function keeps %s, which a replay would not renew; return it, or copy it into a "
        .. "tensor that is made beforehand"):format(what), 0)
    end
  end
end

-- Steps. Each public method below is an event of the bindings.

---@param step table
---@param out kiln.Tensor? what it writes
---@param ... kiln.Tensor?
function Recorder:add(step, out, ...)
  step.tensors = {}
  for position, tensor in next, { out, ... } do step.tensors[position] = self:use(tensor) end
  if out then self.places[step.tensors[1]].buffer.is_written = true end
  self.steps[#self.steps + 1] = step
end

---A tensor that is the graph's own and never changes.
---@param step kiln.GraphStep
---@param position integer
---@param tensor kiln.Tensor
local function add_constant(step, position, tensor)
  step.tensors[position] = tensor
  step.shown = step.shown or {}
  step.shown[position] = tensor:numel() > 0 and step.kind == "apply" and tensor:reshape(-1)[0] or "constant"
end

---@param tensor kiln.Tensor
function Recorder:make(tensor)
  if self.unswept > SWEPT_BYTES then self:sweep() end
  self:add_buffer("made", tensor)
end

---@param name string
---@param out kiln.Tensor one that has just been filled from Lua
function Recorder:constant(name, out)
  local step = { kind = "copy", name = name }
  self:add(step, out)
  add_constant(step, 2, core.tensor(out))
end

---A number is spread over a small output's shape once, so that a replay is one call of a kernel.
---@param name string
---@param operation integer
---@param count integer
---@param dtype kiln.Dtype
---@param out kiln.Tensor
---@param ... any for each operand, its Lua value and its bytes if that is a number
function Recorder:apply(name, operation, count, dtype, out, ...)
  local step, values, tensors = { kind = "apply", name = name, operation = operation, dtype = dtype }, { ... }, {}
  for position = 1, count do
    if core.is_tensor(values[2 * position - 1]) then tensors[position] = values[2 * position - 1] end
  end
  self:add(step, out, table.unpack(tensors, 1, count))
  local shape = out:numel() <= replay.SINGLE_KERNEL_ELEMENTS and out.shape or {}
  for position = 1, count do
    if not tensors[position] then
      add_constant(step, position + 1, replay.constant(values[2 * position], dtype, shape))
    end
  end
end

function Recorder:copy(name, to, from)
  self:add({ kind = "copy", name = name }, to, from)
end

function Recorder:transfer(name, to, from)
  self:add({ kind = "transfer", name = name, device = to.device == from.device and to.device or nil }, to, from)
end

function Recorder:fill(name, to, element)
  self:add({ kind = "fill", name = name, element = element, device = to.device ~= "cpu" and to.device or nil }, to)
end

function Recorder:reduce(name, operation, out, input, ...)
  self:add({ kind = "reduce", name = name, operation = operation, ... }, out, input)
end

function Recorder:routine(name, routine, out, a, b, axis, failure)
  if failure then return self:spoil(("%s: %s"):format(name, failure)) end
  self:add({ kind = "routine", name = name, operation = routine, axis }, out, a, b)
end

---The function leaves out a device, or its number.
function Recorder:use_device_setting()
  self.uses_device_setting = true
end

function Recorder:draw(kind, name, out, ...)
  self:add({ kind = kind, name = name, ... }, out)
end

---The stand-in for a tensor that a native call has returned, and the tensor that the function is to get.
---@param tensor kiln.Tensor
---@param fresh kiln.Tensor[] the new ones among this call's results so far
---@return userdata
---@return kiln.Tensor
function Recorder:take_result(tensor, fresh)
  if self:find(tensor) or replay.is_held(tensor) then return (self:use(tensor)), tensor end
  if tensor.requires_grad then self:refuse("", "has a gradient of its own") end
  local storage, _, address, low, high = replay.locate(tensor)
  for _, other in ipairs(fresh) do
    local other_storage, _, start, other_low, other_high = replay.locate(other)
    if other_storage == storage and address + low < start + other_high and start + other_low < address + high then
      self:refuse("", "returns new tensors that share their memory")
    end
  end
  fresh[#fresh + 1] = tensor
  local own = replay.separate(tensor)
  if core.loss(tensor) then core.set_loss(own, core.loss(tensor)) end
  self:add_buffer("made", own)
  local stand_in, place = self:use(own)
  place.is_fresh = true
  return stand_in, own
end

---@param results table from table.pack
---@return table templates
---@return table results for the function
function Recorder:take_results(results)
  local fresh, owns = {}, {}
  local expected = templates.map_list(results, "result", function(value)
    if value == nil then return nil end
    if not core.is_tensor(value) then self:refuse("", ("returns a %s to Lua"):format(type(value))) end
    local stand_in, own = self:take_result(value, fresh)
    owns[stand_in] = own
    return stand_in
  end)
  return expected, templates.map_list(expected, "result", function(stand_in) return owns[stand_in] end)
end

---@param is_launch boolean
---@param value any an argument that is no tensor or table
function Recorder:check_argument(is_launch, value)
  if type(value) == "function" and debug.getinfo(value, "S").what ~= "C" then
    self:refuse("", "takes a Lua callback")
  elseif is_launch and type(value) == "userdata" and value ~= null then
    self:refuse("", "takes a C value (pass a tensor or a table)")
  end
end

---@param name string
---@param is_launch boolean
---@param callable any
---@param ... any
---@return any ...
function Recorder:run(name, is_launch, callable, ...)
  self.calling = name
  if select("#", ...) > replay.MAX_ARGUMENTS then self:refuse("", "has too many arguments") end
  local step, given = { kind = "call", name = name, tensors = {}, operation = select("#", ...) }, {}
  local arguments = templates.map_list(table.pack(...), "argument", function(value)
    if not core.is_tensor(value) then self:check_argument(is_launch, value) end
    if not core.storage(value) then return value end
    local stand_in, place = self:use(value)
    place.is_lent, given[#given + 1] = not is_launch, { value, core.version(value), place.buffer }
    return stand_in
  end)
  local expected, results = self:take_results(table.pack(callable(...)))
  for _, use in ipairs(given) do
    local tensor, version, buffer = table.unpack(use)
    buffer.is_written = buffer.is_written or core.version(tensor) ~= version
    buffer.may_be_written = buffer.may_be_written or not is_launch -- as through a const kiln_tensor *
    if buffer.role ~= "captured" and replay.is_held(tensor) then self:refuse("", "keeps one of its tensors") end
    if is_launch then step.device = buffer.device end
    self:expose(buffer)
  end
  step.call = table.move(arguments, 1, arguments.n, 2, { [0] = expected, callable })
  step.result_count, self.calling = expected.n, nil
  table.insert(self.steps, step)
  return table.unpack(results, 1, results.n)
end

---The function to run under the recorder in place of a callable, if that is more than one step.
---@param callable any
---@return function?
function Recorder.open(_, callable)
  return require("kiln.cxx.paddle").differentiable_behind(callable)
end

function Recorder:call(name, callable, ...)
  return self:run(name or listing.name_of(callable), false, callable, ...)
end

function Recorder:launch(name, callable, ...)
  return self:run(name, true, callable, ...)
end

---The function reads, sets or adds to a grad. Unlike the events above, this is called with recording on.
---@param history kiln.History
---@param how "read"|"set"|"add"
function Recorder:touch_grad(history, how)
  require("kiln.graph.gradients").touch(self, history, how)
end

---Likewise. A tensor that has never had a grad may have one by the time of a replay.
---@param tensor kiln.Tensor
function Recorder:read_grad(tensor)
  self:touch_grad(require("kiln.autograd.graph").history_of(tensor), "read")
end

return Recorder
