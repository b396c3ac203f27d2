-- The derivatives of the elementwise operations beyond + - * /, with PyTorch's choices at ties, bounds and NaN.
local core = require "kiln.core.tensor"

local elementwise = core.elementwise()
local where, lt, gt, eq = elementwise.where, elementwise.lt, elementwise.gt, elementwise.eq

---An entry has a function for each operand. It is given the result's gradient, and then the values that `uses`
---lists: 0 for the result, and from 1 for the operands, which may be numbers.
---@class kiln.Derivative
---@field uses integer[]
---@field [integer] function|false

local RESULT, FIRST, BOTH = { 0 }, { 1 }, { 1, 2 }

local flat = { uses = {}, function(g) return core.zeros_like(g) end }

---The gradient of one of two rivals, which share it at a tie.
---@param loses kiln.Tensor
---@param ties kiln.Tensor
---@param g kiln.Tensor
---@return kiln.Tensor
local function contested(loses, ties, g)
  return where(loses, 0, where(ties, g / 2, g))
end

local function by_base(g, base, exponent)
  if core.is_tensor(exponent) then
    exponent = exponent:to(core.promote(exponent.dtype, g.dtype))
    return where(eq(exponent, 0), 0, g * (exponent * base ^ (exponent - 1)))
  end
  return exponent == 0 and core.zeros_like(g) or g * (exponent * base ^ (exponent - 1))
end

local function by_exponent(g, base, exponent)
  if not core.is_tensor(base) then base = core.empty({}, g.dtype, g.device):fill(base) end
  base = base:to(core.promote(base.dtype, g.dtype))
  return g * where(eq(base, 0) * exponent:ge(0), 0, base ^ exponent * base:log())
end

---@type table<string, kiln.Derivative>
return {
  floor = flat, ceil = flat, round = flat, sign = flat,
  abs = { uses = FIRST, function(g, x) return g * x:sign() end },
  exp = { uses = RESULT, function(g, y) return g * y end },
  log = { uses = FIRST, function(g, x) return g / x end },
  sqrt = { uses = RESULT, function(g, y) return g / (2 * y) end },
  rsqrt = { uses = RESULT, function(g, y) return -0.5 * g * (y * y * y) end },
  sin = { uses = FIRST, function(g, x) return g * x:cos() end },
  cos = { uses = FIRST, function(g, x) return -g * x:sin() end },
  tanh = { uses = RESULT, function(g, y) return g * (1 - y * y) end },
  sigmoid = { uses = RESULT, function(g, y) return g * (1 - y) * y end },
  erf = { uses = FIRST, function(g, x) return 2 / math.sqrt(math.pi) * (-x * x):exp() * g end },
  pow = { uses = BOTH, by_base, by_exponent },
  maximum = {
    uses = BOTH,
    function(g, a, b) return contested(lt(a, b), eq(a, b), g) end,
    function(g, a, b) return contested(gt(a, b), eq(a, b), g) end,
  },
  minimum = {
    uses = BOTH,
    function(g, a, b) return contested(gt(a, b), eq(a, b), g) end,
    function(g, a, b) return contested(lt(a, b), eq(a, b), g) end,
  },
  where = {
    uses = FIRST,
    false,
    function(g, condition) return where(condition, g, 0) end,
    function(g, condition) return where(condition, 0, g) end,
  },
  clamp_min = {
    uses = BOTH,
    function(g, x, low) return where(x:ge(low), g, 0) end,
    function(g, x, low) return where(x:lt(low), g, 0) end,
  },
  clamp_max = {
    uses = BOTH,
    function(g, x, high) return where(x:le(high), g, 0) end,
    function(g, x, high) return where(x:gt(high), g, 0) end,
  },
  clamp = {
    uses = { 1, 2, 3 },
    function(g, x, low, high) return where(x:ge(low) * x:le(high), g, 0) end,
    function(g, x, low, high) return where(x:lt(low) * lt(low, high), g, 0) end,
    function(g, x, low, high) return where(x:gt(high) + lt(high, low), g, 0) end,
  },
}
