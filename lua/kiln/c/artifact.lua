-- Makes a variant's code out of what the system compiler built.
local library = require "kiln.core.library"
local variants = require "kiln.c.variant"

local M = {}

---Loads a private copy.
---@param linkage kiln.Linkage
---@param artifact kiln.Artifact
---@param window kiln.Window|{} where it should lie, if it cannot be moved later
---@return any handle nil on failure
---@return any extent or else the problem
local function load_copy(linkage, artifact, window)
  local image, aliases = artifact.image, artifact.borrowed and artifact.borrowed.aliases or {}
  if artifact.borrowed then
    local diverted, problem = require("kiln.object").diverted(image, artifact.borrowed, function(name)
      local address = linkage:override(name, image)
      return address and require("kiln.core.splice").number(address)
    end)
    if not diverted then return nil, problem end
    image = diverted
  end
  return library.load(image, function(name, is_from_library)
    return aliases[name] and linkage:override(aliases[name], image) or linkage:override(name, image)
      or is_from_library and linkage:in_libraries(name) or nil
  end, window.lowest, window.highest)
end

---@param artifact kiln.Artifact
---@param origin string
---@param linkage kiln.Linkage
---@param join kiln.Join? the running program that it takes over
---@param handover kiln.Handover? or the variables that it takes over in a reload
---@return kiln.Code?
---@return string? problem
local function load_artifact(artifact, origin, linkage, join, handover)
  local window = handover and artifact.variables and handover.window or join and join:make_way() or {}
  local handle, size = load_copy(linkage, artifact, window)
  if not handle then return nil, size end
  local code = { tier = "cc", origin = origin, interface = artifact.interface, image = artifact.image }
  local loaded = { base = handle:base(), size = size }
  code.base, code.size, code.dependencies = loaded.base, size, artifact.dependencies
  code.handle, code.variables, code.unlisted, code.constructed = handle, artifact.variables, artifact.unlisted, {}
  for offset, bytes in pairs(artifact.constructed or {}) do
    code.constructed[offset] = library.bytes(library.advance(loaded.base, offset), bytes)
  end
  linkage:keep_if_lasting(handover and code or handle)
  if handover then
    local problem = handover:attach_second_tier(code, artifact)
    if problem then return nil, problem end
  elseif join then
    local base, problem = join:attach(artifact.image, loaded.base, size)
    if not base then return nil, problem end
    code.base, code.first = base, join.first
  end
  code.is_copied = code.base ~= loaded.base
  local whole
  function code.symbol(name)
    local address = handle:symbol(name)
    local offset = address and variants.offset_in(loaded, address)
    if address and not offset and code.interface.cxx then -- a variable that starts as zero lies past the file's end
      whole = whole or { base = loaded.base, size = require("kiln.object").extent(artifact.image) }
      offset = variants.offset_in(whole, address)
    end
    address = offset and library.advance(code.base, offset)
    return address and code.home_of and code.home_of(address) or address
  end
  return variants.read_entries(code)
end

---@param variant kiln.Variant
---@param artifact kiln.Artifact
---@param origin string
---@param join kiln.Join? the running program that it takes over
---@return kiln.Code
function M.open(variant, artifact, origin, join)
  local handover = not variant.code and variant.handover or nil
  local code, problem = load_artifact(artifact, origin, variant.linkage, join, handover)
  if code then return code end
  local undefined = assert(problem):match("undefined symbol: ([^%s,]+)")
  if undefined then error(require("kiln.c.refusals").undefined(variant.request, undefined, variant.explain), 0) end
  error(("%s: %s"):format(artifact.name, problem), 0)
end

return M
