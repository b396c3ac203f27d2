-- The second tier: a request built into a shared library by the system compiler. The compiler sees a copy of the
-- snapshot in a scratch folder, so it builds exactly the bytes that the key was made from.
local caches = require "kiln.build.cache"
local declarations = require "kiln.c.declarations"
local diagnostics = require "kiln.source.diagnostics"
local doors = require "kiln.c.state.doors"
local file = require "kiln.core.file"
local glue_writer = require "kiln.c.glue"
local inventories = require "kiln.c.state.inventory"
local library = require "kiln.core.library"
local list = require "kiln.util.list"
local macros = require "kiln.c.declarations.macros"
local mirrors = require "kiln.c.system.mirror"
local object_format = require "kiln.object"
local outlines = require "kiln.c.join.outline"
local path = require "kiln.util.path"
local requests = require "kiln.c.request"
local snapshots = require "kiln.source.snapshot"
local subscripts = require "kiln.c.system.subscripts"
local target = require "kiln.target"
local tasks = require "kiln.build.task"
local toolchain = require "kiln.build.toolchain"
local undeclared_calls = require "kiln.c.undeclared_calls"
local units = require "kiln.core.unit"

local M = {}

local CXX = "kiln.cxx.compile"
local LONGEST_ATTRIBUTES = 2000

---What a build leaves, and the cache holds.
---@class kiln.Artifact
---@field name string
---@field image string the shared library
---@field interface kiln.Interface
---@field borrowed kiln.object.Borrowed? what the linker has taken from the C library
---@field joints string? a kiln.Joints, encoded, if TinyCC may have started the module or it has `variables`
---@field variables string? a kiln.Inventory for each unit, encoded, if a reload can keep any
---@field unlisted string? or else why it cannot, if it may have some
---@field constructed table<integer, integer>? the size of each, by its offset, that C++ may set as the library loads
---@field replaceable table<string, true>? the variables that it defines only in case nothing else does
---@field dependencies table[]
---@field unstable boolean?

-- What makes the tiers agree: no fused multiply-add, wrapping integers, any pointer may alias.
local BASE_FLAGS = { "-O3", target.PIC_FLAG, "-gdwarf-4", "-g1", "-ffp-contract=off", "-fwrapv",
  "-fno-strict-aliasing", "-fno-semantic-interposition", "-fdiagnostics-color=never" }
-- The compiler would fold these to a different last bit than libm gives.
for name in ([[sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 exp10 expm1 log log2 log10
  log1p pow cbrt hypot erf erfc lgamma tgamma sincos j0 j1 jn y0 y1 yn]]):gmatch("%S+") do
  list.append(BASE_FLAGS, { "-fno-builtin-" .. name, "-fno-builtin-" .. name .. "f", "-fno-builtin-" .. name .. "l" })
end

-- The dialect that TinyCC takes, whatever the compiler's own default: newer ones have C23's keywords, and make errors
-- of these warnings.
local DIALECT, CXX_DIALECT = "-std=gnu17", "-std=gnu++17"
local LENIENCE = { "-Wno-error=incompatible-pointer-types", "-Wno-error=int-conversion", "-Wno-error=implicit-int",
  "-Wno-error=implicit-function-declaration", "-Wno-error=return-type", "-Wno-return-mismatch",
  "-Wno-declaration-missing-parameter-type" }
local CLANG_LENIENCE = { "-Wno-unknown-warning-option", "-Wno-error=incompatible-function-pointer-types" }

local CHECK_FLAGS = { "-fsanitize=kernel-address", "-fno-builtin-memcpy", "-fno-builtin-memmove", "-fno-builtin-memset",
  "-fno-builtin-strcpy", "-fno-builtin-strncpy", "-fno-builtin-strcat" }
local CHECK_SETTINGS = { "asan-instrumentation-with-call-threshold=0", "asan-stack=0", "asan-globals=0" }

---One build in progress.
---@class kiln.Build
---@field request kiln.Request
---@field task kiln.Task
---@field log fun(format: string, ...)
---@field folder string
---@field mirror string where the snapshot's files are, under their own absolute paths
---@field interface kiln.Interface
---@field glues kiln.Glue[]
---@field included table<string, true>
---@field entered table<string, true> the files that the preprocessor opened, by the paths that it used
---@field objects string[] one for each unit, and in the end those of `more_objects`
---@field more_objects string[] this and the next two are for kiln.cxx.compile
---@field taken table<string, true>
---@field listings kiln.cxx.Lister[]
---@field borrowed kiln.object.Borrowed? set by the link
---@field outline kiln.Outline? set when the build may have to take over from TinyCC
---@field inventories { [integer]: kiln.Inventory, has_state: boolean? }? set when a reload may keep its variables
---@field unlisted string? why it may not
---@field replaceable table<string, true>?
local Build = {}
Build.__index = Build

