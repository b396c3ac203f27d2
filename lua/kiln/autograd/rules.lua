-- The gradients of the built-in operations. Each rule gets a result and then the operation's own arguments, when
-- one of those requires gradients. A complex gradient is dL/dre + i dL/dim, as in PyTorch.
local core = require "kiln.core.tensor"
local derivatives = require "kiln.autograd.derivatives"
local graph = require "kiln.autograd.graph"

local M = {}

local elementwise = core.elementwise()

---Sums, counts and quotients in a 16-bit float would overflow, or be rounded more than once.
---@param tensor kiln.Tensor
---@return kiln.Tensor
local function widened(tensor)
  return tensor.dtype:find("float16$") and tensor:to("float32") or tensor
end

---Undoes broadcasting and promotion, so that a gradient has its input's shape, dtype and device.
---@param gradient kiln.Tensor
---@param input kiln.History
---@return kiln.Tensor
local function fit(gradient, input)
  local shape, wanted = gradient.shape, input.shape
  if not graph.same_shape(shape, wanted) then
    gradient = widened(gradient)
    local added = #shape - #wanted
    for axis = #shape, 1, -1 do
      if shape[axis] ~= (axis > added and wanted[axis - added] or 1) then gradient = gradient:sum(axis - 1) end
    end
    gradient = gradient:reshape(wanted)
  end
  return gradient:to(input.dtype, input.device)
end

---The node of an operation on `a` and perhaps `b`. `for_a` and `for_b` turn the result's gradient into theirs.
---@param name string
---@param a any
---@param for_a function?
---@param b any
---@param for_b function?
---@return kiln.Node
local function new_node(name, a, for_a, b, for_b)
  local inputs, first, second = {}, nil, nil
  if core.tracked(b) then inputs[1], first = graph.source(b), for_b end
  if core.tracked(a) then inputs[1], inputs[2], first, second = graph.source(a), inputs[1], for_a, first end
  ---@cast first function
  local function backward(gradients)
    local _, gradient = next(gradients)
    return { fit(first(gradient), inputs[1]), second and fit(second(gradient), inputs[2]) }
  end
  return { name = name, inputs = inputs, backward = backward, fault = b and (core.loss(a) or core.loss(b)) }
end

---Takes the result, and otherwise what `new_node` does.
---@param name string
---@param result kiln.Tensor
---@return kiln.Node
local function record(name, result, ...)
  local node = new_node(name, ...)
  graph.attach(result, node)
  return node
end

---A view changes with its base, so it stays true for as long as the base does.
---@param name string
---@param view kiln.Tensor
---@param base kiln.Tensor
---@param for_base function
local function record_view(name, view, base, for_base)
  local node, origin = new_node(name, base, for_base), core.history(base)
  local depth = not origin.node and 0 or origin.node.view_depth
  node.view_depth = depth and depth + 1
  graph.attach(view, node, not origin.version)
end

