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

-- Flags that take a value, joined by `=` or as the next word.
local WITH_VALUE = {
  ["-D --define-macro"] = function(flags, value)
    local definition = value:find("=", 1, true) and value or value .. "=1"
    table.insert(flags.definitions, definition)
    table.insert(flags.options, "-D" .. definition)
  end,
  ["-U --undefine-macro"] = function(flags, value) table.insert(flags.options, "-U" .. value) end,
  ["-I --include-path -isystem --system-include"] = add_include_dir,
  ["-include --pre-include"] = function(flags, value) table.insert(flags.forced, value) end,
  ["-arch --gpu-architecture"] = add_architecture,
  ["-gencode --generate-code"] = function(flags, value)
    add_architecture(flags, value:match("arch=([%w_]+)") or value)
  end,
  ["-std --std"] = function(flags, value) flags.standard = value:gsub("^gnu", "c") end,
  ["-maxrregcount --maxrregcount"] = passed_as("-maxrregcount"),
  ["-Xptxas --ptxas-options"] = passed_as("-Xptxas"),
  ["-ftz --ftz"] = passed_as("-ftz"),
  ["-fmad --fmad"] = passed_as("-fmad"),
  ["-prec-div --prec-div"] = passed_as("-prec-div"),
  ["-prec-sqrt --prec-sqrt"] = passed_as("-prec-sqrt"),
  ["-diag-suppress --diag-suppress"] = passed_as("-diag-suppress"),
  [ [[-Xcompiler --compiler-options -Xlinker --linker-options -Xcudafe -Xfatbin -Xnvlink -ccbin --compiler-bindir -t
    --threads -code --gpu-code -o --output-file -x --x -L --library-path -l --library -cudart --cudart -rdc
    --relocatable-device-code -Werror --Werror --default-stream -default-stream -O --optimize -m --machine -MF -MT
    --dependency-output --keep-dir --split-compile]] ] = drop,
}

-- Flags about host code, linking or nvcc's own work.
local DROPPED = list.set [[-g --debug -c --compile -dc --device-c -dlink -shared --shared -ptx --ptx -cubin --cubin
  -fPIC -pthread -fopenmp --expt-relaxed-constexpr -expt-relaxed-constexpr --expt-extended-lambda -expt-extended-lambda
  --extended-lambda -extended-lambda -v --verbose --keep -keep -MD -MMD -MP --generate-dependencies-with-compile
  -forward-unknown-to-host-compiler --forward-unknown-to-host-compiler -allow-unsupported-compiler
  --allow-unsupported-compiler --resource-usage -res-usage --source-in-ptx -src-in-ptx --use-local-env -lineinfo
  --generate-line-info -Wall -Wextra -Wreorder]]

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

---@param plan kiln.Plan
---@return kiln.cuda.Flags
function M.parse(plan)
  local flags = {
    options = {}, definitions = {}, include_dirs = {}, toolkit_dirs = {}, forced = {}, architectures = {},
  }
  for _, folder in ipairs(plan.include_dirs) do add_include_dir(flags, folder, plan.root) end
  HANDLERS["-D"](flags, "WITH_CUDA")
  for _, definition in ipairs(plan.definitions) do
    if not SET_BY_COMPILING[definition:match("^[^=]*")] then HANDLERS["-D"](flags, definition) end
  end
  local words, index = plan.cuda_flags, 1
  while words[index] do
    local word = words[index]
    local handler, value = read_flag(word)
    if handler and not value then
      index = index + 1
      value = words[index] or error(("%s: cuda_flags: %s needs a value"):format(plan.name, word), 0)
    end
    if handler then handler(flags, value, plan.root) else table.insert(flags.options, word) end
    index = index + 1
  end
  return flags
end

---@param architecture string such as "90a"
---@return integer
local function number_of(architecture)
  return tonumber(architecture:match("%d+"), 10)
end

---@param candidates string[]
---@param limit number
---@return string? highest that is no higher than the limit
local function highest(candidates, limit)
  local best, best_number = nil, 0
  for _, candidate in ipairs(candidates) do
    local number = number_of(candidate)
    if number <= limit and number > best_number then best, best_number = candidate, number end
  end
  return best
end

local function refuse(subject, architecture, supported, version)
  local number = number_of(architecture)
  local range = ("sm_%d to sm_%d"):format(supported[1], supported[#supported])
  local advice = number < supported[1] and number >= 50 and "; NVRTC 12 can compile for it" or ""
  local verdict = number < supported[1] and "too old for" or "unknown to"
  error(("%s sm_%s, which is %s NVRTC %s (%s)%s"):format(subject, architecture, verdict, version, range, advice), 0)
end

---Of the architectures asked for, the highest that the device can run; with none asked for, the device's own.
---@param wanted string[]
---@param device integer? the compute capability, if there is a device
---@param supported integer[] NVRTC's, in ascending order
---@param version string NVRTC's
---@return string
function M.choose_architecture(wanted, device, supported, version)
  local all, known, usable = {}, {}, {}
  for index, number in ipairs(supported) do all[index], known[tostring(number)] = tostring(number), true end
  for _, architecture in ipairs(wanted) do usable[#usable + 1] = known[architecture:match("%d+")] and architecture end
  if wanted[1] and not usable[1] then
    refuse("cuda_flags ask for", highest(wanted, math.huge) or wanted[1], supported, version)
  end
  table.sort(usable, function(a, b) return number_of(a) < number_of(b) end)
  if #wanted == 1 or wanted[1] and not device then return usable[1] end
  device = device or math.max(M.DEFAULT_ARCHITECTURE, supported[1])
  if device < supported[1] then refuse("the device is", tostring(device), supported, version) end
  return highest(usable, device) or highest(all, device) or all[1]
end

return M
