-- Makes a variant's code out of what the system compiler built.
local library = require "kiln.core.library"
local variants = require "kiln.c.variant"

local M = {}

---Loads a private copy.
---@param linkage kiln.Linkage
---@param artifact kiln.Artifact
---@param window kiln.Window|{} where it should lie, if it cannot be moved later
---@param image string its own, or a changed copy
---@param replaced table<string, lightuserdata>
---@return any handle nil on failure
---@return any extent or else the problem
local function load_copy(linkage, artifact, window, image, replaced)
  local aliases = artifact.borrowed and artifact.borrowed.aliases or {}
  if artifact.borrowed then
    local diverted, problem = require("kiln.object").diverted(image, artifact.borrowed, function(name)
      local address = linkage:override(name, image)
      return address and require("kiln.core.splice").number(address)
    end)
    if not diverted then return nil, problem end
    image = diverted
  end
  return library.load(image, function(name, is_from_library)
    return replaced[name] or aliases[name] and linkage:override(aliases[name], image) or linkage:override(name, image)
      or is_from_library and linkage:in_libraries(name) or nil
  end, window.lowest, window.highest, replaced)
end

---The variables of a library's headers that something else has already.
---@param linkage kiln.Linkage
---@param artifact kiln.Artifact
---@return table<string, lightuserdata> addresses by symbol
local function find_replaced(linkage, artifact)
  local found = {}
  for name in pairs(artifact.replaceable or {}) do
    found[name] = linkage:resolve(name)
    -- This code may be the first to use such a variable, and unloading it would then destroy that.
    if found[name] and name:find("^_ZGV") then linkage.is_lasting = true end
  end
  return found
end

---Runs a library's constructors as calls, so that a fault or an exception in one is an error.
---@param variant kiln.Variant
---@param code kiln.Code
---@param offset integer of the table of their addresses
---@param count integer
local function construct(variant, code, offset, count)
  local types, addresses = require "kiln.ctypes", {}
  local name, type = variant.request.name .. ": an initialiser", types.func(types.void, {})
  library.append_addresses(addresses, library.advance(code.base, offset), count)
  code.variant = variant
  for _, address in ipairs(addresses) do
    local thunk, catcher = code.handle:symbol(variant.request.prefix .. "starter"), code.interface.catcher
    local calling = { thunk = thunk, address = address, catcher = code.handle:symbol(catcher) }
    require("kiln.core.call").bind(nil, name, type, code, calling)()
  end
end

---@param artifact kiln.Artifact
---@param origin string
---@param variant kiln.Variant
---@param join kiln.Join? the running program that it takes over
---@param handover kiln.Handover? or the variables that it takes over in a reload
---@return kiln.Code?
---@return string? problem
local function load_artifact(artifact, origin, variant, join, handover)
  local linkage, image, constructors, count = variant.linkage, artifact.image, nil, 0
  local defer = variant.is_reload and artifact.interface.cxx and require("kiln.object").without_constructors
  if defer then image, constructors, count = defer(image) end -- a mistake in an edit must not end the program
  local window = handover and artifact.variables and handover.window or join and join:make_way() or {}
  local replaced = find_replaced(linkage, artifact)
  local handle, size = load_copy(linkage, artifact, window, image, replaced)
  if not handle then return nil, size end
  local code = { tier = "cc", origin = origin, interface = artifact.interface, image = artifact.image }
  local loaded = { base = handle:base(), size = size }
  code.base, code.size, code.dependencies = loaded.base, size, artifact.dependencies
  code.handle, code.variables, code.unlisted, code.constructed = handle, artifact.variables, artifact.unlisted, {}
  code.replaced = replaced
  linkage:keep_if_lasting(handover and code or handle)
  if constructors then construct(variant, code, constructors, count) end
  for offset, bytes in pairs(artifact.constructed or {}) do
    code.constructed[offset] = library.bytes(library.advance(loaded.base, offset), bytes)
  end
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
    if replaced[name] then return replaced[name] end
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
  local code, problem = load_artifact(artifact, origin, variant, join, handover)
  if code then return code end
  local undefined = assert(problem):match("undefined symbol: ([^%s,]+)")
  if undefined then error(require("kiln.c.refusals").undefined(variant.request, undefined, variant.explain), 0) end
  error(("%s: %s"):format(artifact.name, problem), 0)
end

return M
