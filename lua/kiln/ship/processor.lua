-- The processor that an export is for. What its code may use is asked of the compiler, so flags of the module's own
-- count too, and a library is refused before any of its instructions run.
local core = require "kiln.core.ship"

local M = {}

---@param workspace kiln.ship.Workspace
---@param flags string[]
---@return string text the compiler's predefined macros
local function predefined(workspace, flags)
  local arguments = require("kiln.util.list").append({ "-dM", "-E", "-x", "c", "/dev/null" }, flags)
  return (workspace:make("asking the compiler about 'cpu'", arguments, "macros.txt"))
end

---@param workspace kiln.ship.Workspace
---@param cpu string? as for -march
---@return string[] flags
function M.flags(workspace, cpu)
  if cpu then return { "-march=" .. cpu } end
  return predefined(workspace, {}):find("#define __x86_64__ ", 1, true) and { "-march=x86-64" } or {}
end

---Adds the optional instructions that code compiled with these flags may use.
---@param workspace kiln.ship.Workspace
---@param flags string[]
---@param features table<string, true>
function M.add_features(workspace, flags, features)
  local machine_flags = {}
  for _, flag in ipairs(flags) do
    machine_flags[#machine_flags + 1] = flag:find("^-m") and flag ~= "-mllvm" and flag or nil
  end
  if not machine_flags[2] and (machine_flags[1] or "-march=x86-64") == "-march=x86-64" then return end
  for name in predefined(workspace, machine_flags):gmatch("#define __([%u%d_]+)__ 1\n") do
    -- One that is newer than this Kiln is recorded too, and then counts as absent.
    if core.can_use(name) ~= nil or name:find("^AVX") or name:find("^APX") then features[name] = true end
  end
end

return M
