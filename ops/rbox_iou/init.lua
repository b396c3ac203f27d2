-- IoU of rotated boxes, whose rows are centre x, centre y, width, height and an angle in radians.
local kiln = require "kiln"
local common = kiln.op {}.root .. "/../common/"
local options = dofile(common .. "options.lua")
local rotated = dofile(common .. "rotated.lua")

local FLOATS = { "float32", "float64" }

local function wrap(native)
  local M = {}

  ---@param a kiln.Tensor [N, 5]
  ---@param b kiln.Tensor [M, 5]
  ---@return kiln.Tensor iou [N, M]
  function M.rbox_iou(a, b)
    local check = kiln.checker("rbox_iou")
    a = check("a", a, { "N", 5 }, FLOATS)
    b = check("b", b, { "M", 5 }, { a.dtype })
    local n, m = check.N, check.M
    local iou = options.result("rbox_iou", "'a' and 'b'", { n, m }, a.dtype, a.device)
    if a.device == "cpu" then
      native.rbox_iou(a, n, b, m, iou)
    else
      rotated.pairs_on_device(native, a, b, rotated.ROWS_CENTRE, true, iou)
    end
    return iou
  end

  return options.limit_arguments(M, { rbox_iou = 2 })
end

return kiln.op {
  name = "rbox_iou",
  sources = { "rbox_iou.c", "rbox_iou.cu" },
  dtypes = FLOATS,
  cuda_flags = { "--fmad=false" }, -- a box matches itself exactly only if each product is rounded
  lua_files = { "../common/options.lua", "../common/rotated.lua" },
  wrap = wrap,
}
