-- The values that timed code takes and gives: telling tensors, comparing outputs, and writing settings as text.
local M = {}

local MAX_DEPTH = 8 -- of tables that are compared
local MAX_DESCRIBED_DEPTH = 4

---@param value any
---@return boolean
function M.is_tensor(value)
  return type(value) == "userdata" and require("kiln.core.tensor").is_tensor(value)
end

---Text that is the same for equal settings. A tensor counts as its dtype, shape and device.
---Stored winners are found by it, so its spelling is fixed.
---@param value any
---@param depth integer?
---@return string
function M.describe(value, depth)
  if M.is_tensor(value) then
    return ("%s[%s] on %s"):format(value.dtype, table.concat(value.shape, ", "), value.device)
  end
  if math.type(value) then return (tostring(value):gsub("[^%w+-]+", ".")) end -- whatever the locale's point
  if type(value) == "string" or type(value) == "boolean" then return tostring(value) end
  if type(value) ~= "table" or (depth or 0) > MAX_DESCRIBED_DEPTH then return type(value) end
  local items, named = {}, {}
  for index, item in ipairs(value) do items[index] = M.describe(item, (depth or 0) + 1) end
  for key, item in pairs(value) do
    if not items[key] then named[#named + 1] = ("%s=%s"):format(key, M.describe(item, (depth or 0) + 1)) end
  end
  table.sort(named)
  return ("{%s}"):format(table.concat(table.move(named, 1, #named, #items + 1, items), ", "))
end

---A copy that shares no tensor with the original.
---@param value any
---@param copies table? those made so far, so that what was one object stays one
---@return any
function M.copy(value, copies)
  copies = copies or {}
  if copies[value] then return copies[value] end
  if M.is_tensor(value) then
    copies[value] = value:detach():clone()
    if value.requires_grad then copies[value].requires_grad = true end
  elseif type(value) == "table" and getmetatable(value) == nil then
    copies[value] = {}
    for key, item in pairs(value) do copies[value][key] = M.copy(item, copies) end
  end
  return copies[value] or value
end

---Whether an output is the reference's: tensors and floats within the tolerance, tables item by item.
---@param output any
---@param reference any
---@param tolerance { rtol: number?, atol: number?, equal_nan: boolean }
---@param depth integer?
---@return boolean
function M.agree(output, reference, tolerance, depth)
  depth = depth or 0
  if depth > MAX_DEPTH then return false end
  if rawequal(output, reference) then return true end
  if M.is_tensor(reference) then
    if not M.is_tensor(output) or table.concat(output.shape, " ") ~= table.concat(reference.shape, " ") then
      return false
    end
    local is_exact = not (reference.dtype:find("float") or reference.dtype:find("complex"))
    return require("kiln").allclose(output, reference, is_exact and { rtol = 0, atol = 0 } or tolerance)
  elseif type(reference) == "table" and type(output) == "table" then
    for key, item in pairs(reference) do
      if not M.agree(output[key], item, tolerance, depth + 1) then return false end
    end
    return #output == #reference
  elseif math.type(reference) and math.type(output) == "float" then
    return require("kiln").allclose(output, reference, tolerance)
  end
  return output == reference
end

return M
