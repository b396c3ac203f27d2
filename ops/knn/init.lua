-- Exact k nearest neighbours, in any dimension.
local kiln = require "kiln"
local common = kiln.op {}.root .. "/../common/"
local arguments = dofile(common .. "cloud/arguments.lua")
local options = dofile(common .. "options.lua")

local function wrap(native)
  local M = {}

  ---Each query's k nearest points, nearest first and the lowest index on ties. A missing one is -1 at infinity.
  ---@param points kiln.Tensor [B, n, dim] or [n, dim]
  ---@param queries kiln.Tensor [B, m, dim] or [m, dim]
  ---@param k integer
  ---@return kiln.Tensor indices int64 [B, m, k]
  ---@return kiln.Tensor squared_distances [B, m, k]
  function M.knn(points, queries, k)
    local call
    call, points = arguments.begin("knn", "points", points, { "n", "dim" })
    queries, k = call:tensor("queries", queries, { "m", "dim" }), call:count("k", k, 1)
    local batch, n, m, dim = call.batch, call.check.n, call.check.m, call.check.dim
    if dim == 0 then error("knn: 'points' must have at least one coordinate", 0) end
    local indices = call:result("'queries' and 'k'", "int64", m, k)
    local distances = call:result("'queries' and 'k'", call.dtype, m, k)
    if call.device == "cpu" then
      native.knn(points, queries, indices, distances, batch, n, m, dim, k)
    elseif batch * m > 0 then
      local planes <close> = call:planes(native, points)
      native.knn_cuda(call:warp_launch(m))(planes, queries, indices, distances, batch, n, m, dim, k)
    end
    return indices, distances
  end

  return options.limit_arguments(M, { knn = 3 })
end

return kiln.op {
  name = "knn",
  sources = { "knn.c", "knn.cu", "../common/cloud/planes.cu" },
  dtypes = arguments.FLOATS,
  lua_files = { "../common/cloud/arguments.lua", "../common/options.lua" },
  wrap = wrap,
}
