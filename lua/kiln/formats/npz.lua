-- NumPy's .npz: a zip archive with one NAME.npy for each tensor.
local common = require "kiln.formats.common"
local list = require "kiln.util.list"
local npy = require "kiln.formats.npy"
local zip = require "kiln.formats.zip"

local M = {}

---What a desktop's archiver adds beside the files.
local function is_clutter(path)
  return path:sub(-1) == "/" or path:find("^__MACOSX/.*%._") or path:find("%.DS_Store$")
end

local function list_arrays(reader)
  local arrays, seen = {}, {}
  for _, member in ipairs(zip.list(reader)) do
    if member.path:find("/data%.pkl$") then
      common.fail("it is a pickled PyTorch checkpoint; save it with safetensors.torch.save_file")
    end
    local name = member.path:gsub("%.[nN][pP][yY]$", "")
    if not is_clutter(member.path) then
      if seen[name] then common.fail("it holds two arrays named '%s'", name) end
      arrays[#arrays + 1], seen[name] = { name = name, member = member }, true
    end
  end
  return arrays
end

---@return any value nil if the array is declined
---@return string? reason
local function read_member(reader, array)
  local value, reason
  if utf8.len(array.name) then
    value, reason = common.attempt(zip.extract, reader, array.member, npy.read_array)
  else -- Windows' own archiver writes names in a code page, and does not say which
    reason = "its name is not UTF-8; make the archive with numpy.savez"
  end
  if not value then zip.extract(reader, array.member, reader.skip) end -- the checksum tells an odd array from damage
  return value, reason
end

---@param reader any
---@param options kiln.ReadOptions
---@return table<string, any>
function M.read(reader, options)
  local function read(array) return read_member(reader, array) end
  return common.read_entries(list_arrays(reader), options.names, "array", read)
end

local function add_array(writer, name, tensor, coding)
  if name:find("\0", 1, true) then common.fail("a name in a zip archive cannot hold a NUL") end
  local header = npy.header(tensor)
  return zip.add(writer, name .. ".npy", coding, #header + common.byte_count(tensor.dtype, tensor.shape), function()
    writer:append(header)
    common.append_elements(writer, tensor)
  end)
end

---@param writer any
---@param tensors table<string, kiln.Tensor>
---@param options kiln.WriteOptions
function M.write(writer, tensors, options)
  local members, coding = {}, options.compress and "deflated" or "stored"
  for index, name in ipairs(list.keys(tensors)) do
    members[index] = common.within(("tensor '%s'"):format(name), add_array, writer, name, tensors[name], coding)
  end
  zip.finish(writer, members)
end

return M
