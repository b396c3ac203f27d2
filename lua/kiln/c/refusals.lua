-- What to say when C code cannot be compiled or linked.
local diagnostics = require "kiln.source.diagnostics"
local target = require "kiln.target"

local M = {}

---@param request kiln.Request
---@param name string
---@param explain fun(name: string): string?
---@return string
function M.undefined(request, name, explain)
  local reason = explain(name) or "it is in none of the sources, imports, host symbols and libraries"
  local is_cxx, readable = false, nil
  if name:find("^_Z") then is_cxx, readable = pcall(require "kiln.core.demangle", name) end
  if not (is_cxx and readable) then return ("%s: undefined symbol '%s': %s"):format(request.name, name, reason) end
  return ("%s: undefined symbol '%s' (%s): %s. If it is in a host program, %s")
    :format(request.name, readable, name, reason, target.HOW_TO_LEND)
end

---@param request kiln.Request
---@param refusal kiln.Refusal
---@param why_not_cc string?
---@param explain fun(name: string): string?
---@return string
function M.describe(request, refusal, why_not_cc, explain)
  if refusal.reason then return ("%s: %s, and %s"):format(request.name, refusal.reason, why_not_cc) end
  local messages = assert(refusal.messages)
  local undefined = messages:match("undefined symbol '(.-)'")
  local items = diagnostics.parse((messages:gsub("[^\n]*undefined symbol[^\n]*", "")))
  local text = diagnostics.format(items, request.snapshot)
  if text == "" then
    if undefined then return M.undefined(request, undefined, explain) end
    text = ("%s: %s"):format(request.name, messages:gsub("%s+$", ""))
  end
  return why_not_cc and ("%s\nOnly TinyCC was tried, because %s"):format(text, why_not_cc) or text
end

return M
