-- A typical call of every shipped op that has kernels, at a size for the simulator and at one for a GPU. The profile's
-- spec and the GPU benchmark share them.
local kiln = require "kiln"

local M = {}

local function indices(shape, limit)
  return (kiln.rand(shape, "float64") * limit):to("int64")
end

-- Rows of x1, y1, x2, y2, from corners and sizes.
local function upright(corners, sizes)
  local boxes = kiln.empty({ #corners, 4 })
  boxes:slice(1, 0, 2):copy(corners)
  boxes:slice(1, 2, 4):copy(corners + sizes)
  return boxes
end

-- At a constant low density, so that nearly every box survives.
function M.sparse_boxes(n)
  return upright(kiln.rand { n, 2 } * (64 * n ^ 0.5), kiln.rand { n, 2 } * 56 + 8)
end

-- A hundred objects, each proposed many times.
function M.clustered_boxes(n)
  local function of_objects(low, high)
    local repeated = kiln.zeros { n // 100, 1, 1 } + (kiln.rand { 1, 100, 2 } * (high - low) + low)
    return repeated:reshape(-1, 2) + kiln.randn { n // 100 * 100, 2 } * 6
  end
  return upright(of_objects(0, 1000), of_objects(48, 256))
end

-- Rows of centre x, centre y, width, height and angle.
function M.rotated_boxes(n, field)
  return kiln.rand { n, 5 } * kiln.tensor { field, field, 112, 112, 6.28 } + kiln.tensor { 0, 0, 16, 16, -3.14 }
end

-- Rows of x, y, z, dx, dy, dz and angle, at a constant low density.
function M.sparse_cars(n)
  local field = 8 * n ^ 0.5
  return kiln.rand { n, 7 } * kiln.tensor { field, field, 1, 2, 1, 1, 6.28 } + kiln.tensor { 0, 0, 0, 3, 1.5, 1, 0 }
end

local function features_and_regions(size)
  local count = size(8, 512)
  local regions = kiln.zeros { count, 5 }
  regions:slice(1, 1, 5):copy(upright(kiln.rand { count, 2 } * 280, kiln.rand { count, 2 } * 480 + 32))
  return kiln.randn { 1, size(8, 256), 50, 68 }, regions
end

local function clouds(size)
  return kiln.rand { size(2, 16), size(1024, 16384), 3 }, kiln.rand { size(2, 16), size(64, 1024), 3 }
end

local function signal(size) return kiln.randn { size(4096, 1 << 26) } end
local function two_matrices(size) return signal(size):reshape(-1, 256), signal(size):reshape(-1, 256) end
local function suppress(m, boxes, scores) return m.nms(boxes, scores, 0.5) end
local function scored(boxes) return boxes, kiln.rand { #boxes } end

-- inputs(size) makes CPU tensors, where size(small, large) picks an extent. call(module, ...) takes them on any device.
-- `gradients` lists the inputs that have one, and an `elementwise` op reads as many bytes as it writes.
M.ALL = {
  { name = "relu", op = "relu", inputs = signal, gradients = { 1 }, elementwise = true,
    call = function(m, x) return m.relu(x) end },
  { name = "conj", op = "conj", elementwise = true,
    inputs = function(size) return signal(size):to("complex64") end,
    call = function(m, x) return m.conj(x) end },
  { name = "concat_rows", op = "concat", inputs = two_matrices, elementwise = true,
    call = function(m, a, b) return m.concat({ a, b }, 0) end },
  { name = "concat_columns", op = "concat", inputs = two_matrices, elementwise = true,
    call = function(m, a, b) return m.concat({ a, b }, 1) end },
  { name = "nms_few", op = "nms", call = suppress,
    inputs = function(size) return scored(M.clustered_boxes(size(200, 1000))) end },
  { name = "nms_clustered", op = "nms", call = suppress,
    inputs = function(size) return scored(M.clustered_boxes(size(1200, 20000))) end },
  { name = "nms_sparse", op = "nms", call = suppress,
    inputs = function(size) return scored(M.sparse_boxes(size(1280, 50000))) end },
  { name = "batched_nms", op = "nms",
    inputs = function(size)
      local boxes, scores = scored(M.clustered_boxes(size(200, 10000)))
      return boxes, scores, indices({ #boxes }, 80)
    end,
    call = function(m, boxes, scores, labels) return m.batched_nms(boxes, scores, labels, 0.5) end },
  { name = "box_iou", op = "nms",
    inputs = function(size) return M.sparse_boxes(size(64, 4096)), M.sparse_boxes(size(128, 4096)) end,
    call = function(m, a, b) return m.box_iou(a, b) end },
  { name = "roi_pool", op = "roi", inputs = features_and_regions, gradients = { 1 },
    call = function(m, x, regions) return m.roi_pool(x, regions, 7, 1 / 16) end },
  { name = "roi_align", op = "roi", inputs = features_and_regions, gradients = { 1 },
    call = function(m, x, regions) return m.roi_align(x, regions, 7, 1 / 16) end },
  { name = "rbox_iou", op = "rbox_iou",
    inputs = function(size) return M.rotated_boxes(size(64, 2048), 1024), M.rotated_boxes(size(128, 2048), 1024) end,
    call = function(m, a, b) return m.rbox_iou(a, b) end },
  { name = "boxes_iou_bev", op = "iou3d",
    inputs = function(size) return M.sparse_cars(size(64, 2048)), M.sparse_cars(size(128, 2048)) end,
    call = function(m, a, b) return m.boxes_iou_bev(a, b) end },
  { name = "nms_bev", op = "iou3d", call = suppress,
    inputs = function(size) return scored(M.sparse_cars(size(1280, 20000))) end },
  { name = "knn", op = "knn", inputs = clouds,
    call = function(m, points, queries) return m.knn(points, queries, 16) end },
  { name = "furthest_point_sample", op = "points",
    inputs = function(size) return kiln.rand { size(1, 16), size(9216, 16384), 3 }, kiln.tensor(size(4, 1024)) end,
    call = function(m, xyz, count) return m.furthest_point_sample(xyz, count:item()) end },
  { name = "furthest_point_sample_with_dist", op = "points",
    inputs = function(size) return kiln.rand { size(1, 4), size(256, 2048), size(256, 2048) } end,
    call = function(m, distances) return m.furthest_point_sample_with_dist(distances, distances:size(1) // 8) end },
  { name = "ball_query", op = "points", inputs = clouds,
    call = function(m, xyz, centres) return m.ball_query(xyz, centres, 0.1, 32) end },
  { name = "group_points", op = "points", gradients = { 1 },
    inputs = function(size)
      return kiln.randn { size(2, 16), size(8, 64), 4096 }, indices({ size(2, 16), size(8, 1024), 32 }, 4096)
    end,
    call = function(m, features, chosen) return m.group_points(features, chosen) end },
  { name = "three_nn", op = "interpolate", inputs = clouds,
    call = function(m, queries, known) return m.three_nn(queries, known) end },
  { name = "three_interpolate", op = "interpolate", gradients = { 1, 3 },
    inputs = function(size)
      local taps = { size(2, 16), size(256, 16384), 3 }
      return kiln.randn { taps[1], size(8, 128), 1024 }, indices(taps, 1024), kiln.rand(taps)
    end,
    call = function(m, features, chosen, weights) return m.three_interpolate(features, chosen, weights) end },
}

-- A workload's inputs on a device, which are the same in every process.
function M.inputs(workload, is_large, device)
  kiln.seed(1)
  local inputs = { workload.inputs(function(small, large) return is_large and large or small end) }
  for index, input in ipairs(inputs) do inputs[index] = input:to(device) end
  return inputs
end

-- Runs a workload forwards and backwards, and returns a list of its results and then its gradients.
function M.run(workload, module, inputs)
  for _, index in ipairs(workload.gradients or {}) do inputs[index].requires_grad = true end
  local results = { workload.call(module, table.unpack(inputs)) }
  if workload.gradients then results[1]:backward(results[1]:detach()) end
  for _, index in ipairs(workload.gradients or {}) do table.insert(results, inputs[index].grad) end
  return results
end

return M
