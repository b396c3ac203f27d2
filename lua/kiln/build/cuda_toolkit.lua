-- Finds NVRTC and CUDA's headers in a toolkit, NVIDIA's wheels or a conda prefix, by looking at files alone.
local file = require "kiln.core.file"
local path = require "kiln.util.path"

local M = {}

local MAJORS = { 13, 12 }
local OLDEST_FOR_13 = 75
local LIBRARY_FOLDERS = { "/lib64", "/lib", "/targets/x86_64-linux/lib", "/lib/x86_64-linux-gnu", "",
  "/cu13/lib", "/cuda_nvrtc/lib" }
-- From the folder above the library's. CUDA 12's wheels spread the headers over several packages.
local HEADER_FOLDERS = { "/include", "/include/cccl", "/targets/x86_64-linux/include",
  "/targets/x86_64-linux/include/cccl", "/../cuda_runtime/include", "/../cuda_cccl/include", "/../cuda_nvcc/include",
  "/../curand/include" }
local HOW_TO_GET = "To get it, install the CUDA toolkit, or run `pip install nvidia-cuda-nvrtc nvidia-cuda-runtime "
  .. "nvidia-cuda-cccl nvidia-cuda-crt` or `conda install -c conda-forge cuda-nvrtc cuda-cudart-dev cuda-cccl`. "
  .. "CUDA_HOME names a folder to use."

---@class kiln.cuda.Toolkit
---@field library string NVRTC's path
---@field library_dir string
---@field include_dirs string[]
---@field version string such as "13.0"
---@field identity string changes whenever the library does

---The entries of a folder that match, newest version first.
local function versioned(folder, pattern)
  local names = {}
  for _, name in ipairs(file.list(folder) or {}) do names[#names + 1] = name:find(pattern) and name or nil end
  local function padded(name) return (name:gsub("%d+", function(digits) return ("%8s"):format(digits) end)) end
  table.sort(names, function(a, b) return padded(a) > padded(b) end)
  for index, name in ipairs(names) do names[index] = folder .. "/" .. name end
  return names
end

---@return kiln.cuda.Toolkit
local function describe(library, status, major)
  local folder, include_dirs, seen = path.folder(library), {}, {}
  library = file.real_path(library) or library
  local above = path.folder(folder:gsub("/x86_64%-linux%-gnu$", ""))
  for _, suffix in ipairs(HEADER_FOLDERS) do
    local real = (not suffix:find("^/%.%.") or above:find("/cuda_nvrtc$")) and file.real_path(above .. suffix)
    if real and not seen[real] then include_dirs[#include_dirs + 1], seen[real] = real, true end
  end
  local minor = tonumber(library:match("%.so%.%d+%.(%d+)"))
  for candidate = 0, minor and -1 or 20 do
    if file.stat(("%s/libnvrtc-builtins.so.%d.%d"):format(path.folder(library), major, candidate)) then
      minor = candidate
      break
    end
  end
  return {
    library = library, library_dir = folder, include_dirs = include_dirs, version = major .. "." .. (minor or 0),
    identity = ("%s %d %d"):format(library, status.size, status.modified_ns),
  }
end

---@param root string
---@return kiln.cuda.Toolkit?
local function look_in(root)
  for _, major in ipairs(file.stat(root) and MAJORS or {}) do
    for _, suffix in ipairs(LIBRARY_FOLDERS) do
      local library = ("%s%s/libnvrtc.so.%d"):format(root, suffix, major)
      local status = file.stat(library)
      if status then return describe(library, status, major) end
    end
  end
  return nil
end

---A prefix may hold NVRTC itself, or in the packages of its Python.
local function look_in_prefix(prefix)
  local found = look_in(prefix) or look_in(prefix .. "/nvidia")
  for _, python in ipairs(not found and versioned(prefix .. "/lib", "^python3") or {}) do
    found = found or look_in(python .. "/site-packages/nvidia") or look_in(python .. "/dist-packages/nvidia")
  end
  return found
end

local function prefix_of(program)
  local found = path.which(program)
  return found and path.folder(path.folder(program == "nvcc" and file.real_path(found) or found))
end

-- Each gives places to look, and runs only if those before it had nothing.
local SEARCH = {
  function() return { path.setting("VIRTUAL_ENV") } end,
  function() return { path.setting("CONDA_PREFIX") } end,
  function() return { require("kiln.util.install").find("nvidia") } end,
  function() return { prefix_of("nvcc") } end,
  function() return { "/usr/local/cuda", "/opt/cuda" } end,
  function() return versioned("/usr/local", "^cuda%-%d") end,
  function() return path.from_environment("LD_LIBRARY_PATH") end,
  function() return { prefix_of("python3") } end,
  function() return { path.setting("HOME", "/.local") } end,
  function() return { "/usr/local", "/usr" } end,
}

---@return kiln.cuda.Toolkit?
---@return string? reason
local function search()
  local variable = path.setting("CUDA_HOME") and "CUDA_HOME" or path.setting("CUDA_PATH") and "CUDA_PATH"
  local searched = {}
  local function named() return { path.absolute(variable and path.setting(variable) or "") } end
  for _, places in ipairs(variable and { named } or SEARCH) do
    for _, place in ipairs(places()) do
      local found = look_in_prefix(place)
      if found then return found end
      searched[#searched + 1] = place
    end
  end
  local why = variable and (", which is %s; unset that to search the usual places"):format(variable) or ""
  return nil, ("NVRTC (libnvrtc.so.13 or .12) was not found. Searched %s%s. %s")
    :format(table.concat(searched, ", "), why, HOW_TO_GET)
end

local located, compiler

---Opens nothing.
---@return kiln.cuda.Toolkit?
---@return string? reason the places searched, and how to get NVRTC
function M.locate()
  local reason
  if not located then located, reason = search() end
  return located, reason
end

---Whether a device is too old for NVRTC 13, with no NVRTC 12 in use. It opens nothing.
---@param device integer its compute capability
---@return boolean
function M.has_dropped(device)
  if device >= OLDEST_FOR_13 then return false end
  local toolkit = M.locate()
  return not (toolkit and toolkit.version:find("^12%."))
end

---@return any compiler a kiln.core.nvrtc compiler
---@return string? reason
function M.open()
  local toolkit, reason = M.locate()
  if toolkit and not compiler then compiler, reason = require("kiln.core.nvrtc").open(toolkit.library) end
  return compiler, toolkit and not compiler and ("cannot open NVRTC: %s. %s"):format(reason, HOW_TO_GET) or reason
end

---@param version integer such as 13000
---@return string such as "13.0"
function M.version_text(version)
  return ("%d.%d"):format(version // 1000, version % 1000 // 10)
end

---The macros that tell a module's sources that it has CUDA.
---@return string[] each "NAME=value"
function M.definitions()
  local toolkit, definitions = M.locate(), { "WITH_CUDA=1" }
  local major, minor = tostring(toolkit and toolkit.version):match("^(%d+)%.?(%d*)")
  if major then definitions[2] = ("KILN_CUDA_VERSION=%d"):format(major * 1000 + (tonumber(minor) or 0) * 10) end
  return definitions
end

return M
