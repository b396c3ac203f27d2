-- Sending code: files that the far side lacks, builders, and Lua functions.
local builders = require "kiln.load.builder"
local captures = require "kiln.remote.captures"
local core = require "kiln.core.tensor"
local device = require "kiln.remote.device"
local file_sets = require "kiln.remote.files"
local identity = require "kiln.util.identity"
local list = require "kiln.util.list"
local modules = require "kiln.load.module"
local path = require "kiln.util.path"
local plans = require "kiln.load.plan"
local protocol = require "kiln.remote.protocol"
local settings = require "kiln.timing.values"
local system = require "kiln.core.system"
local values = require "kiln.remote.values"

local M = {}

-- The fields that mean the same on any machine. `prebuilt` and `cache_dir` are this one's alone.
local PLAIN_FIELDS = list.set [[name defines pkg_config libraries library_dirs with_cuda dtypes compiler check
  keep_state verbose]]
local INLINE_FIELDS = { c = "c", ["c++"] = "cxx", cuda = "cuda" }
local BATCH_BYTES = 16 << 20

---@param name string absolute
---@return string name that the protocol has for it, which starts with "/" and has no drive
function M.name_in_tree(name)
  return path.nested("", name)
end

---@param names string[]
---@return string[]
local function names_in_tree(names)
  local sent = {}
  for index, name in ipairs(names) do sent[index] = M.name_in_tree(name) end
  return sent
end

---Brings the far side's copies up to date. It can only choose among the files that it is offered.
---@param connection kiln.remote.Connection
---@param contents table<string, string>
---@param absent string[]
---@param folders string[]
---@return integer count of the files that were sent
function M.send_files(connection, contents, absent, folders)
  local offered, hashes, batch, bytes, count = {}, {}, {}, 0, 0
  for name, text in pairs(contents) do
    name = M.name_in_tree(name)
    offered[name], hashes[name] = text, system.hash(text)
  end
  local tree, wanted, shown = connection:request("compare", hashes, names_in_tree(absent), names_in_tree(folders))
  local is_path = type(tree) == "string" and (tree:find("^/[^\0]+$") or tree:find("^%u:/[^\0]+$")) -- of any system
  protocol.require(is_path, "the folder for sources is no path")
  connection.trees = { tree, protocol.expect(shown, "string", "the folder for sources") }
  for _, name in ipairs(protocol.expect(wanted, "table", "the list of files")) do
    protocol.require(offered[name], "it asks for a file that it was not offered")
    if bytes > BATCH_BYTES then
      connection:request("store", batch)
      batch, bytes = {}, 0
    end
    batch[name], bytes, count = offered[name], bytes + #offered[name], count + 1
  end
  if count > 0 then connection:request("store", batch) end
  return count
end

---@param connection kiln.remote.Connection
---@param name string a device over there
---@return string name for it here
function M.device(connection, name)
  if connection.devices[name] then return "remote:" .. connection.devices[name] end
  local found = table.pack(pcall(connection.request, connection, "device", name))
  if found[1] then return "remote:" .. device.number_of(connection, table.unpack(found, 2, found.n)) end
  local problem = found[2] -- it would read as if this machine lacked the device
  local is_about_device = type(problem) == "string" and not connection.failure and problem ~= "interrupted"
  error(is_about_device and ("%s: %s"):format(connection.name, problem) or problem, 0)
end

---@param connection kiln.remote.Connection
---@param name string
---@return string? name over there, if it is that of one of the machine's devices
function M.far_name(connection, name)
  for far, number in pairs(name:find("^remote:") and connection.devices or {}) do
    if name == "remote:" .. number then return far end
  end
  return nil
end

---A module or builder of this machine becomes one over there, and a tensor is copied to the device of the same name.
---@param connection kiln.remote.Connection
---@param value any
---@return any
---@return string? misfit
local function substitute(connection, value)
  if type(value) == "string" then return M.far_name(connection, value) end
  local owner = values.owner(value)
  if owner == connection then return value end
  if owner then return nil, "which is on " .. owner.name end
  if getmetatable(value) == "kiln.machine" then return nil, "a machine, which only this process can reach" end
  if getmetatable(value) == "kiln.builder" then return M.send_builder(connection, value) end
  if core.is_tensor(value) then
    if not core.storage(value) then return nil, "a tensor that has been freed" end
    local copy = value:to(M.device(connection, value.device))
    if value.requires_grad and not copy.requires_grad then copy.requires_grad = true end
    return copy
  end
  local record = modules.record_of(value)
  if not record then return nil end
  if not record.plan.builder then return nil, "a module with no sources to send" end
  local _, _, namespace, exposed = connection:request("load", M.send_builder(connection, record.plan.builder))
  return rawequal(value, record.namespace) and namespace or exposed
