-- kiln cache: what the cache holds. It touches only entries and remote sources, whatever else the folder has.
local caches = require "kiln.build.cache"
local commands = require "kiln.cli.command"
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local suggest = require "kiln.util.suggest"
local upkeep = require "kiln.remote.far.upkeep"

local M = { options = {} }

local REMOTE = "remote/"

M.help = [[
usage: kiln cache [list | size | clear | dir] [NAME...]

  list   each op's entries, their size and their last use; the default
  size   the total
  clear  remove entries; running programs are not disturbed
  dir    the folder: $KILN_CACHE_DIR, else $XDG_CACHE_HOME/kiln, else ~/.cache/kiln

Names limit list, size and clear to those ops. The name remote/ means the sources
that other machines have sent to this one.
]]

---@param folder string?
---@param names string[] none for all
---@return table[] entries each with its op's `name`, least recently used first
function M.entries(folder, names)
  if not (folder and file.stat(folder)) then return {} end
  local cache, wanted, found = caches.open(folder), {}, {}
  if cache.problem then error(cache.problem, 0) end
  for _, name in ipairs(names) do wanted[caches.owner_of(name, ""):match("^[^-]*")] = true end
  for _, entry in ipairs(require("kiln.build.cache_upkeep").entries(cache) --[[@as table[] ]]) do
    entry.name = entry.path:match("([^/-]*)[^/]*$")
    if not names[1] or wanted[entry.name] then found[#found + 1] = entry end
  end
  for _, tree in ipairs((not names[1] or list.set(table.concat(names, " "))[REMOTE]) and upkeep.list(folder) or {}) do
    found[#found + 1] = { name = REMOTE, size = tree.size, modified_ns = tree.modified_ns, tree = tree }
  end
  return found
end

---@param entries table[]
---@return string
function M.total(entries)
  local bytes = 0
  for _, entry in ipairs(entries) do bytes = bytes + entry.size end
  return ("%d %s, %s"):format(#entries, #entries == 1 and "entry" or "entries", commands.size(bytes))
end

local actions = {}

function actions.list(entries, folder)
  local by_name = {}
  for _, entry in ipairs(entries) do by_name[entry.name] = list.append(by_name[entry.name] or {}, { entry }) end
  for _, name in ipairs(list.keys(by_name)) do
    local own = by_name[name]
    local used = os.date("%Y-%m-%d %H:%M", own[#own].modified_ns // 1000000000)
    print(("%-24s %-24s last used %s"):format(name, M.total(own), used))
  end
  actions.size(entries, folder)
end

function actions.size(entries, folder)
  print(("%s in %s"):format(M.total(entries), folder))
end

function actions.clear(entries)
  local removed = {}
  for _, entry in ipairs(entries) do
    if not entry.tree then
      local ok, problem = file.remove(entry.path)
      if not ok and file.stat(entry.path) then error(problem, 0) end
    end
    if not entry.tree or upkeep.shrink(entry.tree, math.huge) then removed[#removed + 1] = entry end
  end
  print("Removed " .. M.total(removed))
end

function actions.dir(_, folder)
  print(folder)
end

---@param operands string[]
function M.run(operands)
  local name, folder = table.remove(operands, 1) or "list", caches.default_folder()
  if not actions[name] then commands.misuse(M, "unknown action '%s'%s", name, suggest.hint(name, actions)) end
  if name == "dir" and operands[1] then commands.misuse(M, "dir takes no names") end
  if not folder then error("there is no cache folder; set KILN_CACHE_DIR to have one", 0) end
  actions[name](name ~= "dir" and M.entries(folder, operands), folder)
end

return M
