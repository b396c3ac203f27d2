-- Finds NVRTC and CUDA's headers in a toolkit, NVIDIA's wheels or a conda prefix, by looking at files alone. Of
-- several, it takes the first that fits the device and has all of the headers, or else the nearest to that.
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local path = require "kiln.util.path"
local target = require "kiln.target"

local M = {}

local MAJORS = { 13, 12 }
local OLDEST_FOR_13, OLDEST_DRIVER_FOR_13 = 75, 13000
local HIGHEST_MINOR = 20
-- From the folder above the library's. CUDA 12's wheels spread the headers over several packages.
local HEADER_FOLDERS = { "/include", "/include/cccl", target.CUDA_TARGET_DIR .. "/include",
  target.CUDA_TARGET_DIR .. "/include/cccl", "/../cuda_runtime/include", "/../cuda_cccl/include",
  "/../cuda_nvcc/include", "/../curand/include" }
-- One from each package of headers. PyTorch brings NVRTC with only some of them.
local LANDMARKS = { "cuda_fp16.h", "cuda/std/type_traits", "crt/mma.h" }
local HOW_TO_GET = "To get it, install the CUDA toolkit, or run `pip install nvidia-cuda-nvrtc nvidia-cuda-runtime "
  .. "nvidia-cuda-cccl nvidia-cuda-crt` or `conda install -c conda-forge cuda-nvrtc cuda-cudart-dev cuda-cccl`. "
  .. "CUDA_HOME names a folder to use."

---@class kiln.cuda.Toolkit
---@field library string NVRTC's path
---@field builtins string the path of the library that it needs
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
    local builtins = target.NVRTC_BUILTINS:format(major, minor)
    if file.stat(path.folder(library) .. "/" .. builtins) then return minor end
  end
  return 0
end

