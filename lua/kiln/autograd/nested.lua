-- Tensors inside the arguments or results of a function, alone or in tables.
local core = require "kiln.core.tensor"

local M = {}

-- As ARGUMENT_DEPTH in src/bind/tensor/wrappers.c.
local DEPTH = 3

---@param value any
---@param replace fun(tensor: kiln.Tensor, path: any[]): any
---@param path any[]
---@return any
local function map(value, replace, path)
  if core.is_tensor(value) then return replace(value, table.move(path, 1, #path, 1, {})) end
  if type(value) ~= "table" or #path > DEPTH then return value end
  local copy
  for key, item in next, value do
    path[#path + 1] = key
    local replacement = map(item, replace, path)
    path[#path] = nil
    if not rawequal(replacement, item) then
      if not copy then
        copy = {}
        for other, original in next, value do copy[other] = original end
        debug.setmetatable(copy, debug.getmetatable(value))
      end
      copy[key] = replacement
    end
  end
  return copy or value
end

---Puts `replace(tensor, path)` in the place of each tensor. Only the tables in which something changes are copied.
---@param values table from table.pack, so that a path starts with a position
---@param replace fun(tensor: kiln.Tensor, path: any[]): any
---@return table
function M.map(values, replace)
  return map(values, replace, {})
end

---Sets the value at a path, and makes any tables on the way.
---@param root table
---@param path any[]
---@param value any
function M.set(root, path, value)
  for step = 1, #path - 1 do
    root[path[step]] = root[path[step]] or {}
    root = root[path[step]]
  end
  root[path[#path]] = value
end

---A path as it reads after "argument" or "result": 2, or 1[3].
---@param path any[]
---@return string
function M.text(path)
  local text = tostring(path[1])
  for step = 2, #path do text = text .. (type(path[step]) == "string" and ".%s" or "[%s]"):format(path[step]) end
  return text
end

return M
