-- An export as objects: every piece renamed, the descriptor, and the manifest that describes them.
local archives = require "kiln.object.archive"
local builders = require "kiln.load.builder"
local elf = require "kiln.object.elf"
local file = require "kiln.core.file"
local fingerprints = require "kiln.ship.fingerprint"
local format = require "kiln.ship.format"
local list = require "kiln.util.list"
local objects = require "kiln.ship.languages.c"
local path = require "kiln.util.path"
local plans = require "kiln.load.plan"
local processor = require "kiln.ship.processor"
local support = require "kiln.ship.support"
local system = require "kiln.core.system"
local target = require "kiln.target"

local M = {}

---@class kiln.ship.Bundle
---@field name string
---@field nodes kiln.ship.Node[]
---@field options table
---@field workspace kiln.ship.Workspace
---@field prefix string
---@field has_services boolean
---@field symbols string[] those whose addresses the descriptor lists
---@field files string[] the objects
---@field link string[]
---@field inputs string[] the files that it was made from
---@field named_kernels table<string, true>

---@param bundle kiln.ship.Bundle
---@param piece kiln.ship.Piece
---@return kiln.ship.StoredPiece
local function store_piece(bundle, piece)
  local interface, wanted, positions = piece.interface, { piece.interface.catcher }, {}
  for _, entry_table in ipairs(interface.tables) do wanted[#wanted + 1] = entry_table.symbol end
  for _, name in ipairs(list.keys(piece.offers)) do
    wanted[#wanted + 1] = interface.items[name].is_external and piece.offers[name] or nil
  end
  for _, symbol in ipairs(wanted) do
    table.insert(bundle.symbols, piece.prefix .. symbol)
    positions[symbol] = #bundle.symbols
  end
  return { dtype = piece.dtype, interface_data = format.encode(interface), symbols = positions }
end

---@param request kiln.Request?
---@return { name: string, path: string }[]
local function store_libraries(request)
  local libraries = {}
  for index, name in ipairs(request and request.shared or {}) do
    local ok, soname = pcall(elf.soname, file.read(name))
    libraries[index] = { name = ok and soname or name:match("[^/]*$"), path = name }
  end
  return libraries
end

---@param request kiln.Request?
---@return string[] texts of the module's own C files
local function own_texts(request)
  local texts = {}
  for _, name in ipairs(request and request.snapshot.order or {}) do
    texts[#texts + 1] = not name:find("^/<kiln>") and request and request.snapshot.files[name] or nil
  end
  return texts
end

---@param bundle kiln.ship.Bundle
---@param node kiln.ship.Node
---@return kiln.ship.Fingerprint
local function take_fingerprint(bundle, node)
  local read, dependencies = { node.request and node.request.snapshot }, {}
  for _, unit in ipairs(node.units) do read[#read + 1] = unit.snapshot end
  for _, piece in ipairs(node.pieces) do list.append(dependencies, piece.dependencies) end
  for _, snapshot in ipairs(read) do list.append(bundle.inputs, snapshot.order) end
  for _, object in ipairs(node.request and node.request.objects or {}) do table.insert(bundle.inputs, object.path) end
  list.append(bundle.inputs, dependencies, { builders.layer_of(node.plan.builder, "export").site.file })
  return fingerprints.take(node.plan.builder, read, node.request, dependencies)
end

---@param bundle kiln.ship.Bundle
---@param node kiln.ship.Node
---@param stored kiln.ship.Module
local function store_sources(bundle, node, stored)
  local plan, texts = assert(node.plan), own_texts(node.request)
  for _, text in ipairs(texts) do
    if text:find("WITH_CUDA", 1, true) or text:find("KILN_CUDA_VERSION", 1, true) then
      stored.cuda_macro = node.has_cuda
    end
  end
  if plan.wrap and bundle.options.wrap ~= false then
    local script, paths = require("kiln.ship.pack_wrap").pack(plan, bundle.nodes)
    for _, name in ipairs(list.keys(script.files)) do texts[#texts + 1] = script.files[name] end
    stored.script_data = format.encode(script)
    list.append(bundle.inputs, paths)
  end
  if node.has_cuda and node.units[1] then
    stored.cuda_data = require("kiln.ship.languages.cuda").store(node, bundle.options, texts, bundle.named_kernels)
  elseif node.without_cuda and plan.with_cuda then
    system.log(("%s: exported without its kernels, because NVRTC was not found"):format(plan.name))
  end
  stored.dtypes, stored.needs_cuda = plan.dtypes, plan.with_cuda == true or nil
  stored.fingerprint_data = format.encode(take_fingerprint(bundle, node))
  stored.declaration = require("kiln.ship.unpack_wrap").declaration(builders.layer_of(plan.builder, "export"))
end

---@param bundle kiln.ship.Bundle
---@param node kiln.ship.Node
---@return kiln.ship.Module
local function store_module(bundle, node)
  local stored = {
    name = node.name, imports = {}, pieces = {}, default_dtype = node.default_dtype, without_cuda = node.without_cuda,
    libraries = store_libraries(node.request),
  }
  for index, import in ipairs(node.imports) do stored.imports[index] = import.index end
  for index, piece in ipairs(node.pieces) do
    stored.pieces[index] = store_piece(bundle, piece)
    stored.has_state = stored.has_state or piece.interface.state ~= nil or nil
  end
  if node.static then
    stored.fingerprint_data = format.encode({ static = node.record.key })
    table.insert(bundle.inputs, node.static.path)
  else
    store_sources(bundle, node, stored)
  end
  return stored
end

---@param name string a source, an object or a library
---@return boolean
local function is_cplusplus(name)
  local extension = path.extension(name)
  if not target.is_linkable("." .. extension) then return plans.LANGUAGES[extension] == "c++" end
  return objects.need_cplusplus(archives.reserved_names(file.read(name) or ""))
end

---Libraries are named without their folders, so that they can be installed elsewhere or beside the export.
---@param nodes kiln.ship.Node[]
---@param addons string[]
---@return string[]
local function link_flags(nodes, addons)
  local flags, has_cplusplus, must_stay = {}, false, addons[1] ~= nil
  for _, name in ipairs(addons) do has_cplusplus = has_cplusplus or is_cplusplus(name) end
  for _, node in ipairs(nodes) do
    local request = node.request
    for _, name in ipairs(request and request.shared or {}) do
      local folder = path.folder(name)
      list.append(flags, { "-L" .. folder, "-l:" .. name:match("[^/]*$"), target.SEARCH_BESIDE_FLAG })
      list.append(flags, target.search_flags(folder))
    end
    for _, piece in ipairs(node.pieces) do has_cplusplus = has_cplusplus or objects.need_cplusplus(piece.undefined) end
    list.append(flags, request and request.flags.link or {})
    must_stay = must_stay or node.static ~= nil or request ~= nil and request.objects[1] ~= nil
  end
  -- OpenMP's threads, and whatever a foreign object registers, outlive the module.
  flags[#flags + 1] = (must_stay or table.concat(flags):find("openmp")) and target.NEVER_UNLOAD_FLAG or nil
  flags[#flags + 1] = has_cplusplus and target.CPLUSPLUS_FLAG or nil
  return list.append(flags, { target.MATH_FLAG })
end

---@param bundle kiln.ship.Bundle
---@return string[] features
local function compile_pieces(bundle)
  local features, hashes = {}, { bundle.name }
  processor.add_features(bundle.workspace, bundle.options.addons[1] and bundle.options.target_flags or {}, features)
  for _, node in ipairs(bundle.nodes) do
    for _, language in ipairs(node.request and { "c", "cxx" } or {}) do
      processor.add_features(bundle.workspace,
        list.append({}, node.request.target_flags, node.request.flags[language]), features)
    end
    for _, piece in ipairs(node.pieces) do
      objects.compile(piece, bundle.workspace)
      for _, object in ipairs(piece.objects) do hashes[#hashes + 1] = system.hash(object.bytes) end
    end
  end
  bundle.prefix = ("kiln_%s_"):format(system.hash(table.concat(hashes)):sub(1, 12))
  return list.keys(features)
end

---@param bundle kiln.ship.Bundle
local function write_pieces(bundle)
  for _, node in ipairs(bundle.nodes) do
    for _, piece in ipairs(node.pieces) do
      for _, object in ipairs(piece.objects) do
        local stem = format.identifier(node.name):sub(1, 40) .. (piece.dtype and "_" .. piece.dtype or "")
        local name = ("%d_%s%s"):format(#bundle.files + 1, stem, target.OBJECT_SUFFIX)
        table.insert(bundle.files,
          bundle.workspace:write(name, object:renamed(piece.prefix, piece.targets, piece.aliases)))
      end
    end
  end
end

---@param bundle kiln.ship.Bundle
---@param name string
---@param text string C
---@return string bytes
local function add_generated(bundle, name, text)
  local arguments = { "-O2", target.PIC_FLAG, "-w", "-c", bundle.workspace:write(name .. ".c", text) }
  local bytes, product = bundle.workspace:make("compiling " .. name,
    list.append(arguments, bundle.options.target_flags), name .. target.OBJECT_SUFFIX)
  table.insert(bundle.files, product)
  return bytes
end

---@param bundle kiln.ship.Bundle
---@param bytes string
local function add_manifest(bundle, bytes)
  local symbol, pack = bundle.prefix .. "manifest", bundle.options.fpack_imports
  if not pack then
    add_generated(bundle, "manifest", support.data(symbol, bytes))
    return
  end
  local packed = pack(bytes, symbol, bundle.workspace.path)
  if type(packed) ~= "string" or not file.stat(packed) then
    error(("%s: fpack_imports must return the path of the object that it made"):format(bundle.workspace.name), 0)
  end
  table.insert(bundle.files, path.absolute(packed))
end

---@param name string the export's
---@param nodes kiln.ship.Node[]
---@param options table
---@param workspace kiln.ship.Workspace
---@return kiln.ship.Bundle
function M.make(name, nodes, options, workspace)
  local bundle = {
    name = name, nodes = nodes, options = options, workspace = workspace, symbols = {}, files = {}, inputs = {},
    named_kernels = {},
  }
  local manifest = { name = name, features = compile_pieces(bundle), modules = {} }
  bundle.has_services = require("kiln.ship.naming").assign(nodes, bundle.prefix, name)
  bundle.link = link_flags(nodes, options.addons)
  for index, node in ipairs(nodes) do manifest.modules[index] = store_module(bundle, node) end
  for _, spelled in ipairs(options.kernels or {}) do
    if not bundle.named_kernels[spelled] then
      error(("%s: there is no kernel '%s' to export"):format(workspace.name, spelled), 0)
    end
  end
  write_pieces(bundle)
  local text = (bundle.has_services and support.services(bundle.prefix, name) or "")
    .. support.descriptor(bundle.prefix, name, bundle.has_services, bundle.symbols)
  manifest.machine = elf.read(add_generated(bundle, "descriptor", text)).machine
  manifest.link, manifest.address_count = bundle.link, #bundle.symbols
  add_manifest(bundle, format.pack(manifest))
  return bundle
end

return M
