-- What C and C++ add to an export: a piece for the plain sources and one for each dtype, compiled to objects through
-- the cache.
local list = require "kiln.util.list"
local parts = require "kiln.c.part"
local requests = require "kiln.c.request"

local M = {}

---Completes the interface from the objects, which need not be for this processor.
---@param build kiln.Build
---@return string[] objects
local function learn(build)
  local contents = {}
  for index, name in ipairs(build.objects) do contents[index] = assert(require("kiln.core.file").read(name)) end
  for index, glue in ipairs(build.glues) do
    local object = require("kiln.object").read(contents[index])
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
  for _, item in pairs(build.interface.items) do
    if item.is_external then table.insert(wanted, item.symbol) end
  end
  table.sort(wanted)
  return workspace:merge(files, wanted)
end

---@param piece kiln.ship.Piece
---@param workspace kiln.ship.Workspace
---@return kiln.ship.Built
local function compile(piece, workspace)
  local request = assert(piece.request)
  local key = require("kiln.build.cache").key({ "objects", request.key })
  return (requests.cache(request):fetch(key, workspace.task, workspace.log, function()
    local scratch <close> = require("kiln.build.task").scratch()
    local started_ns = require("kiln.core.file").stat(scratch.path).changed_ns
    local build = require("kiln.c.system").begin(request, workspace.task, workspace.log, scratch.path)
    build:compile_all()
    local objects = learn(build)
    if request.objects[1] then objects = { merge_linked(build, workspace) } end
    local dependencies, unstable = build:dependencies(started_ns)
    return { objects = objects, interface = build.interface, dependencies = dependencies, unstable = unstable }
  end))
end

---@param words string[]
---@return string[] without those that tie the code to this machine
local function portable(words)
  local kept = {}
  for _, word in ipairs(words) do
    if not word:find("^-m%a+=native$") then table.insert(kept, word) end
  end
  return kept
end

---@param node kiln.ship.Node
---@param request kiln.Request as a load would make it
---@return kiln.Request
function M.export_request(node, request)
  local macros, flags, destination = {}, list.copy(request.flags), assert(node.plan.destination)
  for index, definition in ipairs(node.definitions) do macros[index] = "-D" .. definition end
  flags.c, flags.cxx = portable(flags.c), portable(flags.cxx)
  if destination.library_dirs then -- a loaded module has this machine's `char`, and its libraries
    if flags.char_is_unsigned == nil then flags.char_is_unsigned = not destination.processor.CHAR_IS_SIGNED end
    request = list.copy(request)
    request.shared, request.objects, request.nvidias_runtime = {}, {}, nil
    require("kiln.c.libraries").add(request, node.plan)
  end
  return requests.derive(request, {
    macros = list.append(macros, flags.macros), flags = flags, target_flags = destination.flags, check = false,
    compiler = destination.compiler,
  })
end

---@param node kiln.ship.Node
---@param request kiln.Request
local function add_pieces(node, request)
  local plan, seen = assert(node.plan), {}
  local part = parts.new(require("kiln.load.module").new(plan, {}), request) -- only to sort the sources by dtype
  local function add(dtype)
    table.insert(node.pieces, { node = node, dtype = dtype, request = part:request_for(dtype), compile = compile })
  end
  node.default_dtype = part.default_dtype
  if part.plain_sources[1] then add(nil) end
  for _, dtype in ipairs(part.default_dtype and plan.dtypes or {}) do
    if not seen[dtype] then add(dtype) end
    seen[dtype] = true
  end
end

---@param node kiln.ship.Node
---@param loaded kiln.CPart?
function M.gather(node, loaded)
  local plan = assert(node.plan)
  if not (plan.c_sources[1] or plan.headers[1]) then return end
  if node.has_new_sources then loaded = nil end
  local request = M.export_request(node, loaded and loaded.request or requests.new(plan))
  add_pieces(node, request)
  table.insert(node.snapshots, request.snapshot)
  list.append(node.objects, request.objects)
  list.append(node.libraries, request.shared)
  list.append(node.link_flags, request.flags.link)
  local runtime = request.nvidias_runtime -- Kiln binds its own in place of this, but a program without Kiln cannot
  if runtime then
    local folder = require("kiln.util.path").folder(runtime)
    list.append(node.link_flags, { runtime }, require("kiln.target").search_flags(folder))
  end
  list.append(node.compiler_flags, { request.flags.c, request.flags.cxx })
  for _, name in ipairs(request.snapshot.order) do
    if not name:find("^/<kiln>") then table.insert(node.native_texts, request.snapshot.files[name]) end
  end
  for _, source in ipairs(request.sources) do
    if source.language ~= "c" then node.wasm_obstacle = "it has C++ sources" end
  end
end

return M
