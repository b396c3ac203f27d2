-- The detection ops beside torchvision and powerboxes, on the same bytes, at one and two threads.
--
--   kiln bench/detection.lua [TEXT]     only the rows whose title holds TEXT
--
-- A thread count is fixed when a process starts, so each side runs as two workers that are timed in turn. Times
-- are of whole calls, outputs allocated and freed. Every peer's result is compared with Kiln's.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local ROUNDS = 5
local NMS_PEERS = { "torchvision", "powerboxes", "powerboxes-rtree" }
local IOU_PEERS = { "torchvision", "powerboxes", "powerboxes-parallel" }
local ROI_PEERS = { "torchvision" }

-- A case is "kind:inputs". `factor` is the target against torchvision, `second` that for a second thread.
local ROWS = {
  { "nms, 1k clustered", "nms:nms_clustered_1000", NMS_PEERS },
  { "nms, 10k clustered", "nms:nms_clustered_10000", NMS_PEERS, factor = 4 },
  { "nms, 50k clustered", "nms:nms_clustered_50000", NMS_PEERS },
  { "nms, 1k sparse", "nms:nms_sparse_1000", NMS_PEERS },
  { "nms, 10k sparse", "nms:nms_sparse_10000", NMS_PEERS, factor = 20 },
  { "nms, 50k sparse", "nms:nms_sparse_50000", NMS_PEERS, factor = 100, rounds = 1 },
  { "box_iou, 1000 x 1000", "box_iou:nms_clustered_1000", IOU_PEERS },
  { "roi_pool forward", "pool_forward:roi", ROI_PEERS, factor = 8, second = 1.6 },
  { "roi_pool backward", "pool_backward:roi", ROI_PEERS, factor = 2, second = 1.6 },
  { "roi_align forward", "align_forward:roi", ROI_PEERS, factor = 8, second = 1.6 },
  { "roi_align backward", "align_backward:roi", ROI_PEERS, factor = 2, second = 1.6, rounds = 2 },
  { "roi_align forward, ratio 2", "align2_forward:roi", ROI_PEERS, factor = 8, second = 1.6 },
  { "roi_align backward, ratio 2", "align2_backward:roi", ROI_PEERS, factor = 2, second = 1.6, rounds = 2 },
  { "rbox_iou, 13000 x 7", "rbox_iou:rotated_iou_sparse_13000x7", IOU_PEERS, factor = 20, second = 1.6 },
  { "rbox_iou, 1000^2 sparse", "rbox_iou:rotated_iou_sparse_1000x1000", IOU_PEERS, factor = 20, second = 1.6 },
  { "rbox_iou, 1000^2 dense", "rbox_iou:rotated_iou_dense_1000x1000", IOU_PEERS, factor = 4, second = 1.6, rounds = 2 },
}

local function load_op(name)
  return require("kiln.ops." .. name):extend { compiler = "cc", with_cuda = false }:load()
end

-- Returns the call to time, and for a backward pass the forward pass that must come before it.
local function call_for(folder, case)
  local kind, inputs = case:match("(.*):(.*)")
  local function read(role) return kiln.read(("%s/%s_%s.npy"):format(folder, inputs, role)) end
  local a, b = read "a", read "b"
  local m = load_op(inputs == "roi" and "roi" or kind == "box_iou" and "nms" or kind)
  local call = ({
    nms = function() return m.nms(a, b, 0.5) end,
    box_iou = function() return m.box_iou(a, a) end,
    rbox_iou = function() return m.rbox_iou(a, b) end,
    pool = function() return m.roi_pool(a, b, { 7, 7 }, 1 / 16) end,
    align = function() return m.roi_align(a, b, { 7, 7 }, 1 / 16) end,
    align2 = function() return m.roi_align(a, b, { 7, 7 }, 1 / 16, { sampling_ratio = 2 }) end,
  })[inputs == "roi" and kind:match("%w+") or kind]
  if not kind:find("backward") then return call end
  local dy = read "grad"
  a.requires_grad = true
  return function(y)
    a.grad = nil
    y:backward(dy)
    return a.grad
  end, call
end

