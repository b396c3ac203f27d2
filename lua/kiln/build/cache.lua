-- The cache of compiled code: one file for each key, published by rename and verified when read. Whatever goes
-- wrong here costs speed only.
--
-- An entry is MAGIC, the hash of the key and the rest, then a kiln.core.serial table. The table's `dependencies`,
-- if any, are files outside the key that must still hold the same bytes.
local file = require "kiln.core.file"
local path = require "kiln.util.path"
local serial = require "kiln.core.serial"
local system = require "kiln.core.system"
local target = require "kiln.target"

local M = {}

local MAGIC, HASH_SIZE = "kiln cache 1\n", 32
local DEFAULT_SIZE_LIMIT = 1024 << 20
local SETTLED_SECONDS = 2
local PRIVATE_FOLDER = tonumber("700", 8)
local LOCK_POLL_SECONDS = 0.005
local PRIVATE_FILE = tonumber("600", 8)

---@class kiln.Cache
---@field folder string?
---@field owner string starts the names of one builder's entries
---@field problem string? why it cannot be used
---@field size_limit number bytes
local Cache = {}
Cache.__index = Cache

---@return string? folder nil when there is no home folder to put it in
function M.default_folder()
  local folder = system.cache_dir
    or path.place("KILN_CACHE_DIR")
    or path.setting(target.CACHE_VARIABLE, "/kiln")
    or path.setting(target.HOME_VARIABLE, target.CACHE_IN_HOME .. "/kiln")
  return folder and path.absolute(folder)
end

---A name for a builder's entries that is safe in a file name, and that edits to its sources leave alone.
---@param name string
---@param root string
---@return string
function M.owner_of(name, root)
  return ("%s-%s"):format(name:gsub("[^A-Za-z0-9_]", "_"):sub(1, 40), system.hash(name .. "\0" .. root):sub(1, 8))
end

---KILN_CACHE_MB, in bytes. It counts megabytes, unless it has a unit such as G, GB or GiB.
---@return number
local function size_limit()
  local text = path.setting("KILN_CACHE_MB")
  if not text then return DEFAULT_SIZE_LIMIT end
  local digits, unit = text:upper():match("^(.-)([KMGT])I?B?%s*$")
  local count = tonumber(digits or text)
  if not count or count < 0 then
    error(("KILN_CACHE_MB must be a number of megabytes, or a size such as 500M or 2G, not '%s'"):format(text), 0)
  end
  return count * 1024 ^ ("KMGT"):find(unit or "M")
end

---Makes the folder if need be.
---@param folder string?
---@param owner string? from `owner_of`
---@return kiln.Cache
function M.open(folder, owner)
  local status, problem = folder and file.stat(folder), nil
  if not folder then
    problem = "there is no cache folder; set KILN_CACHE_DIR"
  elseif not (status and status.is_folder) then
    problem = select(2, file.make_folder(folder, PRIVATE_FOLDER))
  elseif not status.is_private then
    problem = ("%s is not trusted, because another user can write to it"):format(folder)
  end
  local cache = { folder = folder, owner = owner or "shared", problem = problem, size_limit = size_limit() }
  return setmetatable(cache, Cache)
end

---A key for everything that decides a build's result. Kiln's own code is always part of it.
---@param parts (string|string[])[]
---@return string
function M.key(parts)
  local texts = { system.build_id }
  for index, part in ipairs(parts) do
    local text = type(part) == "table" and table.concat(part, "\0") or part
    texts[index + 1] = #text .. ":" .. text
  end
  return system.hash(table.concat(texts))
end

---A file that a build read, and that its key does not cover.
---@alias kiln.Dependency { path: string, hash: string, stamp: string?, changed_ns: integer? }

---Describes a file as it is now, for an entry's `dependencies`. The inode's change time, which no program can
---set, saves reading the file again; it is trusted only once it lies safely in the past.
---@param name string
---@return kiln.Dependency?
function M.dependency(name)
  local bytes, status = file.read(name), file.stat(name)
  if not (bytes and status) then return nil end
  local settled = os.time() - status.changed_ns // 1000000000 > SETTLED_SECONDS
  return { path = name, hash = system.hash(bytes), stamp = settled and status.stamp, changed_ns = status.changed_ns }
end

---@param dependencies kiln.Dependency[]?
---@return string? path of the first that no longer holds the same bytes
function M.changed(dependencies)
  for _, dependency in ipairs(dependencies or {}) do
    if not dependency.stamp or file.stamp(dependency.path) ~= dependency.stamp then
      local bytes = file.read(dependency.path)
      if not bytes or system.hash(bytes) ~= dependency.hash then return dependency.path end
    end
  end
  return nil
end

---@param key string
---@return string
function Cache:path(key)
  return ("%s/%s-%s.entry"):format(self.folder, self.owner, key)
end

---What goes before an entry's body.
---@param key string
---@param body string
---@return string
local function seal(key, body)
  return MAGIC .. system.hash(key .. system.hash(body))
end

---@param key string
---@return table? value
---@return string? reason for the miss
function Cache:get(key)
  if self.problem then return nil, self.problem end
  local name = self:path(key)
  local status = file.stat(name)
  if not status then return nil, "no entry for these sources, flags, compiler and processor" end
  if not status.is_private then return nil, "another user can write to the entry" end
  local bytes = file.read(name) or ""
  local body = bytes:sub(#MAGIC + HASH_SIZE + 1)
  if bytes:sub(1, #MAGIC + HASH_SIZE) ~= seal(key, body) then return nil, "the entry is damaged" end
  local value = serial.decode(body)
  local changed = M.changed(value.dependencies)
  if changed then return nil, changed .. " has changed" end
  file.touch(name)
  return value
end

---@param key string
---@param value table plain data
---@param leaves_trimming boolean? to a later entry
---@return boolean? ok
---@return string? problem
function Cache:put(key, value, leaves_trimming)
  if self.problem then return nil, self.problem end
  local body = serial.encode(value)
  local ok, problem = file.write(self:path(key), seal(key, body) .. body, PRIVATE_FILE)
  if ok and not leaves_trimming then require("kiln.build.cache_upkeep").trim(self) end
  return ok, problem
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
  local _ <close> = not value and self:lock({ key }, task, "the build that is already under way")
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

return M
