-- The modules of an export: the given one and all that it imports, each once, with their sources read. A loaded
-- module is exported as it was loaded, whatever has happened to its files since.
local builders = require "kiln.load.builder"
local list = require "kiln.util.list"
local loader = require "kiln.load.loader"
local modules = require "kiln.load.module"
local plans = require "kiln.load.plan"
local requests = require "kiln.c.request"

local M = {}

---@class kiln.ship.Node
---@field name string
---@field index integer
---@field imports kiln.ship.Node[]
---@field plan kiln.Plan? absent for a static library
---@field static kiln.ship.Static?
---@field request kiln.Request?
---@field units kiln.cuda.Unit[]
---@field record kiln.Record?
---@field has_cuda boolean whether CUDA is part of the export
---@field without_cuda string?
---@field default_dtype string?
---@field pieces kiln.ship.Piece[]

---Code that is compiled together: a module's plain sources, or one dtype of the others.
---@class kiln.ship.Piece
---@field node kiln.ship.Node
---@field dtype string?
---@field request kiln.Request?
---@field interface kiln.Interface
---@field objects kiln.elf.Object[]
---@field dependencies string[]
---@field defined table<string, true>
---@field undefined table<string, true>
---@field offers table<string, string> the symbols that others may use, by their C names
---@field prefix string starts its symbols in the export
---@field targets table<string, string> what its undefined symbols become
---@field aliases table<string, string> the names that C programs use, by symbol
---@field texts string[] for WebAssembly, LLVM's text in place of `objects`
---@field functions table<string, true> for WebAssembly, in place of `interface`

---Kernels are exported wherever they can be compiled, with or without a device.
---@param plan kiln.Plan
---@param has_units boolean? the loaded module compiled them
---@return boolean
---@return string? reason
local function decide_cuda(plan, has_units)
  if plan.with_cuda == true or has_units then return true end
  if not plan.cuda_sources[1] then return false end
  if not plan.with_cuda then return false, "with_cuda was false when it was exported" end
  if require("kiln.build.cuda_toolkit").locate() then return true end
  return false, "NVRTC was not found when it was exported"
end

---@param words string[]
---@return string[] without those that tie the code to this machine
local function portable(words)
  local kept = {}
  for _, word in ipairs(words) do kept[#kept + 1] = not word:find("^-m%a+=native$") and word or nil end
  return kept
end

---@param node kiln.ship.Node
---@return string[]
local function definitions_of(node)
  local own = assert(node.plan).own_definitions
  return node.has_cuda and list.append(require("kiln.build.cuda_toolkit").definitions(), own) or own
end

---@param node kiln.ship.Node
---@param loaded kiln.Request?
---@param target_flags string[]
---@return kiln.Request
local function export_request(node, loaded, target_flags)
  local plan = assert(node.plan)
  local request, macros = loaded or requests.new(plan), {}
  for index, definition in ipairs(definitions_of(node)) do macros[index] = "-D" .. definition end
  local flags = list.copy(request.flags)
  flags.c, flags.cxx = portable(flags.c), portable(flags.cxx)
  return requests.derive(request, {
    macros = list.append(macros, flags.macros), flags = flags, target_flags = target_flags, check = false,
    compiler = require("kiln.build.toolchain").compiler(),
  })
end

---@param node kiln.ship.Node
local function add_pieces(node)
  local record = modules.new(assert(node.plan), {})
  local part = require("kiln.c.part").new(record, assert(node.request)) -- only to sort the sources by dtype
  node.default_dtype = part.default_dtype
  node.pieces[1] = part.plain_sources[1] and { node = node, request = part:request_for(nil) }
  local seen = {}
  for _, dtype in ipairs(part.default_dtype and node.plan.dtypes or {}) do
    node.pieces[#node.pieces + 1] = not seen[dtype]
      and { node = node, dtype = dtype, request = part:request_for(dtype) } or nil
    seen[dtype] = true
  end
end

---@param node kiln.ship.Node
---@param target_flags string[]
local function read_sources(node, target_flags)
  local plan, record = assert(node.plan), node.record
  local c, cuda = record and record:part("C") or {}, record and record:part("CUDA") or {}
  node.has_cuda, node.without_cuda = decide_cuda(plan, cuda.units ~= nil)
  if plan.c_sources[1] or plan.headers[1] then
    node.request = export_request(node, c.request, target_flags)
    add_pieces(node)
  end
  if plan.cuda_sources[1] then
    local cuda_plan = list.copy(plan)
    cuda_plan.definitions = definitions_of(node)
    node.units = cuda.units or require("kiln.cuda.artifact").units(cuda_plan)
  end
end

---@param subject any a builder or a module
---@return any identity
---@return kiln.Record? record if its own sources are to be used
---@return kiln.Builder? builder
local function identify(subject)
  local record = modules.record_of(subject)
  local builder = not record and subject or record.plan.builder
  if record and not (builder or record.static) then
    error(("%s: it was loaded from an export, which cannot be exported again; export its builder")
      :format(record.plan.name), 0)
  end
  local identity = builder and builders.layer_of(builder, "export").original or record
  return identity, record and not record.prebuilt and record or nil, builder
end

---@param root any a builder or a module
---@param target_flags string[]
---@return kiln.ship.Node[] each after its imports
function M.collect(root, target_flags)
  local nodes, visited = {}, {}
  local function visit(subject)
    local identity, record, builder = identify(subject)
    local known = visited[identity]
    if known then return known.index and known or error(("%s: it imports itself"):format(known.name), 0) end
    local node = { record = record, static = record and record.static, imports = {}, pieces = {}, units = {} }
    local plan = record and record.plan or plans.resolve(assert(builder))
    node.name, node.plan, visited[identity] = plan.name, not node.static and plan or nil, node
    if not record then loader.require_code(plan) end
    for index, import in ipairs(record and record.imports or plan.imports) do
      node.imports[index] = visit(record and import.namespace or import)
    end
    if node.static then node.pieces[1] = { node = node } else read_sources(node, target_flags) end
    nodes[#nodes + 1], node.index = node, #nodes + 1
    return node
  end
  visit(root)
  return nodes
end

return M
