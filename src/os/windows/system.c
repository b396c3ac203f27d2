#include "os/windows/system.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "os/file.h"

/* CreateDirectoryW keeps 12 characters of MAX_PATH for a name inside the folder. */
enum { LONGEST_PLAIN_PATH = MAX_PATH - 13, LONGEST_REASON = 256 };
enum { WIDE_PATH_SIZE = FILE_PATH_SIZE + 8 /* for the longer prefix */ };

static const wchar_t LITERAL[] = L"\\\\?\\", LITERAL_SHARE[] = L"\\\\?\\UNC\\";

static void *allocate(size_t size) {
  void *memory = malloc(size);
  if (!memory) SetLastError(ERROR_NOT_ENOUGH_MEMORY);
  return memory;
}

void free_quietly(void *memory) {
  DWORD code = GetLastError();
  int number = errno;
  free(memory);
  errno = number;
  SetLastError(code);
}

/* Returns the character at *text and moves past it, or returns -1. */
static long take_character(const unsigned char **text) {
  static const long smallest[] = {0, 0x80, 0x800, 0x10000};
  unsigned first = *(*text)++;
  if (first < 0x80) return (long)first;
  if (first < 0xc0 || first >= 0xf8) return -1;
  int more = first < 0xe0 ? 1 : first < 0xf0 ? 2 : 3;
  long code = (long)(first & 0x3fu >> more);
  for (int i = 0; i < more; i++) {
    if ((**text & 0xc0) != 0x80) return -1;
    code = code << 6 | (*(*text)++ & 0x3f);
  }
  return code >= smallest[more] && code <= 0x10ffff ? code : -1;
}

/* `to` has room for a character for each byte, and for the end. */
static bool widen(const char *text, wchar_t *to) {
  for (const unsigned char *at = (const unsigned char *)text; *at;) {
    long code = take_character(&at);
    if (code < 0) return SetLastError(ERROR_NO_UNICODE_TRANSLATION), false;
    if (code >= 0x10000) *to++ = (wchar_t)(0xd800 + ((code - 0x10000) >> 10));
    *to++ = (wchar_t)(code >= 0x10000 ? 0xdc00 + (code & 0x3ff) : code);
  }
  *to = 0;
  return true;
}

wchar_t *wide_text(const char *text) {
  wchar_t *wide = allocate((strlen(text) + 1) * sizeof *wide);
  if (!wide || widen(text, wide)) return wide;
  free_quietly(wide);
  return NULL;
}

static bool narrow(const wchar_t *text, char *to, size_t size) {
  static const unsigned lead[] = {0, 0xc0, 0xe0, 0xf0};
  for (const char *last = to + size - 1; *text;) {
    unsigned code = *text++;
    if (IS_SURROGATE_PAIR(code, *text)) code = 0x10000 + ((code & 0x3ff) << 10 | (*text++ & 0x3ff));
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    if (last - to <= more) return SetLastError(ERROR_FILENAME_EXCED_RANGE), false;
    *to++ = (char)(lead[more] | code >> 6 * more);
    while (more--) *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
  }
  *to = '\0';
  return true;
}

char *narrow_text(const wchar_t *text) {
  size_t size = wcslen(text) * 3 + 1;
  char *bytes = allocate(size);
  if (bytes) narrow(text, bytes, size);
  return bytes;
}

static bool starts_with(const wchar_t *text, const wchar_t *start) {
  return wcsncmp(text, start, wcslen(start)) == 0;
}

/* It takes no memory, so that running out is never mistaken for a missing file. */
static bool widen_path(const char *path, wchar_t whole[WIDE_PATH_SIZE]) {
  wchar_t given[FILE_PATH_SIZE], *full = whole + wcslen(LITERAL_SHARE);
  SetLastError(*path ? ERROR_FILENAME_EXCED_RANGE : ERROR_FILE_NOT_FOUND);
  if (!*path || strlen(path) >= FILE_PATH_SIZE || !widen(path, given)) return false;
  DWORD length = GetFullPathNameW(given, FILE_PATH_SIZE, full, NULL);
  if (length >= FILE_PATH_SIZE) SetLastError(ERROR_FILENAME_EXCED_RANGE);
  if (!length || length >= FILE_PATH_SIZE) return false;
  const wchar_t *prefix = L"";
  if (length > LONGEST_PLAIN_PATH && !starts_with(full, LITERAL) && !starts_with(full, L"\\\\.\\")) {
    bool is_share = starts_with(full, L"\\\\");
    prefix = is_share ? LITERAL_SHARE : LITERAL;
    if (is_share) full += 2;
  }
  wmemmove(whole + wcslen(prefix), full, wcslen(full) + 1);
  wmemcpy(whole, prefix, wcslen(prefix));
  return true;
}

wchar_t *wide_path(const char *path) {
  wchar_t whole[WIDE_PATH_SIZE];
  wchar_t *copy = widen_path(path, whole) ? allocate((wcslen(whole) + 1) * sizeof *copy) : NULL;
  return copy ? wmemcpy(copy, whole, wcslen(whole) + 1) : NULL;
}

bool narrow_path(const wchar_t *path, char *to, size_t size) {
  bool is_share = starts_with(path, LITERAL_SHARE);
  bool is_drive = starts_with(path, LITERAL) && path[4] && path[5] == L':';
  /* Of a share's prefix, the last two characters become its slashes. */
  if (!narrow(path + (is_share ? wcslen(LITERAL_SHARE) - 2 : is_drive ? wcslen(LITERAL) : 0), to, size))
    return false;
  if (is_share) *to = '/';
  for (char *slash = to; (slash = strchr(slash, '\\'));) *slash = '/';
  if (*to >= 'a' && *to <= 'z' && to[1] == ':') *to = (char)(*to - 'a' + 'A');
  return true;
}

