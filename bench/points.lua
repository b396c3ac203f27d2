-- The point-cloud ops beside pykdtree, SciPy, fpsample, PyTorch and a vectorised C loop, on the same bytes, at one
-- and two threads. Times are of whole calls, trees and outputs included. Every peer's result is compared with Kiln's.
--
--   kiln bench/points.lua [SCAN.npy]     SCAN is a lidar scan, float32 [n, 3]; without one its rows are left out
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"
local sides = require "support.sides"

local ROUNDS = 3

-- `targets` are for one thread, and with `on_two` for two as well; Kiln must beat every other peer too. `second` is
-- the gain from a second thread.
local ROWS = {
  { "knn_uniform", "knn, 8,192 x 2,048, k 16", targets = { pykdtree = 1.5 }, second = 1.6 },
  { "knn_lidar", "knn, lidar scan on itself, k 16", targets = { pykdtree = 1.5 }, second = 1.6 },
  { "knn_double", "knn, 8,192 x 2,048, float64" },
  { "knn_wide", "knn, 8,192 x 512, 32 axes", targets = { torch = 2 }, on_two = true },
  { "three_uniform", "three_nn, 8,192 x 2,048" },
  { "fps_uniform", "furthest, 16,384 to 4,096", targets = { loop = 3 } },
  { "fps_lidar", "furthest, lidar scan to 4,096", targets = { loop = 3 } },
  { "ball_uniform", "ball_query, 8,192 x 2,048" },
  { "group_features", "group_points, 64 x 2,048 x 32", targets = { torch = 2 }, on_two = true },
  { "blend_features", "three_interpolate, 64 x 16,384" },
}
local PEERS = { "pykdtree", "scipy", "loop", "fpsample", "torch" }

local function serve(folder)
  local optimised = { compiler = "cc", with_cuda = false }
  local function load_op(name) return require("kiln.ops." .. name):extend(optimised):load() end
  local knn, points, interpolate = load_op "knn", load_op "points", load_op "interpolate"
  local calls = {
    knn = function(x) return knn.knn(x.points, x.queries, 16) end,
    three = function(x) return interpolate.three_nn(x.points, x.queries) end,
    fps = function(x) return points.furthest_point_sample(x.points, x.count:item()) end,
    ball = function(x) return points.ball_query(x.points, x.queries, 0.1, 32) end,
    group = function(x) return points.group_points(x.features, x.indices) end,
    blend = function(x) return interpolate.three_interpolate(x.features, x.indices, x.weights) end,
  }
  for case in io.lines(folder .. "/cases") do
    local call, inputs = calls[case:match("%a+")], kiln.read(("%s/%s.npz"):format(folder, case))
    kiln.write(("%s/%s.npy"):format(folder, case), (call(inputs)))
    local best, deadline = math.huge, kiln.now() + 0.15
    repeat
      local start = kiln.now()
      for _, output in ipairs({ call(inputs) }) do output:free() end
      best = math.min(best, kiln.now() - start)
    until kiln.now() > deadline
    print(("%s:kiln %.9f"):format(case, best))
  end
end

if arg[1] == "--worker" then return serve(arg[2]) end

local scratch <close> = bench.scratch()
local script = bench.source_dir .. "/bench/peers/points.py"
local scan = arg[1] or (os.getenv("KILN_REAL_DATA") or bench.source_dir .. "/../shared/real") .. "/lidar_xyz.npy"
bench.run { bench.python, script, "write", scratch.path, scan }

local figures = { {}, {} }
for _ = 1, ROUNDS do
  for threads, least in ipairs(figures) do
    sides.measure(least, threads, bench.kiln, arg[0], "--worker", scratch.path)
    sides.measure(least, threads, bench.python, script, "time", scratch.path)
  end
end

local function report(row, threads)
  local case, heading, least = row[1], sides.heading(row[2], threads), figures[threads]
  local targets = (threads == 1 or row.on_two) and row.targets or {}
  for _, peer in ipairs(PEERS) do
    local seconds, differing = least[case .. ":" .. peer], least[case .. ":" .. peer .. ":differs"]
    if seconds then
      local name = differing > 0 and ("%s (%.3g%% differ)"):format(peer, 100 * differing) or peer
      bench.faster(heading, least[case .. ":kiln"], name, seconds, targets[peer] or 1)
      heading = ""
    end
  end
end

for _, row in ipairs(ROWS) do
  local alone = figures[1][row[1] .. ":kiln"]
  if alone then
    report(row, 1)
    report(row, 2)
    bench.faster("", figures[2][row[1] .. ":kiln"], "one thread", alone, row.second)
  else
    bench.row(row[2], "left out: there is no " .. scan)
  end
end

-- Ten times the points and queries may take as much longer as n log n grows.
for _, op in ipairs({ "knn", "fps" }) do
  local small, large = figures[1][op .. "_20000:kiln"], figures[1][op .. "_200000:kiln"]
  bench.at_most(op .. " growth, 200,000 points", large, "20,000", small, math.floor(100 * math.log(2e5, 2e4)) / 10)
end
