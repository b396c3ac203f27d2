-- Builders: the fields of a spec, their inheritance, and reading them.
--
-- A builder is a chain of layers, one for each kiln.op or extend. Reading a field gives its normal form, with
-- paths made absolute from the folder of the layer that set it. A field's function gets a view of the whole
-- builder whose `parent` starts below the function's own layer.
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local path = require "kiln.util.path"

local M = {}

---@param name any
---@param known table<string, any>
---@return string
local function hint(name, known)
  return require("kiln.util.suggest").hint(name, known)
end

---@param field string
---@param expected string
---@param value any
local function refuse(field, expected, value)
  local got = type(value) == "string" and ("'%s'"):format(value) or type(value)
  error(("kiln.op: '%s' must be %s, got %s"):format(field, expected, got), 0)
end

---@param lua_type string
---@return fun(value: any, field: string): any
local function of_type(lua_type)
  return function(value, field)
    if value ~= nil and type(value) ~= lua_type then refuse(field, "a " .. lua_type, value) end
    return value
  end
end

local text, boolean = of_type("string"), of_type("boolean")

---@param expected string
---@param default any
---@param choices table<any, true>
---@return fun(value: any, field: string): any
local function one_of(expected, default, choices)
  return function(value, field)
    if value == nil then return default end
    if not choices[value] then refuse(field, expected, value) end
    return value
  end
end

