local detection = require "support.detection"
local kiln = require "kiln"
local ops = require "support.ops"
local support = require "support"

local NAN, INF, same, uniform, pick = detection.NAN, detection.INF, detection.same, detection.uniform, detection.pick

local SCALES = { basic = 0.0625, out_of_bounds = 1, half_pixel = 0.25, zero_size = 1, malformed = 1, empty = 1 }
local POOL_CASES = { ["7x7"] = { 0.0625, { 7, 7 } }, ties = { 0.0625, { 2, 2 } } }
local ALIGN_CASES = {}
for name, scale in pairs(SCALES) do
  POOL_CASES[name] = { scale, { 3, 4 } }
  for suffix, options in pairs {
    legacy_auto = {},
    legacy_s2 = name ~= "empty" and { sampling_ratio = 2 } or nil,
    aligned_auto = name ~= "empty" and name ~= "malformed" and { aligned = true } or nil,
    aligned_s2 = name ~= "empty" and name ~= "malformed" and { aligned = true, sampling_ratio = 2 } or nil,
  } do
    ALIGN_CASES[name .. "_" .. suffix] = { scale, options }
  end
end

-- Channel counts lie on both sides of each vector and slab width.
local function random_case(dtype, largest)
  local b, c, h, w = math.random(3), pick { 1, 3, 8, 9, 17, largest }, math.random(12), math.random(12)
  local scale, size = pick { 1, 0.25, 0.3 }, { math.random(4), math.random(4) }
  local function coordinate()
    return (math.random() < 0.4 and math.random(-4, 28) / 2 or uniform(-4, 16)) / scale
  end
  local rois = detection.rows(math.random(5), dtype, function()
    return { math.random(b) - 1, coordinate() - 3, coordinate() - 3, coordinate(), coordinate() }
  end)
  local x, dy = kiln.randn({ b, c, h, w }, dtype), kiln.randn({ #rois, c, size[1], size[2] }, dtype)
  return { x = x, rois = rois, size = size, scale = scale, dy = dy }
end

local function expected(name, case, ...)
  local y, dx = kiln.empty_like(case.dy), kiln.zeros(case.x.shape, case.x.dtype)
  local b, c, h, w = table.unpack(case.x.shape)
  detection.reference("roi")[name](case.x, case.rois, y, case.dy, dx, b, c, h, w, #case.rois, case.size[1],
    case.size[2], case.scale, ...)
  return y, dx
end

ops.each_backend("roi", function(backend)
  local put = backend.put

  -- Returns the output, the gradient of x, and any second output.
  local function run(op, case, ...)
    local x = detection.strided(put(case.x)):detach()
    x.requires_grad = true
    local y, argmax = op(x, put(case.rois), case.size, case.scale, ...)
    y:backward(put(case.dy))
    return y, x.grad, argmax
  end

  backend.it("pools as torchvision does", function(m)
    for name, settings in pairs(POOL_CASES) do
      local read = detection.golden("roi_pool", name)
      local case = { x = read "input", rois = read "rois", dy = read "grad_output" }
      case.scale, case.size = table.unpack(settings)
      local y, dx, argmax = run(m.roi_pool, case)
      same(read "output", y, 0, name)
      same(read "argmax", argmax, 0, name)
      same(read "grad_input", dx, 1e-5, name)
      assert.equal("int32", argmax.dtype)
    end
  end)

  backend.it("aligns as torchvision does", function(m)
    local x = detection.golden("roi_align", "shared")("input")
    for name, settings in pairs(ALIGN_CASES) do
      local read = detection.golden("roi_align", name)
      local case = { x = x, rois = read "rois", dy = read "grad_output", scale = settings[1], size = { 3, 4 } }
      local y, dx = run(m.roi_align, case, settings[2])
      same(read "output", y, 2e-5, name)
      same(read "grad_input", dx, 2e-5, name)
    end
  end)

  backend.it("agrees with the reference on random regions", function(m)
    math.randomseed(1)
    kiln.seed(1)
    for round = 1, backend.simulated and 30 or 80 do
      local dtype, label = round % 2 == 0 and "float32" or "float64", "round " .. round
      local case, tolerance = random_case(dtype, pick { 32, 43 }), dtype == "float32" and 1e-4 or 1e-12
      case.x:set(0, 0, 0, 0, pick { 0, NAN, INF, -INF })

      local winners = kiln.empty(case.dy.shape, "int32")
      local want_y, want_dx = expected("roi_pool", case, winners)
      local y, dx, argmax = run(m.roi_pool, case)
      same(want_y, y, 0, label)
      same(winners, argmax, 0, label)
      same(want_dx, dx, tolerance, label)

      local ratio, aligned = pick { -1, 0, 1, 2, 5 }, math.random(0, 1)
      want_y, want_dx = expected("roi_align", case, ratio, aligned)
      y, dx = run(m.roi_align, case, { sampling_ratio = ratio, aligned = aligned == 1 })
      same(want_y, y, tolerance, label)
      same(want_dx, dx, tolerance, label)
    end
  end)

  backend.it("passes gradcheck", function(m)
    kiln.seed(2)
    local x = put(kiln.randn({ 2, 2, 4, 5 }, "float64"))
    local rois = put(kiln.tensor({ { 1, 0.5, 1, 7, 6.5 }, { 0, -2, -1, 5, 9 }, { 1, 2, 2, 4, 3 } }, "float64"))
    x.requires_grad = true
    assert(kiln.gradcheck(m.roi_pool, { x, rois, 2, 0.5 }))
    assert(kiln.gradcheck(m.roi_align, { x, rois, 2, 0.5, { aligned = true } }))
  end)

  backend.it("samples a huge region only where the map is", function(m)
    local case = {
      x = kiln.randn({ 1, 1, 5, 6 }, "float64"), size = { 2, 1 }, scale = 1, dy = kiln.ones({ 1, 1, 2, 1 }, "float64"),
      rois = kiln.tensor({ { 0, -90.3, -80, 70, 85 } }, "float64"),
    }
    same(expected("roi_align", case, -1, 0), run(m.roi_align, case), 1e-15)
    case.x, case.rois = kiln.ones({ 1, 1, 5, 6 }, "float64"), kiln.tensor({ { 0, -1e9, -1e9, 1e9, 1e9 } }, "float64")
    assert.near(7 * 6, run(m.roi_align, case):detach():sum():item() * 2e18, 1e-6) -- points up to a cell outside
    same(kiln.ones { 1, 1, 2, 1 }, (run(m.roi_pool, case)))
  end)

  backend.it("refuses to drop the gradient of its regions", function(m)
    local rois = kiln.tensor({ { 0, 0, 0, 2, 2 } }, "float32", backend.device)
    rois.requires_grad = true
    local y = m.roi_align(kiln.ones({ 1, 1, 4, 4 }, "float32", backend.device), rois, 1, 1)
    support.raises(function() (y:sum() + rois:sum()):backward() end, "roi_align", "no gradient for 'rois'")
  end)

  backend.it("gives NaN and no gradient for a region that is not finite", function(m)
    for _, value in ipairs { NAN, INF, -INF, 1e30 } do
      local rois = kiln.tensor { { 0, 0, 0, value, 2 } }
      local case = { x = kiln.ones { 1, 2, 3, 3 }, rois = rois, size = 2, scale = 1, dy = kiln.ones { 1, 2, 2, 2 } }
      for _, op in ipairs { m.roi_pool, m.roi_align } do
        local y, dx, argmax = run(op, case)
        same(case.dy * NAN, y)
        same(case.x * 0, dx)
        if argmax then same(case.dy * -1, argmax) end
      end
    end
  end)

  backend.it("takes a map with no channels or no cells", function(m)
    for _, shape in ipairs { { 1, 0, 3, 3 }, { 1, 2, 0, 3 }, { 1, 2, 3, 0 } } do
      local case = { x = kiln.ones(shape), rois = kiln.tensor { { 0, 0, 0, 1, 1 } }, size = 2, scale = 1 }
      case.dy = kiln.ones { 1, shape[2], 2, 2 }
      for _, op in ipairs { m.roi_pool, m.roi_align } do
        local y, dx = run(op, case)
        same(case.dy * 0, y)
        assert.same(shape, dx.shape)
      end
    end
  end)

  backend.it("names a bad argument", function(m)
    local x, rois = put(kiln.zeros { 2, 1, 4, 4 }), put(kiln.zeros { 1, 5 })
    for _, name in ipairs { "roi_pool", "roi_align" } do
      local op = m[name]
      for _, image in ipairs { 2, -1, 0.5, NAN, INF } do
        local strays = put(kiln.tensor { { 0, 0, 0, 1, 1 }, { image, 0, 0, 1, 1 } })
        support.raises(function() op(x, strays, 2, 1) end, name .. ": row 1 of 'rois' has batch index", "batch of 2")
      end
      support.raises(function() op(x[0], rois, 2, 1) end, name, "'x'")
      support.raises(function() op(x, put(kiln.zeros { 1, 4 }), 2, 1) end, "'rois'")
      for _, size in ipairs { 0, { 2 }, { 2, 1.5 }, { 2, 2, 2 }, "7", { 1 << 20, 1 << 20 } } do
        support.raises(function() op(x, rois, size, 1) end, "'size'")
      end
      for _, scale in ipairs { 0, NAN, INF, {} } do support.raises(function() op(x, rois, 2, scale) end, "'scale'") end
    end
    support.raises(function() m.roi_align(x, rois, 2, 1, { sampling_ratio = 1e6 }) end, "'sampling_ratio'")
    support.raises(function() m.roi_align(x, rois, 2, 1, { aligned = 1 }) end, "'aligned' must be true or false")
    support.raises(function() m.roi_align(x, rois, 2, 1, { align = true }) end, "unknown option 'align'")
  end)
end)

describe("roi", function()
  it("gives the same bits on either tier and any number of threads", function()
    if ops.lacks("cc") then return pending(ops.lacks("cc")) end
    detection.same_on_any_tier_and_threads("roi", [[
      local rois = kiln.rand { 90, 5 } * kiln.tensor { 0, 9, 9, 9, 9 } + kiln.tensor { 0, 0, 0, 8, 8 }
      for index = 0, 89, 3 do rois:set(index, 0, 1) end
      local results = {}
      for _, op in ipairs { m.roi_pool, m.roi_align } do
        local x = kiln.randn { 2, 70, 15, 16 }
        x.requires_grad = true
        local y = op(x, rois, 3, 1)
        y:backward(kiln.randn(y.shape))
        table.move({ y, x.grad }, 1, 2, #results + 1, results)
      end
      return table.unpack(results)
    ]])
  end)
end)
