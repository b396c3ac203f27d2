-- Running the user's Lua, and describing its errors.
local M = {}

local traceback = debug.traceback

---@param problem any
---@return string
function M.describe(problem)
  local metatable = debug.getmetatable(problem)
  if type(problem) == "string" or math.type(problem) or metatable and metatable.__tostring then
    local ok, text = pcall(tostring, problem)
    if ok then return text end
  end
  return ("(error object is a %s value)"):format(type(problem))
end

---The traceback leaves out Kiln's own frames, which say nothing about the script.
---@param problem any
---@return { message: string, traceback: string }
local function capture(problem)
  local frames = traceback("", 2):gsub("\n\t[^\n]*'xpcall'\n\t%[kiln%] repl/protect.*", "")
  return { message = M.describe(problem), traceback = frames:gsub("\n\t%[kiln%] [^\n]*", "") }
end

---@param ok boolean
---@param ... any
---@return boolean ok
---@return any ...
local function finish(ok, ...)
  if ok then return true, ... end
  local failure = ...
  if type(failure) ~= "table" then return false, tostring(failure), "" end -- out of memory: no handler ran
  return false, failure.message, failure.traceback
end

---Like pcall, but a failure gives a message and a traceback.
---@param action function
---@param ... any
---@return boolean ok
---@return any ...
function M.call(action, ...)
  return finish(xpcall(action, capture, ...))
end

return M
