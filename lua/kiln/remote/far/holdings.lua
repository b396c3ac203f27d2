-- Values on the far side: what it holds for the near side under handles, and how they are read and written.
local core = require "kiln.core.tensor"
local protocol = require "kiln.remote.protocol"
local tensors = require "kiln.core.remote_tensor"

local M = {}

local expect = protocol.expect
local NULL = require("kiln.core.value").null

local held, unused, highest = {}, {}, 0

---The handles that the current reply gives out.
local issued = {}

---The tensors in the current request, by their positions; and those in its reply that require gradients.
---@type table<integer, kiln.Tensor>?, table?
local borrowed, tracked

---@param value any a tensor among them is a block, and is freed when it is released
---@return integer handle
function M.hold(value)
  local handle = table.remove(unused)
  if not handle then
    if highest == protocol.MAX_HANDLE then error("the remote machine holds too many tensors and values", 0) end
    highest, handle = highest + 1, highest + 1
  end
  held[handle], issued[#issued + 1] = value, handle
  return handle
end

---@param handle integer
function M.release(handle)
  local value = held[handle]
  if value == nil then return end
  if core.is_tensor(value) then value:free() end
  held[handle], unused[#unused + 1] = nil, handle
end

---For a reply that nobody will read.
function M.take_back()
  while issued[1] do M.release(table.remove(issued)) end
end

function M.begin_request()
  if issued[1] then issued = {} end
  borrowed, tracked = nil, nil
end

---@return table<integer, kiln.Tensor>?
function M.borrowed()
  return borrowed
end

---@param handle any
---@param ... any the offset, dtype, shape and strides
---@return kiln.Tensor
function M.view(handle, ...)
  protocol.require(core.is_tensor(held[handle]), "an unknown block")
  return tensors.view(held[handle], ...)
end

local Held = {}

---Marks a value to be sent as a handle, even if it is plain data.
---@param value any
---@return table
function M.by_handle(value)
  return setmetatable({ value }, Held)
end

---@param data any
---@return kiln.Tensor
local function revive_tensor(data)
  local position = expect(expect(data, "table", "a tensor")[1], "integer", "a tensor's position")
  borrowed = borrowed or {}
  protocol.require(position >= 1 and position <= #borrowed + 1, "a tensor's position is out of turn")
  if not borrowed[position] then
    borrowed[position] = M.view(table.unpack(data, 2, 6))
    if data[7] then borrowed[position].requires_grad = true end
  end
  return borrowed[position]
end

---@param name any
---@param data any
---@return any
function M.revive(name, data)
  if name == "tensor" then return revive_tensor(data) end
  if name == "parcel" then return require("kiln.remote.far.copies").unpack(data) end
  if name == "null" then return NULL end
  protocol.require(name == "handle" and held[data] ~= nil, "an unknown handle or kind of value")
  return held[data]
end

---The backward pass through one call.
---@param arguments table<integer, kiln.Tensor>
---@param outputs kiln.History[] which fills up as the reply is written
---@return fun(gradients: table<integer, kiln.Tensor>): table<integer, kiln.Tensor>
local function backward_of(arguments, outputs)
  local graph, positions = require "kiln.autograd.graph", {}
  for position, tensor in ipairs(arguments) do
    if core.tracked(tensor) then positions[core.history(tensor)] = position end
  end
  return function(gradients)
    local root, found = core.zeros({}, "float32", "cpu"), {}
    graph.attach(root, { name = "a remote call", inputs = outputs, backward = function() return gradients end })
    for leaf, total in next, require("kiln.autograd.backward").propagate(root, root:detach(), true) do
      if positions[leaf] then
        found[positions[leaf]] = total:detach()
      elseif not leaf.frozen then -- a tensor that was made on this machine
        leaf.grad = leaf.grad and leaf.grad:detach() + total or total:clone()
      end
    end
    return found
  end
end

---A view of an argument is described as that, so that the two share a storage on the near side too.
---@param tensor kiln.Tensor
---@return table
local function place(tensor)
  local low, first, high = tensors.span(tensor)
  for position, argument in ipairs(borrowed or {}) do
    if core.storage(argument) == core.storage(tensor) then
      local lowest, _, highest_end = tensors.span(argument)
      if lowest <= low and high <= highest_end then return { within = position, offset = first - lowest } end
    end
  end
  return { handle = M.hold(tensor:detach()), device = tensor.device, bytes = high - low, offset = first - low }
end

---@param tensor kiln.Tensor
---@return string name
---@return any data
local function describe_tensor(tensor)
  for position, argument in ipairs(borrowed or {}) do
    if rawequal(argument, tensor) then return "argument", position end
  end
  local data = place(tensor)
  data.dtype, data.shape, data.strides, data.loss = tensor.dtype, tensor.shape, tensor.strides, core.loss(tensor)
  if core.tracked(tensor) then
    data.is_tracked, tracked = true, tracked or {}
    if not tracked[1] then data.backward = backward_of(borrowed or {}, tracked) end
    table.insert(tracked, require("kiln.autograd.graph").source(tensor))
  end
  return "tensor", data
end

local shape_metatable = getmetatable(core.empty({}, "uint8", "cpu").shape)

---@param value any
---@return string? name
---@return any data
function M.describe(value)
  if core.is_tensor(value) then return describe_tensor(value) end
  if rawequal(value, NULL) then return "null" end
  if getmetatable(value) == Held then
    value = value[1]
  elseif type(value) == "table" and getmetatable(value) == shape_metatable then
    return nil
  end
  return type(value) == "function" and "function" or "object", M.hold(value)
end

return M
