#include "os/executable.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *read_address(const char *text, uintptr_t *address) {
  for (*address = 0; *text != '-' && *text != ' ' && *text; text++)
    *address = *address * 16 + (uintptr_t)(*text <= '9' ? *text - '0' : *text - 'a' + 10);
  return text + 1;
}

/* A line starts "begin-end rwxp". */
void executable_each(void (*visit)(const executable_span *mapping)) {
  int descriptor = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  char chunk[4096], line[48] = "";
  size_t length = 0;
  for (ssize_t count; (count = read(descriptor, chunk, sizeof chunk)) > 0;) {
    for (ssize_t i = 0; i < count; i++) {
      if (length < sizeof line - 8) line[length++] = chunk[i];
      if (chunk[i] != '\n') continue;
      executable_span mapping;
      const char *access = read_address(read_address(line, &mapping.begin), &mapping.end);
      mapping.is_writable = access[1] == 'w';
      if (access[2] == 'x') visit(&mapping);
      length = 0;
    }
  }
  close(descriptor);
}

bool executable_allow(const executable_span *span, bool allowed) {
  int access = PROT_READ | (span->is_writable ? PROT_WRITE : 0) | (allowed ? PROT_EXEC : 0);
  return mprotect((void *)span->begin, span->end - span->begin, access) == 0;
}
