-- The winners of searches, one JSON file each, as docs/timing.md describes. Every later release must find them, so
-- nothing that is hashed here may depend on Kiln's build, or change its spelling.
local file = require "kiln.core.file"
local json = require "kiln.util.json"
local list = require "kiln.util.list"
local modules = require "kiln.load.module"
local plans = require "kiln.load.plan"
local snapshots = require "kiln.source.snapshot"
local system = require "kiln.core.system"
local target = require "kiln.target"
local values = require "kiln.timing.values"

local M = {}

local FORMAT = 1
local PRIVATE_FOLDER, PRIVATE_FILE = tonumber("700", 8), tonumber("600", 8)
local CODE_FIELDS = { "c", "cuda", "defines", "dtypes", "cflags", "cxxflags", "cuda_flags", "headers", "check" }

---@class kiln.WinnerPlace
---@field name string of the module
---@field machine table
---@field path string?
---@field problem string? why there is no path

---@param parts string[]
---@return string
local function hash_all(parts)
  return system.hash(table.concat(parts, "\0"))
end

---By the files' contents and not their names, so that a tree may move.
---@param plan kiln.Plan
---@return string
local function hash_code(plan)
  local parts = {}
  for name, text in pairs(snapshots.take(plan.all_sources, plan.include_dirs).files) do
    if not name:find("/<") then table.insert(parts, system.hash(text)) end -- neither Kiln's own nor inline
  end
  table.sort(parts)
  for _, field in ipairs(CODE_FIELDS) do parts[#parts + 1] = values.describe(plan.builder[field] or "") end
  list.append(parts, plan.pkg_config, { plan.cxx })
  for _, import in ipairs(plan.imports) do
    local record = modules.record_of(import)
    parts[#parts + 1] = hash_code(record and record.plan or plans.resolve(import))
  end
  return hash_all(parts)
end

---A function's lines, if it comes from a file. Its bytecode is the last resort, since that changes with Lua's version.
---@param run function
---@return string
local function text_of(run)
  local info, lines, number = debug.getinfo(run, "S"), {}, 0
  local text = info.source:sub(1, 1) == "@" and file.read(info.source:sub(2)) or ""
  for line in text:gmatch("[^\n]*") do
    number = number + 1
    if number >= info.linedefined and number <= info.lastlinedefined then lines[#lines + 1] = line end
  end
  if text == "" or not lines[1] then return string.dump(run, true) end
  return table.concat(lines, "\n")
end

---@param config kiln.TuneConfig
---@return string
local function text_of_config(config)
  return values.describe({ defines = config.defines, launch = config.launch })
end

---@param plan kiln.Plan
---@return table
function M.describe_machine(plan)
  local gpus = json.array {}
  for index, device in ipairs(plan.cuda_sources[1] and require("kiln").cuda.devices() or {}) do
    gpus[index] = device.name
  end
  return {
    cpu = target.processor_model(), threads = system.threads, gpus = gpus,
    optimized = plan.compiler ~= "tcc" and require("kiln.build.toolchain").compiler() ~= nil,
  }
end

---Where the winner of a search belongs.
---@param plan kiln.Plan
---@param options table
---@param candidates kiln.TuneConfig[]
---@param machine table as `describe_machine` gives it
---@param arguments string describes what `setup` gives for the first
---@return kiln.WinnerPlace
function M.place(plan, options, candidates, machine, arguments)
  local place = { name = plan.name, machine = machine, problem = plan.cache.problem }
  local search = {
    hash_code(plan), system.hash(text_of(options.run)), options.key or "", arguments,
    values.describe({ reference = options.reference, rtol = options.rtol, atol = options.atol }),
  }
  for _, config in ipairs(candidates) do search[#search + 1] = text_of_config(config) end
  if not place.problem then
    place.path = ("%s/tuning/%s-%s.json"):format(plan.cache.folder, hash_all(search), system.hash(json.encode(machine)))
  end
  return place
end

---@param stored any
---@return string? why it cannot be read
local function find_problem(stored)
  if not json.is_object(stored) then return "is damaged" end
  if math.type(stored.format) and stored.format > FORMAT then return "is from a newer Kiln" end
  local is_whole = stored.format == FORMAT and json.is_object(stored.defines) and math.type(stored.time)
    and type(stored.simulated) == "boolean"
  return not is_whole and "is damaged" or nil
end

---@param place kiln.WinnerPlace
---@param candidates kiln.TuneConfig[]
---@return kiln.Trial? winner
---@return boolean? is_unreadable there is a file, which should be left as it is
function M.recall(place, candidates)
  if not (place.path and file.stat(place.path)) then return nil end
  local stored = json.decode(file.read(place.path) or "")
  local problem = find_problem(stored)
  if problem then
    system.log(("tuning %s: passing over %s, which %s; force = true replaces it")
      :format(place.name, place.path, problem))
    return nil, true
  end
  local wanted = text_of_config(stored)
  for _, config in ipairs(candidates) do
    if text_of_config(config) == wanted then
      return { defines = config.defines, launch = config.launch, time = stored.time, simulated = stored.simulated }
    end
  end
  return nil
end

---@param place kiln.WinnerPlace
---@param winner kiln.Trial
local function write(place, winner)
  local launch = winner.launch and list.copy(winner.launch)
  if launch and launch.stream then launch.stream = values.describe(launch.stream) end
  local text = json.encode({
    format = FORMAT, name = place.name, machine = place.machine, defines = winner.defines, launch = launch,
    time = winner.time, simulated = winner.simulated,
  })
  local path = place.path or error(place.problem, 0)
  file.make_folder(path:match("^(.*)/"), PRIVATE_FOLDER)
  local ok, problem = file.write(path, text .. "\n", PRIVATE_FILE)
  if not ok then error(problem, 0) end
end

---A failure costs only another search.
---@param place kiln.WinnerPlace
---@param winner kiln.Trial
function M.keep(place, winner)
  local ok, problem = pcall(write, place, winner)
  if not ok then system.log(("tuning %s: the winner is not remembered: %s"):format(place.name, problem)) end
end

return M
