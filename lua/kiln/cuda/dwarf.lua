-- Reads the DWARF that NVRTC writes into PTX for -G: version 2, one unit, strings in place.
local M = {}

---@class kiln.cuda.Die: { [integer]: kiln.cuda.Die } its children
---@field tag integer
---@field name string?
---@field symbol string?
---@field type integer? an offset
---@field size integer?
---@field [string] any the other ATTRIBUTES

local ATTRIBUTES = {
  [0x03] = "name", [0x0b] = "size", [0x0c] = "bit_offset", [0x0d] = "bit_size", [0x1c] = "value",
  [0x2f] = "upper_bound", [0x31] = "origin", [0x37] = "count", [0x38] = "location", [0x3b] = "line",
  [0x3c] = "is_declaration", [0x3e] = "encoding", [0x47] = "origin", [0x49] = "type", [0x6b] = "data_bit_offset",
  [0x6e] = "symbol", [0x2007] = "symbol",
}
local HEADER_SIZE = 11

---@param bytes string
---@param at integer
---@return integer value
---@return integer next
function M.unsigned(bytes, at)
  local value, shift = 0, 0
  repeat
    local byte = bytes:byte(at)
    value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
  until byte < 128
  return value, at
end
local unsigned = M.unsigned

local function signed(bytes, at)
  local value, next_at = unsigned(bytes, at)
  local bits = (next_at - at) * 7
  return bits < 64 and value >> bits - 1 == 1 and value - (1 << bits) or value, next_at
end

local function packed(format)
  return function(bytes, at) return string.unpack(format, bytes, at) end
end

local function block(bytes, at)
  local size, start = unsigned(bytes, at)
  return bytes:sub(start, start + size - 1), start + size
end

local FORMS = {
  [0x01] = packed("<i8"), [0x03] = packed("<s2"), [0x04] = packed("<s4"), [0x05] = packed("<I2"),
  [0x06] = packed("<I4"), [0x07] = packed("<i8"), [0x08] = packed("z"), [0x09] = block, [0x0a] = packed("s1"),
  [0x0b] = packed("B"), [0x0c] = packed("B"), [0x0d] = signed, [0x0f] = unsigned, [0x10] = packed("<i8"),
  [0x11] = packed("B"), [0x12] = packed("<I2"), [0x13] = packed("<I4"), [0x14] = packed("<i8"), [0x15] = unsigned,
  [0x17] = packed("<I4"), [0x18] = block, [0x19] = function(_, at) return 1, at end,
}

local BYTES = {}
for value = 0, 255 do BYTES[tostring(value)] = string.char(value) end

---The bytes of a section, with each symbol read as zero.
---@param ptx string
---@param name string
---@return string
local function section(ptx, name)
  local start = ptx:find("\t.section\t" .. name, 1, true) or ptx:find("%.section%s+%" .. name)
  if not start then return "" end
  local text = ptx:sub(ptx:find("{", start, true) + 1, ptx:find("}", start, true) - 1)
  return (text:gsub("%s*%.b(%d+)%s+([^\n]*)%s*", function(bits, values)
    return bits == "8" and BYTES[values] or (values:gsub("([^,]+),?", function(value)
      return string.pack("<i8", math.tointeger(tonumber(value)) or 0):sub(1, tonumber(bits) // 8)
    end))
  end))
end

local function read_abbreviations(bytes)
  local abbreviations, at = {}, 1
  while at <= #bytes and bytes:byte(at) ~= 0 do
    local entry, code, tag_at = {}, unsigned(bytes, at)
    entry.tag, at = unsigned(bytes, tag_at)
    entry.has_children, at = bytes:byte(at) == 1, at + 1
    while bytes:byte(at) ~= 0 do
      local attribute, form
      attribute, at = unsigned(bytes, at)
      form, at = unsigned(bytes, at)
      entry[#entry + 1] = { ATTRIBUTES[attribute], FORMS[form] or error("DWARF form " .. form .. " is unknown", 0) }
    end
    abbreviations[code], at = entry, at + 2
  end
  return abbreviations
end

---@param ptx string compiled with -G
---@return table<integer, kiln.cuda.Die> dies by offset
---@return kiln.cuda.Die[] in_order
function M.read(ptx)
  local abbreviations, bytes = read_abbreviations(section(ptx, ".debug_abbrev")), section(ptx, ".debug_info")
  local dies, in_order, parents, at = {}, {}, { {} }, HEADER_SIZE + 1
  while at <= #bytes do
    local offset, code, fields_at = at - 1, unsigned(bytes, at)
    at = fields_at
    if code == 0 then
      parents[math.max(#parents, 2)] = nil
    else
      local abbreviation = abbreviations[code] or error("the DWARF has an undefined abbreviation", 0)
      local die = { tag = abbreviation.tag }
      for _, field in ipairs(abbreviation) do
        local value
        value, at = field[2](bytes, at)
        if field[1] then die[field[1]] = value end
      end
      dies[offset], in_order[#in_order + 1] = die, die
      table.insert(parents[#parents], die)
      if abbreviation.has_children then parents[#parents + 1] = die end
    end
  end
  return dies, in_order
end

return M
