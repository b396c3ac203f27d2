-- Lists the cache's folder, and removes from it what is old, abandoned or no longer wanted.
local file = require "kiln.core.file"

local M = {}

local KEY = ("%x"):rep(32)
local ENTRY_NAME, KEY_LOCK_NAME = "^[%w_-]+%-" .. KEY .. "%.entry$", "^" .. KEY .. "%.lock$"
local UNFINISHED_NAME = "^%.kiln%-%d+%-%x+%.tmp$"
local STALE_SECONDS = 3600

---The entries, least recently used first. On the way it removes what killed writers left.
---@param cache kiln.Cache
---@return { path: string, size: integer, modified_ns: integer }[]
function M.entries(cache)
  local entries = {}
  for _, name in ipairs(not cache.problem and file.list(cache.folder) or {}) do
    local is_entry, is_lock = name:find(ENTRY_NAME), name:find(KEY_LOCK_NAME) or name:find("^slot%d+%.lock$")
    local status = (is_entry or is_lock or name:find(UNFINISHED_NAME)) and file.stat(cache.folder .. "/" .. name)
    if status and status.is_regular and not (is_lock and status.size > 0) then
      status.path = cache.folder .. "/" .. name
      local is_stale = os.time() - status.modified_ns // 1000000000 > STALE_SECONDS
      if is_entry then
        entries[#entries + 1] = status
      elseif is_stale and is_lock then
        local _ <close> = file.try_lock(status.path) -- releasing it removes it
      elseif is_stale then
        file.remove(status.path)
      end
    end
  end
  table.sort(entries, function(a, b) return a.modified_ns < b.modified_ns end)
  return entries
end

---Removing an entry cannot break a running process, which holds its own copy of the code.
---@param cache kiln.Cache
function M.trim(cache)
  local entries = M.entries(cache)
  local excess = -cache.size_limit
  for _, entry in ipairs(entries) do excess = excess + entry.size end
  for _, entry in ipairs(entries) do
    if excess <= 0 then break end
    file.remove(entry.path)
    excess = excess - entry.size
  end
end

---Removes the owner's entries.
---@param cache kiln.Cache
function M.clear(cache)
  local start = ("%s/%s-"):format(cache.folder, cache.owner)
  for _, entry in ipairs(M.entries(cache)) do
    if entry.path:sub(1, #start) == start then file.remove(entry.path) end
  end
end

return M
