-- The zip container, with its 64-bit extension, as far as .npz uses it: stored and deflated members on one disk.
local fail = require("kiln.formats.common").fail

local M = {}

---@class kiln.ZipMember
---@field path string
---@field coding "stored"|"deflated"|nil nil for a method that Kiln lacks
---@field method integer
---@field flags integer
---@field checksum integer
---@field size integer once decoded
---@field stored_size integer
---@field offset integer of its local header
---@field limit integer where the next member starts

-- Each record's signature, and the layout of what follows it. An x is a byte that Kiln ignores and writes as 0.
local LOCAL = { "PK\3\4", "<I2 I2 I2 I4 I4 I4 I4 I2 I2" }
local CENTRAL = { "PK\1\2", "<I2 I2 I2 I2 I4 I4 I4 I4 I2 I2 I2 xxxx I4 I4" }
local END = { "PK\5\6", "<xxxx I2 I2 I4 I4 I2" }
local END64 = { "PK\6\6", "<i8 I2 I2 xxxxxxxx i8 i8 i8 i8" }
local LOCATOR = { "PK\6\7", "<xxxx i8 I4" }

local IN_ZIP64, ZIP64_TAG, ZIP64_VERSION = 0xFFFFFFFF, 1, 45
local ENCRYPTED, UTF8_NAME = 1, 1 << 11
local CODINGS, METHODS = { [0] = "stored", [8] = "deflated" }, { stored = 0, deflated = 8 }
local MADE_ON_UNIX, PLAIN_FILE = 3 << 8, 0x81A4 << 16
local JANUARY_1980 = 0x21 << 16 -- a fixed date, so that equal tensors give equal files

-- Deflate can swell its input a thousandfold, so a size this large and this far above the stored size is
-- believed only after a dry run.
local UNPROVEN_SIZE, UNPROVEN_RATIO = 16 << 20, 4

local function size_of(record)
  return 4 + record[2]:packsize()
end

local function pack(record, ...)
  return record[1] .. record[2]:pack(...)
end

local function unpack(record, bytes, at)
  if bytes:sub(at, at + 3) ~= record[1] or at + size_of(record) - 1 > #bytes then
    fail("its zip directory is damaged")
  end
  return record[2]:unpack(bytes, at + 4)
end

local function read_at(reader, offset, count)
  if offset < 0 or count < 0 or count > reader:size() - offset then
    fail("its zip directory points outside the file")
  end
  return reader:select(offset, count):bytes(count)
end

---The position in `tail` of the end record: the last one whose comment fits in the file.
local function find_end(tail)
  local found
  for at in tail:gmatch("()" .. END[1]) do
    local room = #tail - (at - 1 + size_of(END))
    if room >= 0 and select(5, unpack(END, tail, at)) <= room then found = at end
  end
  return found or fail("it is truncated: the zip directory at its end is missing")
end

---@return integer count, integer size, integer offset
local function locate_directory(reader)
  local length = math.min(reader:size(), size_of(LOCATOR) + size_of(END) + 0xFFFF)
  local tail = read_at(reader, reader:size() - length, length)
  local at = find_end(tail)
  local locator = at - size_of(LOCATOR)
  if locator >= 1 and tail:sub(locator, locator + 3) == LOCATOR[1] then
    local record = read_at(reader, unpack(LOCATOR, tail, locator), size_of(END64))
    local _, _, _, _, count, size, offset = unpack(END64, record, 1)
    return count, size, offset
  end
  local _, count, size, offset = unpack(END, tail, at)
  return count, size, offset
end

---Replaces the fields that did not fit in 32 bits.
local function apply_zip64(member, extra)
  local at, wide = 1, ""
  while at + 3 <= #extra do
    local tag, length = string.unpack("<I2 I2", extra, at)
    if tag == ZIP64_TAG then wide = extra:sub(at + 4, at + 3 + length) end
    at = at + 4 + length
  end
  at = 1
  for _, field in ipairs({ "size", "stored_size", "offset" }) do
    if member[field] == IN_ZIP64 and at + 7 <= #wide then member[field], at = string.unpack("<i8", wide, at) end
    if member[field] < 0 then fail("its zip directory is damaged") end
  end
end

local function parse_member(directory, at)
  local _, _, flags, method, _, checksum, stored_size, size, path_size, extra_size, comment_size, _, offset, after =
    unpack(CENTRAL, directory, at)
  local member = {
    path = directory:sub(after, after + path_size - 1), coding = CODINGS[method], method = method, flags = flags,
    checksum = checksum, size = size, stored_size = stored_size, offset = offset,
  }
  apply_zip64(member, directory:sub(after + path_size, after + path_size + extra_size - 1))
  return member, after + path_size + extra_size + comment_size
