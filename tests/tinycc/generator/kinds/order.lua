-- The order in which arguments are evaluated. C leaves it open, but it must not change when the tier does.
local records = require "tinycc.generator.records"
local scalars = require "tinycc.generator.scalars"

return function(w)
  local record = records.define(w)
  local types = w:some(2, w:pick { 3, 10 }, function() return w:one_in(6) and record or w:pick(scalars.ALL) end)
  local is_variadic = w:one_in(4)
  local parameters, arguments = {}, {}
  for index, type in ipairs(types) do
    parameters[index] = type.name .. " p" .. index
    local forms = { "step@(&n)", "step@(&n)", "pair@(step@(&n), step@(&n))", "(peer ? step@(&n) : 0)", "7" }
    arguments[index] = type == record and "record@(step@(&n))" or w:pick(forms)
  end
  if is_variadic then
    parameters[#parameters + 1], arguments[#arguments + 1] = "...", "step@(&n), step@(&n) * 0.5"
  end
  w:add("static int step@(int *n) { return ++*n; }")
  w:add("static int pair@(int a, int b) { return 3 * a + b; }")
  w:add("static %s record@(int n) { SEE(n); return %s; }", record.name, records.value(w, record))
  w:add("static void callee@(%s) {", table.concat(parameters, ", "))
  for index, type in ipairs(types) do records.see(w, type, "p" .. index) end
  w:add("}")
  w:open_test()
  w:add("int n = 0; PEER(callee@)(%s); SEE(n); }", table.concat(arguments, ", "))
end
