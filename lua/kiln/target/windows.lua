-- The facts about 64-bit Windows, as MinGW-w64 presents it. Paths are written with "/", as in "C:/Users".
---@type kiln.Processor
local processor = require "kiln.target.processor"

local M = {}

---@return string name such as "AMD64 Family 25 Model 1 Stepping 1, AuthenticAMD", or "" if it is unknown
function M.processor_model()
  return (os.getenv("PROCESSOR_IDENTIFIER") or ""):match("[ -~]*")
end

-- C's types and macros.

M.LONG_SIZE, M.LONG_DOUBLE_SIZE, M.WCHAR_SIZE = 4, 16, 2
M.WCHAR_IS_SIGNED = false
---The attributes that give a function another calling convention.
M.FOREIGN_CONVENTIONS = "sysv_abi __sysv_abi__"
---The macros by which a compiler names the target, each defined as 1.
M.MACROS = "_WIN32 _WIN64 " .. processor.PROCESSOR_MACROS
---TinyCC's options that give it the macros of gcc's own dialect, and that take them away for a strict one.
M.GNU_MACRO_FLAGS, M.STRICT_MACRO_FLAGS = "-DWIN32 -DWIN64 -DWINNT", "-UWIN32 -UWIN64 -UWINNT"

-- Files and folders.

M.SHARED_SUFFIX, M.ARCHIVE_SUFFIX, M.OBJECT_SUFFIX = ".dll", ".a", ".o"
M.NULL_FILE = "NUL"
---The variables that may name a folder for temporary files, and the folders to try after those.
M.TEMPORARY_VARIABLES, M.TEMPORARY_DIRS = { "TMP", "TEMP", "LOCALAPPDATA" }, { "C:/Windows/Temp" }
---What a program's file has after the name that it is called by.
M.PROGRAM_SUFFIX = ".exe"
---The names of the system compiler, best first.
M.COMPILERS = { "gcc", "clang", "cc" }
---Matches a character whose meaning a backslash takes away, on a command line. Any other follows a folder's name.
M.ESCAPABLE = '"'
---Whether ".." after a link leads to the folder above the link's target.
M.DOTS_FOLLOW_LINKS = false
---Matches one folder in a variable such as PATH.
M.PATH_ENTRY = "[^;]+"
M.HOME_VARIABLE, M.LIBRARY_PATH_VARIABLE = "USERPROFILE", "PATH"
---Where a user's caches and other state go: the variable that names the folder, and else its place in the home folder.
M.CACHE_VARIABLE, M.CACHE_IN_HOME = "LOCALAPPDATA", "/AppData/Local"
M.STATE_VARIABLE, M.STATE_IN_HOME = "LOCALAPPDATA", "/AppData/Local"

---MinGW keeps its headers and libraries in a folder of this name.
M.MULTIARCH = processor.MACHINE .. "-w64-mingw32"
---Where software is installed: by the system, by its administrator, and by a user in the home folder.
M.SYSTEM_PREFIX, M.LOCAL_PREFIX, M.PREFIX_IN_HOME = "C:/Windows", "C:/Program Files", "/AppData/Local/Programs"
M.INSTALL_PREFIXES = { "C:/Windows", "C:/Program Files", "C:/msys64" } -- as opposed to where projects lie
M.INCLUDE_DIRS = {}
M.LIBRARY_DIRS = { (os.getenv("SystemRoot") or "C:/Windows"):gsub("\\", "/") .. "/System32" }
M.CUDA_DRIVER, M.SIMULATOR = "nvcuda.dll", "libkiln-sim.dll"
---NVRTC's file for a major version, and that of its built-ins for a major and a minor one.
M.NVRTC, M.NVRTC_BUILTINS = "nvrtc64_%d0_0.dll", "nvrtc-builtins64_%d%d.dll"
---Whether the caret in its messages is placed by characters, and not by bytes.
M.NVRTC_COUNTS_CHARACTERS = true
---Where toolkits are installed; and a folder with several, of which this matches the names.
M.CUDA_DIRS, M.CUDA_VERSIONS_DIR, M.CUDA_VERSION_NAME = {}, "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA", "^v%d"
---The folder of a CUDA toolkit that holds this target's `include` and `lib`.
M.CUDA_TARGET_DIR = ""
---Where NVRTC lies in a toolkit, a prefix or NVIDIA's wheels; and what such a folder may have after `lib` or `bin`.
M.NVRTC_DIRS = { "/bin/x64", "/bin", "/Library/bin/x64", "/Library/bin", "", "/cu13/bin/x86_64", "/cuda_nvrtc/bin" }
M.NVRTC_SUBFOLDERS = { "x64", "x86_64" }
---Python's command. In a prefix, this folder has those that hold its `site-packages`, and this matches their names.
M.PYTHON, M.PYTHON_DIR, M.PYTHON_DIR_NAME = "python", "", "^[Ll]ib$"