---Keeps an operand, and returns a function that gives its conjugate.
---@param name string
---@param value kiln.Tensor|kiln.Element
---@param kept kiln.Saved[] which a tensor is added to
---@return function
local function keep_conjugate(name, value, kept)
  if not core.is_tensor(value) then
    local conjugate = type(value) == "table" and { value[1], -value[2] } or value
    return function() return conjugate end
  end
  local saved = graph.save(value --[[@as kiln.Tensor]])
  kept[#kept + 1] = saved
  return function() return core.conjugate(graph.restore(saved, name)) end
end

local function unchanged(gradient) return gradient end

local function negated(gradient) return -gradient end

function M.add(result, a, b)
  record("'+'", result, a, unchanged, b, unchanged)
end

function M.subtract(result, a, b)
  record("'-'", result, a, unchanged, b, negated)
end

function M.negate(result, a)
  record("'-'", result, a, negated)
end

function M.multiply(result, a, b)
  local kept = {}
  local left = core.tracked(b) and keep_conjugate("'*'", a, kept)
  local right = core.tracked(a) and keep_conjugate("'*'", b, kept)
  record("'*'", result, a, right and function(gradient) return gradient * right() end or nil,
    b, left and function(gradient) return gradient * left() end or nil).saved = kept
end

function M.divide(result, a, b)
  local kept = {}
  local divisor, quotient = keep_conjugate("'/'", b, kept), core.tracked(b) and keep_conjugate("'/'", result, kept)
  record("'/'", result, a, function(gradient) return gradient / divisor() end,
    b, quotient and function(gradient) return -gradient * quotient() / divisor() end or nil).saved = kept
end

function M.convert(result, source)
  if graph.inexact[result.dtype] then record("a copy", result, source, unchanged) end
end

---The shape of a reduction's result with the reduced axis kept, so that it broadcasts over the input.
---@param input kiln.Tensor
---@param axis integer?
---@return integer[]
local function kept_shape(input, axis)
  if not axis then return {} end
  local shape = input.shape
  shape[axis % #shape + 1] = 1
  return shape
end

for _, name in ipairs({ "sum", "mean" }) do
  M[name] = function(result, input, axis)
    local shape, kept = input.shape, kept_shape(input, axis)
    local count = name == "mean" and (axis and input:size(axis) or input:numel())
    record(name, result, input, function(gradient)
      local share = count and widened(gradient) / count or gradient
      return core.empty(shape, gradient.dtype, gradient.device):copy(share:reshape(kept))
    end)
  end
end

-- Elements that tie share the gradient equally.
for _, name in ipairs({ "min", "max" }) do
  M[name] = function(result, input, axis)
    local values, best, kept = graph.save(input), graph.save(result), kept_shape(input, axis)
    record(name, result, input, function(gradient)
      local chosen = elementwise.same(graph.restore(values, name), graph.restore(best, name):reshape(kept))
      local share = widened(gradient):reshape(kept)
      return elementwise.where(chosen, share / chosen:sum(axis):to(share.dtype):reshape(kept), 0)
    end).saved = { values, best }
  end
end

---Records an operation on any number of operands.
---@param name string
---@param result kiln.Tensor
---@param operands any[]
---@param gradient_of fun(position: integer, gradient: kiln.Tensor): kiln.Tensor
---@return kiln.Node
local function record_many(name, result, operands, gradient_of)
  local inputs, positions, fault = {}, {}, nil
  for position, operand in ipairs(operands) do
    fault = fault or core.loss(operand)
    if core.tracked(operand) then inputs[#inputs + 1], positions[#inputs + 1] = graph.source(operand), position end
  end
  local function backward(gradients)
    local _, gradient = next(gradients)
    ---@cast gradient kiln.Tensor
    local results = {}
    for index, input in ipairs(inputs) do results[index] = fit(gradient_of(positions[index], gradient), input) end
    return results
  end
  local node = { name = name, inputs = inputs, backward = backward, fault = fault }
  graph.attach(result, node)
  return node
end

for name, derivative in pairs(derivatives) do
  M[name] = function(result, ...)
    local operands, kept, saved = { ... }, {}, {}
    for index, position in ipairs(derivative.uses) do
      kept[index] = keep_conjugate(name, position == 0 and result or operands[position], saved)
    end
    record_many(name, result, operands, function(position, gradient)
      local values = {}
      for index, restore in ipairs(kept) do values[index] = restore() end
      return derivative[position](gradient, table.unpack(values))
    end).saved = saved
  end
end

function M.cat(result, axis, ...)
  local bounds = { 0 }
  for position, tensor in ipairs({ ... }) do bounds[position + 1] = bounds[position] + tensor:size(axis) end
  record_many("cat", result, { ... }, function(position, gradient)
    return gradient:slice(axis, bounds[position], bounds[position + 1])
  end)
end

local KEEPDIM = { keepdim = true }

-- These three are along the last axis.
function M.softmax(result, input)
  local saved = graph.save(result)
  record("softmax", result, input, function(gradient)
    local weights = graph.restore(saved, "softmax")
    return weights * (gradient - (gradient * weights):sum(-1, KEEPDIM))
  end).saved = { saved }
end

function M.log_softmax(result, input)
  local saved = graph.save(result)
  record("log_softmax", result, input, function(gradient)
    return gradient - graph.restore(saved, "log_softmax"):exp() * gradient:sum(-1, KEEPDIM)
  end).saved = { saved }
end

-- The sums run from the other end. Subtracting from the total instead would lose small ones.
function M.cumsum(result, input)
  record("cumsum", result, input, function(gradient)
    local length = gradient:size(-1)
    local reversed = length - 1 - core.arange(length, "int64", gradient.device)
    return gradient:index_select(-1, reversed):cumsum(-1):index_select(-1, reversed)
  end)
end

function M.gather(result, source, indices, axis)
  local saved, shape = graph.save(indices), source.shape
  record("gather", result, source, function(gradient)
    return core.run(widened(gradient), graph.restore(saved, "gather"), axis, "scatter_add", shape, nil, "backward")
  end).saved = { saved }
end

function M.matmul(result, a, b)
  local kept = {}
  local left = core.tracked(b) and keep_conjugate("matmul", a, kept)
  local right = core.tracked(a) and keep_conjugate("matmul", b, kept)
  record("matmul", result, a, right and function(gradient) return gradient:matmul(right():transpose(-2, -1)) end or nil,
    b, left and function(gradient) return left():transpose(-2, -1):matmul(gradient) end or nil).saved = kept
end

for _, name in ipairs({ "reshape", "squeeze", "unsqueeze" }) do
  M[name] = function(view, base)
    local shape = base.shape
    record_view(name, view, base, function(gradient) return gradient:reshape(shape) end)
  end
end

function M.expand(view, base)
  record_view("expand", view, base, unchanged)
end

function M.permute(view, base, inverse)
  record_view("permute", view, base, function(gradient) return gradient:permute(inverse) end)
end

function M.transpose(view, base, first, second)
  record_view("transpose", view, base, function(gradient) return gradient:transpose(first, second) end)
end

---@param name string
---@param view kiln.Tensor
---@param base kiln.Tensor
---@param take_part fun(whole: kiln.Tensor): kiln.Tensor makes the same view of another tensor
local function record_part(name, view, base, take_part)
  local shape = base.shape
  record_view(name, view, base, function(gradient)
    local whole = core.zeros(shape, gradient.dtype, gradient.device)
    take_part(whole):copy(gradient)
    return whole
  end)
end

function M.slice(view, base, axis, start, stop, step)
  record_part("slice", view, base, function(whole) return whole:slice(axis, start, stop, step) end)
end

function M.row(view, base, index)
  record_part("indexing", view, base, function(whole) return whole[index] end)
end

function M.refuse_copy(caller)
  error(("%s: the source requires gradients, and none pass through a write in place; "
    .. "use source:detach() or kiln.no_grad"):format(caller), 0)
end

local VIEWS = {
  reshape = true, transpose = true, slice = true, row = true,
  squeeze = true, unsqueeze = true, expand = true, permute = true,
}

---Whether a forward that is being recorded has taken one of these operands from outside its arguments.
---@param ... any
---@return boolean
local function is_captured(...)
  local operands = table.pack(...)
  for position = 1, operands.n do
    if core.tracked(operands[position]) and graph.follows(core.storage(operands[position])) then return true end
  end
  return false
end

-- What a forward computes from a captured tensor is marked, so that it is noticed if it reaches a result. A view
-- shares that tensor's storage, so it is recorded instead, and counts as captured in turn.
local rules = {}
for name, rule in pairs(M) do
  rules[name] = function(result, ...)
    if graph.recording() or VIEWS[name] and is_captured(...) then
      rule(result, ...)
    elseif is_captured(...) then
      core.set_loss(result, "a forward computed a tensor from one that requires gradients and is not its argument")
    end
  end
end
return rules
