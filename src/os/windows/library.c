/* DLLs. Windows loads code only from a file, so a private copy is a temporary file, which this process holds
 * open until the code is gone. Windows refuses to delete one whose code is still mapped when the process
 * ends, so each process first deletes those that nobody holds. */
#include "os/library.h"

#include <fenv.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "os/lock.h"
#include "os/windows/c_library.h"
#include "os/windows/system.h"

#include <psapi.h> /* after windows.h */

#define COPY_PREFIX L"kiln-library-"

enum { LONGEST_COPY_PATH = MAX_PATH + 64, LARGEST_SCOPE = 256 };

/* A library may change the floating-point environment as it starts, and a failure may show a dialog. */
static HMODULE load(const wchar_t *name, DWORD flags) {
  fenv_t environment;
  DWORD mode;
  fegetenv(&environment);
  SetThreadErrorMode(SEM_FAILCRITICALERRORS | SEM_NOOPENFILEERRORBOX, &mode);
  HMODULE library = LoadLibraryExW(name, NULL, flags);
  DWORD code = GetLastError();
  SetThreadErrorMode(mode, NULL);
  fesetenv(&environment);
  SetLastError(code);
  return library;
}

/* The system's usual search has the current folder, where anybody's DLL may lie. This one does not. */
static HMODULE load_by_name(const wchar_t *name) {
  HMODULE library = load(name, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  if (library || GetLastError() != ERROR_MOD_NOT_FOUND) return library;
  wchar_t found[FILE_PATH_SIZE];
  DWORD size = GetEnvironmentVariableW(L"PATH", NULL, 0), length = 0;
  wchar_t *folders = calloc(size + 1, sizeof *folders);
  if (folders && GetEnvironmentVariableW(L"PATH", folders, size) && *folders)
    length = SearchPathW(folders, name, L".dll", FILE_PATH_SIZE, found, NULL);
  free(folders);
  SetLastError(ERROR_MOD_NOT_FOUND);
  return length && length < FILE_PATH_SIZE ? load(found, LOAD_WITH_ALTERED_SEARCH_PATH) : NULL;
}

static bool is_path(const char *name) {
  return strpbrk(name, "/\\:");
}

/* Windows' own words for these say "module", and do not tell a library from those that it needs. */
static void explain(const char *name, DWORD code, error_info *error) {
  file_status status;
  if (code == ERROR_MOD_NOT_FOUND && is_path(name) && file_stat(name, &status)) {
    error_set(error, "%s: a DLL that it needs is neither beside it nor on the PATH", name);
  } else if (code == ERROR_PROC_NOT_FOUND) {
    error_set(error, "%s: a DLL that it needs lacks one of its functions", name);
  } else {
    SetLastError(code == ERROR_MOD_NOT_FOUND ? ERROR_FILE_NOT_FOUND : code);
    error_set_system(error, "%s: cannot open the library", name);
  }
}

void *library_open(const char *name, error_info *error) {
  wchar_t *wide = is_path(name) ? wide_path(name) : wide_text(name);
  HMODULE library = NULL;
  if (wide) library = is_path(name) ? load(wide, LOAD_WITH_ALTERED_SEARCH_PATH) : load_by_name(wide);
  free_quietly(wide);
  if (!library) explain(name, GetLastError(), error);
  return library;
}

typedef struct private_copy {
  struct private_copy *next;
  HMODULE library; /* null once it has been closed */
  HANDLE file;
  wchar_t path[LONGEST_COPY_PATH];
} private_copy;

static mutex copies_lock;
static private_copy *copies;

/* `name` follows the temporary folder in `path`. */
static void delete_leftovers(wchar_t *path, wchar_t *name) {
  WIN32_FIND_DATAW found;
  wcscpy(name, COPY_PREFIX L"*.dll");
  HANDLE search = FindFirstFileW(path, &found);
  if (search == INVALID_HANDLE_VALUE) return;
  do {
    if (wcslen(found.cFileName) < (size_t)(path + LONGEST_COPY_PATH - name)) {
      wcscpy(name, found.cFileName);
      DeleteFileW(path);
    }
  } while (FindNextFileW(search, &found));
  FindClose(search);
}

/* The loader refuses a file that is open for writing, so this handle only guards it from being deleted. A
 * debugger could not read one that is to be deleted on closing. */
static bool create_file(private_copy *copy) {
  static atomic_uint serial;
  DWORD length = GetTempPathW(MAX_PATH + 1, copy->path);
  if (!length || length > MAX_PATH) return false;
  DWORD flags = FILE_ATTRIBUTE_TEMPORARY | (IsDebuggerPresent() ? 0 : FILE_FLAG_DELETE_ON_CLOSE);
  do {
    unsigned number = serial++;
    if (number == 0) delete_leftovers(copy->path, copy->path + length);
    swprintf(copy->path + length, LONGEST_COPY_PATH - length, COPY_PREFIX L"%lu-%u.dll",
             GetCurrentProcessId(), number);
    copy->file = CreateFileW(copy->path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL, CREATE_NEW,
                             flags, NULL);
  } while (copy->file == INVALID_HANDLE_VALUE && GetLastError() == ERROR_FILE_EXISTS);
  return copy->file != INVALID_HANDLE_VALUE;
}

static bool write_file(const private_copy *copy, const char *bytes, size_t size) {
  int file = descriptor_of(CreateFileW(copy->path, GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL,
                                       OPEN_EXISTING, 0, NULL));
  bool ok = file != -1 && write_all(handle_of(file), bytes, size);
  close_descriptor(&file);
  return ok;
}

static void free_copy(private_copy *copy) {
  if (copy->file != INVALID_HANDLE_VALUE) {
    CloseHandle(copy->file);
    DeleteFileW(copy->path);
  }
  free(copy);
}

void *library_open_bytes(const void *image, size_t size, error_info *error) {
  private_copy *copy = malloc(sizeof *copy);
  if (!copy) {
    error_no_memory(error);
    return NULL;
  }
  *copy = (private_copy){.file = INVALID_HANDLE_VALUE};
  bool is_written = create_file(copy) && write_file(copy, image, size);
  HMODULE library = copy->library = is_written ? load(copy->path, 0) : NULL;
  if (!library) {
    error_set_system(error, is_written ? "cannot load the library"
                                       : "cannot write a library to the temporary folder");
    free_copy(copy);
    return NULL;
  }
  mutex_lock(&copies_lock);
  copy->next = copies;
  copies = copy;
  mutex_unlock(&copies_lock);
  return library;
}

static private_copy *take_copy(HMODULE library) {
  mutex_lock(&copies_lock);
  private_copy **link = &copies;
  while (*link && (*link)->library != library) link = &(*link)->next;
  private_copy *copy = *link;
  if (copy) *link = copy->next;
  mutex_unlock(&copies_lock);
  return copy;
}

static HMODULE module_at(const void *address, DWORD flags) {
  HMODULE module = NULL;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, address, &module);
  return module;
}

