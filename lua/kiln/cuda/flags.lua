-- nvcc's flags, as people paste them, to NVRTC's options.
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local path = require "kiln.util.path"

local M = {}

---What Kiln compiles for when there is neither a device nor an -arch.
M.DEFAULT_ARCHITECTURE = 75

---@class kiln.cuda.Flags
---@field options string[] for NVRTC
---@field definitions string[] "NAME=value", which `options` has too
---@field include_dirs string[] that hold the module's own headers
---@field toolkit_dirs string[] that hold CUDA's
---@field forced string[] headers to include first
---@field architectures string[] such as "80" or "90a"
---@field standard string? such as "c++17"
---@field wants_cubin true? some options are for the assembler, and leave no trace in PTX

local function drop() end

local function add_include_dir(flags, value, root)
  local folder = path.absolute(value, root)
  local is_toolkit = file.stat(folder .. "/cuda_runtime.h") or file.stat(folder .. "/cuda/std/type_traits")
  table.insert(is_toolkit and flags.toolkit_dirs or flags.include_dirs, folder)
end

local function add_architecture(flags, value)
  local number = value:match("^compute_(%d+%l?)$") or value:match("^sm_(%d+%l?)$") or value:match("^lto_(%d+%l?)$")
  if not number and value ~= "native" and not value:find("^all") then
    error(("cuda_flags: '%s' is not an architecture such as sm_80"):format(value), 0)
  end
  flags.architectures[#flags.architectures + 1] = number
end

local function passed_as(name)
  return function(flags, value) table.insert(flags.options, name .. "=" .. value) end
end

---nvcc takes a list with commas, and NVRTC one item at a time.
local function for_assembler(name)
  return function(flags, value)
    flags.wants_cubin = true
    for item in value:gmatch("[^,%s]+") do table.insert(flags.options, name .. "=" .. item) end
  end
end

local DEPTH = { ["("] = 1, ["{"] = 1, ["["] = 1, [")"] = -1, ["}"] = -1, ["]"] = -1 }

---Splits a value at its commas, as nvcc does. One is kept in quotes or after a backslash; and also in brackets, where
---nvcc's pieces would mean nothing.
---@param value string
---@return string[]
local function items_of(value)
  local items, item, depth, is_quoted = {}, "", 0, false
  for escape, character in (value .. " ,"):gmatch("(\\?)(.)") do
    if escape ~= "" then
      item = item .. (character == "," and "" or escape) .. character
    elseif character == "," and depth <= 0 and not is_quoted then
      items[#items + 1], item = item:match("^%s*(.*%S)"), ""
    else
      if character == '"' then is_quoted = not is_quoted end
      item, depth = item .. character, depth + (not is_quoted and DEPTH[character] or 0)
    end
  end
  items[#items + 1] = item:match("^%s*(.-) ,$") -- what a quote or a bracket left open
  return items
end

local function for_each_item(handler)
  return function(flags, value, root)
    for _, item in ipairs(items_of(value)) do handler(flags, item, root) end
  end
end

local function define(flags, value)
  local definition = value:find("=", 1, true) and value or value .. "=1"
  table.insert(flags.definitions, definition)
  table.insert(flags.options, "-D" .. definition)
end

local function undefine(flags, value)
  table.insert(flags.options, "-U" .. value)
end

local function force_include(flags, value)
  table.insert(flags.forced, value)
end

local PREPROCESSOR = {
  ["-D"] = define, ["-U"] = undefine, ["-I"] = add_include_dir, ["-isystem"] = add_include_dir,
  ["-include"] = force_include,
}

---nvcc has the host's compiler preprocess device code too, so that compiler's macros and folders count.
local function for_host_compiler(flags, value, root)
  local words = {}
  for _, item in ipairs(items_of(value)) do list.append(words, require("kiln.util.words").split(item)) end
  for index, word in ipairs(words) do
    local name, joined = word:match("^(%-[DUI])(.+)$")
    local handler, argument = PREPROCESSOR[name or word], joined or words[index + 1]
    if handler and argument then handler(flags, argument, root) end
  end
end

-- Flags that take a value, joined by `=` or as the next word.
local WITH_VALUE = {
  ["-D --define-macro"] = for_each_item(define),
  ["-U --undefine-macro"] = for_each_item(undefine),
  ["-I --include-path -isystem --system-include"] = for_each_item(add_include_dir),
  ["-include --pre-include"] = for_each_item(force_include),
  ["-Xcompiler --compiler-options"] = for_host_compiler,
  ["-arch --gpu-architecture"] = add_architecture,
  ["-gencode --generate-code"] = function(flags, value)
    add_architecture(flags, value:match("arch=([%w_]+)") or value)
  end,
  ["-std --std"] = function(flags, value) flags.standard = value:gsub("^gnu", "c") end,
  ["-maxrregcount --maxrregcount"] = for_assembler("-maxrregcount"),
  ["-Xptxas --ptxas-options"] = for_assembler("-Xptxas"),
  ["-ftz --ftz"] = passed_as("-ftz"),
  ["-fmad --fmad"] = passed_as("-fmad"),
  ["-prec-div --prec-div"] = passed_as("-prec-div"),
  ["-prec-sqrt --prec-sqrt"] = passed_as("-prec-sqrt"),
  ["-diag-suppress --diag-suppress"] = passed_as("-diag-suppress"),
  [ [[-Xlinker --linker-options -Xcudafe -Xfatbin -Xnvlink -ccbin --compiler-bindir -t
    --threads -code --gpu-code -o --output-file -x --x -L --library-path -l --library -cudart --cudart -rdc
    --relocatable-device-code -Werror --Werror --default-stream -default-stream -O --optimize -m --machine -MF -MT
    --dependency-output --keep-dir --split-compile -Ofc --Ofast-compile -dopt --dopt]] ] = drop,
}

-- Flags about host code, linking or nvcc's own work.
local DROPPED = list.set [[-g --debug -c --compile -dc --device-c -dlink -shared --shared -ptx --ptx -cubin --cubin
  -fPIC -pthread -fopenmp --expt-relaxed-constexpr -expt-relaxed-constexpr --expt-extended-lambda -expt-extended-lambda
  --extended-lambda -extended-lambda -v --verbose --keep -keep -MD -MMD -MP --generate-dependencies-with-compile
  -forward-unknown-to-host-compiler --forward-unknown-to-host-compiler -allow-unsupported-compiler
  --allow-unsupported-compiler --resource-usage -res-usage --source-in-ptx -src-in-ptx --use-local-env -lineinfo
  --generate-line-info -dlto --dlink-time-opt -Wall -Wextra -Wreorder]]

-- The spellings that Kiln uses for the switches that it also passes itself.
local SHORT = {
  ["--device-debug"] = "-G", ["--disable-warnings"] = "-w", ["--device-as-default-execution-space"] = "-default-device",
}

-- A plan may or may not have these yet, and a cache key must not depend on that, or on NVRTC being there.
local SET_BY_COMPILING = list.set "WITH_CUDA KILN_CUDA_VERSION"

local HANDLERS = {}
for names, handler in pairs(WITH_VALUE) do
  for name in names:gmatch("%S+") do HANDLERS[name] = handler end
end

---@param word string
---@return function? handler
---@return string? value when it is part of the word
local function read_flag(word)
  if DROPPED[word] or word:find("^%-Wno%-") then return drop, "" end
  local name, value = word:match("^([^=]*)=(.*)$")
  local handler = HANDLERS[name or word]
  if handler then return handler, value end
  name, value = word:match("^(%-[DUILl])(.+)$")
  if not name then name, value = word:match("^(%-[Omt])(%d+)$") end
  return HANDLERS[name], value
end

---@param flags kiln.cuda.Flags
---@param definitions string[] each "NAME=value"
function M.add(flags, definitions)
  for _, definition in ipairs(definitions) do
    if not list.contains(flags.definitions, definition) then define(flags, definition) end
  end
end

---@param plan kiln.Plan
---@return kiln.cuda.Flags
function M.parse(plan)
  local flags = {
    options = {}, definitions = {}, include_dirs = {}, toolkit_dirs = {}, forced = {}, architectures = {},
  }
  for _, folder in ipairs(plan.include_dirs) do add_include_dir(flags, folder, plan.root) end
  define(flags, "WITH_CUDA")
  for _, definition in ipairs(plan.definitions) do
    if not SET_BY_COMPILING[definition:match("^[^=]*")] then define(flags, definition) end
  end
  local words, index = plan.cuda_flags, 1
  while words[index] do
    local word = words[index]
    local handler, value = read_flag(word)
    if handler and not value then
      index = index + 1
      value = words[index] or error(("%s: cuda_flags: %s needs a value"):format(plan.name, word), 0)
    end
    if handler then handler(flags, value, plan.root) else table.insert(flags.options, SHORT[word] or word) end
    index = index + 1
  end
  return flags
end

---@param architecture string such as "90a"
---@return integer
local function number_of(architecture)
  return tonumber(architecture:match("%d+"), 10)
end

---Whether PTX for an architecture runs on a device. A final "a" means that architecture alone, and "f" its family.
---@param architecture string
---@param device integer
---@return boolean
function M.runs_on(architecture, device)
  local number, suffix = number_of(architecture), architecture:match("%l?$")
  if number >= device then return number == device end
  if suffix == "f" then return number // 10 == device // 10 end
  return suffix == ""
end

---The architecture of the cubin to use in place of PTX. Machine code runs only within one major version.
---@param architecture string the PTX's
---@param device integer
---@return string
function M.cubin_architecture(architecture, device)
  local fits = M.runs_on(architecture, device) and number_of(architecture) // 10 == device // 10
  return fits and architecture or tostring(device)
end

---@param candidates string[] in ascending order
---@param device integer
---@return string?
local function highest(candidates, device)
  local best
  for _, candidate in ipairs(candidates) do
    if M.runs_on(candidate, device) then best = candidate end
  end
  return best
end

local function is_lower(a, b)
  if number_of(a) == number_of(b) then return a < b end
  return number_of(a) < number_of(b)
end

local function refusal(subject, architecture, supported, version)
  local number = number_of(architecture)
  local range = ("sm_%d to sm_%d"):format(supported[1], supported[#supported])
  local advice = number < supported[1] and number >= 50 and "; NVRTC 12 can compile for it" or ""
  local verdict = number < supported[1] and "too old for" or "unknown to"
  return ("%s sm_%s, which is %s NVRTC %s (%s)%s"):format(subject, architecture, verdict, version, range, advice)
end

---Of the architectures asked for, the highest that the device can run; with none asked for, the device's own.
---@param wanted string[]
---@param device integer? the compute capability, if there is a device
---@param supported integer[] NVRTC's, in ascending order
---@param version string NVRTC's
---@return string?
---@return string? reason
function M.choose_architecture(wanted, device, supported, version)
  if device and device < supported[1] then
    return nil, refusal("the device is", tostring(device), supported, version)
  end
  local all, known, usable = {}, {}, {}
  wanted = list.copy(wanted)
  table.sort(wanted, is_lower)
  for index, number in ipairs(supported) do all[index], known[number] = tostring(number), true end
  for _, architecture in ipairs(wanted) do
    if known[number_of(architecture)] then table.insert(usable, architecture) end
  end
  if wanted[1] and not usable[1] then return nil, refusal("cuda_flags ask for", wanted[#wanted], supported, version) end
  if #wanted == 1 or (wanted[1] and not device) then return usable[1] end
  device = device or math.max(M.DEFAULT_ARCHITECTURE, supported[1])
  return highest(usable, device) or highest(all, device)
end

return M
