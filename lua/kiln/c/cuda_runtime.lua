-- Which CUDA runtime a module's cuda* names come from: Kiln's own, which src/cudart/cudart.h describes, or NVIDIA's.
-- One module never mixes the two. It gets NVIDIA's only if it asks for that, and never on the simulator, where
-- NVIDIA's does not run.
local cudart = require "kiln.core.cudart"
local library = require "kiln.core.library"

local M = {}

local IN_EVERY_RUNTIME = "cudaGetLastError"

-- One name from the driver, and from each library that works in the thread's current context.
local IN_NVIDIAS_LIBRARIES = [[cuInit cublasCreate_v2 cublasLtCreate cudnnCreate cufftPlanMany curandCreateGenerator
  cusparseCreate cusolverDnCreate cutensorCreate ncclCommInitRank nppGetLibVersion nvjpegCreateSimple]]

---The client of each handle to loaded code, which must not be closed while that code can run.
local clients = setmetatable({}, { __mode = "k" })

---@param linkage kiln.Linkage
---@return boolean
local function links_nvidias_libraries(linkage)
  for name in IN_NVIDIAS_LIBRARIES:gmatch("%S+") do
    if linkage:in_libraries(name) then return true end
  end
  return false
end

---The linkage's client of Kiln's runtime.
---@param linkage kiln.Linkage
---@return any
function M.client(linkage)
  linkage.cuda_client = linkage.cuda_client or cudart.client(links_nvidias_libraries(linkage))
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

---Whether a name is defined where NVIDIA's runtime is not, and so only looks like one of its calls.
---@param linkage kiln.Linkage
---@param name string
---@return boolean
local function is_someone_elses(linkage, name)
  if linkage:in_libraries(name) then return not linkage:in_libraries(IN_EVERY_RUNTIME) end
  return library.global(name) ~= nil and not library.global(IN_EVERY_RUNTIME)
end

---@param linkage kiln.Linkage
---@param name string an undefined one that looks like the runtime's
---@param image string? the library that needs it
---@return lightuserdata? address nil if it is to be found as any other name is
function M.address(linkage, name, image)
  if not cudart.has(name) and is_someone_elses(linkage, name) then return nil end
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
