-- Values as the REPL prints them.
local M = {}

local MAX_ITEMS, MAX_DEPTH, WIDTH = 40, 3, 100
local NATIVE, ADDRESS = { ["kiln.value"] = true, ["kiln.object"] = true }, "0x?%x+"
local format_value

---@param a any
---@param b any
---@return boolean
local function key_order(a, b)
  if type(a) ~= type(b) then return type(a) < type(b) end
  if type(a) == "number" then return a < b end
  return tostring(a) < tostring(b)
end

---@param value table
---@param depth integer
---@return string[]
local function format_items(value, depth)
  local items, keys, length = {}, {}, 0
  while rawget(value, length + 1) ~= nil do length = length + 1 end
  for index = 1, math.min(length, MAX_ITEMS) do items[index] = format_value(rawget(value, index), depth + 1) end
  for key in next, value do
    if not (math.type(key) == "integer" and key >= 1 and key <= length) then keys[#keys + 1] = key end
  end
  table.sort(keys, key_order)
  for index = 1, math.min(#keys, MAX_ITEMS - #items) do
    local key = keys[index]
    local label = type(key) == "string" and key:match("^[%a_][%w_]*$") or ("[%s]"):format(format_value(key, MAX_DEPTH))
    items[#items + 1] = ("%s = %s"):format(label, format_value(rawget(value, key), depth + 1))
  end
  if #items < length + #keys then items[#items + 1] = ("... %d more"):format(length + #keys - #items) end
  return items
end

---@param items string[]
---@param depth integer
---@return string
local function enclose(items, depth)
  local line = "{ " .. table.concat(items, ", ") .. " }"
  if not line:find("\n") and (#line <= WIDTH - 2 * depth or #line < 12 * #items) then return line end
  return "{\n  " .. table.concat(items, ",\n"):gsub("\n", "\n  ") .. ",\n}"
end

---@param text string
---@return string
local function format_string(text)
  local quoted = ("%q"):format(text:sub(1, WIDTH)):gsub("\\\n", "\\n")
  return #text > WIDTH and ("%s... (%d bytes)"):format(quoted, #text) or quoted
end

---tostring leaves out the CPU, and a shape that the values show.
---@param tensor kiln.Tensor
---@return string
local function format_tensor(tensor)
  local text = tostring(tensor)
  local ok, dtype = pcall(function() return tensor.dtype end) -- it may have been freed
  local values = ok and text:match("^(.*), " .. dtype .. "[,)]")
  if not values then return text end
  local shape, tracked = table.concat(tensor.shape, ", "), text:match(", requires_grad") or ""
  return ("%s, %s, %s, shape [%s]%s)"):format(values, dtype, tensor.device, shape, tracked)
end

---A struct, an array or a C++ object, with what it holds in place of its address. A pointer is not followed.
---@param value any
---@param depth integer
---@return string
local function format_native(value, depth)
  local text, items = tostring(value), {}
  local name = NATIVE[getmetatable(value)] and depth < MAX_DEPTH and text:match("^(.*[^*]): " .. ADDRESS .. "$")
  local is_read = name and pcall(function()
    for key, item in pairs(value) do
      if #items == MAX_ITEMS then return table.insert(items, "...") end
      items[#items + 1] = (math.type(key) and "" or key .. " = ") .. format_value(item, depth + 1)
    end
  end)
  return is_read and items[1] and ("%s %s"):format(name, enclose(items, depth)) or text
end

---@param value any
---@param depth integer 0 for a result itself
---@return string
function format_value(value, depth)
  if type(value) == "string" and depth > 0 then return format_string(value) end
  if type(value) == "function" and not debug.getmetatable(value) then return M.describe_function(value) end
  if type(value) == "userdata" and require("kiln").is_tensor(value) then return format_tensor(value) end
  if type(value) == "userdata" then return format_native(value, depth) end
  if type(value) ~= "table" or (debug.getmetatable(value) or {}).__tostring then return tostring(value) end
  local record = require("kiln.load.module").record_of(value)
  if record then -- what `wrap` made
    local names = table.concat(require("kiln.util.list").keys(value), ", ")
    return ("module %s (%s): %s"):format(record.plan.name, require("kiln").info(value).tier or "cuda", names)
  end
  if next(value) == nil then return "{}" end
  if depth >= MAX_DEPTH then return "{ ... }" end
  return enclose(format_items(value, depth), depth)
end

---@param subject function
---@return string its signature, if it is a bound function
function M.describe_function(subject)
  local is_native = debug.getinfo(subject, "S").what == "C"
  return is_native and require("kiln.repl.inspect").signature(subject) or ("function: %p"):format(subject)
end

---Makes tostring, and so print, give a bound function's signature.
function M.name_functions()
  debug.setmetatable(print, { __tostring = M.describe_function })
end

---Writes an entry's results, if it has any, and keeps the first in `_`.
---@param write fun(text: string)
---@param ... any
function M.results(write, ...)
  local texts = table.pack(...)
  if texts.n == 0 then return end
  rawset(_G, "_", (...))
  for index = 1, texts.n do texts[index] = format_value(texts[index], 0) end
  write(table.concat(texts, "\t"))
end

return M
