-- The derivatives of the elementwise operations beyond + - * /, with PyTorch's choices at ties, bounds and NaN.
local core = require "kiln.core.tensor"

local elementwise = core.elementwise()
local where, lt, le, gt, eq = elementwise.where, elementwise.lt, elementwise.le, elementwise.gt, elementwise.eq

---An entry has a function for each operand. It is given the result's gradient, and then the values that `uses`
---lists: 0 for the result, and from 1 for the operands, which may be numbers. Complex ones come conjugated.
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

---An operand as a tensor that is at least as precise as the gradient.
---@param value kiln.Operand
---@param g kiln.Tensor
---@return kiln.Tensor
local function alongside(value, g)
  if not core.is_tensor(value) then return core.full({}, g.dtype, g.device, value) end
  ---@cast value kiln.Tensor
  return value:to(core.promote(value.dtype, g.dtype))
end

local function by_base(g, base, exponent)
  if exponent == 0 then return core.zeros_like(g) end
  if type(exponent) == "number" then return g * (exponent * base ^ (exponent - 1)) end
  exponent = alongside(exponent, g)
  return where(eq(exponent, 0), 0, g * (exponent * base ^ (exponent - 1)))
end

local function by_exponent(g, base, exponent)
  base = alongside(base, g)
  return g * where(eq(base, 0) * exponent:to("float64"):ge(0), 0, base ^ exponent * base:log())
end

local function by_magnitude(g, x)
  if not x.dtype:find("^complex") then return g * x:sign() end
  return where(eq(x, 0), 0, g * core.conjugate(x) / x:abs())
end

local function by_greater(g, own, rival) return contested(lt(own, rival), eq(own, rival), g) end

local function by_lesser(g, own, rival) return contested(gt(own, rival), eq(own, rival), g) end

---The derivatives of an operation that chooses one of its two operands.
---@param by_own function
---@return kiln.Derivative
local function choice(by_own)
  return { uses = BOTH, by_own, function(g, a, b) return by_own(g, b, a) end }
end

---The same for a bound. An element that equals it shares the gradient with a tensor, and has none beside a number.
---@param by_own function
---@param is_inside function
---@return kiln.Derivative
local function bound(by_own, is_inside)
  local derivative = choice(by_own)
  derivative[1] = function(g, x, limit)
    return core.is_tensor(limit) and by_own(g, x, limit) or where(is_inside(x, limit), g, 0)
  end
  return derivative
end

local function by_clamped(g, x, low, high)
  if not (core.is_tensor(low) or core.is_tensor(high)) then return where(gt(x, low) * lt(x, high), g, 0) end
  return contested(lt(x, low) + gt(x, high), (eq(x, low) + eq(x, high)) * lt(low, high), g)
end

local function by_low(g, x, low, high)
  return where(lt(x, low) * le(low, high), g, where(eq(x, low) * lt(low, high), g / 2, 0))
end

local function by_high(g, x, low, high)
  return where(gt(x, high) * le(low, high) + lt(high, low), g, where(eq(x, high) * lt(low, high), g / 2, 0))
end

---@type table<string, kiln.Derivative>
return {
  floor = flat, ceil = flat, round = flat, sign = flat,
  abs = { uses = FIRST, by_magnitude },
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
  maximum = choice(by_greater),
  minimum = choice(by_lesser),
  where = {
    uses = FIRST,
    false,
    function(g, condition) return where(condition, g, 0) end,
    function(g, condition) return where(condition, 0, g) end,
  },
  clamp_min = bound(by_greater, gt),
  clamp_max = bound(by_lesser, lt),
  clamp = { uses = { 1, 2, 3 }, by_clamped, by_low, by_high },
}
