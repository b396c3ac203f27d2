-- Where a module's undefined names come from, the same on both tiers: its imports, the host, then libraries.
local call = require "kiln.core.call"
local file = require "kiln.core.file"
local library = require "kiln.core.library"
local target = require "kiln.target"

local M = {}

---Addresses that the host has defined, by name.
---@type table<string, lightuserdata>
M.host_symbols = {}

---Whether any module has used one of target.HANDLER_CALLS.
M.has_handlers = false

---@class kiln.Linkage
---@field name string
---@field imports table[] records and variants, each with the methods `address` and `add_code`
---@field libraries { symbol: fun(self, name: string): lightuserdata? }[]
---@field check boolean
---@field uses_imports boolean? the code has taken a name from one of them
---@field is_lasting boolean? the code uses one of target.LASTING_CALLS
---@field starts_threads boolean? it may run its own code, or an import's, on another thread
---@field cuda_runtime ("kiln"|"nvidia")? whose CUDA runtime the code calls, if any
---@field cuda_client any its client of Kiln's
---@field launchers kiln.launchers.Library? the host halves of CUDA sources that the code has
local Linkage = {}
Linkage.__index = Linkage

-- Calls that instrumented code makes, and that need no action here.
local IGNORED_CHECKS = { "^__asan_", "^__bound_local_", "^__bound_new_region", "^__bound_main_arg", "^__bound_setjmp" }

---Code that is never unloaded, and all that it imports.
---@type any[]
local kept = {}

---Keeps code mapped for good.
---@param handle any what keeps the code alive
function Linkage:keep(handle)
  table.insert(kept, handle)
  -- A reload gives an import new code, but this code goes on calling the old.
  for _, import in ipairs(self.imports) do import:add_code(kept) end
  library.keep_code()
end

---Keeps code that may have left something behind in the process.
---@param handle any
function Linkage:keep_if_lasting(handle)
  if self.is_lasting then self:keep(handle) end
  if self.cuda_client then require("kiln.c.cuda_runtime").hold(self, handle) end
end

---A launcher finds its kernels by asking Lua, which another thread cannot. So if the code or its imports start threads,
---all of their launchers ask now. Call it once the code is loaded.
function Linkage:ready_launchers()
  if not (self.launchers or self.starts_threads) then return end
  local imported, linkages, has_threads = {}, { self }, false
  for _, import in ipairs(self.imports) do import:add_code(imported) end
  for _, code in ipairs(imported) do linkages[#linkages + 1] = code.variant and code.variant.linkage end
  for _, linkage in ipairs(linkages) do has_threads = has_threads or linkage.starts_threads == true end
  for _, linkage in ipairs(has_threads and linkages or {}) do
    if linkage.launchers then linkage.launchers:resolve_all() end
  end
end

---Whether the code, or any that it imports, calls a CUDA runtime.
---@return boolean
function Linkage:reaches_cuda()
  local imported = {}
  for _, import in ipairs(self.imports) do import:add_code(imported) end
  for _, code in ipairs(imported) do
    if code.variant and code.variant.linkage and code.variant.linkage.cuda_runtime then return true end
  end
  return self.cuda_runtime ~= nil
end

---@param name string
---@return lightuserdata?
function Linkage:check_symbol(name)
  local checks = require "kiln.core.access_check"
  local plain = name:match("^__bound_(.*)") -- TinyCC renames some of the C library
  if checks[name] and name ~= "ignore" then return checks[name] end
  for _, pattern in ipairs(IGNORED_CHECKS) do
    if name:find(pattern) then return checks.ignore end
  end
  return plain and self:resolve(plain)
end

---What Kiln decides itself; the dynamic linker would not find these.
---@param name string
---@param image string? the library that needs it
---@return lightuserdata?
function Linkage:override(name, image)
  local managed = self.launchers and self.launchers:on_undefined(self, name, image)
  if managed then return managed end
  for _, import in ipairs(self.imports) do
    local address = import:address(name)
    self.uses_imports = self.uses_imports or address ~= nil
    if address then return address end
  end
  self.is_lasting = self.is_lasting or target.LASTING_CALLS[name]
  if target.HANDLER_CALLS[name] then M.has_handlers = true end
  self.starts_threads = self.starts_threads or target.THREAD_CALLS[name]
  local address = M.host_symbols[name] or call.runtime[name]
  if not address and (name:find("^_?_?cuda%u") or name:find("^kiln_cuda_register_")) then
    return require("kiln.c.cuda_runtime").address(self, name, image)
  end
  if not address and self.check then return self:check_symbol(name) end
  return address
end

local c_library

---What a library only gets from the C library does not count, since the process may have replaced that, as it does
---`free` when it has an allocator of its own.
---@param name string
---@return lightuserdata?
function Linkage:in_libraries(name)
  for _, opened in ipairs(self.libraries) do
    c_library = c_library or assert(library.open(target.C_LIBRARY))
    local address = opened:symbol(name)
    if address and address ~= c_library:symbol(name) then return address end
  end
  return nil
end

---@param name string
---@return lightuserdata?
function Linkage:resolve(name)
  return self:override(name) or library.global(name) or self:in_libraries(name)
end

---When each opened library was last modified. The dynamic linker never reads one twice.
---@type table<string, integer>
local opened_at = {}

---Opens the shared libraries.
---@param name string the module's
---@param shared string[] paths
---@param imports table[] each with a method `address(name)`
---@param check boolean
---@return kiln.Linkage
function M.new(name, shared, imports, check)
  local libraries = {}
  for index, path in ipairs(shared) do
    local modified = (file.stat(path) or {}).modified_ns
    if (opened_at[path] or modified) ~= modified then
      error(("%s: %s has changed, but this process still runs the old one; restart to use it"):format(name, path), 0)
    end
    local opened, problem = library.open(path)
    opened_at[path] = opened and modified
    libraries[index] = opened or error(("%s: %s"):format(name, problem), 0)
  end
  return setmetatable({ name = name, imports = imports, libraries = libraries, check = check }, Linkage)
end

return M
