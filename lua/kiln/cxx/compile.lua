-- Compiles a module's C++, for kiln.c.system, which has already bound what is `extern "C"`.
--
-- A unit is compiled once with debugging data, which says what it declares. The lines that define those things for
-- Lua then go into a small unit of their own, which the cache keeps while the functions' types stay the same. If they
-- need the source, as a class or a default argument does, they are appended to it and it is compiled again.
local caches = require "kiln.build.cache"
local debug_info = require "kiln.object.debug_info"
local declarations = require "kiln.cxx.declarations"
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local object_format = require "kiln.object"
local path = require "kiln.util.path"
local precompiled = require "kiln.cxx.precompiled"
local system = require "kiln.core.system"
local target = require "kiln.target"
local tasks = require "kiln.build.task"
local texts = require "kiln.cxx.text"
local toolchain = require "kiln.build.toolchain"

local M = {}

local INVENTORY = "kiln.cxx.inventory"
local HEADERS, RUNTIME = "/<kiln>/include/kiln/internal/", "/<kiln>/cxx/runtime.cpp"
local LINES_FILE, MAX_ATTEMPTS = "<kiln c++>", 8
-- Past so many bytes of a module's own code, optimising what is compiled only for its declarations is a waste.
local LARGE = 20000
-- A module that names any of these defines its own names, and is not searched for others.
local REGISTRARS = { "PYBIND11_MODULE", "TORCH_LIBRARY", "RegisterOperators", "PD_BUILD_OP", "binding::define" }

local USED_TYPES = { "-gdwarf-4", "-g2", "-gno-split-dwarf", "-fno-debug-types-section", "-gz=none" }
local GCC_DETAIL = { "-femit-class-debug-always", "-gno-strict-dwarf", "-fno-var-tracking", "-gno-inline-points",
  "-gno-statement-frontiers" }
-- For kiln.cxx.inventory. Without the last, gcc would take a static that this version never writes for a constant.
local LISTABLE, GCC_LISTABLE = { "-fdata-sections", "-ffunction-sections" }, { "-fno-ipa-reference-addressable" }

---@class kiln.cxx.Unit
---@field build any the kiln.Build
---@field flags string[]
---@field is_clang boolean
---@field code string the preprocessed source
---@field suffix string the glue for its C
---@field text kiln.cxx.Text
---@field stem string starts the names of its files
---@field object string
---@field own table<string, true> the module's files
---@field included table<string, true>
---@field more_flags string[] that are about its own functions
---@field headers string the leading ones
---@field precompiled kiln.cxx.Precompiled?
---@field inventory kiln.Inventory to be filled, if the build has `inventories`
---@field unlistable string? why it cannot be
local Unit = { ALL_TYPES = list.append({ "-fno-eliminate-unused-debug-types" }, USED_TYPES) }
Unit.__index = Unit

---@param input string
---@param output string
---@param ... string[] flags
---@return boolean ok
---@return string messages
function Unit:run(input, output, ...)
  local flags = list.append({}, self.flags, self.is_clang and { "-fstandalone-debug" } or GCC_DETAIL, ...)
  return self.build:run(list.append(flags, { "-pipe", "-c", input }), output)
end

---@param output string
---@param write fun(omits_headers: boolean): string gives the code
---@param ... string[] flags
---@return boolean ok
---@return string messages
function Unit:compile(output, write, ...)
  local input, headers = self.stem .. ".ii", self.precompiled
  assert(file.write(input, (headers and headers.lead or "") .. write(headers ~= nil)))
  local ok, messages = self:run(input, output, headers and headers.flags or {}, ...)
  local blames_headers = not ok and headers and (not messages:find(":%d+: error: ")
    or messages:find(headers.path, 1, true))
  if not blames_headers then return ok, messages end
  self.precompiled = nil
  return self:compile(output, write, ...)
end

---@param name string
---@return string
local function embedded(name)
  return assert(file.read_virtual(name))
end

---@param name string of one of Kiln's private headers
---@return string
local function without_directives(name)
  return (embedded(HEADERS .. name):gsub("\n#[^\n]*", "\n"))
end

