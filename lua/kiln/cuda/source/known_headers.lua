-- The headers of the host and of frameworks that Kiln knows. Device code needs nothing from them, or gets it from a
-- stand-in, so they count as empty. No other header does: it might define a macro that changes which code is compiled.
local list = require "kiln.util.list"

local M = {}

local NAMES = list.set [[
  complex.h ctype.h errno.h fenv.h iso646.h locale.h setjmp.h signal.h stdalign.h stdarg.h stdatomic.h stdnoreturn.h
  tgmath.h threads.h uchar.h wchar.h wctype.h ccomplex cctype cerrno cfenv ciso646 clocale csetjmp csignal cstdalign
  cstdarg cstdbool ctgmath ctime cuchar cwchar cwctype

  any atomic barrier bit bitset charconv chrono codecvt compare concepts condition_variable coroutine deque exception
  execution expected filesystem format forward_list fstream future iomanip ios iosfwd iostream istream iterator latch
  list locale map mdspan memory memory_resource mutex new numbers numeric optional ostream print queue random ranges
  ratio regex scoped_allocator semaphore set shared_mutex source_location span sstream stack stdexcept stop_token
  streambuf string string_view strstream syncstream system_error thread typeindex typeinfo unordered_map unordered_set
  valarray variant vector version

  aio.h alloca.h byteswap.h cpuid.h cxxabi.h dirent.h dlfcn.h elf.h err.h error.h execinfo.h fcntl.h features.h
  fnmatch.h getopt.h glob.h grp.h iconv.h ifaddrs.h libgen.h link.h malloc.h memory.h mqueue.h netdb.h numa.h poll.h
  pthread.h pwd.h regex.h sched.h semaphore.h spawn.h strings.h syscall.h sysexits.h syslog.h termios.h unistd.h utime.h
  windows.h Windows.h conio.h direct.h io.h process.h tchar.h
  intrin.h immintrin.h x86intrin.h mmintrin.h xmmintrin.h emmintrin.h pmmintrin.h tmmintrin.h smmintrin.h nmmintrin.h

  omp.h mpi.h cblas.h lapacke.h mkl.h fftw3.h hdf5.h png.h jpeglib.h zlib.h FreeImage.h SDL.h Python.h mex.h
  lua.h lauxlib.h lualib.h luaT.h

  cublasXt.h cublas_api.h cudnn.h cudnn_frontend.h cufft.h cufftXt.h cufftw.h cufile.h cupti.h curand.h cusolverDn.h
  cusolverMg.h cusolverRf.h cusolverSp.h cusolver_common.h cusparse.h cusparse_v2.h cusparseLt.h cutensor.h nccl.h npp.h
  nppi.h npps.h nvjpeg.h nvml.h nvrtc.h nvJitLink.h nvToolsExt.h nvToolsExtCuda.h nvToolsExtCudaRt.h nvscibuf.h
  nvscisync.h cudla.h cudaEGL.h cudaGL.h cudaProfiler.h cudaTypedefs.h cuda_profiler_api.h cuda_gl_interop.h
  cuda_egl_interop.h cuda_occupancy.h NvInfer.h NvInferPlugin.h NvInferRuntime.h

  helper_cuda.h helper_cuda_drvapi.h helper_functions.h helper_gl.h helper_image.h helper_string.h helper_timer.h
]]

local FOLDERS = list.set [[sys arpa net netinet linux X11 GL GLES2 GLES3 EGL GLFW SDL2 vulkan nvtx3 opencv2 glog gflags
  gtest numpy boost nlohmann]]

-- Projects often give these names to headers and folders of their own. So in quotes they are the user's, except for
-- the few that code in the wild does include that way.
local COMMON_NAMES = list.set "direct.h err.h error.h features.h io.h link.h process.h"
local COMMON_FOLDERS = list.set "linux net sys"
local OFTEN_QUOTED = list.set "sys/mman.h sys/resource.h sys/stat.h sys/time.h sys/times.h"

-- Frameworks, by their folder. Each is left out even where it is installed, which one of these headers shows.
local FRAMEWORKS = {
  ATen = { "ATen/ATen.h" }, c10 = { "c10/macros/Macros.h" }, torch = { "torch/extension.h", "torch/torch.h" },
  TH = { "TH/TH.h" }, THC = { "THC/THC.h", "THC/THCAtomics.cuh" }, pybind11 = { "pybind11/pybind11.h" },
  nanobind = { "nanobind/nanobind.h" }, paddle = { "paddle/extension.h" },
  tensorflow = { "tensorflow/core/framework/op_kernel.h" },
}
local TORCH_FOLDERS = list.set "ATen c10 torch THC"
-- The first PyTorch's, which were included without their folder.
local BARE_TORCH = list.set [[THC.h THCGeneral.h THCTensor.h THCAtomics.cuh THCApply.cuh THCDeviceUtils.cuh
  THCDeviceTensor.cuh THCDeviceTensorUtils.cuh THCNumerics.cuh]]

local function folder_of(name)
  return name:match("^([^/]+)/")
end

---@param name string as written in the #include
---@return boolean
function M.is_torch(name)
  return TORCH_FOLDERS[folder_of(name)] or BARE_TORCH[name] or false
end

---@param name string
---@param is_quoted boolean it is included as "name", and not as <name>
---@return boolean
function M.is_known(name, is_quoted)
  local folder = folder_of(name)
  if is_quoted and (COMMON_NAMES[name] or COMMON_FOLDERS[folder]) then return OFTEN_QUOTED[name] or false end
  return NAMES[name] or FOLDERS[folder] or FRAMEWORKS[folder] ~= nil or BARE_TORCH[name] or false
end

---Whether a header that was found is part of an installed framework, rather than the user's own with a like name.
---@param name string
---@param found string its path
---@param exists fun(path: string): boolean
---@return boolean
function M.is_installed_framework(name, found, exists)
  if name == "Python.h" or BARE_TORCH[name] then return true end
  for _, landmark in ipairs(FRAMEWORKS[folder_of(name)] or {}) do
    if exists(found:sub(1, -#name - 1) .. landmark) then return true end
  end
  return false
end

return M
