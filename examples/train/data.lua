-- Reads Fashion-MNIST's IDX files and CIFAR-10's binary files. zlib, bound from its own header, reads them straight
-- into tensors whether or not they are gzipped.
local kiln = require "kiln"

local zlib = kiln.load { name = "zlib", headers = { "zlib.h" }, libraries = { "z" } }

---@class train.Split
---@field images kiln.Tensor uint8 [n, height, width, channels]
---@field labels kiln.Tensor uint8 [n]

local M = { DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist" }

local CIFAR_RECORD = 1 + 3 * 32 * 32 -- a label, then a plane each of red, green and blue
local GZIP_MAX_RATIO = 1032

---@return any never so that it can end an `or`
local function fail(path, message, ...)
  error(path .. ": " .. message:format(...), 0)
end

local function size_of(path)
  local file <close> = io.open(path, "rb")
  return file and file:seek("end")
end

local function open(path)
  local stream = zlib.gzopen(path, "rb") or fail(path, "cannot open it")
  return setmetatable({ stream = stream, path = path }, { __close = function() zlib.gzclose(stream) end })
end

local function read_bytes(file, shape)
  local bytes = kiln.empty(shape, "uint8")
  if zlib.gzfread(bytes, 1, bytes:numel(), file.stream) ~= bytes:numel() then
    fail(file.path, "it is truncated or damaged")
  end
  return bytes
end

local function read_word(file)
  local bytes = read_bytes(file, { 4 })
  return bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3]
end

local function find_idx(folder, name)
  for _, path in ipairs({ folder .. "/" .. name, folder .. "/" .. name .. ".gz" }) do
    if size_of(path) then return path end
  end
end

-- An IDX file of bytes: 0x800 plus its number of axes, each extent, and then the elements.
local function read_idx(folder, name, axes)
  local path = find_idx(folder, name) or fail(folder, "it has no %s", name)
  local file <close> = open(path)
  if read_word(file) ~= 0x800 + axes then fail(path, "it is not an IDX file of bytes with %d axes", axes) end
  local shape, count = {}, 1.0
  for axis = 1, axes do
    shape[axis] = read_word(file)
    count = count * shape[axis]
  end
  if count > size_of(path) * GZIP_MAX_RATIO then
    fail(path, "its header claims %.0f bytes, which it cannot hold", count)
  end
  local bytes = read_bytes(file, shape)
  if zlib.gzfread(kiln.empty({ 1 }, "uint8"), 1, 1, file.stream) > 0 or zlib.gzeof(file.stream) == 0 then
    fail(path, "it is damaged, or longer than its header says")
  end
  return bytes
end

local function read_mnist(folder, prefix)
  local images = read_idx(folder, prefix .. "-images-idx3-ubyte", 3)
  local labels = read_idx(folder, prefix .. "-labels-idx1-ubyte", 1)
  if #images ~= #labels or #images == 0 then
    fail(folder, "it has %d %s images and %d labels", #images, prefix, #labels)
  end
  return { images = images:reshape({ #images, images:size(1), images:size(2), 1 }), labels = labels }
end

local function read_cifar(paths)
  local parts = {}
  for index, path in ipairs(paths) do
    local file <close> = open(path)
    local size = size_of(path)
    if size == 0 or size % CIFAR_RECORD ~= 0 then
      fail(path, "its %d bytes are not a whole number of %d-byte records", size, CIFAR_RECORD)
    end
    parts[index] = read_bytes(file, { size // CIFAR_RECORD, CIFAR_RECORD })
  end
  local records = require("kiln.ops.concat"):extend({ with_cuda = false }):load().concat(parts, 0)
  local planes = records:slice(1, 1, CIFAR_RECORD):reshape({ #records, 3, 32, 32 })
  return {
    images = planes:transpose(1, 2):transpose(2, 3):contiguous(),
    labels = records:slice(1, 0, 1):reshape({ #records }):contiguous(),
  }
end

---Reads whichever data set the folder holds.
---@param folder string
---@return train.Split train
---@return train.Split test
function M.read(folder)
  if find_idx(folder, "train-images-idx3-ubyte") then return read_mnist(folder, "train"), read_mnist(folder, "t10k") end
  local paths = {}
  for index = 1, 5 do
    local path = ("%s/data_batch_%d.bin"):format(folder, index)
    if size_of(path) then paths[#paths + 1] = path end
  end
  if #paths == 0 then
    fail(folder, "found neither train-images-idx3-ubyte.gz nor CIFAR-10's data_batch_1.bin\n"
      .. "On Debian or Ubuntu, Fashion-MNIST comes from: sudo apt-get install dataset-fashion-mnist")
  end
  return read_cifar(paths), read_cifar({ folder .. "/test_batch.bin" })
end

return M
