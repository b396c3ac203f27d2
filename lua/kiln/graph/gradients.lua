-- The `grad` fields that a function uses. A replay leaves each as the function would.
--
-- A grad that the function reads is one more argument, and one that it leaves is one more result. If all that it
-- does is to add to one in a backward pass, the sum is made after the steps, so the grad may be there or not.
local core = require "kiln.core.tensor"
local graph = require "kiln.autograd.graph"
local replay = require "kiln.core.replay"

local M = {}

---@class kiln.GradientUse
---@field initial kiln.Tensor? the grad before the function ran
---@field own kiln.Tensor? what stands for that
---@field buffer kiln.GraphBuffer? likewise
---@field only_adds boolean?
---@field before userdata|false? a template; false if there must be no grad; nil if it does not matter
---@field after userdata|false? a template; false if it is cleared; nil if it stays

---Gives an argument's stand-in the same place in the gradient graph, with a history of its own.
---@param recorder kiln.Recorder
---@param own kiln.Tensor
---@param tensor kiln.Tensor
---@param buffer kiln.GraphBuffer
function M.adopt_argument(recorder, own, tensor, buffer)
  if core.loss(tensor) then core.set_loss(own, core.loss(tensor)) end
  local original = core.history(tensor) or graph.history_of(own)
  if original.node then
    error(("kiln.graph: %s is the result of %s, to which a replay cannot pass gradients; detach() it")
      :format(buffer.name, original.node.name), 0)
  end
  local history = {}
  for key, value in next, original do history[key] = value end
  core.set_history(own, history, tensor.requires_grad)
  recorder.adopted[history] = { example = tensor, buffer = buffer }
end

---Tells the gradient graph of what the function wrote through the tensor that stood for this one.
---@param tensor kiln.Tensor
---@param buffer kiln.GraphBuffer
function M.count_writes(tensor, buffer)
  if buffer.is_written and core.storage(tensor) then replay.count_write(tensor) end
end

---@param recorder kiln.Recorder
---@param use kiln.GradientUse
---@return kiln.Tensor?
local function take_as_argument(recorder, use)
  use.before = false
  if use.initial then use.own, use.buffer, use.before = recorder:add_argument(use.initial, "a grad") end
  return use.own
end

---@param recorder kiln.Recorder
---@param history kiln.History
---@param how "read"|"set"|"add"
function M.touch(recorder, history, how)
  local use = recorder.gradients[history]
  if not use then
    use = { initial = history.grad, only_adds = how == "add" or nil }
    recorder.gradients[history] = use
    history.grad = how == "read" and take_as_argument(recorder, use) or nil
  elseif use.only_adds then
    use.only_adds = nil
    local earlier = how ~= "set" and take_as_argument(recorder, use)
    if earlier then history.grad = earlier + history.grad end
  end
end

---@param recorder kiln.Recorder
---@param history kiln.History
---@param use kiln.GradientUse
local function settle(recorder, history, use)
  local final = history.grad
  if use.own then M.count_writes(use.initial, use.buffer) end
  if final and final == use.own then
    history.grad = use.initial
  elseif final and core.storage(final) then
    local template, place = recorder:result(final)
    use.after = template
    if place.buffer.role ~= "captured" then history.grad = replay.separate(final) end -- so it is not seen as kept
    if use.only_adds and use.initial then history.grad = use.initial:detach() + history.grad end
  else
    use.after = false
  end
  use.own, use.initial = nil, nil
end

---Once the function has ended: notes what it has left in each grad, and hands that to the real tensors.
---@param recorder kiln.Recorder
function M.settle(recorder)
  for history, use in next, recorder.gradients do settle(recorder, history, use) end
  local is_taken = {}
  for history, argument in next, recorder.adopted do
    if recorder.gradients[history] then
      local original = graph.history_of(assert(argument.example))
      if is_taken[original] or recorder.gradients[original] then
        recorder:spoil(("kiln.graph: %s gets gradients, and is also another argument or captured; record with a "
          .. "tensor of its own"):format(argument.buffer.name))
      end
      is_taken[original], original.grad = true, history.grad
    end
    argument.example = nil
  end
end

---The entries of PLAN_GRADIENTS, for the tensors that outlive the function. An argument's buffer stands for its
---number, which the plan gives.
---@param recorder kiln.Recorder
---@return table[]
function M.list(recorder)
  local entries = {}
  for history, use in next, recorder.gradients do
    local argument = recorder.adopted[history]
    entries[#entries + 1] = { argument and argument.buffer or history, use.before, use.after, use.only_adds }
  end
  return entries
end

return M
