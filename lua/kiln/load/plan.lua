-- A builder resolved: every field evaluated once, globs expanded, and inline code located in its Lua file.
local builders = require "kiln.load.builder"
local caches = require "kiln.build.cache"
local list = require "kiln.util.list"
local path = require "kiln.util.path"
local snapshots = require "kiln.source.snapshot"
local system = require "kiln.core.system"

local M = {}

---Settings for every load; the command's --verbose and --check set them.
---@type table<string, any>
M.defaults = { verbose = false, check = false }

---It has every field of the spec, in normal form, and these.
---@class kiln.Plan
---@field name string
---@field root string
---@field builder table
---@field all_sources kiln.Source[] in every language
---@field c_sources kiln.Source[] C and C++
---@field cuda_sources kiln.Source[]
---@field own_definitions string[] each "NAME=value": Kiln's version, and `defines`
---@field definitions string[] those, and what a language adds once it is decided on, such as WITH_CUDA
---@field header_root string? the folder that relative names in `headers` start from
---@field include_dirs string[]
---@field cuda_flags string[]
---@field dtypes string[]? nil when there are none
---@field with_cuda boolean|"auto"
---@field cache kiln.Cache
---@field machine string? the name of the remote machine that has the code
---@field destination kiln.ship.Destination? what an export of it is compiled for
---@field log fun(format: string, ...) writes a line when `verbose` is set
---@field [string] any

---By a source's extension.
M.LANGUAGES = { c = "c", cu = "cuda", cc = "c++", cpp = "c++", cxx = "c++" }
local INLINE = { c = "c", cxx = "cpp", cuda = "cu" } -- the extension for each field's code
local EXTENSIONS_IN_WORDS = ".c, .cc, .cpp or .cu"

---The offset in `text` of the copy of `code` that starts nearest to `line`, and the line it starts on.
---@param text string
---@param code string
---@param line integer
---@return integer? offset
---@return integer line
local function locate(text, code, line)
  local best, best_line, counted, current = nil, 0, 0, 1
  local offset = text:find(code, 1, true)
  while offset do
    for _ in text:sub(counted + 1, offset - 1):gmatch("\n") do current = current + 1 end
    counted = offset - 1
    if not best or math.abs(current - line) < math.abs(best_line - line) then best, best_line = offset, current end
    offset = current <= line and text:find(code, offset + #code, true) or nil
  end
  return best, best_line
end

---@param builder table
---@param field "c"|"cxx"|"cuda"
---@param code string
---@return kiln.Source
local function inline_source(builder, field, code)
  local site, root = builders.origin(builder, field)
  code = snapshots.clean(code, ("the inline '%s' code"):format(field))
  local ok, text = true, site.source
  if site.file then ok, text = pcall(snapshots.read, site.file) end
  local offset, line = nil, 1
  if ok and text then offset, line = locate(text, code, site.line) end
  local source = { path = path.absolute("<inline>." .. INLINE[field], root), language = M.LANGUAGES[INLINE[field]] }
  local name = site.file or site.chunk:gsub("^<([^>]*)>?", "%1") -- as "<stdin>", it would pass for the compiler's own
  if offset and text then
    local indent = #text:sub(math.max(1, offset - 200), offset - 1):reverse():match("[^\n]*")
    source.label, source.shown = name, text
    source.text = snapshots.line_directive(line, source.label) .. (" "):rep(indent) .. code
  else -- the code was computed, so its lines count from its own start
    source.label, source.shown = ("%s:%d (%s)"):format(name, site.line, field), code
    source.text = snapshots.line_directive(1, source.label) .. code
  end
  return source
end

---@param plan kiln.Plan
local function add_sources(plan)
  local seen = {}
  local function add(source)
    if seen[source.path] then return end
    seen[source.path] = true
    table.insert(plan.all_sources, source)
    if source.language == "c" or source.language == "c++" then table.insert(plan.c_sources, source) end
    if source.language == "cuda" then table.insert(plan.cuda_sources, source) end
  end
  for _, pattern in ipairs(plan.sources) do
    local is_glob, matched = pattern:find("*", 1, true), false
    for _, name in ipairs(is_glob and path.glob(pattern) or { pattern }) do
      local language = M.LANGUAGES[path.extension(name)]
      if language then
        matched = true
        add({ path = name, language = language })
      elseif not is_glob then
        local hint = name:find("%.cuh$") and "; #include it from `cuda`" or ""
        error(("%s: the source %s is not a %s file%s"):format(plan.name, name, EXTENSIONS_IN_WORDS, hint), 0)
      end
    end
    if not matched then error(("%s: no source matches %s"):format(plan.name, pattern), 0) end
  end
  for _, field in ipairs({ "c", "cxx", "cuda" }) do
    if plan[field] and plan[field] ~= "" then add(inline_source(plan.builder, field, plan[field])) end
  end
end

local VERSION_DEFINITIONS = {
  "KILN_VERSION=" .. system.version,
  "KILN_VERSION_MAJOR=" .. system.version // 10000,
  "KILN_VERSION_MINOR=" .. system.version // 100 % 100,
  "KILN_VERSION_PATCH=" .. system.version % 100,
}

local function ignore() end

---@param builder table
---@return kiln.Plan
function M.resolve(builder)
  local plan = builders.read_all(builder)
  plan.builder, plan.all_sources, plan.c_sources, plan.cuda_sources = builder, {}, {}, {}
  for field, default in pairs(M.defaults) do
    if plan[field] == nil then plan[field] = default end
  end
  if plan.headers[1] then plan.header_root = select(2, builders.origin(builder, "headers")) end
  local first = plan.sources[1] or plan.headers[1]
  plan.name = plan.name or first and first:match("([^/*]+)%.[^./]*$") or "inline"
  plan.dtypes = plan.dtypes[1] and plan.dtypes or nil
  plan.cache = caches.open(plan.cache_dir or caches.default_folder(), caches.owner_of(plan.name, plan.root))
  plan.log = plan.verbose and function(format, ...) system.log(plan.name .. ": " .. format:format(...)) end or ignore
  add_sources(plan)
  local own = next(plan.defines) and require("kiln.load.defines").spell(plan.defines) or {}
  plan.own_definitions = list.append({}, VERSION_DEFINITIONS, own)
  plan.definitions = plan.own_definitions
  return plan
end

return M
