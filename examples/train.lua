-- Trains a small convolutional network from ops written in C (see train/) and tensor maths, saves its weights, and
-- scores them as read back from the file.
local USAGE = [[
usage: kiln examples/train.lua [OPTION VALUE]... [FOLDER]

FOLDER holds Fashion-MNIST's four IDX files or CIFAR-10's .bin files; the default is Debian's dataset-fashion-mnist.

  --epochs 2                    passes over the training images; 0 only scores the weights given by --load
  --batch 64                    images in a step
  --rate 0.03                   the first learning rate, which falls to 0
  --seed 1                      chooses the first weights and the order of the images
  --mode eager                  or graph, to record one step with kiln.graph and replay it
  --load FILE                   weights to start from
  --save weights.safetensors    where to save them, as .safetensors or .npz
]]

package.path = arg[0]:gsub("[^/]*$", "?.lua;", 1) .. package.path
local kiln = require "kiln"

local function integer_from(least)
  return function(text)
    local number = math.tointeger(tonumber(text))
    return number and number >= least and number
  end
end

local function positive(text)
  return (tonumber(text) or 0) > 0 and tonumber(text)
end

local function weights_path(text)
  return (text:find("%.safetensors$") or text:find("%.npz$")) and text
end

local function mode(text)
  return (text == "eager" or text == "graph") and text
end

local PARSERS = {
  epochs = integer_from(0), batch = integer_from(1), rate = positive, seed = integer_from(0),
  mode = mode, load = tostring, save = weights_path,
}

local function parse_options(words)
  local options = { epochs = 2, batch = 64, rate = 0.03, seed = 1, save = "weights.safetensors" }
  while #words > 0 do
    local word = table.remove(words, 1)
    local name = word:match("^%-%-(.*)")
    if word == "--help" or word == "-h" then return nil end
    if PARSERS[name] then
      local text = table.remove(words, 1) or error(("%s needs a value\n%s"):format(word, USAGE), 0)
      options[name] = PARSERS[name](text) or error(("%s cannot be '%s'\n%s"):format(word, text, USAGE), 0)
    elseif name or options.folder then
      error(("unexpected argument '%s'\n%s"):format(word, USAGE), 0)
    else
      options.folder = word
    end
  end
  return options
end

local options = parse_options({ ... })
if not options then return io.write(USAGE) end

local data = require "train.data"
local network = require "train.network"

local function load_weights(path, expected)
  local found, weights = kiln.read(path), {}
  if type(found) ~= "table" then error(path .. ": expected a table of weights, got one tensor", 0) end
  for name, like in pairs(expected) do
    weights[name] = kiln.checker(path)(name, found[name], like.shape, "float32")
  end
  return weights
end

local function train_epoch(learn, count, epoch)
  local batches = network.batches(count, options.batch, true)
  local start, recent, reported = kiln.now(), 0, 0
  for step, picks in ipairs(batches) do
    local progress = (epoch - 1 + (step - 1) / #batches) / options.epochs
    local loss = learn(picks, options.rate * (1 - progress))
    if loss ~= loss or loss == math.huge then error("the loss has diverged; try a lower --rate", 0) end
    recent = recent + loss
    if step * 5 // #batches > reported * 5 // #batches then
      print(("epoch %d  step %4d/%d  loss %.4f  %.1f s"):format(
        epoch, step, #batches, recent / (step - reported), kiln.now() - start))
      io.stdout:flush()
      recent, reported = 0, step
    end
  end
end

local train, test = data.read(options.folder or data.DEBIAN_FOLDER)
print(("%d training and %d test images of %s, on %d threads"):format(
  #train.labels, #test.labels, table.concat(train.images.shape, "x", 2), kiln.num_threads()))

local optimized, reason = network.optimize()
if not optimized then print("staying on libtcc's much slower code: " .. reason) end

kiln.seed(options.seed)
math.randomseed(options.seed)
local weights = network.new_weights(train)
if options.load then weights = load_weights(options.load, weights) end

local learn = network.learner(weights, train, options.mode == "graph")
for epoch = 1, options.epochs do
  train_epoch(learn, #train.labels, epoch)
  kiln.write(options.save, weights)
end
if options.epochs > 0 then
  print("saved " .. options.save)
  weights = load_weights(options.save, weights)
end
print(("test accuracy %.2f%%"):format(100 * network.accuracy(weights, test)))
