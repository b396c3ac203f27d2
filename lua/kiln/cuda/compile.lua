-- Runs NVRTC on a translation unit. This is the cold path: a cache hit never loads it.
local caches = require "kiln.build.cache"
local diagnostics = require "kiln.source.diagnostics"
local file = require "kiln.core.file"
local flags = require "kiln.cuda.flags"
local list = require "kiln.util.list"
local nvrtc = require "kiln.build.cuda_toolkit"
local path = require "kiln.util.path"
local signatures = require "kiln.cuda.signatures"
local sources = require "kiln.cuda.source"
local symbols = require "kiln.cuda.symbols"
local system = require "kiln.core.system"
local target = require "kiln.target"
local traits = require "kiln.cuda.traits"

local M = {}

local NEEDS_CCCL = list.set "cub cuda thrust cooperative_groups"
local SET_ONCE = list.set "ftz fmad prec-div prec-sqrt maxrregcount"
local PROBE_FILE = "kiln_probes"
local TYPE_PROBE = '\nextern "C" __global__ void kiln_type_probe(%s *kiln_value) { ++kiln_value; }\n'
-- From this version NVRTC starts the driver for a cache of its own, unless it is told not to.
local HAS_OWN_CACHE = 12090
-- Before this one, -G describes no function that a macro defines, and fails on any that calls another.
local DESCRIBES_MACROS = 12090
-- From this one CCCL refuses older standards.
local NEEDS_CXX17 = 13000

---@class kiln.cuda.Job
---@field unit kiln.cuda.Unit
---@field request kiln.cuda.Request
---@field compiler any from kiln.core.nvrtc
---@field version integer
---@field architecture string
---@field include_dirs string[]
---@field prepared kiln.cuda.Prepared
---@field for_types kiln.cuda.Prepared? the source to learn the kernels' types from, if they are wanted
---@field first_types any[]? the results of its first compile, until they are read

---@param job kiln.cuda.Job
---@return string?
local function language_standard(job)
  local standard = job.unit.flags.standard
  if job.prepared.split.has_designators and not (standard or ""):find("^c%+%+2") then
    job.unit.log("compiling as c++20, because NVRTC takes designated initializers only there")
    return "c++20"
  end
  if job.version < NEEDS_CXX17 or not (standard or ""):find("^c%+%+[01][134]$") then return standard end
  for _, header in ipairs(job.prepared.toolkit_headers) do
    if NEEDS_CCCL[header:match("^[^/.]*")] then
      job.unit.log("compiling as c++17, because <%s> refuses %s", header, standard)
      return "c++17"
    end
  end
  return standard
end

