-- Views that rearrange a tensor's axes, and joining tensors.
local arguments = require "kiln.tensor.arguments"
local core = require "kiln.core.tensor"

local M = {}

local fail, shape_text = arguments.fail, arguments.shape_text

---@param tensor kiln.Tensor
---@param ... integer|integer[]
---@return kiln.Tensor
function M.permute(tensor, ...)
  local own_shape, own_strides = arguments.tensor("permute", tensor).shape, tensor.strides
  local axes, shape, strides, inverse = arguments.integers("permute", "an axis", ...), {}, {}, {}
  if #axes ~= #own_shape then
    fail("permute", "shape %s has %d axes, got %d", shape_text(own_shape), #own_shape, #axes)
  end
  for position, given in ipairs(axes) do
    local axis = arguments.axis("permute", tensor, given)
    if inverse[axis + 1] then fail("permute", "axis %d is given twice", axis) end
    shape[position], strides[position], inverse[axis + 1] = own_shape[axis + 1], own_strides[axis + 1], position - 1
  end
  return core.restride(tensor, inverse, "permute", shape, strides)
end

---@param tensor kiln.Tensor
---@param axis integer?
---@return kiln.Tensor
function M.squeeze(tensor, axis)
  local shape, strides = arguments.tensor("squeeze", tensor).shape, tensor.strides
  if axis ~= nil then axis = arguments.axis("squeeze", tensor, axis) end
  for position = #shape, 1, -1 do
    if shape[position] == 1 and (axis == nil or axis == position - 1) then
      table.remove(shape, position)
      table.remove(strides, position)
    end
  end
  return core.restride(tensor, nil, "squeeze", shape, strides)
end

---@param tensor kiln.Tensor
---@param axis integer
---@return kiln.Tensor
function M.unsqueeze(tensor, axis)
  local shape, strides = arguments.tensor("unsqueeze", tensor).shape, tensor.strides
  local position = arguments.axis("unsqueeze", tensor, axis, #shape + 1) + 1
  table.insert(strides, position, position <= #shape and shape[position] * strides[position] or 1)
  table.insert(shape, position, 1)
  return core.restride(tensor, nil, "unsqueeze", shape, strides)
end

---@param tensor kiln.Tensor
---@param ... integer|integer[]
---@return kiln.Tensor
function M.expand(tensor, ...)
  local own_shape, own_strides = arguments.tensor("expand", tensor).shape, tensor.strides
  local shape, strides = arguments.integers("expand", "an extent", ...), {}
  local added = #shape - #own_shape
  local fits = added >= 0
  for position = 1, #shape do
    local own = position > added and own_shape[position - added] or nil
    if own and shape[position] == -1 then shape[position] = own end
    fits = fits and shape[position] >= 0 and (own == nil or own == 1 or own == shape[position])
    strides[position] = own == shape[position] and own_strides[position - added] or 0
  end
  if not fits then fail("expand", "cannot expand shape %s to %s", shape_text(own_shape), shape_text(shape)) end
  return core.restride(tensor, nil, "expand", shape, strides)
end

---The shape that two others broadcast to, or nil.
---@param a integer[]
---@param b integer[]
---@return integer[]?
function M.broadcast(a, b)
  if #a < #b then a, b = b, a end
  local shape = table.move(a, 1, #a, 1, {})
  for position, extent in ipairs(b) do
    local place = position + #a - #b
    if shape[place] == 1 then shape[place] = extent end
    if extent ~= 1 and extent ~= shape[place] then return nil end
  end
  return shape
end

---@param caller string
---@param tensors any
---@return kiln.Tensor first
local function check_list(caller, tensors)
  if type(tensors) ~= "table" or tensors[1] == nil then fail(caller, "expected a list of one or more tensors") end
  local count = 0
  for _ in pairs(tensors) do count = count + 1 end
  for position = 1, count do arguments.tensor(caller, tensors[position], position > 1 and tensors[1] or nil) end
  return tensors[1]
end

---@param caller string
---@param tensors kiln.Tensor[]
---@param free_axis integer? the one along which they may differ
local function check_alike(caller, tensors, free_axis)
  local expected = tensors[1].shape
  for position, tensor in ipairs(tensors) do
    local shape = tensor.shape
    local fits = #shape == #expected
    for place, extent in ipairs(shape) do fits = fits and (place - 1 == free_axis or extent == expected[place]) end
    if not fits then
      fail(caller, "tensor %d has shape %s, which does not fit the first's, %s",
        position, shape_text(shape), shape_text(expected))
    end
  end
end

---@param tensors kiln.Tensor[]
---@param axis integer
---@return kiln.Tensor
local function join(tensors, axis)
  local shape, dtype, total, start = tensors[1].shape, tensors[1].dtype, 0, 0
  for _, tensor in ipairs(tensors) do dtype, total = core.promote(dtype, tensor.dtype), total + tensor:size(axis) end
  shape[axis + 1] = total
  local result = core.empty(shape, dtype, tensors[1].device)
  for _, tensor in ipairs(tensors) do
    local part <close> = result:slice(axis, start, start + tensor:size(axis))
    local values <close> = tensor:detach()
    part:copy(values)
    start = start + tensor:size(axis)
  end
  return core.record("cat", result, axis, table.unpack(tensors))
end

---@param tensors kiln.Tensor[]
---@param axis integer?
---@return kiln.Tensor
function M.cat(tensors, axis)
  local first = check_list("kiln.cat", tensors)
  if first.ndim == 0 then fail("kiln.cat", "the tensors have no dimensions; use kiln.stack") end
  axis = arguments.axis("kiln.cat", first, axis or 0)
  check_alike("kiln.cat", tensors, axis)
  return join(tensors, axis)
end

---@param tensors kiln.Tensor[]
---@param axis integer?
---@return kiln.Tensor
function M.stack(tensors, axis)
  local first, layers = check_list("kiln.stack", tensors), {}
  axis = arguments.axis("kiln.stack", first, axis or 0, first.ndim + 1)
  check_alike("kiln.stack", tensors)
  for position, tensor in ipairs(tensors) do layers[position] = M.unsqueeze(tensor, axis) end
  return join(layers, axis)
end

return M