local function best_time(call, forward)
  local best, deadline = math.huge, kiln.now() + 0.15
  repeat
    local y = forward and forward()
    local start = kiln.now()
    for _, output in ipairs({ call(y) }) do output:free() end
    best = math.min(best, kiln.now() - start)
    if forward then collectgarbage() end
  until kiln.now() > deadline
  return best
end

local function serve(folder)
  local current, call, forward
  for line in io.lines() do
    local request, case = line:match("(%S+) (%S+)")
    if case ~= current then current, call, forward = case, call_for(folder, case) end
    if request == "save" then kiln.write(folder .. "/result.npy", (call(forward and forward()))) end
    print(request == "time" and best_time(call, forward) or 0)
    io.stdout:flush()
  end
end

if arg[1] == "--worker" then return serve(arg[2]) end

local scratch <close> = bench.scratch()
local script = bench.source_dir .. "/bench/peers/detection.py"
local started = 0

-- Starts a worker, and returns a function that sends it a request and gives its answer.
local function start_worker(threads, ...)
  started = started + 1
  local replies, words = ("%s/replies%d"):format(scratch.path, started), { ... }
  bench.run { "mkfifo", replies }
  table.insert(words, replies)
  for index, word in ipairs(words) do words[index] = "'" .. tostring(word):gsub("'", "'\\''") .. "'" end
  local command = ("KILN_NUM_THREADS=%d RAYON_NUM_THREADS=%d %s > %s"):format(threads, threads,
    table.concat(words, " ", 1, #words - 1), words[#words])
  local input, output = assert(io.popen(command, "w")), assert(io.open(replies))
  return function(...)
    input:write(table.concat({ ... }, " "), "\n"):flush()
    return output:read("n") or error("a worker stopped", 0)
  end
end

bench.run { bench.python, script, scratch.path }
local ours, theirs = {}, {}
for threads = 1, 2 do
  ours[threads] = start_worker(threads, bench.kiln, arg[0], "--worker", scratch.path)
  theirs[threads] = start_worker(threads, bench.python, script, scratch.path, threads)
end

-- The best time of each side by thread count. Slow peers get fewer rounds than Kiln does.
local function measure(row)
  local case, times = row[2], { {}, {} }
  local function record(threads, name, seconds)
    times[threads][name] = math.min(times[threads][name] or math.huge, seconds)
  end
  for round = 1, ROUNDS do
    for threads = 1, 2 do
      record(threads, "kiln", ours[threads]("time", case))
      for _, peer in ipairs(round <= (row.rounds or ROUNDS) and row[3] or {}) do
        record(threads, peer, theirs[threads]("time", case, peer))
      end
    end
  end
  return times
end

local function report(row)
  local title, case, peers = table.unpack(row)
  ours[1]("save", case)
  local labels = {}
  for _, peer in ipairs(peers) do
    local difference = theirs[1]("check", case, peer)
    labels[peer] = difference > 1e-4 and ("%s (differs by %.2g)"):format(peer, difference) or peer
  end
  local times = measure(row)
  for threads, time in ipairs(times) do
    local heading, rival = ("%s, %s"):format(title, threads == 1 and "1 thread" or "2 threads"), peers[2]
    bench.faster(heading, time.kiln, labels.torchvision, time.torchvision, threads == 1 and row.factor or 1)
    if rival then
      if time[peers[3]] < time[rival] then rival = peers[3] end
      bench.faster("", time.kiln, labels[rival], time[rival], 1)
    end
  end
  if row.second then bench.faster("", times[2].kiln, "one thread", times[1].kiln, row.second) end
end

for _, row in ipairs(ROWS) do
  if row[1]:find(arg[1] or "", 1, true) then report(row) end
end

-- Ten times the boxes may take as much longer as n log n grows.
for _, layout in ipairs({ "clustered", "sparse" }) do
  local function time(n) return function() return ours[1]("time", ("nms:nms_%s_%d"):format(layout, n)) end end
  for _, n in ipairs({ 5000, 50000 }) do
    local title = ("nms growth, %dk %s"):format(n // 100, layout)
    if title:find(arg[1] or "", 1, true) then
      local small, large = bench.best(ROUNDS, time(n), time(10 * n))
      bench.at_most(title, large, n // 1000 .. "k", small, math.floor(100 * math.log(10 * n, n)) / 10)
    end
  end
end
