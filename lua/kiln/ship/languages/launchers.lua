-- The host code of CUDA sources in an export, as a kiln.ship.Language. If the module's C needs it, it is among that C's
-- pieces. Otherwise it is a library of its own inside the manifest, which nothing links to and which is loaded when a
-- script first wants it. Either way the export has every kernel that it can launch.
local list = require "kiln.util.list"

local M = {}

local PARTS, SOURCES, NEEDS = "kiln.launchers.part", "kiln.launchers.sources", "kiln.launchers.needs"
local C_PARTS = "kiln.c.part"
local WITHOUT = "%s was exported without its host code: %s"

---@class kiln.ship.Node
---@field has_new_sources boolean? its plan has C++ that the loaded module lacks
---@field launchers { is_joined: boolean?, is_required: boolean?, stored: kiln.ship.Launchers?, problem: string? }?

---@class kiln.ship.Launchers
---@field halves kiln.launchers.Half[]
---@field registers_names boolean
---@field device_names string[]
---@field default_dtype string? this and the next are absent if the code is among the pieces
---@field libraries { dtype: string?, image: string, interface: kiln.Interface }[]?

---Whether there is host code beside a `main`.
---@param node kiln.ship.Node
---@param outlines kiln.cuda.Outline[]
---@return boolean
local function has_host_code(node, outlines)
  for _, outline in ipairs(outlines) do
    for name in pairs(outline.linkable) do
      if name ~= "main" then return true end
    end
  end
  return require(NEEDS).registers_names(node.cuda.units)
end

---@param node kiln.ship.Node
---@return kiln.Plan copy with the macros of the export
local function plan_of(node)
  local plan = list.copy(assert(node.plan))
  plan.definitions = node.definitions
  return plan
end

---Builds the halves by themselves.
---@param node kiln.ship.Node
---@param stored kiln.ship.Launchers
---@return string[] images
local function build_libraries(node, stored)
  local plan, images = require(SOURCES).own_plan(plan_of(node), node.cuda.units), {}
  local request = require("kiln.c.request").new(plan)
  request = require("kiln.ship.languages.c_pieces").export_request(node, request)
  local part = require(C_PARTS).new(require("kiln.load.module").new(plan, {}), request)
  local function add(dtype)
    local artifact = require("kiln.c.system").fetch(part:request_for(dtype), plan.log)
    table.insert(stored.libraries, { dtype = dtype, image = artifact.image, interface = artifact.interface })
    table.insert(images, artifact.image)
  end
  stored.libraries, stored.default_dtype = {}, part.default_dtype
  if part.plain_sources[1] then add(nil) end
  for _, dtype in ipairs(part.default_dtype and plan.dtypes or {}) do add(dtype) end
  return images
end

