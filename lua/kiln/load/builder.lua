-- Builders: specs, their inheritance, and reading their fields.
--
-- A builder is a chain of layers, one for each kiln.op or extend. Reading a field gives its normal form, with
-- paths made absolute from the folder of the layer that set it. A field's function gets a view of the whole
-- builder whose `parent` starts below the function's own layer.
local fields = require "kiln.load.fields"
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local path = require "kiln.util.path"
local suggest = require "kiln.util.suggest"

local M = {}

---Where a spec was declared.
---@class kiln.Site
---@field file string? the Lua file's absolute path
---@field chunk string its name in messages
---@field source string? the code itself, for a chunk loaded from a string
---@field line integer
---@field folder string

---@class kiln.Layer
---@field spec table
---@field original table the caller's own table, of which `spec` is a copy
---@field site kiln.Site
---@field below kiln.Layer?
---@field exported kiln.Record? the module of an export that this spec declared; set by kiln.ship.unpack_wrap

-- top: the builder's last layer. from: where field lookups start. own: the layer that `parent` lies below.
---@type table<table, { top: kiln.Layer, from: kiln.Layer?, own: kiln.Layer? }>
local views = setmetatable({}, { __mode = "k" })

---The builder's methods; kiln.api.load adds those that build.
M.methods = {}

---Set while kiln.ship.unpack_wrap runs a file again. `using` may stop that file.
---@type { declared: fun(layer: kiln.Layer), using: fun(builder: table) }?
M.observer = nil

local metatable = { __metatable = "kiln.builder" }

---@return table
local function view(top, from, own)
  local object = setmetatable({}, metatable)
  views[object] = { top = top, from = from, own = own }
  return object
end

---@param from kiln.Layer?
---@param field string
---@return kiln.Layer?
local function layer_with(from, field)
  while from and from.spec[field] == nil do from = from.below end
  return from
end

---@param top kiln.Layer
---@param from kiln.Layer?
---@param field string
---@return any
local function read(top, from, field)
  local layer = layer_with(from, field)
  if not layer then
    return field == "root" and (from or top).site.folder or fields.normalize[field](nil, field, "/")
  end
  local value = layer.spec[field]
  if type(value) == "function" and field ~= "wrap" then value = value(view(top, top, layer)) end
  local root = field ~= "root" and layer_with(top, "root") and read(top, top, "root") or layer.site.folder
  return fields.normalize[field](value, field, root)
end

function metatable.__index(object, key)
  local state = views[object]
  if key == "parent" then
    local below = state.own and state.own.below
    return view(state.top, below, below)
  elseif fields.normalize[key] then
    return read(state.top, state.from, key)
  end
  return M.methods[key] or error(("a builder has no '%s'%s"):format(key, suggest.hint(key, fields.normalize)), 0)
end

function metatable.__newindex(_, key)
  error(("a builder cannot be changed; use builder:extend { %s = ... }"):format(key), 0)
end

function metatable.__tostring(object)
  return "builder: " .. (object.name or "(inline)")
end

---@param source string as debug.getinfo gives it
---@param chunk string
---@param line integer
---@return kiln.Site
function M.site(source, chunk, line)
  local name = source:sub(1, 1) == "@" and path.absolute(source:sub(2)) or nil
  return {
    file = name,
    chunk = chunk,
    source = not source:find("^[@=]") and source or nil,
    line = line,
    folder = name and path.folder(name) or file.real_path(".") or "/",
  }
end

---@param object any
---@param caller string
---@return kiln.Layer
function M.layer_of(object, caller)
  local state = views[object] or error(("%s: expected a builder; call it as builder:%s()"):format(caller, caller), 0)
  return state.top
end

---@param spec any
---@param site kiln.Site
---@param caller string
---@param base table? the builder to derive from
---@return table builder
function M.new(spec, site, caller, base)
  if type(spec) ~= "table" or views[spec] then
    error(("%s: expected a table of fields, got %s"):format(caller, views[spec] and "a builder" or type(spec)), 0)
  end
  suggest.check_keys(caller, spec, fields.normalize)
  for field, value in pairs(spec) do
    if type(value) ~= "function" then fields.normalize[field](value, field, "/") end
  end
  local layer = { spec = list.copy(spec), original = spec, site = site, below = base and M.layer_of(base, "extend") }
  if M.observer then M.observer.declared(layer) end
  return view(layer, layer, layer)
end

---Changes fields on a builder's behalf: its root and its place of declaration stay.
---@param builder table
---@param spec table
---@return table builder
function M.derive(builder, spec)
  return M.new(spec, views[builder].top.site, "extend", builder)
end

---@param builder table
---@param field string
---@return kiln.Layer layer that sets the field, or else the last one
function M.layer_setting(builder, field)
  return layer_with(views[builder].top, field) or views[builder].top
end

---Where a field was set, and the folder that its relative paths start from.
---@param builder table
---@param field string
---@return kiln.Site site
---@return string root
function M.origin(builder, field)
  local top = views[builder].top
  local site = M.layer_setting(builder, field).site
  return site, layer_with(top, "root") and builder.root or site.folder
end

return M
