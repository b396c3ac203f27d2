-- Public: C values. Types are named as C names them, in the scope of a module's sources.
local modules = require "kiln.load.module"
local types = require "kiln.ctypes"
local values = require "kiln.core.value"

---@class kiln
local M = {}

---The graphs of types that are written "T[?]", each of which describes "T[1]".
---@type table<userdata, true>
local is_counted = setmetatable({}, { __mode = "k" })

---@param record kiln.Record
---@param text string
---@return kiln.Type?
---@return any code what the type must keep alive
local function find_type(record, text)
  for _, part in ipairs(record.parts) do
    local found, code = part:type(text)
    if found then return found, code end
  end
  return require("kiln.c.declarations.type_names").assemble(text, {})
end

---The graph of a type, made once for each text. A function type stands for a pointer to it.
---@param caller string
---@param module any
---@param text any
---@return userdata
local function graph_of(caller, module, text)
  local record = modules.record_of(module, caller)
  local known = record.graphs and record.graphs[text]
  if known then return known end
  if type(text) ~= "string" then error(("%s: expected the name of a C type, got %s"):format(caller, type(text)), 0) end
  local spelling, open_bounds = text:gsub("^([^[]*)%[%s*%?%s*%]", "%1[1]")
  local found, code = find_type(record, spelling)
  if spelling:find("?", 1, true) or (open_bounds > 0 and found and found.kind ~= "array") then
    error(("%s: [?] must be the type's outermost bound"):format(caller), 0)
  end
  if not found then error(("%s: module '%s' has no type '%s'"):format(caller, record.plan.name, text), 0) end
  local graph = values.types(found.kind == "function" and types.pointer(found) or found, code)
  record.graphs = record.graphs or {}
  record.graphs[text], is_counted[graph] = graph, open_bounds > 0 or nil
  return graph
end

---Gives a new value's `__gc`, once some metatype has one.
---@type fun(value: any): function?
local finalizer_of

---@param graph userdata
---@param make function makes a value of the graph's type
---@param old userdata
---@param count integer? for "T[?]"
---@return any? value nil unless `old` has another layout of the graph's type
local function converted(graph, make, old, count)
  local old_type, new_type, bytes = require("kiln.core.conversion").earlier(graph, old, count)
  return bytes and require("kiln.c.state.convert").fill(make(graph, count), old, old_type, new_type, bytes)
end

---The null pointer, which any pointer parameter takes.
---@type userdata
M.null = values.null

---A remote module's types are known only on its machine, so the same function runs there.
---@param module any
---@return kiln.remote.Part?
local function remote_part(module)
  local record = modules.record_of(module)
  return record and record:part("remote")
end

---Makes a zeroed C value that Lua owns: a struct, an array, or a box to read and write as `p[0]`.
---"T[?]" takes a count before the initial value: of its elements, or of T's flexible array member if it has one.
---An initial value from before a reload is converted: fields carry over by name, and new ones are zero.
---@param module any
---@param type_name string such as "struct vec", "float[4]", "float[?]" or "sqlite3 *"
---@param initial any? or the count
---@param counted_initial any? the initial value, after a count
---@return any
function M.new(module, type_name, initial, counted_initial)
  if remote_part(module) then return remote_part(module):forward("new", type_name, initial, counted_initial) end
  local graph = graph_of("kiln.new", module, type_name)
  local make, old, count = values.new, initial, nil
  if is_counted[graph] then make, old, count = require("kiln.core.layout").new, counted_initial, initial end
  local value = type(old) == "userdata" and converted(graph, make, old, count) or make(graph, initial, counted_initial)
  local finalizer = finalizer_of and finalizer_of(value)
  return finalizer and values.gc(value, finalizer) or value
end

---The same address as another pointer type.
---@param module any
---@param type_name string
---@param pointer any a pointer, a C value, a tensor, an integer address, or another library's userdata
---@return any
function M.cast(module, type_name, pointer)
  if remote_part(module) then return remote_part(module):forward("cast", type_name, pointer) end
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
  if remote_part(module) then return remote_part(module):forward("sizeof", type_name, count) end
  local layout = require "kiln.core.layout"
  if type_name == nil then return layout.size_of_value(module) end
  local graph = graph_of("kiln.sizeof", module, type_name)
  if is_counted[graph] then return layout.size(graph, count) end
  return layout.size(graph)
end

---An attribute on a typedef can change an alignment, and only the compiler reads those.
---@param record kiln.Record
---@param text string
---@return integer? nil if the type's description has it
local function ask_alignment(record, text)
  local part = record:part("C")
  if not part or require("kiln.c.declarations.type_names").assemble(text, {}) then return nil end
  local found, asked = part:type(text), part:type(("char[__alignof__(%s)]"):format(text))
  if asked then return types.resolve(asked).count end
  if not found or not found.same or found.kind == "record" then return nil end
  error(("kiln.alignof: %s is a typedef, and the module has no source to ask the compiler about"):format(text), 0)
end

---@type table<userdata, integer>
local alignments = setmetatable({}, { __mode = "k" })

---The alignment of a type, in bytes.
---@param module any
---@param type_name string
---@return integer
function M.alignof(module, type_name)
  if remote_part(module) then return remote_part(module):forward("alignof", type_name) end
  local graph = graph_of("kiln.alignof", module, type_name)
  local described = require("kiln.core.layout").alignment(graph)
  alignments[graph] = alignments[graph] or ask_alignment(modules.record_of(module), type_name) or described
  return alignments[graph]
end

---Where a field starts, in bytes.
---@param module any
---@param type_name string
---@param field string such as "x", or "position.x"
---@return integer offset
---@return integer? first_bit of a bit-field, within that byte
---@return integer? bits of a bit-field
function M.offsetof(module, type_name, field)
  if remote_part(module) then return remote_part(module):forward("offsetof", type_name, field) end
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
  local key = metatypes.set(graph, metatable)
  if metatable and metatable.__gc then finalizer_of = metatypes.finalizer end
  local record = modules.record_of(module)
  record.after_reload = record.after_reload or {}
  record.after_reload[type_name] = metatable and function() -- it may have changed the type, or removed it
    local current = metatypes.get(key) -- a call under another name, or on another module, may have replaced it
    if current then pcall(M.metatype, module, type_name, current) end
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
---@type fun(pointer: any, finalizer: any): any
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
