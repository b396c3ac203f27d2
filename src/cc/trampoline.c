/* Trampolines come in pairs of pages: code that never changes, then data at the same offset a page later. */
#include "cc/trampoline.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "base/fork.h"
#include "base/mapping.h"

enum { PER_PAGE = PAGE_BYTES / sizeof(trampoline), KEPT_FREE = PER_PAGE / 2 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static trampoline *oldest_free, *newest_free;
static size_t free_count;

__attribute__((tls_model("initial-exec"), used)) _Thread_local trampoline *trampoline_last_entered;

/* r10 and r11 carry no arguments, so the callback's own pass through untouched. */
void trampoline_enter_callback(void);
__asm__(".pushsection .text\n"
        ".hidden trampoline_enter_callback\n"
        ".globl trampoline_enter_callback\n"
        ".type trampoline_enter_callback, @function\n"
        "trampoline_enter_callback:\n"
        "  movq trampoline_last_entered@gottpoff(%rip), %r11\n"
        "  movq %r10, %fs:(%r11)\n"
        "  jmp *8(%r10)\n"
        ".popsection\n");

static void add_free(trampoline *t) {
  t->next_free = NULL;
  *(free_count++ ? &newest_free->next_free : &oldest_free) = t;
  newest_free = t;
}

static void add_page(void) {
  /* lea data(%rip), %r10; jmp *data(%rip) */
  unsigned char code[] = {0x4c, 0x8d, 0x15, 0, 0, 0, 0, 0xff, 0x25, 0, 0, 0, 0};
  memcpy(code + 3, &(int32_t){PAGE_BYTES - 7}, 4);
  memcpy(code + 9, &(int32_t){PAGE_BYTES - 13}, 4);
  char *pages = mapping_allocate(2 * PAGE_BYTES);
  if (!pages) return;
  for (size_t i = 0; i < PER_PAGE; i++) memcpy(pages + i * sizeof(trampoline), code, sizeof code);
  if (!mapping_protect(pages, PAGE_BYTES, MAPPING_EXECUTE)) {
    mapping_free(pages, 2 * PAGE_BYTES);
    return;
  }
  for (size_t i = 0; i < PER_PAGE; i++) add_free((trampoline *)(pages + PAGE_BYTES) + i);
}

trampoline *trampoline_new(void *target) {
  fork_lock(&lock);
  if (free_count <= KEPT_FREE) add_page();
  trampoline *t = free_count ? oldest_free : NULL;
  if (t) {
    oldest_free = t->next_free;
    free_count--;
    t->target = target;
  }
  fork_unlock(&lock);
  return t;
}

void trampoline_free(trampoline *t, void *expired) {
  t->target = expired;
  t->user = NULL;
  fork_lock(&lock);
  add_free(t);
  fork_unlock(&lock);
}

void *trampoline_code(const trampoline *t) {
  return (char *)t - PAGE_BYTES;
}

void trampoline_make_callback(trampoline *t, void *stub, void *user) {
  t->stub = stub;
  t->user = user;
  t->target = (void *)trampoline_enter_callback;
}

trampoline *trampoline_entered(void) {
  return trampoline_last_entered;
}