---Flattens nested lists, dropping empty strings and the `false` or nil that a condition leaves.
---@param value any
---@param field string
---@param is_item fun(value: any): boolean
---@param expected string
---@return any[]
local function flatten(value, field, is_item, expected)
  local items = {}
  local function visit(item, depth)
    if not item or item == "" then return end
    if is_item(item) then
      items[#items + 1] = item
    elseif type(item) == "table" and depth < 16 then
      local positions = {}
      for key in pairs(item) do
        if math.type(key) ~= "integer" then refuse(field, expected, "a table with the key " .. tostring(key)) end
        positions[#positions + 1] = key
      end
      table.sort(positions)
      for _, position in ipairs(positions) do visit(item[position], depth + 1) end
    else
      refuse(field, expected, item)
    end
  end
  visit(value, 0)
  return items
end

local function is_text(value)
  return type(value) == "string" and not value:find("\0", 1, true)
end

local function strings(value, field)
  return flatten(value, field, is_text, "a string or a list of strings")
end

local function paths(value, field, root)
  local items = strings(value, field)
  for index, item in ipairs(items) do items[index] = path.absolute(item, root) end
  return items
end

local function one_path(value, field, root)
  return text(value, field) and path.absolute(value, root)
end

-- One string is a pasted command line. In a list an item is one word, unless it plainly holds several.
local function flags(value, field)
  local words = {}
  for _, item in ipairs(strings(value, field)) do
    local is_line = item == value or item:find("^%-[%w-]+%s") or item:find("%s%-")
    list.append(words, is_line and require("kiln.util.words").split(item) or { item })
  end
  return words
end

local function defines(value, field)
  local found = {}
  for key, setting in pairs(of_type("table")(value, field) or {}) do
    if math.type(key) == "integer" and is_text(setting) then -- { "FAST", "N=16" }
      key, setting = setting:match("^([^=]*)=?"), setting:match("=(.*)") or true
    end
    if key ~= "" then
      local is_line = is_text(setting) and not setting:find("[\r\n]")
      if type(key) ~= "string" or not (key:find("^[%a_][%w_]*$") or key:find("^[%a_][%w_]*%([%w_,. ]*%)$")) then
        refuse(field, "keyed by macro names", tostring(key))
      elseif not (is_line or type(setting) == "number" or type(setting) == "boolean") then
        refuse(field .. "." .. key, "a number, a boolean or one line of text", setting)
      end
      found[key] = setting
    end
  end
  return found
end

local DTYPES = list.set [[bool int8 int16 int32 int64 uint8 uint16 uint32 uint64
  float16 bfloat16 float32 float64 complex64 complex128]]

local function dtypes(value, field)
  local names = strings(value, field)
  for _, name in ipairs(names) do
    if not DTYPES[name] then error(("kiln.op: unknown dtype '%s'%s"):format(name, hint(name, DTYPES)), 0) end
  end
  return names
end

local function is_importable(item)
  return getmetatable(item) == "kiln.builder" or require("kiln.load.module").record_of(item) ~= nil
end

local function imports(value, field)
  return flatten(value, field, is_importable, "a list of builders from kiln.op, or of modules")
end

---What gives each field its normal form, from its value, its name and the folder that relative paths start from.
---@type table<string, fun(value: any, field: string, root: string): any>
local FIELDS = {
  name = text,
  sources = paths,
  c = text,
  cxx = text,
  cuda = text,
  root = one_path,
  headers = strings,
  include_dirs = paths,
  defines = defines,
  cflags = flags,
  cxxflags = flags,
  cuda_flags = flags,
  ldflags = flags,
  pkg_config = strings,
  libraries = strings,
  library_dirs = paths,
  objects = paths,
  imports = imports,
  with_cuda = one_of('true, false or "auto"', "auto", { [true] = true, [false] = true, auto = true }),
  dtypes = dtypes,
  compiler = one_of('"auto", "tcc" or "cc"', "auto", { auto = true, tcc = true, cc = true }),
  prebuilt = one_path,
  lua_files = paths,
  check = boolean,
  keep_state = boolean,
  verbose = boolean,
  cache_dir = one_path,
  wrap = of_type("function"),
}
M.FIELDS = FIELDS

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

---Is told of each spec that is declared, and of each builder that is about to be built. `using` may raise or yield.
---@alias kiln.Observer { declared: fun(layer: kiln.Layer), using: fun(builder: table) }

---@type kiln.Observer?
local observer = nil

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
  if not layer and field == "root" then return (from or top).site.folder end
  if not layer then return FIELDS[field](nil, field, "/") end
  local value = layer.spec[field]
  if type(value) == "function" and field ~= "wrap" then value = value(view(top, top, layer)) end
  local root = layer.site.folder
  if field ~= "root" and layer_with(top, "root") then root = read(top, top, "root") end
  return FIELDS[field](value, field, root)
end

function metatable.__index(object, key)
  local state = views[object]
  if key == "parent" then
    local below = state.own and state.own.below
    return view(state.top, below, below)
  elseif FIELDS[key] then
    return read(state.top, state.from, key)
  end
  return M.methods[key] or error(("a builder has no '%s'%s"):format(key, hint(key, FIELDS)), 0)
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
  for field, value in pairs(spec) do
    if not FIELDS[field] then require("kiln.util.suggest").check_keys(caller, spec, FIELDS) end
    if type(value) ~= "function" then FIELDS[field](value, field, "/") end
  end
  local layer = { spec = list.copy(spec), original = spec, site = site, below = base and M.layer_of(base, "extend") }
  if observer then observer.declared(layer) end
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

---Every field, in its normal form.
---@param builder table
---@return table<string, any>
function M.read_all(builder)
  local state, values = views[builder], {}
  for field in pairs(FIELDS) do values[field] = read(state.top, state.from, field) end
  return values
end

---Resumes a coroutine, and tells an observer what it does with builders.
---@param thread thread
---@param given kiln.Observer
---@return boolean ok
---@return any failure
function M.observe(thread, given)
  local outer = observer
  observer = given
  local ok, failure = coroutine.resume(thread)
  observer = outer
  return ok, failure
end

---Tells the observer, if there is one, that a builder is about to be built.
---@param builder table?
---@return boolean is_observed
function M.announce(builder)
  if observer and builder then observer.using(builder) end
  return observer ~= nil
end

return M
