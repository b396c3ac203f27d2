-- Conversions among all arithmetic types: by cast, assignment, argument and result, of constants and of variables.
local scalars = require "tinycc.generator.scalars"

-- A real whose whole part the integer type can hold, even after rounding to float.
local function real_within(w, from, to)
  local bits = to.bits - (to.is_signed and 1 or 0)
  local whole = (w:bits() >> 64 - bits) >> w:pick { 0, 0, bits // 2, bits }
  if bits > 22 then whole = whole & ~(1 << bits - 3) end
  local digits = whole < 0 and ("0x%x.0p0"):format(whole) or ("%d.%s"):format(whole, w:word "0 25 5")
  return ("(%s%s%s)"):format(to.is_signed and w:pick { "", "-" } or "", digits, from.suffix)
end

local FORMS = {
  "$see(($to)($from)$value);",
  "{ $from a = $value; $see(($to)a); }",
  "{ $from a = $value; $to b = a; $see(b); }",
  "{ $from a = $value; $to b; $see(b = a); }",
  "{ $from a[1] = { $value }, *p = a; $see(($to)*p); }",
  "{ static $to a = ($from)$value; $see(a); }",
  "{ $from a = $value; $to b = 0; b += a; $see(b); }",
  "{ $from a = $value; $see(($wider)($to)a); }",
  "$see(($wider)($to)($from)$value);",
  "{ $from a = $value; $see(($to)a < 0); $see(($to)a == ($to)($from)$value); }",
  "$see(convert@($value));",
  "$see(PEER(callee@)(($from)$value));",
}

return function(w)
  local from, to = w:pick(scalars.ALL), w:pick(scalars.ALL)
  w:add("static %s convert@(%s a) { return a; }", to.name, from.name)
  w:add("static %s callee@(%s a) { return a; }", to.name, to.name)
  w:open_test()
  for _ = 1, 8 do
    local is_truncated = from.is_real and not to.is_real and to ~= scalars.BOOL
    local wider = w:pick(to.is_real and scalars.REALS or scalars.ALL)
    w:add(w:fill(FORMS, {
      from = from.name, to = to.name, wider = wider.name,
      value = is_truncated and real_within(w, from, to) or scalars.constant(w, from),
      see = (to.is_real or wider.is_real) and "SEE_REAL" or "SEE",
    }))
  end
  w:add("}")
end
