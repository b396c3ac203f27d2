-- Public: static graphs.

---Replays a recording when called. Printing it lists its steps, and `#` counts them.
---@class kiln.Graph
---@overload fun(...): ...

---@class kiln
local M = {}

---Runs `fn` once on the example arguments, and records its native calls, launches and tensor operations. Calling
---the result replays them, with no Lua, on tensors of the same shapes. It raises for what cannot be replayed.
---@param fn function
---@param ... any
---@return kiln.Graph
function M.graph(fn, ...)
  return require("kiln.graph.record")(fn, ...)
end

return M
