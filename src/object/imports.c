#include "object/imports.h"

#include <link.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/fork.h"
#include "os/library.h"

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

imports_outcome imports_replace(void *library, const char *name, void *function) {
  static mutex replacing;
  imports found = {.base = (uintptr_t)library_base(library)};
  if (found.base) dl_iterate_phdr(find_imports, &found);
  if (!found.relocations || !found.symbols || !found.names) return IMPORTS_ABSENT;
  for (const Elf64_Rela *item = found.relocations; item < found.relocations + found.count; item++) {
    if (strcmp(found.names + found.symbols[ELF64_R_SYM(item->r_info)].st_name, name) != 0) continue;
    fork_lock(&replacing);
    bool ok = replace_import(&found, item, (uintptr_t)function);
    fork_unlock(&replacing);
    return ok ? IMPORTS_REPLACED : IMPORTS_FAILED;
  }
  return IMPORTS_ABSENT;
}
