-- The shipped ops whose results have a fixed size, inside a static graph.
local kiln = require "kiln"
local ops = require "support.ops"
local support = require "support"

local function tracked(tensor)
  tensor.requires_grad = true
  return tensor
end

-- Records `run`, with its gradient, on the example, and returns a function that replays it and gives both as tables.
local function record(run, x, example)
  local g = kiln.graph(function(chosen)
    x.grad = nil
    local y = run(x, chosen)
    y:sum():backward()
    return y:detach():reshape(-1)
  end, example)
  return function(chosen) return { g(chosen):totable(), x.grad:reshape(-1):totable() } end
end

ops.each_backend("points", function(backend)
  local function indices(rows) return backend.put(kiln.tensor(rows, "int32")) end

  backend.it("groups by each replay's indices, and checks them", function(m)
    local features = tracked(backend.put(kiln.tensor { { 10, 20, 30 } }))
    local replay = record(m.group_points, features, indices { { 0, 0 }, { 0, 0 } })
    support.raises(function() replay(indices { { 0, 1 }, { 3, -1 } }) end, "'indices' has 3 at [1, 0]", "3 points")
    assert.same({ { 30, 20, 30, 30 }, { 0, 1, 3 } }, replay(indices { { 2, 1 }, { 2, 2 } }))
  end)

  backend.it("samples and searches each replay's cloud", function(m)
    local function on_a_line(a, b, c) return backend.put(kiln.tensor { { a, 0, 0 }, { b, 0, 0 }, { c, 0, 0 } }) end
    local g = kiln.graph(function(xyz)
      local centres = m.gather_points(xyz:transpose(), m.furthest_point_sample(xyz, 2)):transpose()
      return m.ball_query(xyz, centres, 1.5, 2)
    end, on_a_line(0, 1, 5))
    assert.same({ { 0, 0 }, { 1, 2 } }, g(on_a_line(0, 9, 8)):totable())
  end)
end)

ops.each_backend("interpolate", function(backend)
  local function indices(row) return backend.put(kiln.tensor({ row }, "int64")) end

  backend.it("interpolates by each replay's indices, and checks them", function(m)
    local features, weights = backend.put(kiln.tensor { { 10, 20, 40 } }), backend.put(kiln.tensor { { 1, 2, 4 } })
    local function run(x, chosen) return m.three_interpolate(x, chosen, weights) end
    local replay = record(run, tracked(features), indices { 0, 0, 0 })
    support.raises(function() replay(indices { 0, 1, -2 }) end, "'indices' has -2 at [0, 2]")
    assert.same({ { 160 }, { 0, 6, 1 } }, replay(indices { 2, 1, 1 }))
  end)
end)

ops.each_backend("roi", function(backend)
  local function top_left_of(image) return backend.put(kiln.tensor { { image, 0, 0, 1, 1 } }) end

  for name, expected in pairs {
    roi_pool = { { 7 }, { 0, 0, 0, 0, 0, 0, 0, 1 } },
    roi_align = { { 5.5 }, { 0, 0, 0, 0, 0.25, 0.25, 0.25, 0.25 } },
  } do
    backend.it(name .. " takes each replay's regions, and checks them", function(m)
      local maps = tracked(backend.put(kiln.arange(8, "float32"):reshape { 2, 1, 2, 2 }))
      local replay = record(function(x, rois) return (m[name](x, rois, 1, 1)) end, maps, top_left_of(0))
      support.raises(function() replay(top_left_of(2)) end, "row 0 of 'rois' has batch index 2", "batch of 2")
      assert.same(expected, replay(top_left_of(1)))
    end)
  end
end)
