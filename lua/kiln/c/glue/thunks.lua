-- The C text of thunks. Arguments travel in slots (src/bind/call/marshal.h), and the result in a[-1].
local types = require "kiln.ctypes"

local M = {}

M.PRELUDE = [[
typedef union { long long i; float f; double d; void *p; } kiln_glue_slot;
extern void kiln_callback_run(kiln_glue_slot *);
]]

local INTEGERS = { [1] = "char", [2] = "short", [4] = "int", [8] = "long long" }
local FLOATS = { [4] = { "float", "f" }, [8] = { "double", "d" }, [16] = { "long double" } }

---How a type crosses the boundary: its spelling, and its member of a slot or nil when the slot points at it.
---A scoped enum goes into its slot only with a cast.
---@alias kiln.Crossing { spelling: string, member: string?, cast: string? }

---@param type kiln.Type
---@param parser kiln.Parser
---@return kiln.Crossing? nil when no Lua value can stand for it
local function crossing_of(type, parser)
  type = types.resolve(type)
  local note = parser.notes[type]
  if type.kind == "pointer" then return { spelling = "void *", member = "p" } end
  if type.kind == "bool" then return { spelling = parser.is_cplusplus and "bool" or "_Bool", member = "i" } end
  if type.kind == "float" then return { spelling = FLOATS[type.size][1], member = FLOATS[type.size][2] } end
  if type.kind == "int" then
    local plain = (type.signed and "signed " or "unsigned ") .. INTEGERS[type.size]
    return { spelling = note and note.spelling or plain, member = "i", cast = note and "(long long)" }
  end
  if type.kind == "record" and type.members and note.spelling then return { spelling = note.spelling } end
  return nil
end

---@param type kiln.Type a function type
---@param parser kiln.Parser
---@return { result: kiln.Crossing?, variadic: boolean?, [integer]: kiln.Crossing }? plan
---@return string? problem
function M.plan(type, parser)
  type = types.resolve(type)
  local plan, result = { variadic = type.variadic }, assert(type.target)
  if #type.members > 127 then return nil, "it has more than 127 parameters" end
  for index, parameter in ipairs(type.members) do
    plan[index] = crossing_of(parameter.type, parser)
    if not plan[index] then
      return nil, ("no Lua value can stand for parameter %d (%s)"):format(index, parameter.type.name)
    end
  end
  plan.result = crossing_of(result, parser)
  if plan.result or result.kind == "void" then return plan end
  return nil, ("no Lua value can stand for its result (%s)"):format(result.name)
end

---@param crossing kiln.Crossing
---@param slot string
---@return string
function M.read_slot(crossing, slot)
  if crossing.member then return ("(%s)%s.%s"):format(crossing.spelling, slot, crossing.member) end
  return ("*(%s *)%s.p"):format(crossing.spelling, slot)
end

---@param parameters string[]
---@return string
function M.parameter_list(parameters)
  return parameters[1] and table.concat(parameters, ", ") or "void"
end

---Calls any function of the planned type. Its name is left as "@". Neither `check` nor a profiler
---needs to watch it. A variadic function gets no extra arguments: src/bind/call/variadic.h passes those.
---@param plan table
---@return string
function M.thunk(plan)
  local spellings, arguments, result = {}, {}, plan.result
  for index, crossing in ipairs(plan) do
    spellings[index], arguments[index] = crossing.spelling, M.read_slot(crossing, ("a[%d]"):format(index - 1))
  end
  if plan.variadic then spellings[#spellings + 1] = "..." end
  local call = ("((%s (*)(%s))f)(%s)"):format(
    result and result.spelling or "void", M.parameter_list(spellings), table.concat(arguments, ", "))
  if result and result.member then
    call = ("a[-1].%s = %s%s"):format(result.member, result.cast or "", call)
  elseif result then -- a record with const fields cannot be assigned
    call = ("%s r = %s; __builtin_memcpy(a[-1].p, &r, sizeof r)"):format(result.spelling, call)
  end
  return ("__attribute__((no_sanitize_address, no_instrument_function)) \z
    static void @(kiln_glue_slot *a, void *f) { %s; }"):format(call)
end

return M
