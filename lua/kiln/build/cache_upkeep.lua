-- The methods that change a cache: adding entries, one builder at a time, and removing them.
local file = require "kiln.core.file"
local serial = require "kiln.core.serial"
local system = require "kiln.core.system"

local KEY = ("%x"):rep(32)
local ENTRY_NAME, KEY_LOCK_NAME = "^[%w_-]+%-" .. KEY .. "%.entry$", "^" .. KEY .. "%.lock$"
local UNFINISHED_NAME = "^%.kiln%-%d+%-%x+%.tmp$"
local STALE_SECONDS = 3600
local LOCK_POLL_SECONDS = 0.005
local PRIVATE_FILE = tonumber("600", 8)

---@class kiln.Cache
local Cache = {}

---The entries, least recently used first. On the way it removes what killed writers left.
---@return { path: string, size: integer, modified_ns: integer }[]
function Cache:entries()
  local entries = {}
  for _, name in ipairs(not self.problem and file.list(self.folder) or {}) do
    local is_entry, is_lock = name:find(ENTRY_NAME), name:find(KEY_LOCK_NAME) or name:find("^slot%d+%.lock$")
    local status = (is_entry or is_lock or name:find(UNFINISHED_NAME)) and file.stat(self.folder .. "/" .. name)
    if status and status.is_regular and not (is_lock and status.size > 0) then
      status.path = self.folder .. "/" .. name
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
function Cache:trim()
  local entries = self:entries()
  local excess = -self.size_limit
  for _, entry in ipairs(entries) do excess = excess + entry.size end
  for _, entry in ipairs(entries) do
    if excess <= 0 then break end
    file.remove(entry.path)
    excess = excess - entry.size
  end
end

---@param key string
---@param value table plain data
---@return boolean? ok
---@return string? problem
function Cache:put(key, value)
  if self.problem then return nil, self.problem end
  local body = serial.encode(value)
  local ok, problem = file.write(self:path(key), self.seal(key, body) .. body, PRIVATE_FILE)
  if ok then self:trim() end
  return ok, problem
end

---Removes the owner's entries.
function Cache:clear()
  local start = ("%s/%s-"):format(self.folder, self.owner)
  for _, entry in ipairs(self:entries()) do
    if entry.path:sub(1, #start) == start then file.remove(entry.path) end
  end
end

---Waits for a lock in the cache folder. Where none can be had at all, work goes on without.
---@param names string[] any one will do
---@param task kiln.Task
---@param about string
---@return any lock to be closed
function Cache:lock(names, task, about)
  while not self.problem do
    for _, name in ipairs(names) do
      local lock = file.try_lock(("%s/%s.lock"):format(self.folder, name))
      if lock ~= false then return lock end
    end
    task:waiting_for(about)
    system.sleep(LOCK_POLL_SECONDS)
  end
  return nil
end

---The entry for a key, built by one process at a time. A value marked `unstable` is returned but not stored.
---@param key string
---@param task kiln.Task
---@param log fun(format: string, ...)
---@param build fun(): table
---@return table value
---@return "cache"|"compiled" origin
function Cache:fetch(key, task, log, build)
  local _ <close> = require("kiln.core.time_limit").pause() -- a kiln.tune candidate is not charged for compiling
  local value, reason = self:get(key)
  local _ <close> = not value and self:lock({ key }, task, "another process that is building the same code")
  value = value or self:get(key)
  if value then
    log("cache hit: %s", self:path(key))
    return value, "cache"
  end
  log("cache miss: %s", reason)
  value = build()
  local problem = value.unstable and "a file changed during the build" or select(2, self:put(key, value))
  if problem then log("not cached: %s", problem) end
  return value, "compiled"
end

return Cache
