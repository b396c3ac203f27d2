-- Builds the second tier away from the script: on a worker thread, or in a process that outlives the command.
local file = require "kiln.core.file"
local requests = require "kiln.c.request"
local serial = require "kiln.core.serial"
local system = require "kiln.core.system"
local tasks = require "kiln.build.task"

local M = {}

---@class kiln.Request
---@field blocks_load boolean? the script cannot go on without it, so a busy machine must not starve it

local function ignore() end

---Runs on a worker: builds the second tier. Only a few run at once across all the processes that share a cache.
---@param bytes string a kiln.Request
---@return string artifact
function M.run_job(bytes)
  local request, slots = serial.decode(bytes), {}
  if not request.blocks_load then system.lower_priority() end
  for slot = 1, math.max(1, system.threads // 2) do slots[slot] = "slot" .. slot end
  local cache = requests.cache(request)
  local task = tasks.start(request.name)
  local must_queue = not request.is_urgent and not cache:get(request.key)
  local _ <close> = must_queue and cache:lock(slots, task, "other background builds")
  return serial.encode((require("kiln.c.system").fetch(request, ignore)))
end

---The whole life of the process that finishes the builds of a command that has exited.
---@param folder string holds one request in each file
---@return integer status
function M.run_handed_over(folder)
  local pending, names = {}, file.list(folder) or {}
  table.sort(names)
  for _, name in ipairs(names) do
    if name:find("^%d+%-kiln%.") then pending[#pending + 1] = file.read(folder .. "/" .. name) end
  end
  if not pending[1] then return 1 end
  file.remove(folder)
  local deadline = system.now() + tasks.TIME_LIMIT
  for _, bytes in ipairs(pending) do
    if system.now() < deadline and file.stat(serial.decode(bytes).cache_folder) then pcall(M.run_job, bytes) end
  end
  return 0
end

return M
