-- Bit-fields: their layout, initialisation, promotion and every kind of store.
local formulas = require "tinycc.generator.formulas"
local scalars = require "tinycc.generator.scalars"

local USES = {
  "SEE($field = $value);", "SEE($field $operator $value);", "SEE($field$step);", "SEE($step$field);",
  "SEE($field = $other);", "SEE($field >>= 1);", "SEE(!$field);", "SEE_REAL($field);", "$field = 0.5;",
  "SEE($field < 0);", "if ($field) SEE(1);",
}
-- gcc and clang give different types to arithmetic on a field that is wider than int, so these are for the others.
local NARROW_USES = {
  "SEE($narrow - 300 < 0);", "SEE(~$narrow);", "SEE(-$narrow);", "SEE($narrow / -2);", "SEE($narrow << 31);",
  "SEE(peer ? $narrow : -1);", "SEE(($narrow = $value) - 300 < 0);",
  "SEE_TYPE(+$narrow);", "SEE($narrow /= -3);", "SEE($formula);",
}

local function define(w)
  local fields, texts = {}, {}
  for index = 1, w:between(2, 7) do
    local scalar = w:pick(scalars.INTEGERS)
    local width = w:pick { w:between(1, scalar.bits), math.min(w:between(1, 9), scalar.bits), scalar.bits }
    if w:one_in(6) then texts[#texts + 1] = ("%s : %d;"):format(scalar.name, w:pick { 0, width }) end
    local is_plain = w:one_in(6)
    texts[#texts + 1] = ("%s m%d%s;"):format(scalar.name, index, is_plain and "" or " : " .. width)
    fields[index] = { name = "p->m" .. index, scalar = scalar, is_narrow = is_plain or width < 32 or scalar.size <= 4 }
  end
  w:add("struct %sS@ { %s };", w:one_in(5) and "__attribute__((packed)) " or "", table.concat(texts, " "))
  return fields
end

return function(w)
  local fields, narrow = define(w), {}
  for _, field in ipairs(fields) do narrow[#narrow + 1] = field.is_narrow and field or nil end
  w:add("static void callee@(struct S@ *p) {")
  scalars.see_all(w, fields)
  w:add("}")
  w:open_test()
  local values = w:some(1, #fields, function() return scalars.integer_literal(w) end)
  w:add("%sstruct S@ s = { %s };", w:pick { "", "", "static const " }, table.concat(values, ", "))
  w:add("struct S@ copy = s, *p = &copy; SEE(sizeof s); SEE(_Alignof(struct S@)); PEER(callee@)(p);")
  for _ = 1, 6 do
    local target = w:between(1, #fields)
    w:add(w:fill(narrow[1] and w:pick { USES, NARROW_USES } or USES, {
      field = fields[target].name, other = fields[target % #fields + 1].name, value = scalars.integer_literal(w),
      operator = w:word "+= -= *= &= |= ^=", step = w:word "++ --",
      narrow = function() return w:pick(narrow).name end,
      formula = function() return formulas.integer(w, narrow, 2) end,
    }))
  end
  w:add("PEER(callee@)(p); }")
end
