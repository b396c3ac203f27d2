-- Arithmetic expressions with no side effects and no undefined behaviour. With no variables they are constant.
local scalars = require "tinycc.generator.scalars"

local M = {}

-- A divisor is made even and not zero, so that it is not -1 either.
local INTEGER_FORMS = {
  "($i $arithmetic $i)", "($i $arithmetic $i)", "($i $arithmetic $i $arithmetic $i)", "($any $comparison $any)",
  "($i $division (($i | 2) & ~1))", "($i $division $divisor)", "($i $shift ($i & 31))", "($i $shift $count)",
  "($unary $i)", "(!$any)", "($any $logic $any)", "($any ? $i : $i)", "($any ? $i : $i)", "(($integer)$i)",
  "(($integer)$i)", "((_Bool)$r)",
}
local REAL_FORMS = {
  "($r $field $any)", "($any $field $r)", "($any / $nonzero)", "(- $r)", "(($real)$any)", "($any ? $r : $any)",
  "($any ? $any : $r)",
}

local function leaf(w, variables, is_real)
  local fitting = {}
  for _, variable in ipairs(variables) do
    if (variable.scalar.is_real or false) == is_real then fitting[#fitting + 1] = variable.name end
  end
  if fitting[1] and not w:one_in(3) then return w:pick(fitting) end
  return is_real and scalars.real_literal(w, w:pick(scalars.REALS)) or scalars.integer_literal(w)
end

local function formula(w, variables, depth, is_real)
  if depth == 0 or w:one_in(6) then return leaf(w, variables, is_real) end
  local function words(text)
    return function() return w:word(text) end
  end
  return w:fill(is_real and REAL_FORMS or INTEGER_FORMS, {
    i = function() return formula(w, variables, depth - 1, false) end,
    r = function() return formula(w, variables, depth - 1, true) end,
    any = function() return formula(w, variables, depth - 1, w:one_in(5)) end,
    integer = function() return w:pick(scalars.INTEGERS).name end,
    real = function() return w:pick(scalars.REALS).name end,
    arithmetic = words "+ - * & | ^", comparison = words "< <= > >= == !=", division = words "/ %",
    divisor = words "1 2 3 8 10 -2 -7 2u 16u 7u 4l 4294967296 8ul 0x80000000", shift = words "<< >>",
    count = words "0 1 7 16u 31 31l 5ull", unary = words "- ~ +", logic = words "&& ||", field = words "+ - *",
    nonzero = words "3.0f 0.1 -7.0 2.0 3.0L",
  })
end

function M.integer(w, variables, depth)
  return formula(w, variables, depth, false)
end

function M.real(w, variables, depth)
  return formula(w, variables, depth, true)
end

-- An expression that can be assigned to the type.
function M.of(w, scalar, variables, depth)
  return formula(w, variables, depth, scalar.is_real or false)
end

return M