end

---@param reader any
---@return kiln.ZipMember[] members in the order that they lie in the file
function M.list(reader)
  local count, size, offset = locate_directory(reader)
  local directory, members, at = read_at(reader, offset, size), {}, 1
  while at <= size do members[#members + 1], at = parse_member(directory, at) end
  if #members ~= count then fail("its zip directory lists %d members, but claims %d", #members, count) end
  table.sort(members, function(a, b) return a.offset < b.offset end)
  for index, member in ipairs(members) do member.limit = index < count and members[index + 1].offset or offset end
  return members
end

---@return integer offset of the member's data
local function locate_data(reader, member)
  local header = read_at(reader, member.offset, size_of(LOCAL))
  local path_size, extra_size = select(8, unpack(LOCAL, header, 1))
  local start = member.offset + #header + path_size + extra_size
  if member.stored_size > member.limit - start then
    fail("the archive gives it %d bytes, which overlap what follows", member.stored_size)
  end
  if read_at(reader, member.offset + #header, path_size) ~= member.path then
    fail("the archive's directory and the member disagree on its name")
  end
  return start
end

---Returns `consume(reader, size)`, which must read the whole member.
---@param reader any
---@param member kiln.ZipMember
---@param consume fun(reader: any, size: integer): any
function M.extract(reader, member, consume)
  if member.flags & ENCRYPTED ~= 0 then fail("it is encrypted") end
  if not member.coding then fail("it is compressed by zip method %d, and Kiln reads only deflate", member.method) end
  local start = locate_data(reader, member)
  if member.coding == "stored" and member.size ~= member.stored_size then
    fail("the archive claims %d bytes for it, but stores %d", member.size, member.stored_size)
  end
  if member.size > UNPROVEN_SIZE and member.size // UNPROVEN_RATIO > member.stored_size then
    reader:select(start, member.stored_size, member.coding):skip(member.size)
  end
  local result = consume(reader:select(start, member.stored_size, member.coding), member.size)
  if reader:checksum() ~= member.checksum then fail("it is damaged: its CRC-32 does not match") end
  return result
end

local function zip64_extra(...)
  return string.pack("<I2 s2", ZIP64_TAG, string.pack("<" .. ("i8"):rep(select("#", ...)), ...))
end

local function local_header(member)
  local extra = zip64_extra(member.size, member.stored_size)
  return pack(LOCAL, ZIP64_VERSION, UTF8_NAME, member.method, JANUARY_1980, member.checksum, IN_ZIP64, IN_ZIP64,
    #member.path, #extra) .. member.path .. extra
end

local function central_header(member)
  local size, stored_size, offset, extra = member.size, member.stored_size, member.offset, ""
  if math.max(size, stored_size, offset) >= IN_ZIP64 then
    size, stored_size, offset, extra = IN_ZIP64, IN_ZIP64, IN_ZIP64, zip64_extra(size, stored_size, offset)
  end
  return pack(CENTRAL, MADE_ON_UNIX | ZIP64_VERSION, ZIP64_VERSION, UTF8_NAME, member.method, JANUARY_1980,
    member.checksum, stored_size, size, #member.path, #extra, 0, PLAIN_FILE, offset) .. member.path .. extra
end

---Writes one member, whose `size` bytes `produce` appends.
---@param writer any
---@param path string
---@param coding "stored"|"deflated"
---@param size integer
---@param produce fun()
---@return table member for `finish`
function M.add(writer, path, coding, size, produce)
  if #path > 0xFFFF then fail("its name is too long for a zip archive") end
  local member =
    { path = path, method = METHODS[coding], offset = writer:position(), size = size, stored_size = 0, checksum = 0 }
  writer:append(local_header(member))
  local start = writer:position()
  writer:begin_span(coding)
  produce()
  member.checksum = writer:finish_span()
  member.stored_size = writer:position() - start
  writer:overwrite(member.offset, local_header(member))
  return member
end

---Writes the directory.
---@param writer any
---@param members table[]
function M.finish(writer, members)
  local headers, count, offset = {}, #members, writer:position()
  for index, member in ipairs(members) do headers[index] = central_header(member) end
  writer:append(table.concat(headers))
  local size = writer:position() - offset
  if count >= 0xFFFF or offset + size >= IN_ZIP64 then
    writer:append(pack(END64, size_of(END64) - 12, ZIP64_VERSION, ZIP64_VERSION, count, count, size, offset))
    writer:append(pack(LOCATOR, offset + size, 1))
    count, size, offset = math.min(count, 0xFFFF), math.min(size, IN_ZIP64), math.min(offset, IN_ZIP64)
  end
  writer:append(pack(END, count, count, size, offset, 0))
end

return M
