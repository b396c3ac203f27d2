-- The manifest of an export, which docs/export-format.md specifies. Libraries outlive the Kiln that wrote them: any
-- change to what is stored here, to kiln.Type or to how thunks are called needs a new VERSION.
local serial = require "kiln.core.serial"
local system = require "kiln.core.system"

local M = {}

M.VERSION = 1
-- In two halves, so that Kiln's own binary does not look like an export.
local MAGIC = table.concat({ "\x9aKILN", "-EXPORT" })
local HEADER = "<c12I4I8c32" -- magic, version, the body's size, the body's hash
M.HEADER_SIZE = string.packsize(HEADER)

---What loaded code calls Kiln for, in the order of a descriptor's table of services.
M.SERVICES = { "kiln_fail", "kiln_parallel_for", "kiln_num_threads", "kiln_output", "kiln_launch", "kiln_callback_run" }

---@class kiln.ship.Manifest
---@field name string the export's; `kiln_export_` and this name its descriptor
---@field machine integer ELF's e_machine
---@field features string[] the optional instructions that the code may use
---@field link string[] what follows the objects on a linker's command line
---@field address_count integer
---@field modules kiln.ship.Module[] each after its imports; the last is the exported one

---The fields that end in `_data` are encoded again, so that they cost nothing until they are needed.
---@class kiln.ship.Module
---@field name string
---@field imports integer[]
---@field dtypes string[]?
---@field default_dtype string?
---@field pieces kiln.ship.StoredPiece[]
---@field libraries { name: string, path: string }[]
---@field has_state boolean?
---@field cuda_macro boolean? whether WITH_CUDA was defined; nil if the C does not ask
---@field needs_cuda boolean? `with_cuda` was true
---@field without_cuda string? why its CUDA sources were left out
---@field cuda_data string? a list of kiln.ship.Program
---@field script_data string? a kiln.ship.Script
---@field fingerprint_data string a kiln.ship.Fingerprint
---@field declaration string? tells its spec when a Lua file is run again

---@class kiln.ship.StoredPiece
---@field dtype string?
---@field interface_data string a kiln.Interface
---@field symbols table<string, integer> positions among the descriptor's addresses

local END, FALSE, TRUE, INTEGER, FLOAT, STRING, TABLE, AGAIN = 0, 1, 2, 3, 4, 5, 6, 7

---@param tag integer
---@param number integer
---@return string
local function tagged_number(tag, number)
  local bytes = { tag }
  while number >> 7 ~= 0 do bytes[#bytes + 1], number = number & 127 | 128, number >> 7 end
  bytes[#bytes + 1] = number
  return string.char(table.unpack(bytes))
end

local function key_order(a, b)
  if type(a) ~= type(b) then return type(a) == "number" end
  return a < b
end

---Writes what kiln.core.serial reads, with keys in order, so that exporting twice gives the same bytes.
---@param root any
---@return string
function M.encode(root)
  local out, seen, seen_count, queue = {}, {}, 0, {}
  local function put(value)
    local kind = math.type(value) or type(value)
    if kind == "boolean" then
      out[#out + 1] = string.char(value and TRUE or FALSE)
    elseif kind == "integer" then
      out[#out + 1] = tagged_number(INTEGER, value)
    elseif kind == "float" then
      out[#out + 1] = string.pack("<Bd", FLOAT, value)
    elseif seen[value] then
      out[#out + 1] = tagged_number(AGAIN, seen[value])
    else
      seen_count = seen_count + 1
      seen[value] = seen_count
      out[#out + 1] = kind == "table" and string.char(TABLE) or tagged_number(STRING, #value) .. value
      queue[#queue + 1] = kind == "table" and value or nil
    end
  end
  put(root)
  for _, map in ipairs(queue) do -- the queue grows as tables are met
    local keys = {}
    for key in next, map do keys[#keys + 1] = key end
    table.sort(keys, key_order)
    for _, key in ipairs(keys) do
      put(key)
      put(map[key])
    end
    out[#out + 1] = string.char(END)
  end
  return table.concat(out)
end

M.decode = serial.decode

---@param manifest table
---@return string
function M.pack(manifest)
  local body = M.encode(manifest)
  return string.pack(HEADER, MAGIC, M.VERSION, #body, system.hash(body)) .. body
end

---@param header string
---@return integer size of the header and the body
function M.size(header)
  return M.HEADER_SIZE + select(3, string.unpack(HEADER, header))
end

---Finds the manifest among a file's bytes.
---@param bytes string
---@return kiln.ship.Manifest?
---@return string? problem
---@return boolean? is_foreign there is no manifest at all
function M.unpack(bytes)
  local start = bytes:find(MAGIC, 1, true)
  if not start then return nil, "it was not exported by Kiln: it has no manifest", true end
  if #bytes - start + 1 < M.HEADER_SIZE then return nil, "it is cut short" end
  local _, version, size, hash, first = string.unpack(HEADER, bytes, start)
  if version > M.VERSION then
    return nil, ("it has format version %d, which is newer than this Kiln's %d; update Kiln, or export it again")
      :format(version, M.VERSION)
  end
  local body = size >= 0 and size <= #bytes and bytes:sub(first, first + size - 1) or ""
  if version < 1 or system.hash(body) ~= hash then return nil, "its manifest is damaged" end
  return serial.decode(body)
end

---@param text string
---@return string name that C can use
function M.identifier(text)
  return (text:gsub("[^A-Za-z0-9_]", "_"):gsub("^%d", "_%0"))
end

return M
