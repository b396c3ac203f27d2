-- The values and types of arithmetic, of ?:, && and ||, and of assignments, folded and at run time.
local formulas = require "tinycc.generator.formulas"
local scalars = require "tinycc.generator.scalars"

local function assignment(w, target, others)
  local operators = target.scalar.is_real and "= += -= *=" or "= += -= *= &= |= ^="
  return w:fill({ "$target $operator $value", "$target $operator $value", "$target$step", "$step$target" }, {
    target = target.name, operator = w:word(operators), step = w:word "++ --",
    value = formulas.of(w, target.scalar, others, 2),
  })
end

return function(w)
  w:open_test()
  local variables = scalars.declare(w, 5)
  for _ = 1, 6 do
    local scalar, choice = w:pick(scalars.ALL), w:between(1, 6)
    local text = formulas.of(w, scalar, choice <= 2 and {} or variables, w:between(1, 3))
    if choice == 1 then
      w:add("{ static %s folded = %s;", scalar.name, text)
      w:see(scalar, "folded")
      w:add("}")
    elseif choice == 3 then
      local target = w:pick(variables)
      w:see(target.scalar, assignment(w, target, variables))
    else
      w:see(scalar, text)
      w:add("SEE_TYPE(%s);", text)
    end
  end
  scalars.see_all(w, variables)
  w:add("}")
end
