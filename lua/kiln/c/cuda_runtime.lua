-- Which CUDA runtime a module's cuda* names come from: Kiln's own, which src/cudart/cudart.h describes, or NVIDIA's.
-- One module never mixes the two. It gets NVIDIA's only if it asks for that, and never on the simulator, where
-- NVIDIA's does not run.
local cudart = require "kiln.core.cudart"
local library = require "kiln.core.library"

local M = {}

local IN_EVERY_RUNTIME = "cudaGetLastError"

---The client of each handle to loaded code, which must not be closed while that code can run.
local clients = setmetatable({}, { __mode = "k" })

---The linkage's client of Kiln's runtime.
---@param linkage kiln.Linkage
---@return any
function M.client(linkage)
  linkage.cuda_client = linkage.cuda_client or cudart.client()
  return linkage.cuda_client
end

---@param linkage kiln.Linkage
---@param handle any keeps the linkage's code loaded
function M.hold(linkage, handle)
  clients[type(handle) == "table" and rawget(handle, "handle") or handle] = linkage.cuda_client
end

---Whether the module links NVIDIA's runtime, or has no kernels to register and finds that runtime in the process.
---@param linkage kiln.Linkage
---@param image string?
---@return boolean
local function asks_for_nvidias(linkage, image)
  local function names(symbol) return image ~= nil and image:find(symbol, 1, true) ~= nil end
  if linkage.cuda_client or names("kiln_cuda_register_") then return false end
  if linkage:in_libraries(IN_EVERY_RUNTIME) then return true end
  return not names("__cudaRegisterFatBinary") and library.global(IN_EVERY_RUNTIME) ~= nil
end

---@param linkage kiln.Linkage
---@param name string an undefined one that looks like the runtime's
---@param image string? the library that needs it
---@return lightuserdata? address nil if it is to be found as any other name is
function M.address(linkage, name, image)
  if not cudart.has(name) then -- it may only look like one
    local is_defined = linkage:in_libraries(name) or library.global(name)
    if is_defined and not (linkage:in_libraries(IN_EVERY_RUNTIME) or library.global(IN_EVERY_RUNTIME)) then
      return nil
    end
  end
  if not linkage.cuda_runtime then
    linkage.cuda_runtime = asks_for_nvidias(linkage, image) and not cudart.is_simulated() and "nvidia" or "kiln"
  end
  return linkage.cuda_runtime == "kiln" and M.client(linkage):address(name) or nil
end

---The calls that an object from nvcc may need, and that Kiln's runtime lacks.
---@param bytes string
---@return string[]
function M.lacking(bytes)
  local found = {}
  for name in bytes:gmatch("%f[^%z]_?_?cuda%u[%w_]*%f[%z]") do
    -- Before CUDA 12 this name went with a layout that Kiln does not know; from 13, nvcc launches by __cudaGetKernel.
    local is_old = name == "cudaGetDeviceProperties" and bytes:find("__cudaRegisterFunction", 1, true)
      and not bytes:find("__cudaGetKernel", 1, true)
    if is_old or not cudart.has(name) then found[#found + 1] = name end
  end
  return found
end

return M
