-- Non-maximum suppression and IoU for upright boxes, whose rows are x1, y1, x2, y2.
local kiln = require "kiln"
local common = kiln.op {}.root .. "/../common/"
local options = dofile(common .. "options.lua")
local suppress = dofile(common .. "suppress.lua")

local FLOATS = { "float32", "float64" }
local BOX_WORDS = { float32 = 7, float64 = 12 } -- of a prepared box in nms.cu

local function wrap(native)
  local M = {}

  local function run(op, boxes, scores, labels, iou, given)
    local check = kiln.checker(op)
    boxes = check("boxes", boxes, { "N", 4 }, FLOATS)
    scores = check("scores", scores, { "N" }, { boxes.dtype })
    if op == "batched_nms" then
      labels = check("labels", labels, { "N" }, { "int32", "int64" }):to("int64")
    else
      labels = kiln.empty({ 0 }, "int64", boxes.device)
    end
    suppress.check_threshold(op, iou)
    local offset = options.read(op, given, { offset = 0 }).offset
    if offset ~= 0 and offset ~= 1 then options.refuse(op, "offset", "0 or 1", offset) end
    if boxes.device == "cpu" then return native.nms(boxes, scores, check.N, labels, #labels, iou, offset) end
    local rule = { name = "nms", words = BOX_WORDS[boxes.dtype] }
    function rule.prepare(kernel, ...) kernel(boxes, labels, #labels, offset, ...) end
    return suppress.on_device(native, rule, scores, iou, offset)
  end

  ---Visits boxes by falling score, and drops each whose IoU with a kept one is above `iou`.
  ---@param boxes kiln.Tensor [N, 4]
  ---@param scores kiln.Tensor [N]
  ---@param iou number
  ---@param given { offset: integer? }? with `offset = 1`, a side is x2 - x1 + 1 long
  ---@return kiln.Tensor keep int64 indices, best first
  function M.nms(boxes, scores, iou, given)
    return run("nms", boxes, scores, nil, iou, given)
  end

  ---As `nms`, but a box drops only boxes with its own label.
  ---@param boxes kiln.Tensor [N, 4]
  ---@param scores kiln.Tensor [N]
  ---@param labels kiln.Tensor [N], int32 or int64
  ---@param iou number
  ---@param given { offset: integer? }?
  ---@return kiln.Tensor keep
  function M.batched_nms(boxes, scores, labels, iou, given)
    return run("batched_nms", boxes, scores, labels, iou, given)
  end

  ---@param a kiln.Tensor [N, 4]
  ---@param b kiln.Tensor [M, 4]
  ---@return kiln.Tensor iou [N, M]
  function M.box_iou(a, b)
    local check = kiln.checker("box_iou")
    a = check("a", a, { "N", 4 }, FLOATS)
    b = check("b", b, { "M", 4 }, { a.dtype })
    local n, m = check.N, check.M
    local iou = options.result("box_iou", "'a' and 'b'", { n, m }, a.dtype, a.device)
    if n == 0 or m == 0 then return iou end
    local launch = { grid = { (m - 1) // 32 + 1, math.min((n - 1) // 32 + 1, 65535) }, block = { 32, 8 } }
    kiln.by_device(native, "box_iou")(launch, a, n, b, m, iou)
    return iou
  end

  return options.limit_arguments(M, { nms = 4, batched_nms = 5, box_iou = 2 })
end

return kiln.op {
  name = "nms",
  sources = { "nms.c", "nms.cu" },
  dtypes = FLOATS,
  cuda_flags = { "--fmad=false" }, -- the device must round as the CPU does, to keep the same boxes
  lua_files = { "../common/options.lua", "../common/suppress.lua" },
  wrap = wrap,
}
