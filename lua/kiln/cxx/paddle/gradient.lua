-- Makes an op differentiable through its PD_BUILD_GRAD_OP, whose inputs, attributes and outputs are matched by name.
local custom = require "kiln.autograd.custom"
local declarations = require "kiln.cxx.paddle.declaration"
local graph = require "kiln.autograd.graph"
local tensors = require "kiln.core.tensor"

local M = {}

local each, find = declarations.each, declarations.find

---Where an argument of the gradient op comes from: an argument of the op, one of its outputs, or that one's gradient.
---@alias kiln.paddle.Source { slot: kiln.paddle.Slot, is_gradient: boolean? }

---@param slots kiln.paddle.Slot[]
---@param gradient kiln.paddle.Slot
---@return kiln.paddle.Slot? slot that it is the gradient of
local function differentiated(slots, gradient)
  local name = gradient.name:match("^(.*)@GRAD$")
  return name and find(slots, name)
end

---@param op kiln.paddle.Op
---@param gradient_op kiln.paddle.Op
---@return kiln.paddle.Source[]? sources for its arguments
---@return string? problem
local function match_names(op, gradient_op)
  local sources = {}
  for position, wanted in ipairs(gradient_op.arguments) do
    local slot = find(op.inputs, wanted.name) or find(op.outputs, wanted.name)
    if position > #gradient_op.inputs then slot = find(op.attributes, wanted.name) end
    sources[position] = { slot = slot or differentiated(op.outputs, wanted), is_gradient = not slot }
    if not sources[position].slot then return nil, ("it takes '%s', which %s lacks"):format(wanted.name, op.name) end
  end
  for _, output in ipairs(gradient_op.outputs) do
    if not differentiated(op.inputs, output) then
      return nil, ("it gives '%s', which is not the gradient of an input"):format(output.name)
    end
  end
  return sources
end

---A list of attributes is copied, since the caller may change it before the backward pass.
local function keep(value)
  return each(value, function(item) return item end)
end

---An output that cannot have a gradient gets zeros, for which this is enough.
local function describe(tensor)
  return { tensor.shape, tensor.dtype, tensor.device }
end

---@param op kiln.paddle.Op
---@param sources kiln.paddle.Source[]
---@return function
local function forward_of(op, sources)
  return function(context, ...)
    local arguments, saved = table.pack(...), {}
    local results = op:run_as_step(arguments)
    context.likes = {}
    for position, source in ipairs(sources) do
      local value = (source.slot.is_output and results or arguments)[source.slot.position]
      if source.is_gradient then
        context.likes[position] = each(value, describe)
      elseif value ~= nil then
        saved[position] = keep(value)
      end
    end
    context:save(table.unpack(saved, 1, #sources))
    return table.unpack(results, 1, #op.outputs)
  end
end

---@param likes table? from `describe`, or a list of those
---@param given any the gradients in the same places
---@param is_list boolean?
local function or_zeros(likes, given, is_list)
  local function fill(like, gradient) return gradient or tensors.zeros(table.unpack(like)) end
  if is_list then return each(likes, fill, given) end
  return likes and fill(likes, given)
end

local function clone(tensor)
  return tensor:clone()
end

---@param op kiln.paddle.Op
---@param gradient_op kiln.paddle.Op
---@param sources kiln.paddle.Source[]
---@return function
local function backward_of(op, gradient_op, sources)
  return function(context, ...)
    local arguments, given, gradients = table.pack(context:saved()), { ... }, {}
    for position, source in ipairs(sources) do
      if source.is_gradient then
        arguments[position] = or_zeros(context.likes[position], given[source.slot.position], source.slot.is_list)
      end
    end
    for _, output in ipairs(gradient_op.overwriting) do -- other nodes may have the same tensor
      arguments[output.input.position] = each(arguments[output.input.position], clone)
    end
    local results = gradient_op:run_as_step(arguments)
    for _, output in ipairs(gradient_op.outputs) do
      local position = assert(differentiated(op.inputs, output)).position
      if context.needs_grad[position] then gradients[position] = results[output.position] end
    end
    return table.unpack(gradients, 1, #op.arguments)
  end
end

---@param value any
---@return boolean
local function is_tracked(value)
  if type(value) ~= "table" then return tensors.is_tensor(value) and tensors.tracked(value) end
  for _, item in ipairs(value) do
    if tensors.is_tensor(item) and tensors.tracked(item) then return true end
  end
  return false
end

---@param op kiln.paddle.Op
---@param arguments table
local function refuse_leaves(op, arguments)
  for _, output in ipairs(op.overwriting) do
    each(arguments[output.input.position], function(tensor)
      if is_tracked(tensor) and not tensors.history(tensor).version then
        op:fail("'%s' is changed in place, so it cannot be a leaf that requires gradients, or a view of one; "
          .. "pass a clone", output.input.name)
      end
    end)
  end
end

---A tensor that was changed in place is now the op's result, to the graph too.
---@param given kiln.Tensor
---@param result kiln.Tensor?
---@return kiln.Tensor?
local function become(given, result)
  if not (result and tensors.tracked(result) and tensors.storage(result) == tensors.storage(given)) then
    return result
  end
  tensors.set_history(given, (tensors.history(result)), true)
  return given
end

---@param op kiln.paddle.Op
---@param gradient_op kiln.paddle.Op?
---@param problem string? why there is none
---@return function
function M.connect(op, gradient_op, problem)
  local sources
  if gradient_op then sources, problem = match_names(op, gradient_op) end
  local spec = {
    forward = forward_of(op, sources or {}),
    backward = gradient_op and sources and backward_of(op, gradient_op, sources)
      or function() op:fail("its gradient op cannot be used: %s", problem) end,
  }
  return function(...)
    local arguments, wants_gradient = table.pack(...), false
    for position = 1, #op.inputs do wants_gradient = wants_gradient or is_tracked(arguments[position]) end
    if not (wants_gradient and graph.recording()) then
      return table.unpack(op:run_as_step(arguments), 1, #op.outputs)
    end
    refuse_leaves(op, arguments)
    local results = { custom.call(spec, op.name, table.unpack(arguments, 1, math.max(arguments.n, #op.arguments))) }
    for _, output in ipairs(op.overwriting) do
      results[output.position] = each(arguments[output.input.position], become, results[output.position])
    end
    return table.unpack(results, 1, #op.outputs)
  end
end

return M
