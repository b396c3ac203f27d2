local kiln = require "kiln"
local support = require "support"

local function load(op)
  return require("kiln.ops." .. op):extend { compiler = "tcc", with_cuda = false }:load()
end

describe("the shipped ops", function()
  it("refuse the further arguments that other libraries take", function()
    local boxes, turned, scores, xyz = kiln.zeros { 3, 4 }, kiln.zeros { 3, 5 }, kiln.zeros { 3 }, kiln.zeros { 3, 3 }
    for _, call in ipairs({
      { "nms", "box_iou", boxes, boxes, { offset = 1 } },
      { "roi", "roi_pool", kiln.zeros { 1, 1, 2, 2 }, turned, 1, 1, { aligned = true } },
      { "rbox_iou", "rbox_iou", turned, turned, "iof" },
      { "iou3d", "boxes_iou_bev", turned, turned, xyz },
      { "iou3d", "nms", turned, scores, 0.5, 100 },
      { "knn", "knn", xyz, xyz, 1, false },
      { "interpolate", "three_nn", xyz, xyz, xyz },
      { "points", "ball_query", xyz, xyz, 0, 1, 16 },
      { "points", "furthest_point_sample", xyz, 2, 1 },
    }) do
      local run, count = load(call[1])[call[2]], #call - 2
      support.raises(function() run(table.unpack(call, 3)) end,
        ("%s: takes %d arguments, got %d"):format(call[2], count - 1, count))
    end
  end)

  it("let nil pass, and group by the results of knn as they come", function()
    local xyz = kiln.tensor { { 0, 0, 0 }, { 1, 0, 0 } }
    local grouped = load("points").group_points(kiln.tensor { { 10, 20 } }, load("knn").knn(xyz, xyz, 2, nil))
    assert.same({ { { 10, 20 }, { 20, 10 } } }, grouped:totable())
  end)
end)
