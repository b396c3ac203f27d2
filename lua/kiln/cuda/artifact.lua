-- Sources to artifacts. A unit is one translation unit with its snapshot and flags; an artifact is what compiling it
-- gives, as plain data that the cache or an export can hold. Nothing here touches the driver.
local caches = require "kiln.build.cache"
local flags = require "kiln.cuda.flags"
local list = require "kiln.util.list"
local nvrtc = require "kiln.build.cuda_toolkit"
local snapshots = require "kiln.source.snapshot"
local system = require "kiln.core.system"
local tasks = require "kiln.build.task"

local M = {}

---@class kiln.cuda.Unit
---@field name string the module's
---@field path string
---@field sources kiln.Source[] the unit's own, then the headers that -include names
---@field snapshot kiln.Snapshot
---@field flags kiln.cuda.Flags
---@field dtypes string[]? set if it is compiled for each
---@field cache kiln.Cache
---@field log fun(format: string, ...)
---@field keys table<string, true> the cache entries that it has used

---@class kiln.cuda.Request
---@field device integer? the compute capability that the code must run on
---@field dtype string?
---@field expression string? a template kernel to instantiate; or several, one to a line
---@field host ("bare"|"described")? those are for a host half; a bare artifact lists no kernels or variables
---@field type string? a type to describe, as the parameter of a kernel named kiln_type_probe
---@field cubin string? machine code for this architecture, in place of PTX and signatures

---@class kiln.cuda.Artifact
---@field code string PTX, or a cubin
---@field architecture string such as "75"
---@field wants_cubin true? its flags take effect only in a cubin
---@field nvrtc integer the compiler's version
---@field symbol string that of each of the request's expressions, with spaces between
---@field kernels kiln.cuda.Kernel[]
---@field variables kiln.cuda.Variable[]
---@field constants table<string, number>
---@field unsigned table<string, true>? those that are negative only in Lua
---@field outline kiln.cuda.Outline
---@field absent_headers string[]

---@param snapshot kiln.Snapshot
---@return boolean
local function names_scalar(snapshot)
  for name, text in pairs(snapshot.files) do
    local is_users = name:sub(1, #snapshots.KILN_INCLUDE) ~= snapshots.KILN_INCLUDE
    for _, word in ipairs(is_users and { "kiln_scalar", "kiln_acc", "KILN_SCALAR_" } or {}) do
      if text:find(word, 1, true) then return true end
    end
  end
  return false
end

---@param plan kiln.Plan
---@param parsed kiln.cuda.Flags
---@return kiln.Source[]
local function forced_headers(plan, parsed)
  local headers = {}
  for index, name in ipairs(parsed.forced) do
    local found = snapshots.resolve(snapshots.take({}, parsed.include_dirs), name, plan.root .. "/.")
    headers[index] = { path = found or error(("%s: cuda_flags: cannot find %s"):format(plan.name, name), 0) }
  end
  return headers
end

---Reads the plan's CUDA sources, once and for all.
---@param plan kiln.Plan
---@return kiln.cuda.Unit[]
function M.units(plan)
  local parsed, units = flags.parse(plan), {}
  local forced = forced_headers(plan, parsed)
  for index, source in ipairs(plan.cuda_sources) do
    local sources = list.append({ source }, forced)
    local snapshot = snapshots.take(sources, parsed.include_dirs)
    if snapshot.frameworks then flags.add(parsed, require("kiln.source.frameworks").cuda_definitions(snapshot)) end
    units[index] = {
      name = plan.name, path = source.path, sources = sources, snapshot = snapshot, flags = parsed, keys = {},
      dtypes = plan.dtypes and names_scalar(snapshot) and plan.dtypes or nil, cache = plan.cache, log = plan.log,
    }
  end
  return units
end

---The dtype that a unit is first compiled for.
---@param unit kiln.cuda.Unit
---@return string?
function M.first_dtype(unit)
  if not unit.dtypes then return nil end
  return list.contains(unit.dtypes, "float32") and "float32" or unit.dtypes[1]
end

---Changes with anything in the unit that could change its code.
---@param unit kiln.cuda.Unit
---@return string
function M.digest(unit)
  local parsed = unit.flags
  return caches.key({
    "cuda", unit.snapshot.digest, parsed.options, parsed.architectures, parsed.toolkit_dirs, parsed.include_dirs,
    parsed.standard or "",
  })
end

---Where NVRTC is absent, its part of an artifact's key is unknown. So each build also leaves an entry under the rest of
---the key, which names the artifact.
local function fetch_without_compiler(unit, key)
  local last = unit.cache:get(key)
  local artifact = last and unit.cache:get(last.key)
  if artifact then unit.log("cache hit: %s", unit.cache:path(last.key)) end
  return artifact
end

---Gives the artifact for a cache key, and its origin. `fetch` would get them from the cache or from NVRTC.
---@alias kiln.cuda.Obtain fun(key: string, fetch: fun(): table, string): table, string

---@param unit kiln.cuda.Unit
---@param request kiln.cuda.Request
---@param obtain kiln.cuda.Obtain?
---@return kiln.cuda.Artifact? artifact nil when it is not cached and there is no NVRTC; other failures raise
---@return string origin "cache" or "compiled"; or the reason
function M.fetch(unit, request, obtain)
  if system.prebuilt_only then return nil, "this host loads prebuilt modules only" end
  local general = caches.key({
    M.digest(unit), tostring(request.device), request.dtype or "", request.expression or "", request.type or "",
    tostring(request.cubin), request.host or "",
  })
  local toolkit, reason = nvrtc.locate()
  if not toolkit then
    local artifact = fetch_without_compiler(unit, general)
    return artifact, artifact and "cache" or reason
  end
  local key = caches.key({ general, toolkit.identity, toolkit.include_dirs })
  unit.keys[key], unit.keys[general] = true, true
  local function build()
    return require("kiln.cuda.compile").build(unit, request)
  end
  local function fetch()
    local artifact, origin = unit.cache:fetch(key, tasks.start(unit.name), unit.log, build)
    if origin == "compiled" then unit.cache:put(general, { key = key }) end
    return artifact, origin
  end
  if obtain then return obtain(key, fetch) end
  return fetch()
end

return M
