-- The gradients of the built-in operations. Each rule gets a result and then the operation's own arguments, when
-- one of those requires gradients. A complex gradient is dL/dre + i dL/dim, as in PyTorch.
local core = require "kiln.core.tensor"
local graph = require "kiln.autograd.graph"

local M = {}

---Sums, counts and quotients in a 16-bit float would overflow, or be rounded more than once.
---@param tensor kiln.Tensor
---@return kiln.Tensor
local function widened(tensor)
  return tensor.dtype:find("16$") and tensor:to("float32") or tensor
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
      local chosen = widened(core.same(graph.restore(values, name), graph.restore(best, name):reshape(kept)))
      return core.mask((gradient / chosen:sum(axis)):reshape(kept), chosen)
    end).saved = { values, best }
  end
end

function M.reshape(view, base)
  local shape = base.shape
  record_view("reshape", view, base, function(gradient) return gradient:reshape(shape) end)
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

local VIEWS = { reshape = true, transpose = true, slice = true, row = true }

---Whether a forward that is being recorded has taken this operand from outside its arguments.
---@param operand any
---@return boolean
local function is_captured(operand)
  return core.tracked(operand) and graph.follows(core.storage(operand))
end

-- What a forward computes from a captured tensor is marked, so that it is noticed if it reaches a result. A view
-- shares that tensor's storage, so it is recorded instead, and counts as captured in turn.
local rules = {}
for name, rule in pairs(M) do
  rules[name] = function(result, a, b, ...)
    if graph.recording() or VIEWS[name] and is_captured(a) then
      rule(result, a, b, ...)
    elseif is_captured(a) or is_captured(b) then
      core.set_loss(result, "a forward computed a tensor from one that requires gradients and is not its argument")
    end
  end
end
return rules
