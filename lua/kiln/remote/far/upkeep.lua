-- All the folders of sources that a cache holds for remote connections: their size, and their removal. Any file may go
-- while no connection has locked its folder, since the next one sends it again.
local file = require "kiln.core.file"

local M = {}

---@alias kiln.remote.StoredFile { path: string, size: integer, modified_ns: integer }

---@param folder string with no link in its path
---@param files kiln.remote.StoredFile[]
---@param folders string[] each after those inside it
local function walk(folder, files, folders)
  for _, name in ipairs(file.list(folder) or {}) do
    local place = folder .. "/" .. name
    local status = file.real_path(place) == place and file.stat(place) -- what a link leads to is not Kiln's
    if status and status.is_folder then
      walk(place, files, folders)
      table.insert(folders, place)
    elseif status then
      status.path = place
      table.insert(files, status)
    end
  end
end

---@class kiln.remote.Tree
---@field path string
---@field size integer
---@field modified_ns integer when a file was last sent
---@field files kiln.remote.StoredFile[]
---@field folders string[]

---@param cache_folder string
---@return kiln.remote.Tree[] those that hold a file, the one that was sent to least recently first
function M.list(cache_folder)
  local trees, parent = {}, (file.real_path(cache_folder) or cache_folder) .. "/remote"
  for _, name in ipairs(file.list(parent) or {}) do
    local tree = { path = parent .. "/" .. name, size = 0, modified_ns = 0, files = {}, folders = {} }
    if name:find("^%d+$") then walk(tree.path .. "/files", tree.files, tree.folders) end
    for _, stored in ipairs(tree.files) do
      tree.size, tree.modified_ns = tree.size + stored.size, math.max(tree.modified_ns, stored.modified_ns)
    end
    if tree.files[1] then table.insert(trees, tree) end
  end
  table.sort(trees, function(a, b) return a.modified_ns < b.modified_ns end)
  return trees
end

---Removes a tree's oldest files, unless a connection is using it.
---@param tree kiln.remote.Tree
---@param bytes number how many must go
---@return integer? bytes that have gone; nil if it is in use
function M.shrink(tree, bytes)
  local lock <close>, removed = file.try_lock(tree.path .. "/lock"), 0
  if not lock then return nil end
  table.sort(tree.files, function(a, b) return a.modified_ns < b.modified_ns end)
  for _, stored in ipairs(tree.files) do
    if removed < bytes and file.remove(stored.path) then removed = removed + stored.size end
  end
  for _, folder in ipairs(tree.folders) do
    if not (file.list(folder) or {})[1] then file.remove(folder) end
  end
  return removed
end

---@param cache kiln.Cache
function M.trim(cache)
  local trees, excess = M.list(assert(cache.folder)), -cache.size_limit
  for _, tree in ipairs(trees) do excess = excess + tree.size end
  for _, tree in ipairs(trees) do
    if excess > 0 then excess = excess - (M.shrink(tree, excess) or 0) end
  end
end

return M
