#include "base/signal_guard.h"

#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/library.h"

/* Global because signal handlers are. */
static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_guarding;

static bool is_guarded(int number) {
  return is_guarding && (number == SIGINT || number == SIGTERM);
}

static int guarded_sigaction(int number, const struct sigaction *action, struct sigaction *previous) {
  return sigaction(number, is_guarded(number) ? NULL : action, previous);
}

static sighandler_t guarded_signal(int number, sighandler_t handler) {
  struct sigaction current;
  if (!is_guarded(number)) return signal(number, handler);
  return sigaction(number, NULL, &current) == 0 ? current.sa_handler : SIG_ERR;
}

/* The calls that a loaded library makes through its procedure linkage table. */
typedef struct imports {
  uintptr_t base, sealed_from, sealed_to; /* the loader has made the pages in that range read-only */
  const Elf64_Rela *relocations;
  size_t count;
  const Elf64_Sym *symbols;
  const char *names;
} imports;

static uintptr_t page_of(uintptr_t address) {
  return address & -(uintptr_t)sysconf(_SC_PAGESIZE);
}

static void read_dynamic_section(imports *found, const Elf64_Dyn *entry) {
  for (; entry->d_tag != DT_NULL; entry++) {
    uintptr_t value = entry->d_un.d_ptr; /* some loaders have added the base to addresses, and some not */
    const void *address = (const void *)(value < found->base ? found->base + value : value);
    if (entry->d_tag == DT_JMPREL) found->relocations = address;
    if (entry->d_tag == DT_PLTRELSZ) found->count = value / sizeof *found->relocations;
    if (entry->d_tag == DT_SYMTAB) found->symbols = address;
    if (entry->d_tag == DT_STRTAB) found->names = address;
  }
}

static int find_imports(struct dl_phdr_info *object, size_t size, void *context) {
  imports *found = context;
  (void)size;
  if (object->dlpi_addr != found->base) return 0;
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const Elf64_Phdr *segment = &object->dlpi_phdr[i];
    uintptr_t start = found->base + segment->p_vaddr;
    if (segment->p_type == PT_DYNAMIC) read_dynamic_section(found, (const Elf64_Dyn *)start);
    if (segment->p_type != PT_GNU_RELRO) continue;
    found->sealed_from = page_of(start);
    found->sealed_to = page_of(start + segment->p_memsz);
  }
  return 1;
}

static bool replace_import(const imports *found, const Elf64_Rela *relocation, uintptr_t function) {
  uintptr_t *slot = (uintptr_t *)(found->base + relocation->r_offset), page = page_of((uintptr_t)slot);
  bool is_sealed = page >= found->sealed_from && page < found->sealed_to;
  if (*slot == function) return true;
  if (is_sealed && mprotect((void *)page, 1, PROT_READ | PROT_WRITE) != 0) return false;
  *slot = function;
  if (is_sealed) mprotect((void *)page, 1, PROT_READ);
  return true;
}

bool signal_guard_divert(void *library) {
  static pthread_mutex_t diverting = PTHREAD_MUTEX_INITIALIZER;
  imports found = {.base = (uintptr_t)library_base(library)};
  if (found.base) dl_iterate_phdr(find_imports, &found);
  if (!found.relocations || !found.symbols || !found.names) return false;
  bool any = false, all = true;
  pthread_mutex_lock(&diverting);
  for (const Elf64_Rela *item = found.relocations; item < found.relocations + found.count; item++) {
    const char *name = found.names + found.symbols[ELF64_R_SYM(item->r_info)].st_name;
    uintptr_t function = strcmp(name, "signal") == 0      ? (uintptr_t)guarded_signal
                         : strcmp(name, "sigaction") == 0 ? (uintptr_t)guarded_sigaction
                                                          : 0;
    if (!function) continue;
    any = true;
    all = replace_import(&found, item, function) && all;
  }
  pthread_mutex_unlock(&diverting);
  return any && all;
}

void signal_guard_begin(signal_guard *guard, bool diverted) {
  sigset_t held;
  sigemptyset(&held);
  sigaddset(&held, SIGINT);
  sigaddset(&held, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &held, &guard->mask);
  pthread_mutex_lock(&one_at_a_time);
  is_guarding = true;
  guard->restores = !diverted; /* otherwise any change is the host's own, from another thread */
  sigaction(SIGINT, NULL, &guard->interrupt);
  sigaction(SIGTERM, NULL, &guard->terminate);
}

void signal_guard_end(const signal_guard *guard) {
  if (guard->restores) {
    sigaction(SIGINT, &guard->interrupt, NULL);
    sigaction(SIGTERM, &guard->terminate, NULL);
  }
  is_guarding = false;
  pthread_mutex_unlock(&one_at_a_time);
  pthread_sigmask(SIG_SETMASK, &guard->mask, NULL);
}
