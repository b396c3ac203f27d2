-- The Lua side of the point-cloud ops: optional batch axes, counts, index ranges and launch shapes.
local kiln = require "kiln"
local options = dofile(kiln.op {}.root .. "/../options.lua")

local M = {}

M.FLOATS = { "float32", "float64" }
local INTEGERS = { "int64", "int32" }

local WARP, BLOCK, MOST_GRID = 32, 256, 65535
local THREAD_CHANNELS = 8
local PLANE_TILE = 128 -- as in planes.cu

---The arguments of one call. Its first tensor decides whether all of them have a batch axis.
---@class kiln.CloudCall
---@field op string
---@field check kiln.Checker
---@field batched boolean
---@field batch integer 1 without a batch axis
---@field dtype string
---@field device string
local Call = {}
Call.__index = Call

---Starts a call, and returns it with its first tensor checked.
---@param op string
---@param argument string
---@param value any
---@param shape (string|integer)[] without the batch axis
---@return kiln.CloudCall, kiln.Tensor
function M.begin(op, argument, value, shape)
  local check = kiln.checker(op)
  value = check(argument, value, nil, M.FLOATS)
  local batched = value.ndim > #shape
  local call = { op = op, check = check, batched = batched, dtype = value.dtype, device = value.device }
  call.batch = batched and value:size(0) or 1
  return setmetatable(call, Call), call:tensor(argument, value, shape)
end

---@param argument string
---@param value any
---@param shape (string|integer)[] without the batch axis
---@param dtypes? string[] by default, the first tensor's
---@return kiln.Tensor
function Call:tensor(argument, value, shape, dtypes)
  return self.check(argument, value, self.batched and { "B", table.unpack(shape) } or shape, dtypes or self.dtype)
end

---The shape of an output.
---@param ... integer
---@return integer[]
function Call:shape(...)
  return self.batched and { self.batch, ... } or { ... }
end

---@param argument string
---@param value any
---@param least integer
---@return integer
function Call:count(argument, value, least)
  local count = type(value) == "number" and math.tointeger(value)
  if not count or count < least then options.refuse(self.op, argument, "an integer of at least " .. least, value) end
  return count --[[@as integer]]
end

---A new result. `arguments` names those that decide its size, and `...` is its shape without the batch axis.
---@param arguments string
---@param dtype string
---@param ... integer
---@return kiln.Tensor
function Call:result(arguments, dtype, ...)
  return options.result(self.op, arguments, self:shape(...), dtype, self.device)
end

---Checks the argument `indices`, every element included, and returns it as int64.
---@param native table a module that has indices.c and indices.cu
---@param value any
---@param shape (string|integer)[] without the batch axis
---@param limit integer the number of points
---@return kiln.Tensor
function Call:indices(native, value, shape, limit)
  local indices = self:tensor("indices", value, shape, INTEGERS):to("int64")
  local count = indices:numel()
  if count == 0 then return indices end
  if indices.device == "cpu" then
    options.check(self.op, native.check_indices, indices, count, indices.shape, indices.ndim, limit)
    return indices
  end
  local found <close> = kiln.zeros({ 2 }, "int64", indices.device)
  native.first_outside_cuda { n = count }(indices, count, limit, found)
  native.fetch_outside_cuda { grid = 1, block = 1 }(indices, count, found)
  options.check(self.op, native.check_device_indices, found:to("cpu"), count, indices.shape, indices.ndim, limit)
  return indices
end

---A gradient for native code to fill: the CPU writes every element, and the device adds to them.
---@param ... integer its shape without the batch axis
---@return kiln.Tensor
function Call:gradient(...)
  return (self.device == "cpu" and kiln.empty or kiln.zeros)(self:shape(...), self.dtype, self.device)
end

---A copy of points on a device, [B, n, dim], as [B, dim, n].
---@param native table a module that has planes.cu
---@param points kiln.Tensor
---@return kiln.Tensor
function Call:planes(native, points)
  local n, dim = points:size(-2), points:size(-1)
  local planes = kiln.empty({ self.batch, dim, n }, self.dtype, self.device)
  local tiles = self.batch * ((n + PLANE_TILE - 1) // PLANE_TILE)
  if tiles > 0 then native.to_planes_cuda { grid = tiles, block = PLANE_TILE }(points, planes, self.batch, n, dim) end
  return planes
end

---A launch with a thread for each of `count` items along x, groups of channels along y, and clouds along z.
---@param count integer
---@param channels integer
---@return table
function Call:launch(count, channels)
  local function extent(wanted) return math.max(1, math.min(wanted, MOST_GRID)) end
  local blocks = math.max(1, (count + BLOCK - 1) // BLOCK)
  return { grid = { blocks, extent(channels // THREAD_CHANNELS), extent(self.batch) }, block = BLOCK }
end

---A launch with a warp for each of a cloud's `count` items.
---@param count integer
---@return table
function Call:warp_launch(count)
  return { grid = math.max(1, (self.batch * count * WARP + BLOCK - 1) // BLOCK), block = BLOCK }
end

return M
