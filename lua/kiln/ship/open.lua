-- From an export in memory to modules. Nothing here reads a source or starts a compiler, and a piece's types are
-- decoded when it is first used.
local call = require "kiln.core.call"
local core = require "kiln.core.ship"
local file = require "kiln.core.file"
local interrupt = require "kiln.core.interrupt"
local languages = require "kiln.ship.languages"
local library = require "kiln.core.library"
local linkages = require "kiln.c.linkage"
local modules = require "kiln.load.module"
local serial = require "kiln.core.serial"

local M = {}

---@class kiln.ship.Library
---@field manifest kiln.ship.Manifest
---@field path string
---@field addresses lightuserdata[] of the pieces' symbols
---@field base lightuserdata
---@field size integer
---@field copy any keeps the code mapped, unless it is linked into the host
---@field linkage kiln.Linkage? unless it is linked into the host
---@field range userdata? lets Ctrl-C stop the code

local function ignore() end

---The shared libraries that a module needs: each beside the export, where it was built, or else by its bare name, for
---the system to find.
---@param stored kiln.ship.Module
---@param beside string the export's path
---@return string[]
function M.find_libraries(stored, beside)
  local found = {}
  for index, needed in ipairs(stored.libraries) do
    local near = beside:gsub("[^/]*$", "") .. needed.name
    if file.stat(near) then
      found[index] = near
    else
      found[index] = file.stat(needed.path) and needed.path or needed.name
    end
  end
  return found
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
  local linkage = linkages.new(name, {}, {}, false)
  for _, stored in ipairs(manifest.modules) do
    if stored.has_joined_launchers then require("kiln.launchers.runtime").of(linkage) end
    for _, needed in ipairs(M.find_libraries(stored, name)) do
      linkage.libraries[#linkage.libraries + 1] = library.open(needed)
    end
  end
  local function override(symbol) -- only the choice of a CUDA runtime reads the image
    return linkage:override(symbol, symbol:find("cuda", 1, true) and not linkage.cuda_runtime and copy:bytes() or nil)
  end
  local descriptor, base, size = copy:load("kiln_export_" .. manifest.name, manifest.address_count, override)
  if not descriptor then return nil, base end
  if linkage.is_lasting then copy:keep() end
  if linkage.cuda_client then require("kiln.c.cuda_runtime").hold(linkage, copy) end
  local opened = { manifest = manifest, path = name, base = base, size = size, copy = copy, linkage = linkage }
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
function M.code_of(opened, stored)
  local function symbol(name) return opened.addresses[stored.symbols[name]] end
  return setmetatable({
    tier = "cc", origin = "prebuilt", stored = stored, symbol = symbol, base = opened.base, size = opened.size,
    copy = opened.copy, range = opened.range, linkage = opened.linkage,
  }, code_metatable)
end

---A plan for code that comes with no spec.
---@param name string
---@return kiln.Plan
function M.bare_plan(name)
  return {
    name = name, log = ignore, compiler = "cc", all_sources = {}, c_sources = {}, cuda_sources = {}, imports = {},
  }
end

---Gives a record the parts of one of the export's modules.
---@param record kiln.Record
---@param stored kiln.ship.Module
---@param opened kiln.ship.Library
---@param may_compile boolean its plan has the sources, for whatever the export lacks
function M.add_parts(record, stored, opened, may_compile)
  for language, name in languages.each(stored) do
    local part, reason = language.open(record, stored, opened, may_compile)
    if part then table.insert(record.parts, 1, part) end
    record.left_out[name] = reason
  end
end

---Makes the export's modules as they were exported, wraps included.
---@param opened kiln.ship.Library
---@return kiln.Record root
function M.records(opened)
  local records, declared = {}, {}
  for index, stored in ipairs(opened.manifest.modules) do
    local record = modules.new(M.bare_plan(stored.name), {})
    record.key, record.plan.dtypes = stored.fingerprint_data, stored.dtypes
    for position, import in ipairs(stored.imports) do record.imports[position] = records[import] end
    M.add_parts(record, stored, opened, false)
    if stored.script_data then
      record.plan.wrap = require("kiln.ship.unpack_wrap").wrap(stored.name, serial.decode(stored.script_data),
        opened.path, declared)
    end
    record:expose()
    local declaration = stored.declaration or index
    records[index] = record
    declared[declaration] = declared[declaration] == nil and record -- false once two modules share it
  end
  return records[#records]
end

return M
