-- kiln.read. The content decides the format where it can, and else the extension, which follows from the size.
local files = require "kiln.api.tensor_files"

local EXTENSIONS = { [0] = ".npy", ".npz", ".safetensors" }
local stem = os.tmpname()
os.remove(stem)

return function(bytes)
  local path = stem .. EXTENSIONS[#bytes % 3]
  assert(assert(io.open(path, "wb")):write(bytes)):close()
  local ok, value = pcall(files.read, path, { metadata = true })
  os.remove(path)
  if not ok then return assert(value:find("kiln.read: ", 1, true) == 1) end
  for _, array in pairs(type(value) == "table" and value or { value }) do
    if type(array) == "userdata" then assert(array:clone():numel() <= 1032 * #bytes) end -- deflate's greatest ratio
  end
end