---The start of an absolute path that no ".." leads out of, up to the "/" after it.
---@param path string
---@return string? root such as "C:" or "//server/share", or "" for the working folder's; nil for a relative path
function M.root_of(path)
  return path:match("^(%a:)[/\\]") or path:match("^[/\\][/\\][^/\\<]+[/\\]+[^/\\]+")
    or path:find("^[/\\]") and "" or nil
end

---A path in the one spelling that Kiln uses. "D:name" is taken from the drive's top.
---@param path string
---@return string
function M.plain_path(path)
  path = path:gsub("\\", "/"):gsub("^//%?/UNC/", "//"):gsub("^//%?/(%a:)", "%1")
  return (path:gsub("^(%a:)/?", function(drive) return drive:upper() .. "/" end))
end

---Turns an absolute path into one that can follow a folder's. No file's name may hold ":", nor the brackets of the
---names that Kiln makes up.
---@param path string
---@return string
function M.nested_path(path)
  local drive, rest = path:match("^(%a):(.*)$")
  if drive then
    path = "/" .. drive .. rest
  elseif path:find("^//[^<]") then
    path = "/UNC" .. path:sub(2)
  else
    path = "/top" .. path
  end
  return (path:gsub("<([^/]-)>", "{~%1~}"))
end

---Undoes `nested_path`, even if other text follows the path.
---@param path string
---@return string
function M.unnested_path(path)
  local first, rest = path:match("^[/\\]+(%a+)(.*)$")
  if not first then return path end
  local start = ({ top = "", UNC = "/" })[first] or first .. ":"
  return start .. rest:gsub("{~([^/]-)~}", "<%1>")
end

---Whether a file was installed with the system, so that nobody edits it.
---@param path string absolute
---@return boolean
function M.is_installed(path)
  path = path:lower()
  return (path:find("^%a:/windows/") or path:find("^%a:/program files[^/]*/") or path:find("^%a:/msys64/%a+64/")
    or path:find("/" .. M.MULTIARCH .. "/", 1, true)) ~= nil
end

---What a terminal is taken for when TERM is not set. The console understands its colours.
M.USUAL_TERMINAL = "xterm"

---One download has the compilers, their headers and binutils.
---@return string advice
function M.how_to_install()
  return "install MinGW-w64, such as MSYS2's, and put its bin folder on PATH"
end

-- The C library.

M.C_HEADER_DIR = "/<kiln>/tcc/include"
M.HOW_TO_GET_C_HEADERS = "install MinGW-w64"
---The folders in which the system's headers keep their parts.
M.HEADER_PART_DIRS = "sec_api psdk_inc sdks"
---By a header of the system compiler's, the one of TinyCC's that has its declarations under another name.
M.HEADER_STAND_INS = { ["/corecrt.h"] = "/stddef.h" }
---The libraries that every process that runs Kiln has already.
M.ALWAYS_LINKED = "c m pthread winpthread dl rt msvcrt kernel32"
M.C_LIBRARY = "msvcrt.dll"

