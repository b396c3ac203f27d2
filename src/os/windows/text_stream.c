/* Windows' C library has no streams of the program's own making, so one is a pipe, with a thread that reads
 * it. */
#include "os/text_stream.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "os/windows/system.h"

enum { PIECE_BYTES = 64 << 10 };

typedef struct reader {
  HANDLE pipe, thread;
  bool has_failed;
  char bytes[PIECE_BYTES], stream_buffer[PIECE_BYTES];
} reader;

static DWORD WINAPI keep_reading(void *argument) {
  const text_sink *sink = argument;
  reader *self = sink->helper;
  for (DWORD count; !self->has_failed && ReadFile(self->pipe, self->bytes, sizeof self->bytes, &count, NULL);)
    self->has_failed = !sink->write(sink->user, self->bytes, count);
  CloseHandle(self->pipe);
  return 0;
}

FILE *text_stream_open(text_sink *sink) {
  reader *self = sink->helper = calloc(1, sizeof *self);
  HANDLE writing;
  if (!self || !CreatePipe(&self->pipe, &writing, NULL, PIECE_BYTES)) return free(self), NULL;
  FILE *stream = stream_of(writing, "w");
  if (stream && (self->thread = CreateThread(NULL, 0, keep_reading, sink, 0, NULL))) {
    setvbuf(stream, self->stream_buffer, _IOFBF, sizeof self->stream_buffer);
    return stream;
  }
  if (stream) fclose(stream);
  CloseHandle(self->pipe);
  free(self);
  return NULL;
}

bool text_stream_close(FILE *stream, text_sink *sink) {
  reader *self = sink->helper;
  bool ok = fclose(stream) == 0;
  WaitForSingleObject(self->thread, INFINITE);
  CloseHandle(self->thread);
  ok = ok && !self->has_failed;
  free(self);
  return ok;
}

typedef struct saved_locale {
  int mode;
  char name[];
} saved_locale;

/* msvcrt.dll has one locale for all threads, so there a host that has chosen another has it changed for a
 * moment. The Universal C Runtime has one for each. */
void *plain_locale_begin(void) {
  const char *name = strcmp(localeconv()->decimal_point, ".") == 0 ? "" : setlocale(LC_NUMERIC, NULL);
  saved_locale *saved = name ? malloc(sizeof *saved + strlen(name) + 1) : NULL;
  if (!saved) return NULL;
  memcpy(saved->name, name, strlen(name) + 1);
  if (!*name) return saved;
  saved->mode = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
  setlocale(LC_NUMERIC, "C");
  return saved;
}

void plain_locale_end(void *previous) {
  saved_locale *saved = previous;
  if (saved && *saved->name) {
    setlocale(LC_NUMERIC, saved->name);
    if (saved->mode > 0) _configthreadlocale(saved->mode);
  }
  free(saved);
}
