-- Static libraries, in the format of `ar`. What is written records no time and no owner.
local elf = require "kiln.object.elf"
local list = require "kiln.util.list"
local target = require "kiln.target"

local M = {}

local MAGIC, THIN_MAGIC = "!<arch>\n", "!<thin>\n"

---@param bytes string
---@return boolean
function M.is_archive(bytes)
  local start = bytes:sub(1, #MAGIC)
  return start == MAGIC or start == THIN_MAGIC
end

---@param name string
---@param bytes string
---@return string
local function member(name, bytes)
  return ("%-16s%-12d%-6d%-6d%-8d%-10d`\n"):format(name, 0, 0, 0, 644, #bytes) .. bytes .. ("\n"):rep(#bytes % 2)
end

---A static library of one object, with the index that linkers need.
---@param object string
---@return string
function M.write(object)
  local names = list.keys((elf.read(object):globals({}, {})))
  local function index(offset)
    local offsets = string.pack(">I4", offset):rep(#names)
    return MAGIC .. member("/", string.pack(">I4", #names) .. offsets .. table.concat(names, "\0") .. "\0")
  end
  return index(#index(0)) .. member("export" .. target.OBJECT_SUFFIX .. "/", object)
end

---The symbols that start with an underscore, and perhaps other such strings. No header is read, so any file will do.
---@param bytes string an archive or an object
---@return table<string, true>
function M.reserved_names(bytes)
  local names = {}
  for name in bytes:gmatch("%f[^%z]_[%w_]+") do names[name] = true end
  return names
end

return M
