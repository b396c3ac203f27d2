-- The facts about Linux with glibc.
---@type kiln.Processor
local processor = require "kiln.target.processor"

---@class kiln.System
local M = {}

---@return string name such as "AMD EPYC 7B13", or "" if it is unknown
function M.processor_model()
  local listing <close> = io.open("/proc/cpuinfo")
  local text = listing and listing:read(4096) or ""
  local maker, part = text:match("CPU implementer%s*: (%w+).-CPU part%s*: (%w+)") -- Arm's have only numbers
  return maker and maker .. " " .. part or text:match("model name%s*: ([ -~]*)") or ""
end

-- C's types and macros.

M.LONG_SIZE, M.LONG_DOUBLE_SIZE, M.WCHAR_SIZE = 8, 16, 4
M.WCHAR_IS_SIGNED = processor.CHAR_IS_SIGNED
---The attributes that give a function another calling convention.
M.FOREIGN_CONVENTIONS = "ms_abi __ms_abi__"
---The macros by which a compiler names the target, each defined as 1.
M.MACROS = "__linux__ __linux __gnu_linux__ __unix__ __unix " .. processor.PROCESSOR_MACROS
---TinyCC's options that give it the macros of gcc's own dialect, and that take them away for a strict one.
M.GNU_MACRO_FLAGS, M.STRICT_MACRO_FLAGS = "-Dlinux", "-Ulinux -Uunix"

-- Files and folders.

M.SHARED_SUFFIX, M.ARCHIVE_SUFFIX, M.OBJECT_SUFFIX = ".so", ".a", ".o"
M.NULL_FILE = "/dev/null"
---The variables that may name a folder for temporary files, and the folders to try after those.
M.TEMPORARY_VARIABLES, M.TEMPORARY_DIRS = { "TMPDIR" }, { "/tmp", "/dev/shm" }
---What a program's file has after the name that it is called by.
M.PROGRAM_SUFFIX = ""
---The names of the system compiler, best first.
M.COMPILERS = { "cc" }
---Matches a character whose meaning a backslash takes away, on a command line.
M.ESCAPABLE = "."
---Whether ".." after a link leads to the folder above the link's target.
M.DOTS_FOLLOW_LINKS = true
---Matches one folder in a variable such as PATH.
M.PATH_ENTRY = "[^:]+"
M.HOME_VARIABLE, M.LIBRARY_PATH_VARIABLE = "HOME", "LD_LIBRARY_PATH"
---Where a user's caches and other state go: the variable that names the folder, and else its place in the home folder.
M.CACHE_VARIABLE, M.CACHE_IN_HOME = "XDG_CACHE_HOME", "/.cache"
M.STATE_VARIABLE, M.STATE_IN_HOME = "XDG_STATE_HOME", "/.local/state"

---Debian keeps each processor's headers and libraries in a folder of this name.
M.MULTIARCH = processor.MACHINE .. "-linux-gnu"
---Where software is installed: by the system, by its administrator, and by a user in the home folder.
M.SYSTEM_PREFIX, M.LOCAL_PREFIX, M.PREFIX_IN_HOME = "/usr", "/usr/local", "/.local"
M.INSTALL_PREFIXES = { "/usr", "/opt" } -- as opposed to where projects lie
M.INCLUDE_DIRS = { "/usr/local/include", "/usr/include/" .. M.MULTIARCH, "/usr/include" }
M.LIBRARY_DIRS = { "/usr/local/lib", "/usr/lib/" .. M.MULTIARCH, "/usr/lib64", "/usr/lib" }
M.CUDA_DRIVER, M.SIMULATOR = "libcuda.so.1", "libkiln-sim.so"
---NVRTC's file for a major version, and that of its built-ins for a major and a minor one.
M.NVRTC, M.NVRTC_BUILTINS = "libnvrtc.so.%d", "libnvrtc-builtins.so.%d.%d"
---Whether the caret in its messages is placed by characters, and not by bytes.
M.NVRTC_COUNTS_CHARACTERS = false
---Where toolkits are installed; and a folder with several, of which this matches the names.
M.CUDA_DIRS, M.CUDA_VERSIONS_DIR, M.CUDA_VERSION_NAME = { "/usr/local/cuda", "/opt/cuda" }, "/usr/local", "^cuda%-%d"
---The folder of a CUDA toolkit that holds this target's `include` and `lib`.
M.CUDA_TARGET_DIR = "/targets/" .. processor.CUDA_MACHINE .. "-linux"
---Where NVRTC lies in a toolkit, a prefix or NVIDIA's wheels; and what such a folder may have after `lib` or `bin`.
M.NVRTC_DIRS = { "/lib64", "/lib", M.CUDA_TARGET_DIR .. "/lib", "/lib/" .. M.MULTIARCH, "", "/cu13/lib",
  "/cuda_nvrtc/lib" }
