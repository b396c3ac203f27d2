-- The gradient graph. A tensor points at its history, a history at the node that made the tensor, and a node at
-- its inputs' histories. Nothing points back, so a graph lives only as long as its results.
local core = require "kiln.core.tensor"

---What the graph knows of one tensor. A leaf has no node.
---@class kiln.History
---@field shape integer[]
---@field dtype string
---@field device string
---@field node kiln.Node?
---@field version integer? the version of the storage that the node explains; nil for a leaf and its views
---@field grad kiln.Tensor?
---@field frozen boolean? a leaf that no longer requires gradients

---@class kiln.Node
---@field name string
---@field inputs kiln.History[]? nil once the node has been released
---@field backward (fun(gradients: table<kiln.History, kiln.Tensor>): table<integer, kiln.Tensor>)? by input
---@field fault string? why no gradient can pass through
---@field saved kiln.Saved[]? what `backward` needs, to be given up with it
---@field view_depth integer? how many views lie between it and a leaf, if only views do

---@class kiln.Saved
---@field tensor kiln.Tensor
---@field version integer
---@field field any[]? its path in a `ctx` that holds it in a field

local M = {}

---The dtypes that can have gradients.
M.inexact = { float16 = true, bfloat16 = true, float32 = true, float64 = true, complex64 = true, complex128 = true }

---Why recording is off: true for `kiln.no_grad` and the backward pass, and for a forward that is being recorded as
---one node, the storages of its arguments.
---@alias kiln.Pause true|kiln.Storages

---The innermost pause of each coroutine.
---@type table<thread, kiln.Pause>
local pauses = setmetatable({}, { __mode = "k" })

---A pause covers its coroutine and those that it resumes, but not those that it yields to.
---@return kiln.Pause?
local function current_pause()
  local outer
  for thread, pause in next, pauses do
    local status = coroutine.status(thread)
    if status == "running" then return pause end
    if status == "normal" and outer ~= true then outer = pause end
  end
  return outer
end

---@return boolean
function M.recording()
  return current_pause() == nil
end

---Whether a gradient should reach a tensor from what is being computed from it now. Inside a forward, the user's
---backward answers for the arguments, but for nothing else.
---@param storage lightuserdata? the tensor's
---@return boolean
function M.follows(storage)
  local pause = current_pause()
  return pause == nil or pause ~= true and not pause[storage]
end

---@param thread thread
---@param pause kiln.Pause?
local function set_pause(thread, pause)
  pauses[thread] = pause
  core.set_without_gradients(pause == true and thread or nil)
end

local Resume = { __close = function(before) set_pause(before[1], before[2]) end }

---Calls `action` with recording off, for the given reason.
---@param pause kiln.Pause
---@param action function
---@return any ...
function M.paused_for(pause, action, ...)
  local thread = coroutine.running()
  local _ <close> = setmetatable({ thread, pauses[thread] }, Resume)
  set_pause(thread, pause)
  return action(...)
end

---Calls `action` with no gradient wanted.
---@param action function
---@return any ...
function M.paused(action, ...)
  return M.paused_for(true, action, ...)
end

---The end of a message about a write, if a native call made it.
---@param tensor kiln.Tensor
---@param version integer from before the write
---@return string
function M.blame(tensor, version)
  local writer = core.writer(tensor, version)
  return writer and ": " .. writer or ""
end

---@param shape integer[]
---@return string
function M.shape_text(shape)
  return "[" .. table.concat(shape, ", ") .. "]"
end

---@param a integer[]
---@param b integer[]
---@return boolean
function M.same_shape(a, b)
  for axis = 1, #a do
    if a[axis] ~= b[axis] then return false end
  end
  return #a == #b
end

---Says why `gradient` cannot be the gradient of a tensor, whatever its precision, or returns nil.
---@param gradient any
---@param like kiln.History|kiln.Tensor
---@return string?
function M.misfit(gradient, like)
  if not core.is_tensor(gradient) then return "expected a tensor, got " .. type(gradient) end
  if not M.same_shape(gradient.shape, like.shape) then
    return ("expected shape %s, got %s"):format(M.shape_text(like.shape), M.shape_text(gradient.shape))
  end
  if gradient.device ~= like.device then return ("expected device %s, got %s"):format(like.device, gradient.device) end
  if not M.inexact[gradient.dtype] then return ("expected dtype %s, got %s"):format(like.dtype, gradient.dtype) end
