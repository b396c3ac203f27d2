-- From a file's bytes to its text. Kiln reads UTF-8, with or without a byte-order mark, and with any line ends. Other
-- 8-bit encodings pass through unchanged. UTF-16 is refused by name.
local M = {}

local UTF8_MARK = "\239\187\191"

---The encoding that a byte-order mark announces.
---@param bytes string a file's start
---@return "UTF-8"|"UTF-16"|nil
function M.announced(bytes)
  if bytes:sub(1, #UTF8_MARK) == UTF8_MARK then return "UTF-8" end
  local pair = bytes:sub(1, 2)
  if pair == "\255\254" or pair == "\254\255" then return "UTF-16" end
  return nil
end

---For a reader that treats line ends and NULs itself, as Lua's and JSON's do.
---@param bytes string
---@return string
function M.without_mark(bytes)
  return M.announced(bytes) == "UTF-8" and bytes:sub(#UTF8_MARK + 1) or bytes
end

---@param text string
---@return string text in which only newlines end lines
function M.with_newlines(text)
  if not text:find("\r", 1, true) then return text end
  return (text:gsub("\r\n?", "\n"))
end

---Without a mark, UTF-16 shows by the NUL that is half of its first character.
---@param bytes string a file's start
---@param name string
---@return string? problem
function M.refuse_utf16(bytes, name)
  if M.announced(bytes) ~= "UTF-16" and not bytes:find("^.?\0") then return nil end
  return name .. " is saved as UTF-16; save it as UTF-8"
end

---@param bytes string
---@param name string
---@return string? text with no byte-order mark, and only newlines to end lines
---@return string? problem
function M.decode(bytes, name)
  local is_unmarked = M.announced(bytes) ~= "UTF-16"
  if is_unmarked and bytes:find("\0", 1, true) then
    return nil, name .. " holds a NUL byte, so it is UTF-16 or not text; save it as UTF-8"
  end
  local problem = M.refuse_utf16(bytes, name)
  if problem then return nil, problem end
  return M.with_newlines(M.without_mark(bytes))
end

return M
