-- All that reads an export before its code runs: ELF, tar, the manifest, and the fingerprint that `prebuilt` compares.
-- The manifest's encoding is also that of cache entries. Checksums are mended, so that damage gets past them.
local builders = require "kiln.load.builder"
local core = require "kiln.core.ship"
local elf = require "kiln.object.elf"
local files = require "kiln.ship.reader"
local fingerprints = require "kiln.ship.fingerprint"
local prebuilt = require "kiln.ship.prebuilt"
local serial = require "kiln.core.serial"
local stabs = require "kiln.object.stabs"

local NOWHERE = "/<fuzz>"
local EMPTY_LIBRARY = string.pack("<c16I2I2c44", "\127ELF\2\1\1", 3, 62, "")
local site = builders.site("@" .. NOWHERE .. "/init.lua", "init.lua", 1)
local import = builders.new({ c = "int a;" }, site, "op")
local builder = builders.new({ c = "int b;", imports = import }, site, "op")

local function names_real_files(manifest)
  for _, stored in ipairs(manifest.modules) do
    for _, entry in ipairs((files.decode(stored.fingerprint_data, fingerprints.SHAPE) or { files = {} }).files) do
      if entry.name:find("/") or entry.base ~= 0 then return true end
    end
  end
  return false
end

local function inspect(bytes)
  local copy <close> = assert(core.copy(NOWHERE, bytes))
  local export, problem = files.inspect(copy, NOWHERE)
  assert(export or type(problem) == "string")
  if not export or names_real_files(export.manifest) then return end
  prebuilt.match(export.manifest, #export.manifest.modules, builder, {})
end

local function read_elf(bytes)
  inspect(bytes)
  pcall(elf.soname, bytes)
  local ok, object = pcall(elf.read, bytes)
  if not ok then return end
  object:data("value")
  object:find_state()
  stabs.look_up(bytes, 0)
  for _, section in ipairs(object.sections) do
    for _ in object:relocations(section) do end -- luacheck: ignore
  end
  pcall(object.loaded_words, object)
  if object.symbol_section then pcall(elf.read, object:weakened({ other = true })) end
  pcall(elf.read, object:renamed("private_", { other = "renamed" }, { get = "get", value = "value" }))
end

local function mend_tar(bytes)
  local blocks = {}
  for at = 1, #bytes, 512 do
    local block = bytes:sub(at, at + 511)
    if block:sub(258, 262) == "ustar" then
      local sum = 8 * (" "):byte()
      for _, byte in ipairs({ (block:sub(1, 148) .. block:sub(157)):byte(1, -1) }) do sum = sum + byte end
      block = block:sub(1, 148) .. ("%06o\0 "):format(sum) .. block:sub(157)
    end
    blocks[#blocks + 1] = block
  end
  return table.concat(blocks)
end

local function read_body(bytes)
  inspect(EMPTY_LIBRARY .. core.header(bytes, 2) .. bytes)
  local ok, value = pcall(serial.decode, bytes)
  if not ok then return end
  serial.decode(serial.encode(value))
  local is_sortable, sorted = pcall(serial.encode, value, true)
  assert(not is_sortable or serial.encode(serial.decode(sorted), true) == sorted)
end

return function(bytes)
  if bytes:sub(1, 1) == "\127" then return read_elf(bytes) end
  if bytes:sub(258, 262) == "ustar" then return inspect(mend_tar(bytes)) end
  inspect(bytes)
  read_body(bytes)
end
