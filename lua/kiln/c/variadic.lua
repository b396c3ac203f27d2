-- What src/bind/call/variadic.h needs to know: which functions take a printf format, and the types of extra arguments.
local list = require "kiln.util.list"
local types = require "kiln.ctypes"

local M = {}

-- The C library's headers give these no format attribute, or only for some compilers. The format comes last.
local PRINTF_FAMILY = list.set "printf fprintf sprintf snprintf dprintf asprintf syslog err errx warn warnx"

---Sets `format` on a variadic function's type, if its own declaration did not: from a prototype, or from its name.
---@param bindable kiln.Bindable
function M.find_format(bindable)
  local type = types.resolve(bindable.type)
  for _, prototype in ipairs(bindable.prototypes or {}) do
    type.format = type.format or types.resolve(prototype.type).format
  end
  local last = type.members[#type.members]
  if bindable.is_external and PRINTF_FAMILY[bindable.name] and last and last.type.id:find("^u?int8%*$") then
    type.format = type.format or #type.members
  end
end

local parameters = {}
for index, type in ipairs({
  types.basic("int"), types.basic("unsigned"), types.basic("long"), types.basic("unsigned long"),
  types.standard("int64_t"), types.standard("uint64_t"), types.basic("double"), types.basic("long double"),
  types.pointer(types.basic("char"), true), types.pointer(assert(types.standard("wchar_t")), true),
  types.pointer(types.void, true), types.pointer(types.void),
}) do
  parameters[index] = { type = type }
end

---A function with a parameter for each extra_type of src/bind/call/printf_format.h.
M.EXTRA_TYPES = types.func(types.void, parameters)

return M
