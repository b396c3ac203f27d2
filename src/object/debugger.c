#include "object/debugger.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "arch/jumps.h"
#include "os/lock.h"

/* The layouts, numbers and names are those of gdb's manual, under "JIT Compilation Interface". */
enum { PROTOCOL_VERSION = 1, ACTION_REGISTER = 1 };

typedef struct entry {
  struct entry *next, *previous;
  const void *file;
  uint64_t size;
} entry;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
static volatile struct {
  uint32_t version, action;
  entry *relevant, *first;
} __jit_debug_descriptor __attribute__((used)) = {.version = PROTOCOL_VERSION};

/* The debugger keeps a breakpoint here. */
__attribute__((used, noinline)) static void __jit_debug_register_code(void) {
  __asm__ volatile("" ::: "memory");
}
/* NOLINTEND(bugprone-reserved-identifier) */

bool debugger_is_attached(void) {
  return jumps_has_breakpoint((const void *)__jit_debug_register_code);
}

bool debugger_add_symbols(const void *file, size_t size) {
  static mutex lock;
  entry *added = malloc(sizeof *added + size);
  if (!added) return false;
  mutex_lock(&lock);
  *added = (entry){.next = __jit_debug_descriptor.first, .file = memcpy(added + 1, file, size), .size = size};
  if (added->next) added->next->previous = added;
  __jit_debug_descriptor.first = added;
  __jit_debug_descriptor.relevant = added;
  __jit_debug_descriptor.action = ACTION_REGISTER;
  __jit_debug_register_code();
  mutex_unlock(&lock);
  return true;
}
