-- Which captured variables a Lua function assigns to, read from its Lua 5.4 binary chunk.
local M = {}

local HEADER_SIZE, SETUPVAL = 32, 10
local NUMBER_TAGS, STRING_TAGS = { [3] = true, [19] = true }, { [4] = true, [20] = true }

---@param subject function with the functions inside it
---@return table<string, true> names
function M.names(subject)
  local chunk, position, found = string.dump(subject), HEADER_SIZE + 1, {}
  local function bytes(count)
    position = position + count
    return chunk:sub(position - count, position - 1)
  end
  local function size()
    local value = 0
    repeat
      local byte = bytes(1):byte()
      value = value << 7 | byte & 127
    until byte > 127
    return value
  end
  local function text() return bytes(math.max(size() - 1, 0)) end
  local function prototype()
    local _, written = { text(), size(), size(), bytes(3) }, {}
    for _ = 1, size() do
      local instruction = string.unpack("I4", bytes(4))
      if instruction & 127 == SETUPVAL then written[(instruction >> 16 & 255) + 1] = true end
    end
    for _ = 1, size() do -- constants
      local tag = bytes(1):byte()
      if NUMBER_TAGS[tag] then bytes(8) elseif STRING_TAGS[tag] then text() end
    end
    bytes(3 * size()) -- where the upvalues come from
    for _ = 1, size() do prototype() end
    bytes(size()) -- lines
    for _ = 1, 2 * size() do size() end
    for _ = 1, size() do _ = { text(), size(), size() } end -- locals
    for index = 1, size() do
      local name = text()
      found[name] = found[name] or written[index]
    end
  end
  prototype()
  return found
end

return M
