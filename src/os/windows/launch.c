#include "os/windows/launch.h"

#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "base/buffer.h"
#include "os/process.h"

enum { PIPE_BYTES = 1 << 20, LONGEST_COMMAND = 32766, KILLED = 128 + 9 };

static bool append_backslashes(buffer *line, size_t count) {
  bool ok = true;
  while (ok && count--) ok = buffer_append(line, "\\", 1);
  return ok;
}

/* A program gets one line, which its C library splits. Backslashes are plain, except that those before a
 * quote come in pairs, and an odd one makes the quote plain. Quotes also keep wildcards from being expanded.
 */
static bool append_argument(buffer *line, const char *text) {
  if (line->size && !buffer_append(line, " ", 1)) return false;
  if (*text && !strpbrk(text, " \t\n\v\r\"'*?[{~")) return buffer_append(line, text, strlen(text));
  if (!buffer_append(line, "\"", 1)) return false;
  for (;; text++) {
    size_t count = strspn(text, "\\");
    text += count;
    if (!*text) return append_backslashes(line, 2 * count) && buffer_append(line, "\"", 1);
    if (*text == '"') count = 2 * count + 1;
    if (!append_backslashes(line, count) || !buffer_append(line, text, 1)) return false;
  }
}

static wchar_t *command_line(char *const *arguments) {
  buffer line = {0};
  bool ok = true;
  for (; ok && *arguments; arguments++) ok = append_argument(&line, *arguments);
  SetLastError(ERROR_NOT_ENOUGH_MEMORY);
  wchar_t *wide = ok ? wide_text(line.data) : NULL;
  free_quietly(line.data);
  return wide;
}

/* A name may start with "=", as those that hold each drive's current folder do. Case does not matter. */
static int compare_names(const wchar_t *a, const wchar_t *b) {
  return CompareStringOrdinal(a, 1 + (int)wcscspn(a + 1, L"="), b, 1 + (int)wcscspn(b + 1, L"="), TRUE) -
         CSTR_EQUAL;
}

/* Puts a setting in its place in a block, which Windows wants sorted, and drops any other of its name. */
static bool put_setting(buffer *block, const wchar_t *setting) {
  size_t bytes = (wcslen(setting) + 1) * sizeof *setting, at = 0, old = 0;
  for (int order = -1; order < 0 && at < block->size;) {
    const wchar_t *other = (const wchar_t *)(block->data + at);
    size_t size = (wcslen(other) + 1) * sizeof *other;
    order = compare_names(other, setting);
    if (order < 0) at += size;
    if (order == 0) old = size;
  }
  if (!buffer_reserve(block, bytes)) return false;
  memmove(block->data + at + bytes, block->data + at + old, block->size - at - old);
  memcpy(block->data + at, setting, bytes);
  block->size += bytes - old;
  return true;
}

static bool merge_environment(buffer *block, char *const *overrides) {
  wchar_t *own = GetEnvironmentStringsW();
  bool ok = own;
  for (const wchar_t *setting = own; ok && *setting; setting += wcslen(setting) + 1)
    ok = put_setting(block, setting);
  if (own) FreeEnvironmentStringsW(own);
  for (; ok && *overrides; overrides++) {
    wchar_t *setting = wide_text(*overrides);
    ok = setting && (!*setting || put_setting(block, setting));
    free_quietly(setting);
  }
  return ok && buffer_append(block, "\0\0\0", 2 * sizeof(wchar_t));
}

/* Windows would hand one to cmd.exe, which reads the arguments as commands. The path is a full one, and so
 * has lost any dots and spaces at its end. */
static bool is_batch_file(const wchar_t *path) {
  const wchar_t *suffix = wcsrchr(path, L'.');
  return suffix && (_wcsicmp(suffix, L".bat") == 0 || _wcsicmp(suffix, L".cmd") == 0);
}

/* Everything that CreateProcessW needs. */
typedef struct launch_parts {
  wchar_t *program, *line;
  buffer environment;
  HANDLE streams[3];
  STARTUPINFOEXW start;
} launch_parts;

static HANDLE inheritable_copy(int stream) {
  HANDLE self = GetCurrentProcess(), copy = NULL;
  int nothing =
      stream == -1 ? descriptor_of(open_shared("NUL", GENERIC_READ | GENERIC_WRITE, OPEN_EXISTING, 0)) : -1;
  if (stream != -1 || nothing != -1)
    DuplicateHandle(self, handle_of(stream == -1 ? nothing : stream), self, &copy, 0, TRUE,
                    DUPLICATE_SAME_ACCESS);
  close_descriptor(&nothing);
  return copy;
}

static bool give_streams(launch_parts *parts, const int streams[3]) {
  for (int i = 0; i < 3; i++) {
    if (!(parts->streams[i] = inheritable_copy(streams[i]))) return false;
  }
  parts->start.StartupInfo = (STARTUPINFOW){.cb = sizeof parts->start,
                                            .dwFlags = STARTF_USESTDHANDLES,
                                            .hStdInput = parts->streams[0],
                                            .hStdOutput = parts->streams[1],
                                            .hStdError = parts->streams[2]};
  SIZE_T size = 0;
  InitializeProcThreadAttributeList(NULL, 1, 0, &size);
  LPPROC_THREAD_ATTRIBUTE_LIST list = malloc(size);
  if (!list || !InitializeProcThreadAttributeList(list, 1, 0, &size)) return free_quietly(list), false;
  parts->start.lpAttributeList = list;
  return UpdateProcThreadAttribute(list, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, parts->streams,
                                   sizeof parts->streams, NULL, NULL);
}