---Declares what running a program's `main` takes. The two C libraries each have their own way to the environment,
---and `_Exit` would still run the destructors in DLLs.
M.C_ESSENTIALS = [[
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
extern char **_environ __attribute__((weak));
char ***__p__environ(void) __attribute__((weak));
int TerminateProcess(void *process, unsigned status);
#define _Exit(status) TerminateProcess((void *)-1, status)
#define environ (__p__environ ? *__p__environ() : _environ)
]]

---These give the process a function or a buffer that it may use at any later time, even at exit. C++ destructors, and
---`atexit` in a library, need no such care: the C library runs them when their code is unloaded.
M.LASTING_CALLS = {
  atexit = true, _onexit = true, at_quick_exit = true, pthread_key_create = true, __cxa_thread_atexit = true,
  FlsAlloc = true, signal = true, SetConsoleCtrlHandler = true, AddVectoredExceptionHandler = true,
  SetUnhandledExceptionFilter = true, pthread_create = true, CreateThread = true, _beginthread = true,
  _beginthreadex = true, QueueUserWorkItem = true, CreateThreadpoolWork = true, CreateTimerQueueTimer = true,
  setbuf = true, setvbuf = true, kiln_reference_adopt = true,
  _ZSt13set_terminatePFvvE = true, _ZSt15set_new_handlerPFvvE = true, -- std::set_terminate, std::set_new_handler
  _ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE = true, -- std::thread
}

---After one of these, a function may start where Lua cannot run: in the handler of a signal or an exception.
M.HANDLER_CALLS = { signal = true, AddVectoredExceptionHandler = true, SetUnhandledExceptionFilter = true }

---These run a function on another thread: the system's, the C library's, std::thread's, and gcc's and clang's OpenMP.
M.THREAD_CALLS = {
  CreateThread = true, QueueUserWorkItem = true, CreateThreadpoolWork = true, _beginthread = true,
  _beginthreadex = true, pthread_create = true, __kmpc_fork_call = true,
  GOMP_parallel = true, GOMP_parallel_sections = true,
  GOMP_parallel_loop_nonmonotonic_dynamic = true, GOMP_parallel_loop_nonmonotonic_guided = true,
  _ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE = true,
}

---Whether a header is one of those in which the C library lays out its structs.
---@param path string absolute
---@return boolean
function M.is_c_library_header(path)
  return path:find("/" .. M.MULTIARCH .. "/include/", 1, true) ~= nil
end

-- Libraries and linking.

---The module of object/ that reads objects and libraries, and its numbers for the processor's relocations.
M.OBJECT_FORMAT, M.RELOCATIONS = "pe", { [1] = "address", [4] = "distance" }
---Whether a loaded library still runs from a copy elsewhere.
M.LIBRARIES_CAN_MOVE = false
---That format's number for the processor.
M.OBJECT_MACHINE = 0x8664

---The versions of the compiler's own libraries, whose plain names are only in the compiler's private folder.
M.RUNTIME_VERSIONS = { ["stdc++"] = 6, gomp = 1 }
---The libraries that the compiler links into each DLL that asks for them.
M.STATIC_RUNTIMES = "stdc++ c++ gomp atomic quadmath ssp"
---The files that a library's name may mean before any other, in the linker's order. The compiler may have them too.
M.LIBRARY_FILES = { "lib%s.dll.a", "%s.dll.a", "lib%s.a", "%s.lib", "lib%s.lib", "lib%s.dll" }

