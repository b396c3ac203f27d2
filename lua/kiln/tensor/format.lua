-- Tensors as text: nested braces with aligned columns, and only the edges of a large tensor.
local core = require "kiln.core.tensor"

local M = {}

local MOST_ELEMENTS, EDGE, LINE_WIDTH = 1000, 3, 100
local PREFIX = "tensor("
local GAP = "..."
local digits = { float16 = 4, bfloat16 = 3, float32 = 6, complex64 = 6, float64 = 8, complex128 = 8 }

---@param value number
---@param dtype string
---@return string
local function format_float(value, dtype)
  if value ~= value then return "nan" end
  local whole = value == math.floor(value) and math.abs(value) < 1e9
  local text = (whole and "%.1f" or "%." .. digits[dtype] .. "g"):format(value)
  return (text:gsub("[^%w+-]+", ".")) -- whatever the locale's decimal point is
end

---@param value integer read as unsigned
---@return string
local function format_unsigned(value)
  if value >= 0 then return ("%d"):format(value) end
  local tens = (value >> 1) // 5
  return ("%d%d"):format(tens, value - tens * 10)
end

---@param value any
---@param dtype string
---@return string
local function format_element(value, dtype)
  if type(value) == "table" then
    return ("%s%s%si"):format(format_float(value[1], dtype), value[2] < 0 and "-" or "+",
      format_float(math.abs(value[2]), dtype))
  end
  if digits[dtype] then return format_float(value, dtype) end
  return dtype == "uint64" and format_unsigned(value) or tostring(value)
end

---The texts of the elements to show, nested as the tensor is, and the width of the widest.
---@param tensor kiln.Tensor
---@return table|string, integer
local function gather(tensor)
  local shape, dtype, index, width = tensor.shape, tensor.dtype, {}, 0
  local edge = tensor:numel() > MOST_ELEMENTS and (#shape > 4 and 1 or EDGE) or math.huge
  local function visit(axis)
    if axis > #shape then
      local text = format_element(tensor:get(table.unpack(index, 1, #shape)), dtype)
      width = math.max(width, #text)
      return text
    end
    local items, position = {}, 0
    while position < shape[axis] do
      if position == edge and shape[axis] > 2 * edge then items[#items + 1], position = GAP, shape[axis] - edge end
      index[axis] = position
      items[#items + 1] = visit(axis + 1)
      position = position + 1
    end
    return items
  end
  local texts = visit(1)
  return texts, width
end

---@param items table|string
---@param depth integer how many axes `items` has
---@param indent integer
---@param width integer
---@return string
local function lay_out(items, depth, indent, width)
  if type(items) == "string" then return items == GAP and items or (" "):rep(width - #items) .. items end
  local new_line = (depth > 2 and ",\n\n" or ",\n") .. (" "):rep(indent + 1)
  local per_line = depth > 1 and 1 or math.max(1, (LINE_WIDTH - indent) // (width + 2))
  local parts = {}
  for position, item in ipairs(items) do
    if position > 1 then parts[#parts + 1] = (position - 1) % per_line == 0 and new_line or ", " end
    parts[#parts + 1] = lay_out(item, depth - 1, indent + 1, width)
  end
  return "{" .. table.concat(parts) .. "}"
end

---@param tensor kiln.Tensor
---@return string
function M.format(tensor)
  local count, parts = tensor:numel(), { "{}", tensor.dtype }
  if count > 0 then
    local texts, width = gather(tensor)
    parts[1] = lay_out(texts, tensor.ndim, #PREFIX, (tensor.ndim > 1 or count > 8) and width or 0)
  end
  if tensor.device ~= "cpu" then parts[#parts + 1] = tensor.device end
  if count > MOST_ELEMENTS or count == 0 then
    parts[#parts + 1] = ("shape [%s]"):format(table.concat(tensor.shape, ", "))
  end
  if core.tracked(tensor) then parts[#parts + 1] = "requires_grad" end
  return PREFIX .. table.concat(parts, ", ") .. ")"
end

return M
