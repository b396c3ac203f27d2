-- The tensor methods beyond arithmetic, loaded when a script first asks for one. Elementwise ones come from the
-- table in src/tensor/operations.h. The others bring their operands to the form that a routine of
-- src/tensor/compute.h takes, by views and conversions, which have gradients of their own.
local arguments = require "kiln.tensor.arguments"
local core = require "kiln.core.tensor"
local shapes = require "kiln.tensor.shapes"

local fail, shape_text = arguments.fail, arguments.shape_text
local elementwise = core.elementwise()

local methods = {
  permute = shapes.permute, squeeze = shapes.squeeze, unsqueeze = shapes.unsqueeze, expand = shapes.expand,
}

local ELEMENTWISE = "sign exp log sqrt rsqrt sin cos tanh sigmoid erf floor ceil round pow lt le gt ge eq ne"
for name in ELEMENTWISE:gmatch("%S+") do methods[name] = elementwise[name] end

local PARTS = { complex64 = "float32", complex128 = "float64" }

---@param tensor kiln.Tensor a complex one
---@return kiln.Tensor re
---@return kiln.Tensor im
local function split(tensor)
  return tensor:to(PARTS[tensor.dtype]), (tensor * { 0, -1 }):to(PARTS[tensor.dtype])
end

---@param re kiln.Tensor
---@param im kiln.Tensor
---@return kiln.Tensor
local function join(re, im)
  return re + im:to(core.promote(im.dtype, "complex64")) * { 0, 1 }
end

function methods.abs(...)
  local size = elementwise.abs(...)
  return size:to(PARTS[size.dtype] or size.dtype)
end

function methods.clamp(tensor, low, high)
  arguments.tensor("clamp", tensor)
  if low == nil and high == nil then fail("clamp", "expected a lower bound, an upper bound or both") end
  if high == nil then return elementwise.clamp_min(tensor, low) end
  if low == nil then return elementwise.clamp_max(tensor, high) end
  return elementwise.clamp(tensor, low, high)
end

---The dtype in which routines take a tensor's values.
---@param caller string
---@param dtype kiln.Dtype
---@return kiln.Dtype
local function wide_dtype(caller, dtype)
  if PARTS[dtype] then fail(caller, "not defined for %s", dtype) end
  if dtype == "float64" or dtype == "uint64" then return dtype end
  return dtype:find("float") and "float32" or "int64"
end

---The tensor as contiguous rows along an axis, which changes places with the last.
---@param tensor kiln.Tensor
---@param axis integer
---@param dtype kiln.Dtype
---@return kiln.Tensor
local function to_rows(tensor, axis, dtype)
  if tensor.ndim == 0 then tensor = tensor:reshape(1) end
  if axis < tensor.ndim - 1 then tensor = tensor:transpose(axis, -1) end
  return tensor:contiguous():to(dtype)
end

---Undoes `to_rows` for a result.
---@param rows kiln.Tensor
---@param axis integer
---@param ndim integer
---@return kiln.Tensor
local function from_rows(rows, axis, ndim)
  if ndim == 0 then return rows:reshape({}) end
  return axis < ndim - 1 and rows:transpose(axis, -1):contiguous() or rows
end

---Runs a routine whose result has the shape of its input.
---@param name string
---@param tensor kiln.Tensor
---@param axis any
---@param dtype kiln.Dtype the result's
---@return kiln.Tensor
local function scan(name, tensor, axis, dtype)
  axis = arguments.axis(name, tensor, axis)
  local rows = to_rows(tensor, axis, wide_dtype(name, dtype))
  local result = core.run(rows, nil, nil, name, rows.shape, nil, name)
  return from_rows(core.record(name, result, rows):to(dtype), axis, tensor.ndim)
end

for _, name in ipairs({ "softmax", "log_softmax" }) do
  methods[name] = function(tensor, axis)
    local dtype = arguments.tensor(name, tensor).dtype
    return scan(name, tensor, axis, (dtype == "bool" or dtype:find("int")) and "float32" or dtype)
  end
end

function methods.cumsum(tensor, axis)
  local dtype = arguments.tensor("cumsum", tensor).dtype
  if PARTS[dtype] then
    local re, im = split(tensor)
    return join(re:cumsum(axis), im:cumsum(axis))
  end
  return scan("cumsum", tensor, axis, dtype:find("float") and dtype or wide_dtype("cumsum", dtype))
end

