-- NumPy's .npy: a magic string, a version, a Python dict that describes one array, and its elements.
local common = require "kiln.formats.common"
local list = require "kiln.util.list"

local fail, decline = common.fail, common.decline

local M = { MAGIC = "\x93NUMPY" }

local MAX_HEADER = 1 << 16
local ALIGNMENT = 64

local CODES = {
  bool = "b1", int8 = "i1", int16 = "i2", int32 = "i4", int64 = "i8",
  uint8 = "u1", uint16 = "u2", uint32 = "u4", uint64 = "u8",
  float16 = "f2", float32 = "f4", float64 = "f8", complex64 = "c8", complex128 = "c16",
}
-- A header may spell a type in any way that numpy.dtype takes: by its size, its letter or its name.
local DTYPES = {
  ["?"] = "bool", b = "int8", h = "int16", i = "int32", l = "int64", q = "int64", B = "uint8", H = "uint16",
  I = "uint32", L = "uint64", Q = "uint64", e = "float16", f = "float32", d = "float64", F = "complex64",
  D = "complex128",
}
for dtype, code in pairs(CODES) do DTYPES[code], DTYPES[dtype] = dtype, dtype end
local KEYS = { "descr", "fortran_order", "shape" }

local FOREIGN_KINDS = {
  O = "pickled Python objects", V = "raw records", M = "dates", m = "time spans", f = "extended-precision floats",
  c = "extended-precision complex numbers",
}
-- The kinds of string, with the bytes that one character takes.
local CHARACTER_SIZES = { U = 4, S = 1, a = 1 }
local MAX_STRING_AXES = 64 -- as in NumPy
-- Lists and empty strings take memory but no bytes of the file, so nothing else limits their number.
local MAX_UNSTORED_ITEMS = 1 << 20

local VALUE_PATTERNS = { "'([^']*)'", '"([^"]*)"', "(%b())", "(%b[])", "(%a+)" }

---@return string? value
---@return integer? after
local function parse_value(text, at)
  for _, pattern in ipairs(VALUE_PATTERNS) do
    local value, after = text:match("^" .. pattern .. "%s*()", at)
    if value then return value, after end
  end
end

---@param text string
---@return table<string, string>? fields each value's text
local function parse_dict(text)
  local fields, at = {}, text:match("^%s*{%s*()")
  while at and not text:find("^}%s*$", at) do
    local key, value
    key, at = parse_value(text, at)
    at = at and text:match("^:%s*()", at)
    if at then value, at = parse_value(text, at) end
    if not (key and at) or fields[key] then return nil end
    fields[key] = value
    at = text:match("^,%s*()", at) or text:match("^()}", at)
  end
  return at and fields
end

local function shown(text)
  return (text:sub(1, 80):gsub("%c", "?"))
end