/* A process has about a thousand slots for thread-local values, and gcc's run-time code never gives back
 * those that it takes. So they are noted, and freed when the copy that took them has gone. */
static _Atomic(void *) slot_owners[TLS_MINIMUM_AVAILABLE + 1024];

enum { SLOT_COUNT = sizeof slot_owners / sizeof *slot_owners };

static DWORD WINAPI take_slot(void) {
  HMODULE owner = module_at(__builtin_return_address(0), GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
  DWORD slot = TlsAlloc();
  if (slot < SLOT_COUNT) slot_owners[slot] = owner;
  return slot;
}

static BOOL WINAPI free_slot(DWORD slot) {
  if (slot < SLOT_COUNT) slot_owners[slot] = NULL;
  return TlsFree(slot);
}

static void pass_slots(void *from, void *to, bool should_free) {
  for (DWORD slot = 0; slot < SLOT_COUNT; slot++) {
    if (slot_owners[slot] != from) continue;
    slot_owners[slot] = to;
    if (should_free) TlsFree(slot);
  }
}

void *library_import(void *library, const char *name) {
  if (strcmp(name, "TlsAlloc") == 0) return (void *)take_slot;
  return strcmp(name, "TlsFree") == 0 ? (void *)free_slot : library_symbol(library, name);
}

/* The file of a library that stays loaded is held until the process ends. */
void library_close(void *library) {
  if (!library) return;
  private_copy *copy = take_copy(library);
  if (copy) pass_slots(library, copy, false); /* another library may get its address at once */
  FreeLibrary(library);
  if (!copy) return;
  bool is_gone = !GetModuleHandleW(copy->path);
  pass_slots(copy, NULL, is_gone);
  if (is_gone)
    free_copy(copy);
  else
    free(copy);
}

static HMODULE own_module(void) {
  return module_at(&copies, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
}

/* Windows has no global scope. This one has the program, Kiln, and the DLLs that each was linked with. Kiln's
 * come first, since a program may have another C library. */
static HMODULE scope[LARGEST_SCOPE];
static size_t scope_count;

static void add_to_scope(HMODULE module) {
  for (size_t i = 0; i < scope_count; i++) {
    if (scope[i] == module) return;
  }
  if (module && scope_count < LARGEST_SCOPE) scope[scope_count++] = module;
}

static void add_imports_to_scope(HMODULE module) {
  const char *base = (const char *)module;
  const IMAGE_NT_HEADERS *header = (const void *)(base + ((const IMAGE_DOS_HEADER *)module)->e_lfanew);
  DWORD table = header->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  for (const IMAGE_IMPORT_DESCRIPTOR *entry = (const void *)(base + table); table && entry->Name; entry++)
    add_to_scope(GetModuleHandleA(base + entry->Name));
}

static BOOL CALLBACK make_scope(INIT_ONCE *once, void *argument, void **result) {
  (void)once, (void)argument, (void)result;
  add_to_scope(GetModuleHandleW(NULL));
  add_to_scope(own_module());
  add_imports_to_scope(own_module());
  add_imports_to_scope(GetModuleHandleW(NULL));
  return TRUE;
}

/* "#7" is the export with that number, as in a DLL's own forwarders. */
void *library_symbol(void *library, const char *name) {
  static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
  if (library && *name == '#') name = MAKEINTRESOURCEA(strtoul(name + 1, NULL, 10));
  if (library) return (void *)GetProcAddress(library, name);
  InitOnceExecuteOnce(&once, make_scope, NULL, NULL);
  void *address = c_library_symbol(name);
  for (size_t i = 0; !address && i < scope_count; i++) address = (void *)GetProcAddress(scope[i], name);
  return address;
}

void *library_loaded_symbol(const char *library, const char *name) {
  wchar_t *wide = is_path(library) ? wide_path(library) : wide_text(library);
  HMODULE module = NULL;
  if (wide) GetModuleHandleExW(0, wide, &module);
  free(wide);
  void *symbol = module ? library_symbol(module, name) : NULL;
  if (module) FreeLibrary(module);
  return symbol;
}

void *library_symbol_beside(const void *address, const char *name) {
  HMODULE module = module_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT);
  return module ? (void *)GetProcAddress(module, name) : NULL;
}

void library_keep(void *library) {
  if (library) module_at(library, GET_MODULE_HANDLE_EX_FLAG_PIN);
}

void *library_base(void *library) {
  return library;
}

bool library_own_path(char path[FILE_PATH_SIZE]) {
  wchar_t wide[FILE_PATH_SIZE];
  char given[FILE_PATH_SIZE];
  DWORD length = GetModuleFileNameW(own_module(), wide, FILE_PATH_SIZE);
  return length && length < FILE_PATH_SIZE && narrow_path(wide, given, sizeof given) &&
         file_real_path(given, path);
}

bool library_own_holds(const void *address) {
  return module_at(address, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT) == own_module();
}

static bool is_private_copy(HMODULE module) {
  wchar_t name[MAX_PATH] = L"";
  K32GetModuleBaseNameW(GetCurrentProcess(), module, name, MAX_PATH);
  return wcsncmp(name, COPY_PREFIX, wcslen(COPY_PREFIX)) == 0;
}

/* Each is held while it is visited. */
void library_each(void (*visit)(const loaded_library *library, void *user), void *user) {
  HMODULE *modules = NULL;
  DWORD size = 0, needed = 0;
  while (K32EnumProcessModules(GetCurrentProcess(), modules, size, &needed) && needed > size) {
    free(modules);
    modules = calloc(1, size = needed);
    if (!modules) return;
  }
  for (size_t i = 0; modules && i < (needed < size ? needed : size) / sizeof *modules; i++) {
    HMODULE module = module_at(modules[i], 0);
    if (!module) continue;
    visit(&(loaded_library){.base = (uintptr_t)module, .is_private_copy = is_private_copy(module)}, user);
    FreeLibrary(module);
  }
  free(modules);
}
