/* The part of os/file.h that lists, makes and removes folders and links. */
#include "os/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "os/windows/access.h"
#include "os/windows/replace.h"

#include <bcrypt.h>

static bool is_missing(void) {
  return GetLastError() == ERROR_FILE_NOT_FOUND || GetLastError() == ERROR_PATH_NOT_FOUND;
}

static bool is_slash(char letter) {
  return letter == '/' || letter == '\\';
}

/* Of a link, these are its own. */
static DWORD attributes_of(const char *path) {
  wchar_t *wide = wide_path(path);
  DWORD attributes = wide ? GetFileAttributesW(wide) : INVALID_FILE_ATTRIBUTES;
  free_quietly(wide);
  return attributes;
}

/* Returns memory from malloc, or null. */
static char *path_inside(const char *folder, const char *name) {
  size_t length = strlen(folder), size = length + strlen(name) + 2;
  char *path = malloc(size);
  if (path) snprintf(path, size, "%s%s%s", folder, length && is_slash(folder[length - 1]) ? "" : "/", name);
  if (!path) SetLastError(ERROR_NOT_ENOUGH_MEMORY);
  return path;
}

static bool add_name(buffer *names, const wchar_t *wide) {
  if (wcscmp(wide, L".") == 0 || wcscmp(wide, L"..") == 0) return true;
  char *name = narrow_text(wide);
  bool ok = name && buffer_append(names, name, strlen(name) + 1);
  free(name);
  return ok;
}

static HANDLE start_search(const char *folder, WIN32_FIND_DATAW *entry) {
  char *pattern = path_inside(folder, "*");
  wchar_t *wide = pattern ? wide_path(pattern) : NULL;
  HANDLE search = wide ? FindFirstFileExW(wide, FindExInfoBasic, entry, FindExSearchNameMatch, NULL, 0)
                       : INVALID_HANDLE_VALUE;
  free_quietly(pattern);
  free_quietly(wide);
  return search;
}

bool file_list(const char *folder, buffer *names, error_info *error) {
  DWORD attributes = attributes_of(folder);
  if (attributes != INVALID_FILE_ATTRIBUTES) SetLastError(ERROR_DIRECTORY);
  if (attributes == INVALID_FILE_ATTRIBUTES || !(attributes & FILE_ATTRIBUTE_DIRECTORY))
    return error_set_system(error, "cannot list %s", folder);
  WIN32_FIND_DATAW entry;
  HANDLE search = start_search(folder, &entry);
  if (search == INVALID_HANDLE_VALUE) /* the top of an empty drive lacks even "." */
    return GetLastError() == ERROR_FILE_NOT_FOUND || error_set_system(error, "cannot list %s", folder);
  bool ok;
  do ok = add_name(names, entry.cFileName) || error_no_memory(error);
  while (ok && FindNextFileW(search, &entry));
  if (ok && GetLastError() != ERROR_NO_MORE_FILES) ok = error_set_system(error, "cannot list %s", folder);
  FindClose(search);
  return ok;
}

static bool create_folder(const char *path, bool is_private) {
  SECURITY_ATTRIBUTES attributes = {sizeof attributes, is_private ? access_private() : NULL, FALSE};
  wchar_t *wide = is_private && !attributes.lpSecurityDescriptor ? NULL : wide_path(path);
  bool ok = wide && CreateDirectoryW(wide, &attributes);
  DWORD code = GetLastError();
  free(wide);
  LocalFree(attributes.lpSecurityDescriptor);
  SetLastError(code);
  return ok;
}

bool file_make_folder(const char *path, int mode, error_info *error) {
  char prefix[FILE_PATH_SIZE];
  bool is_private = !(mode & 077);
  if (create_folder(path, is_private)) return true;
  if (is_missing() && *path && snprintf(prefix, sizeof prefix, "%s", path) < (int)sizeof prefix) {
    /* Some of these fail, as for a drive or a server. The last call tells whether that matters. */
    for (char *slash = prefix; (slash = strpbrk(slash + 1, "/\\")); *slash = '/') {
      *slash = '\0';
      create_folder(prefix, is_private);
    }
    create_folder(path, is_private);
  }
  DWORD code = GetLastError();
  file_status status;
  if (file_stat(path, &status) && status.is_folder) return true;
  SetLastError(code);
  return error_set_system(error, "cannot make the folder %s", path);
}

