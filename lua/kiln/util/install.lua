-- Finds Kiln's own files, relative to the library or command that is running, so that a tree can be moved.
local file = require "kiln.core.file"
local system = require "kiln.core.system"

local M = {}

-- Beside the binary in a build tree; above bin/, lib/ or lib/ARCH/ in an install.
local PREFIXES = { "/", "/../", "/../../", "/../lib/kiln/", "/kiln/" }

---@param relative string such as "share/kiln/ops"
---@return string? path
function M.find(relative)
  local folder = (system.own_path() or ""):match("^(.*)/")
  for _, prefix in ipairs(folder and PREFIXES or {}) do
    local path = file.real_path(folder .. prefix .. relative)
    if path then return path end
  end
  return nil
end

return M