---The first `count` positions along an axis, in the order of a routine.
---@param caller string
---@param routine string
---@param tensor kiln.Tensor
---@param axis integer
---@param count integer?
---@return kiln.Tensor
local function positions(caller, routine, tensor, axis, count)
  local rows = to_rows(tensor:detach(), axis, wide_dtype(caller, tensor.dtype))
  local shape = rows.shape
  shape[#shape] = count or shape[#shape]
  return from_rows(core.run(rows, nil, nil, routine, shape, "int64", caller), axis, tensor.ndim)
end

---The extent of an axis that `arguments.axis` has allowed.
---@param tensor kiln.Tensor
---@param axis integer
---@return integer
local function extent_of(tensor, axis)
  return tensor.shape[axis + 1] or 1
end

for _, name in ipairs({ "argmax", "argmin" }) do
  methods[name] = function(tensor, given_axis, options)
    arguments.tensor(name, tensor)
    local axis, keepdim = arguments.reduction(name, given_axis, options)
    local searched = axis == nil and tensor:detach():reshape(tensor:numel()) or tensor
    local along = arguments.axis(name, searched, axis == nil and 0 or axis)
    if extent_of(searched, along) == 0 then
      fail(name, "no elements to choose from in shape %s", shape_text(tensor.shape))
    end
    local found = positions(name, name, searched, along, 1)
    if not keepdim then return found:squeeze(along) end
    while found.ndim < tensor.ndim do found = found:unsqueeze(0) end
    return tensor.ndim == 0 and found:squeeze() or found
  end
end

-- Over no elements, `any` is false and `all` is true.
for name, reduction in pairs({ any = "max", all = "min" }) do
  methods[name] = function(tensor, given_axis, options)
    local truths = arguments.tensor(name, tensor):detach():to("bool")
    local axis, keepdim = arguments.reduction(name, given_axis, options)
    if axis ~= nil then arguments.axis(name, truths, axis) end
    if truths:numel() > 0 then return truths[reduction](truths, axis, { keepdim = keepdim }) end
    return truths:sum(axis, { keepdim = keepdim }):eq(name == "all" and 0 or 1)
  end
end

---@param caller string
---@param tensor kiln.Tensor
---@param axis integer
---@param indices kiln.Tensor int64, with as many axes as the tensor
---@return kiln.Tensor
local function gather(caller, tensor, axis, indices)
  if tensor.ndim == 0 then
    return gather(caller, tensor:reshape(1), 0, indices:reshape(indices:numel())):reshape(indices.shape)
  end
  if tensor:size(axis) == 0 and indices:numel() > 0 then
    fail(caller, "no elements to choose from in shape %s", shape_text(tensor.shape))
  end
  local result = core.run(tensor, indices, axis, "gather", indices.shape, nil, caller)
  return core.record("gather", result, tensor, indices, axis)
end

---@param caller string
---@param tensor kiln.Tensor
---@param indices any a tensor of integers, or a table of them
---@return kiln.Tensor
local function check_indices(caller, tensor, indices)
  if type(indices) == "table" then return core.tensor(indices, "int64", tensor.device) end
  if not arguments.tensor(caller, indices, tensor).dtype:find("int") then
    fail(caller, "the indices must be integers, got %s", indices.dtype)
  end
  return indices:to("int64")
end

function methods.gather(tensor, axis, indices)
  axis = arguments.axis("gather", arguments.tensor("gather", tensor), axis)
  indices = check_indices("gather", tensor, indices)
  local fits = indices.ndim == tensor.ndim
  for position, extent in ipairs(indices.shape) do
    fits = fits and (position == axis + 1 or extent <= tensor:size(position - 1))
  end
  if not fits then
    fail("gather", "indices of shape %s do not fit shape %s: they need as many axes, and only axis %d may be longer",
      shape_text(indices.shape), shape_text(tensor.shape), axis)
  end
  return gather("gather", tensor, axis, indices)
end

function methods.index_select(tensor, axis, indices)
  axis = arguments.axis("index_select", arguments.tensor("index_select", tensor), axis)
  indices = check_indices("index_select", tensor, indices)
  if indices.ndim > 1 then
    fail("index_select", "the indices must have one axis, got shape %s", shape_text(indices.shape))
  end
  if tensor.ndim == 0 then
    local count = indices:numel()
    if count ~= 1 then fail("index_select", "a tensor with no axes takes one index, got %d", count) end
    return gather("index_select", tensor, axis, indices:reshape {})
  end
  local shape, line = tensor.shape, {}
  for position = 1, #shape do line[position] = 1 end
  shape[axis + 1], line[axis + 1] = indices:numel(), indices:numel()
  return gather("index_select", tensor, axis, indices:reshape(line):expand(shape))
end

function methods.masked_select(tensor, mask)
  local caller = "masked_select"
  arguments.tensor(caller, mask, arguments.tensor(caller, tensor))
  if mask.dtype ~= "bool" then fail(caller, "the mask must be bool, got %s", mask.dtype) end
  local shape = shapes.broadcast(tensor.shape, mask.shape)
  if not shape then
    fail(caller, "shapes %s and %s do not broadcast", shape_text(tensor.shape), shape_text(mask.shape))
  end
  local recorder = core.recorder()
  if recorder then recorder:refuse(caller, "has an output whose size depends on data") end
  local truths = mask:expand(shape):reshape(-1)
  local chosen = core.run(truths, nil, nil, "nonzero", truths:sum():item(), "int64", caller)
  return gather(caller, tensor:expand(shape):reshape(-1), 0, chosen)
end

---@param caller string
---@param tensor kiln.Tensor
---@param given_axis any
---@param options any
---@return kiln.Tensor indices
---@return integer axis
local function argsort(caller, tensor, given_axis, options)
  local axis, descending = arguments.axis_and_option(caller, given_axis, options, "descending")
  axis = arguments.axis(caller, arguments.tensor(caller, tensor), axis == nil and -1 or axis)
  return positions(caller, descending and "descending" or "ascending", tensor, axis), axis
end

function methods.argsort(tensor, axis, options)
  return (argsort("argsort", tensor, axis, options))
end

function methods.sort(tensor, given_axis, options)
  local indices, axis = argsort("sort", tensor, given_axis, options)
  return gather("sort", tensor, axis, indices), indices
end

function methods.topk(tensor, count, given_axis, options)
  local axis, largest = arguments.axis_and_option("topk", given_axis, options, "largest")
  axis = arguments.axis("topk", arguments.tensor("topk", tensor), axis == nil and -1 or axis)
  count = arguments.integer("topk", count, "the count")
  if count < (tensor.ndim == 0 and 1 or 0) or count > extent_of(tensor, axis) then
    fail("topk", "cannot take %d elements along axis %d of shape %s", count, axis, shape_text(tensor.shape))
  end
  local indices = positions("topk", largest == false and "ascending" or "descending", tensor, axis, count)
  return gather("topk", tensor, axis, indices), indices
end

---@param tensor kiln.Tensor
---@return integer[]
local function leading_axes(tensor)
  return table.move(tensor.shape, 1, tensor.ndim - 2, 1, {})
end

---@param leading integer[]
---@param rows integer
---@param columns integer
---@return integer[]
local function stack_shape(leading, rows, columns)
  return table.move({ rows, columns }, 1, 2, #leading + 1, table.move(leading, 1, #leading, 1, {}))
end

---The product of two stacks of matrices, of one wide dtype, whose leading axes broadcast to `leading`.
---@param a kiln.Tensor
---@param b kiln.Tensor
---@param leading integer[]
---@return kiln.Tensor
local function multiply(a, b, leading)
  local rows, depth, columns = a:size(-2), a:size(-1), b:size(-1)
  local shape = stack_shape(leading, rows, columns)
  if #leading > 0 and b.ndim == 2 and depth > 0 then -- one tall product, whose gradient for `b` needs no sum
    return multiply(a:reshape(-1, depth), b, {}):reshape(shape)
  elseif #leading > 0 then
    a, b = a:expand(stack_shape(leading, rows, depth)), b:expand(stack_shape(leading, depth, columns))
  end
  return core.record("matmul", core.run(a, b, nil, "matmul", shape, nil, "matmul"), a, b)
end

---The same for complex matrices, from the products of their parts.
---@param a kiln.Tensor
---@param b kiln.Tensor
---@param leading integer[]
---@return kiln.Tensor
local function multiply_complex(a, b, leading)
  local a_re, a_im = split(a)
  local b_re, b_im = split(b)
  local re = multiply(a_re, b_re, leading) - multiply(a_im, b_im, leading)
  local im = multiply(a_re, b_im, leading) + multiply(a_im, b_re, leading)
  return join(re, im)
end

function methods.matmul(a, b)
  arguments.tensor("matmul", b, arguments.tensor("matmul", a))
  local dtype = core.promote(a.dtype, b.dtype)
  if dtype == "bool" then fail("matmul", "not defined for bool") end
  local left, right = a.ndim == 1 and a:unsqueeze(0) or a, b.ndim == 1 and b:unsqueeze(1) or b
  local leading = a.ndim > 0 and b.ndim > 0 and left:size(-1) == right:size(-2)
    and shapes.broadcast(leading_axes(left), leading_axes(right))
  if not leading then
    fail("matmul", "cannot multiply shapes %s and %s", shape_text(a.shape), shape_text(b.shape))
  end
  ---@cast leading integer[]
  local result
  if PARTS[dtype] then
    result = multiply_complex(left:to(dtype), right:to(dtype), leading)
  else
    local wide = wide_dtype("matmul", dtype)
    result = multiply(left:to(wide), right:to(wide), leading):to(dtype)
  end
  if a.ndim == 1 then result = result:squeeze(-2) end
  return b.ndim == 1 and result:squeeze(-1) or result
end

return { methods = methods, elementwise = elementwise }
