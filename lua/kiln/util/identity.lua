-- Telling whether a Lua value is still the one that it was.
local M = {}

---Whether two values give the same results: unlike for `==`, 1 is not 1.0, nor 0.0 the same as -0.0, and NaN is NaN.
---@param a any
---@param b any
---@return boolean
function M.is_same(a, b)
  local kind = math.type(a)
  if kind ~= math.type(b) then return false end
  if kind == "float" then return string.pack("n", a) == string.pack("n", b) end
  return rawequal(a, b)
end

---@param before table
---@param now table
---@return table<any, true>? keys whose values differ, if any do
function M.changed_keys(before, now)
  local keys
  for key, item in next, before do
    if not M.is_same(item, rawget(now, key)) then
      keys = keys or {}
      keys[key] = true
    end
  end
  for key in next, now do
    if before[key] == nil then
      keys = keys or {}
      keys[key] = true
    end
  end
  return keys
end

local numbers, count = setmetatable({}, { __mode = "k" }), 0

---A number that no other value gets. An address would not do, since a later value may be given the same.
---@param value any
---@return integer 0 for nil
function M.number_of(value)
  if value == nil then return 0 end
  if not numbers[value] then numbers[value], count = count + 1, count + 1 end
  return numbers[value]
end

return M
