-- Everything that compiling a module's C needs, as plain data that can go to another thread or process.
local caches = require "kiln.build.cache"
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local macros = require "kiln.c.declarations.macros"
local path = require "kiln.util.path"
local snapshots = require "kiln.source.snapshot"
local system = require "kiln.core.system"
local target = require "kiln.target"
local toolchain = require "kiln.build.toolchain"
local units = require "kiln.core.unit"

local M = {}

---@class kiln.UnitSource: kiln.Source
---@field headers table<string, true>? on the unit made for `headers`: the files whose declarations are bound
---@field listed string? on that unit: the field as it was given, for messages
---@field suffix string? code to put after it

---@class kiln.Request
---@field name string
---@field snapshot kiln.Snapshot
---@field sources kiln.UnitSource[]
---@field macros string[] -D and -U words
---@field macro_probes string
---@field flags kiln.Flags
---@field system_dirs string[] searched before the compiler's own
---@field shared string[] paths of shared libraries
---@field objects { path: string, hash: string }[] .o and .a files
---@field nvidias_runtime string? the path of libcudart, if one of those is from nvcc
---@field check boolean
---@field prefix string starts the glue's symbols
---@field cache_folder string?
---@field cache_owner string
---@field compiler kiln.Compiler?
---@field no_compiler string? why there is none
---@field key string
---@field surroundings string[]? what else the key depends on: system_dirs, what they provide, and the libraries
---@field preprocessed string[]? the units as TinyCC saw them, to compile in place of the sources
---@field entered string[]? with those: by unit, the static functions that TinyCC's code is to call, with commas between
---@field keeps_variables boolean? it is for a reload, and its variables may be those of earlier code
---@field keeps_functions string[]? with that, the functions whose addresses earlier code may have given out
---@field is_program boolean? only its `main` will be called, so its C++ need not be bound
---@field is_urgent boolean? someone waits for it, so it does not queue behind other background builds
---@field target_flags string[]? in place of the flag for this machine's processor

---Whether the sources include a CUDA header that is not among their own.
---@param snapshot kiln.Snapshot
---@return boolean
local function wants_cuda_headers(snapshot)
  for _, name in ipairs(snapshot.missing) do
    if toolchain.is_cuda_header(name) then return true end
  end
  return false
end

