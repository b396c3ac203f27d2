-- A module's host halves as C++ sources, which the C part then builds like any others. Their texts are cached.
local artifacts = require "kiln.cuda.artifact"
local caches = require "kiln.build.cache"
local list = require "kiln.util.list"
local path = require "kiln.util.path"
local system = require "kiln.core.system"
local target = require "kiln.target"
local toolchain = require "kiln.build.toolchain"
local toolkits = require "kiln.build.cuda_toolkit"

local M = {}

local PREPROCESS = "kiln.launchers.preprocess"
local DEFAULT_STANDARD = "-std=gnu++17" -- as nvcc's
-- The flags that change what the preprocessor sees.
local SEEN_BY_PREPROCESSOR = { "^%-std=", "^%-[DUI].", "^%-isystem.", "^%-fopenmp", "^%-pthread$", "^%-m" }
local WITH_VALUE = list.set "-D -U -I -isystem"

---One CUDA source, for one dtype.
---@class kiln.launchers.Half
---@field index integer the source's, among the CUDA part's programs
---@field dtype string?
---@field number integer what its kernels and variables are registered under
---@field mangled string[]? the kernels that it can launch, if an export has listed them

---@param plan kiln.Plan
---@param units kiln.cuda.Unit[]
---@return kiln.launchers.Half[]
function M.halves(plan, units)
  local halves = {}
  for index, unit in ipairs(units) do
    for _, dtype in ipairs(unit.dtypes and list.keys(list.set(table.concat(unit.dtypes, " "))) or { false }) do
      local hash = system.hash(table.concat({ plan.name, unit.path, dtype or "" }, "\0"))
      halves[#halves + 1] = { index = index, dtype = dtype or nil, number = tonumber(hash:sub(1, 7), 16) }
    end
  end
  return halves
end

---@param plan kiln.Plan
---@return kiln.Compiler
---@return kiln.cuda.Toolkit
local function find_tools(plan)
  local name = plan.name
  if system.prebuilt_only then error(("%s: this host loads only prebuilt modules"):format(name), 0) end
  local compiler, no_compiler = toolchain.compiler()
  compiler = plan.destination and plan.destination.compiler or compiler
  local toolkit, no_toolkit = toolkits.locate()
  if compiler and toolkit then return compiler, toolkit end
  local reason = no_compiler or no_toolkit
  error(("%s: its host code needs a C++ compiler and CUDA's headers, but %s"):format(name, reason), 0)
end

---The module's own flags for C++, and what the host halves need beside them.
---@param plan kiln.Plan
---@param unit kiln.cuda.Unit
---@param toolkit kiln.cuda.Toolkit
---@return string[]
local function compiler_flags(plan, unit, toolkit)
  local recent = (unit.flags.standard or ""):match("^c%+%+(2%w)")
  local flags = list.append({ recent and "-std=gnu++" .. recent or DEFAULT_STANDARD }, plan.cxxflags)
  for _, folder in ipairs(list.append({}, toolkit.include_dirs, unit.flags.toolkit_dirs)) do
    if not list.contains(target.INCLUDE_DIRS, folder) then list.append(flags, { "-isystem", folder }) end
  end
  return flags
end

---@param flags string[]
---@param unit kiln.cuda.Unit
---@return string[]
local function preprocessor_flags(flags, unit)
  local kept = {}
  for index, word in ipairs(flags) do
    local is_seen = WITH_VALUE[word] or WITH_VALUE[flags[index - 1]]
    for _, pattern in ipairs(SEEN_BY_PREPROCESSOR) do is_seen = is_seen or word:find(pattern) end
    if is_seen then kept[#kept + 1] = word end
  end
  for _, option in ipairs(unit.flags.options) do
    if option:find("^%-[DU].") then kept[#kept + 1] = option end
  end
  return kept
end

---@param job kiln.launchers.Job
---@param deferral kiln.Deferral?
---@return { text: string, dependencies: kiln.Dependency[] }
local function fetch_text(job, deferral)
  local unit = job.unit
  job.key = caches.key({
    "cuda host", artifacts.digest(unit), job.dtype or "", tostring(job.number), job.compiler.identity,
    job.toolkit.identity, tostring(job.architecture), job.flags,
  })
  unit.keys[job.key] = true
  local cached = unit.cache:get(job.key)
  if cached then return cached end
  if not deferral then return require(PREPROCESS).fetch(job) end
  return deferral:result_of(job.key, PREPROCESS, function() return require(PREPROCESS).for_worker(job) end)
end

---The system's headers must see the macros that only `cuda_flags` gives, such as NDEBUG.
---@param plan kiln.Plan
---@param unit kiln.cuda.Unit
---@return string
local function own_macros(plan, unit)
  local lines = {}
  for _, definition in ipairs(unit.flags.definitions) do
    local name, value = definition:match("^([^=]*)=(.*)")
    local names_itself = value:find("%f[%w_]" .. path.literal(name) .. "%f[^%w_]") -- it would be expanded twice
    if not (names_itself or list.contains(plan.definitions, definition)) then
      lines[#lines + 1] = ("#define %s %s /**/\n"):format(name, (value:gsub("[\r\n]", " ")))
    end
  end
  return table.concat(lines)
end

---Adds the host halves to a plan's C++ sources.
---@param plan kiln.Plan
---@param units kiln.cuda.Unit[]
---@param architecture integer? the device's
---@param deferral kiln.Deferral?
---@return kiln.Dependency[] the files that only the preprocessor found
function M.add_to(plan, units, architecture, deferral)
  local compiler, toolkit = find_tools(plan)
  local flags, texts, dependencies = compiler_flags(plan, units[1], toolkit), {}, {}
  for _, half in ipairs(M.halves(plan, units)) do
    local unit = units[half.index]
    local built = fetch_text({
      unit = unit, dtype = half.dtype, number = half.number, compiler = compiler, toolkit = toolkit,
      architecture = architecture or require("kiln.cuda.flags").DEFAULT_ARCHITECTURE,
      flags = preprocessor_flags(flags, unit),
    }, deferral)
    local text = half.dtype and ("#ifdef KILN_SCALAR_IS_%s\n%s\n#endif\n"):format(half.dtype:upper(), built.text)
    texts[half.index] = (texts[half.index] or own_macros(plan, unit)) .. (text or built.text)
    list.append(dependencies, built.dependencies)
  end
  plan.cxxflags, plan.c_sources = flags, list.copy(plan.c_sources)
  for index, unit in ipairs(units) do
    local own = unit.sources[1]
    table.insert(plan.c_sources, {
      path = ("%s/<host%d>.cpp"):format(path.folder(unit.path), index), language = "c++", text = texts[index],
      label = own.label or unit.path, shown = own.shown or unit.snapshot.files[unit.path], is_translated = true,
    })
  end
  return dependencies
end

---The module's plan, with the host halves in place of its C and C++.
---@param plan kiln.Plan
---@param units kiln.cuda.Unit[]
---@param architecture integer?
---@param deferral kiln.Deferral?
---@return kiln.Plan
---@return kiln.Dependency[]
function M.own_plan(plan, units, architecture, deferral)
  local own = list.copy(plan)
  own.c_sources, own.headers, own.compiler = {}, {}, "cc"
  if plan.c_sources[1] or plan.headers[1] then own.objects = {} end -- they are linked with those
  return own, M.add_to(own, units, architecture, deferral)
end

return M
