-- The rule for writing to a path that a user has named: a file is replaced only by another of its own kind, so a
-- slip in a name never costs a source.
local file = require "kiln.core.file"

local M = {}

---@param name string
---@param kind string what would be written, such as "a saved session"
---@param is_of_kind fun(bytes: string): any
---@return string? problem nil if the path is free, or holds an empty file or one of that kind
function M.problem(name, kind, is_of_kind)
  local status = file.stat(name)
  if not status then return nil end
  if not status.is_regular then
    return ("%s is %s"):format(name, status.is_folder and "a folder" or "not a regular file")
  end
  local bytes, problem = file.read(name)
  if not bytes then return problem end
  if bytes == "" or is_of_kind(bytes) then return nil end
  return ("%s is not %s, and was left as it is; remove it, or choose another name"):format(name, kind)
end

return M
