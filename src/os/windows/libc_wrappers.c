/* The wrappers for Windows and its C libraries. */
#include "os/libc_wrappers.h"

#include <assert.h>
#include <process.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "os/clock.h"
#include "os/libc_shared_wrappers.h"
#include "os/windows/system.h"

enum { EAGER_NANOSECONDS = 2000000, POLL_MILLISECONDS = 50, ASSERTION_BYTES = 400 };

CATCH_ENDING(exit)
CATCH_ENDING(_exit)
CATCH_ENDING(_Exit)
CATCH_ENDING(ExitProcess)
/* A thread's function may be called from Lua too, and must not end the host's thread. */
CATCH_ENDING(ExitThread)
CATCH_ENDING(_endthreadex)

static void catch_endthread(void) {
  libc_current_observer->ending(__builtin_return_address(0), "_endthread() was called");
  _endthread();
}

static void report_assertion(const char *expression, const char *file, unsigned line) {
  libc_current_observer->ending(NULL, "assertion '%s' failed at %s:%u", expression, file, line);
}

static void catch_assert(const char *expression, const char *file, unsigned line) {
  report_assertion(expression, file, line);
  _assert(expression, file, line);
}

static void catch_wide_assert(const wchar_t *expression, const wchar_t *file, unsigned line) {
  char narrow_expression[ASSERTION_BYTES + 1] = "", narrow_file[ASSERTION_BYTES + 1] = "";
  WideCharToMultiByte(CP_UTF8, 0, expression, -1, narrow_expression, ASSERTION_BYTES, NULL, NULL);
  WideCharToMultiByte(CP_UTF8, 0, file, -1, narrow_file, ASSERTION_BYTES, NULL, NULL);
  report_assertion(narrow_expression, narrow_file, line);
  _wassert(expression, file, line);
}

/* A deadlock never returns to loaded code, where it could be stopped, and none of these locks can be waited
 * for with a time limit. So they are tried again and again, at first without sleeping. */
static void await_lock(void *lock, int (*try_lock)(void *), const void *caller) {
  if (try_lock(lock)) return;
  for (int64_t start = clock_nanoseconds(); !try_lock(lock);) {
    if (clock_nanoseconds() - start < EAGER_NANOSECONDS) {
      SwitchToThread();
    } else {
      libc_current_observer->waiting(caller);
      Sleep(1);
    }
  }
}

/* Nothing cuts a sleep short here, as a signal would, so a long one is taken in stretches. */
static void stoppable_sleep(DWORD milliseconds) {
  double end = clock_seconds() + milliseconds / 1e3;
  while (milliseconds > POLL_MILLISECONDS) {
    Sleep(POLL_MILLISECONDS);
    libc_current_observer->waiting(__builtin_return_address(0));
    if (milliseconds != INFINITE) milliseconds = milliseconds_of(end - clock_seconds());
  }
  Sleep(milliseconds);
}

#define NOTED_UNLOCK(function)                                                                               \
  static int noted_##function(void *lock) {                                                                  \
    libc_current_observer->unlocking(lock);                                                                  \
    function(lock);                                                                                          \
    return 0;                                                                                                \
  }
