-- The network and how it learns: two blocks of convolution, pooling and relu, then a linear layer.
local kiln = require "kiln"
local layers = require("train.layers"):load()
local activation = require("kiln.ops.relu"):extend({ with_cuda = false }):load()

local M = { MOMENTUM = 0.9 }

local CLASSES, FILTERS_1, FILTERS_2 = 10, 16, 32

---Waits for the optimised tier, which is tens of times faster here than libtcc's code.
---@return boolean? ok
---@return string? reason
function M.optimize()
  activation.relu(kiln.zeros({ 1 })) -- an op with `dtypes` is compiled for each on first use
  kiln.optimize(activation)
  return kiln.optimize(layers)
end

---Random weights, by name, for images like those of `split`.
---@param split train.Split
---@return table<string, kiln.Tensor>
function M.new_weights(split)
  local _, height, width, channels = table.unpack(split.images.shape)
  local features = (height // 4) * (width // 4) * FILTERS_2
  return {
    conv1 = kiln.randn({ 3, 3, channels, FILTERS_1 }) * math.sqrt(2 / (9 * channels)),
    bias1 = kiln.zeros({ FILTERS_1 }),
    conv2 = kiln.randn({ 3, 3, FILTERS_1, FILTERS_2 }) * math.sqrt(2 / (9 * FILTERS_1)),
    bias2 = kiln.zeros({ FILTERS_2 }),
    linear = kiln.randn({ features, CLASSES }) * 0.01,
    bias3 = kiln.zeros({ CLASSES }),
  }
end

local function predict(weights, x)
  x = activation.relu(layers.max_pool(layers.conv(x, weights.conv1, weights.bias1)))
  x = activation.relu(layers.max_pool(layers.conv(x, weights.conv2, weights.bias2)))
  return x:reshape(#x, -1):matmul(weights.linear) + weights.bias3
end

---The mean softmax cross-entropy.
---@param scores kiln.Tensor [n, classes]
---@param labels kiln.Tensor [n]
---@return kiln.Tensor
function M.cross_entropy(scores, labels)
  return -scores:log_softmax(1):gather(1, labels:unsqueeze(1)):mean()
end

local function gather(split, picks)
  local total, height, width, channels = table.unpack(split.images.shape)
  local x, labels = kiln.empty({ #picks, height, width, channels }), kiln.empty({ #picks }, "uint8")
  layers.gather_batch(split.images, split.labels, picks, x, labels, total, #picks, height * width * channels)
  return x, labels
end

---The indices of `count` images, from 0, in lists of up to `size`.
---@param count integer
---@param size integer
---@param shuffle boolean
---@return integer[][]
function M.batches(count, size, shuffle)
  local order, batches = {}, {}
  for index = 1, count do
    local other = shuffle and math.random(index) or index
    order[index] = order[other]
    order[other] = index - 1
  end
  for first = 1, count, size do
    batches[#batches + 1] = table.move(order, first, math.min(first + size - 1, count), 1, {})
  end
  return batches
end

---Returns a function that learns from one batch and gives its loss.
---@param weights table<string, kiln.Tensor>
---@param split train.Split
---@param through_graph boolean? to record a step for each size of batch, and replay it from then on
---@return fun(picks: integer[], rate: number): number
function M.learner(weights, split, through_graph)
  local velocities, graphs, losses = {}, {}, kiln.zeros({ 1 })
  for name, tensor in pairs(weights) do
    tensor.requires_grad = true
    velocities[name] = kiln.zeros(tensor.shape)
  end
  -- All that changes from step to step is in tensors, as a graph needs.
  local function step(x, labels, rate)
    local loss = M.cross_entropy(predict(weights, x), labels)
    loss:backward()
    for name, tensor in pairs(weights) do
      layers.descend(tensor:detach(), velocities[name], tensor.grad, tensor:numel(), rate, M.MOMENTUM)
      tensor.grad = nil
    end
    losses:copy(loss:detach())
  end
  return function(picks, rate)
    local x, labels = gather(split, picks)
    if not through_graph then
      step(x, labels, kiln.tensor({ rate }))
    elseif graphs[#picks] then
      graphs[#picks](x, labels, kiln.tensor({ rate }))
    else
      graphs[#picks] = kiln.graph(step, x, labels, kiln.tensor({ rate })) -- recording takes the step too
    end
    return losses[0]
  end
end

---The share of images that the network labels correctly.
---@param weights table<string, kiln.Tensor>
---@param split train.Split
---@return number
function M.accuracy(weights, split)
  local correct = 0
  kiln.no_grad(function()
    for _, picks in ipairs(M.batches(#split.labels, 100, false)) do
      local x, labels = gather(split, picks)
      correct = correct + predict(weights, x):argmax(1):eq(labels):sum():item()
    end
  end)
  return correct / #split.labels
end

return M
