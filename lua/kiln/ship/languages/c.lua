-- Compiles the pieces of an export to objects, through the cache.
local caches = require "kiln.build.cache"
local cc = require "kiln.c.system"
local elf = require "kiln.object.elf"
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local requests = require "kiln.c.request"
local tasks = require "kiln.build.task"

local M = {}

---Completes the interface from the objects, which need not be for this processor.
---@param build kiln.Build
---@return string[] objects
local function learn(build)
  local contents = {}
  for index, name in ipairs(build.objects) do contents[index] = assert(file.read(name)) end
  for index, glue in ipairs(build.glues) do
    local object = elf.read(contents[index])
    build.interface.state = build.interface.state or object:find_state()
    glue:learn(function(symbol, size) return object:data(symbol) or ("\0"):rep(size) end)
  end
  return contents
end

---The module's own `objects` become part of the piece, as far as it needs them.
---@param build kiln.Build
---@param workspace kiln.ship.Workspace
---@return string object
local function merge_linked(build, workspace)
  local files, wanted = list.append({}, build.objects), {}
  for _, object in ipairs(build.request.objects) do files[#files + 1] = object.path end
  for _, item in pairs(build.interface.items) do wanted[#wanted + 1] = item.is_external and item.symbol or nil end
  table.sort(wanted)
  return workspace:merge(files, wanted)
end

---@param request kiln.Request
---@param workspace kiln.ship.Workspace
---@return { objects: string[], interface: kiln.Interface, dependencies: table[] }
local function fetch(request, workspace)
  local key = caches.key({ "objects", request.key })
  return (requests.cache(request):fetch(key, workspace.task, workspace.log, function()
    local scratch <close> = tasks.scratch()
    local started_ns = file.stat(scratch.path).changed_ns
    local build = cc.begin(request, workspace.task, workspace.log, scratch.path)
    build:compile_all()
    local objects = learn(build)
    if request.objects[1] then objects = { merge_linked(build, workspace) } end
    local dependencies, unstable = build:dependencies(started_ns)
    return { objects = objects, interface = build.interface, dependencies = dependencies, unstable = unstable }
  end))
end

---Sets a piece's `objects` and `interface`, and the names that it defines, needs and offers.
---@param piece kiln.ship.Piece
---@param workspace kiln.ship.Workspace
function M.compile(piece, workspace)
  local static = piece.node.static
  local built = static and { objects = { static.object }, interface = static.interface, dependencies = {} }
    or fetch(assert(piece.request), workspace)
  piece.interface, piece.objects, piece.dependencies = built.interface, {}, {}
  piece.defined, piece.undefined, piece.offers = {}, {}, {}
  for index, dependency in ipairs(built.dependencies) do piece.dependencies[index] = dependency.path end
  for index, bytes in ipairs(built.objects) do
    piece.objects[index] = elf.read(bytes)
    piece.objects[index]:globals(piece.defined, piece.undefined)
  end
  for name, item in pairs(piece.interface.items) do piece.offers[name] = piece.defined[item.symbol] and item.symbol end
end

---@param names table<string, true> undefined symbols
---@return boolean
function M.need_cplusplus(names)
  for name in pairs(names) do
    if name:find("^_Z") or name:find("^__gxx_") or name:find("^__cxa_[tbga][^t]") then return true end
  end
  return false
end

return M
