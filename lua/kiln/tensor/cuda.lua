-- Launches the kernels of tensor_kernels.cuh for src/bind/cuda/cuda_tensor.c. Shapes and dtypes are settled, and
-- no output is empty.
local core = require "kiln.core.tensor"
local kernels = require "kiln.tensor.cuda_kernels"
local operands = require "kiln.core.cuda_tensor"

local M = {}

local parts_of = kernels.parts_of

-- As the kernels number them.
local OPERATIONS = operands.operations()
local COPY, NUMBER = OPERATIONS.copy, 15

-- How many rows one thread reduces in one launch.
local ROWS = 64

-- The bytes of the widest access; the side of a transposed tile, and the least extent that is worth one; and the
-- fewest elements that are worth a second launch.
local PACK_BYTES, TILE, LEAST_TILED, LEAST_SPLIT = 16, 32, 8, 4096

local SIZES = { bool = 1, complex64 = 8, complex128 = 16 }
for _, bits in ipairs({ 8, 16, 32, 64 }) do
  for _, kind in ipairs({ "int", "uint", "float", "bfloat" }) do SIZES[kind .. bits] = bits // 8 end
end

local SHORT_FLOATS = { float16 = true, bfloat16 = true, float32 = true }
local SUM_DTYPES = { float16 = "float64", bfloat16 = "float64", float32 = "float64", complex64 = "complex128" }

---Whether `apply_packed` can move this tensor's elements `pack` at a time, as values of `dtype`.
---@param tensor kiln.Tensor
---@param address integer
---@param strides integer[] from the layout
---@param dtype kiln.Dtype
---@param pack integer
---@return boolean
local function packs(tensor, address, strides, dtype, pack)
  local own = tensor.dtype
  if own ~= dtype and own ~= "bool" and not (SHORT_FLOATS[own] and SHORT_FLOATS[dtype]) then return false end
  if strides[1] == 0 then return true end
  for axis = 2, #strides do
    if strides[axis] % pack ~= 0 then return false end
  end
  return strides[1] == 1 and address % math.min(PACK_BYTES, pack * SIZES[own]) == 0
end

---The axis along which a tensor is adjacent in memory, if the output's is another and both are long enough to tile.
---@param layout table
---@param position integer the tensor's in the layout
---@return integer?
local function transposed_axis(layout, position)
  local strides = layout.strides[position]
  if layout.strides[1][1] ~= 1 or math.abs(strides[1]) <= 1 or layout.shape[1] < LEAST_TILED then return nil end
  for axis = 2, layout.ndim do
    if strides[axis] == 1 and layout.shape[axis] >= LEAST_TILED then return axis end
  end
end

local Views = {
  __close = function(views)
    for _, view in ipairs(views) do view:free() end
  end,
}

---@param operation integer
---@param dtype kiln.Dtype what the operands are read as
---@param values (kiln.Tensor|string)[] the output and then the operands; a string holds the bytes of a number
---@param layout table
local function launch(operation, dtype, values, layout)
  local count, pack = (values[1] --[[@as kiln.Tensor]]):numel(), PACK_BYTES // SIZES[dtype]
  local is_packed = layout.shape[1] % pack == 0 or layout.ndim == 1 and count >= LEAST_SPLIT
  local sources = { dtypes = { NUMBER, NUMBER, NUMBER, NUMBER }, low = { 0, 0, 0, 0 }, high = { 0, 0, 0, 0 } }
  local data <close> = setmetatable({}, Views)
  for position = 1, 4 do
    local value = values[position]
    if core.is_tensor(value) then
      local address
      data[position], sources.dtypes[position], address = operands.origin(value)
      is_packed = is_packed and packs(value --[[@as kiln.Tensor]], address, layout.strides[position], dtype, pack)
    else
      data[position] = data[1] -- it stands in, and is not read
      if value then sources.low[position], sources.high[position] = string.unpack("i8i8", value --[[@as string]]) end
    end
  end
  local is_function = operation >= OPERATIONS.pow and operation ~= COPY
  local families = is_function and kernels.functions or kernels.arithmetic
  local packed = is_packed and count - count % pack or 0
  if packed > 0 then
    families.packed[dtype].apply_packed { n = packed // pack }(operation, packed, layout, sources, table.unpack(data))
  end
  if packed < count then
    families.strided[dtype].apply { n = count - packed }(operation, packed, count, layout, sources, table.unpack(data))
  end
end

---@param operation integer
---@param dtype kiln.Dtype
---@param ... kiln.Tensor|string as for `launch`
function M.apply(operation, dtype, ...)
  local values, layout = { ... }, operands.layout(...)
  local copies <close> = setmetatable({}, Views)
  for position = 2, #values do
    if transposed_axis(layout, position) then -- a copy through tiles costs less than reading it across its rows
      values[position] = core.tensor(values[position] --[[@as kiln.Tensor]])
      copies[#copies + 1] = values[position]
    end
  end
  launch(operation, dtype, values, #copies > 0 and operands.layout(table.unpack(values)) or layout)
end

---@param to kiln.Tensor
---@param from kiln.Tensor
function M.copy(to, from)
  local layout = operands.layout(to, from)
  local across = transposed_axis(layout, 2)
  if not across then -- packs of the wider type keep each access within whole sectors
    local narrows = from.dtype == "float32" and SHORT_FLOATS[to.dtype]
    return launch(COPY, narrows and from.dtype or to.dtype, { to, from }, layout)
  end
  -- The kernel gets the two tiled axes apart, and the layout counts their tiles.
  local width, height, tiles = layout.shape[1], layout.shape[across], to:numel()
  local to_stride, from_stride = layout.strides[1][across], layout.strides[2][1]
  for _, axis in ipairs({ 1, across }) do
    tiles = tiles // layout.shape[axis] * parts_of(layout.shape[axis], TILE)
    layout.shape[axis] = parts_of(layout.shape[axis], TILE)
    layout.strides[1][axis], layout.strides[2][axis] = layout.strides[1][axis] * TILE, layout.strides[2][axis] * TILE
  end
  layout.strides[3][1], layout.strides[4][across] = TILE, TILE -- two spare tensors give the column and the row
  local target <close> = operands.origin(to)
  local source <close>, dtype = operands.origin(from)
  kernels.movement[to.dtype].transpose { grid = tiles, block = kernels.BLOCK }(
    layout, target, to_stride, source, dtype, from_stride, width, height)
end

---Reduces a contiguous [outer, length, inner] along its middle, as a tree with one launch for each level.
---@param operation integer
---@param out kiln.Tensor
---@param input kiln.Tensor
---@param length integer
---@param inner integer
function M.reduce(operation, out, input, length, inner)
  local dtype = operation == OPERATIONS.add and SUM_DTYPES[out.dtype] or out.dtype
  -- Narrow rows are shared among several lanes, so that a warp reads whole sectors.
  local lanes = math.min(kernels.power_above(length), math.max(1, kernels.WARP // kernels.power_above(inner)))
  local parts = parts_of(length, ROWS * lanes)
  local count = out:numel() * parts
  local partial <close> = (parts > 1 or dtype ~= out.dtype) and core.empty(count, dtype, out.device) or out:detach()
  local data <close>, input_dtype = operands.origin(input)
  kernels.movement[dtype].reduce(kernels.threads(count * lanes))(
    operation, count, partial, data, input_dtype, length, parts, inner, lanes)
  if parts > 1 then
    M.reduce(operation, out, partial, parts, inner)
  elseif dtype ~= out.dtype then
    local shaped <close> = partial:reshape(out.shape)
    M.copy(out, shaped)
  end
end

return M
