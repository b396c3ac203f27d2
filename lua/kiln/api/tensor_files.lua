-- Public: tensors in .npy, .npz and .safetensors files.
local common = require "kiln.formats.common"
local core = require "kiln.core.format"
local encoding = require "kiln.util.encoding"
local is_tensor = require("kiln.core.tensor").is_tensor

local fail = common.fail

---@class kiln
local M = {}

---@class kiln.ReadOptions
---@field names? string[] read only these tensors of a .npz or .safetensors file
---@field metadata? boolean also return a .safetensors file's metadata, as a second result

---@class kiln.WriteOptions
---@field compress? boolean deflate a .npz file
---@field metadata? table<string, string> text to keep in a .safetensors file

local READ_OPTIONS = { names = "table", metadata = "boolean" }
local WRITE_OPTIONS = { compress = "boolean", metadata = "table" }
local FORMATS = { npy = {}, npz = { compress = true }, safetensors = { metadata = true } } -- with their write options

local SAVED_AS_TEXT = "it was saved as text, which spoils its bytes; copy the original as binary"

-- How files start. The last few are what people pass by mistake.
local SIGNATURES = {
  { "^\x93NUMPY", format = "npy" },
  { "^PK\3\4", format = "npz" },
  { "^PK\5\6", format = "npz" },
  { "^....\0\0\0\0{", format = "safetensors" },
  { "^\x80[\2-\5]", refusal = "it is a Python pickle, which Kiln does not run; save it with numpy.save" },
  { "^\x1f\x8b\8", refusal = "it is compressed with gzip; unpack it first" },
  { "^version https://git%-lfs", refusal = "it is a Git LFS pointer; fetch the file with 'git lfs pull'" },
  { "^%s*<[!hH?]", refusal = "it is a web page, perhaps from a failed download" },
  { "^\xc2\x93NUMPY", refusal = SAVED_AS_TEXT },
  { "^$", refusal = "it is empty" },
}

local function check_arguments(caller, path, options, known)
  if type(path) ~= "string" then fail("%s: argument 1 'path': expected a string, got %s", caller, type(path)) end
  if path:find("\0", 1, true) then fail("%s: argument 1 'path' holds a NUL", caller) end
  if options == nil then return {} end
  if type(options) ~= "table" then fail("%s: expected a table of options, got %s", caller, type(options)) end
  require("kiln.util.suggest").check_keys(caller, options, known)
  for key, value in pairs(options) do
    if type(value) ~= known[key] then
      fail("%s: option '%s': expected a %s, got %s", caller, key, known[key], type(value))
    end
  end
  return options
end

local function format_by_extension(path)
  local extension = (path:match("%.(%a+)$") or ""):lower()
  return FORMATS[extension] and extension
end

local function format_by_content(reader)
  local length = math.min(reader:size(), 32)
  local start = reader:select(0, length):bytes(length)
  for _, signature in ipairs(SIGNATURES) do
    if start:find(signature[1]) then return signature.format or fail(signature.refusal) end
  end
  if encoding.announced(start) then fail(SAVED_AS_TEXT) end
end

local function read_file(path, options)
  local reader <close> = core.reader(path)
  local format = format_by_content(reader) or format_by_extension(path)
    or fail("it is not a .npy, .npz or .safetensors file")
  return require("kiln.formats." .. format).read(reader, options)
end

---Reads a `.npy` file as a CPU tensor, or a `.npz` or `.safetensors` file as a table of them by name. An
---array of strings becomes a list of strings. The content decides the format. Raises, with the cause, for a damaged
---file.
---@param path string
---@param options? kiln.ReadOptions
---@return any value
---@return table<string, string>? metadata only with `metadata = true`
function M.read(path, options)
  options = check_arguments("kiln.read", path, options, READ_OPTIONS)
  for key, name in pairs(options.names or {}) do
    if math.type(key) ~= "integer" or type(name) ~= "string" then
      fail("kiln.read: option 'names': expected a list of strings")
    end
  end
  local value, metadata = common.within("kiln.read: " .. path, read_file, path, options)
  if options.metadata then return value, metadata or {} end
  return value
end

local function kind_of(value)
  if is_tensor(value) then return "tensor" end
  return common.is_unreadable(value) and "the " .. tostring(value) or type(value)
end

local function check_value(format, value)
  local kind = kind_of(value)
  if format == "npy" then
    if kind ~= "tensor" then fail("a .npy file holds one tensor, got %s", kind) end
    return
  end
  if kind ~= "table" then fail("a .%s file holds a table of tensors by name, got %s", format, kind) end
  for name, tensor in pairs(value) do
    if type(name) ~= "string" then fail("a tensor's name must be a string, got the %s %s", type(name), name) end
    if not utf8.len(name) then fail("the name %q is not UTF-8", name) end
    if not is_tensor(tensor) then fail("'%s': expected a tensor, got %s", name, kind_of(tensor)) end
  end
end

local function write_file(path, value, options)
  local format = format_by_extension(path) or fail("the name must end in .npy, .npz or .safetensors")
  for key, setting in pairs(options) do
    if setting and not FORMATS[format][key] then fail("option '%s' does not apply to a .%s file", key, format) end
  end
  check_value(format, value)
  local writer <close> = core.writer(path)
  require("kiln.formats." .. format).write(writer, value, options)
  writer:commit()
end

---Writes a tensor to a `.npy` file, or a table of tensors by name to a `.npz` or `.safetensors` file. The file is
---replaced whole or not at all.
---@param path string its extension decides the format
---@param value any
---@param options? kiln.WriteOptions
function M.write(path, value, options)
  options = check_arguments("kiln.write", path, options, WRITE_OPTIONS)
  common.within("kiln.write: " .. path, write_file, path, value, options)
end

return M
