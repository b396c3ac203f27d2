local detection = require "support.detection"
local kiln = require "kiln"
local ops = require "support.ops"
local support = require "support"

local NAN, same, uniform, pick = detection.NAN, detection.same, detection.uniform, detection.pick

local function as_row(columns, x, y, w, h, angle)
  if columns == 7 then return { x, y, NAN, w, h, -1, angle } end
  return { x - w / 2, y - h / 2, x + w / 2, y + h / 2, angle }
end

local function random_boxes(n, columns, dtype)
  return detection.rows(n, dtype, function()
    local w = math.random() < 0.05 and pick { 0, -1, NAN, detection.INF, 300 } or uniform(1, 9)
    return as_row(columns, uniform(0, 25), uniform(0, 25), w, uniform(1, 9), uniform(-4, 4))
  end)
end

local function reference()
  return detection.reference("iou3d", "rbox_iou")
end

ops.each_backend("iou3d", function(backend)
  local put = backend.put

  backend.it("matches Shapely in either row format", function(m)
    for _, case in ipairs { "random", "shared_edges", "quarter_turns", "nested", "tiny", "zero_area" } do
      local read = detection.golden("rotated_iou", case)
      for _, columns in ipairs { 5, 7 } do
        local function convert(role)
          local rows = read(role):totable()
          return put(detection.rows(#rows, "float64", function(i) return as_row(columns, table.unpack(rows[i])) end))
        end
        same(read "iou", m.boxes_iou_bev(convert "a", convert "b"), 1e-8, case)
      end
    end
  end)

  backend.it("measures overlaps as the reference does", function(m)
    math.randomseed(1)
    for round = 1, 12 do
      local columns, dtype = pick { 5, 7 }, pick { "float32", "float64" }
      local a, b = random_boxes(math.random(40), columns, dtype), random_boxes(math.random(40), columns, dtype)
      for as_iou, measure in pairs { [0] = m.boxes_overlap_bev, m.boxes_iou_bev } do
        local expected = kiln.empty({ #a, #b }, "float64")
        reference().bev_pairs(a:to("float64"), #a, b:to("float64"), #b, columns, as_iou, expected)
        same(expected, measure(put(a), put(b)), dtype == "float32" and 1e-4 or 1e-10, "round " .. round)
      end
    end
  end)

  backend.it("suppresses as the reference does", function(m)
    math.randomseed(2)
    for round = 1, 16 do
      local n, columns, dtype = pick { 1, 9, 70, 200 }, pick { 5, 7 }, pick { "float32", "float64" }
      local boxes, iou = random_boxes(n, columns, dtype), pick { 0, 0.1, 0.3, 0.6 }
      local scores = detection.rows(n, dtype, function() return math.random(50) end)
      for upright, nms in pairs { [0] = m.nms, m.nms_normal } do
        local keep = kiln.empty({ n }, "int64")
        local kept = reference().bev_nms(boxes:to("float64"), scores:to("float64"), n, columns, upright, iou, keep)
        same(keep:slice(0, 0, kept), nms(detection.strided(put(boxes)), put(scores), iou), 0, "round " .. round)
      end
    end
  end)

  -- Past 1,024 boxes, a device finds rivals through a tree of float32 bounds, which are coarse far from the origin.
  if backend.device == "cuda" then
    backend.it("keeps what the CPU keeps of many boxes", function(m)
      math.randomseed(4)
      for origin, iou in pairs { [0] = 0.1, [1e7] = 0, [1e40] = 0 } do
        local boxes = random_boxes(backend.simulated and 1100 or 40000, 7, "float64")
        boxes = boxes * kiln.tensor { 4, 4, 1, 1, 1, 1, 1 } + kiln.tensor({ origin, 0, 0, 0, 0, 0, 0 }, "float64")
        local scores = detection.rows(#boxes, "float64", function() return math.random(50) end)
        same(m.nms(boxes, scores, iou), m.nms(put(boxes), put(scores), iou), 0, "about " .. origin)
      end
    end)
  end

  backend.it("drops a box exactly when boxes_iou_bev, with the better box first, passes the threshold", function(m)
    math.randomseed(3)
    for _ = 1, 20 do
      local boxes = put(detection.rows(2, "float64", function()
        return as_row(5, uniform(0, 2), uniform(0, 2), uniform(3, 9), uniform(3, 9), uniform(-4, 4))
      end))
      local ious = m.boxes_iou_bev(boxes, boxes):to("cpu")
      for better, scores in pairs { [0] = { 2, 1 }, { 1, 2 } } do
        local iou, ranked = ious:get(better, 1 - better), put(kiln.tensor(scores, "float64"))
        assert.same({ 2, 1 }, { #m.nms(boxes, ranked, iou), #m.nms(boxes, ranked, iou * (1 - 2 ^ -53)) })
      end
    end
  end)

  backend.it("keeps what torchvision keeps when angles are ignored", function(m)
    for _, case in ipairs { "clustered_t50", "ties", "duplicates", "zero_area", "at_threshold" } do
      local read = detection.golden("nms", case)
      local rows = read("boxes"):totable()
      for index, row in ipairs(rows) do row[5] = index end
      same(read "keep", m.nms_normal(put(kiln.tensor(rows)), put(read "scores"), 0.5), 0, case)
    end
  end)

  backend.it("takes empty lists", function(m)
    local none, some = put(kiln.zeros { 0, 7 }), put(kiln.ones { 2, 7 })
    assert.same({ 2, 0 }, m.boxes_overlap_bev(some, none).shape)
    assert.same({ 0 }, m.nms(none, put(kiln.zeros { 0 }), 0.5).shape)
  end)

  backend.it("names a bad argument", function(m)
    local boxes, scores = put(kiln.zeros { 3, 7 }), put(kiln.zeros { 3 })
    support.raises(function() m.nms(put(kiln.zeros { 3, 6 }), scores, 0.5) end, "'boxes' must have 5 or 7 columns")
    support.raises(function() m.nms_normal(boxes, put(kiln.zeros { 4 }), 0.5) end, "nms_normal", "'scores'")
    support.raises(function() m.nms(boxes, scores) end, "'iou'")
    support.raises(function() m.boxes_iou_bev(boxes, put(kiln.zeros { 3, 5 })) end, "boxes_iou_bev", "'b'")
  end)
end)

describe("iou3d", function()
  it("gives the same bits on either tier and any number of threads", function()
    if ops.lacks("cc") then return pending(ops.lacks("cc")) end
    detection.same_on_any_tier_and_threads("iou3d", [[
      local boxes = kiln.rand { 3000, 7 } * kiln.tensor { 90, 90, 1, 5, 5, 1, 7 }
      return m.nms(boxes, kiln.rand { 3000 }, 0.1), m.boxes_overlap_bev(boxes, boxes:slice(0, 0, 30))
    ]])
  end)
end)
