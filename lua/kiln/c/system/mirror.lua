-- A copy of a snapshot in a scratch folder, each file under its own absolute path. Links are copied as links, since
-- they decide where ".." leads and which files `#pragma once` takes for the same.
local file = require "kiln.core.file"
local path = require "kiln.util.path"

local M = {}

---Writes a file, and makes its folder if need be.
---@param name string
---@param bytes string
function M.write_file(name, bytes)
  local ok, problem = file.make_folder(path.folder(name))
  if ok then ok, problem = file.write(name, bytes) end
  if not ok then error(problem, 0) end
end

---Copies the links on the way to `name`.
---@param mirror string
---@param name string
---@return string real the same place, with no link in its path
local function copy_links(mirror, name)
  if file.real_path(name) == name then return name end
  local real = ""
  for part in name:gmatch("/[^/]+") do
    local target = file.real_path(real .. part) or real .. part
    if target ~= real .. part then
      file.make_folder(mirror .. real)
      file.link(mirror .. target, mirror .. real .. part)
    end
    real = target == "/" and "" or target
  end
  return real
end

---@param mirror string
---@param snapshot kiln.Snapshot
function M.write(mirror, snapshot)
  local written = {}
  for _, name in ipairs(snapshot.order) do
    local real, text = copy_links(mirror, name), snapshot.files[name]
    if (written[real] or text) ~= text then error(name .. " changed while it was being read; load again", 0) end
    if not written[real] then M.write_file(mirror .. real, text) end
    written[real] = text
  end
  for _, folder in ipairs(snapshot.include_dirs) do file.make_folder(mirror .. copy_links(mirror, folder)) end
end

return M
