-- One epoch of examples/train.lua's network on Fashion-MNIST, beside the same network in PyTorch: the same threads,
-- first weights and batches. Usage: kiln bench/train.lua [STEPS [FOLDER]]
--
-- On a busy machine PyTorch's threads wait for each other, which flatters Kiln. There, set KILN_NUM_THREADS=1 and read
-- the processor time.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;", 1) .. arg[0]:gsub("[^/]*$", "../examples/?.lua;", 1) .. package.path
local bench = require "support"
local data = require "train.data"
local kiln = require "kiln"
local network = require "train.network"

local BATCH, RATE, ROUNDS = 64, 0.02, 2

local train = data.read(arg[2] or data.DEBIAN_FOLDER)
assert(network.optimize())
math.randomseed(1)
local batches = network.batches(#train.labels, BATCH, true)
if arg[1] then batches = table.move(batches, 1, assert(math.tointeger(arg[1]), "STEPS must be an integer"), 1, {}) end

local function first_weights()
  kiln.seed(1)
  return network.new_weights(train)
end

local job, order = first_weights(), {}
for _, picks in ipairs(batches) do table.move(picks, 1, #picks, #order + 1, order) end
job.images, job.labels = train.images, train.labels
job.order, job.batch = kiln.tensor(order, "int64"), kiln.tensor(BATCH, "int64")
local scratch <close> = bench.scratch()
kiln.write(scratch.path .. "/job.npz", job)

local ours, theirs = {}, {}

local function record(side, elapsed, processor, loss)
  side.elapsed = math.min(side.elapsed or math.huge, tonumber(elapsed))
  side.processor = math.min(side.processor or math.huge, tonumber(processor))
  side.loss = tonumber(loss)
end

for _ = 1, ROUNDS do
  local learn = network.learner(first_weights(), train)
  local start, processor_start, total = kiln.now(), os.clock(), 0
  for _, picks in ipairs(batches) do total = total + learn(picks, RATE) end
  record(ours, kiln.now() - start, os.clock() - processor_start, total / #batches)
  record(theirs, bench.run({
    bench.python, bench.source_dir .. "/bench/peers/train.py", scratch.path .. "/job.npz",
    kiln.num_threads(), RATE, network.MOMENTUM,
  }):match("(%S+) (%S+) (%S+)"))
end

local span = arg[1] and #batches .. " steps" or "one epoch"
local measure = ("training, %s, threads: %d"):format(span, kiln.num_threads())
bench.at_most(measure, ours.elapsed, "PyTorch", theirs.elapsed, 1.5)
bench.at_most("training, processor time", ours.processor, "PyTorch", theirs.processor)
bench.row("training, mean loss", ("%.4f, PyTorch %.4f"):format(ours.loss, theirs.loss),
  "within 1%", math.abs(ours.loss / theirs.loss - 1) <= 0.01)
