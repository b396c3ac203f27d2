-- What the tensor file formats share. Their errors give the cause; kiln.read and kiln.write add the path.
local core = require "kiln.core.format"

local M = {}

---@param message string a format for the other arguments
---@return any never so that it can end an `or`
function M.fail(message, ...)
  error(message:format(...), 0)
end

local Declined = {} -- the metatable of what `decline` raises

---Like `fail`, for an array that is sound but that Kiln has no value for. The file's other arrays can still be read.
---@param message string a format for the other arguments
---@return any never
function M.decline(message, ...)
  error(setmetatable({ reason = message:format(...) }, Declined))
end

---Calls `action`, and puts `context` before any error that it raises.
---@param context string
---@param action function
function M.within(context, action, ...)
  local ok, result, extra = pcall(action, ...)
  if ok then return result, extra end
  if getmetatable(result) == Declined then result = result.reason end
  error(type(result) == "string" and context .. ": " .. result or result, 0)
end

---Calls `read`, which may decline.
---@param read function
---@return any value nil if it declined
---@return string? reason
function M.attempt(read, ...)
  local ok, result = pcall(read, ...)
  if ok then return result end
  if getmetatable(result) ~= Declined then error(result, 0) end
  return nil, result.reason
end

---@param dtype string
---@param shape integer[]
---@return string text such as "float32[3, 4]"
function M.describe(dtype, shape)
  return ("%s[%s]"):format(dtype, table.concat(shape, ", "))
end

---The bytes of an array. Raises for a shape that no tensor can have.
---@param dtype string
---@param shape integer[] none negative
---@return integer
function M.byte_count(dtype, shape)
  if #shape > core.max_dims then M.decline("it has %d axes, and a tensor has at most %d", #shape, core.max_dims) end
  local bytes, empty = core.element_sizes[dtype], false
  for _, extent in ipairs(shape) do
    if extent > math.maxinteger // bytes then
      M.fail("its header describes %s, whose size overflows", M.describe(dtype, shape))
    end
    bytes, empty = bytes * math.max(extent, 1), empty or extent == 0
  end
  return empty and 0 or bytes
end

---Appends a tensor's elements in row-major order, copying them only if they are not so in the CPU's memory.
---@param writer any
---@param tensor kiln.Tensor
function M.append_elements(writer, tensor)
  writer:append(tensor:detach():to("cpu"):contiguous())
end

---The entries that `names` asks for, or all when it is nil, still in the file's order.
---@generic T
---@param entries T[] each with a `name`
---@param names string[]?
---@return T[]
local function choose(entries, names)
  if not names then return entries end
  local wanted, present, chosen = {}, {}, {}
  for _, name in ipairs(names) do wanted[name] = true end
  for _, entry in ipairs(entries) do
    present[entry.name] = true
    if wanted[entry.name] then chosen[#chosen + 1] = entry end
  end
  for _, name in ipairs(names) do
    if not present[name] then
      M.fail("it has no tensor '%s'%s", name, require("kiln.util.suggest").hint(name, present))
    end
  end
  return chosen
end

local UNREADABLE = "unreadable array"
local USES = { "__index", "__newindex", "__len", "__pairs", "__call", "__add", "__sub", "__mul", "__div", "__unm" }

---Takes the place of an array that was declined, so that it cannot be missed: any use of it raises the reason.
---@param reason string
---@return table
local function unreadable(reason)
  local methods = { __name = UNREADABLE, __tostring = function() return "unreadable " .. reason end }
  for _, use in ipairs(USES) do
    methods[use] = function() error("kiln.read could not read " .. reason, 2) end
  end
  return setmetatable({}, methods)
end

---@param value any
---@return boolean
function M.is_unreadable(value)
  local methods = debug.getmetatable(value)
  return methods ~= nil and methods.__name == UNREADABLE
end

---Reads a file of several arrays. One that is declined raises only if `names` asks for it, or if all the others were
---declined too.
---@generic T
---@param entries T[] each with a `name`
---@param names string[]? those to read
---@param noun string what the format calls an entry
---@param read fun(entry: T): any, string? gives the value, or nil and the reason for declining
---@return table<string, any>
function M.read_entries(entries, names, noun, read)
  local values, first_reason, has_value = {}, nil, false
  for _, entry in ipairs(choose(entries, names)) do
    local subject = ("%s '%s'"):format(noun, entry.name)
    local value, reason = M.within(subject, read, entry)
    if value then
      values[entry.name], has_value = value, true
    else
      reason = subject .. ": " .. reason
      values[entry.name], first_reason = unreadable(reason), first_reason or reason
    end
  end
  if first_reason and (names or not has_value) then M.fail("%s", first_reason) end
  return values
end

return M
