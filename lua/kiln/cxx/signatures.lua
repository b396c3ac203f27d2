-- Turns the descriptions that kiln/internal/bind.hpp leaves in a library into kiln.Types. A type that C lacks gets a
-- converter from kiln.core.cxx. These types hold addresses, so they are made for each load and never stored.
local call = require "kiln.core.call"
local core = require "kiln.core.cxx"
local names = require "kiln.cxx.names"
local types = require "kiln.ctypes"

local M = {}

local CONVERTERS, EXTENT_SIZE = core.converters, 16
local KINDS = { [0] = "unsupported" }
for word in ([[nothing boolean signed_integer unsigned_integer floating pointer const_pointer reference const_reference
  array named bytes object unique shared signature string list view optional tuple map function in_out any_number
  tensor]]):gmatch("%S+") do
  KINDS[#KINDS + 1] = word
end

---A kiln.Type that may also have a `converter`, that converter's name as `form`, and whatever it reads.
---@alias kiln.cxx.Type any

---@param address lightuserdata
---@return table description with the name of its kind, and the name of its type as people write it
function M.describe(address)
  local described = core.describe(address)
  described.kind, described.name = KINDS[described.kind], names.readable(described.name:match("T = (.*)%]$") or "?")
  return described
end

---@param form string
---@param name string
---@param size integer of its wire
---@param fields table?
---@return kiln.cxx.Type
local function converted(form, name, size, fields)
  local type = fields or {}
  type.kind, type.name, type.id, type.size, type.align = type.kind or "opaque", name, name, size, type.align or 8
  type.form, type.converter = form, CONVERTERS[form]
  return type
end

---@param name string
---@param why string?
---@return any never
local function refuse(name, why)
  error({ name = name, why = why }, 0)
end

local function is_refusal(problem)
  return type(problem) == "table"
end

---Each takes the module's kiln.cxx.Loaded, a description, and whether values of the type go from Lua to C++.
---@type table<string, fun(loaded: kiln.cxx.Loaded, described: table, is_input: boolean): kiln.cxx.Type>
local READERS = {}

---@param loaded kiln.cxx.Loaded
---@param address lightuserdata
---@param is_input boolean
---@return kiln.cxx.Type
local function read(loaded, address, is_input)
  local described = M.describe(address)
  return READERS[described.kind](loaded, described, is_input)
end

function READERS.unsupported(_, described) return refuse(described.name) end
function READERS.nothing() return types.void end
function READERS.boolean() return types.bool end
function READERS.floating(_, described) return types.float(described.name, described.size) end
function READERS.string() return converted("string", "std::string", EXTENT_SIZE) end
function READERS.any_number() return converted("any_number", "number", EXTENT_SIZE) end
function READERS.tensor() return converted("tensor", "Tensor", 8) end

function READERS.signed_integer(_, described)
  local type = types.int(described.name, described.size, described.kind == "signed_integer")
  if described.name == "kiln_status" then type.role = "status" end
  return type
end
READERS.unsigned_integer = READERS.signed_integer

---What a pointer leads to. Only an object's is not as C would have it.
---@return kiln.cxx.Type
---@return boolean? is_class
local function read_target(loaded, address)
  local described = M.describe(address)
  if described.kind == "array" then return types.array(read_target(loaded, described[1]), described.size) end
  local class = described.kind == "named" and loaded:class_of(described.name)
  if class then return class.type, not class.is_plain end
  if described.kind == "named" or described.kind == "unsupported" then
    local record = names.known_record(described.name) or types.record(described.name)
    record.id = "struct " .. described.name
    return loaded.code.interface.named[described.name] or loaded.code.interface.named[record.id] or record
  end
  local type = READERS[described.kind](loaded, described, true)
  return type.converter and type.kind ~= "function" and types.opaque(type.name) or type
end

function READERS.pointer(loaded, described)
  local target, is_class = read_target(loaded, described[1])
  local is_const, is_reference = described.kind:find("const") and true, described.kind:find("reference")
  local pointer = types.pointer(target, is_const) --[[@as kiln.cxx.Type]]
  if is_reference and not types.resolve(target).size and target.kind ~= "array" and not target.role then
    refuse((pointer.name:gsub("%*$", "&")))
  end
  if is_reference then pointer.name, pointer.is_reference = pointer.name:gsub("%*$", "&"), true end
  if not is_class then return pointer end
  return converted("object", pointer.name, 8, {
    target = target, const = is_const, members = { { type = pointer } }, may_be_null = not is_reference,
  })
end
READERS.const_pointer, READERS.reference, READERS.const_reference = READERS.pointer, READERS.pointer, READERS.pointer

function READERS.bytes(loaded, described)
  local class = loaded:class_of(described.name)
  local known = not class and names.known_record(described.name)
  if known and known.size then return known end
  if not class then return refuse(described.name) end
  if class.is_plain then return class.type end
  return converted("bytes", class.name, described.size, {
    kind = "record", target = class.type, align = class.type.align,
  })
end

function READERS.object(loaded, described, is_input)
  local class = loaded:class_of(described.name) or refuse(described.name)
  if is_input and described.kind == "unique" then
    refuse(("std::unique_ptr<%s>"):format(class.name), "only a function's own parameter can take an object from Lua")
  elseif is_input and described.size == 0 then
    refuse(class.name, "it cannot be copied")
  end
  local members = { { type = types.pointer(class.type, true) } }
  return converted("object", class.name, 8, {
    target = class.type, const = true, destroy = described.first, members = members,
  })
end
READERS.unique = READERS.object

function READERS.shared(loaded, described)
  local class = loaded:class_of(described.name) or refuse(("std::shared_ptr<%s>"):format(described.name))
  local is_constructed = described.size == 2 -- with copies of its arguments
  return converted("shared", is_constructed and class.name or ("std::shared_ptr<%s>"):format(class.name), 8, {
    target = class.type, const = described.size == 1, destroy = described.first, locate = described.second,
  })
end

function READERS.list(loaded, described, is_input)
  local item = read(loaded, described[1], is_input)
  local count = described.size >= 0 and described.size or nil
  local name = count and ("std::array<%s, %d>"):format(item.name, count) or ("std::vector<%s>"):format(item.name)
  local in_memory = item.form == "bytes" and item.target or not item.converter and item
  local members = in_memory and { { type = types.pointer(in_memory, true) } } or nil
  return converted("list", name, EXTENT_SIZE, { target = item, count = count, const = true, members = members })
end

function READERS.view(loaded, described)
  local pointer = read(loaded, described[1], true)
  local item, is_class = pointer.target, pointer.converter ~= nil
  local name = ("std::span<%s%s>"):format(pointer.const and "const " or "", item.name)
  if not item.size or item.kind == "opaque" or is_class then
    refuse(name, "its items are not numbers or plain structs")
  end
  return converted("view", name, EXTENT_SIZE, {
    target = item, count = described.size >= 0 and described.size or nil, const = pointer.const,
    members = { { type = pointer } },
  })
end

function READERS.optional(loaded, described, is_input)
  local item = read(loaded, described[1], is_input)
  return converted("optional", ("std::optional<%s>"):format(item.name), EXTENT_SIZE, { target = item })
end

function READERS.tuple(loaded, described, is_input)
  local members, words = {}, {}
  for index, address in ipairs(described) do
    members[index] = { type = read(loaded, address, is_input) }
    words[index] = members[index].type.name
  end
  local name = ("std::%s<%s>"):format(#words == 2 and "pair" or "tuple", table.concat(words, ", "))
  return converted("tuple", name, EXTENT_SIZE, { members = members })
end

function READERS.map(loaded, described, is_input)
  local pair = read(loaded, described[1], is_input)
  return converted("map", (pair.name:gsub("pair", "map", 1)), EXTENT_SIZE, { target = pair })
end

function READERS.in_out(loaded, described)
  local item, is_number = read(loaded, described[1], true), described.size == 1
  local members = is_number and { { type = types.pointer(item) } } or nil
  return converted("in_out", item.name .. " &", is_number and 8 or item.size, { target = item, members = members })
end

---A parameter of a function that Lua calls, which alone can take an object away from Lua.
local function read_argument(loaded, address)
  local described = M.describe(address)
  if described.kind ~= "unique" then return READERS[described.kind](loaded, described, true) end
  local name = ("std::unique_ptr<%s>"):format(described.name)
  local class = loaded:class_of(described.name) or refuse(name)
  return converted("unique", name, 8, { target = class.type })
end

---A function's type. Its parameters are inputs if Lua is the caller.
function READERS.signature(loaded, described, is_input)
  local parameters, is_converted = {}, described.size == 1
  local function read_at(index, place)
    local reader = is_input and index > 1 and read_argument or read
    local ok, type = pcall(reader, loaded, described[index], is_input == (index > 1))
    if not ok and is_refusal(type) then type.place = place end
    if not ok then error(type, 0) end
    is_converted = is_converted or type.converter ~= nil
    return type
  end
  for index = 2, #described do parameters[index - 1] = { type = read_at(index, "parameter " .. index - 1) } end
  local type = types.func(read_at(1, "its result"), parameters) --[[@as kiln.cxx.Type]]
  type.converter, type.count = is_converted and CONVERTERS.signature or nil, described.size
  type.thunk, type.stub = loaded:entry(described.first), loaded:entry(described.second)
  return type
end

READERS["function"] = function(loaded, described, is_input)
  local signature = read(loaded, described[is_input and 1 or 2], not is_input)
  local type = converted("function", ("std::function<%s>"):format(signature.name), 8, { target = signature })
  if is_input then
    signature.stub = loaded:entry(call.runtime.kiln_callback_run)
    return type
  end
  signature.id = signature.id .. " of a functor"
  type.destroy, type.metatable = described.first, core.complete({}, {})
  function type.bind(holder, address)
    local keep = setmetatable({ holder = holder }, { __index = loaded.code })
    return call.bind(nil, type.name, signature, keep, loaded:calling(described.second, address))
  end
  return type
end

---@param loaded kiln.cxx.Loaded
---@param address lightuserdata a function's description
---@return kiln.cxx.Type?
---@return string? problem
function M.read(loaded, address)
  local ok, result = pcall(read, loaded, address, true)
  if ok then return result end
  if not is_refusal(result) then error(result, 0) end
  local why = result.why and ": " .. result.why or ""
  return nil, ("no Lua value can stand for %s (%s)%s"):format(result.place, result.name, why)
end

return M
