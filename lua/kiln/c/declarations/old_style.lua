-- Old-style definitions, whose parameters are declared after the parentheses: `int f(a, b) char *a; float b; { ... }`.
local arrays = require "kiln.c.declarations.arrays"
local types = require "kiln.ctypes"
local units = require "kiln.core.unit"

local M = {}

---The parameters of a prototype that comes before the definition, if one does.
---@param cursor kiln.Cursor
---@param name string
---@param count integer
---@return kiln.Member[]?
local function find_prototype(cursor, name, count)
  for _, index in ipairs(cursor.parser.unit:find(name, "other")) do
    for _, item in ipairs(index < cursor.index and cursor.parser:declaration(index).items or {}) do
      local parameters = item.name == name and types.resolve(item.type).members
      if parameters and #parameters == count then return parameters end
    end
  end
  return nil
end

---declaration-list: gives the function just declared its real type. A parameter that is left out stays an int.
---@param cursor kiln.Cursor
---@param item kiln.Declared
function M.declaration_list(cursor, item)
  local parameters, by_name = item.type.members or cursor:fail(), {}
  if cursor.parser.unit:about(cursor.index) & units.OLD_STYLE == 0 then cursor:fail() end
  for _, parameter in ipairs(parameters) do by_name[parameter.name or cursor:fail()] = parameter end
  while cursor.tokens[cursor.at] do
    local base, base_const = cursor:specifiers()
    repeat
      cursor.length, cursor.derivations = nil, 0
      local name, type, const = cursor:declarator(base, base_const)
      local parameter = by_name[name] or cursor:fail()
      parameter.type, parameter.length_text = type, cursor.length
      if type.kind == "array" then arrays.adjust(cursor, parameter, const) end
      if type.kind == "function" then parameter.type = types.pointer(type) end
    until not cursor:accept(",")
    cursor:expect(";")
  end
  -- A float arrives as a double unless a prototype says otherwise. Small integers are widened by every call.
  local prototype = find_prototype(cursor, item.name, #parameters)
  for index, parameter in ipairs(parameters) do
    if parameter.type.id == "float32" then
      parameter.type = prototype and prototype[index].type or types.basic("double")
    end
  end
  item.type, item.problem = types.func(assert(item.type.target), parameters), cursor.problem
end

return M
