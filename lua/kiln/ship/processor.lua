-- The processor that an export is for, which need not be this machine's. What its code may use is asked of the
-- compiler, so flags of the module's own count too, and a library is refused before any of its instructions run.
local core = require "kiln.core.ship"
local list = require "kiln.util.list"
local target = require "kiln.target"
local tasks = require "kiln.build.task"
local toolchain = require "kiln.build.toolchain"

local M = {}

---What an export's native code is compiled for, and with.
---@class kiln.ship.Destination
---@field processor kiln.Processor
---@field flags string[] in place of the flag for this machine's processor
---@field compiler kiln.Compiler?
---@field library_dirs string[]? in place of the system's, if the processor is another than this machine's
---@field baseline string? the compiler's macros for the oldest such processor, once they have been asked for

---@param workspace kiln.ship.Workspace
---@param flags string[]
---@return string text the compiler's predefined macros
local function predefined(workspace, flags)
  local arguments = list.append({ "-dM", "-E", "-x", "c", workspace:write("empty.c", "") }, flags)
  return tasks.plain_lines((workspace:make("asking the compiler about 'cpu'", arguments, "macros.txt")))
end

---@return kiln.Processor[] those that this system runs on
local function processors()
  local found = {}
  for index, machine in ipairs(target.MACHINES) do found[index] = require("kiln.target." .. machine) end
  return found
end

---@param workspace kiln.ship.Workspace
---@return kiln.Processor? processor that its compiler makes code for, if Kiln runs there
local function compilers_processor(workspace)
  local macros = predefined(workspace, {})
  for _, processor in ipairs(processors()) do
    if macros:find("#define " .. processor.PROCESSOR_MACRO .. " ", 1, true) then return processor end
  end
  return nil
end

---@param name string
---@param caller string
---@return kiln.Processor
local function named(name, caller)
  local names = {}
  for index, processor in ipairs(processors()) do
    if name == processor.PROCESSOR or name == processor.MACHINE then return processor end
    names[index] = processor.PROCESSOR
  end
  error(("%s: 'processor' is '%s', but must be %s"):format(caller, name, table.concat(names, " or ")), 0)
end

---Gives the workspace the usual cross compiler, unless the system compiler already makes code for the processor.
---@param workspace kiln.ship.Workspace
---@param processor kiln.Processor
local function choose_compiler(workspace, processor)
  if toolchain.compiler() and compilers_processor(workspace) == processor then return end
  local name = target.CROSS_COMPILER:format(processor.MACHINE)
  workspace.compiler = toolchain.named(name)
    or error(("%s: exporting for %s needs %s on PATH, or such a compiler in KILN_CC")
      :format(workspace.name, processor.PROCESSOR, name), 0)
end

---@param workspace kiln.ship.Workspace
---@param options { processor: string?, cpu: string? }
---@return kiln.ship.Destination
function M.destination(workspace, options)
  local processor = options.processor and named(options.processor, workspace.name)
  if processor then choose_compiler(workspace, processor) else processor = compilers_processor(workspace) end
  local destination = { processor = processor or target, flags = {}, compiler = workspace:find_compiler() }
  if options.cpu then
    destination.flags[1] = destination.processor.CPU_FLAG .. options.cpu
  elseif processor then
    destination.flags[1] = processor.BASELINE_FLAG
  end
  if destination.processor.MACHINE ~= target.MACHINE then
    destination.library_dirs = {}
    for index, folder in ipairs(target.CROSS_LIBRARY_DIRS) do
      destination.library_dirs[index] = folder:format(destination.processor.MACHINE)
    end
  end
  return destination
end

---One that is newer than this Kiln is recorded too, and then counts as absent.
---@param processor kiln.Processor
---@param name string a predefined macro, without its underscores
---@return boolean
local function is_feature(processor, name)
  for _, pattern in ipairs(processor.GROWING_FEATURES) do
    if name:find(pattern) then return true end
  end
  if processor.MACHINE == target.MACHINE then return core.can_use(name) ~= nil end
  for start in processor.FEATURE_MACROS:gmatch("__(%S+)") do
    if (name .. "__"):sub(1, #start) == start then return true end
  end
  return false
end

---Adds the optional instructions that code compiled for the destination, with these flags too, may use.
---@param workspace kiln.ship.Workspace
---@param destination kiln.ship.Destination
---@param flags string[]
---@param features table<string, true>
function M.add_features(workspace, destination, flags, features)
  local processor, machine_flags = destination.processor, {}
  for _, flag in ipairs(list.append({}, require("kiln.c.flags").unless_chosen(destination.flags, flags), flags)) do
    if flag:find("^-m") and flag ~= "-mllvm" then table.insert(machine_flags, flag) end
  end
  if #machine_flags == 0 or #machine_flags == 1 and machine_flags[1] == processor.BASELINE_FLAG then return end
  destination.baseline = destination.baseline or predefined(workspace, { processor.BASELINE_FLAG })
  for line, name in predefined(workspace, machine_flags):gmatch("(#define __(%u[%u%d_]-)_* 1\n)") do
    if is_feature(processor, name) and not destination.baseline:find(line, 1, true) then features[name] = true end
  end
end

return M
