-- Reads and writes tar archives, in memory. What it writes records no time and no owner.
local M = {}

local BLOCK = 512

---@alias kiln.ship.Member { name: string, bytes: string }

---@param header string
---@return integer
local function checksum_of(header)
  local sum = 8 * (" "):byte() -- the checksum's own field counts as spaces
  for _, byte in ipairs({ (header:sub(1, 148) .. header:sub(157)):byte(1, -1) }) do sum = sum + byte end
  return sum
end

---@param members kiln.ship.Member[] with names of under 100 bytes
---@return string
function M.write(members)
  local blocks = {}
  for index, member in ipairs(members) do
    local function header(checksum)
      return string.pack("c100c8c8c8c12c12c8c101c8c247", member.name, "0000644", "0000000", "0000000",
        ("%011o"):format(#member.bytes), "00000000000", checksum, "0", "ustar\00000", "")
    end
    blocks[index] = header(("%06o\0 "):format(checksum_of(header("")))) .. member.bytes
      .. ("\0"):rep(-#member.bytes % BLOCK)
  end
  return table.concat(blocks) .. ("\0"):rep(2 * BLOCK)
end

---@param bytes string
---@return boolean
function M.is_tar(bytes)
  return bytes:sub(258, 262) == "ustar"
end

---@param field string
---@return integer?
local function octal(field)
  local digits = field:match("^ *([0-7]+)")
  return digits and tonumber(digits, 8)
end

---@param header string
---@return string
local function member_name(header)
  local name = header:sub(1, 100):match("^[^\0]*")
  local folder = header:sub(258, 263) == "ustar\0" and header:sub(346, 500):match("^[^\0]*") or ""
  return folder == "" and name or folder .. "/" .. name
end

---The regular files of a tar archive. Nothing is ever written under these names.
---@param bytes string
---@return kiln.ship.Member[]?
---@return string? problem
function M.read(bytes)
  local members, at, long_name = {}, 1, nil
  while true do
    local header = bytes:sub(at, at + BLOCK - 1)
    if #header < BLOCK then return nil, "it is cut short" end
    if not header:find("[^\0]") then return members end
    local size, kind = octal(header:sub(125, 136)), header:sub(157, 157)
    if not size or octal(header:sub(149, 156)) ~= checksum_of(header) then return nil, "the archive is damaged" end
    local name, contents = long_name or member_name(header), bytes:sub(at + BLOCK, at + BLOCK + size - 1)
    if #contents < size then return nil, "it is cut short" end
    at = at + BLOCK + size + -size % BLOCK
    long_name = nil
    if kind == "L" then long_name = contents:match("^[^\0]*") end -- GNU's way to name the next member
    if kind == "x" then long_name = contents:match("%d path=([^\n]*)") end -- POSIX's way
    if not kind:find("[Lxg]") then
      if name:sub(1, 1) == "/" or ("/" .. name .. "/"):find("/../", 1, true) then
        return nil, ("the name '%s' leaves the archive's folder"):format(name)
      elseif kind == "0" or kind == "\0" then
        members[#members + 1] = { name = name, bytes = contents }
      elseif kind ~= "5" then
        return nil, ("'%s' is a link or a device, which could lead outside the archive's folder"):format(name)
      end
    end
  end
end

return M
