-- The routines of src/tensor/compute.h on CUDA, which says what each is given.
local core = require "kiln.core.tensor"
local kernels = require "kiln.tensor.cuda_kernels"
local kiln = require "kiln"
local operands = require "kiln.core.cuda_tensor"

local M = {}

local BLOCK, WARP = kernels.BLOCK, kernels.WARP
local parts_of, power_above, threads = kernels.parts_of, kernels.power_above, kernels.threads

-- The longest row that a warp takes alone, and the longest that a block does while few other blocks have work.
local WARP_ROW, BLOCK_ROW, MANY_ROWS = 1024, 32768, 128

-- The side of the square of a product that one block computes.
local SQUARE = 64

---@type table<string, fun(out: kiln.Tensor, a: kiln.Tensor, b: kiln.Tensor, axis: integer, caller: string)>
local routines = {}

---@param tensor kiln.Tensor
---@return integer rows
---@return integer length
local function rows_of(tensor)
  return tensor:numel() // tensor:size(-1), tensor:size(-1)
end

---@param out kiln.Tensor
---@param input kiln.Tensor
---@param as_logarithm boolean
local function softmax(out, input, as_logarithm)
  local rows, length = rows_of(input)
  if length > BLOCK_ROW and rows < MANY_ROWS then
    local shifted <close> = input - input:max(-1, { keepdim = true })
    local weights <close> = shifted:exp()
    local totals <close> = weights:sum(-1, { keepdim = true })
    local result <close> = as_logarithm and shifted - totals:log() or weights / totals
    out:copy(result)
    return
  end
  local lanes = length > WARP_ROW and BLOCK or math.min(WARP, power_above(length))
  kernels.routines[out.dtype].softmax(threads(rows * lanes))(out, input, rows, length, lanes, as_logarithm)
end

function routines.softmax(out, input) softmax(out, input, false) end

function routines.log_softmax(out, input) softmax(out, input, true) end

-- A long row is cut into parts, whose totals are scanned first.
function routines.cumsum(out, input)
  local rows, length = rows_of(input)
  local lanes, span = math.min(WARP, power_above(length)), math.min(length, WARP_ROW)
  local parts = parts_of(length, span)
  local scan = kernels.routines[out.dtype].cumsum(threads(rows * parts * lanes))
  if parts == 1 then return scan(out, kiln.null, input, rows, length, parts, span, lanes) end
  local totals <close> = core.empty({ rows, parts }, out.dtype:find("^float") and "float64" or "uint64", out.device)
  scan(kiln.null, totals, input, rows, length, parts, span, lanes)
  local running <close> = totals:cumsum(1)
  scan(out, running, input, rows, length, parts, span, lanes)
end

for name, reduction in pairs({ argmax = "max", argmin = "min" }) do
  routines[name] = function(out, input)
    local best <close> = input[reduction](input, -1)
    local marks <close> = core.empty_like(input, "int64")
    kernels.routines[input.dtype].mark_best { n = input:numel() }(marks, input, best, input:numel(), input:size(-1))
    local first <close> = marks:min(-1, { keepdim = true })
    out:copy(first)
  end
end

---@param out kiln.Tensor
---@param input kiln.Tensor
---@param descending boolean
local function order(out, input, descending)
  local module, rows, length = kernels.routines[input.dtype], rows_of(input)
  local padded = power_above(length)
  local count = rows * padded
  local entries <close> = core.empty({ rows, padded, 2 }, "uint64", out.device)
  local near, far = module.sort_near(threads(count)), module.sort_far { n = count // 2 }
  module.sort_start { n = count }(entries, input, count, length, padded, descending)
  near(entries, count, padded, 2, math.min(padded, BLOCK))
  local size = BLOCK
  while size < padded do
    local distance = size
    size = 2 * size
    while distance >= BLOCK do
      far(entries, count // 2, padded, size, distance)
      distance = distance // 2
    end
    near(entries, count, padded, size, size)
  end
  out:reshape(rows, -1, 1):copy(entries:slice(1, 0, out:size(-1)):slice(2, 1))
end

function routines.ascending(out, input) order(out, input, false) end

function routines.descending(out, input) order(out, input, true) end

function routines.nonzero(out, mask)
  local ranks <close> = mask:cumsum(0)
  kernels.routines.int64.nonzero { n = #mask }(out, mask, ranks, #mask, #out)
end

---@param kernel string
---@param dense kiln.Tensor with the shape of the indices
---@param indexed kiln.Tensor
---@param indices kiln.Tensor
---@param axis integer
local function follow_indices(kernel, dense, indexed, indices, axis)
  local layout = operands.layout(indices, dense, indexed:slice(axis, 0, 1))
  local index_data <close> = operands.origin(indices)
  local dense_data <close> = operands.origin(dense)
  local indexed_data <close> = operands.origin(indexed)
  kernels.movement[dense.dtype][kernel] { n = indices:numel() }(indices:numel(), layout,
    index_data, dense_data, indexed_data, indexed:size(axis), indexed.strides[axis + 1])
end

---A kernel cannot raise, so this waits for the least and the greatest index. Gathering at those on the CPU raises
---if one is out of range, and unlike a comparison in Lua, it is a step that a graph can replay.
---@param caller string
---@param indices kiln.Tensor
---@param extent integer
local function check_range(caller, indices, extent)
  local distinct = indices
  for position, stride in ipairs(indices.strides) do
    if stride == 0 then distinct = distinct:slice(position - 1, 0, 1) end
  end
  local axis = core.zeros({ 1 }, "uint8", "cpu"):expand({ extent })
  for _, bound in ipairs({ distinct:min(), distinct:max() }) do
    core.run(axis, bound:to("cpu"):reshape(1), 0, "gather", { 1 }, nil, caller)
  end
end

-- The other callers have made their own indices.
function routines.gather(out, source, indices, axis, caller)
  if caller == "gather" or caller == "index_select" then check_range(caller, indices, source:size(axis)) end
  follow_indices("gather", out, source, indices, axis)
end

function routines.scatter_add(out, source, indices, axis)
  follow_indices("scatter_add", source, out, indices, axis)
end

function routines.matmul(out, a, b)
  local rows, columns, ndim = out:size(-2), out:size(-1), out.ndim
  local function corner(tensor) return tensor:slice(-2, 0, 1):slice(-1, 0, 1) end
  local blocks = out:numel() // (rows * columns) * parts_of(rows, SQUARE) * parts_of(columns, SQUARE)
  local a_data <close> = operands.origin(a)
  local b_data <close> = operands.origin(b)
  kernels.routines[out.dtype].matmul { grid = blocks, block = BLOCK }(
    out, a_data, b_data, operands.layout(corner(out), corner(a), corner(b)),
    { extent = rows, stride = a.strides[ndim - 1], depth_stride = a.strides[ndim] },
    { extent = columns, stride = b.strides[ndim], depth_stride = b.strides[ndim - 1] }, a:size(-1))
end

---The caller records the result's gradient, so none is followed through the steps here.
---@param name string
---@param ... any
function M.run(name, ...)
  kiln.no_grad(routines[name], ...)
end

return M
