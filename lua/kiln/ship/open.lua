-- From an export in memory to modules. Nothing here reads a source or starts a compiler, and a piece's types are
-- decoded when it is first used.
local call = require "kiln.core.call"
local core = require "kiln.core.ship"
local file = require "kiln.core.file"
local interrupt = require "kiln.core.interrupt"
local library = require "kiln.core.library"
local linkages = require "kiln.c.linkage"
local modules = require "kiln.load.module"
local parts = require "kiln.c.part"
local serial = require "kiln.core.serial"

local M = {}

---@class kiln.ship.Library
---@field manifest kiln.ship.Manifest
---@field path string
---@field addresses lightuserdata[] of the pieces' symbols
---@field base lightuserdata
---@field size integer
---@field copy any keeps the code mapped, unless it is linked into the host
---@field range userdata? lets Ctrl-C stop the code

local function ignore() end

---A shared library that a module needs: beside the export, where it was built, or wherever the system finds it.
---@param needed { name: string, path: string }
---@param beside string the export's path
---@return string
local function find_library(needed, beside)
  local near = beside:gsub("[^/]*$", "") .. needed.name
  return file.stat(near) and near or file.stat(needed.path) and needed.path or needed.name
end

---Reads a descriptor, and gives the code Kiln's services in place of its own stand-ins.
---@param opened table a kiln.ship.Library without its addresses
---@param descriptor lightuserdata
---@return kiln.ship.Library
function M.connect(opened, descriptor)
  opened.addresses = core.connect(descriptor, opened.manifest.address_count, call.runtime)
  return opened
end

---Loads an export's code.
---@param export kiln.ship.File
---@return kiln.ship.Library?
---@return string? problem
function M.map(export)
  local manifest, name, copy = export.manifest, export.path, export.copy
  if export.objects then
    local ok, image = pcall(require("kiln.ship.link").link, export.objects, manifest.link, name)
    if not ok then return nil, image end
    copy, image = core.copy(name, image)
    if not copy then return nil, image end
  end
  for _, stored in ipairs(manifest.modules) do
    for _, needed in ipairs(stored.libraries) do library.open(find_library(needed, name)) end
  end
  local linkage = linkages.new(name, {}, {}, false)
  local function override(symbol) return linkage:override(symbol) end
  local descriptor, base, size = copy:load("kiln_export_" .. manifest.name, manifest.address_count, override)
  if not descriptor then return nil, base end
  if linkage.is_lasting then copy:keep() end
  local opened = { manifest = manifest, path = name, base = base, size = size, copy = copy }
  opened.range = interrupt.range(base, size)
  return M.connect(opened, descriptor)
end

local code_metatable = {}

function code_metatable.__index(code, key)
  if key == "image" then return code.copy and code.copy:bytes() end
  if key ~= "interface" and key ~= "entries" then return nil end
  local interface, entries = serial.decode(code.stored.interface_data), {}
  for _, entry_table in ipairs(interface.tables) do
    library.append_addresses(entries, code.symbol(entry_table.symbol), entry_table.count)
  end
  code.interface, code.entries = interface, entries
  return code[key]
end

---@param opened kiln.ship.Library
---@param stored kiln.ship.StoredPiece
---@return kiln.Code
local function code_of(opened, stored)
  local function symbol(name) return opened.addresses[stored.symbols[name]] end
  return setmetatable({
    tier = "cc", origin = "prebuilt", stored = stored, symbol = symbol, base = opened.base, size = opened.size,
    copy = opened.copy, range = opened.range,
  }, code_metatable)
end

---A plan for code that comes with no spec.
---@param name string
---@return kiln.Plan
function M.bare_plan(name)
  return { name = name, log = ignore, compiler = "cc", c_sources = {}, cuda_sources = {}, imports = {} }
end

---A request with no sources, for a part whose code is ready.
---@param name string
---@param shared string[]
---@return kiln.Request
function M.bare_request(name, shared)
  local snapshot = { files = {}, order = {}, missing = {} }
  return { name = name, sources = {}, snapshot = snapshot, shared = shared, objects = {}, check = false }
end

---Gives a record the C of one of the export's modules.
---@param record kiln.Record
---@param opened kiln.ship.Library
---@param stored kiln.ship.Module
---@param request kiln.Request? its sources, where they are present
function M.add_c(record, opened, stored, request)
  if not stored.pieces[1] then return end
  if not request then
    request = M.bare_request(record.plan.name, {})
    for index, needed in ipairs(stored.libraries) do request.shared[index] = find_library(needed, opened.path) end
  end
  local part = parts.new(record, request)
  part.default_dtype = stored.default_dtype
  for _, piece in ipairs(stored.pieces) do part:add_ready(piece.dtype, code_of(opened, piece)) end
  table.insert(record.parts, 1, part)
end

---@param record kiln.Record
---@param stored kiln.ship.Module
local function add_cuda(record, stored)
  local usable, reason = stored.needs_cuda, nil
  if not usable then usable, reason = require("kiln.cuda.part").usable() end
  if usable then record.parts[1], reason = require("kiln.ship.languages.cuda").open(stored.name, stored.cuda_data) end
  record.left_out.CUDA = reason
end

---Makes the export's modules as they were exported, wraps included.
---@param opened kiln.ship.Library
---@return kiln.Record root
function M.records(opened)
  local records, declared = {}, {}
  for index, stored in ipairs(opened.manifest.modules) do
    local record = modules.new(M.bare_plan(stored.name), {})
    record.key, record.plan.dtypes, record.left_out.CUDA = stored.fingerprint_data, stored.dtypes, stored.without_cuda
    for position, import in ipairs(stored.imports) do record.imports[position] = records[import] end
    if stored.cuda_data then add_cuda(record, stored) end
    M.add_c(record, opened, stored)
    if stored.script_data then
      record.plan.wrap = require("kiln.ship.unpack_wrap").wrap(stored.name, serial.decode(stored.script_data),
        opened.path, declared)
    end
    record:expose()
    local declaration = stored.declaration or index
    records[index], declared[declaration] = record, declared[declaration] == nil and record
  end
  return records[#records]
end

return M
