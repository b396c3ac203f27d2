-- kiln --watch. Each run is a process of its own, so it starts clean and may crash, exit or loop for ever. It lists
-- the files that it reads in a journal, each with the state that it found it in, and the watcher compares.
local file = require "kiln.core.file"
local native = require "kiln.repl.native"
local path = require "kiln.util.path"
local system = require "kiln.core.system"
local target = require "kiln.target"

local M = {}

local JOURNAL_VARIABLE = "KILN_INTERNAL_WATCH"
local POLL_SECONDS = 0.05

---@param name string
---@return string
local function stamp(name)
  local status = file.stat(name)
  return status and ("%d %d %d"):format(status.inode, status.size, status.modified_ns) or "absent"
end

---Makes this process list the sources and the Lua files that it reads.
---@param journal_path string
---@param script string?
local function keep_journal(journal_path, script)
  local journal, noted = assert(io.open(journal_path, "ab")), {}
  local function note(name)
    name = type(name) == "string" and path.absolute(name)
    if not name or noted[name] or name:find("^/<") then return end
    if name:find(target.C_HEADER_DIR .. "/", 1, true) == 1 then return end
    noted[name] = true
    journal:write(name, "\0", stamp(name), "\0"):flush()
  end
  local function observe(owner, key, locate)
    local original = owner[key]
    owner[key] = function(name, ...)
      note(locate and locate(name) or not locate and name)
      return original(name, ...)
    end
  end
  note(script)
  observe(require "kiln.source.snapshot", "read")
  observe(_G, "loadfile")
  observe(_G, "dofile")
  observe(require "kiln.source.lua_file", "load")
  observe(package.searchers, 2, function(name) return (package.searchpath(name, package.path)) end)
  native.set_environment(JOURNAL_VARIABLE, nil)
  native.end_with_parent()
end

---@param journal_path string
---@return string? name of a file that is no longer as the run found it
local function find_change(journal_path)
  for name, before in (file.read(journal_path) or ""):gmatch("([^\0]*)\0([^\0]*)\0") do
    if stamp(name) ~= before then return name end
  end
  return nil
end

---Waits for an editor to finish writing.
---@param name string
local function await_save(name)
  repeat
    local before = stamp(name)
    system.sleep(POLL_SECONDS)
  until stamp(name) == before
end

---@param arguments string[]
local function supervise(arguments)
  local scratch <close> = require("kiln.build.task").scratch()
  local journal, child = scratch.path .. "/journal", nil
  local _ <close> = setmetatable({}, { __close = function() return child and native.stop_child(child) end })
  native.set_environment(JOURNAL_VARIABLE, journal)
  while true do
    assert(file.write(journal, ""))
    child = native.start_child(system.own_path(), table.move(arguments, 0, #arguments, 1, {}))
    local changed
    repeat
      system.sleep(POLL_SECONDS)
      if native.take_interrupt() then return end
      local status = child and native.child_status(child)
      if status then
        child = nil
        system.log(("%s; waiting for a save"):format(status == 0 and "finished" or "ended with status " .. status))
      end
      changed = find_change(journal)
    until changed
    ---@cast changed string
    child = child and native.stop_child(child)
    await_save(changed)
    system.log(("%s changed; running again"):format(path.shown(changed)))
  end
end

---In the watcher this lasts until Ctrl-C. In a run it returns nothing, and the run goes on.
---@param arguments string[]
---@param options kiln.Invocation
---@return integer? status
function M.begin(arguments, options)
  local journal = os.getenv(JOURNAL_VARIABLE)
  local script = arguments[options.first] ---@type string?
  if journal then
    local status = script and file.stat(script)
    if status and status.is_folder then script = nil end -- it is a command, with a folder of the same name beside it
    return keep_journal(journal, script)
  end
  if script == "-" or options.interactive or not (script or options.has_code) then
    system.log("--watch needs a script, a command or -e, and cannot be used with -i")
    return 1
  end
  local ok, problem = pcall(supervise, arguments)
  if ok or native.take_interrupt() then return 130 end
  system.log(tostring(problem))
  return 1
end

return M
