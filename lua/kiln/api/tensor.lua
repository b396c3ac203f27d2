-- Public: making and comparing tensors.
local core = require "kiln.core.tensor"

---@alias kiln.Dtype "bool"|"int8"|"int16"|"int32"|"int64"|"uint8"|"uint16"|"uint32"|"uint64"|"float16"|"bfloat16"
---|"float32"|"float64"|"complex64"|"complex128"
---@alias kiln.Shape integer[]|integer
---@alias kiln.Element number|boolean|number[] a complex element is `{ re, im }`
---@alias kiln.Constructor fun(shape: kiln.Shape, dtype?: kiln.Dtype, device?: string): kiln.Tensor

---A strided view of elements on one device. Elements and axes count from 0.
---@class kiln.Tensor
---@field shape integer[]
---@field strides integer[] in elements
---@field ndim integer
---@field dtype kiln.Dtype
---@field device string "cpu", or "cuda:N"
---@field requires_grad boolean
---@field grad kiln.Tensor?
---@field [integer] any an element, or a view of a row
---@field get fun(self: kiln.Tensor, ...: integer): any
---@field set fun(self: kiln.Tensor, ...: kiln.Element) the indices, then the value
---@field item fun(self: kiln.Tensor): any
---@field totable fun(self: kiln.Tensor): any
---@field each fun(self: kiln.Tensor): function, kiln.Tensor, integer
---@field size fun(self: kiln.Tensor, axis?: integer): any the extent, or with no axis the shape
---@field numel fun(self: kiln.Tensor): integer
---@field is_contiguous fun(self: kiln.Tensor): boolean
---@field to fun(self: kiln.Tensor, dtype_or_device: string, the_other?: string): kiln.Tensor
---@field clone fun(self: kiln.Tensor): kiln.Tensor
---@field contiguous fun(self: kiln.Tensor): kiln.Tensor
---@field reshape fun(self: kiln.Tensor, ...: kiln.Shape): kiln.Tensor
---@field transpose fun(self: kiln.Tensor, first?: integer, second?: integer): kiln.Tensor
---@field slice fun(self: kiln.Tensor, axis: integer, start?: integer, stop?: integer, step?: integer): kiln.Tensor
---@field fill fun(self: kiln.Tensor, value: kiln.Element): kiln.Tensor
---@field copy fun(self: kiln.Tensor, source: kiln.Tensor|table|kiln.Element): kiln.Tensor
---@field sum fun(self: kiln.Tensor, axis?: integer): kiln.Tensor
---@field mean fun(self: kiln.Tensor, axis?: integer): kiln.Tensor the mean along an axis, or of everything
---@field min fun(self: kiln.Tensor, axis?: integer): kiln.Tensor
---@field max fun(self: kiln.Tensor, axis?: integer): kiln.Tensor
---@field detach fun(self: kiln.Tensor): kiln.Tensor
---@field backward fun(self: kiln.Tensor, gradient?: kiln.Tensor)
---@field free fun(self: kiln.Tensor)
---@operator add(kiln.Tensor|number): kiln.Tensor
---@operator sub(kiln.Tensor|number): kiln.Tensor
---@operator mul(kiln.Tensor|number): kiln.Tensor
---@operator div(kiln.Tensor|number): kiln.Tensor
---@operator unm: kiln.Tensor
---@operator len: integer

---@class kiln
local M = {}

---A tensor that holds a nested table, one element, or a copy of another tensor.
---@type fun(values: table|kiln.Element|kiln.Tensor, dtype?: kiln.Dtype, device?: string): kiln.Tensor
M.tensor = core.tensor

---A tensor whose elements are not set.
---@type kiln.Constructor
M.empty = core.empty

---A tensor of zeros.
---@type kiln.Constructor
M.zeros = core.zeros

---A tensor of ones.
---@type kiln.Constructor
M.ones = core.ones

---A tensor of numbers drawn uniformly from [0, 1).
---@type kiln.Constructor
M.rand = core.rand

---A tensor of numbers drawn from the standard normal distribution.
---@type kiln.Constructor
M.randn = core.randn

---A contiguous tensor with the shape, dtype and device of another, whose elements are not set.
---@type fun(like: kiln.Tensor, dtype?: kiln.Dtype, device?: string): kiln.Tensor
M.empty_like = core.empty_like

---A contiguous tensor of zeros with the shape, dtype and device of another.
---@type fun(like: kiln.Tensor, dtype?: kiln.Dtype, device?: string): kiln.Tensor
M.zeros_like = core.zeros_like

---The numbers from 0 to `count` - 1.
---@type fun(count: integer, dtype?: kiln.Dtype, device?: string): kiln.Tensor
M.arange = core.arange

---Restarts the numbers that `rand` and `randn` draw.
---@type fun(seed: integer)
M.seed = core.seed

---Whether a value is a tensor.
---@type fun(value: any): boolean
M.is_tensor = core.is_tensor

---Sets the device that constructors default to, and returns the previous one. A CUDA device also becomes what
---"cuda" means; a number chooses only that.
---@type fun(device: string|integer): string
M.set_device = core.set_device

local default_tolerance = { rtol = 1e-5, atol = 1e-8, equal_nan = false }

---@param value any
---@param position integer
---@return kiln.Tensor
local function on_cpu(value, position)
  if core.is_tensor(value) then return value:detach():to("cpu") end
  if math.type(value) == "integer" then return core.tensor(value, "int64", "cpu") end
  if type(value) == "number" then return core.tensor(value, "float64", "cpu") end
  error(("kiln.allclose: argument %d: expected a tensor or a number, got %s"):format(position, type(value)), 0)
end

---Whether |a - b| <= atol + rtol * |b| for every element, after broadcasting. Dtypes and devices may differ.
---A tensor with no elements is close only to another with none.
---@param a kiln.Tensor|number
---@param b kiln.Tensor|number
---@param options? { rtol?: number, atol?: number, equal_nan?: boolean } by default 1e-5, 1e-8 and false
---@return boolean
function M.allclose(a, b, options)
  if options == nil then options = default_tolerance end
  if type(options) ~= "table" then error("kiln.allclose: the options must be a table, got " .. type(options), 0) end
  require("kiln.util.suggest").check_keys("kiln.allclose", options, default_tolerance)
  local rtol, atol = options.rtol or default_tolerance.rtol, options.atol or default_tolerance.atol
  if not (math.type(rtol) and math.type(atol) and rtol >= 0 and atol >= 0) then
    error("kiln.allclose: rtol and atol must be numbers that are not negative", 0)
  end
  if type(options.equal_nan or false) ~= "boolean" then error("kiln.allclose: equal_nan must be a boolean", 0) end
  return core.allclose(on_cpu(a, 1), on_cpu(b, 2), rtol, atol, options.equal_nan)
end

return M