#define NOTED_LOCKS(function, unlock)                                                                        \
  NOTED_UNLOCK(unlock)                                                                                       \
  static int noted_Try##function(void *lock) {                                                               \
    if (!Try##function(lock)) return false;                                                                  \
    libc_current_observer->locked(lock, noted_##unlock);                                                     \
    return true;                                                                                             \
  }                                                                                                          \
  static void noted_##function(void *lock) {                                                                 \
    await_lock(lock, noted_Try##function, __builtin_return_address(0));                                      \
  }
NOTED_LOCKS(EnterCriticalSection, LeaveCriticalSection)
NOTED_LOCKS(AcquireSRWLockExclusive, ReleaseSRWLockExclusive)
NOTED_LOCKS(AcquireSRWLockShared, ReleaseSRWLockShared)

NOTED_UNLOCK(_unlock_file)
static void noted__lock_file(void *stream) {
  _lock_file(stream);
  libc_current_observer->locked(stream, noted__unlock_file);
}

/* msvcrt.dll has no _lock_file, so a DLL has MinGW's own, which locks the first streams by their numbers. */
typedef void numbered_lock(int number);

static numbered_lock *find_in_msvcrt(numbered_lock *_Atomic *found, const char *name) {
  if (!*found) *found = (numbered_lock *)library_loaded_symbol("msvcrt.dll", name);
  return *found;
}

static int noted_unlock(void *number) {
  static numbered_lock *_Atomic unlock;
  libc_current_observer->unlocking(number);
  find_in_msvcrt(&unlock, "_unlock")((int)(intptr_t)number);
  return 0;
}

static void noted_lock(int number) {
  static numbered_lock *_Atomic lock;
  find_in_msvcrt(&lock, "_lock")(number);
  libc_current_observer->locked((void *)(intptr_t)number, noted_unlock);
}

static void noted_unlock_number(int number) {
  noted_unlock((void *)(intptr_t)number);
}

/* TinyCC's code prints with Kiln's copy of MinGW's printf, which locks the stream where nothing can release
 * it. So the arguments are read once before that, and a bad pointer is met outside the lock. */
static int careful_vfprintf(FILE *stream, const char *format, va_list arguments) {
  va_list copy;
  va_copy(copy, arguments);
  __mingw_vsnprintf(NULL, 0, format, copy);
  va_end(copy);
  return __mingw_vfprintf(stream, format, arguments);
}

static int careful_vprintf(const char *format, va_list arguments) {
  return careful_vfprintf(stdout, format, arguments);
}

static int careful_fprintf(FILE *stream, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int count = careful_vfprintf(stream, format, arguments);
  va_end(arguments);
  return count;
}

static int careful_printf(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int count = careful_vfprintf(stdout, format, arguments);
  va_end(arguments);
  return count;
}

/* atexit is not in the C library, but is linked into each program, so TinyCC's code uses Kiln's. A DLL asks
 * for the __cxa_guard functions here, in place of the C++ library's. */
const named_address libc_wrappers[] = {
    {"atexit", (void *)atexit},
    {"Sleep", (void *)stoppable_sleep},
    {"EnterCriticalSection", (void *)noted_EnterCriticalSection},
    {"TryEnterCriticalSection", (void *)noted_TryEnterCriticalSection},
    {"LeaveCriticalSection", (void *)noted_LeaveCriticalSection},
    {"AcquireSRWLockExclusive", (void *)noted_AcquireSRWLockExclusive},
    {"TryAcquireSRWLockExclusive", (void *)noted_TryAcquireSRWLockExclusive},
    {"ReleaseSRWLockExclusive", (void *)noted_ReleaseSRWLockExclusive},
    {"AcquireSRWLockShared", (void *)noted_AcquireSRWLockShared},
    {"TryAcquireSRWLockShared", (void *)noted_TryAcquireSRWLockShared},
    {"ReleaseSRWLockShared", (void *)noted_ReleaseSRWLockShared},
    {"_lock_file", (void *)noted__lock_file},
    {"_unlock_file", (void *)noted__unlock_file},
    {"_lock", (void *)noted_lock},
    {"_unlock", (void *)noted_unlock_number},
    {"__cxa_guard_acquire", (void *)libc_guard_acquire},
    {"__cxa_guard_release", (void *)libc_guard_release},
    {"__cxa_guard_abort", (void *)libc_guard_abort},
    {NULL, NULL}};

const named_address libc_capturing_wrappers[] = {{"abort", (void *)libc_catch_abort},
                                                 {"exit", (void *)catch_exit},
                                                 {"_exit", (void *)catch__exit},
                                                 {"_Exit", (void *)catch__Exit},
                                                 {"ExitProcess", (void *)catch_ExitProcess},
                                                 {"ExitThread", (void *)catch_ExitThread},
                                                 {"_endthread", (void *)catch_endthread},
                                                 {"_endthreadex", (void *)catch__endthreadex},
                                                 {"__mingw_printf", (void *)careful_printf},
                                                 {"__mingw_fprintf", (void *)careful_fprintf},
                                                 {"__mingw_vprintf", (void *)careful_vprintf},
                                                 {"__mingw_vfprintf", (void *)careful_vfprintf},
                                                 {"_assert", (void *)catch_assert},
                                                 {"_wassert", (void *)catch_wide_assert},
                                                 {NULL, NULL}};

/* A library may have another C library than Kiln's, with signals of its own; and an assertion opens a window.
 */
const named_address libc_library_wrappers[] = {{"abort", (void *)libc_catch_abort},
                                               {"exit", (void *)catch_exit},
                                               {"_assert", (void *)catch_assert},
                                               {"_wassert", (void *)catch_wide_assert},
                                               {NULL, NULL}};
