-- The launch of a kernel that works on the packs of packs.cuh.
local M = {}

local PACK_BITS = 128

---The number of threads for `count` elements of a dtype, whose name gives its bits unless it is "bool".
---@param count integer
---@param dtype string
---@return integer
function M.threads(count, dtype)
  local pack_size = PACK_BITS // (math.tointeger(dtype:match("%d+")) or 8)
  return (count + pack_size - 1) // pack_size
end

return M
