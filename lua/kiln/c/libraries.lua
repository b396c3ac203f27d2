-- The libraries and object files that a module links with, found as the linker would find them.
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local path = require "kiln.util.path"
local system = require "kiln.core.system"

local M = {}

local LIBRARY_DIRS = { "/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib" }
-- Every process that runs Kiln has these already.
local ALWAYS_LINKED = list.set "c m pthread dl rt"

---@param name string as after -l
---@param folders string[]
---@return string? path of a shared library, else of an archive
local function search(name, folders)
  local exact = name:match("^:(.*)")
  for _, folder in ipairs(folders) do
    local stem = folder .. "/lib" .. name
    local candidates = exact and { folder .. "/" .. exact } or { stem .. ".so", stem .. ".a" }
    -- A small .so may be a linker script, and a machine without the -dev package has only the numbered name.
    local status = file.stat(candidates[1])
    if not exact and (not status and not file.stat(candidates[2]) or status and status.size < 1024) then
      candidates = list.append(path.glob(stem .. ".so.*"), candidates)
    end
    for _, candidate in ipairs(candidates) do
      if file.stat(candidate) then return candidate end
    end
  end
  return nil
end

---@param request kiln.Request
---@param name string
---@param folders string[]
---@return string path
local function find_library(request, name, folders)
  local found = search(name, folders)
  local toolkit = not found and require("kiln.build.cuda_toolkit").locate()
  return found
    or toolkit and search(name, { toolkit.library_dir })
    or error(("%s: cannot find the library '%s' in %s"):format(request.name, name, table.concat(folders, ", ")), 0)
end

---@param request kiln.Request
---@param name string
---@param folders string[]
local function add_object(request, name, folders)
  local bytes, problem = file.read(name)
  if not bytes then error(("%s: %s"):format(request.name, problem), 0) end
  table.insert(request.objects, { path = name, hash = system.hash(bytes) })
  if bytes:find("__cudaRegisterFatBinary", 1, true) then -- built by nvcc
    table.insert(request.shared, find_library(request, "cudart", folders))
    table.insert(request.shared, find_library(request, ":libstdc++.so.6", folders))
  end
end

---Fills in the request's `shared` and `objects`.
---@param request kiln.Request
---@param plan kiln.Plan
function M.add(request, plan)
  local flags = request.flags
  local names = list.append({}, plan.objects, flags.objects)
  local folders = list.append({}, plan.library_dirs, flags.library_dirs, path.from_environment("LIBRARY_PATH"),
    path.from_environment("LD_LIBRARY_PATH"), LIBRARY_DIRS)
  for _, name in ipairs(list.append({}, plan.libraries, flags.libraries)) do
    if name == "stdc++" or name == "gomp" then name = ":lib" .. name .. (name == "gomp" and ".so.1" or ".so.6") end
    if not ALWAYS_LINKED[name] then names[#names + 1] = find_library(request, name, folders) end
  end
  for _, name in ipairs(names) do
    if name:find("%.so[%d.]*$") then table.insert(request.shared, name) else add_object(request, name, folders) end
  end
end

return M
