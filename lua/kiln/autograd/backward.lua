-- The backward pass. It walks the graph with lists of its own, so depth costs no stack, and it changes no leaf's
-- gradient unless the whole pass succeeds.
local core = require "kiln.core.tensor"
local graph = require "kiln.autograd.graph"

local M = {}

-- A view of a leaf, such as a transposed weight, stays usable from one pass to the next.
local KEPT_VIEW_DEPTH = 16

---How many edges lead to each node under `root`.
---@param root kiln.Node
---@return table<kiln.Node, integer>
local function count_consumers(root)
  local consumers, unvisited = { [root] = 0 }, { root }
  while #unvisited > 0 do
    local node = table.remove(unvisited)
    if node.fault then error("backward: " .. node.fault, 0) end
    if not node.inputs then
      error(("backward: the graph behind %s was freed by an earlier backward; compute it again"):format(node.name), 0)
    end
    for _, input in ipairs(node.inputs) do
      local producer = input.node
      if producer then
        if not consumers[producer] then unvisited[#unvisited + 1] = producer end
        consumers[producer] = (consumers[producer] or 0) + 1
      end
    end
  end
  return consumers
end

---The gradients gathered so far, by node and then by history. Leaves are kept under `leaves`.
---@class kiln.Pass
---@field gradients table<table, table<kiln.History, kiln.Tensor>>
---@field versions table<kiln.History, integer>
---@field leaves table

---One gradient can be on its way to several inputs, so a backward function that writes to it spoils the others.
---@param pass kiln.Pass
---@param history kiln.History
---@param gradient kiln.Tensor
local function check_unwritten(pass, history, gradient)
  local version = pass.versions[history]
  if core.version(gradient) ~= version then
    error("backward: a backward function wrote to a gradient that is still needed; write to a clone of it"
      .. graph.blame(gradient, version), 0)
  end
  core.unwatch(gradient, version)
  pass.versions[history] = nil
end

---@param pass kiln.Pass
---@param history kiln.History
---@param gradient kiln.Tensor
local function add(pass, history, gradient)
  local owner = history.node or pass.leaves
  local gathered = pass.gradients[owner] or {}
  local earlier = gathered[history]
  if earlier then
    check_unwritten(pass, history, earlier)
    gradient = earlier + gradient
  end
  pass.gradients[owner], gathered[history], pass.versions[history] = gathered, gradient, core.watch(gradient)
end

---@param pass kiln.Pass
---@param owner table
---@return table<kiln.History, kiln.Tensor>?
local function take(pass, owner)
  local gathered = pass.gradients[owner]
  if not gathered then return nil end
  pass.gradients[owner] = nil
  for history, gradient in next, gathered do check_unwritten(pass, history, gradient) end
  return gathered
end

---@param root kiln.History
---@param gradient kiln.Tensor
---@param keep boolean
---@return table<kiln.History, kiln.Tensor>
local function walk(root, gradient, keep)
  local pass = { gradients = {}, versions = {}, leaves = {} }
  local consumers, ready = root.node and count_consumers(root.node) or {}, { root.node }
  add(pass, root, gradient)
  while #ready > 0 do
    local node = table.remove(ready)
    local gathered = take(pass, node)
    local results = gathered and node.backward(gathered) or {}
    for position, input in ipairs(node.inputs) do
      if results[position] then add(pass, input, results[position]) end
      local producer = input.node
      if producer then
        consumers[producer] = consumers[producer] - 1
        if consumers[producer] == 0 then ready[#ready + 1] = producer end
      end
    end
    if not keep and (node.view_depth or math.huge) > KEPT_VIEW_DEPTH then graph.release(node) end
  end
  return take(pass, pass.leaves) or {}
end

---The gradient at each leaf, which may share memory with others.
---@param result kiln.Tensor
---@param gradient kiln.Tensor
---@param keep boolean whether the graph stays usable
---@return table<kiln.History, kiln.Tensor>
function M.propagate(result, gradient, keep)
  return graph.paused(walk, graph.source(result), gradient, keep)
end

---`kiln.pullback(results, inputs)`. One node stands for all the results, so that a single pass serves them.
---@param results kiln.Tensor[]
---@param inputs kiln.Tensor[]
---@return function pull
---@return boolean[]
function M.pullback(results, inputs)
  local sources, leaves, is_reached = {}, {}, {}
  for position, result in ipairs(results) do
    local loss = core.loss(result)
    sources[position] = result.requires_grad and graph.source(result) or false
    if loss and not sources[position] then sources[position] = { node = { fault = loss } } end
    is_reached[position] = sources[position] ~= false
  end
  for position, input in ipairs(inputs) do
    leaves[position] = input.requires_grad and graph.source(input)
    if not leaves[position] or leaves[position].node then
      error(("kiln.pullback: input %d must be a tensor on which requires_grad was set"):format(position), 0)
    end
  end
  return function(gradients)
    local wanted, seeds, found = {}, {}, {}
    for position, source in ipairs(sources) do
      local gradient = source and gradients[position]
      if gradient then
        local problem = source.shape and graph.misfit(gradient, source)
        if problem then error(("kiln.pullback: gradient %d: %s"):format(position, problem), 0) end
        wanted[#wanted + 1], seeds[#seeds + 1] = source, source.dtype and gradient:detach():to(source.dtype) or gradient
      end
    end
    local root = { node = { name = "the results", inputs = wanted, backward = function() return seeds end } }
    local totals = seeds[1] and graph.paused(walk, root, seeds[1], true) or {}
    for position, leaf in ipairs(leaves) do found[position] = totals[leaf] or false end
    return found
  end, is_reached
end

---`result:backward(gradient)`
---@param result kiln.Tensor
---@param gradient any
function M.backward(result, gradient)
  if not result.requires_grad then
    local loss = core.loss(result)
    error("backward: " .. (loss or "the tensor was not computed from any tensor whose requires_grad is true"), 0)
  end
  if gradient == nil then
    if result:numel() ~= 1 or result.dtype:find("^complex") then
      error(("backward: only one real number has an implied gradient; pass a %s gradient of shape %s")
        :format(result.dtype, graph.shape_text(result.shape)), 0)
    end
    gradient = core.ones(result.shape, result.dtype, result.device)
  end
  local problem = graph.misfit(gradient, result)
  if problem then error("backward: the gradient: " .. problem, 0) end
  local totals = M.propagate(result, gradient:detach():to(result.dtype), false)
  local recorder = core.recorder()
  for leaf, total in next, totals do
    if leaf.grad and not leaf.frozen and not core.storage(leaf.grad) then
      error("backward: a grad that it must add to has been freed; assign nil to clear a grad", 0)
    end
    if leaf.frozen then
      totals[leaf] = nil
    else
      if recorder then recorder:touch_grad(leaf, "add") end
      totals[leaf] = leaf.grad and leaf.grad:detach() + total or total:clone()
    end
  end
  for leaf, total in next, totals do leaf.grad = total end
end

return M
