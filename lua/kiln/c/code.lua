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
---@return kiln.Code?
---@return string? problem
function M.from_artifact(artifact, origin, linkage)
  local holder, size = library.load(artifact.image, function(name) return linkage:override(name) end)
  if not holder then return nil, size end
  local code = { tier = "cc", origin = origin, interface = artifact.interface, image = artifact.image }
  code.base, code.size, code.dependencies = holder:base(), size, artifact.dependencies
  function code.symbol(name)
    local address = holder:symbol(name)
    return address and M.offset_in(code, address) and address or nil
  end
  return read_entries(code)
end

---@param code kiln.Code
---@param address lightuserdata
---@return integer? offset nil when the address is elsewhere
function M.offset_in(code, address)
  local offset = library.distance(address, code.base)
  return offset >= 0 and offset < code.size and offset or nil
end

---Compares two types by all that a caller could notice.
---@param first kiln.Type
---@param second kiln.Type
---@param seen table<kiln.Type, kiln.Type>
---@return boolean
local function same_type(first, second, seen)
  local queue = { first, second }
  for index = 1, math.maxinteger, 2 do
    if not queue[index] then break end
    local a, b = queue[index].same or queue[index], queue[index + 1].same or queue[index + 1]
    local a_members, b_members = a.members or {}, b.members or {}
    if a.kind ~= b.kind or a.size ~= b.size or a.signed ~= b.signed or a.count ~= b.count then return false end
    if #a_members ~= #b_members then return false end
    if seen[a] ~= b then
      seen[a] = b
      if a.target then table.move({ a.target, b.target }, 1, 2, #queue + 1, queue) end
      for position, x in ipairs(a_members) do
        local y = b_members[position]
        if x.offset ~= y.offset or x.bit_offset ~= y.bit_offset or x.bit_size ~= y.bit_size then return false end
        table.move({ x.type, y.type }, 1, 2, #queue + 1, queue)
      end
    end
  end
  return true
end

---The first function or variable of the module's own that `after` lacks or declares differently.
---@param before kiln.Interface
---@param after kiln.Interface
---@return string? name
function M.difference(before, after)
  local seen, first = {}, nil
  for name, item in pairs(before.items) do
    local other = after.items[name]
    local differs = not other and not item.is_external
      or other and item.type and not item.problem and not (other.type and same_type(item.type, other.type, seen))
    if differs and (not first or name < first) then first = name end
  end
  return first
end

return M
