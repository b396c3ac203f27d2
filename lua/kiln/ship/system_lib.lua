-- Exports that are linked into the host.
local core = require "kiln.core.ship"
local files = require "kiln.ship.reader"
local format = require "kiln.ship.format"
local open = require "kiln.ship.open"

local M = {}

---@type table<lightuserdata, kiln.Record>
local records = {}

---@param name string?
---@return lightuserdata descriptor
---@return kiln.ship.Manifest
local function find(name)
  local names, found = {}, {}
  for index, descriptor in ipairs(core.linked()) do
    local manifest, problem = files.manifest(descriptor)
    names[index] = manifest and ("'%s'"):format(manifest.name) or ("one that cannot be used (%s)"):format(problem)
    if manifest and (not name or manifest.name == format.identifier(name)) then
      found[#found + 1] = { descriptor = descriptor, manifest = manifest }
    end
  end
  if #found == 1 then return found[1].descriptor, found[1].manifest end
  local subject = (found[1] and "more than one export" or "no export") .. (name and (" named '%s'"):format(name) or "")
  local present = names[1] and table.concat(names, ", ") or "none"
  error(("kiln.system_lib: %s is linked into this program; it has %s"):format(subject, present), 0)
end

---@param name string?
---@return kiln.Record
function M.open(name)
  local descriptor, manifest = find(name)
  local problem = files.check_processor(manifest)
  if problem then error(("kiln.system_lib: cannot use '%s': %s"):format(manifest.name, problem), 0) end
  local opened = { manifest = manifest, path = ("/<%s>"):format(manifest.name), base = descriptor, size = 0 }
  records[descriptor] = records[descriptor] or open.records(open.connect(opened, descriptor))
  return records[descriptor]
end

return M