---@param job kiln.cuda.Job
---@param assembles boolean? the PTX goes on to the assembler
---@return string[]
local function options_for(job, assembles)
  local unit, request, standard = job.unit, job.request, language_standard(job)
  local kind = (assembles or request.cubin) and "sm" or "compute"
  local options = { ("-arch=%s_%s"):format(kind, job.architecture), "-default-device" }
  if job.version >= HAS_OWN_CACHE then list.append(options, { "-no-cache", "-frandom-seed=1" }) end
  options[#options + 1] = "-DKILN_CUDA_VERSION=" .. job.version
  if standard then table.insert(options, "-std=" .. standard) end
  local used = job.prepared.used
  if used.__int128 or used.__int128_t or used.__uint128_t then table.insert(options, "--device-int128") end
  if request.dtype then table.insert(options, "-DKILN_SCALAR_IS_" .. request.dtype:upper()) end
  for _, folder in ipairs(job.include_dirs) do options[#options + 1] = "-I" .. folder end
  if job.prepared.has_computed_include then
    for _, folder in ipairs(list.append({ path.folder(unit.path) }, unit.flags.include_dirs)) do
      options[#options + 1] = "-I" .. folder
    end
  end
  return list.append(options, unit.flags.options)
end

---@param item kiln.Diagnostic
---@param unit kiln.cuda.Unit
local function place_at_end(item, unit)
  local source, text = unit.sources[1], unit.snapshot.files[unit.path]:reverse():gsub("^%s+", "", 1):reverse()
  local first = source.text and tonumber(text:match("^#line (%d+)")) - 1 or 1
  item.file, item.line = source.label or unit.path, first + select(2, text:gsub("\n", ""))
  item.message = item.message .. " at the end of the source"
end

---NVRTC gives no column, but draws a caret under the line, which it indents by two.
---@param log string
---@param unit kiln.cuda.Unit
---@return kiln.Diagnostic[]
local function read_log(log, unit)
  local items = {}
  for paragraph in (log .. "\n\n"):gmatch("(.-)\n\n") do
    local item = diagnostics.parse(paragraph:match("[^\n]*"))[1]
    local line, lead = paragraph:match("\n  ([^\n]*)\n  ([ \t]*)%^")
    if item then
      item.column = lead and #lead + 1
      if lead and target.NVRTC_COUNTS_CHARACTERS and utf8.len(line) then item.column = utf8.offset(line, #lead + 1) end
      if paragraph:find("^At end of source") then place_at_end(item, unit) end
      local context = paragraph:match("\n%s*(detected during.*)")
      items[#items + 1] = item
      if context then
        context = context:gsub("%s*\n%s*", "\n  "):gsub(" $", "")
        items[#items + 1] = { severity = "note", message = context }
      end
    end
  end
  return items
end

local MISSING = "note: '%s' is not in %s%s\nnote: add its folder to `include_dirs`; or, if only host code needs it, "
  .. "put the #include under `#ifndef __CUDACC_RTC__`\nnote: CUDA's headers were looked for in: %s"

---@param job kiln.cuda.Job
---@param name string as it was included
---@return string
local function explain_missing(job, name)
  local folders, nearby = list.append({ path.folder(job.unit.path) }, job.unit.flags.include_dirs), {}
  local inner = name:match("^.*/") or ""
  for _, folder in ipairs(folders) do
    for _, entry in ipairs(file.list(folder .. "/" .. inner) or {}) do nearby[inner .. entry] = true end
  end
  local hint = nearby[name] and "" or require("kiln.util.suggest").hint(name, nearby)
  local own = nearby[name] and "the include path, which for <...> leaves out the source's folder"
    or table.concat(folders, ", ")
  return MISSING:format(name, own, hint, table.concat(job.include_dirs, ", "))
end

---@param job kiln.cuda.Job
---@param log string
---@return string[]
local function hints(job, log)
  local found, prepared = {}, job.prepared
  for name in log:gmatch('identifier "([%w_]+)" is undefined') do
    local place = prepared.outline.left_out[name]
    found[name] = place and ("note: '%s' (%s) is host code, which NVRTC cannot compile; mark it __device__ to use "
      .. "it in a kernel"):format(name, place)
  end
  local lines = {}
  for index, name in ipairs(list.keys(found)) do lines[index] = found[name] end
  local missing = log:match('open source file "([^"]+)"')
  if log:find("Broken module", 1, true) then
    lines[#lines + 1] = "note: NVRTC before 12.9 fails to describe some functions that macros define; update it"
  elseif missing then
    lines[#lines + 1] = explain_missing(job, missing)
  elseif prepared.absent_headers[1] and (log:find("is undefined", 1, true) or log:find("namespace", 1, true)) then
    lines[#lines + 1] = "note: these headers are for the host or a framework, and were treated as empty: "
      .. table.concat(prepared.absent_headers, ", ")
  end
  return lines
end

---@param job kiln.cuda.Job
---@param items kiln.Diagnostic[]? in place of those in the log
local function raise(job, log, status, items)
  local unit, expression = job.unit, job.request.expression
  local text = diagnostics.format(items or read_log(log, unit), unit.snapshot)
  if text == "" then text = log:find("%S") and log:gsub("%s+$", "") or status end
  if log:find("^nvrtc: error") then text = text .. " (in cuda_flags)" end
  local subject = job.request.dtype and "CUDA for " .. job.request.dtype or "CUDA"
  local heading = ("%s: cannot compile %s"):format(unit.name, expression or subject)
  error(table.concat(list.append({ heading, text }, hints(job, log)), "\n"), 0)
end

---@param option string
---@return string the same for options that set the same thing
local function switch_of(option)
  local name = option:match("^%-*([^=]*)")
  return SET_ONCE[name] and name or option:match("^%-*(.*)")
end

---NVRTC 12 refuses a switch that is given twice, as by both cuda_flags and Kiln. The last is the one that counts.
---@param options string[]
---@return string[]
local function without_repeats(options)
  local kept, last = {}, {}
  for index, option in ipairs(options) do last[switch_of(option)] = index end
  for index, option in ipairs(options) do
    if option:find("^%-[DUI]") or last[switch_of(option)] == index then table.insert(kept, option) end
  end
  return kept
end

---NVRTC takes the byte 255, which is a letter in Latin-1, for the end of the file.
---@param text string
---@return string
local function readable(text)
  return text:find("\255", 1, true) and (text:gsub("\255", "\\377")) or text
end

---@param job kiln.cuda.Job
---@param prepared kiln.cuda.Prepared
---@param options string[]
---@param probes string
---@return table what kiln.core.nvrtc compiles
local function input_for(job, prepared, options, probes)
  local names, texts, request = list.keys(prepared.headers), {}, job.request
  for index, name in ipairs(names) do texts[index] = readable(prepared.headers[name]) end
  local source = prepared.source .. (request.type and TYPE_PROBE:format(request.type) or "") .. probes
  local expressions = {}
  for expression in (request.expression or ""):gmatch("[^\n]+") do expressions[#expressions + 1] = expression end
  return {
    name = "kiln.cu", source = readable(source), header_names = names, header_texts = texts,
    options = without_repeats(options), expressions = expressions, cubin = request.cubin,
  }
end

---Each probe is on the line that has its number. A constant's is a variable whose value can be read in the PTX; a
---pointer type's is a kernel that needs the target's size.
---@param probes kiln.cuda.Probe[]
---@return string
local function probe_text(probes)
  local lines, templates = {}, ""
  for index, probe in ipairs(probes) do
    if probe.uses_templates then templates = traits.TEMPLATES end
    local name, opening, depth = signatures.PROBE_PREFIX .. index, probe.scope:gsub("([^:]+)::", "namespace %1 { ")
    local code = probe.pointer and ("__global__ void %s(%s *p) { ++*p; }"):format(name, probe.pointer)
      or ("__device__ auto %s = %s;"):format(name, probe.expression)
    local line = ('#line %d "%s"\n%sextern "C" { %s }%s\n'):format(index, PROBE_FILE, opening, code, (" }"):rep(depth))
    lines[index] = probe.guard and ("#ifdef %s\n%s#endif\n"):format(probe.guard, line) or line
  end
  return templates .. table.concat(lines)
end

---The compile with -G. The source must not see that it differs from the one whose code runs.
---@param job kiln.cuda.Job
---@param prepared kiln.cuda.Prepared
---@param options string[]
---@param probes kiln.cuda.Probe[]
---@return table
local function input_for_types(job, prepared, options, probes)
  local own = list.contains(options, "-G") and { "-w" } or { "-G", "-w", "-U__CUDACC_DEBUG__" }
  return input_for(job, prepared, list.append(own, options), probe_text(probes))
end

---Compiles the source as it is. The first time, a compile for the types that are wanted runs beside it.
---@param job kiln.cuda.Job
---@param options string[]
---@return string? code
---@return string log
---@return string symbols or NVRTC's status
local function run(job, options)
  local typed = not job.first_types and job.for_types
  local beside = typed and input_for_types(job, typed, options_for(job), typed.probes) or nil
  -- NVRTC lifts the process's limit on its stack and then puts it back. Two at once would leave it lifted.
  if beside then table.insert(beside.options, "-modify-stack-limit=false") end
  local results = table.pack(job.compiler:compile(input_for(job, job.prepared, options, ""), beside))
  if beside then job.first_types = { table.unpack(results, 4, 6) } end
  return results[1], results[2], results[3]
end

---A probe may name something in a branch that is not compiled; those that fail are dropped.
---@return string ptx
---@return kiln.cuda.Probe[]
local function compile_for_types(job, prepared, options, probes)
  while true do
    local results = job.first_types or { job.compiler:compile(input_for_types(job, prepared, options, probes)) }
    local ptx, log, status = table.unpack(results, 1, 3)
    job.first_types = nil
    if ptx then return ptx, probes end
    local failed, rest = {}, {}
    for line in log:gmatch(PROBE_FILE .. "%((%d+)%)") do failed[tonumber(line)] = true end
    for index, probe in ipairs(probes) do
      if not failed[index] then table.insert(rest, probe) end
    end
    if #rest < #probes then
      probes = rest
    elseif prepared ~= job.prepared then -- the source with its macros written out may be what fails
      prepared = job.prepared
    elseif probes[1] then
      probes = {}
    else
      raise(job, log, status)
    end
  end
end

---@param job kiln.cuda.Job
local function in_toolkit(job, name)
  for _, folder in ipairs(job.include_dirs) do
    if file.stat(folder .. "/" .. name) then return folder .. "/" .. name end
  end
  return nil
end

---@param job kiln.cuda.Job
---@param writes_out_macros boolean?
---@return kiln.cuda.Prepared
local function prepare(job, writes_out_macros)
  local extra = job.request.expression or job.request.type or ""
  return sources.prepare(job.unit, extra, function(name) return in_toolkit(job, name) end, writes_out_macros)
end

---@param wanted kiln.cuda.Probe[]
---@param tried table<string, true> keys, which it adds to
---@return kiln.cuda.Probe[] those that no earlier round had, or else their fallbacks
local function untried(wanted, tried)
  local fresh = {}
  for _, probe in ipairs(wanted) do
    local choice = probe ---@type kiln.cuda.Probe?
    while choice and tried[choice.key] do choice = choice.fallback end
    fresh[#fresh + 1] = choice
  end
  for _, probe in ipairs(fresh) do tried[probe.key] = true end
  return fresh
end

---The compiler leaves a struct undescribed when it is only pointed to, and omits the traits of some types. Those take
---another compile, with probes, and its answers may raise further questions.
---@param job kiln.cuda.Job
---@param ptx string
---@param options string[]
---@param symbol string? that of the request's expression
---@return table
local function read_signatures(job, ptx, options, symbol)
  local instance = job.request.expression and { symbol = symbol, expression = job.request.expression }
  local outline, prepared = job.prepared.outline, assert(job.for_types)
  local probes, tried = prepared.probes, {}
  while true do
    local debug_ptx, compiled = compile_for_types(job, prepared, options, probes)
    local found, wanted = signatures.read(ptx, debug_ptx, outline, compiled, instance)
    local fresh = untried(wanted, tried)
    if not fresh[1] then return found end
    probes = list.append(fresh, compiled)
  end
end

---@param unit kiln.cuda.Unit
---@param request kiln.cuda.Request
---@param wants_types boolean?
---@return kiln.cuda.Job
local function start_job(unit, request, wants_types)
  local compiler, reason = nvrtc.open(wants_types)
  if not compiler then error(("%s: %s"):format(unit.name, reason), 0) end
  local version, supported = compiler:describe()
  local job = { unit = unit, request = request, compiler = compiler, version = version }
  local wanted = request.cubin and { request.cubin } or unit.flags.architectures
  local choice, refusal = flags.choose_architecture(wanted, request.device, supported, nvrtc.version_text(version))
  job.architecture = choice or error(("%s: %s"):format(unit.name, refusal), 0)
  job.include_dirs = list.append({}, nvrtc.locate().include_dirs, unit.flags.toolkit_dirs)
  job.prepared = prepare(job)
  return job
end

---Why NVRTC can compile nothing at all for a device, if that is so.
---@param device integer?
---@return string?
function M.obstacle(device)
  local compiler, reason = nvrtc.open()
  if not compiler then return reason end
  local version, supported = compiler:describe()
  return select(2, flags.choose_architecture({}, device, supported, nvrtc.version_text(version)))
end

local ESCAPES = { b = "\b", f = "\f", n = "\n", r = "\r", t = "\t" }

local function unescape(text)
  return (text:gsub("\\(.)(%d?%d?)", function(first, rest)
    return first:find("%d") and string.char(tonumber(first .. rest, 8)) or (ESCAPES[first] or first) .. rest
  end))
end

---The one name in a snapshot that differs from this one only in what is not ASCII, if there is just one.
---@param name string
---@param snapshot kiln.Snapshot
---@param here string the working folder, and a slash
---@return string?
local function spelled_as_in(name, snapshot, here)
  local pattern, found = "^" .. path.literal(name):gsub("[\128-\255]+", "[\128-\255]+") .. "$", {}
  for _, names in ipairs({ snapshot.files, snapshot.shown }) do
    for known in pairs(names) do
      local whole = path.is_absolute(known) and known or here .. known
      found[whole] = whole:find(pattern)
    end
  end
  local only = next(found)
  return not next(found, only) and only or nil
end

---Mends three faults in the PTX's .file lines. NVRTC puts the working folder before a name that is no path, such as a
---Lua chunk's. It may take a name's UTF-8 for a code page. And it escapes a quote as \", which the assembler takes for
---the end of the name.
---@param ptx string
---@param snapshot kiln.Snapshot
---@return string
local function mend_file_names(ptx, snapshot)
  local here = path.absolute("?"):sub(1, -2)
  return (ptx:gsub('(\n%s%.file%s+%d+%s+")([^\n]*)"', function(lead, written)
    local name = path.plain(unescape(written))
    name = name:find("[\128-\255]") and spelled_as_in(name, snapshot, here) or name
    local is_made_up = name:sub(1, #here) == here and not (snapshot.files[name] or file.stat(name))
    if is_made_up and not snapshot.shown[name] then name = name:sub(#here + 1) end
    return lead .. name:gsub('[%c"\\\128-\255]', function(byte) return ("\\%03o"):format(byte:byte()) end) .. '"'
  end))
end

---Comments for the simulator, which cannot tell from PTX whether a thread returned or went round a barrier.
---@param ptx string
---@param outline kiln.cuda.Outline
---@return string
local function simulator_notes(ptx, outline)
  local has_barrier = ptx:find("bar.", 1, true) or ptx:find("barrier.", 1, true)
  if not has_barrier or ptx:find("%f[%w_]exit%s*;") then return "" end
  local may_return, notes = {}, {}
  for _, written in ipairs(outline.kernels) do
    if written.is_defined then may_return[written.name] = may_return[written.name] or written.may_return end
  end
  for symbol in ptx:gmatch("%.entry%s+([^%s(]+)") do
    local never_returns = may_return[symbols.name(symbol) or symbol] == false
    if never_returns then table.insert(notes, ("\n// kiln: never returns early: %s\n"):format(symbol)) end
  end
  return table.concat(notes)
end

---The compile whose code runs. The compiler copies inline PTX unread, so a source that has some is assembled too,
---quickly and for the verdict alone.
---@param job kiln.cuda.Job
---@param options string[]
---@return string code
---@return string log
---@return string symbol
local function compile_code(job, options)
  local used, refusal = job.prepared.used, nil
  if (used.asm or used.__asm or used.__asm__) and not job.request.cubin then
    local own = { "-lineinfo", not job.unit.flags.wants_cubin and "-Xptxas=-O0" or nil }
    local code, log, symbol = run(job, list.append(own, options_for(job, true)))
    if code then return code, log, symbol end
    if not log:find("ptxas", 1, true) or log:find("Unknown option", 1, true) then raise(job, log, symbol) end
    refusal = log
  end
  local code, log, symbol = run(job, list.append({ "-lineinfo" }, options))
  if not code then raise(job, log, symbol) end
  ---@cast code string
  -- A refusal that names no instruction, such as of too much shared memory, is explained when the code is loaded.
  local items = refusal and require("kiln.cuda.assembler").errors(refusal, mend_file_names(code, job.unit.snapshot))
  if items and items[1] then raise(job, refusal, symbol, items) end
  return code, log, symbol
end

---What the real assembler makes of each kernel, for the architecture that the request leads to. It needs no driver.
---@param unit kiln.cuda.Unit
---@param request kiln.cuda.Request
---@return table<string, kiln.cuda.Resources> kernels by symbol
---@return string architecture such as "80"
function M.resources(unit, request)
  local job = start_job(unit, request)
  local code, log, status = run(job, list.append({ "-Xptxas=-v" }, options_for(job, true)))
  if not code then raise(job, log, status) end
  return require("kiln.cuda.assembler").resources(log), job.architecture
end

---@param unit kiln.cuda.Unit
---@param request kiln.cuda.Request
---@return kiln.cuda.Artifact
function M.build(unit, request)
  local wants_types = not request.cubin and request.host ~= "bare"
  local started, job = system.now(), start_job(unit, request, wants_types)
  local prepared, options = job.prepared, options_for(job)
  if wants_types then job.for_types = job.version < DESCRIBES_MACROS and prepare(job, true) or prepared end
  local code, log, symbol = compile_code(job, options)
  if log:find("%S") then unit.log("NVRTC says:\n%s", (log:gsub("%s+$", ""))) end
  local artifact = { kernels = {}, variables = {}, constants = {} }
  if not request.cubin then
    if job.for_types then artifact = read_signatures(job, code, options, symbol) end
    artifact.outline, artifact.absent_headers = prepared.outline, prepared.absent_headers
    artifact.wants_cubin = unit.flags.wants_cubin
    code = mend_file_names(code, unit.snapshot) .. simulator_notes(code, prepared.outline)
  end
  artifact.code, artifact.symbol, artifact.architecture, artifact.nvrtc = code, symbol, job.architecture, job.version
  artifact.unstable, artifact.dependencies = prepared.has_computed_include, {}
  for _, name in ipairs(prepared.toolkit_headers) do
    local found = in_toolkit(job, name)
    artifact.dependencies[#artifact.dependencies + 1] = found and caches.dependency(found)
  end
  local subject = request.expression and request.expression:gsub("\n", ", ") or path.shown(unit.path)
  unit.log("NVRTC compiled %s for sm_%s in %.1f ms", subject, job.architecture, (system.now() - started) * 1e3)
  return artifact
end

return M