---@return kiln.cuda.Toolkit
local function describe(library, status, major)
  local folder, include_dirs, seen = path.folder(library), {}, {}
  library = file.real_path(library) or library
  local above = path.folder(list.contains(target.NVRTC_SUBFOLDERS, path.name(folder)) and path.folder(folder) or folder)
  local minor = minor_version(library, major)
  for _, suffix in ipairs(HEADER_FOLDERS) do
    local real = (not suffix:find("^/%.%.") or above:find("/cuda_nvrtc$")) and file.real_path(above .. suffix)
    if real and not seen[real] then include_dirs[#include_dirs + 1], seen[real] = real, true end
  end
  return {
    library = library, library_dir = folder, include_dirs = include_dirs,
    version = major .. "." .. minor,
    builtins = path.folder(library) .. "/" .. target.NVRTC_BUILTINS:format(major, minor),
    identity = ("%s %d %d"):format(library, status.size, status.modified_ns),
  }
end

---@param root string
---@param found kiln.cuda.Toolkit[] which it adds to
local function look_in(root, found)
  for _, major in ipairs(file.stat(root) and MAJORS or {}) do
    for _, suffix in ipairs(target.NVRTC_DIRS) do
      local library = root .. suffix .. "/" .. target.NVRTC:format(major)
      local status = file.stat(library)
      if status then
        table.insert(found, describe(library, status, major))
        break
      end
    end
  end
end

---A prefix may hold NVRTC itself, or in the packages of its Python.
---@return kiln.cuda.Toolkit[]
local function look_in_prefix(prefix)
  local found = {}
  look_in(prefix, found)
  look_in(prefix .. "/nvidia", found)
  for _, python in ipairs(versioned(prefix .. target.PYTHON_DIR, target.PYTHON_DIR_NAME)) do
    look_in(python .. "/site-packages/nvidia", found)
    look_in(python .. "/dist-packages/nvidia", found)
  end
  return found
end

---0 for an install that lacks nothing. The wrong version is worse than having no headers.
---@param toolkit kiln.cuda.Toolkit
---@param needs_12 boolean
---@return integer
local function shortfall(toolkit, needs_12)
  local count = 0
  for _, name in ipairs(LANDMARKS) do
    local is_there = false
    for _, folder in ipairs(toolkit.include_dirs) do is_there = is_there or file.stat(folder .. "/" .. name) ~= nil end
    if not is_there then count = count + 1 end
  end
  if needs_12 and not toolkit.version:find("^12%.") then count = count + #LANDMARKS + 1 end
  return count
end

---A program lies in a folder of its prefix, or else in the prefix itself.
local function prefix_of(program)
  local found = path.which(program)
  local folder = found and path.folder(program == "nvcc" and file.real_path(found) or found)
  local is_prefix = folder and versioned(folder .. target.PYTHON_DIR, target.PYTHON_DIR_NAME)[1]
  return is_prefix and folder or folder and path.folder(folder)
end

-- Each gives places to look, and runs only if those before it had no install that lacks nothing.
local SEARCH = {
  function() return { path.setting("VIRTUAL_ENV") } end,
  function() return { path.setting("CONDA_PREFIX") } end,
  function() return { require("kiln.util.install").find("nvidia") } end,
  function() return { prefix_of("nvcc") } end,
  function() return target.CUDA_DIRS end,
  function() return versioned(target.CUDA_VERSIONS_DIR, target.CUDA_VERSION_NAME) end,
  function() return path.from_environment(target.LIBRARY_PATH_VARIABLE) end,
  function() return { prefix_of(target.PYTHON) } end,
  function() return { path.setting(target.HOME_VARIABLE, target.PREFIX_IN_HOME) } end,
  function() return { target.LOCAL_PREFIX, target.SYSTEM_PREFIX } end,
}

---@param needs_12 boolean
---@return kiln.cuda.Toolkit?
---@return string? reason
local function search(needs_12)
  local variable = path.setting("CUDA_HOME") and "CUDA_HOME" or path.setting("CUDA_PATH") and "CUDA_PATH"
  local searched, best, least = {}, nil, math.huge
  local function named() return { path.absolute(variable and path.setting(variable) or "") } end
  for _, places in ipairs(variable and { named } or SEARCH) do
    for _, place in ipairs(places()) do
      for _, toolkit in ipairs(look_in_prefix(path.plain(place))) do
        local lacking = shortfall(toolkit, needs_12)
        if lacking == 0 then return toolkit end
        if lacking < least then best, least = toolkit, lacking end
      end
      searched[#searched + 1] = place
    end
  end
  if best then return best end
  local why = variable and (", which is %s; unset that to search the usual places"):format(variable) or ""
  return nil, ("NVRTC (%s or %s) was not found. Searched %s%s. %s")
    :format(target.NVRTC:format(13), target.NVRTC:format(12), table.concat(searched, ", "), why, HOW_TO_GET)
end

local located, compiler

---What `fit` was last told, as plain data for a worker thread.
---@type { device: integer, driver: integer }?
M.fitted = nil

local function needs_12()
  return M.fitted ~= nil and (M.fitted.device < OLDEST_FOR_13 or M.fitted.driver < OLDEST_DRIVER_FOR_13)
end

---Says what the code must run on, once the driver has told. The choice is made again if that could change it.
---@param machine { device: integer, driver: integer }? the lowest compute capability, and a version such as 12040
function M.fit(machine)
  local needed = needs_12()
  M.fitted = machine
  if needs_12() ~= needed then located, compiler = nil, nil end
end

---Opens nothing.
---@return kiln.cuda.Toolkit?
---@return string? reason the places searched, and how to get NVRTC
function M.locate()
  local reason
  if not located then located, reason = search(needs_12()) end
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

---@param will_debug boolean? a hint that a compile with -G comes next
---@return any compiler a kiln.core.nvrtc compiler
---@return string? reason
function M.open(will_debug)
  local toolkit, reason = M.locate()
  if toolkit and not compiler then
    compiler, reason = require("kiln.core.nvrtc").open(toolkit.library, toolkit.builtins, will_debug)
  end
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
