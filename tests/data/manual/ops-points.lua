local kiln = require "kiln"
local knn = require("kiln.ops.knn"):load()
local points = require("kiln.ops.points"):load()
local interpolate = require("kiln.ops.interpolate"):load()
local function show(row) print(table.concat(row:totable(), " ")) end

local xyz = kiln.tensor { { 0, 0, 0 }, { 1, 0, 0 }, { 0, 2, 0 }, { 5, 0, 0 } }
local indices, squared = knn.knn(xyz, kiln.tensor { { 2, 0, 0 } }, 2)
show(indices[0])                                   --> 1 0
show(squared[0])                                   --> 1.0 4.0

-- Pick centres, then group each one's neighbours: a PointNet++ layer.
local picks = points.furthest_point_sample(xyz, 2)
show(picks)                                        --> 0 3
local centres = points.gather_points(xyz:transpose(), picks):transpose()
local balls = points.ball_query(xyz, centres, 1.5, 3)
show(balls[0])                                     --> 0 1 0
local features = kiln.tensor { { 10, 20, 30, 40 } }
show(points.group_points(features, balls)[0][0])   --> 10.0 20.0 10.0

local nearest = interpolate.three_nn(centres, xyz)
local weights = kiln.tensor { { 0.5, 0.25, 0.25 }, { 1, 0, 0 } }
show(interpolate.three_interpolate(features, nearest, weights)[0])   --> 17.5 40.0
