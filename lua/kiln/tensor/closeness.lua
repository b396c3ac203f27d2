-- Says how two tensors differ, for `kiln.assert_close`.
local arguments = require "kiln.tensor.arguments"
local core = require "kiln.core.tensor"
local elementwise = require("kiln.tensor.maths").elementwise

local M = {}

-- Each inexact dtype's rtol and atol, as in `torch.testing`.
local TOLERANCES = {
  float16 = { 1e-3, 1e-5 }, bfloat16 = { 1.6e-2, 1e-5 }, float32 = { 1.3e-6, 1e-5 }, float64 = { 1e-7, 1e-7 },
  complex64 = { 1.3e-6, 1e-5 }, complex128 = { 1e-7, 1e-7 },
}

---The rtol and atol of the less precise of two tensors.
---@param a kiln.Tensor
---@param b kiln.Tensor
---@return { rtol: number, atol: number }
function M.default_tolerance(a, b)
  local first, second = TOLERANCES[a.dtype] or { 0, 0 }, TOLERANCES[b.dtype] or { 0, 0 }
  return { rtol = math.max(first[1], second[1]), atol = math.max(first[2], second[2]) }
end

---@param tensor kiln.Tensor
---@return kiln.Tensor
local function magnitude(tensor)
  return tensor:to(core.promote(tensor.dtype, "float64")):abs()
end

---@param got kiln.Tensor
---@param want kiln.Tensor
---@return kiln.Tensor
local function distance(got, want)
  local dtype = core.promote(got.dtype, want.dtype)
  if TOLERANCES[dtype] then return magnitude(got:to(core.promote(dtype, "float64")) - want) end
  -- A double would take neighbouring 64-bit integers to be equal.
  return (elementwise.maximum(got, want):to("uint64") - elementwise.minimum(got, want):to("uint64")):to("float64")
end

---@param tensor kiln.Tensor
---@param index integer[]
---@return string
local function element_text(tensor, index)
  local value = tensor:get(table.unpack(index))
  local digits = (tensor.dtype == "float64" or tensor.dtype == "complex128") and "%.16g" or "%.8g"
  if type(value) == "table" then return ("{ %s, %s }"):format(digits:format(value[1]), digits:format(value[2])) end
  if value ~= value then return "nan" end
  return math.type(value) == "float" and digits:format(value) or tostring(value)
end

---Describes the mismatches of two CPU tensors of one shape. The worst is the furthest beyond what it is allowed.
---@param got kiln.Tensor
---@param want kiln.Tensor
---@param rtol number
---@param atol number
---@param equal_nan boolean?
---@return string
function M.describe(got, want, rtol, atol, equal_nan)
  local apart = distance(got, want)
  local excess = apart - (atol + rtol * magnitude(want))
  local close = got:eq(want) + excess:le(0) * apart:lt(math.huge)
  if equal_nan then close = close + got:ne(got) * want:ne(want) end
  local place, index = elementwise.where(close, -math.huge, excess):argmax():item(), {}
  for axis = got.ndim, 1, -1 do
    index[axis], place = place % got.shape[axis], place // got.shape[axis]
  end
  return ("%d of %d elements differ in shape %s (rtol %g, atol %g); the worst is at %s: got %s, want %s"):format(
    got:numel() - close:sum():item(), got:numel(), arguments.shape_text(got.shape), rtol, atol,
    arguments.shape_text(index), element_text(got, index), element_text(want, index))
end

return M