---The parts of Kiln's headers that the lines need and the unit lacks.
---@param templates table<string, true>
---@return string
function Unit:support(templates)
  local parts = { '\n# 1 "<kiln>/bind.hpp" 3\n' }
  if not self.included[HEADERS .. "bind.hpp"] then
    for name in embedded(HEADERS .. "bind.hpp"):gmatch("#include <kiln/internal/(.-)>") do
      parts[#parts + 1] = without_directives(name)
    end
  end
  if self.included[HEADERS .. "standard.hpp"] then return table.concat(parts) end
  parts[#parts + 1] = "namespace kiln { namespace binding { namespace {\n"
  local standard = without_directives("standard.hpp")
  local has_pairs = templates.map or templates.unordered_map
  for name, section in standard:gmatch("/%* std::([%w_]+) %*/(.-\n)\n") do
    if templates[name] or name == "pair" and has_pairs then parts[#parts + 1] = section end
  end
  return table.concat(parts) .. "}}}\n"
end

---@param reading kiln.cxx.Reading
---@param form "text"|"alone"
---@return string
function Unit:definitions(reading, form)
  local parts = { self:support(reading.templates), "namespace kiln_ = kiln::binding;\n" }
  parts[3] = "__attribute__((constructor, cold)) static void kiln_glue_define() {\n"
  for index, line in ipairs(reading.lines) do
    if not line.is_refused then parts[#parts + 1] = ('# %d "%s" 3\n%s\n'):format(index, LINES_FILE, line[form]) end
  end
  return table.concat(parts) .. "}\n"
end

---An object that depends on nothing of the module's, from the cache or the compiler.
---@param build any
---@param output string
---@param key (string|string[])[]
---@param make fun(): boolean
---@return boolean ok
local function shared_object(build, output, key, make)
  local cache = caches.open(build.request.cache_folder, "cxx_glue")
  local hash = caches.key(list.append({ build.request.compiler.identity, system.cpu() }, key))
  local entry = cache:get(hash)
  if not (entry and file.write(output, entry.object)) then
    if not make() then return false end
    cache:put(hash, { object = assert(file.read(output)) })
  end
  table.insert(build.more_objects, output)
  return true
end

---@param reading kiln.cxx.Reading
---@return boolean ok
function Unit:define_alone(reading)
  local symbols = {}
  for index, line in ipairs(reading.lines) do
    if not line.alone then return false end
    symbols["kiln_symbol_" .. index] = line.symbol
  end
  local code, output = self:definitions(reading, "alone"), self.stem .. "-glue" .. target.OBJECT_SUFFIX
  local ok = shared_object(self.build, output, { code, system.hash(self.headers), self.flags }, function()
    local function write(omits_headers) return (omits_headers and "" or self.headers) .. code end
    return (self:compile(output, write, { "-w", "-g0", "-O1" }))
  end)
  return ok and assert(file.write(output, object_format.read(assert(file.read(output))):renamed("", symbols, {})))
end

---Leaves out the lines that a compiler's errors blame.
---@param reading kiln.cxx.Reading
---@param messages string
---@return boolean found_any
local function refuse_lines(reading, messages)
  local found_any, problems = false, reading.cxx.problems
  for at, number in messages:gmatch("()" .. path.literal(LINES_FILE) .. ":(%d+):") do
    ---@cast at any
    local line, rest = reading.lines[tonumber(number)], messages:match("^[^\n]*", at)
    local is_blamed = rest:find(": error: ") or rest:find("required from") or rest:find("requested here")
    if line and is_blamed and not line.is_refused then
      local reason = rest:find("requested here") and messages:sub(1, at):match(".*error: ([^\n]*)")
        or messages:match("error: ([^\n]*)", at)
      line.is_refused, found_any = true, true
      if line.name then problems[line.name] = "the compiler refuses to bind it: " .. (reason or "") end
    end
  end
  return found_any
end

---@param reading kiln.cxx.Reading
---@return boolean ok
---@return string messages
function Unit:define_with_source(reading)
  local function write(omits_headers)
    local definitions = reading.lines[1] and self:definitions(reading, "text") or ""
    return self.text:code(self.code, omits_headers) .. self.suffix .. definitions
  end
  local flags = { "-w", self.is_clang and "-ferror-limit=0" or "-fmax-errors=0", "-Wno-fatal-errors" }
  for attempt = 1, MAX_ATTEMPTS + 1 do
    local ok, messages = self:compile(self.object, write, self.more_flags, flags)
    if ok or not reading.lines[1] then return ok, messages end
    self.build.log("leaving out some of the C++, because %s", messages)
    if not refuse_lines(reading, messages) or attempt == MAX_ATTEMPTS then
      reading.cxx.failure, reading.lines = messages:match("error: ([^\n]*)") or messages, {}
    end
  end
  return false, ""
end

---The symbols that an object needs, other than for inline functions that nothing calls.
---@param object kiln.object.File
---@return table<string, true>
local function needs_of(object)
  local function is_kept(section) return section.has_code_or_data and not section.is_shared end
  return select(2, object:reached_from(is_kept))
end

---An inline function that nothing calls may use what nothing defines. Binding it must not stop the module from loading.
---What the module's `objects` may have stays as it is, since a weak symbol takes nothing out of an archive.
---@param needed table<string, true> by the source alone
function Unit:weaken_new_needs(needed)
  local object, weak, linked = object_format.read(assert(file.read(self.object))), {}, {}
  for index, other in ipairs(self.build.request.objects) do linked[index] = file.read(other.path) or "" end
  local linked_bytes = table.concat(linked)
  for name in pairs(select(2, object:globals({}, {}))) do
    local is_runtime = name:find("^_Z[nd]") or name:find("^_Z%u*S[%ltd]") or name:find("^_[^Z]") or name:find("^kiln_")
      or name:find("__cxxabi", 1, true)
    if not (needed[name] or is_runtime or linked_bytes:find(name .. "\0", 1, true)) then
      weak[name], self.build.interface.cxx.undefined[name] = true, true
    end
  end
  if next(weak) then assert(file.write(self.object, object:weakened(weak))) end
end

---@param object kiln.object.File
---@return kiln.cxx.Reading?
function Unit:read(object)
  local info, symbols, verdicts = debug_info.read(object), {}, {}
  if not info then return self.build:leave_unlisted(self.text.variables[1] and "its flags hide them from Kiln") end
  for _, symbol in ipairs(object.symbols) do
    if symbol.is_global and symbol.is_defined then symbols[symbol.name] = symbol end
  end
  for index, name in ipairs(info.files) do verdicts[index] = self.own[name] or self.own[path.absolute(name)] end
  local function is_own(entry)
    return verdicts[entry.file or entry.origin and assert(info:at(entry.origin)).file] or false
  end
  local reading = declarations.read({
    info = info, text = self.text, interface = self.build.interface, symbols = symbols, taken = self.build.taken,
    is_own = is_own,
  })
  local inventories = self.build.inventories
  if inventories then
    local listing, has_state = require(INVENTORY).fill(self.inventory, object, reading.types, self.text)
    self.build.listings[#self.build.listings + 1], inventories.has_state = listing, inventories.has_state or has_state
  end
  return reading
end

---Has the compiler leave the unit's variables so that they can be listed, and found again in the library.
function Unit:make_listable()
  local marker = self.inventory.questions[1].symbol
  local definition = ('\n__attribute__((used)) static const char %s __asm__("%s") = 1;\n'):format(marker, marker)
  self.suffix = self.suffix .. definition
  list.append(self.more_flags, LISTABLE, self.is_clang and {} or GCC_LISTABLE)
  if self.is_clang then self.text:keep_variables() end
end

---@param snapshot kiln.Snapshot
---@return boolean
local function defines_own_names(snapshot)
  for name, text in pairs(snapshot.files) do
    for _, word in ipairs(name:find("^/<kiln>") and {} or REGISTRARS) do
      if text:find(word, 1, true) and text:find("\n[^/*\n]*" .. word .. "[%w_]*%s*%(") then return true end
    end
  end
  return false
end

---@return boolean ok
---@return string messages
function Unit:compile_and_bind()
  local text = self.text
  local function write(has_insertions)
    return function(omits_headers) return text:code(self.code, omits_headers, has_insertions) .. self.suffix end
  end
  local request = self.build.request
  if request.is_program or defines_own_names(request.snapshot) then
    self.build:leave_unlisted(text.variables[1] and "it registers its own names")
    return self:compile(self.object, write(), self.more_flags)
  end
  if self.unlistable then self.build:leave_unlisted(text.variables[1] and self.unlistable) end
  if self.build.inventories then self:make_listable() end
  local is_draft = text.has_inlines or #text.own > LARGE and text.own:find("%f[%w_]class%f[^%w_]") ~= nil
  local flags = list.append({ #text.own > LARGE and is_draft and "-O0" or nil }, self.more_flags)
  local detail = text.has_types and Unit.ALL_TYPES or USED_TYPES
  local ok, messages = self:compile(self.object, write(true), flags, detail)
  if not ok and text.insertions[1] then
    text:drop_insertions()
    ok, messages = self:compile(self.object, write(), flags, detail)
  end
  if not ok then return false, messages end
  local object = object_format.read(assert(file.read(self.object)))
  local is_read, reading = pcall(self.read, self, object)
  if not is_read then
    tasks.pass_on_interrupt(reading)
    self.build.interface.cxx.failure = tostring(reading)
    self.build:leave_unlisted(tostring(reading))
  end
  reading = is_read and reading or { lines = {} }
  if not is_draft and (not reading.lines[1] or not reading.needs_source and self:define_alone(reading)) then
    return true, messages
  end
  local is_defined, problems = self:define_with_source(reading)
  if not is_defined then return false, problems end
  self:weaken_new_needs(needs_of(object))
  return true, messages
end

---@param build any
---@return string[]
local function flags_of(build)
  return list.append(build:flags("c++"), { "-fexceptions" })
end

---Compiles one source to `fields.object`, and perhaps to one of the build's `more_objects` too.
---@param build any a kiln.Build
---@param written string the preprocessed source, with its KILN_LENs
---@param found { files: string[], own: table<integer, true>, included: string[] }
---@param fields { code: string, suffix: string, stem: string, object: string, more_flags: string[] }
---@param index integer its place in the request
---@return boolean ok
---@return string messages
function M.unit(build, written, found, fields, index)
  local unit = setmetatable(fields, Unit) --[[@as kiln.cxx.Unit]]
  build.interface.cxx = build.interface.cxx or { classes = {}, notes = {}, problems = {}, aliases = {}, undefined = {} }
  unit.build, unit.flags, unit.is_clang = build, flags_of(build), toolchain.is_clang(build.request.compiler)
  unit.own, unit.included, unit.inventory = {}, {}, build.inventories and build.inventories[index]
  if build.request.sources[index].is_translated then unit.unlistable = "it has the host code of CUDA sources" end
  if not target.LISTS_CXX_VARIABLES then unit.unlistable = "it has C++" end
  local foreign = {}
  for position, name in ipairs(found.files) do
    if found.own[position] then unit.own[name], unit.own[path.absolute(name)] = true, true end
  end
  for _, name in ipairs(found.included) do unit.included[name], foreign[name] = true, not unit.own[name] end
  unit.text = texts.read(written, function(name) return not foreign[name] end)
  unit.headers = unit.text:leading_headers()
  unit.precompiled = precompiled.find(unit, unit.headers)
  return unit:compile_and_bind()
end

---Adds src/cxx/runtime.cpp to the build's `more_objects`, once every unit is compiled.
---@param build any a kiln.Build
function M.finish(build)
  local interface, flags = build.interface, flags_of(build)
  if build.inventories then
    require("kiln.cxx.dependence").complete(build.listings)
    build.replaceable = target.REPLACEABLE_FLAG and require(INVENTORY).inline_variables(build.listings)
  end
  interface.catcher, interface.cxx.registry = build.request.prefix .. "catcher", build.request.prefix .. "registry"
  list.append(flags, { "-w", "-g0", "-DCATCHER=" .. interface.catcher, "-DREGISTRY=" .. interface.cxx.registry })
  flags[#flags + 1] = ("-DSTARTER=%sstarter"):format(build.request.prefix)
  local input, output = build.folder .. "/runtime.cpp", build.folder .. "/runtime" .. target.OBJECT_SUFFIX
  shared_object(build, output, { flags }, function()
    assert(file.write(input, embedded(RUNTIME)))
    local ok, messages = build:run(list.append(flags, { "-c", input }), output)
    return ok or build:fail(messages)
  end)
  for _, name in ipairs(next(interface.cxx.undefined) and build.objects or {}) do
    for symbol in pairs((object_format.read(assert(file.read(name))):globals({}, {}))) do
      interface.cxx.undefined[symbol] = nil
    end
  end
end

return M
