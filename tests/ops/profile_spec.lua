-- Holds the shipped kernels to what the simulator's profile counts.
local cuda = require "cuda.helpers"
local kiln = require "kiln"
local workloads = require "support.workloads"

local simulated = cuda.with_simulator(it, pending)

-- The share of a kernel's sectors that may be wasted, where its addresses come from data. Any other wastes none.
local GATHERS = {
  -- Sorting, and reading or writing in sorted order.
  suppress_sort_tiles = 0.65, tree_sort_tiles = 0.4, sort_merge_runs = 0.45, tree_fill_leaves = 0.8,
  nms_prepare = 0.65, bev_prepare = 0.6,
  -- The boxes that survive, or that lie near another.
  suppress_sweep = 0.1, nms_strike = 0.15, bev_strike = 0.15, rotated_pairs = 0.15,
  -- The cells under a region.
  roi_pool_forward_cuda = 0.75, roi_pool_backward_cuda = 0.65, roi_align_forward_cuda = 0.75,
  roi_align_backward_cuda = 0.75,
  -- The points that are chosen, or whose gap shrinks.
  gather_cuda = 0.77, gather_grad_cuda = 0.77, interpolate_cuda = 0.79, interpolate_grad_cuda = 0.79,
  interpolate_weight_grad_cuda = 0.79, furthest_points_cuda = 0.05, ball_points_cuda = 0.001,
}

local modules = {}

local function module_of(op)
  modules[op] = modules[op] or require("kiln.ops." .. op):extend { compiler = "tcc", with_cuda = true }:load()
  return modules[op]
end

local function instructions(entries, wanted)
  local total = 0
  for _, entry in ipairs(entries) do
    if not wanted or wanted(entry) then total = total + entry.instructions end
  end
  return total
end

describe("the profile", function()
  for _, workload in ipairs(workloads.ALL) do
    simulated(("of %s has no bank conflict or needless sector"):format(workload.name), function()
      local inputs = workloads.inputs(workload, false, "cuda")
      local report = kiln.cuda.profile(workloads.run, workload, module_of(workload.op), inputs)
      assert(#report.kernels > 0, "nothing was launched")
      for _, kernel in ipairs(report.kernels) do
        local allowed = (GATHERS[kernel.name] or 0) * kernel.global_sectors
        assert(kernel.bank_conflicts == 0 and kernel.wasted_sectors <= allowed, tostring(report))
        -- A warp's 16-byte accesses cover 16 sectors.
        if workload.elementwise then assert.equal(16 * kernel.global_requests, kernel.global_sectors) end
      end
    end)
  end

  simulated("of knn has no bank conflict in any dimension", function()
    for _, dim in ipairs { 1, 2, 6, 24, 32, 44 } do
      local points = kiln.rand({ 128, dim }):to("cuda")
      local report = kiln.cuda.profile(module_of("knn").knn, points, points:slice(0, 0, 1), 1)
      assert.same({ "to_planes_cuda", 0 }, { report.kernels[1].name, report.kernels[1].bank_conflicts })
    end
  end)

  simulated("of rotated boxes that are apart has none of the geometry in double", function()
    local function in_double(a, b)
      local pairs_kernel = kiln.cuda.profile(module_of("rbox_iou").rbox_iou, a:to("cuda"), b:to("cuda")).kernels[2]
      return instructions(pairs_kernel.lines, function(line) return line.file:find("rotated%.h$") end)
    end
    local boxes = workloads.rotated_boxes(64, 100)
    assert.equal(0, in_double(boxes, boxes + kiln.tensor { 300, 0, 0, 0, 0 }))
    assert.is_true(in_double(boxes, boxes) > 0)
  end)

  simulated("of nms grows in step with sparse boxes", function()
    local m = module_of("nms")
    local function cost(n)
      kiln.seed(1)
      local boxes, scores, keep = workloads.sparse_boxes(n), (kiln.rand { n } * 500):to("int32"):to("float32"), nil
      local report = kiln.cuda.profile(function() keep = m.nms(boxes:to("cuda"), scores:to("cuda"), 0.3) end)
      assert.same(m.nms(boxes, scores, 0.3):totable(), keep:totable())
      return instructions(report.kernels)
    end
    local growth = cost(11000) / cost(1100)
    assert(growth < 20, growth) -- comparing all pairs would make it nearly 100
  end)
end)
