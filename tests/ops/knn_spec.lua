local clouds = require "support.clouds"
local kiln = require "kiln"
local ops = require "support.ops"
local support = require "support"

local INF, same = math.huge, clouds.same

-- True where distances tie, so that SciPy's choice of indices is only one of several.
local GOLDEN = {
  uniform_3d = false, self_query = false, k1_2d_outside = false, dim32 = false, far_from_origin = false,
  k_equals_n = false, k_above_n = false, grid_ties = true, duplicates = true,
}

local function golden(case, role)
  return kiln.read(("%s/tests/data/knn/%s.%s.npy"):format(support.source_dir, case, role))
end

ops.each_backend("knn", function(backend)
  local put, simulated = backend.put, backend.simulated

  local function agrees(m, points, queries, k)
    local expected_indices, expected_distances = clouds.reference_knn(points, queries, k)
    local indices, distances = m.knn(put(points), put(queries), k)
    same(expected_distances, distances)
    same(expected_indices, indices)
  end

  backend.it("finds what SciPy finds", function(m)
    for case, tied in pairs(GOLDEN) do
      local points, queries, expected = golden(case, "points"), golden(case, "queries"), golden(case, "index")
      local indices, distances = m.knn(put(points), put(queries), expected:size(1))
      assert.same(expected.shape, indices.shape)
      indices, distances = indices:to("cpu"), distances:to("cpu")
      for i, row in ipairs(golden(case, "distance"):totable()) do
        for j, distance in ipairs(row) do
          local index, squared = indices:get(i - 1, j - 1), distances:get(i - 1, j - 1)
          if distance == INF then
            assert.same({ -1, INF }, { index, squared })
          else
            assert(math.abs(math.sqrt(squared) - distance) <= 1e-5 * distance, case)
            assert(tied or index == expected:get(i - 1, j - 1), case)
          end
        end
      end
      if tied then agrees(m, points:reshape(1, #points, 3), queries:reshape(1, #queries, 3), expected:size(1)) end
    end
  end)

  backend.it("gives the reference's bits on random clouds", function(m)
    clouds.each_layout(function(layout, dtype)
      for _, k in ipairs({ math.random(4), math.random(5, 32), math.random(33, 128), math.random(129, 300) }) do
        local batch, dim = math.random(2), ({ 1, 2, 3, 3, 3, 7 })[math.random(6)]
        local n, count = math.random(simulated and 200 or 700), simulated and 3 or math.random(24, 50)
        agrees(m, clouds.fill({ batch, n, dim }, dtype, layout), clouds.fill({ batch, count, dim }, dtype, layout), k)
      end
    end)
  end)

  backend.it("gives the reference's bits on the lidar scan", function(m)
    local path = support.real_data("lidar_xyz.npy")
    if not path then return pending("the lidar scan is not beside the checkout") end
    local scan = kiln.read(path):reshape(1, -1, 3)
    agrees(m, scan, scan:slice(1, 0, nil, simulated and 1500 or 40):contiguous(), 16)
  end)

  if not simulated then
    -- With many axes the CPU rules points out by an estimate, which these clouds make as wrong as they can.
    local function wide_layouts(dtype)
      local huge, tiny = table.unpack(dtype == "float32" and { 1.1e19, 1e-22 } or { 8e153, 1e-161 })
      local function far_apart(gap)
        local side
        return function(axis)
          if axis == 1 then side = math.random(0, 9) == 0 and gap or 0 end
          return side + math.random(0, 3)
        end
      end
      return {
        function() return (math.random() - 0.5) * huge end, -- norms overflow, and some distances do
        function() return math.random() * tiny end, -- squares keep a few bits
        function() return math.random(0, 1) / 10 end, -- ties that differ in rounding alone
        function() return math.random() < 0.002 and 0 / 0 or math.random() end,
        far_apart(dtype == "float32" and 300.1 or 1e7 + 0.1), -- norms dwarf the distances
        table.unpack(clouds.LAYOUTS),
      }
    end

    backend.it("gives the reference's bits on many axes", function(m)
      math.randomseed(24)
      for _, dtype in ipairs({ "float32", "float64" }) do
        for _, layout in ipairs(wide_layouts(dtype)) do
          local dim, k = math.random(12, 35), math.random(8)
          local points = clouds.fill({ 1, math.random(300, 700), dim }, dtype, layout)
          agrees(m, points, clouds.fill({ 1, math.random(32, 50), dim }, dtype, layout), k)
        end
      end
      agrees(m, kiln.rand({ 2, 500, 13 }), kiln.rand({ 2, 33, 13 }), 9)
      agrees(m, kiln.rand({ 1, 14000, 24 }), kiln.rand({ 1, 32, 24 }), 130) -- a list too long for registers
    end)

    backend.it("answers many queries of a large cloud as it answers a few", function(m)
      local points, queries = kiln.rand({ 1, 34000, 3 }), kiln.rand({ 1, 1100, 3 })
      queries:set(0, 5, 1, 0 / 0)
      local indices = m.knn(put(points), put(queries), 2)
      same(clouds.reference_knn(points, queries:slice(1, 0, nil, 5):contiguous(), 2), indices:slice(1, 0, nil, 5))
    end)
  end

  backend.it("follows a row of queries out of a crowd and back", function(m)
    kiln.seed(24)
    local points = kiln.randn({ 1, 300, 3 })
    local step = 0
    local queries = clouds.fill({ 1, simulated and 8 or 200, 3 }, "float32", function()
      step = step + 1
      return 6 * math.sin(step / 20)
    end)
    agrees(m, points * points * points, queries, 12)
  end)

  backend.it("takes the lowest indices among copies of one point", function(m)
    local indices = m.knn(put(kiln.zeros({ 3000, 3 })), put(kiln.ones({ 40, 3 })), 3)
    assert.same({ 0, 1, 2 }, indices:to("cpu")[39]:totable())
  end)

  backend.it("counts only finite distances", function(m)
    local points = kiln.tensor { { 0 / 0, 0 }, { 3, 4 }, { INF, 0 }, { 1e30, 0 }, { 0, 1 } }
    local indices, distances = m.knn(put(points), put(kiln.tensor { { 0, 0 }, { 0 / 0, 0 }, { INF, 0 } }), 3)
    assert.same({ { 4, 1, -1 }, { -1, -1, -1 }, { -1, -1, -1 } }, indices:to("cpu"):totable())
    assert.same({ { 1, 25, INF }, { INF, INF, INF }, { INF, INF, INF } }, distances:to("cpu"):totable())
  end)

  backend.it("takes empty and strided inputs", function(m)
    local points = kiln.rand({ 2, 50, 3 })
    local indices, distances = m.knn(put(kiln.empty({ 0, 3 })), put(points[0]), 2)
    same(kiln.empty({ 50, 2 }, "int64"):fill(-1), indices)
    same(kiln.empty({ 50, 2 }):fill(INF), distances)
    assert.same({ 2, 0, 4 }, m.knn(put(points), put(kiln.empty({ 2, 0, 3 })), 4).shape)
    assert.same({ 0, 5, 4 }, m.knn(put(kiln.empty({ 0, 9, 3 })), put(kiln.empty({ 0, 5, 3 })), 4).shape)
    local strided = clouds.strided(put(points))
    same(clouds.reference_knn(points, points, 4), (m.knn(strided, strided, 4)))
  end)

  backend.it("names a bad argument", function(m)
    local points = put(kiln.rand({ 5, 3 }))
    for _, k in ipairs({ 0, -1, 1.5, "2", 0 / 0 }) do
      support.raises(function() m.knn(points, points, k) end, "knn: 'k' must be an integer of at least 1")
    end
    support.raises(function() m.knn(points, put(kiln.rand({ 5, 2 })), 1) end, "'queries'", "dim=3", "[5, 2]")
    support.raises(function() m.knn(points, points:reshape(1, 5, 3), 1) end, "'queries'", "shape")
    support.raises(function() m.knn(points, points:to("float64"), 1) end, "'queries'", "float32")
    support.raises(function() m.knn(points[0], points, 1) end, "'points'", "shape")
    support.raises(function() m.knn({ 1, 2, 3 }, points, 1) end, "'points'", "tensor")
    local flat = put(kiln.empty({ 5, 0 }))
    support.raises(function() m.knn(flat, flat, 1) end, "'points'", "one coordinate")
  end)
end)

describe("knn", function()
  it("does not depend on the thread count", function()
    clouds.same_at_any_thread_count [[
      local knn = require("kiln.ops.knn"):extend { with_cuda = false }:load().knn
      local batched = knn(kiln.rand({ 6, 300, 3 }), kiln.rand({ 6, 70, 3 }), 4)
      local wide = knn(kiln.rand({ 3000, 20 }), kiln.rand({ 100, 20 }), 5)
      return batched, wide, knn(kiln.rand({ 9000, 3 }), kiln.rand({ 500, 3 }), 8)
    ]]
  end)
end)
