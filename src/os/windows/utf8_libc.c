#include "os/windows/system.h"

#include "os/windows/utf8_libc.h"

#include <errno.h>
#include <io.h>
#include <string.h>

#include "os/windows/replace.h"

/* CREATE_ALWAYS would refuse a hidden file. Only a handle that can do nothing but append does so atomically.
 */
FILE *utf8_fopen(const char *path, const char *mode) {
  DWORD writing = *mode == 'a' ? FILE_GENERIC_WRITE & ~FILE_WRITE_DATA : GENERIC_WRITE;
  DWORD access = *mode == 'r' ? GENERIC_READ : writing;
  if (strchr(mode, '+')) access = GENERIC_READ | writing;
  HANDLE file = open_shared(path, access, *mode == 'r' ? OPEN_EXISTING : OPEN_ALWAYS, FILE_ATTRIBUTE_NORMAL);
  int descriptor = descriptor_of(file);
  if (descriptor != -1 && *mode == 'w' && GetFileType(file) == FILE_TYPE_DISK && !SetEndOfFile(file))
    close_descriptor(&descriptor);
  return stream_of(handle_of(descriptor), mode);
}

FILE *utf8_freopen(const char *path, const char *mode, FILE *stream) {
  fclose(stream);
  return utf8_fopen(path, mode);
}

FILE *utf8_popen(const char *command, const char *mode) {
  wchar_t *wide = wide_text(command), binary[] = {(wchar_t)*mode, L'b', 0};
  if (!wide) return set_errno_from_system(), NULL;
  fflush(NULL);
  FILE *stream = _wpopen(wide, binary);
  free_quietly(wide);
  return stream;
}

/* The C library gives a console one byte at a time, which is slow, and older consoles garble the characters.
 */
size_t utf8_fwrite(const void *items, size_t size, size_t count, FILE *stream) {
  if ((stream != stdout && stream != stderr) || !_isatty(_fileno(stream)))
    return fwrite(items, size, count, stream);
  fflush(stream);
  if (write_all((HANDLE)_get_osfhandle(_fileno(stream)), items, size * count)) return count;
  set_errno_from_system();
  return 0;
}

int utf8_system(const char *command) {
  wchar_t *wide = command ? wide_text(command) : NULL;
  if (command && !wide) return set_errno_from_system(), -1;
  int status = _wsystem(wide);
  if (status != -1) errno = 0; /* or Lua takes a command's own failure for one to start it */
  free_quietly(wide);
  return status;
}

int utf8_remove(const char *path) {
  return remove_name(path) || set_errno_from_system() ? 0 : -1;
}

int utf8_rename(const char *from, const char *to) {
  return replace_file(from, to) || set_errno_from_system() ? 0 : -1;
}

int utf8_make_temporary(char path[UTF8_TEMPORARY_NAME_SIZE]) {
  wchar_t folder[MAX_PATH + 2] = L"", made[MAX_PATH];
  bool ok = GetTempPathW(MAX_PATH + 2, folder) && GetTempFileNameW(folder, L"lua", 0, made) &&
            narrow_path(made, path, UTF8_TEMPORARY_NAME_SIZE);
  return ok || set_errno_from_system() ? 0 : -1;
}

/* The C library's own puts its file at the top of the drive, where few may write. */
FILE *utf8_tmpfile(void) {
  char path[UTF8_TEMPORARY_NAME_SIZE];
  if (utf8_make_temporary(path)) return NULL;
  return stream_of(open_shared(path, GENERIC_READ | GENERIC_WRITE, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE),
                   "w+");
}

/* Takes the text, and returns the one lasting copy of it. */
static char *intern(char *text) {
  typedef struct known {
    struct known *next;
    char *text;
  } known;
  static known *first;
  static SRWLOCK lock;
  AcquireSRWLockExclusive(&lock);
  known *found = first;
  while (found && strcmp(found->text, text) != 0) found = found->next;
  if (found || !(found = malloc(sizeof *found))) {
    free(text);
  } else {
    *found = (known){first, text};
    first = found;
  }
  ReleaseSRWLockExclusive(&lock);
  return found ? found->text : NULL;
}

/* It asks the system, since each C library in the process has a copy of the environment that may be stale. */
char *utf8_getenv(const char *name) {
  enum { LONGEST = 32768 };
  wchar_t *key = wide_text(name), *value = key ? malloc(LONGEST * sizeof *value) : NULL;
  char *text = NULL;
  if (value) {
    *value = 0;
    SetLastError(0);
    DWORD length = GetEnvironmentVariableW(key, value, LONGEST);
    if (length < LONGEST && GetLastError() != ERROR_ENVVAR_NOT_FOUND) text = narrow_text(value);
  }
  free(key);
  free(value);
  return text ? intern(text) : NULL;
}

/* A module's own libraries are looked for beside it. */
HMODULE utf8_load_library(const char *path, HANDLE unused, DWORD flags) {
  bool is_path = strpbrk(path, "/\\");
  wchar_t *wide = is_path ? wide_path(path) : wide_text(path);
  HMODULE library =
      wide ? LoadLibraryExW(wide, unused, flags | (is_path ? LOAD_WITH_ALTERED_SEARCH_PATH : 0)) : NULL;
  free_quietly(wide);
  return library;
}

DWORD utf8_module_path(HMODULE module, char *path, DWORD size) {
  wchar_t wide[4 * MAX_PATH];
  DWORD length = GetModuleFileNameW(module, wide, 4 * MAX_PATH);
  char *text = length && length < 4 * MAX_PATH ? narrow_text(wide) : NULL;
  length = text ? (DWORD)snprintf(path, size, "%s", text) : 0;
  free(text);
  return length < size ? length : size;
}
