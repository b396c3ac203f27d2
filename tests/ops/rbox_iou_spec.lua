local detection = require "support.detection"
local kiln = require "kiln"
local ops = require "support.ops"
local support = require "support"

local NAN, INF, same, uniform, pick = detection.NAN, detection.INF, detection.same, detection.uniform, detection.pick

local CASES = {
  "random", "identical", "nearly_identical", "shared_edges", "quarter_turns", "nested", "tiny", "thin",
  "far_from_origin", "large_angles", "zero_area", "empty",
}

local LAYOUTS = {
  function() return { uniform(0, 60), uniform(0, 60), uniform(1, 40), uniform(1, 40), uniform(-7, 7) } end,
  function() -- edges and corners that coincide, or all but coincide
    local angle = math.random(-8, 8) * math.pi / 4 + pick { 0, 0, 1e-15, -1e-9, 1e-300 }
    return { math.random(0, 3), math.random(0, 3), math.random(-1, 4), math.random(0, 4), angle }
  end,
  function() -- every size, slenderness and size of angle
    local angle = uniform(-1, 1) * 10 ^ uniform(0, 12)
    return { uniform(-1, 1), uniform(-1, 1), 2 ^ uniform(-8, 8), 2 ^ uniform(-8, 8), angle }
  end,
  function()
    local box = { uniform(0, 9), uniform(0, 9), uniform(1, 9), uniform(1, 9), uniform(-7, 7) }
    if math.random() < 0.2 then box[math.random(5)] = pick { NAN, INF, -INF } end
    return box
  end,
}

ops.each_backend("rbox_iou", function(backend)
  local put = backend.put
  local function iou_of(m, a, b)
    return m.rbox_iou(put(kiln.tensor({ a }, "float64")), put(kiln.tensor({ b }, "float64"))):item()
  end

  backend.it("matches Shapely", function(m)
    for _, case in ipairs(CASES) do
      local read = detection.golden("rotated_iou", case)
      for dtype, tolerance in pairs { float32 = 1e-7, float64 = 1e-8 } do
        local iou = m.rbox_iou(put(read("a"):to(dtype)), put(read("b"):to(dtype)))
        same(read "iou", iou, tolerance, case)
        assert.equal(dtype, iou.dtype)
      end
    end
  end)

  backend.it("agrees with the reference on random boxes", function(m)
    math.randomseed(1)
    for round = 1, 40 do
      local layout = LAYOUTS[round % #LAYOUTS + 1]
      local a = detection.rows(math.random(45), "float64", layout)
      local b = detection.rows(math.random(45), "float64", layout)
      local expected = kiln.empty({ #a, #b }, "float64")
      detection.reference("rbox_iou").rbox_iou(a, #a, b, #b, expected)
      same(expected, m.rbox_iou(detection.strided(put(a)), put(b)), 1e-10, "round " .. round)
    end
  end)

  if backend.device == "cuda" then
    backend.it("has the CPU's bits for boxes that all but touch, which float32 cannot tell apart", function(m)
      math.randomseed(3)
      for _, scale in ipairs { 1e-6, 1, 1e6, 1e37, 1e60 } do
        local angle, origin = uniform(-4, 4), pick { 0, 1e3 }
        local chain = detection.rows(60, "float64", function(i)
          local along = origin + i + uniform(-1, 1) * 10 ^ uniform(-12, -5)
          return { along * math.cos(angle) * scale, along * math.sin(angle) * scale, scale, 3 * scale, angle }
        end)
        same(m.rbox_iou(chain, chain), m.rbox_iou(put(chain), put(chain)), 0, "scale " .. scale)
      end
    end)
  end

  backend.it("turns +x towards +y", function(m)
    assert.near(0.2193619866, iou_of(m, { 0, 0, 4, 1, math.pi / 4 }, { 1, 1, 1, 1, 0 }), 1e-9)
    assert.equal(0, iou_of(m, { 0, 0, 4, 1, -math.pi / 4 }, { 1, 1, 1, 1, 0 }))
  end)

  backend.it("gives exactly 1 for a box and itself, and exactly 0 across a shared edge", function(m)
    math.randomseed(2)
    local boxes = put(detection.rows(40, "float64", LAYOUTS[1]))
    local iou = m.rbox_iou(boxes, boxes):to("cpu")
    for index = 0, 39 do assert.equal(1, iou:get(index, index)) end
    assert.equal(0, iou_of(m, { 0, 0, 2, 2, 0 }, { 0, 2, 2, 2, 0 }))
  end)

  backend.it("gives NaN for a row that is not finite, and 0 for an empty box", function(m)
    local iou = iou_of(m, { 0, 0, INF, 2, 0 }, { 0, 0, 2, 2, 0 })
    assert.is_true(iou ~= iou)
    assert.equal(0, iou_of(m, { 0, 0, -2, -2, 0 }, { 0, 0, 2, 2, 0 }))
    assert.equal(0, iou_of(m, { 0, 0, 0, 0, 0 }, { 0, 0, 0, 0, 0 }))
  end)

  backend.it("names a bad argument", function(m)
    local boxes = put(kiln.zeros { 3, 5 })
    support.raises(function() m.rbox_iou(put(kiln.zeros { 3, 4 }), boxes) end, "rbox_iou", "'a'")
    support.raises(function() m.rbox_iou(boxes, put(kiln.zeros({ 3, 5 }, "int32"))) end, "'b'", "int32")
  end)
end)

describe("rbox_iou", function()
  it("gives the same bits on either tier and any number of threads", function()
    if ops.lacks("cc") then return pending(ops.lacks("cc")) end
    detection.same_on_any_tier_and_threads("rbox_iou", [[
      local boxes = kiln.rand({ 4500, 5 }, "float64") * 9
      return m.rbox_iou(boxes, boxes:slice(0, 0, 7)), m.rbox_iou(boxes:slice(0, 0, 5), boxes)
    ]])
  end)
end)
