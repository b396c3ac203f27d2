-- The launches of the kernels in rotated_pairs.cuh.
local kiln = require "kiln"

local M = { ROWS_CENTRE = 0, ROWS_CORNERS = 1, ROWS_3D = 2, BOX_WORDS = 22 } -- as in that file and rotated.h

local WARP, PAIRS_SPAN = 32, 1024

---Fills `out` with the IoU, or else the shared area, of each row of `a` with each of `b`.
---@param native table a module that includes rotated_pairs.cuh
---@param a kiln.Tensor
---@param b kiln.Tensor
---@param format integer
---@param as_iou boolean
---@param out kiln.Tensor
function M.pairs_on_device(native, a, b, format, as_iou, out)
  local n, m = #a, #b
  if n == 0 or m == 0 then return end
  local places = ((n + WARP - 1) // WARP + (m + WARP - 1) // WARP) * WARP
  local boxes <close> = kiln.empty({ places * M.BOX_WORDS }, "uint32", a.device)
  native.rotated_prepare { n = places }(a, n, b, m, a:size(1), format, boxes)
  native.rotated_pairs { grid = (n * m - 1) // PAIRS_SPAN + 1, block = 256 }(boxes, n, m, as_iou, out)
end

return M
