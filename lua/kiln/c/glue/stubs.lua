-- The C text of stubs: functions that stand for a Lua callback, or compute a length. They use slots as thunks do.
local thunks = require "kiln.c.glue.thunks"

local M = {}

local parameter_list, read_slot = thunks.parameter_list, thunks.read_slot

---A function of the planned type that hands its arguments to a Lua callback.
---@param plan table
---@return string
function M.callback(plan)
  local parameters, steps, result = {}, {}, plan.result
  for index, crossing in ipairs(plan) do
    parameters[index] = ("%s p%d"):format(crossing.spelling, index)
    local lead = crossing.member and (crossing.cast or "") or "(void *)&"
    steps[index] = ("a[%d].%s = %sp%d;"):format(index, crossing.member or "p", lead, index)
  end
  steps[#steps + 1] = "a[0].i = 0;"
  if result and not result.member then
    steps[#steps + 1] = result.spelling .. " r; __builtin_memset(a[0].p = (void *)&r, 0, sizeof r);"
  end
  steps[#steps + 1] = "kiln_callback_run(a + 1);"
  if result then steps[#steps + 1] = ("return %s;"):format(read_slot(result, "a[0]")) end
  return ("static %s @(%s) { kiln_glue_slot a[%d]; %s }"):format(
    result and result.spelling or "void", parameter_list(parameters), #plan + 1, table.concat(steps, " "))
end

---Computes a KILN_LEN expression that needs the compiler. Integers are widened so that it is slow to overflow.
---@param text string
---@param parameters kiln.Member[] those that the text refers to
---@param plan table
---@return string
function M.length(text, parameters, plan)
  local steps = {}
  for index, parameter in ipairs(parameters) do
    local crossing, type = plan[index], parameter.type
    if parameter.name and text:find("%f[%w_]" .. parameter.name:gsub("%p", "%%%0") .. "%f[^%w_]") then
      local spelling = crossing.spelling
      if type.kind == "int" then spelling = "long long" end
      if type.kind == "pointer" then spelling = ("__typeof__(%s)"):format(type.name) end
      local value = read_slot({ spelling = spelling, member = crossing.member }, ("kiln_glue_a[%d]"):format(index - 1))
      steps[#steps + 1] = ("%s %s = %s;"):format(spelling, parameter.name, value)
    end
  end
  return ("static void @(kiln_glue_slot *kiln_glue_a, void *kiln_glue_f) { %s kiln_glue_a[-1].i = (%s); }"):format(
    table.concat(steps, " "), text)
end

---Adds what pointers to a function type need: a thunk to call them, and a stub for Lua functions to stand in.
---@param glue kiln.Glue
---@param type kiln.Type
function M.serve_pointers(glue, type)
  local plan, problem = thunks.plan(type, glue.parser)
  type.problem = problem
  if not plan then return end
  type.thunk = glue:stub(thunks.thunk(plan))
  type.stub = not type.variadic and glue:stub(M.callback(plan)) or nil
  for _, parameter in ipairs(type.members) do
    local text = parameter.length_text
    if text and not parameter.length_steps and require("kiln.ctypes.length").compile(text, {}) then
      parameter.length_stub = glue:stub(M.length(text, {}, plan))
    end
  end
end

return M
