-- Finds NVRTC and CUDA's headers in a toolkit, NVIDIA's wheels or a conda prefix, by looking at files alone.
local file = require "kiln.core.file"
local path = require "kiln.util.path"
local target = require "kiln.target"

local M = {}

local MAJORS = { 13, 12 }
local OLDEST_FOR_13 = 75
local HIGHEST_MINOR = 20
local LIBRARY_FOLDERS = { "/lib64", "/lib", target.CUDA_TARGET_DIR .. "/lib", "/lib/" .. target.MULTIARCH, "",
  "/cu13/lib", "/cuda_nvrtc/lib" }
-- From the folder above the library's. CUDA 12's wheels spread the headers over several packages.
local HEADER_FOLDERS = { "/include", "/include/cccl", target.CUDA_TARGET_DIR .. "/include",
  target.CUDA_TARGET_DIR .. "/include/cccl", "/../cuda_runtime/include", "/../cuda_cccl/include",
  "/../cuda_nvcc/include", "/../curand/include" }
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

---NVRTC's minor version is in its file's name. A wheel has it only in the name of the library beside that.
---@param library string
---@param major integer
---@return integer
local function minor_version(library, major)
  local stated = (target.shared_version(library) or ""):match("^%d+%.(%d+)")
  if stated then return tonumber(stated, 10) end
  for minor = 0, HIGHEST_MINOR do
    local builtins = target.shared_name("nvrtc-builtins", major .. "." .. minor)
    if file.stat(path.folder(library) .. "/" .. builtins) then return minor end
  end
  return 0
end

---@return kiln.cuda.Toolkit
local function describe(library, status, major)
  local folder, include_dirs, seen = path.folder(library), {}, {}
  library = file.real_path(library) or library
  local above = path.folder(folder:gsub("/" .. path.literal(target.MULTIARCH) .. "$", ""))
  for _, suffix in ipairs(HEADER_FOLDERS) do
    local real = (not suffix:find("^/%.%.") or above:find("/cuda_nvrtc$")) and file.real_path(above .. suffix)
    if real and not seen[real] then include_dirs[#include_dirs + 1], seen[real] = real, true end
  end
  return {
    library = library, library_dir = folder, include_dirs = include_dirs,
    version = major .. "." .. minor_version(library, major),
    identity = ("%s %d %d"):format(library, status.size, status.modified_ns),
  }
end

---@param root string
---@return kiln.cuda.Toolkit?
local function look_in(root)
  for _, major in ipairs(file.stat(root) and MAJORS or {}) do
    for _, suffix in ipairs(LIBRARY_FOLDERS) do
      local library = root .. suffix .. "/" .. target.shared_name("nvrtc", major)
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
  function() return target.CUDA_DIRS end,
  function() return versioned(target.LOCAL_PREFIX, "^cuda%-%d") end,
  function() return path.from_environment(target.LIBRARY_PATH_VARIABLE) end,
  function() return { prefix_of("python3") } end,
  function() return { path.setting(target.HOME_VARIABLE, target.PREFIX_IN_HOME) } end,
  function() return { target.LOCAL_PREFIX, target.SYSTEM_PREFIX } end,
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
  return nil, ("NVRTC (%s or .12) was not found. Searched %s%s. %s")
    :format(target.shared_name("nvrtc", 13), table.concat(searched, ", "), why, HOW_TO_GET)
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
