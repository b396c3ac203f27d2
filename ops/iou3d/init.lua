-- Overlaps and suppression of boxes seen from above. Rows are x1, y1, x2, y2, angle (turned about the centre),
-- or x, y, z, dx, dy, dz, angle (z and dz unused).
local kiln = require "kiln"
local common = kiln.op {}.root .. "/../common/"
local options = dofile(common .. "options.lua")
local rotated = dofile(common .. "rotated.lua")
local suppress = dofile(common .. "suppress.lua")

local FLOATS = { "float32", "float64" }

local function check_boxes(op, name, boxes)
  local check = kiln.checker(op)
  boxes = check(name, boxes, { "N", "K" }, FLOATS)
  if check.K ~= 5 and check.K ~= 7 then
    error(("%s: '%s' must have 5 or 7 columns, got %d"):format(op, name, check.K), 0)
  end
  return boxes, check
end

local function wrap(native)
  local M = {}

  local function overlaps(op, first, b, as_iou)
    local a, check = check_boxes(op, "a", first)
    b = check("b", b, { "M", check.K }, { a.dtype })
    local n, m = check.N, check.M
    local out = options.result(op, "'a' and 'b'", { n, m }, a.dtype, a.device)
    if a.device == "cpu" then
      native.bev_pairs(a, n, b, m, check.K, as_iou, out)
    else
      rotated.pairs_on_device(native, a, b, check.K == 7 and rotated.ROWS_3D or rotated.ROWS_CORNERS, as_iou, out)
    end
    return out
  end

  local function nms(op, rows, scores, iou, upright)
    local boxes, check = check_boxes(op, "boxes", rows)
    scores = check("scores", scores, { "N" }, { boxes.dtype })
    suppress.check_threshold(op, iou)
    if boxes.device == "cpu" then return native.bev_nms(boxes, scores, check.N, check.K, upright, iou) end
    local rule = { name = "bev", words = rotated.BOX_WORDS }
    function rule.prepare(kernel, ...) kernel(boxes, check.K, upright, ...) end
    return suppress.on_device(native, rule, scores, iou)
  end

  ---@param a kiln.Tensor [N, 5 or 7]
  ---@param b kiln.Tensor [M, the same]
  ---@return kiln.Tensor area [N, M], the area that each pair shares
  function M.boxes_overlap_bev(a, b)
    return overlaps("boxes_overlap_bev", a, b, false)
  end

  ---@param a kiln.Tensor [N, 5 or 7]
  ---@param b kiln.Tensor [M, the same]
  ---@return kiln.Tensor iou [N, M]
  function M.boxes_iou_bev(a, b)
    return overlaps("boxes_iou_bev", a, b, true)
  end

  ---Visits boxes by falling score, and drops each whose IoU with a kept one is above `iou`.
  ---@param boxes kiln.Tensor [N, 5 or 7]
  ---@param scores kiln.Tensor [N]
  ---@param iou number
  ---@return kiln.Tensor keep int64 indices, best first
  function M.nms(boxes, scores, iou)
    return nms("nms", boxes, scores, iou, false)
  end

  ---As `nms`, with every angle taken as 0.
  ---@param boxes kiln.Tensor [N, 5 or 7]
  ---@param scores kiln.Tensor [N]
  ---@param iou number
  ---@return kiln.Tensor keep
  function M.nms_normal(boxes, scores, iou)
    return nms("nms_normal", boxes, scores, iou, true)
  end

  return options.limit_arguments(M, { boxes_overlap_bev = 2, boxes_iou_bev = 2, nms = 3, nms_normal = 3 })
end

return kiln.op {
  name = "iou3d",
  sources = { "iou3d.c", "iou3d.cu" },
  dtypes = FLOATS,
  cuda_flags = { "--fmad=false" }, -- the device must round as the CPU does, to keep the same boxes
  lua_files = { "../common/options.lua", "../common/rotated.lua", "../common/suppress.lua" },
  wrap = wrap,
}
