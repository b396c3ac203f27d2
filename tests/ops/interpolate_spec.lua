local clouds = require "support.clouds"
local kiln = require "kiln"
local ops = require "support.ops"
local support = require "support"

local same = clouds.same

ops.each_backend("interpolate", function(backend)
  local put = backend.put

  backend.it("finds the reference's three nearest, with index 0 for a missing one", function(m)
    clouds.each_layout(function(layout, dtype)
      for _, count in ipairs({ math.random(0, 3), math.random(400, 700) }) do
        local known, queries = clouds.fill({ 2, count, 3 }, dtype, layout), clouds.fill({ 2, 40, 3 }, dtype, layout)
        local expected_indices, expected_distances = clouds.reference_knn(known, queries, 3)
        local flat = expected_indices:reshape(-1)
        for i = 0, #flat - 1 do flat[i] = math.max(flat[i], 0) end
        local indices, distances = m.three_nn(put(queries), put(known))
        same(expected_indices, indices)
        same(expected_distances, distances)
      end
    end)
  end)

  backend.it("sums with the weights as they are given", function(m)
    local features = put(kiln.tensor { { 1, 10, 100, 1000 }, { 2, 0, 0, 4 } })
    local indices = put(kiln.tensor({ { 0, 1, 3 }, { 2, 2, 2 } }, "int32"))
    local out = m.three_interpolate(features, indices, put(kiln.tensor { { 1, 2, 0.5 }, { 1, 1, 1 } }))
    assert.same({ { 521, 300 }, { 4, 0 } }, out:to("cpu"):totable())
  end)

  backend.it("interpolates and differentiates as the reference does", function(m)
    local reference = clouds.reference("interpolate")
    clouds.each_layout(function(_, dtype)
      local channels, known, n = math.random(27), math.random(40), math.random(300)
      local features, weights = kiln.randn({ 2, channels, known }, dtype), kiln.rand({ 2, n, 3 }, dtype)
      local indices, grad = clouds.indices({ 2, n, 3 }, known), kiln.randn({ 2, channels, n }, dtype)
      local expected = kiln.zeros(grad.shape, dtype)
      local for_features, for_weights = kiln.zeros(features.shape, dtype), kiln.zeros(weights.shape, dtype)
      for b = 0, 1 do
        reference.interpolate(features[b], indices[b], weights[b], expected[b], channels, known, n)
        reference.interpolate_grads(features[b], indices[b], weights[b], grad[b], for_features[b], for_weights[b],
          channels, known, n)
      end
      features, weights = clouds.strided(put(features)), put(weights)
      features.requires_grad, weights.requires_grad = true, true
      local out = m.three_interpolate(features, put(indices), weights)
      out:backward(put(grad))
      same(expected, out)
      same(for_features, features.grad, backend.device == "cuda" and 1e-3 or 0)
      same(for_weights, weights.grad)
    end)
  end)

  backend.it("passes gradcheck", function(m)
    local features, weights = kiln.randn({ 2, 4 }, "float64"), kiln.rand({ 3, 3 }, "float64")
    assert(kiln.gradcheck(m.three_interpolate, { put(features), put(clouds.indices({ 3, 3 }, 4)), put(weights) }))
  end)

  backend.it("takes empty inputs", function(m)
    local none, features = put(kiln.empty({ 0, 3 })), put(kiln.ones({ 2, 3 }))
    assert.same({ 0, 3 }, m.three_nn(none, features).shape)
    features.requires_grad = true
    local out = m.three_interpolate(features, none:to("int64"), none)
    assert.same({ 2, 0 }, out.shape)
    out:backward(put(kiln.empty({ 2, 0 })))
    same(kiln.zeros({ 2, 3 }), features.grad)
  end)

  backend.it("names a bad argument", function(m)
    local features, weights = put(kiln.ones({ 2, 4 })), put(kiln.ones({ 1, 3 }))
    local indices = put(kiln.tensor({ { 0, 1, 4 } }, "int64"))
    support.raises(function() m.three_interpolate(features, indices, weights) end, "'indices' has 4 at [0, 2]")
    indices = put(kiln.zeros({ 2, 3 }, "int64"))
    support.raises(function() m.three_interpolate(features, indices, weights) end, "'weights'", "n=2")
    support.raises(function() m.three_nn(weights, features) end, "three_nn", "'known'", "shape")
  end)
end)

describe("interpolate", function()
  it("does not depend on the thread count", function()
    clouds.same_at_any_thread_count [[
      local m = require("kiln.ops.interpolate"):extend { with_cuda = false }:load()
      local features, indices, weights = kiln.randn({ 2, 20, 90 }), m.three_nn(kiln.rand({ 2, 2100, 3 }),
        kiln.rand({ 2, 90, 3 }))
      features.requires_grad, weights.requires_grad = true, true
      local out = m.three_interpolate(features, indices, weights)
      out:backward(kiln.randn(out.shape))
      return out:detach(), features.grad, weights.grad
    ]]
  end)
end)
