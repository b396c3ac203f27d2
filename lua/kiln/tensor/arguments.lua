-- Checks the arguments of the tensor functions that are written in Lua. Each check raises, naming `caller`.
local core = require "kiln.core.tensor"

local M = {}

---@param caller string
---@param message string
---@param ... any for the message's format
function M.fail(caller, message, ...)
  error(caller .. ": " .. message:format(...), 0)
end

---@param shape integer[]
---@return string
function M.shape_text(shape)
  return "[" .. table.concat(shape, ", ") .. "]"
end

---@param value any
---@return string
local function describe(value)
  if value == nil or type(value) == "number" or type(value) == "boolean" then return tostring(value) end
  return core.is_tensor(value) and "a tensor" or "a " .. type(value)
end

---@param caller string
---@param value any
---@param like kiln.Tensor? one whose device it must share
---@return kiln.Tensor
function M.tensor(caller, value, like)
  if not core.is_tensor(value) then M.fail(caller, "expected a tensor, got %s", describe(value)) end
  if not core.storage(value) then M.fail(caller, "the tensor has been freed") end
  if like and like.device ~= value.device then
    M.fail(caller, "the tensors are on different devices, %s and %s", like.device, value.device)
  end
  return value
end

---@param caller string
---@param value any
---@param what string
---@return integer
function M.integer(caller, value, what)
  local integer = type(value) == "number" and math.tointeger(value)
  if not integer then M.fail(caller, "%s must be an integer, got %s", what, describe(value)) end
  return integer --[[@as integer]]
end

---An axis, counted from 0.
---@param caller string
---@param tensor kiln.Tensor
---@param value any
---@param count integer? how many there are to choose from; by default the tensor's, or one if it has none
---@return integer
function M.axis(caller, tensor, value, count)
  local axis = M.integer(caller, value, "the axis")
  count = count or math.max(tensor.ndim, 1)
  if axis < -count or axis >= count then
    M.fail(caller, "axis %d is out of range for shape %s (axes count from 0)", axis, M.shape_text(tensor.shape))
  end
  return axis % count
end

---A new list of integers, which were given as one or as separate arguments.
---@param caller string
---@param what string
---@param ... any
---@return integer[]
function M.integers(caller, what, ...)
  local is_list = select("#", ...) == 1 and type((...)) == "table"
  local given, list = is_list and ... or { ... }, {}
  for position = 1, is_list and #given or select("#", ...) do
    list[position] = M.integer(caller, given[position], what)
  end
  return list
end

---Reads an optional axis, and then a table with one boolean option, which may come in the axis's place.
---@param caller string
---@param axis any
---@param options any
---@param key string
---@return any axis not yet checked
---@return boolean? option
function M.axis_and_option(caller, axis, options, key)
  if type(axis) == "table" and options == nil then axis, options = nil, axis end
  if options == nil then return axis, nil end
  if type(options) ~= "table" then
    M.fail(caller, "the options must be a table such as { %s = true }, got %s", key, describe(options))
  end
  if options[1] then M.fail(caller, "the axis must be an integer, got a table") end
  require("kiln.util.suggest").check_keys(caller, options, { [key] = true })
  if options[key] ~= nil and type(options[key]) ~= "boolean" then
    M.fail(caller, "%s must be a boolean, got %s", key, describe(options[key]))
  end
  return axis, options[key]
end

---The arguments of a reduction.
---@param caller string
---@param axis any
---@param options any
---@return any axis
---@return boolean? keepdim
function M.reduction(caller, axis, options)
  return M.axis_and_option(caller, axis, options, "keepdim")
end

return M
