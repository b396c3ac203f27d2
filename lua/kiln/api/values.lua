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
---@return userdata
local function graph_of(caller, module, text)
  local record = modules.record_of(module, caller)
  if type(text) ~= "string" then error(("%s: expected the name of a C type, got %s"):format(caller, type(text)), 0) end
  record.graphs = record.graphs or {}
  if record.graphs[text] then return record.graphs[text] end
  local found, code = nil, nil
  for _, part in ipairs(record.parts) do
    if not found then found, code = part:type(text) end
  end
  found = found or require("kiln.c.declarations.type_names").assemble(text, {})
  if not found then error(("%s: module '%s' has no type '%s'"):format(caller, record.plan.name, text), 0) end
  record.graphs[text] = values.types(found.kind == "function" and types.pointer(found) or found, code)
  return record.graphs[text]
end

---The null pointer, which any pointer parameter takes.
---@type userdata
M.null = values.null

---Makes a zeroed C value that Lua owns: a struct, an array, or a box to read and write as `p[0]`.
---@param module any
---@param type_name string such as "struct vec", "float[4]" or "sqlite3 *"
---@param initial any?
---@return any
function M.new(module, type_name, initial)
  return values.new(graph_of("kiln.new", module, type_name), initial)
end

---The same address as another pointer type.
---@param module any
---@param type_name string
---@param pointer any a pointer, a C value, a tensor or an integer address
---@return any
function M.cast(module, type_name, pointer)
  local is_tensor = type(pointer) == "userdata" and getmetatable(pointer) ~= "kiln.value" and getmetatable(pointer)
  return values.cast(graph_of("kiln.cast", module, type_name), is_tensor and values.ptr(pointer) or pointer)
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
