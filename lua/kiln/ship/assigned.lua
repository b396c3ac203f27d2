-- Which captured variables a Lua function assigns to, and which captured tables it may change, read from its
-- Lua 5.4 binary chunk.
local M = {}

local HEADER_SIZE, GETUPVAL, SETUPVAL, SETTABUP = 32, 9, 10, 15
local READERS = { [12] = true, [13] = true, [52] = true } -- GETTABLE, GETI and LEN
local NUMBER_TAGS, STRING_TAGS = { [3] = true, [19] = true }, { [4] = true, [20] = true }

---@param subject function with the functions inside it
---@return table<string, true> assigned
---@return table<string, true> touched those that are used in any way but to read an element or the length
function M.names(subject)
  local chunk, position, found, touched = string.dump(subject), HEADER_SIZE + 1, {}, {}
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
    local _, written, used = { text(), size(), size(), bytes(3) }, {}, {}
    for _ = 1, size() do
      local instruction = string.unpack("I4", bytes(4))
      local operation, a, b = instruction & 127, instruction >> 7 & 255, instruction >> 16 & 255
      if operation == SETUPVAL then written[b + 1] = true end
      if operation == SETTABUP then used[a + 1] = true end
      if operation == GETUPVAL then -- never the last instruction, which is a return
        local following = string.unpack("I4", chunk, position)
        used[b + 1] = used[b + 1] or not (READERS[following & 127] and following >> 16 & 255 == a) or nil
      end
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
      found[name], touched[name] = found[name] or written[index], touched[name] or used[index]
    end
  end
  prototype()
  return found, touched
end

return M
