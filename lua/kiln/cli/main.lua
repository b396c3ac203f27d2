-- The kiln command's arguments.
local M = {}

local USAGE = "usage: kiln [--sim] [-e code]... [script.lua [arguments]]"

---@param chunk function?
---@param problem string? why there is no chunk
---@param ... string
---@return boolean ok
local function execute(chunk, problem, ...)
  local ok = false
  if chunk then ok, problem = xpcall(chunk, debug.traceback, ...) end
  if not ok then io.stderr:write("kiln: ", tostring(problem), "\n") end
  return ok
end

---@param arguments string[] from index 0
---@param set_environment fun(name: string, value: string)
---@return integer status
function M.run(arguments, set_environment)
  package.loaded.kiln = require "kiln"
  _G.kiln = package.loaded.kiln
  local snippets, index = {}, 1
  while arguments[index] and arguments[index]:find("^%-") do
    if arguments[index] == "--sim" then
      set_environment("KILN_CUDA", "sim")
    elseif arguments[index] == "-e" and arguments[index + 1] then
      index = index + 1
      snippets[#snippets + 1] = arguments[index]
    else
      io.stderr:write(USAGE, "\n")
      return 1
    end
    index = index + 1
  end
  local script = arguments[index]
  _G.arg = table.move(arguments, 0, #arguments, script and -index or 0, {})
  for _, code in ipairs(snippets) do
    if not execute(load(code, "=(command line)")) then return 1 end
  end
  if not script then return 0 end
  local chunk, problem = loadfile(script)
  return execute(chunk, problem, table.unpack(arguments, index + 1)) and 0 or 1
end

return M