---A dependency notices a change in a header, but not a new header that comes earlier on the path, nor a change in
---a file that only a flag names, as in -Wl,--whole-archive,libx.a.
---@param request kiln.Request
---@return string[]
local function describe_surroundings(request)
  local found, seen = list.append({}, request.system_dirs), {}
  for _, name in ipairs(found[1] and request.snapshot.order or {}) do
    for _, header in snapshots.includes(request.snapshot.files[name]) do
      for _, folder in ipairs(seen[header] and {} or request.system_dirs) do
        if file.stat(folder .. "/" .. header) then found[#found + 1] = folder .. "/" .. header end
      end
      seen[header] = true
    end
  end
  for _, name in ipairs(request.shared) do found[#found + 1] = tostring((file.stat(name) or {}).modified_ns) end
  local flags = request.flags
  for _, word in ipairs(list.append({}, flags.link, flags.c, flags.cxx)) do
    for name in word:gmatch("[^,=]+") do
      local status = not name:find("^%-") and file.stat(name)
      if status and status.is_regular then found[#found + 1] = status.stamp end
    end
  end
  return list.append(found, path.from_environment("CPLUS_INCLUDE_PATH"))
end

---The cache key. It leaves out only what the entry's dependencies cover.
---@param request kiln.Request
---@return string
function M.key(request)
  local flags, units_text, objects = request.flags, {}, {}
  for index, source in ipairs(request.sources) do units_text[index] = source.path .. (source.suffix or "") end
  for index, object in ipairs(request.objects) do objects[index] = object.hash end
  return caches.key({
    "c", request.snapshot.digest, request.snapshot.include_dirs, units_text, request.macros, request.macro_probes,
    flags.c, flags.cxx, flags.link, flags.forced, request.surroundings or "", request.shared, objects,
    tostring(request.check), request.target_flags or "", request.prefix, request.preprocessed or "",
    request.compiler and request.compiler.identity or "", system.cpu(), request.keeps_functions or "",
    request.is_program and "program" or "", request.entered or "",
  })
end

---@param request kiln.Request
---@param changes table
---@return kiln.Request
function M.derive(request, changes)
  local derived = list.copy(request)
  for key, value in pairs(changes) do derived[key] = value end
  derived.key = M.key(derived)
  return derived
end

---@param plan kiln.Plan
---@param snapshot kiln.Snapshot
---@param macro_names table<string, boolean>
local function inspect_texts(plan, snapshot, macro_names)
  for _, name in ipairs(snapshot.order) do
    local text = snapshot.files[name]
    if not name:find("^/<") then macros.collect(text, macro_names) end
    if #text > units.MAX_NESTING and units.nesting(text) > 4 * units.MAX_NESTING then -- #if branches may each open some
      error(("%s: %s nests brackets deeper than the limit of %d"):format(plan.name, name, units.MAX_NESTING), 0)
    end
  end
end

---@param plan kiln.Plan
---@return kiln.Flags
local function sort_flags(plan)
  local flags = {
    c = {}, cxx = {}, link = {}, macros = {}, include_dirs = {}, system_dirs = {}, forced = {}, libraries = {},
    library_dirs = {}, objects = {},
  }
  if plan.pkg_config[1] then plan = require("kiln.c.pkg_config").with_flags(plan) end
  if plan.cflags[1] or plan.cxxflags[1] or plan.ldflags[1] then require("kiln.c.flags").sort(plan, flags) end
  return flags
end

---@param plan kiln.Plan
---@return kiln.Request
function M.new(plan)
  local flags, macro_names = sort_flags(plan), list.copy(plan.defines)
  local include_dirs, sources = list.append({}, plan.include_dirs, flags.include_dirs), list.append({}, plan.c_sources)
  local system_dirs =
    list.append({}, flags.system_dirs, path.from_environment("CPATH"), path.from_environment("C_INCLUDE_PATH"))
  for index = #include_dirs, 1, -1 do -- as gcc does, since these must keep their order
    for _, folder in ipairs(target.INCLUDE_DIRS) do
      if include_dirs[index] == folder then table.remove(include_dirs, index) end
    end
  end
  local forced = {}
  for index, name in ipairs(flags.forced) do
    local here = path.absolute(name, plan.root)
    if file.stat(here) then flags.forced[index], forced[#forced + 1] = here, { path = here } end
  end
  for name in pairs(macro_names) do macro_names[name] = not name:find("(", 1, true) end
  if plan.headers[1] then
    table.insert(sources, require("kiln.c.declarations.headers").source(plan, include_dirs, system_dirs, macro_names))
  end
  local snapshot = snapshots.take(list.append({}, sources, forced), include_dirs)
  inspect_texts(plan, snapshot, macro_names)
  local for_cuda = snapshot.frameworks and list.contains(plan.definitions, "WITH_CUDA=1")
    and require("kiln.source.frameworks").cuda_definitions(snapshot) or {}
  local toolkit = (for_cuda[1] or wants_cuda_headers(snapshot)) and require("kiln.build.cuda_toolkit").locate()
  local request = {
    name = plan.name, snapshot = snapshot, sources = sources, flags = flags, check = plan.check,
    is_program = plan.is_program, shared = {}, objects = {},
    system_dirs = list.append(system_dirs, toolkit and toolkit.include_dirs or {}), macros = {}, key = "",
    macro_probes = macros.probes(macro_names), prefix = "kiln_glue_", cache_folder = plan.cache.folder,
    cache_owner = plan.cache.owner,
  }
  for index, definition in ipairs(list.append({}, plan.definitions, for_cuda)) do
    request.macros[index] = "-D" .. definition
  end
  list.append(request.macros, flags.macros)
  request.compiler, request.no_compiler = toolchain.compiler()
  if plan.objects[1] or plan.libraries[1] or flags.objects[1] or flags.libraries[1] then
    require("kiln.c.libraries").add(request, plan)
  end
  request.surroundings = describe_surroundings(request)
  request.key = M.key(request)
  return request
end

---@param request kiln.Request
---@return boolean
function M.has_cxx(request)
  for _, source in ipairs(request.sources) do
    if source.language == "c++" then return true end
  end
  return false
end

---@param request kiln.Request
---@return string? reason why TinyCC is out of the question, known without reading the code
function M.rules_out_tinycc(request)
  if M.has_cxx(request) then return "TinyCC does not compile C++" end
  if request.flags.needs_cc then return ("TinyCC cannot honour the flag %s"):format(request.flags.needs_cc) end
  return request.objects[1] and "TinyCC cannot be trusted to link another compiler's objects" or nil
end

---@param request kiln.Request
---@return kiln.Cache
function M.cache(request)
  return caches.open(request.cache_folder, request.cache_owner)
end

---The text that a preprocessor is given for one source: macros, the code, and the probes for its own macros.
---@param request kiln.Request
---@param source kiln.UnitSource
---@param forced string[]? more headers to include first
---@param mirror string? the folder that holds a copy of the snapshot
---@return string
function M.unit_text(request, source, forced, mirror)
  local lines = { '#line 1 "<defines>"\n#define KILN_LEN(count) __kiln_len(count)\n' }
  for _, word in ipairs(request.macros) do
    local name, value = word:match("^..([^=]*)=?"), word:match("=(.*)") or "1"
    lines[#lines + 1] = ("#undef %s\n"):format(name:match("^[^(]*"))
    if word:sub(2, 2) == "D" then
      lines[#lines + 1] = ("#define %s %s /**/\n"):format(name, (value:gsub("[\r\n]", " ")))
    end
  end
  for _, name in ipairs(list.append({}, request.flags.forced, forced or {})) do
    if mirror and request.snapshot.files[name] then name = path.nested(mirror, name) end
    lines[#lines + 1] = (name:find('"') and "#include <%s>\n" or '#include "%s"\n'):format(name)
  end
  if not source.label then lines[#lines + 1] = snapshots.line_directive(1, source.path) end
  list.append(lines, { request.snapshot.files[source.path], "\n\n", source.suffix or "", "\n", request.macro_probes })
  return table.concat(lines)
end

return M
