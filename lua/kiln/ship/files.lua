-- Opens exported files, telling their kind by their content. A file is checked before any of its code can run.
local elf = require "kiln.ship.elf"
local file = require "kiln.core.file"
local format = require "kiln.ship.format"
local open = require "kiln.ship.open"
local target = require "kiln.ship.target"

local M = {}

---@param bytes string
---@return kiln.ship.Manifest?
---@return string? problem
local function read_manifest(bytes)
  local manifest, problem = format.unpack(bytes)
  problem = problem or target.check(assert(manifest))
  return not problem and manifest or nil, problem
end

---Objects need the system's linker, once for each content.
---@param members kiln.ship.Member[]
---@param flags string[]
---@param name string the file's
---@return string image
function M.link(members, flags, name)
  local caches, system = require "kiln.load.cache", require "kiln.core.system"
  if system.prebuilt_only then error("this host loads only prebuilt libraries, and objects must be linked first", 0) end
  local hashes, compiler = {}, require("kiln.c.toolchain").compiler()
  for index, member in ipairs(members) do hashes[index] = system.hash(member.bytes) end
  local key = caches.key({ "linked", hashes, flags, compiler and compiler.identity or "" })
  local cache = caches.open(caches.default_folder())
  return cache:fetch(key, require("kiln.util.task").start(name), function() end, function()
    local workspace <close> = require("kiln.ship.tools").workspace("its objects must be linked")
    local files = {}
    for index, member in ipairs(members) do
      files[index] = workspace:write(index .. member.name:sub(-2), member.bytes)
    end
    return { image = workspace:link(files, flags) }
  end).image
end

---@param bytes string
---@return kiln.ship.Member[]? objects
---@return string? problem
local function objects_in_tar(bytes)
  local members, problem = require("kiln.ship.archive").read_tar(bytes)
  local objects = {}
  for _, member in ipairs(members or {}) do
    local is_object = member.name:find("%.o$")
    local reason = is_object and select(2, elf.kind(member.bytes))
    if reason then return nil, ("its member %s: %s"):format(member.name, reason) end
    objects[#objects + 1] = (is_object or member.name:find("%.a$")) and member or nil
  end
  return members and objects, problem
end

local ADVICE = {
  ["!<ar"] = "it is a static library; link it into the host and use kiln.system_lib, or use kiln.load_static_library",
  ["\0asm"] = "it is WebAssembly, which runs in a browser or in Node",
}

---@param bytes string
---@return kiln.ship.Member[]|false|nil objects false for a shared library
---@return string? problem
local function objects_in(bytes)
  local kind, problem = elf.kind(bytes)
  if kind == "library" then return false end
  if kind == "object" then return { { name = "export.o", bytes = bytes } } end
  if require("kiln.ship.archive").is_tar(bytes) then return objects_in_tar(bytes) end
  if problem == "it is not an ELF file" then problem = "it is not a shared library, an ELF object or a tar archive" end
  return nil, ADVICE[bytes:sub(1, 4)] or problem or "it is a program"
end

---An export that has been read and found fit to run here, but is not yet loaded.
---@class kiln.ship.File
---@field path string
---@field bytes string
---@field objects kiln.ship.Member[]|false
---@field manifest kiln.ship.Manifest

---@param name string absolute
---@return kiln.ship.File?
---@return string? problem
function M.read(name)
  local bytes, problem = file.read_virtual(name), nil
  if not bytes then bytes, problem = file.read(name) end
  if not bytes then return nil, file.stat(name) and problem or "there is no such file" end
  local objects, manifest
  objects, problem = objects_in(bytes)
  if problem then return nil, problem end
  manifest, problem = read_manifest(bytes)
  return manifest and { path = name, bytes = bytes, objects = objects, manifest = manifest }, problem
end

---@param export kiln.ship.File
---@return kiln.ship.Library?
---@return string? problem
function M.map(export)
  local ok, image = true, export.bytes
  if export.objects then ok, image = pcall(M.link, export.objects, export.manifest.link, export.path) end
  if not ok then return nil, image end
  return open.map(image, export.manifest, export.path)
end

---@type table<lightuserdata, kiln.Record>
local linked = {}

---@param descriptor lightuserdata
---@return kiln.ship.Manifest?
---@return string? problem
local function manifest_at(descriptor)
  local library, addresses = require "kiln.core.library", {}
  library.append_addresses(addresses, descriptor, 1)
  local size = format.size(library.bytes(addresses[1], format.HEADER_SIZE))
  local manifest, problem = format.unpack(library.bytes(addresses[1], size))
  return manifest, problem
end

---@param name string?
---@return lightuserdata descriptor
---@return kiln.ship.Manifest
local function find_linked(name)
  local names, found = {}, {}
  for index, descriptor in ipairs(require("kiln.core.ship").linked()) do
    local manifest, problem = manifest_at(descriptor)
    names[index] = manifest and ("'%s'"):format(manifest.name) or ("one that cannot be used (%s)"):format(problem)
    if manifest and (not name or manifest.name == format.identifier(name)) then
      found[#found + 1] = { descriptor = descriptor, manifest = manifest }
    end
  end
  if #found == 1 then return found[1].descriptor, found[1].manifest end
  local subject = (found[1] and "more than one export" or "no export") .. (name and (" named '%s'"):format(name) or "")
  local present = names[1] and table.concat(names, ", ") or "none"
  error(("kiln.system_lib: %s is linked into this program; it has %s"):format(subject, present), 0)
end

---@param name string?
---@return kiln.Record
function M.system_lib(name)
  local descriptor, manifest = find_linked(name)
  local problem = target.check(manifest)
  if problem then error(("kiln.system_lib: cannot use '%s': %s"):format(manifest.name, problem), 0) end
  local opened = { manifest = manifest, path = ("/<%s>"):format(manifest.name), base = descriptor, size = 0 }
  linked[descriptor] = linked[descriptor] or open.records(open.connect(opened, descriptor))
  return linked[descriptor]
end

return M