bool file_make_private_folder(const char *prefix, char path[FILE_PATH_SIZE], error_info *error) {
  static const char letters[] = "abcdefghijklmnopqrstuvwxyz234567";
  unsigned char random[7] = "";
  do {
    if (BCryptGenRandom(NULL, random, sizeof random - 1, BCRYPT_USE_SYSTEM_PREFERRED_RNG))
      return error_set(error, "cannot make a folder named like %s: the system gives no random bytes", prefix);
    for (size_t i = 0; i < sizeof random - 1; i++) random[i] = (unsigned char)letters[random[i] % 32];
    SetLastError(ERROR_FILENAME_EXCED_RANGE);
    if (snprintf(path, FILE_PATH_SIZE, "%s%s", prefix, (char *)random) >= FILE_PATH_SIZE) break;
    if (create_folder(path, true)) return true;
  } while (GetLastError() == ERROR_ALREADY_EXISTS);
  return error_set_system(error, "cannot make a folder named like %s", prefix);
}

void file_temporary_folder(char path[FILE_PATH_SIZE]) {
  wchar_t wide[MAX_PATH + 2];
  DWORD length = GetTempPathW(MAX_PATH + 2, wide);
  if (length && length < MAX_PATH + 2) wide[length - 1] = 0;
  if (!length || length >= MAX_PATH + 2 || !narrow_path(wide, path, FILE_PATH_SIZE))
    snprintf(path, FILE_PATH_SIZE, "C:/Windows/Temp");
}

/* It goes on after a failure, so that all that can go does. */
static bool remove_contents(const char *folder, error_info *error) {
  buffer names = {0};
  bool ok = file_list(folder, &names, error) || is_missing();
  for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
    char *inner = path_inside(folder, names.data + at);
    ok &= inner ? file_remove(inner, error) : error_no_memory(error);
    free(inner);
  }
  buffer_free(&names);
  return ok;
}

/* A junction is a link too. */
bool file_remove(const char *path, error_info *error) {
  DWORD attributes = attributes_of(path);
  if (attributes == INVALID_FILE_ATTRIBUTES)
    return is_missing() || error_set_system(error, "cannot remove %s", path);
  bool is_link = attributes & FILE_ATTRIBUTE_REPARSE_POINT;
  if (attributes & FILE_ATTRIBUTE_DIRECTORY && !is_link && !remove_contents(path, error)) return false;
  return remove_name(path) || is_missing() || error_set_system(error, "cannot remove %s", path);
}

/* A relative target counts from the link's own folder. */
static bool leads_to_folder(const char *target, const char *link) {
  bool is_relative = !is_slash(*target) && !(*target && target[1] == ':');
  char *above = is_relative ? path_inside(link, "..") : NULL;
  char *beside = above ? path_inside(above, target) : NULL;
  file_status status;
  bool is_folder = file_stat(beside ? beside : target, &status) && status.is_folder;
  free(above), free(beside);
  return is_folder;
}

/* Only an administrator may make links, or anyone in Developer Mode. Wine reports success and makes none. */
bool file_link(const char *target, const char *path) {
  enum { WITHOUT_PRIVILEGE = 2 };
  wchar_t *from = wide_path(path), *to = wide_text(target);
  for (wchar_t *slash = to; slash && (slash = wcschr(slash, L'/'));) *slash = L'\\';
  DWORD kind = leads_to_folder(target, path) ? SYMBOLIC_LINK_FLAG_DIRECTORY : 0;
  bool ok = from && to && CreateSymbolicLinkW(from, to, kind | WITHOUT_PRIVILEGE) &&
            GetFileAttributesW(from) != INVALID_FILE_ATTRIBUTES;
  free(from), free(to);
  return ok;
}
