-- safetensors: the size of a JSON header, the header, and then the tensors' bytes with no gap or overlap.
local common = require "kiln.formats.common"
local core = require "kiln.core.format"
local json = require "kiln.util.json"

local fail = common.fail

local M = {}

local MAX_HEADER = 100000000 -- as in the safetensors package
local METADATA = "__metadata__"

local CODES = {
  bool = "BOOL", int8 = "I8", int16 = "I16", int32 = "I32", int64 = "I64",
  uint8 = "U8", uint16 = "U16", uint32 = "U32", uint64 = "U64",
  float16 = "F16", bfloat16 = "BF16", float32 = "F32", float64 = "F64", complex64 = "C64",
}
local DTYPES = {}
for dtype, code in pairs(CODES) do DTYPES[code] = dtype end

---@return table header
---@return integer start of the data
local function read_header(reader)
  local size = reader:size()
  if size < 8 then fail("it is truncated: it ends inside its header") end
  local length = string.unpack("<i8", reader:select(0, size):bytes(8))
  if length < 0 or length > MAX_HEADER then
    fail("its header claims %.0f bytes, over the limit of %d", length % 2.0 ^ 64, MAX_HEADER)
  end
  if length > size - 8 then
    fail("it is truncated: its header claims %d bytes, but only %d follow", length, size - 8)
  end
  local header, reason = json.decode(reader:bytes(length))
  if not json.is_object(header) then fail("its header is not a JSON object: %s", reason or "it is another value") end
  return header, 8 + length
end

local function is_counts(value)
  if not json.is_array(value) then return false end
  for _, count in ipairs(value) do
    if math.type(count) ~= "integer" or count < 0 then return false end
  end
  return true
end

local function parse_entry(name, fields)
  if not (json.is_object(fields) and type(fields.dtype) == "string") then fail("tensor '%s' has no dtype", name) end
  if not is_counts(fields.shape) then fail("tensor '%s' has no valid shape", name) end
  local offsets = fields.data_offsets
  if not (is_counts(offsets) and #offsets == 2 and offsets[1] <= offsets[2]) then
    fail("tensor '%s' has no valid data_offsets", name)
  end
  return { name = name, code = fields.dtype, shape = fields.shape, from = offsets[1], to = offsets[2] }
end

local function list_entries(header, data_size)
  local entries, covered = {}, 0
  for name, fields in pairs(header) do
    if name ~= METADATA then entries[#entries + 1] = parse_entry(name, fields) end
  end
  table.sort(entries, function(a, b)
    if a.from ~= b.from then return a.from < b.from end
    return a.to < b.to
  end)
  for _, entry in ipairs(entries) do
    if entry.from ~= covered then
      fail("tensor '%s' %s", entry.name, entry.from < covered and "overlaps another" or "has a gap before it")
    end
    covered = entry.to
  end
  if covered ~= data_size then
    fail("%s: its header describes %d bytes of data, but %d follow",
      covered > data_size and "it is truncated" or "it is too long", covered, data_size)
  end
  return entries
end

local function read_entry(reader, start, entry)
  local dtype = DTYPES[entry.code] or common.decline("it has the dtype %s, which Kiln lacks", entry.code)
  local size = common.byte_count(dtype, entry.shape)
  if size ~= entry.to - entry.from then
    fail("its header describes %s, which takes %d bytes, but gives it %d",
      common.describe(dtype, entry.shape), size, entry.to - entry.from)
  end
  return reader:select(start + entry.from, size):tensor(dtype, entry.shape)
end

local function check_metadata(metadata)
  if not json.is_object(metadata) then fail("its metadata does not map names to strings") end
  for key, value in pairs(metadata) do
    if type(key) ~= "string" or type(value) ~= "string" then
      fail("metadata maps names to strings, but has a %s at '%s'", type(value), key)
    end
  end
  return metadata
end

---@param reader any
---@param options kiln.ReadOptions
---@return table<string, any> tensors
---@return table<string, string>? metadata
function M.read(reader, options)
  local header, start = read_header(reader)
  local entries, metadata = list_entries(header, reader:size() - start), header[METADATA]
  local tensors = common.read_entries(entries, options.names, "tensor", function(entry)
    return common.attempt(read_entry, reader, start, entry)
  end)
  if not options.metadata or metadata == nil or metadata == json.null then return tensors, nil end
  return tensors, check_metadata(metadata)
end

---Widest elements first, which leaves every tensor aligned for readers that map the file.
local function storage_order(tensors)
  local names, widths = {}, {}
  for name, tensor in pairs(tensors) do names[#names + 1], widths[name] = name, core.element_sizes[tensor.dtype] end
  table.sort(names, function(a, b)
    if widths[a] ~= widths[b] then return widths[a] > widths[b] end
    return a < b
  end)
  return names
end

---@param writer any
---@param tensors table<string, kiln.Tensor>
---@param options kiln.WriteOptions
function M.write(writer, tensors, options)
  if tensors[METADATA] then fail("the format reserves the name '%s'", METADATA) end
  local names, offset = storage_order(tensors), 0
  local header = { [METADATA] = options.metadata and check_metadata(options.metadata) }
  for _, name in ipairs(names) do
    local dtype, shape = tensors[name].dtype, tensors[name].shape
    local code = CODES[dtype] or fail("tensor '%s': safetensors has no %s; use .npz", name, dtype)
    local from = offset
    offset = from + common.byte_count(dtype, shape)
    header[name] = { dtype = code, shape = json.array { table.unpack(shape) }, data_offsets = { from, offset } }
  end
  local text = json.encode(header)
  if #text > MAX_HEADER then fail("its header would have %d bytes, over the limit of %d", #text, MAX_HEADER) end
  writer:append(string.pack("<s8", text .. (" "):rep(-#text % 8)))
  for _, name in ipairs(names) do
    common.within(("tensor '%s'"):format(name), common.append_elements, writer, tensors[name])
  end
end

return M
