-- Compiled C in memory, from either tier, behind one shape.
local interrupt = require "kiln.core.interrupt"
local library = require "kiln.core.library"

local M = {}

---@class kiln.Code
---@field tier "tcc"|"cc"
---@field origin "compiled"|"cache"|"prebuilt"
---@field interface kiln.Interface
---@field entries lightuserdata[] the glue's addresses
---@field symbol fun(name: string): lightuserdata? finds one of its own
---@field base lightuserdata where its code starts
---@field size integer
---@field range userdata lets Ctrl-C stop the code
---@field dependencies table[]? files outside the snapshot that it was built from
---@field first kiln.Code? the first tier, whose variables and addresses it has taken over
---@field preprocessed string[]? this and the next four are the first tier's; kiln.core.tinycc describes them
---@field objects string?
---@field initial_data string?
---@field room lightuserdata?
---@field room_size integer?
---@field image string? on the second tier, the library's bytes
---@field variant kiln.Variant? set by the variant that runs it, which a bound function thereby keeps alive
---@field launch function? serves kiln_launch

---@param code table
---@return kiln.Code
local function read_entries(code)
  code.entries, code.range = {}, interrupt.range(code.base, code.size)
  for _, entry_table in ipairs(code.interface.tables) do
    library.append_addresses(code.entries, code.symbol(entry_table.symbol), entry_table.count)
  end
  return code
end

---@param linked table from kiln.c.tcc
---@return kiln.Code
function M.from_tinycc(linked)
  linked.tier, linked.origin = "tcc", "compiled"
  function linked.symbol(name)
    return linked.symbols[name]
  end
  return read_entries(linked)
end

---@param artifact kiln.Artifact
---@param origin string
---@param linkage kiln.Linkage
---@param join kiln.Join? the running program that it takes over
---@return kiln.Code?
---@return string? problem
function M.from_artifact(artifact, origin, linkage, join)
  local holder, size = library.load(artifact.image, function(name) return linkage:override(name) end)
  if not holder then return nil, size end
  linkage:keep_if_lasting(holder)
  local code = { tier = "cc", origin = origin, interface = artifact.interface, image = artifact.image }
  local loaded = { base = holder:base(), size = size }
  code.base, code.size, code.dependencies = loaded.base, size, artifact.dependencies
  if join then
    local base, problem = join:attach(artifact.image, loaded.base, size)
    if not base then return nil, problem end
    code.base, code.first = base, join.first
  end
  function code.symbol(name)
    local address = holder:symbol(name)
    local offset = address and M.offset_in(loaded, address)
    return offset and library.advance(code.base, offset)
  end
  return read_entries(code)
end

---@param code { base: lightuserdata, size: integer }
---@param address lightuserdata
---@return integer? offset nil when the address is elsewhere
function M.offset_in(code, address)
  local offset = library.distance(address, code.base)
  return offset >= 0 and offset < code.size and offset or nil
end

return M
