-- What the tensor file formats share. Their errors give the cause; kiln.read and kiln.write add the path.
local core = require "kiln.core.format"

local M = {}

---@param message string a format for the other arguments
---@return any never so that it can end an `or`
function M.fail(message, ...)
  error(message:format(...), 0)
end

---Calls `action`, and puts `context` before any error that it raises.
---@param context string
---@param action function
function M.within(context, action, ...)
  local ok, result, extra = pcall(action, ...)
  if ok then return result, extra end
  error(type(result) == "string" and context .. ": " .. result or result, 0)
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
  if #shape > core.max_dims then M.fail("it has %d axes, and a tensor has at most %d", #shape, core.max_dims) end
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
function M.choose(entries, names)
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

return M
