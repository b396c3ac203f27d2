-- A recorded call of a differentiable function: one node, whose backward is the user's and is checked.
local core = require "kiln.core.tensor"
local contexts = require "kiln.autograd.context"
local graph = require "kiln.autograd.graph"
local nested = require "kiln.autograd.nested"

local M = {}

local CAPTURED = "the forward of %s computes a result from a tensor that requires gradients but is not one of its "
  .. "arguments (which may be in tables up to three deep); pass it as one, or use t:detach() if none is wanted"

---@class kiln.Call
---@field name string
---@field watched kiln.Saved[] the tensors that must stay unwritten
---@field input_paths any[][]
---@field inputs kiln.History[]
---@field outputs table<kiln.History, any[]> the path of each
---@field argument_count integer
---@field result_count integer
---@field loss string? an argument's, which no gradient can get past
---@field attributes table<integer, boolean> the arguments that hold no tensor

---The storages of a call's arguments. Each maps to a tensor, which keeps its address from being reused.
---@alias kiln.Storages table<lightuserdata|false, kiln.Tensor>

---@param call kiln.Call
---@param path any[]
---@param problem string
local function refuse(call, path, problem)
  error(("backward of %s: the gradient for argument %s: %s"):format(call.name, nested.text(path), problem), 0)
end

---@param call kiln.Call
---@param returned table from table.pack
---@param position integer among the inputs
---@return kiln.Tensor?
local function find_gradient(call, returned, position)
  local path, input = call.input_paths[position], call.inputs[position]
  if path[1] > returned.n then refuse(call, path, "none was returned; return one value per argument") end
  local gradient = returned
  for _, key in ipairs(path) do
    if type(gradient) ~= "table" then refuse(call, path, "expected it in a table, as the argument is") end
    gradient = gradient[key]
    if gradient == nil then return nil end
  end
  local problem = graph.misfit(gradient, input)
  if problem then refuse(call, path, problem) end
  return gradient:detach():to(input.dtype)
end

---@param call kiln.Call
---@param returned table from table.pack
---@return table<integer, kiln.Tensor>
local function collect_gradients(call, returned)
  for position = 1, returned.n do
    if returned[position] ~= nil and position > call.argument_count then
      error(("backward of %s: returned %d values for %d arguments")
        :format(call.name, returned.n, call.argument_count), 0)
    elseif call.attributes[position] and core.is_tensor(returned[position]) then
      refuse(call, { position }, "expected nil, since the argument is not a tensor")
    end
  end
  local gradients = {}
  for position in ipairs(call.inputs) do gradients[position] = find_gradient(call, returned, position) end
  return gradients
end

---@param call kiln.Call
---@param context table
---@param backward function
---@return function
local function node_backward(call, context, backward)
  return function(gathered)
    for _, saved in ipairs(call.watched) do graph.restore(saved, call.name) end
    local gradients = {}
    for output, path in next, call.outputs do
      local gradient = gathered[output] or core.zeros(output.shape, output.dtype, output.device)
      nested.set(gradients, path, gradient:contiguous())
    end
    return collect_gradients(call, table.pack(backward(context, table.unpack(gradients, 1, call.result_count))))
  end
end

---Fills in the call's inputs and `needs_grad`, and notes each tensor in `seen`.
---@param call kiln.Call
---@param arguments table
---@param needs_grad boolean[]
---@param seen kiln.Storages
local function read_arguments(call, arguments, needs_grad, seen)
  for position = 1, arguments.n do call.attributes[position] = true end
  nested.map(arguments, function(tensor, path)
    seen[core.storage(tensor) or false], call.attributes[path[1]] = tensor, nil
    if core.tracked(tensor) then
      needs_grad[path[1]] = true
      table.insert(call.inputs, graph.source(tensor))
      table.insert(call.input_paths, path)
    end
    call.loss = call.loss or core.loss(tensor)
    return tensor
  end)
end

---Versions are read once forward has ended, since it may save a tensor and then fill it. A tensor in a field of the
---context is watched as a saved one is.
---@param call kiln.Call
---@param context table
local function watch(call, context)
  nested.map(contexts.saved(context), function(tensor)
    table.insert(call.watched, { tensor = tensor, version = core.watch(tensor) })
    return tensor
  end)
  local function watch_field(tensor, path)
    if not core.storage(tensor) then return tensor end
    local saved = graph.save(tensor)
    saved.field = path
    table.insert(call.watched, saved)
    return tensor
  end
  for key, value in next, context do
    local may_hold = core.is_tensor(value) or type(value) == "table" and key ~= "needs_grad"
    if may_hold then nested.map({ [key] = value }, watch_field) end
  end
end

---@param spec kiln.Differentiable
---@param name string
---@return any ...
function M.call(spec, name, ...)
  local seen = {}
  local call = { name = name, watched = {}, inputs = {}, input_paths = {}, outputs = {},
    attributes = {}, argument_count = select("#", ...), result_count = 0 }
  local context = contexts.recording(call.argument_count)
  read_arguments(call, table.pack(...), context.needs_grad, seen)
  local node = { name = name, inputs = call.inputs, saved = call.watched, fault = call.loss }
  node.backward = node_backward(call, context, spec.backward)
  -- Each result is a new view, because forward may return an argument or a tensor that it keeps.
  local results = nested.map(table.pack(graph.paused_for(seen, spec.forward, context, ...)), function(tensor, path)
    local is_captured = core.loss(tensor) or core.tracked(tensor) and not seen[core.storage(tensor)]
    if is_captured and not node.fault then node.fault = CAPTURED:format(name) end
    if not graph.inexact[tensor.dtype] then return tensor end
    local result = tensor:detach()
    call.outputs[graph.attach(result, node)] = path
    return result
  end)
  call.result_count = results.n
  watch(call, context)
  return table.unpack(results, 1, results.n)
end

return M