HANDLE open_shared(const char *path, DWORD access, DWORD disposition, DWORD flags) {
  wchar_t wide[WIDE_PATH_SIZE];
  DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  return widen_path(path, wide) ? CreateFileW(wide, access, sharing, NULL, disposition, flags, NULL)
                                : INVALID_HANDLE_VALUE;
}

FILE *stream_of(HANDLE file, const char *mode) {
  char binary[] = {*mode, 'b', strchr(mode, '+') ? '+' : '\0', '\0'};
  if (file == INVALID_HANDLE_VALUE) return set_errno_from_system(), NULL;
  int descriptor = _open_osfhandle((intptr_t)file, _O_BINARY | _O_NOINHERIT | (*mode == 'a' ? _O_APPEND : 0));
  FILE *stream = descriptor < 0 ? NULL : _fdopen(descriptor, binary);
  if (descriptor < 0)
    CloseHandle(file);
  else if (!stream)
    _close(descriptor);
  return stream;
}

bool write_all(HANDLE file, const void *data, size_t size) {
  enum { LARGEST = 16 << 20 }; /* network drives refuse much more at once */
  for (const char *next = data; size;) {
    DWORD count;
    if (!WriteFile(file, next, size < LARGEST ? (DWORD)size : LARGEST, &count, NULL)) return false;
    next += count;
    size -= count;
  }
  return true;
}

/* 0 for an error that errno has no name for. */
static int errno_for(DWORD code) {
  static const struct {
    DWORD code;
    int number;
  } known[] = {
      {ERROR_FILE_NOT_FOUND, ENOENT},
      {ERROR_PATH_NOT_FOUND, ENOENT},
      {ERROR_INVALID_DRIVE, ENOENT},
      {ERROR_INVALID_NAME, ENOENT},
      {ERROR_BAD_PATHNAME, ENOENT},
      {ERROR_DELETE_PENDING, ENOENT},
      {ERROR_ACCESS_DENIED, EACCES},
      {ERROR_WRITE_PROTECT, EROFS},
      {ERROR_ALREADY_EXISTS, EEXIST},
      {ERROR_FILE_EXISTS, EEXIST},
      {ERROR_DIRECTORY, ENOTDIR},
      {ERROR_DIRECTORY_NOT_SUPPORTED, EISDIR},
      {ERROR_DIR_NOT_EMPTY, ENOTEMPTY},
      {ERROR_DISK_FULL, ENOSPC},
      {ERROR_HANDLE_DISK_FULL, ENOSPC},
      {ERROR_NOT_ENOUGH_MEMORY, ENOMEM},
      {ERROR_OUTOFMEMORY, ENOMEM},
      {ERROR_TOO_MANY_OPEN_FILES, EMFILE},
      {ERROR_FILENAME_EXCED_RANGE, ENAMETOOLONG},
      {ERROR_NO_UNICODE_TRANSLATION, EILSEQ},
      {ERROR_NOT_SAME_DEVICE, EXDEV},
      {ERROR_BROKEN_PIPE, EPIPE},
      {ERROR_NO_DATA, EPIPE},
      {ERROR_BAD_EXE_FORMAT, ENOEXEC},
  };
  for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
    if (known[i].code == code) return known[i].number;
  }
  return 0;
}

bool set_errno_from_system(void) {
  DWORD code = GetLastError();
  int number = errno_for(code);
  errno = number ? number : code == ERROR_SHARING_VIOLATION ? EACCES : EIO;
  SetLastError(code);
  return false;
}

static void describe(DWORD code, char reason[LONGEST_REASON]) {
  wchar_t wide[LONGEST_REASON];
  DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  DWORD length = FormatMessageW(flags, NULL, code, 0, wide, LONGEST_REASON, NULL);
  while (length && wcschr(L" .\r\n", wide[length - 1])) wide[--length] = 0;
  char *text = length ? narrow_text(wide) : NULL;
  if (errno_for(code) == ENOMEM)
    snprintf(reason, LONGEST_REASON, "not enough memory"); /* the C library says "space" */
  else if (errno_for(code) || text)
    snprintf(reason, LONGEST_REASON, "%s", errno_for(code) ? strerror(errno_for(code)) : text);
  else
    snprintf(reason, LONGEST_REASON, "Windows error %lu", code);
  free(text);
}

bool error_set_system(error_info *error, const char *format, ...) {
  DWORD code = GetLastError();
  char subject[sizeof error->message - LONGEST_REASON - 2], reason[LONGEST_REASON];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(subject, sizeof subject, format, arguments);
  va_end(arguments);
  describe(code, reason);
  error_set(error, "%s: %s", subject, reason);
  SetLastError(code);
  return set_errno_from_system();
}

DWORD milliseconds_of(double seconds) {
  if (!(seconds > 0)) return 0;
  return seconds < 4e6 ? (DWORD)(seconds * 1000 + 0.999) : 4000000000u;
}

void close_descriptor(int *descriptor) {
  DWORD code = GetLastError();
  if (*descriptor != -1) CloseHandle(handle_of(*descriptor));
  *descriptor = -1;
  SetLastError(code);
}
