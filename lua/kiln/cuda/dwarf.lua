-- Reads the DWARF that NVRTC writes into PTX for -G: version 2, one unit, strings in place. What it returns is
-- well formed: attributes have their own types, and no type is made of itself. Anything else is refused.
local forms = require "kiln.object.dwarf_forms"

local M = {}

---A debugging information entry: a type, a function, a variable, or a part of one.
---@class kiln.cuda.Die: { [integer]: kiln.cuda.Die } its children
---@field tag integer
---@field name string?
---@field symbol string?
---@field type integer? an offset
---@field size integer?
---@field [string] any the other ATTRIBUTES, and what kiln.cuda.traits adds

local ATTRIBUTES = {
  [0x03] = "name", [0x0b] = "size", [0x0c] = "bit_offset", [0x0d] = "bit_size", [0x1c] = "value",
  [0x2f] = "upper_bound", [0x31] = "origin", [0x37] = "count", [0x38] = "location", [0x3b] = "line",
  [0x3c] = "is_declaration", [0x3e] = "encoding", [0x47] = "origin", [0x49] = "type", [0x6b] = "data_bit_offset",
  [0x6e] = "symbol", [0x2007] = "symbol",
}
local TEXTS = { name = true, symbol = true }
-- These may be expressions, and only a location's is kept.
local MAY_BE_BLOCKS = { location = true, value = true, upper_bound = true, count = true }

local TAG = forms.TAG -- an entry that makes no sense becomes UNKNOWN
M.TAG = TAG
M.POINTERS = { [TAG.POINTER] = true, [TAG.REFERENCE] = true, [TAG.RVALUE_REFERENCE] = true }
M.QUALIFIERS = { [TAG.CONST] = true, [TAG.VOLATILE] = true, [TAG.RESTRICT] = true }

local HEADER_SIZE, MAX_TYPE_DEPTH = 11, 1000

local refuse, unsigned = forms.refuse, forms.unsigned
M.unsigned = unsigned

local BYTES, SIZES = {}, { ["8"] = 1, ["16"] = 2, ["32"] = 4, ["64"] = 8 }
for value = 0, 255 do BYTES[tostring(value)] = string.char(value) end

---The bytes of a section, with each symbol read as zero.
---@param ptx string
---@param name string
---@return string
local function section(ptx, name)
  local start = ptx:find("\t.section\t" .. name, 1, true) or ptx:find("%.section%s+%" .. name)
  if not start then return "" end
  local lines = ptx:match("^[^{]*{([^}]*)}", start) or refuse(name .. " has no braces")
  local pieces = {}
  for bits, values in lines:gmatch("%.b(%d+)%s+([^\n]*)") do
    local size = SIZES[bits] or refuse(".b" .. bits .. " is no size")
    pieces[#pieces + 1] = size == 1 and BYTES[values] or values:gsub("([^,]+),?", function(value)
      return string.pack("<i8", math.tointeger(tonumber(value)) or 0):sub(1, size)
    end)
  end
  return table.concat(pieces)
end

---Whether a record's child takes room in it: a base class, or a member that is not static.
---@param die kiln.cuda.Die
---@return boolean
function M.is_data(die)
  return (die.tag == TAG.MEMBER and not die.is_declaration) or die.tag == TAG.INHERITANCE
end

---@param die kiln.cuda.Die
---@return boolean
local function is_impossible_number(die)
  if die.tag == TAG.ENUM then return die.size ~= nil and (die.size < 1 or die.size > 8) end
  return die.tag == TAG.BASE_TYPE and not (die.name and die.size and die.size > 0)
end

---@return kiln.cuda.Die
---@return integer next
local function read_die(abbreviation, bytes, at)
  local die = { tag = abbreviation.tag }
  for _, field in ipairs(abbreviation) do
    local key, value, next_at = field[1], field[2](bytes, at)
    at = next_at
    local is_text, should_be_text = type(value) == "string", TEXTS[key] == true
    if key and (key == "location" or is_text == should_be_text) then
      die[key] = value
    elseif key and not MAY_BE_BLOCKS[key] then
      refuse(("a %s has the wrong form"):format(key))
    end
  end
  if is_impossible_number(die) then die.tag = TAG.UNKNOWN end
  local is_placed = not die.bit_size or die.data_bit_offset or (die.size and die.bit_offset)
  if M.is_data(die) and not is_placed then refuse("a bit-field has no place") end
  return die, at
end

---Refuses a type that leads back to itself: by `type` alone, or else by what it holds in its own bytes.
---@param dies table<integer, kiln.cuda.Die>
---@param by_value boolean
local function check_cycles(dies, by_value)
  local heights = {}
  local function measure(die, depth)
    if not die then return 0 end
    if by_value and (M.POINTERS[die.tag] or die.tag == TAG.MEMBER_POINTER) then return 0 end
    if not heights[die] then
      heights[die] = math.huge -- until it is known, so that a way back to this entry counts as endless
      local height = depth < MAX_TYPE_DEPTH and measure(dies[die.type], depth + 1) or math.huge
      for index = 1, by_value and #die or 0 do
        if M.is_data(die[index]) then height = math.max(height, measure(die[index], depth + 1)) end
      end
      heights[die] = height + 1
    end
    if heights[die] > MAX_TYPE_DEPTH then
      refuse("a type is made of itself, or nests deeper than the limit of " .. MAX_TYPE_DEPTH)
    end
    return heights[die]
  end
  for _, die in pairs(dies) do measure(die, 0) end
end

---@param ptx string compiled with -G
---@return table<integer, kiln.cuda.Die> dies by offset
---@return kiln.cuda.Die[] in_order
function M.read(ptx)
  local abbreviations = forms.abbreviations(section(ptx, ".debug_abbrev"), ATTRIBUTES)
  local bytes = section(ptx, ".debug_info")
  local dies, in_order, parents, at = {}, {}, { {} }, HEADER_SIZE + 1
  while at <= #bytes do
    local offset, code, fields_at = at - 1, unsigned(bytes, at)
    at = fields_at
    if code == 0 then
      if #parents > 1 then table.remove(parents) end
    else
      local abbreviation = abbreviations[code] or refuse("an abbreviation is undefined")
      local die
      die, at = read_die(abbreviation, bytes, at)
      dies[offset], in_order[#in_order + 1] = die, die
      table.insert(parents[#parents], die)
      if abbreviation.has_children then parents[#parents + 1] = die end
    end
  end
  check_cycles(dies, false)
  check_cycles(dies, true)
  return dies, in_order
end

return M