M.NVRTC_SUBFOLDERS = { M.MULTIARCH }
---Python's command. In a prefix, this folder has those that hold its `site-packages`, and this matches their names.
M.PYTHON, M.PYTHON_DIR, M.PYTHON_DIR_NAME = "python3", "/lib", "^python3"

---The start of an absolute path that no ".." leads out of, up to the "/" after it.
---@param path string
---@return string? root nil for a relative path
function M.root_of(path)
  return path:byte() == 47 and "" or nil
end

local function as_it_is(path) return path end
---Each turns a path into another: into the one spelling that Kiln uses; an absolute one into one that can follow a
---folder's; and that back again.
M.plain_path, M.nested_path, M.unnested_path = as_it_is, as_it_is, as_it_is

---Whether a file was installed with the system, so that nobody edits it.
---@param path string absolute
---@return boolean
function M.is_installed(path)
  return path:find("^/usr/") ~= nil
end

---What a terminal is taken for when TERM is not set.
M.USUAL_TERMINAL = "dumb"

---@param package string as Debian names it
---@return string advice
function M.how_to_install(package)
  return "apt install " .. package
end

-- The C library.

M.C_HEADER_DIR = "/usr/include"
M.HOW_TO_GET_C_HEADERS = "on Debian or Ubuntu, install libc6-dev"
---The folders in which the system's headers keep their parts.
M.HEADER_PART_DIRS = "bits linux asm asm-generic"
---By a header of the system compiler's, the one of TinyCC's that has its declarations under another name.
M.HEADER_STAND_INS = {}
---The libraries that every process that runs Kiln has already.
M.ALWAYS_LINKED = "c m pthread dl rt"
M.C_LIBRARY, M.MATH_LIBRARY = "libc.so.6", "libm.so.6"

---Declares what running a program's `main` takes. It includes no header, so that it takes no time to compile.
M.C_ESSENTIALS = [[
extern char **environ;
extern void *stderr;
int fprintf(void *, const char *, ...), fflush(void *), atexit(void (*)(void));
void exit(int), _Exit(int), *calloc(__SIZE_TYPE__, __SIZE_TYPE__);
char *strdup(const char *);
]]

---These give the process a function or a buffer that it may use at any later time, even at exit. C++ destructors, and
---`atexit` in a library, need no such care: the C library runs them when their code is unloaded.
M.LASTING_CALLS = {
  atexit = true, on_exit = true, at_quick_exit = true, __cxa_at_quick_exit = true, pthread_atfork = true,
  __register_atfork = true, pthread_key_create = true, tss_create = true, __cxa_thread_atexit = true,
  signal = true, __sysv_signal = true, sysv_signal = true, sigset = true, sigaction = true, sigaltstack = true,
  pthread_create = true, thrd_create = true, timer_create = true, fopencookie = true, setbuf = true, setvbuf = true,
  setbuffer = true, putenv = true, openlog = true, initstate = true, kiln_reference_adopt = true,
  _ZSt13set_terminatePFvvE = true, _ZSt15set_new_handlerPFvvE = true, -- std::set_terminate, std::set_new_handler
  _ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE = true, -- std::thread
}

---After one of these, a function may start where Lua cannot run: in a signal's handler, inside the C library's locks,
---or on a small stack.
M.HANDLER_CALLS = {
  signal = true, __sysv_signal = true, sysv_signal = true, sigset = true, sigaction = true, pthread_atfork = true,
  __register_atfork = true, fopencookie = true, makecontext = true,
}

