-- The processor that an export is for. What its code may use is asked of the compiler, so flags of the module's own
-- count too, and a library is refused before any of its instructions run.
local core = require "kiln.core.ship"
local target = require "kiln.target"

local M = {}

---@param workspace kiln.ship.Workspace
---@param flags string[]
---@return string text the compiler's predefined macros
local function predefined(workspace, flags)
  local arguments = require("kiln.util.list").append({ "-dM", "-E", "-x", "c", target.NULL_FILE }, flags)
  return (workspace:make("asking the compiler about 'cpu'", arguments, "macros.txt"))
end

---@param workspace kiln.ship.Workspace
---@param cpu string? as the compiler names it
---@return string[] flags
function M.flags(workspace, cpu)
  if cpu then return { target.CPU_FLAG .. cpu } end
  local is_for_target = predefined(workspace, {}):find("#define " .. target.PROCESSOR_MACRO .. " ", 1, true)
  return is_for_target and { target.BASELINE_FLAG } or {}
end

---One that is newer than this Kiln is recorded too, and then counts as absent.
---@param name string a predefined macro, without its underscores
---@return boolean
local function is_feature(name)
  for _, pattern in ipairs(target.GROWING_FEATURES) do
    if name:find(pattern) then return true end
  end
  return core.can_use(name) ~= nil
end

---Adds the optional instructions that code compiled with these flags may use.
---@param workspace kiln.ship.Workspace
---@param flags string[]
---@param features table<string, true>
function M.add_features(workspace, flags, features)
  local machine_flags = {}
  for _, flag in ipairs(flags) do
    if flag:find("^-m") and flag ~= "-mllvm" then table.insert(machine_flags, flag) end
  end
  if #machine_flags == 0 or #machine_flags == 1 and machine_flags[1] == target.BASELINE_FLAG then return end
  for name in predefined(workspace, machine_flags):gmatch("#define __([%u%d_]+)__ 1\n") do
    if is_feature(name) then features[name] = true end
  end
end

return M
