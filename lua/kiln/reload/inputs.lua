-- The files that a module was built from, and whether they still hold the same bytes. A reload is decided by content
-- alone: saving a file unchanged, or undoing a broken edit, resets nothing.
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local path = require "kiln.util.path"
local plans = require "kiln.load.plan"
local snapshots = require "kiln.source.snapshot"
local system = require "kiln.core.system"
local target = require "kiln.target"

local M = {}

---Each maps a place to the hash of what is there, or to ABSENT.
---@class kiln.Inputs
---@field texts table<string, string> sources and headers, and places where a header could appear
---@field blobs table<string, string> objects, and headers that only a compiler found
---@field sources table<kiln.Plan, string> for a plan with globs: the sources that its patterns match

local ABSENT = "absent"

---@param name string
---@return boolean
function M.is_source(name)
  return plans.LANGUAGES[path.extension(name)] ~= nil
end

---@param text string?
---@return string
local function hash(text)
  return text and system.hash(text) or ABSENT
end

local readers = {}

function readers.texts(name)
  local _, text_or_problem = pcall(snapshots.read, name)
  return hash(text_or_problem)
end

function readers.blobs(name)
  return hash((file.read(name)))
end

function readers.sources(plan)
  local found = {}
  for _, pattern in ipairs(plan.sources) do
    for _, name in ipairs(pattern:find("*", 1, true) and path.glob(pattern) or { pattern }) do
      found[name] = M.is_source(name) or nil
    end
  end
  return hash(table.concat(list.keys(found), "\0"))
end

---@return kiln.Inputs
function M.new()
  return { texts = {}, blobs = {}, sources = {} }
end

---@param inputs kiln.Inputs
---@param snapshot kiln.Snapshot
local function add_snapshot(inputs, snapshot)
  for _, name in ipairs(list.append({}, snapshot.order, snapshot.missing)) do
    local is_made_up = name:find("^/<kiln>/") or name:find("/<%w+>%.%l+$")
    if not is_made_up then inputs.texts[name] = inputs.texts[name] or hash(snapshot.files[name]) end
  end
end

---Adds the files that a plan names, as they are now.
---@param inputs kiln.Inputs
---@param plan kiln.Plan
---@param record kiln.Record? an earlier build, which knows the folders that flags add
function M.add_plan(inputs, plan, record)
  local folders = list.append({}, plan.include_dirs)
  for _, part in ipairs(record and record.parts or {}) do
    local snapshot = part:inputs()[1]
    list.append(folders, snapshot and snapshot.include_dirs or {})
  end
  for _, source in ipairs(plan.all_sources) do
    local ok, snapshot = pcall(snapshots.take, { source }, folders)
    if ok then add_snapshot(inputs, snapshot) end
    if not source.text then inputs.texts[source.path] = inputs.texts[source.path] or readers.texts(source.path) end
  end
end

---@param inputs kiln.Inputs
---@param part kiln.Part
local function add_part(inputs, part)
  local read, found, linked = part:inputs()
  for _, snapshot in ipairs(read) do add_snapshot(inputs, snapshot) end
  for _, object in ipairs(linked) do inputs.blobs[object.path] = object.hash end
  for _, dependency in ipairs(found) do
    if not target.is_installed(dependency.path) then inputs.blobs[dependency.path] = dependency.hash end
  end
end

---What the record's running code was built from.
---@param record kiln.Record
---@return kiln.Inputs
function M.of(record)
  local inputs = M.new()
  if not record.plan.builder then return inputs end
  for _, part in ipairs(record.parts) do add_part(inputs, part) end
  if table.concat(record.plan.sources):find("*", 1, true) then
    local found = {}
    for _, source in ipairs(record.plan.all_sources) do
      found[source.path] = not source.text or nil
    end
    inputs.sources[record.plan] = hash(table.concat(list.keys(found), "\0"))
  end
  return inputs
end

---The same files as they are now.
---@param inputs kiln.Inputs
---@return kiln.Inputs
---@return boolean has_changed
function M.reread(inputs)
  local now, has_changed = M.new(), false
  for kind, read in pairs(readers) do
    for name, before in pairs(inputs[kind]) do
      now[kind][name] = read(name)
      has_changed = has_changed or now[kind][name] ~= before
    end
  end
  return now, has_changed
end

---Whether a source or header that had text is now an empty file.
---@param inputs kiln.Inputs
---@return boolean
function M.is_any_emptied(inputs)
  for name, before in pairs(inputs.texts) do
    local status = before ~= ABSENT and file.stat(name)
    if status and status.size == 0 and before ~= readers.texts(name) then return true end
  end
  return false
end

---Adds what `inputs` does not have yet.
---@param inputs kiln.Inputs
---@param more kiln.Inputs
function M.merge(inputs, more)
  for kind in pairs(readers) do
    for name, digest in pairs(more[kind]) do inputs[kind][name] = inputs[kind][name] or digest end
  end
end

return M