---@param arguments string[]
---@param product string
---@return boolean ok
---@return string output
function Build:run(arguments, product)
  local command = list.append({}, self.request.compiler.command, arguments, { "-o", product })
  self.log("running %s", (table.concat(command, " "):gsub(" %-fno%-builtin%-%S+", "")))
  file.remove(product)
  local ok, output = self.task:run(command, {
    environment = tasks.compiler_environment(self.folder), product = product, about = command[1],
  })
  output = output:gsub("[^\n]*unrecognized command.line option '%-Wno%-[^\n]*\n", "") -- of LENIENCE, from an older gcc
  return ok, path.unnested(self.mirror, output)
end

---@param output string
function Build:fail(output)
  local text = diagnostics.format(diagnostics.parse(output), self.request.snapshot)
  if text == "" or text:find("^error: [^\n]*$") then
    text = ("%s: %s"):format(self.request.name, output:gsub("%s+$", ""))
  end
  if output:find("cannot execute 'cc1plus'", 1, true) then text = text .. "\nC++ sources need g++; install it" end
  error(text, 0)
end

---@type table<string, string[]> by a compiler's identity
local workarounds = {}

---Flags that keep clear of a compiler's own faults.
---@return string[]
function Build:workarounds()
  local compiler = assert(self.request.compiler)
  if not workarounds[compiler.identity] then
    local command = list.append({}, compiler.command, { "-v" })
    local _, about = self.task:run(command, { environment = { "LC_ALL=C" }, about = command[1] })
    workarounds[compiler.identity] = target.workarounds(about)
  end
  return workarounds[compiler.identity]
end