---Without the macro, printf misreads a long double. gcc cannot align the stack for AVX here, yet its code assumes that
---it has; a new enough assembler can make that code safe.
---@param about string what the compiler prints for -v
---@return string[] flags that keep clear of a compiler's faults
function M.workarounds(about)
  local flags, version = processor.workarounds(about), tonumber(about:match("\ngcc version (%d+)"))
  flags[#flags + 1] = "-D__USE_MINGW_ANSI_STDIO=1"
  flags[#flags + 1] = version and (version >= 12 and "-Wa,-muse-unaligned-vector-move" or "-mno-avx")
  return flags
end

---The processors that an export can be for. One's name goes into those of its compiler and its folders of libraries.
M.MACHINES = { "x86_64" }
M.CROSS_COMPILER, M.CROSS_LIBRARY_DIRS = "%s-w64-mingw32-gcc", {}

M.PIC_FLAG = "-fPIC"
---Makes a DLL that offers all of its names, and needs none of the compiler's own DLLs. The same objects give the same
---bytes.
M.SHARED_FLAGS = {
  "-shared", "-static", "-pthread", "-Wl,--export-all-symbols,--disable-auto-image-base,--no-insert-timestamp",
}
---With those, keeps in all but the names that have the attribute, or that a renamed object makes public.
M.PUBLIC_ONLY_FLAGS, M.PUBLIC_ATTRIBUTE = { "-Wl,--exclude-all-symbols" }, "dllexport"
---A linker that is used for C++ if it is installed, and the flag that chooses it.
M.QUICK_LINKER, M.QUICK_LINKER_FLAG = "ld.lld", "-fuse-ld=lld"
---Whether an object from C++ shows where each variable is, and what refers to it, so that a reload can keep it.
M.LISTS_CXX_VARIABLES = false
---For the linker, or nil: followed by a file, names the variables that may come from elsewhere, despite SHARED_FLAGS.
M.REPLACEABLE_FLAG = nil
---What lets loaded C++ use the host's classes.
M.HOW_TO_LEND = "move it into a DLL, and name that in `libraries`"
---Joins objects into one.
M.MERGE_FLAGS = { "-r", "-nostdlib" }
---Followed by a symbol, takes it out of an archive though nothing refers to it.
M.KEEP_SYMBOL_FLAG = "-Wl,-u,"
---Has the linker report symbols as the objects spell them.
M.PLAIN_NAMES_FLAG = "-Wl,--no-demangle"
---A DLL has no flag for this, so src/object/pe/load.c takes this version to mean it.
M.NEVER_UNLOAD_FLAG = "-Wl,--major-image-version,19276"
---A DLL cannot say where the ones that it needs are: whoever loads it does.
M.SEARCH_BESIDE_FLAG = nil
M.MATH_FLAG, M.CPLUSPLUS_FLAG = "-lm", "-lstdc++"
---Has the functions that MinGW's C library gets wrong.
M.MATHS_SOURCE = "/<kiln>/arch/" .. processor.MACHINE .. "/windows/mingw_maths.c"

---@return string[] flags that make a library look in a folder for those that it needs
function M.search_flags()
  return {}
end

---@param name string such as "gomp"
---@param version (integer|string)? such as 1, or "*" for a glob
---@return string file such as "gomp.dll", or "libgomp-1.dll"
function M.shared_name(name, version)
  return version and "lib" .. name .. "-" .. version .. ".dll" or name .. ".dll"
end

---@param name string such as "z"
---@return string file
function M.archive_name(name)
  return "lib" .. name .. ".a"
end

---@param path string
---@return string? version such as "1", or "" if it has none; nil unless it is named as a shared library
function M.shared_version(path)
  -- A DLL may have any name, so a script that was written on Linux can keep its own.
  local stem = path:lower():match("^(.*)%.dll$") or path:lower():match("^(.*)%.so$")
  return stem and (stem:match("%-(%d+)$") or "")
end

---Whether a file is named as an object, or as an archive of them.
---@param path string
---@return boolean
function M.is_linkable(path)
  path = path:lower()
  return (path:find("%.[ao]$") or path:find("%.obj$") or path:find("%.lib$")) ~= nil
end

return M
