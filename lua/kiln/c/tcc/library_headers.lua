-- A library was built with the layouts that its headers give gcc. TinyCC does not claim to be gcc, so a header may
-- hide `packed` or `aligned` from it, and no compiler can notice what the preprocessor has left out.
local list = require "kiln.util.list"
local snapshots = require "kiln.source.snapshot"
local target = require "kiln.target"

local M = {}

---@param text string
---@return boolean
local function may_hide_layout(text)
  if not (text:find("__GNUC__", 1, true) or text:find("__has_attribute", 1, true)) then return false end
  return (text:find("__attribute__%s*%(%(%s*_*packed") or text:find("__attribute__%s*%(%(%s*_*aligned")) ~= nil
end

---@param snapshot kiln.Snapshot
---@param included string[] the files that a unit opened
---@return string? reason why TinyCC must not compile it against a library
function M.check(snapshot, included)
  for _, name in ipairs(list.append({}, snapshot.order, included)) do
    local is_foreign = name:find("^/[^<]") and not target.is_c_library_header(name)
    local text = is_foreign and (snapshot.files[name] or snapshots.read(name))
    if text and may_hide_layout(text) then return ("%s may lay its structs out differently for TinyCC"):format(name) end
  end
  return nil
end

return M
