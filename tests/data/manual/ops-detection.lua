local kiln = require "kiln"
local nms = require("kiln.ops.nms"):load()

local boxes = kiln.tensor { { 0, 0, 10, 10 }, { 0, 0, 10, 8 }, { 20, 20, 30, 30 } }
local scores = kiln.tensor { 0.8, 0.9, 0.3 }
print(table.concat(nms.nms(boxes, scores, 0.5):totable(), " "))   --> 1 2

local roi = require("kiln.ops.roi"):load()

local x = kiln.arange(16, "float32"):reshape { 1, 1, 4, 4 }
local rois = kiln.tensor { { 0, 0, 0, 2, 2 } }
local y, argmax = roi.roi_pool(x, rois, { 1, 1 }, 1)
print(y:item())                                     --> 10.0
print(argmax:item())                                --> 10
print(roi.roi_align(x, rois, { 1, 1 }, 1):item())   --> 5.0

local rbox = require("kiln.ops.rbox_iou"):load()

local square, diamond = kiln.tensor { { 0, 0, 2, 2, 0 } }, kiln.tensor { { 0, 0, 2, 2, math.pi / 4 } }
print(("%.4f"):format(rbox.rbox_iou(square, diamond):item()))   --> 0.7071
