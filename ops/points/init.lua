-- Sampling, ball query, gathering and grouping of point clouds. Every batch axis is optional.
local kiln = require "kiln"
local common = kiln.op {}.root .. "/../common/"
local arguments = dofile(common .. "cloud/arguments.lua")
local options = dofile(common .. "options.lua")

local WARP, SAMPLE_THREADS = 32, 1024 -- as in points.cu
local THREAD_POINTS = 4

local function sampler(native, op, name, argument, shape)
  return function(input, m)
    local call
    call, input = arguments.begin(op, argument, input, shape)
    m = call:count("m", m, 0)
    local batch, n = call.batch, call.check.n
    local picks = call:result("'m'", "int64", m)
    if batch * m == 0 then return picks end
    if n == 0 then error(("%s: 'm' is %d, but '%s' has no points"):format(op, m, argument), 0) end
    if call.device == "cpu" then
      native[name](input, picks, batch, n, m)
    else
      local gaps <close> = kiln.empty({ batch, n }, call.dtype, call.device)
      local threads = math.min(SAMPLE_THREADS, ((n - 1) // (WARP * THREAD_POINTS) + 1) * WARP)
      local planes <close> = argument == "xyz" and call:planes(native, input) or nil
      native[name .. "_cuda"] { grid = batch, block = threads }(planes or input, gaps, picks, batch, n, m)
    end
    return picks
  end
end

local function gatherer(native, op, index_shape)
  local gather, gather_grad = kiln.by_device(native, "gather"), kiln.by_device(native, "gather_grad")
  return kiln.differentiable {
    name = op,
    forward = function(ctx, features, indices)
      local call
      call, features = arguments.begin(op, "features", features, { "C", "n" })
      local channels, n = call.check.C, call.check.n
      indices = call:indices(native, indices, index_shape, n)
      local count = call.check.P * (index_shape[2] and call.check.S or 1)
      local extents = { table.unpack(indices.shape, call.batched and 2 or 1) }
      local out = call:result("'features' and 'indices'", call.dtype, channels, table.unpack(extents))
      gather(call:launch(count, channels), features, indices, out, call.batch, channels, n, count)
      ctx:save(indices, call, count)
      return out
    end,
    backward = function(ctx, grad)
      local indices, call, count = ctx:saved()
      local channels, n = call.check.C, call.check.n
      local result = call:gradient(channels, n)
      gather_grad(call:launch(count, channels), grad, indices, result, call.batch, channels, n, count)
      return result, nil
    end,
  }
end

local function wrap(native)
  local M = {}

  ---From xyz [B, n, 3], m indices [B, m]: 0, then each time the point furthest from all those before.
  ---@type fun(xyz: kiln.Tensor, m: integer): kiln.Tensor
  M.furthest_point_sample = sampler(native, "furthest_point_sample", "furthest_points", "xyz", { "n", 3 })

  ---The same from a matrix of distances, d [B, n, n].
  ---@type fun(d: kiln.Tensor, m: integer): kiln.Tensor
  M.furthest_point_sample_with_dist =
    sampler(native, "furthest_point_sample_with_dist", "furthest_rows", "d", { "n", "n" })

  ---From features [B, C, n] and indices [B, P], the chosen columns [B, C, P].
  ---@type fun(features: kiln.Tensor, indices: kiln.Tensor): kiln.Tensor
  M.gather_points = gatherer(native, "gather_points", { "P" })

  ---From features [B, C, n] and indices [B, P, S], the chosen columns [B, C, P, S].
  ---@type fun(features: kiln.Tensor, indices: kiln.Tensor): kiln.Tensor
  M.group_points = gatherer(native, "group_points", { "P", "S" })

  ---For each centre, the first `count` points closer than `radius`. Spare slots repeat the first, or hold 0.
  ---@param xyz kiln.Tensor [B, n, 3]
  ---@param centres kiln.Tensor [B, m, 3]
  ---@param radius number
  ---@param count integer
  ---@return kiln.Tensor indices int64 [B, m, count]
  function M.ball_query(xyz, centres, radius, count)
    local call
    call, xyz = arguments.begin("ball_query", "xyz", xyz, { "n", 3 })
    centres, count = call:tensor("centres", centres, { "m", 3 }), call:count("count", count, 0)
    if not (math.type(radius) and radius >= 0) then
      options.refuse("ball_query", "radius", "a number of at least 0", radius)
    end
    local n, m = call.check.n, call.check.m
    local indices = call:result("'centres' and 'count'", "int64", m, count)
    if call.device == "cpu" then
      native.ball_points(xyz, centres, indices, call.batch, n, m, count, radius)
    else
      local planes <close> = call:planes(native, xyz)
      native.ball_points_cuda(call:warp_launch(m))(planes, centres, indices, call.batch, n, m, count, radius)
    end
    return indices
  end

  options.limit_arguments(M, {
    furthest_point_sample = 2, furthest_point_sample_with_dist = 2, gather_points = 2, group_points = 2, ball_query = 4,
  })

  -- One spare tensor passes, so that `group_points(features, knn(...))` works.
  local group = M.group_points --[[@as function]]
  local function group_leniently(features, indices, ...)
    if select("#", ...) == 1 and type(...) == "userdata" then return group(features, indices) end
    return group(features, indices, ...)
  end
  M.group_points = group_leniently
  return M
end

return kiln.op {
  name = "points",
  sources = {
    "sample.c", "ball.c", "gather.c", "points.cu", "../common/cloud/indices.c", "../common/cloud/indices.cu",
    "../common/cloud/planes.cu",
  },
  dtypes = arguments.FLOATS,
  lua_files = { "../common/cloud/arguments.lua", "../common/options.lua" },
  wrap = wrap,
}