end

---@param connection kiln.remote.Connection
---@param value any with the functions to send
---@param name string for messages
---@param lua_files string[]? that it may run
---@return kiln.remote.Parcel parcel for the next request, to be closed after it
function M.pack(connection, value, name, lua_files)
  local files = {}
  for _, pattern in ipairs(lua_files or {}) do
    list.append(files, pattern:find("*", 1, true) and path.glob(pattern) or { pattern })
  end
  connection.captures = connection.captures or captures.new(connection, function(part)
    return substitute(connection, part)
  end)
  return connection.captures:pack(value, name, files)
end

---Inline code goes with its place in the Lua file, but without the rest of that file.
---@param plan kiln.Plan
---@param source kiln.Source
---@param tree string
---@return table layer
local function inline_layer(plan, source, tree)
  local line, text = assert(source.text):match('^#line (%d+) [^\n]*\n(.*)')
  local field = INLINE_FIELDS[source.language]
  return {
    fields = { [field] = plan[field] }, folder = path.nested(tree, path.folder(source.path)),
    file = path.is_absolute(source.label) and path.nested(tree, source.label) or source.label,
    line = tonumber(line), text = ("\n"):rep(line - 1) .. text,
  }
end

---@param plan kiln.Plan
---@param files kiln.remote.Files
---@param tree string
---@return table[] layers each with fields, and the folder that their relative paths start from
local function describe_layers(plan, files, tree)
  local fields, layers = files:path_fields(plan, tree), {}
  for field in pairs(PLAIN_FIELDS) do fields[field] = plan[field] end
  for _, source in ipairs(plan.all_sources) do
    if source.text then layers[#layers + 1] = inline_layer(plan, source, tree) end
  end
  local header_root = path.nested(tree, plan.header_root or plan.root)
  layers[#layers + 1] = { fields = { headers = fields.headers }, folder = header_root }
  fields.headers = nil
  layers[#layers + 1] = { fields = fields, folder = path.nested(tree, plan.root) }
  return layers
end

---@param connection kiln.remote.Connection
---@param plan kiln.Plan
---@param import any
---@return any stand_in for a builder or a module over there
local function send_import(connection, plan, import)
  if values.owner(import) then return import end
  local record = modules.record_of(import)
  if record and not record.plan.builder then
    error(("%s: its import '%s' has no sources to send; import what box:load_module returns")
      :format(plan.name, record.plan.name), 0)
  end
  return M.send_builder(connection, record and record.plan.builder or import)
end

local Sending = { __close = function(sending) sending[1].is_sending = false end }

---Sends what has changed of a builder and its imports.
---@param connection kiln.remote.Connection
---@param builder kiln.Builder
---@return any stand_in for the same builder over there
function M.send_builder(connection, builder)
  local spec, plan = builders.layer_of(builder, "load").original, plans.resolve(builder)
  local staged, imports, identities = connection.staged[spec] or {}, {}, { identity.number_of(plan.wrap) }
  if staged.is_sending then error(("%s: it imports itself, or its wrap uses its own builder"):format(plan.name), 0) end
  connection.staged[spec], staged.is_sending = staged, true
  local _ <close> = setmetatable({ staged }, Sending)
  for index, import in ipairs(plan.imports) do
    imports[index] = send_import(connection, plan, import)
    table.insert(identities, identity.number_of(imports[index]))
  end
  local files = file_sets.gather(plan)
  local count = M.send_files(connection, files.contents, list.keys(files.absent), files.folders)
  plan.log("sent %d of %d files to %s", count, #list.keys(files.contents), connection.name)
  local layers = describe_layers(plan, files, connection.trees[1])
  local key = system.hash(settings.describe(layers) .. table.concat(identities, " "))
  if staged.key ~= key then
    local wrap <close> = plan.wrap and M.pack(connection, plan.wrap, "the wrap of " .. plan.name, plan.lua_files)
    staged.stand_in, staged.key = connection:request("builder", layers, imports, wrap), key
    if wrap then wrap.captures:keep(wrap, staged) end
  end
  return staged.stand_in
end

return M