static void free_parts(launch_parts *parts) {
  if (parts->start.lpAttributeList) DeleteProcThreadAttributeList(parts->start.lpAttributeList);
  free(parts->start.lpAttributeList);
  for (int i = 0; i < 3; i++) {
    if (parts->streams[i]) CloseHandle(parts->streams[i]);
  }
  buffer_free(&parts->environment);
  free(parts->line);
  free(parts->program);
}

bool launch_limit_job(int job, DWORD flags) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags = flags};
  return SetInformationJobObject(handle_of(job), JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

/* A new group hears no Ctrl-C. With no console to share, Windows would show one; a hidden one also serves
 * the programs that the child starts, but takes time to make. */
static bool create(launch_parts *parts, launch_kind kind, PROCESS_INFORMATION *made) {
  DWORD flags = EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT | CREATE_SUSPENDED;
  if (kind == LAUNCH_APART) flags |= GetConsoleCP() ? CREATE_NEW_PROCESS_GROUP : CREATE_NO_WINDOW;
  if (kind == LAUNCH_DETACHED) flags |= CREATE_NO_WINDOW;
  if (GetThreadPriority(GetCurrentThread()) < THREAD_PRIORITY_NORMAL) flags |= BELOW_NORMAL_PRIORITY_CLASS;
  /* This process's own job may not let a child leave. */
  for (DWORD leaving = kind == LAUNCH_DETACHED ? CREATE_BREAKAWAY_FROM_JOB : 0;; leaving = 0) {
    if (CreateProcessW(parts->program, parts->line, NULL, NULL, TRUE, flags | leaving,
                       parts->environment.data, NULL, &parts->start.StartupInfo, made))
      return true;
    if (!leaving || GetLastError() != ERROR_ACCESS_DENIED) return false;
  }
}

static bool start(launch_parts *parts, const launch_request *request, int *child, int *job,
                  error_info *error) {
  const char *name = request->program;
  bool ok = (parts->program = wide_path(name)) && (parts->line = command_line(request->arguments)) &&
            (!request->environment || merge_environment(&parts->environment, request->environment)) &&
            give_streams(parts, request->streams);
  if (ok && is_batch_file(parts->program))
    return error_set(error, "cannot start %s: a batch file needs a shell, so name the program that it runs",
                     name);
  if (ok && wcslen(parts->line) > LONGEST_COMMAND)
    return error_set(error, "cannot start %s: Argument list too long", name);
  PROCESS_INFORMATION made;
  if (!ok || !create(parts, request->kind, &made)) return error_set_system(error, "cannot start %s", name);
  *child = descriptor_of(made.hProcess);
  *job = request->kind == LAUNCH_DETACHED ? -1 : descriptor_of(CreateJobObjectW(NULL, NULL));
  if (*job != -1 &&
      !(launch_limit_job(*job, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK) &&
        AssignProcessToJobObject(handle_of(*job), made.hProcess)))
    close_descriptor(job);
  ResumeThread(made.hThread);
  CloseHandle(made.hThread);
  return true;
}

bool launch(const launch_request *request, int *child, int *job, error_info *error) {
  launch_parts parts = {0};
  bool ok = start(&parts, request, child, job, error);
  free_parts(&parts);
  return ok;
}

bool launch_has_ended(int child, double seconds) {
  return WaitForSingleObject(handle_of(child), milliseconds_of(seconds)) != WAIT_TIMEOUT;
}

int launch_kill(int child, int job) {
  if (job == -1 || !TerminateJobObject(handle_of(job), KILLED)) TerminateProcess(handle_of(child), KILLED);
  WaitForSingleObject(handle_of(child), INFINITE);
  return launch_status(child);
}

int launch_status(int child) {
  DWORD code;
  if (!GetExitCodeProcess(handle_of(child), &code)) return PROCESS_STATUS_UNKNOWN;
  switch (code) {
  case STATUS_CONTROL_C_EXIT: return 128 + 2;
  case STATUS_ILLEGAL_INSTRUCTION:
  case STATUS_PRIVILEGED_INSTRUCTION: return 128 + 4;
  case STATUS_BREAKPOINT: return 128 + 5;
  case STATUS_INTEGER_DIVIDE_BY_ZERO:
  case STATUS_INTEGER_OVERFLOW: return 128 + 8;
  case STATUS_ACCESS_VIOLATION:
  case STATUS_STACK_OVERFLOW: return 128 + 11;
  case STATUS_DLL_NOT_FOUND: return 127;
  case (DWORD)-1: return 255;
  default: return code > INT32_MAX ? 128 + 6 : (int)code;
  }
}

void launch_release_job(int *job) {
  if (*job != -1) launch_limit_job(*job, JOB_OBJECT_LIMIT_BREAKAWAY_OK);
  close_descriptor(job);
}

bool launch_open_pipe(int *reading, int *writing) {
  HANDLE ends[2];
  if (!CreatePipe(&ends[0], &ends[1], NULL, PIPE_BYTES)) return false;
  *reading = descriptor_of(ends[0]), *writing = descriptor_of(ends[1]);
  return true;
}

ptrdiff_t launch_read_pipe(int pipe, void *bytes, size_t size) {
  DWORD count = 0;
  if (!PeekNamedPipe(handle_of(pipe), NULL, 0, NULL, &count, NULL)) return -1;
  if (count && !ReadFile(handle_of(pipe), bytes, count < size ? count : (DWORD)size, &count, NULL)) return -1;
  return count;
}
