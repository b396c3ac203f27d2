local clouds = require "support.clouds"
local kiln = require "kiln"
local ops = require "support.ops"
local support = require "support"

local NAN, INF, same = 0 / 0, math.huge, clouds.same

local function expected_picks(name, input, count)
  local picks, n = kiln.empty({ #input, count }, "int64"), input:size(1)
  for b = 0, #input - 1 do
    clouds.reference("points")[name](input[b], kiln.empty({ n }, input.dtype), picks[b], n, count)
  end
  return picks
end

local function expected_balls(xyz, centres, radius, count)
  local indices = kiln.empty({ #xyz, centres:size(1), count }, "int64")
  for b = 0, #xyz - 1 do
    clouds.reference("points").ball_points(xyz[b], centres[b], indices[b], xyz:size(1), centres:size(1), count, radius)
  end
  return indices
end

ops.each_backend("points", function(backend)
  local put, simulated = backend.put, backend.simulated
  local function list(tensor) return tensor:to("cpu"):totable() end
  local function on_a_line(...)
    local rows = {}
    for index, x in ipairs({ ... }) do rows[index] = { x, 0, 0 } end
    return put(kiln.tensor(rows))
  end

  backend.it("samples from index 0, takes the lowest index on ties, and then repeats", function(m)
    assert.same({ 0, 1, 2, 3, 0, 0 }, list(m.furthest_point_sample(on_a_line(0, 4, -4, 1, 4), 6)))
  end)

  backend.it("never samples a point that is not finite", function(m)
    assert.same({ 1, 4, 3, 1 }, list(m.furthest_point_sample(on_a_line(NAN, 0, INF, 1, 5), 4)))
    assert.same({ 0, 0 }, list(m.furthest_point_sample(on_a_line(NAN, INF), 2)))
  end)

  backend.it("samples as the reference does", function(m)
    clouds.each_layout(function(layout, dtype)
      for _, n in ipairs({ math.random(40), math.random(simulated and 400 or 2500) }) do
        local xyz, count = clouds.fill({ 2, n, 3 }, dtype, layout), math.random(simulated and 45 or 120)
        same(expected_picks("furthest_points", xyz, count), m.furthest_point_sample(put(xyz), count))
      end
    end)
  end)

  if not simulated then
    backend.it("samples every point of a cloud as the reference does", function(m)
      clouds.each_layout(function(layout, dtype)
        local xyz = clouds.fill({ 1, 700, 3 }, dtype, layout)
        same(expected_picks("furthest_points", xyz, 705), m.furthest_point_sample(put(xyz), 705))
      end)
    end)
  end

  backend.it("samples the lidar scan as the reference does", function(m)
    local path = support.real_data("lidar_xyz.npy")
    if not path then return pending("the lidar scan is not beside the checkout") end
    local scan, count = kiln.read(path):reshape(1, -1, 3), simulated and 12 or 1024
    same(expected_picks("furthest_points", scan, count), m.furthest_point_sample(put(scan), count))
  end)

  backend.it("samples a cloud too large for a block's registers or a core's cache", function(m)
    local xyz = kiln.rand({ 1, simulated and 4500 or 34000, 3 }, "float64")
    local count = simulated and 6 or 60
    xyz:set(0, 4400, 0, 9)
    same(expected_picks("furthest_points", xyz, count), m.furthest_point_sample(put(xyz), count))
  end)

  backend.it("samples from a matrix as the reference does", function(m)
    clouds.each_layout(function(layout, dtype)
      local n = layout == clouds.LAYOUTS[1] and 300 or math.random(50)
      local d = clouds.fill({ n < 300 and 2 or 1, n, n }, dtype, layout)
      same(expected_picks("furthest_rows", d, 20), m.furthest_point_sample_with_dist(put(d), 20))
    end)
  end)

  backend.it("fills a ball in index order, without its surface", function(m)
    local xyz = on_a_line(9, 0.5, 1, NAN, -0.25, 0)
    assert.same({ { 1, 4, 5, 1 }, { 0, 0, 0, 0 }, { 0, 0, 0, 0 } }, list(m.ball_query(xyz, on_a_line(0, 5, NAN), 1, 4)))
    assert.same({ { 1, 4 } }, list(m.ball_query(xyz, on_a_line(0), 1, 2)))
    assert.same({ { 5, 5 } }, list(m.ball_query(xyz, on_a_line(0), 0, 2)))
    assert.same({ { 0, 1, 2, 4, 5, 0 } }, list(m.ball_query(xyz, on_a_line(0), INF, 6)))
  end)

  backend.it("fills balls as the reference does", function(m)
    clouds.each_layout(function(layout, dtype)
      local xyz = clouds.fill({ 2, simulated and 150 or math.random(1500, 3000), 3 }, dtype, layout)
      local centres = clouds.fill({ 2, simulated and 5 or 40, 3 }, dtype, layout)
      for radius, count in pairs({ [0] = 3, [0.08] = 2, [0.1] = 150, [0.3] = 20, [1] = 40 }) do
        same(expected_balls(xyz, centres, radius, count), m.ball_query(put(xyz), put(centres), radius, count))
      end
    end)
  end)

  backend.it("gathers, groups and scatters back as the reference does", function(m)
    local reference = clouds.reference("points")
    clouds.each_layout(function(_, dtype)
      local channels, n, groups, size = math.random(19), math.random(40), math.random(30), math.random(12)
      local features, grad = kiln.randn({ 2, channels, n }, dtype), kiln.randn({ 2, channels, groups, size }, dtype)
      local indices = clouds.indices({ 2, groups, size }, n)
      local expected, expected_grad = kiln.empty_like(grad), kiln.zeros(features.shape, dtype)
      for b = 0, 1 do
        reference.gather(features[b], indices[b], expected[b], channels, n, groups * size)
        reference.gather_grad(grad[b], indices[b], expected_grad[b], channels, n, groups * size)
      end
      local gathered = m.gather_points(clouds.strided(put(features)), put(indices:reshape(2, -1):to("int32")))
      same(expected:reshape(2, channels, -1), gathered)
      same(expected[1], m.group_points(put(features[1]), put(indices[1])))
      features = put(features)
      features.requires_grad = true
      local grouped = m.group_points(features, put(indices))
      grouped:backward(clouds.strided(put(grad)))
      same(expected, grouped)
      same(expected_grad, features.grad, backend.device == "cuda" and 1e-4 or 0)
    end)
  end)

  backend.it("gathers any number of channels and points", function(m)
    math.randomseed(24)
    for trial = 1, backend.simulated and 4 or 60 do
      local channels, n, count = math.random(26), math.random(20), math.random(40)
      local features = kiln.randn({ 2, channels, n }, trial % 2 == 0 and "float32" or "float64")
      local indices, expected = clouds.indices({ 2, count }, n), kiln.empty({ 2, channels, count }, features.dtype)
      for b = 0, 1 do clouds.reference("points").gather(features[b], indices[b], expected[b], channels, n, count) end
      same(expected, m.gather_points(put(features), put(indices)))
    end
  end)

  backend.it("passes gradcheck", function(m)
    local features = put(kiln.randn({ 2, 2, 4 }, "float64"))
    assert(kiln.gradcheck(m.gather_points, { features, put(clouds.indices({ 2, 5 }, 4)) }))
    assert(kiln.gradcheck(m.group_points, { features[0], put(clouds.indices({ 3, 2 }, 4, "int32")) }))
  end)

  backend.it("takes empty inputs", function(m)
    local none, some = put(kiln.empty({ 0, 3 })), on_a_line(1, 2)
    assert.same({ 0 }, m.furthest_point_sample(none, 0).shape)
    assert.same({ 0, 4 }, m.furthest_point_sample(put(kiln.empty({ 0, 5, 3 })), 4).shape)
    assert.same({ { 0 }, { 0 } }, list(m.ball_query(none, some, 1, 1)))
    assert.same({ 0, 2 }, m.ball_query(some, none, 1, 2).shape)
    some.requires_grad = true
    local gathered = m.gather_points(some, put(kiln.empty({ 0 }, "int64")))
    assert.same({ 2, 0 }, gathered.shape)
    gathered:backward(put(kiln.empty({ 2, 0 })))
    same(kiln.zeros({ 2, 3 }), some.grad)
  end)

  backend.it("names a bad argument", function(m)
    local xyz, features = on_a_line(1, 2), put(kiln.zeros({ 1, 2, 3 }))
    local function group(rows) return m.group_points(features, put(kiln.tensor({ rows }, "int64"))) end
    support.raises(function() group { { 0, 1 }, { 3, 7 } } end, "'indices' has 3 at [0, 1, 0]", "3 points")
    support.raises(function() group { { 0, -1 } } end, "'indices' has -1 at [0, 0, 1]")
    support.raises(function() group { { math.mininteger } } end, "'indices' has " .. math.mininteger)
    support.raises(function() m.gather_points(features, put(kiln.zeros({ 1, 2 }))) end, "'indices'", "int64")
    support.raises(function() m.gather_points(features, put(kiln.zeros({ 2, 2 }, "int64"))) end, "'indices'", "B=1")
    support.raises(function() m.furthest_point_sample(xyz, -1) end, "'m'", "at least 0")
    support.raises(function() m.furthest_point_sample(xyz:slice(0, 0, 0), 1) end, "'xyz' has no points")
    support.raises(function() m.furthest_point_sample(xyz:transpose(), 1) end, "'xyz'", "shape")
    support.raises(function() m.furthest_point_sample_with_dist(xyz, 1) end, "'d'", "shape")
    support.raises(function() m.ball_query(xyz, xyz, NAN, 1) end, "'radius'")
    support.raises(function() m.ball_query(xyz, xyz, 1, 0.5) end, "'count'")
    if backend.device == "cuda" then
      support.raises(function() m.ball_query(xyz, xyz:to("cpu"), 1, 1) end, "'centres'", "device")
    end
  end)
end)

describe("points", function()
  it("does not depend on the thread count", function()
    clouds.same_at_any_thread_count [[
      local m = require("kiln.ops.points"):extend { with_cuda = false }:load()
      local xyz, features = kiln.rand({ 5000, 3 }), kiln.randn({ 30, 5000 })
      local balls = m.ball_query(xyz, kiln.rand({ 300, 3 }), 0.1, 16)
      features.requires_grad = true
      m.group_points(features, balls):backward(kiln.randn({ 30, 300, 16 }))
      return m.furthest_point_sample(xyz, 200), balls, features.grad:slice(1, 0, 500)
    ]]
  end)
end)