---These run a function on another thread: the C library's, std::thread's, and gcc's and clang's OpenMP.
M.THREAD_CALLS = {
  pthread_create = true, thrd_create = true, __kmpc_fork_call = true,
  GOMP_parallel = true, GOMP_parallel_sections = true,
  GOMP_parallel_loop_nonmonotonic_dynamic = true, GOMP_parallel_loop_nonmonotonic_guided = true,
  _ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE = true,
}

---Whether a header is one of those in which the C library lays out its structs.
---@param path string absolute
---@return boolean
function M.is_c_library_header(path)
  return (path:find("^/usr/include/.*bits/") or path:find("^/usr/include/.*sys/")) ~= nil
    or path == "/usr/include/pthread.h"
end

-- Libraries and linking.

---The module of object/ that reads objects and libraries.
M.OBJECT_FORMAT = "elf"
---Whether a loaded library still runs from a copy elsewhere.
M.LIBRARIES_CAN_MOVE = true
---That format's number for the processor.
M.OBJECT_MACHINE = processor.ELF_MACHINE

---The versions of the compiler's own libraries, whose plain names are only in the compiler's private folder.
M.RUNTIME_VERSIONS = { ["stdc++"] = 6, gomp = 1 }
---The libraries that the compiler links into each shared library that asks for them.
M.STATIC_RUNTIMES = ""
---The files that a library's name may mean before any other, in the linker's order. The compiler may have them too.
M.LIBRARY_FILES = {}

---The processors that an export can be for. One's name goes into those of its compiler and its folders of libraries.
M.MACHINES = { "x86_64", "aarch64" }
M.CROSS_COMPILER, M.CROSS_LIBRARY_DIRS = "%s-linux-gnu-gcc", { "/usr/%s-linux-gnu/lib", "/usr/lib/%s-linux-gnu" }

M.PIC_FLAG = "-fPIC"
---Makes a shared library whose code uses its own symbols, whatever else the process has by those names.
M.SHARED_FLAGS = { "-shared", "-Wl,-Bsymbolic" }
---With those, keeps in all but the names that have the attribute, or that a renamed object makes public.
M.PUBLIC_ONLY_FLAGS, M.PUBLIC_ATTRIBUTE = {}, 'visibility("default")'
---A linker that is used for C++ if it is installed, and the flag that chooses it.
M.QUICK_LINKER, M.QUICK_LINKER_FLAG = "ld.gold", "-fuse-ld=gold"
---Whether an object from C++ shows where each variable is, and what refers to it, so that a reload can keep it.
M.LISTS_CXX_VARIABLES = true
---For the linker, or nil: followed by a file, names the variables that may come from elsewhere, despite SHARED_FLAGS.
M.REPLACEABLE_FLAG = "--dynamic-list="
---What lets loaded C++ use the host's classes.
M.HOW_TO_LEND = "link that with -rdynamic, or CMake's ENABLE_EXPORTS"
---Joins objects into one.
M.MERGE_FLAGS = { "-r", "-nostdlib" }
---Followed by a symbol, takes it out of an archive though nothing refers to it.
M.KEEP_SYMBOL_FLAG = "-Wl,-u,"
M.NEVER_UNLOAD_FLAG = "-Wl,-z,nodelete"
---Makes a library look for those that it needs in its own folder.
M.SEARCH_BESIDE_FLAG = "-Wl,-rpath,$ORIGIN"
M.MATH_FLAG, M.CPLUSPLUS_FLAG = "-lm", "-lstdc++"

---@param folder string
---@return string[] flags that make a library look there for those that it needs
function M.search_flags(folder)
  return { "-Xlinker", "-rpath", "-Xlinker", folder } -- -Wl would split the folder at its commas
end

---@param name string such as "z"
---@param version (integer|string)? such as 1, or "*" for a glob
---@return string file such as "libz.so.1"
function M.shared_name(name, version)
  return "lib" .. name .. ".so" .. (version and "." .. version or "")
end

---@param name string such as "z"
---@return string file
function M.archive_name(name)
  return "lib" .. name .. ".a"
end

---@param path string
---@return string? version such as "1.2", or "" if it has none; nil unless it is named as a shared library
function M.shared_version(path)
  return path:match("%.so%.?([%d.]*)$")
end

---Whether a file is named as an object, or as an archive of them.
---@param path string
---@return boolean
function M.is_linkable(path)
  return path:find("%.[ao]$") ~= nil
end

return M