---@param node kiln.ship.Node
---@return string[] objects
local function joined_objects(node)
  local objects = {}
  for _, piece in ipairs(node.pieces) do
    for name in pairs(piece.undefined) do
      if name:find("^kiln_cuda_managed_") then
        error(("%s: its C calls host code that has a __managed__ variable, and that cannot be exported; use "
          .. "cudaMallocManaged"):format(node.name), 0)
      end
    end
    for _, object in ipairs(piece.objects) do objects[#objects + 1] = object.bytes end
  end
  return objects
end

---@param node kiln.ship.Node
---@param part kiln.cuda.Part that records what it compiles
---@return kiln.ship.Launchers
local function compile(node, part)
  local units = node.cuda.units
  local stored = { halves = require(SOURCES).halves(node.plan, units) }
  stored.registers_names, stored.device_names = require(NEEDS).registers_names(units), list.keys(part:own_names())
  local files = node.launchers.is_joined and joined_objects(node) or build_libraries(node, stored)
  local code = table.concat(files)
  for _, half in ipairs(stored.halves) do
    half.mangled = require("kiln.cuda.host.instances").launchable(code, half.number)
    local settings = { part = part, program = part.programs[half.index], dtype = half.dtype, mangled = half.mangled }
    require("kiln.cuda.host.resolver").new(settings):compile_all()
  end
  return stored
end

---Host code that nothing has used may well need headers that the module does not list, so it can be left out.
---@param node kiln.ship.Node
---@param part kiln.cuda.Part
local function add_to_export(node, part)
  local launchers = assert(node.launchers)
  local ok, result = pcall(compile, node, part)
  if ok then
    launchers.stored = result
    return
  end
  require("kiln.build.task").pass_on_interrupt(result)
  if launchers.is_required then error(result, 0) end
  launchers.problem = tostring(result):match("[^\n]*")
  require("kiln.core.system").log(("%s: exported without its host code: %s"):format(node.name, launchers.problem))
end

---@param node kiln.ship.Node
---@param loaded kiln.launchers.Part?
function M.gather(node, loaded)
  local cuda, plan = assert(node.cuda), assert(node.plan)
  if not (cuda.is_included and cuda.units[1]) then return end
  local outlines, is_joined = require(NEEDS).outlines(cuda.units), loaded and loaded.is_joined
  if not is_joined and plan.c_sources[1] then
    local snapshot = require("kiln.c.request").new(plan).snapshot
    is_joined = require(NEEDS).is_needed(plan, snapshot, cuda.units, outlines)
    if is_joined then
      node.plan, node.has_new_sources = plan_of(node), true
      require(SOURCES).add_to(node.plan, cuda.units)
    end
  end
  local is_required = is_joined or loaded and loaded.code ~= nil
  if not (is_required or has_host_code(node, outlines)) then return end
  node.launchers = { is_joined = is_joined, is_required = is_required }
  if plan.destination.compiler then table.insert(node.compiler_flags, plan.cxxflags) end
  function cuda.extend(part) add_to_export(node, part) end
end

---@param bundle kiln.ship.Bundle
---@param modules kiln.ship.Module[]
function M.store(bundle, modules)
  for index, node in ipairs(bundle.nodes) do
    local launchers, stored = node.launchers or {}, modules[index]
    stored.launchers_data = launchers.stored and require("kiln.ship.format").encode(launchers.stored)
    stored.has_joined_launchers, stored.without_launchers = launchers.is_joined or nil, launchers.problem
  end
end

-- The fingerprint covers the CUDA sources.
function M.compare() end

---@param part kiln.launchers.Part
---@param stored kiln.ship.Module
---@param opened kiln.ship.Library
---@param launchers kiln.ship.Launchers
---@return kiln.CPart
local function open_libraries(part, stored, opened, launchers)
  local plan, shared = list.copy(part.record.plan), require("kiln.ship.open").find_libraries(stored, opened.path)
  part:connect(plan, launchers.halves)
  local code = require(C_PARTS).new(part:view(plan), require("kiln.ship.languages.c").bare_request(plan.name, shared))
  code.default_dtype = launchers.default_dtype
  for _, library in ipairs(launchers.libraries or {}) do
    code:add_built(library.dtype, { name = plan.name, image = library.image, interface = library.interface })
  end
  return code
end

---The export's one library has the halves of all its modules.
---@param part kiln.launchers.Part
---@param opened kiln.ship.Library
---@param launchers kiln.ship.Launchers
local function connect_pieces(part, opened, launchers)
  local library, plan, halves = (opened.linkage or {}).launchers, part.record.plan, launchers.halves
  part.is_joined, part.device_names = true, list.set(table.concat(launchers.device_names, " "))
  part:connect(plan, halves)
  if not library then return end -- it is linked into the host
  library:add(part:device(), halves)
  if opened.linkage.starts_threads then library:resolve_all() end
  function plan.launchers.prepare(linkage) linkage.launchers = library end
end

---@param record kiln.Record
---@param stored kiln.ship.Module
---@param opened kiln.ship.Library
---@param may_compile boolean
---@return kiln.Part?
function M.open(record, stored, opened, may_compile)
  local part = require(PARTS).read(record)
  if not part then return nil end
  local function decode() return require("kiln.core.serial").decode(stored.launchers_data) end
  if stored.has_joined_launchers then
    connect_pieces(part, opened, decode())
  elseif stored.launchers_data then
    function part.open() return open_libraries(part, stored, opened, decode()) end
    function part.registers_names() return decode().registers_names end
  elseif not may_compile then
    function part.open() error(WITHOUT:format(stored.name, stored.without_launchers), 0) end
  end
  return part
end

return M
