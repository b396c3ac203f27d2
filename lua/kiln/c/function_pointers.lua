-- Finds the code that calls pointers to a function type, for src/bind/call/function_pointer.h.
local M = {}

M.OLD_EXPORT = "and the Kiln that exported the module left out what such a call needs; export it again"

---Raises if there is none.
---@param type kiln.Type a function type
---@param code kiln.Code? the code that the type is from, unless that is a kernel's
---@return { thunk: lightuserdata, catcher: lightuserdata?, is_checked: boolean? }
function M.prepare(type, code)
  local name, resolved = type.name, type.same or type
  if not (code and code.entries) then
    error(("%s cannot be called: it is not a type of the module's C"):format(name), 0)
  end
  if not resolved.thunk then
    local problem = resolved.problem or ("it is a function pointer, " .. M.OLD_EXPORT)
    error(("%s cannot be called: %s"):format(name, problem), 0)
  end
  local catcher = code.interface.catcher
  return {
    thunk = code.entries[resolved.thunk], catcher = catcher and code.symbol(catcher),
    is_checked = code.variant.request.check,
  }
end

return M
