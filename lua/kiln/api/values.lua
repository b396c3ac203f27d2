-- Public: C values. Types are named as C names them, in the scope of a module's sources.
local modules = require "kiln.load.module"
local types = require "kiln.ctypes"
local values = require "kiln.core.value"

---@class kiln
local M = {}

---The graph of a type, made once for each text. A function type stands for a pointer to it.
---@param caller string
---@param module any
---@param text any
---@param is_optional boolean? gives nil for a type that the module lacks
---@return any
local function graph_of(caller, module, text, is_optional)
  local record = modules.record_of(module, caller)
  if type(text) ~= "string" then error(("%s: expected the name of a C type, got %s"):format(caller, type(text)), 0) end
  record.graphs = record.graphs or {}
  if record.graphs[text] then return record.graphs[text] end
  local found, code = nil, nil
  for _, part in ipairs(record.parts) do
    if not found then found, code = part:type(text) end
  end
  found = found or require("kiln.c.declarations.type_names").assemble(text, {})
  if not found and is_optional then return nil end
  if not found then error(("%s: module '%s' has no type '%s'"):format(caller, record.plan.name, text), 0) end
  record.graphs[text] = values.types(found.kind == "function" and types.pointer(found) or found, code)
  return record.graphs[text]
end

---For "T[?]", the graph of an array of T; for any other type, nil.
---@param caller string
---@param module any
---@param text any
---@return userdata?
local function counted_graph_of(caller, module, text)
  if type(text) ~= "string" or not text:find("?", 1, true) then return nil end
  local before, after = text:match("^([^[?]*)%[%s*%?%s*%]([^?]*)$")
  if not before then error(("%s: [?] must be the type's outermost bound"):format(caller), 0) end
  return graph_of(caller, module, before .. "[1]" .. after)
end

---Gives a new value's `__gc`, once some metatype has one.
---@type fun(value: any): function?
local finalizer_of

---The null pointer, which any pointer parameter takes.
---@type userdata
M.null = values.null

---Makes a zeroed C value that Lua owns: a struct, an array, or a box to read and write as `p[0]`.
---"T[?]" takes a count before the initial value: of its elements, or of T's flexible array member if it has one.
---@param module any
---@param type_name string such as "struct vec", "float[4]", "float[?]" or "sqlite3 *"
---@param initial any?
---@param ... any
---@return any
function M.new(module, type_name, initial, ...)
  local counted = counted_graph_of("kiln.new", module, type_name)
  local value
  if counted then
    value = require("kiln.core.layout").new(counted, initial, ...)
  else
    value = values.new(graph_of("kiln.new", module, type_name), initial)
  end
  local finalizer = finalizer_of and finalizer_of(value)
  return finalizer and values.gc(value, finalizer) or value
end

---The same address as another pointer type.
---@param module any
---@param type_name string
---@param pointer any a pointer, a C value, a tensor, an integer address, or another library's userdata
---@return any
function M.cast(module, type_name, pointer)
  local is_tensor = type(pointer) == "userdata" and getmetatable(pointer) ~= "kiln.value"
    and require("kiln.core.tensor").is_tensor(pointer)
  return values.cast(graph_of("kiln.cast", module, type_name), is_tensor and values.ptr(pointer) or pointer)
end

---The size in bytes of a type, or of a C value given alone.
---@param module any or a C value
---@param type_name string?
---@param count integer? for "T[?]"
---@return integer
function M.sizeof(module, type_name, count)
  local layout = require "kiln.core.layout"
  if type_name == nil then return layout.size_of_value(module) end
  local counted = counted_graph_of("kiln.sizeof", module, type_name)
  if counted then return layout.size(counted, count) end
  return layout.size(graph_of("kiln.sizeof", module, type_name))
end

---The alignment of a type, in bytes.
---@param module any
---@param type_name string
---@return integer
function M.alignof(module, type_name)
  local layout = require "kiln.core.layout"
  local alignment = layout.alignment(graph_of("kiln.alignof", module, type_name))
  -- An attribute on a typedef can change it, and only a C compiler reads those. An export has none to ask.
  local asked = graph_of("kiln.alignof", module, ("char[__alignof__(%s)]"):format(type_name), true)
  return asked and layout.size(asked) or alignment
end

---Where a field starts, in bytes.
---@param module any
---@param type_name string
---@param field string such as "x", or "position.x"
---@return integer offset
---@return integer? first_bit of a bit-field, within that byte
---@return integer? bits of a bit-field
function M.offsetof(module, type_name, field)
  local graph, names = graph_of("kiln.offsetof", module, type_name), {}
  if type(field) ~= "string" then error("kiln.offsetof: expected the name of a field, got " .. type(field), 0) end
  for name in field:gmatch("[^.]*") do names[#names + 1] = name end
  return require("kiln.core.layout").offset(graph, table.unpack(names))
end

---An address as an integer. Equal pointers give the same one, so it serves as a table's key.
---@param pointer any a pointer, a C value or a tensor
---@return integer
function M.address(pointer)
  return require("kiln.core.layout").address(pointer)
end

---Gives methods and operators to every value of a struct or union type, and to every pointer to one.
---It lasts through reloads. Another call replaces it, and `nil` removes it.
---@param module any
---@param type_name string
---@param metatable table?
function M.metatype(module, type_name, metatable)
  local metatypes, graph = require "kiln.core.metatype", graph_of("kiln.metatype", module, type_name)
  if metatable ~= nil and type(metatable) ~= "table" then
    error("kiln.metatype: expected a table, got " .. type(metatable), 0)
  end
  metatypes.set(graph, metatable)
  if metatable and metatable.__gc then finalizer_of = metatypes.finalizer end
  local record = modules.record_of(module)
  record.after_reload = record.after_reload or {}
  record.after_reload[type_name] = metatable and function() -- it may have changed the type, or removed it
    pcall(M.metatype, module, type_name, metatable)
  end
end

---A Lua function as a C function pointer that lasts as long as the result does.
---@param module any
---@param type_name string such as "int (*)(int)", or a typedef
---@param action function
---@return any
function M.callback(module, type_name, action)
  return values.callback(graph_of("kiln.callback", module, type_name), action)
end

---Ties a finalizer to a pointer, and returns the pointer. The finalizer runs once: when the pointer is collected or
---closed, or when the script passes the pointer to it. `nil` removes it.
---@type fun(pointer: any, finalizer: function?): any
M.gc = values.gc

---Closes a pointer now, as `<close>` does: its finalizer runs, and later use raises. Closing again does nothing.
---@type fun(pointer: any)
M.close = values.close

---Copies `size` bytes from a pointer, or the bytes up to a NUL.
---@type fun(pointer: any, size: integer?): string
M.string = values.string

---A tensor over a pointer's memory, with no copy. The dtype defaults to the pointer's element type.
---A tensor can always be written, so a pointer to const is refused until `kiln.cast` has dropped the const.
---@type fun(pointer: any, shape: integer[]|integer, dtype: string?): any
M.view = values.view

---`errno` as the last call from Lua left it. With a value, the next call starts with that instead.
---@param value integer?
---@return integer
function M.errno(value)
  local integer = math.type(value) and math.tointeger(value)
  if value ~= nil and not (integer and integer >= 0 and integer < 1 << 31) then
    error(("kiln.errno: expected an error number or nothing, got %s"):format(value), 0)
  end
  return require("kiln.core.call").errno(integer)
end

---A tensor's raw address, on any device, for any pointer parameter.
---@type fun(tensor: any): any
M.ptr = values.ptr

return M