end

---@param tensor kiln.Tensor
---@return kiln.History
local function describe(tensor)
  return { shape = tensor.shape, dtype = tensor.dtype, device = tensor.device }
end

---A tensor's history. One that has none becomes a leaf that requires no gradients, so that it can hold a grad.
---@param tensor kiln.Tensor
---@return kiln.History
function M.history_of(tensor)
  if not core.history(tensor) then core.set_history(tensor, describe(tensor), false) end
  return (core.history(tensor))
end

---The history that a gradient for the tensor's present values goes to. If they were written after they were
---computed, its node refuses gradients: only a backward pass that gets that far is in error.
---@param tensor kiln.Tensor one that requires gradients
---@return kiln.History
function M.source(tensor)
  local history, version = core.history(tensor)
  if not history.version or history.version == version then return history end
  local name, overwritten = history.node.name, describe(tensor)
  overwritten.node = {
    name = name,
    fault = ("the result of %s was written to in place before it was used, so its gradient is unknown%s")
      :format(name, M.blame(tensor, history.version)),
  }
  return overwritten
end

---Makes `result` an output of `node`.
---@param result kiln.Tensor
---@param node kiln.Node
---@param views_leaf boolean? it changes with a leaf, so no write makes it untrue
---@return kiln.History
function M.attach(result, node, views_leaf)
  local history = describe(result)
  history.node = node
  if not views_leaf then history.version = core.watch(result) end
  core.set_history(result, history, true)
  return history
end

---Keeps a tensor for a backward pass. It is held as a view of its own, so the original may be freed.
---@param tensor kiln.Tensor
---@return kiln.Saved
function M.save(tensor)
  return { tensor = tensor:detach(), version = core.watch(tensor) }
end

---Frees what a node kept for its backward pass.
---@param node kiln.Node
function M.release(node)
  if node.saved then
    for _, saved in ipairs(node.saved) do core.unwatch(saved.tensor, saved.version) end
  end
  node.inputs, node.backward, node.saved = nil, nil, nil
end

---@param saved kiln.Saved
---@param name string the node's
---@return kiln.Tensor
function M.restore(saved, name)
  if core.version(saved.tensor) ~= saved.version then
    if saved.field then name = ("%s in ctx.%s"):format(name, require("kiln.autograd.nested").text(saved.field)) end
    error(("backward: a tensor saved by %s (%s, shape %s) has been written to since it was saved%s")
      :format(name, saved.tensor.dtype, M.shape_text(saved.tensor.shape), M.blame(saved.tensor, saved.version)), 0)
  end
  return saved.tensor
end

---`tensor.requires_grad = wanted`
---@param tensor kiln.Tensor
---@param wanted any
function M.set_requires_grad(tensor, wanted)
  if type(wanted) ~= "boolean" then error("requires_grad: expected a boolean, got " .. type(wanted), 0) end
  if wanted == tensor.requires_grad then return end
  if not M.inexact[tensor.dtype] then
    error("requires_grad: only float and complex tensors have gradients, not " .. tensor.dtype, 0)
  end
  local history = M.history_of(tensor)
  if history.node then
    error(("requires_grad: cannot be turned off on the result of %s; use detach()"):format(history.node.name), 0)
  end
  history.frozen = not wanted
  core.set_history(tensor, history, wanted)
end

---`tensor.grad = gradient`
---@param tensor kiln.Tensor
---@param gradient any
function M.set_grad(tensor, gradient)
  local history = M.history_of(tensor)
  if gradient ~= nil then
    if history.node then error(("grad: the result of %s keeps no gradient"):format(history.node.name), 0) end
    local problem = M.misfit(gradient, history)
    if not problem and gradient.dtype ~= history.dtype then
      problem = ("expected dtype %s, got %s"):format(history.dtype, gradient.dtype)
    end
    if problem then error("grad: " .. problem, 0) end
  end
  local recorder = core.recorder()
  if recorder then recorder:touch_grad(history, "set") end
  history.grad = gradient and (core.tracked(gradient) and gradient:detach() or gradient)
  core.set_history(tensor, history, core.tracked(tensor))
end

return M