local function parse_shape(text)
  local shape, at = {}, text:match("^%(%s*()")
  while at and at < #text do
    local digits, after = text:match("^(%d+)L?%s*()", at) -- Python 2 wrote 3L
    if not digits then break end
    local extent = tonumber(digits) -- a float, if it is too large
    if math.type(extent) ~= "integer" then fail("its header has the shape %s, whose size overflows", shown(text)) end
    shape[#shape + 1] = extent
    at = text:match("^,%s*()", after) or text:match("^()%)", after)
  end
  if at ~= #text then fail("its header has the invalid shape %s", shown(text)) end
  return shape
end

---@class kiln.NpyElement
---@field big_endian boolean
---@field dtype string? for a number
---@field character_size integer? for a string
---@field size integer? a string's bytes, with its padding

---@return kiln.NpyElement
local function parse_descr(descr)
  if descr:find("^%[") then decline("it holds a structured array; save each field as an array of its own") end
  local order, code = descr:match("^([<>|=]?)(.*)")
  if DTYPES[code] then return { dtype = DTYPES[code], big_endian = order == ">" } end
  local character_size, length = CHARACTER_SIZES[code:sub(1, 1)], code:match("^%a(%d+)$")
  if character_size and length and #length <= 10 then
    return { character_size = character_size, size = character_size * tonumber(length), big_endian = order == ">" }
  end
  local kind = code:find("^%a%f[^%a][][%w]*$") and FOREIGN_KINDS[code:sub(1, 1)]
  if kind then decline("it holds %s ('%s'), which a tensor cannot", kind, shown(descr)) end
  return fail("its header has the unknown element type '%s'", shown(descr))
end

---@return table<string, string> fields
---@return integer size of everything before the elements
local function read_header(reader, size)
  local start = reader:bytes(math.min(size, 8))
  if start:sub(1, 6) ~= M.MAGIC:sub(1, #start) then decline("it does not start as a .npy file does") end
  if size < 12 then fail("it is truncated: it ends inside its header") end
  local major, minor = start:byte(7, 8)
  if major < 1 or major > 3 or minor > 0 then
    decline("it has .npy version %d.%d, and Kiln reads 1.0, 2.0 and 3.0", major, minor)
  end
  local width = major == 1 and 2 or 4
  local length = string.unpack("<I" .. width, reader:bytes(width))
  if 8 + width + length > size then
    fail("it is truncated: its header claims %d bytes, but only %d follow", length, size - 8 - width)
  end
  if length > MAX_HEADER then decline("its header has %d bytes, over the limit of %d", length, MAX_HEADER) end
  local fields = parse_dict(reader:bytes(length)) or fail("its header is damaged: it is not a Python dict")
  for _, key in ipairs(KEYS) do
    if not fields[key] then fail("its header has no '%s'", key) end
  end
  for key in pairs(fields) do
    if not list.contains(KEYS, key) then fail("its header has the unknown key '%s'", shown(key)) end
  end
  return fields, 8 + width + length
end

local function read_column_major(reader, dtype, shape, big_endian)
  local reversed = {}
  for axis, extent in ipairs(shape) do reversed[#shape + 1 - axis] = extent end
  local tensor = reader:tensor(dtype, reversed, big_endian)
  for axis = 0, #shape // 2 - 1 do tensor = tensor:transpose(axis, #shape - 1 - axis) end
  return tensor:contiguous()
end

local function check_size(description, needed, present)
  if needed == present then return end
  fail("%s: its header describes %s, which takes %d bytes, but %d follow",
    needed > present and "it is truncated" or "it is too long", description, needed, present)
end

---A function that gives the text of one stored string: without its padding, and as UTF-8 if it is UTF-32.
---@param element kiln.NpyElement
---@return fun(bytes: string): string
local function string_decoder(element)
  local function unpadded(text) return text:match("^.*[^\0]") or "" end
  if element.character_size == 1 then return unpadded end
  local characters = setmetatable({}, { __index = function(known, bytes)
    local code = string.unpack(element.big_endian and ">I4" or "<I4", bytes)
    if code > 0x10FFFF then fail("it is damaged: a string holds 0x%X, which is no Unicode character", code) end
    known[bytes] = utf8.char(code)
    return known[bytes]
  end })
  return function(bytes) return unpadded((bytes:gsub("....", characters))) end
end

---The bytes that an array of strings takes.
local function string_bytes(element, shape, present)
  if #shape > MAX_STRING_AXES then fail("it has %d axes, and NumPy allows %d", #shape, MAX_STRING_AXES) end
  local count, widest = 1.0, 1.0 -- floats, which cannot wrap round
  for _, extent in ipairs(shape) do
    count = count * extent
    widest = math.max(widest, count)
  end
  if widest * math.max(element.size, 1) >= 2 ^ 53 then fail("its header describes strings whose size overflows") end
  local needed = math.tointeger(count * element.size)
  if needed == 0 and present == 0 and widest > MAX_UNSTORED_ITEMS then
    decline("it would be %.0f empty strings or lists, over the limit of %d", widest, MAX_UNSTORED_ITEMS)
  end
  return needed
end

---Lists of lists, as deep as the array has axes; with no axes, one string.
local function read_strings(reader, element, shape, is_column_major, size)
  local bytes, decode, strides, stride = reader:bytes(size), string_decoder(element), {}, element.size
  for step = 1, #shape do
    local axis = is_column_major and step or #shape + 1 - step
    strides[axis], stride = stride, stride * shape[axis]
  end
  local function item(axis, offset)
    if axis > #shape then return decode(bytes:sub(offset + 1, offset + element.size)) end
    local items = {}
    for index = 1, shape[axis] do items[index] = item(axis + 1, offset + (index - 1) * strides[axis]) end
    return items
  end
  return item(1, 0)
end

---Reads the array that fills the reader's selected span, which decodes to `size` bytes.
---@param reader any
---@param size integer
---@return kiln.Tensor|table|string
function M.read_array(reader, size)
  local fields, header_size = read_header(reader, size)
  local element, shape = parse_descr(fields.descr), parse_shape(fields.shape)
  local dtype, present, is_column_major = element.dtype, size - header_size, fields.fortran_order == "True"
  if not is_column_major and fields.fortran_order ~= "False" then
    fail("its header's 'fortran_order' is neither True nor False")
  end
  if not dtype then
    check_size(common.describe(fields.descr, shape), string_bytes(element, shape, present), present)
    return read_strings(reader, element, shape, is_column_major, present)
  end
  check_size(common.describe(dtype, shape), common.byte_count(dtype, shape), present)
  if is_column_major then return read_column_major(reader, dtype, shape, element.big_endian) end
  return reader:tensor(dtype, shape, element.big_endian)
end

---@param reader any
---@param options kiln.ReadOptions
function M.read(reader, options)
  if options.names then fail("it holds one array, so 'names' does not apply") end
  return M.read_array(reader:select(0, reader:size()), reader:size())
end

---Everything that comes before a tensor's elements.
---@param tensor kiln.Tensor
---@return string
function M.header(tensor)
  local code, shape = CODES[tensor.dtype], tensor.shape
  if not code then fail("NumPy has no %s; use .safetensors, or convert with :to(\"float32\")", tensor.dtype) end
  local dict = ("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s%s), }"):format(
    code:sub(2) == "1" and "|" or "<", code, table.concat(shape, ", "), #shape == 1 and "," or "")
  local padding = -(#M.MAGIC + 4 + #dict + 1) % ALIGNMENT
  return M.MAGIC .. string.pack("<BBs2", 1, 0, dict .. (" "):rep(padding) .. "\n")
end

---@param writer any
---@param tensor kiln.Tensor
function M.write(writer, tensor)
  writer:append(M.header(tensor))
  common.append_elements(writer, tensor)
end

return M
