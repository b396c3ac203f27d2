-- The files that a session has loaded, and loading them again once they have been saved.
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local path = require "kiln.util.path"
local protect = require "kiln.repl.protect"

local M = {}

---@type { path: string, bytes: string?, record: kiln.Record? }[]
local loaded = {}

---@param name string
---@return any ...
local function run_lua(name)
  local chunk, problem = require("kiln.source.lua_file").load(path.shown(name))
  return (chunk or error(problem, 0))()
end

---@param name string
---@return table
local function entry_for(name)
  for _, entry in ipairs(loaded) do
    if entry.path == name then return entry end
  end
  loaded[#loaded + 1] = { path = name }
  return loaded[#loaded]
end

---@param name string as typed
---@return string
function M.locate(name)
  return path.absolute(path.expand_home(name))
end

---Runs a Lua file, or loads a source file and makes its names globals. Even after a failure the file is followed.
---@param name string
---@param notes string[] gains a line for earlier code that no longer compiles
---@return any ... the Lua file's results, or the module
function M.load(name, notes)
  name = M.locate(name)
  local bytes, problem = file.read(name)
  if not bytes then error(problem, 0) end
  local entry = entry_for(name)
  entry.bytes = bytes
  if not path.extension(name):find("^c[ucpx]*$") then return run_lua(name) end
  if entry.record then
    local reloaded, diagnostics = require("kiln").reload(entry.record.exposed)
    if reloaded == nil then error(diagnostics, 0) end
    if not reloaded then return entry.record.exposed end
  else
    local spec = { sources = { name }, root = path.folder(name), with_cuda = path.extension(name) == "cu" }
    entry.record = require("kiln.load.module").record_of(require("kiln").load(spec))
  end
  list.append(notes, require("kiln.repl.natives").adopt(name, entry.record))
  return entry.record.exposed
end

---A file that the session has written itself holds nothing new to run.
---@param name string
function M.note_saved(name)
  for _, entry in ipairs(loaded) do
    if file.real_path(entry.path) == file.real_path(name) then entry.bytes = file.read(name) end
  end
end

---@param entry table
---@param notes string[]
---@return boolean reloaded
local function refresh(entry, notes)
  if not entry.record then
    local bytes = file.read(entry.path)
    if not bytes or bytes == entry.bytes then return false end
    M.load(entry.path, notes)
    return true
  end
  local reloaded, diagnostics = require("kiln").reload(entry.record.exposed)
  if reloaded == nil then error(diagnostics, 0) end
  if reloaded then list.append(notes, require("kiln.repl.natives").adopt(entry.path, entry.record)) end
  return reloaded
end

---Loads again each file that has changed, or whose headers have.
---@param report fun(name: string, problem: string?)
---@param notes string[]
function M.refresh(report, notes)
  for _, entry in ipairs(loaded) do
    local ok, result = protect.call(refresh, entry, notes)
    if not ok or result then report(entry.path, not ok and result or nil) end
  end
end

return M