---@param language string
---@return string[]
function Build:flags(language)
  local request = self.request
  local own = language == "c++" and request.flags.cxx or request.flags.c
  local processor = require("kiln.c.flags").unless_chosen(request.target_flags or { target.NATIVE_FLAG }, own)
  local flags = list.append({}, processor, BASE_FLAGS, self:workarounds())
  if request.check then
    list.append(flags, CHECK_FLAGS)
    for _, setting in ipairs(CHECK_SETTINGS) do
      list.append(flags, { toolchain.is_clang(request.compiler) and "-mllvm" or "--param", setting })
    end
  end
  -- Unique symbols would share a template's statics between modules, and keep the library from unloading.
  if language == "c++" and not toolchain.is_clang(request.compiler) then flags[#flags + 1] = "-fno-gnu-unique" end
  if language == "c++" then return list.append(flags, { CXX_DIALECT }, request.flags.cxx) end
  list.append(flags, { DIALECT }, (self.outline or self.inventories) and { "-fdata-sections" } or {})
  -- On TinyCC, `int n;` in two files is one variable.
  if self.outline and request.sources[2] then flags[#flags + 1] = "-fcommon" end
  -- At -O0 gcc would put strings among other constants, where they cannot be told apart.
  if self.outline and not toolchain.is_clang(request.compiler) then flags[#flags + 1] = "-fmerge-constants" end
  if request.preprocessed then flags[#flags + 1] = "-w" end -- the headers' branches for TinyCC draw warnings
  if not list.contains(request.flags.c, "-Werror") then
    list.append(flags, toolchain.is_clang(request.compiler) and CLANG_LENIENCE or {}, LENIENCE)
  end
  return list.append(flags, request.flags.c)
end

---The real folders come last, for includes that the snapshot could not foresee.
---@param source kiln.UnitSource
---@return string[]
function Build:include_flags(source)
  local flags = mirrors.prefix_maps("-ffile-prefix-map=", self.mirror, self.request.snapshot)
  local folders = self.request.snapshot.include_dirs
  for _, folder in ipairs(folders) do list.append(flags, { "-I", path.nested(self.mirror, folder) }) end
  for _, folder in ipairs(self.request.system_dirs) do list.append(flags, { "-isystem", folder }) end
  for _, folder in ipairs(list.append({ path.folder(source.path) }, folders)) do
    list.append(flags, { "-idirafter", folder })
  end
  return flags
end

---gcc's preprocessor spells an accented name with universal character names.
---@param backslashes string
---@param digits string
---@return string?
local function to_utf8(backslashes, digits)
  local code = tonumber(digits, 16)
  return #backslashes % 2 == 1 and code >= 160 and backslashes:sub(2) .. utf8.char(code) or nil
end

---The place after each copy of a plain text. A pattern would be tried at every byte of megabytes of headers.
---@param text string
---@param wanted string
---@return fun(): integer?
local function places_after(text, wanted)
  local at = 1
  return function()
    local _, last = text:find(wanted, at, true)
    at = last and last + 1 or #text + 1
    return last and at
  end
end

---@param text string preprocessed
---@param mirror string as the text spells it
---@return string
local function with_real_paths(text, mirror)
  local pieces, from = {}, 1
  for after in places_after(text, mirror) do
    local name = after > from and text:match('^/[^\n"]*', after)
    if name then
      pieces[#pieces + 1] = text:sub(from, after - #mirror - 1) .. path.absolute(target.unnested_path(name))
      from = after + #name
    end
  end
  return table.concat(pieces) .. text:sub(from)
end

---@param source kiln.UnitSource
---@param index integer
---@param forced string[]?
---@return string text with the mirror's paths made real again
function Build:preprocess(source, index, forced)
  local given = self.request.preprocessed
  if given then -- glibc defines these types for a compiler that it does not know, and gcc has them as keywords
    local text = given[index]:gsub("%f[%w_]_Float%d+x?%f[^%w_]", "kiln%0")
    text = text:gsub("%f[%w_]__nan__%f[^%w_]", '__builtin_nanf("")') -- TinyCC's NAN
    return (text:gsub('("<command line>") 1\n(.-") 2\n', "%1\n%2\n", 1)) -- it returns to another file than it left
  end
  local input = path.nested(self.mirror, path.absolute(("<unit %d>"):format(index), path.folder(source.path)))
  local output = self.folder .. "/unit.i"
  mirrors.write_file(input, requests.unit_text(self.request, source, forced, self.mirror))
  local arguments = list.append(self:flags(source.language), self:include_flags(source))
  list.append(arguments, { "-E", "-x", source.language, input })
  local ok, messages = self:run(arguments, output)
  if not ok then
    local probes = macros.without_failed(self.request.macro_probes, messages) or self:fail(messages)
    self.request = list.copy(self.request)
    self.request.macro_probes = assert(probes)
    return self:preprocess(source, index, forced)
  end
  local text = mirrors.read_preprocessed(output)
  for after in places_after(text, '\n# 1 "') do
    local name = text:match('^([^\n]*)" 1', after)
    if name then self.entered[path.plain(name)] = true end
  end
  text = with_real_paths(text, (self.mirror:gsub('[\\"]', "\\%0")))
  return text:find("\\U", 1, true) and (text:gsub("(\\+)U(000%x%x%x%x%x)", to_utf8)) or text
end

---Flags that stop the compiler from treating the module's own functions as the C library's.
---@param found kiln.Declarations
---@return string[]
local function own_builtins(found)
  local flags = {}
  for _, bindable in ipairs(found.bindables) do
    local name = bindable.name
    if not bindable.is_external and library.global(name) then flags[#flags + 1] = "-fno-builtin-" .. name end
  end
  return flags
end

---One would run on the kept variables when old code is unloaded.
---@param text string
---@return boolean
local function has_destructor(text)
  for after in places_after(text, "destructor") do
    local before = text:find("^_*%s*[(),%]]", after) and text:sub(math.max(after - LONGEST_ATTRIBUTES, 1), after - 1)
    if before and before:find("[(,:%s]_*destructor$") then
      if before:find("__attribute_*%s*%([^;{}]*$") or before:find("gnu_*%s*::%s*_*destructor$") then return true end
    end
  end
  return false
end

---Has the module's variables start afresh at a reload.
---@param reason string? to tell its user, unless it seems to have none
function Build:leave_unlisted(reason)
  local has_state = self.inventories and self.inventories.has_state
  self.inventories, self.unlisted = nil, self.unlisted or reason or has_state and "not all of it can be listed" or nil
end

---The unit's text, with what joining and reloading need to find its variables.
---@param unit kiln.Unit
---@param found kiln.Declarations
---@param index integer
---@param may_widen boolean
---@return string
---@return boolean has_widened its subscripts
function Build:unit_text(unit, found, index, may_widen)
  local request, insertions = self.request, {}
  local keeps_all = toolchain.is_clang(request.compiler) or request.keeps_variables or requests.has_cxx(request)
  if self.inventories and has_destructor(unit:text()) then self:leave_unlisted("it has a destructor function") end
  if request.sources[index].language == "c++" then -- kiln.cxx.compile does the rest
    if self.inventories then self.inventories[index] = inventories.new(index, request) end
    return unit:text(), false
  elseif self.inventories then
    local has_state
    self.inventories[index], insertions, has_state = inventories.take(found.parser, index, request, not keeps_all)
    insertions[#unit:text()] = insertions[#unit:text()] .. doors.room(self.inventories[index], request.prefix)
    self.inventories.has_state = self.inventories.has_state or has_state
  end
  local has_widened = may_widen and subscripts.widen(unit, insertions)
  if not (self.outline or self.inventories) then return outlines.insert(unit:text(), insertions), has_widened end
  return outlines.named_text(unit, keeps_all, insertions), has_widened
end

---@return kiln.object.Run
function Build:runner()
  return function(arguments, product) return self:run(arguments, product) end
end

---@param assembly string
---@return boolean whether it may round a complex product otherwise than TinyCC does
local function has_fused(assembly)
  for instruction in target.FUSING_INSTRUCTIONS:gmatch("%S+") do
    if assembly:find("\t" .. instruction, 1, true) then return true end
  end
  return false
end

---@param flags string[]
---@param input string preprocessed
---@param object string
---@param index integer
---@return boolean ok
---@return string output
function Build:compile_c(flags, input, object, index)
  local is_clang = toolchain.is_clang(self.request.compiler)
  local function compile(more_flags)
    local all = list.append({}, flags)
    for flag in more_flags:gmatch("%S+") do all[#all + 1] = flag end
    if not (self.outline or self.inventories) then return self:run(list.append(all, { "-c", input }), object) end
    return object_format.compile({
      run = self:runner(), flags = all, input = input, output = object, unit = index, is_clang = is_clang,
    })
  end
  if is_clang or requests.rules_out_tinycc(self.request) then return compile("") end
  -- The flags that stop gcc from fusing slow other code down, so only a unit that needs them gets them.
  local ok, output = compile("-save-temps=obj")
  if not (ok and has_fused(file.read((input:gsub("i$", "s"))) or "")) then return ok, output end
  if compile(target.UNFUSED_FLAGS) then return ok, output end
  return compile("") -- its source asks for fused instructions by name
end

---Only a function whose address is taken is sure to be there, with the usual calling convention.
---@param prefix string
---@param names string? with commas between
---@return string C that takes theirs
local function address_table(prefix, names)
  if not names then return "" end
  return ("\nvoid *const %sentered[] = { 0, %s };\n"):format(prefix, (names:gsub("[^,]+", "(void *)%0")))
end

---What earlier tries at a build have learnt.
---@class kiln.Attempt
---@field forced table<integer, string[]> by unit, the headers to include first
---@field narrow table<integer, true> the units whose subscripts stay as they were written
---@field left_out table the glue that the compiler refuses
---@field first_error string?

---@param source kiln.UnitSource
---@param index integer
---@param attempt kiln.Attempt
---@return boolean done false when the whole build should be tried again with `attempt`, which has changed
function Build:compile(source, index, attempt)
  local is_cplusplus = source.language == "c++"
  local text, expansions = macros.cut(self:preprocess(source, index, attempt.forced[index]))
  local unit <close>, problem, past_limit = units.scan(text, is_cplusplus)
  local stem = ("%s/unit%d"):format(self.folder, index)
  local input, object = stem .. (is_cplusplus and ".ii" or ".i"), stem .. target.OBJECT_SUFFIX
  local flags = self:flags(source.language)
  if not unit then
    mirrors.write_file(input, (text:gsub("__kiln_len%s*%b()", "")))
    list.append(flags, { "-c", input })
    self:fail(not past_limit and select(2, self:run(flags, object)):match(".*error.*") or problem)
  end
  local found = declarations.read(unit, source, self.request, expansions)
  for _, name in ipairs(found.included) do self.included[name] = true end
  local prefix = ("%s%d_"):format(self.request.prefix, index)
  self.glues[index] = glue_writer.write(self.interface, found, prefix, attempt.left_out)
  if self.outline then outlines.add(self.outline, unit, index, self.request) end
  local code, has_widened = self:unit_text(unit, found, index, not attempt.narrow[index])
  local glue = self.glues[index]:finish() .. address_table(prefix, (self.request.entered or {})[index])
  local ok, output
  if is_cplusplus then
    local fields = { code = code, suffix = glue, stem = stem, object = object, more_flags = own_builtins(found) }
    ok, output = require(CXX).unit(self, text, found, fields, index)
  else
    mirrors.write_file(input, code .. glue)
    ok, output = self:compile_c(list.append(flags, own_builtins(found)), input, object, index)
  end
  local undeclared = undeclared_calls.first(output, found)
  if undeclared and not attempt.forced[index] then
    attempt.forced[index], attempt.first_error = undeclared_calls.HEADERS, ok and undeclared or output
    return false
  elseif not ok and glue_writer.leave_out(attempt.left_out, output, self.log) then
    return false
  elseif not ok and has_widened then
    attempt.narrow[index] = true -- so that the errors are those of the text as it was written
    return false
  elseif not (ok or is_cplusplus) and self.inventories and self.inventories.has_state then
    self:leave_unlisted("the compiler refuses to list them") -- the questions may be all that it refuses
    return false
  elseif not ok or undeclared then
    self:fail(undeclared or attempt.first_error or output)
  end
  if output ~= "" then self.log("%s", output) end
  table.insert(self.objects, object)
  return true
end

---Compiles every unit to an object in `objects`.
function Build:compile_all()
  local attempt = { forced = {}, left_out = {}, narrow = {} }
  mirrors.write(self.mirror, self.request.snapshot)
  repeat
    local done = true
    self.more_objects, self.taken, self.listings = {}, {}, {}
    self.interface, self.glues, self.objects = glue_writer.new_interface(), {}, {}
    self.outline = self.outline and outlines.new()
    for index, source in ipairs(self.request.sources) do done = done and self:compile(source, index, attempt) end
  until done
  if self.interface.cxx then require(CXX).finish(self) end
  list.append(self.objects, self.more_objects)
end

---What follows the objects on the linker's command line.
---@return string[]
function Build:link_flags()
  local request, flags = self.request, {}
  for _, object in ipairs(request.objects) do flags[#flags + 1] = object.path end
  for _, item in pairs(request.objects[1] and self.interface.items or {}) do -- pulls them out of archives
    if item.is_external then flags[#flags + 1] = target.KEEP_SYMBOL_FLAG .. item.symbol end
  end
  for _, name in ipairs(request.shared) do
    list.append(flags, { name }, target.search_flags(path.folder(name)))
  end
  if self.interface.catcher then flags[#flags + 1] = target.CPLUSPLUS_FLAG end
  if self.replaceable then
    local listing = self.folder .. "/replaceable.txt"
    mirrors.write_file(listing, ("{ %s; };\n"):format(table.concat(list.keys(self.replaceable), "; ")))
    list.append(flags, { "-Xlinker", target.REPLACEABLE_FLAG .. listing })
  end
  -- OpenMP's threads, and whatever an object registers, outlive the module.
  local must_stay = request.objects[1] or table.concat(request.flags.link):find("openmp")
  if must_stay then flags[#flags + 1] = target.NEVER_UNLOAD_FLAG end
  return list.append(flags, request.flags.link, { target.MATH_FLAG })
end

---Whether its code may be pointed at other variables: the first tier's, or after a reload an older version's.
---@return boolean
function Build:is_joinable()
  return self.outline ~= nil or self.inventories ~= nil and self.inventories.has_state == true
end

---Links the objects, and completes the interface from the result.
---@return string image
function Build:link()
  local output = self.folder .. "/module" .. target.SHARED_SUFFIX
  local arguments, request = list.append({}, target.SHARED_FLAGS, self.objects, self:link_flags()), self.request
  -- The usual linker spends most of a small module's link on reading the C++ library.
  local can_hurry = self.interface.cxx and not (request.objects[1] or request.flags.link[1] or request.shared[1])
    and path.which(target.QUICK_LINKER)
  local job = { run = self:runner(), inputs = list.copy(self.objects), output = output }
  for _, object in ipairs(request.objects) do table.insert(job.inputs, object.path) end
  local preferred = self:is_joinable() and target.JOINABLE_FLAG or can_hurry and target.QUICK_LINKER_FLAG
  local ok, messages
  for _, first in ipairs(preferred and { { preferred }, {} } or { {} }) do
    job.arguments = list.append(first, arguments)
    if not ok then ok, messages, self.borrowed = object_format.link(job) end
  end
  if not ok then
    error(("%s: linking failed:\n%s"):format(self.request.name, messages:gsub(path.literal(self.folder .. "/"), "")), 0)
  end
  local image = assert(file.read(output))
  local data = library.data(image, self.request.prefix)
  for _, glue in ipairs(self.glues) do
    glue:learn(function(symbol, size) return data[symbol] or ("\0"):rep(size) end) -- all zeros take no room in a file
  end
  return image
end

---Links as `link` does, gives functions their doors, and finds what running code needs to be joined to the result.
---@return string image
---@return string joints
function Build:link_for_joining()
  local references, objects = require "kiln.c.join.references", {}
  local joints = { outline = self.outline, targets = {} }
  joints.processor_test = self.outline and outlines.processor_test(self.request, self.outline)
  for index, name in ipairs(self.objects) do
    local is_read, object = pcall(object_format.read, assert(file.read(name)))
    if is_read then mirrors.write_file(name, references.marked(object, index)) else joints.obstacle = object end
    objects[index] = object
  end
  local image = self:link()
  if not joints.obstacle then joints.targets, joints.obstacle = references.find(objects, image, self.request.prefix) end
  joints.obstacle = joints.obstacle or self.borrowed and self.borrowed.obstacle
  if doors.are_wanted(self.inventories) then
    image = doors.install(image, joints.targets, self.inventories, self.request.prefix)
  end
  return image, require("kiln.core.serial").encode(joints)
end

---The files that were read from outside the snapshot, and whether any may have changed meanwhile.
---@param started_ns integer
---@return table[] dependencies
---@return boolean unstable
function Build:dependencies(started_ns)
  local dependencies, unstable = {}, caches.changed(self.request.objects) ~= nil
  for name, text in pairs(self.request.snapshot.files) do
    unstable = unstable or text:find(".incbin", 1, true) ~= nil -- the assembler does not say what it reads
      or self.entered[name] and select(2, pcall(snapshots.read, name)) ~= text -- an absolute #include bypasses the copy
      or false
  end
  for _, name in ipairs(list.keys(self.included)) do
    local dependency = not self.request.snapshot.files[name] and caches.dependency(name)
    if dependency then
      dependencies[#dependencies + 1] = dependency
      unstable = unstable or dependency.changed_ns > started_ns
    end
  end
  return dependencies, unstable
end

---Starts a build in a folder of the caller's.
---@param request kiln.Request
---@param task kiln.Task
---@param log fun(format: string, ...)
---@param folder string
---@return kiln.Build
function M.begin(request, task, log, folder)
  local build = { request = request, task = task, log = log, folder = folder, mirror = folder .. "/src" }
  build.included, build.entered = {}, {}
  return setmetatable(build, Build)
end

---The request's artifact, from the cache or the compiler. Raises the compiler's errors.
---@param request kiln.Request
---@param log fun(format: string, ...)
---@return kiln.Artifact
---@return "cache"|"compiled" origin
function M.fetch(request, log)
  local task = tasks.start(request.name)
  return requests.cache(request):fetch(request.key, task, log, function()
    local scratch <close> = tasks.scratch()
    local started_ns = file.stat(scratch.path).changed_ns
    local build = M.begin(request, task, log, scratch.path)
    build.inventories = {}
    if request.objects[1] then build:leave_unlisted("it links `objects`") end -- the rest may depend on their state
    local is_for_c = build.inventories and request.keeps_variables and not requests.has_cxx(request)
    if is_for_c or not requests.rules_out_tinycc(request) then build.outline = outlines.new() end
    build:compile_all()
    local artifact = { name = request.name, interface = build.interface, unlisted = build.unlisted }
    local has_state = build.inventories and build.inventories.has_state
    if build:is_joinable() then
      artifact.image, artifact.joints = build:link_for_joining()
    else
      artifact.image = build:link()
    end
    if has_state and request.flags.link[1] and not inventories.are_in(build.inventories, artifact.image) then
      artifact.unlisted = "its flags have the linker drop their names"
    elseif has_state then
      artifact.variables = require("kiln.core.serial").encode(build.inventories)
      artifact.constructed = build.interface.cxx and inventories.constructed(build.inventories, artifact.image)
    end
    artifact.borrowed, artifact.replaceable = build.borrowed, build.replaceable
    artifact.dependencies, artifact.unstable = build:dependencies(started_ns)
    return artifact
  end)
end

return M
