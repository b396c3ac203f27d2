/* The dynamic linker opens a file only once, so a second instance is opened from a copy in memory. That copy
 * has holes wherever the linker need not look. It names no constructors, and none of the relative
 * relocations, which only add the base and are nearly all that a large library has. Once it is linked, the
 * file's own pages are mapped over the holes, and those two jobs are done from here. */
#include "object/second_instance.h"

#include <string.h>

#include "arch/cpu.h"
#include "object/elf/segments.h"
#include "object/image.h"
#include "os/mapping.h"

typedef struct relocation_list {
  const Elf64_Rela *items;
  size_t count;
} relocation_list;

typedef struct original {
  const second_instance *instance;
  segments library;
  const Elf64_Shdr *sections, *sections_end;
  relocation_list relative, linked[2]; /* the linker applies the last two */
  bool needs_whole_copy;               /* and then it applies all */
} original;

static relocation_list relocations_of(const segments *library, Elf64_Sxword table, Elf64_Sxword size) {
  const Elf64_Rela *items = segments_table(library, table);
  return (relocation_list){items, items ? segments_value(library, size) / sizeof *items : 0};
}

/* Whether the linker would run the library's code, write to it, or copy thread-locals that are not yet
 * relocated; or no sections tell what it reads. */
static bool needs_whole_copy(const original *file) {
  enum { PACKED_RELOCATIONS = 36 }; /* DT_RELR, which older headers lack */
  const segments *library = &file->library;
  for (const relocation_list *list = file->linked; list < file->linked + 2; list++) {
    for (size_t i = 0; i < list->count; i++) {
      if (ELF64_R_TYPE(list->items[i].r_info) == cpu_own_family.elf_resolver_relocation) return true;
    }
  }
  for (const Elf64_Phdr *segment = library->first; segment < library->end; segment++) {
    for (size_t i = 0; segment->p_type == PT_TLS && segment->p_filesz && i < file->relative.count; i++) {
      if (file->relative.items[i].r_offset - segment->p_vaddr < segment->p_filesz) return true;
    }
  }
  return file->sections == file->sections_end || segments_value(library, PACKED_RELOCATIONS) ||
         segments_value(library, DT_FLAGS) & DF_TEXTREL;
}

static original describe(const second_instance *instance) {
  original file = {.instance = instance, .library = segments_of_file(instance->bytes)};
  const Elf64_Ehdr *header = (const void *)instance->bytes;
  file.sections = (const void *)(instance->bytes + header->e_shoff);
  file.sections_end = file.sections + header->e_shnum;
  relocation_list all = relocations_of(&file.library, DT_RELA, DT_RELASZ);
  size_t leading = segments_value(&file.library, DT_RELACOUNT);
  file.linked[0] = all;
  file.linked[1] = relocations_of(&file.library, DT_JMPREL, DT_PLTRELSZ);
  if (leading && leading <= all.count) {
    file.relative = (relocation_list){all.items, leading};
    file.linked[0] = (relocation_list){all.items + leading, all.count - leading};
  }
  file.needs_whole_copy = needs_whole_copy(&file);
  if (file.needs_whole_copy) file.relative.count = 0;
  return file;
}

static uint64_t page_of(uint64_t address) {
  return address - address % mapping_page_bytes();
}

/* Lowers `first` to the start of a range, or of its part that lies after `from`. */
static uint64_t lower_to(uint64_t first, uint64_t from, uint64_t start, uint64_t size) {
  if (!size || start + size <= from) return first;
  if (start < from) start = from;
  return start < first ? start : first;
}

/* Its relocations apart, which are copied by themselves. */
static bool is_read_by_linker(const Elf64_Shdr *section) {
  if (!(section->sh_flags & SHF_ALLOC) || section->sh_type == SHT_NOBITS) return false;
  bool is_unwinding = section->sh_type >= SHT_LOPROC && section->sh_type <= SHT_HIPROC;
  bool is_plain = section->sh_type == SHT_PROGBITS || section->sh_type == SHT_RELA || is_unwinding;
  return !is_plain || section->sh_flags & SHF_TLS;
}

/* The first page of a segment, from the page at `from`, that the linker reads or writes; or else its last,
 * which the linker may pad with zeros. */
static uint64_t next_linked_page(const original *file, const Elf64_Phdr *segment, uint64_t from) {
  uint64_t first = segment->p_vaddr + segment->p_filesz - 1;
  for (const relocation_list *list = file->linked; list < file->linked + 2; list++) {
    for (size_t i = 0; i < list->count; i++) /* a thread-local's descriptor takes two words */
      first = lower_to(first, from, list->items[i].r_offset, 2 * sizeof(void *));
  }
  for (const Elf64_Shdr *section = file->sections; section < file->sections_end; section++) {
    if (is_read_by_linker(section)) first = lower_to(first, from, section->sh_addr, section->sh_size);
  }
  return page_of(first);
}

/* Where the file's part of a loadable segment ends, or 0 if there is none. */
static uint64_t end_of(const Elf64_Phdr *segment) {
  return segment->p_type == PT_LOAD && segment->p_filesz ? segment->p_vaddr + segment->p_filesz : 0;
}

static size_t offset_of(const Elf64_Phdr *segment, uint64_t address) {
  return segment->p_offset + address - segment->p_vaddr;
}

/* Copies a range of the file, as far as it goes. */
static bool copy_range(const original *file, const memory_file *copy, size_t offset, size_t size) {
  size_t room = (size_t)file->instance->reader.size - offset;
  return memory_file_write(copy, offset, file->library.file + offset, size < room ? size : room);
}

static bool copy_table(const original *file, const memory_file *copy, const void *table, size_t size) {
  return !size || copy_range(file, copy, (size_t)((const char *)table - file->library.file), size);
}

static bool copy_linked_parts(const original *file, const memory_file *copy) {
  const segments *library = &file->library;
  size_t last_byte = (size_t)file->instance->reader.size - 1; /* it gives the copy its size */
  bool ok =
      copy_range(file, copy, last_byte, 1) && copy_range(file, copy, 0, sizeof(Elf64_Ehdr)) &&
      copy_table(file, copy, library->first, (size_t)(library->end - library->first) * sizeof(Elf64_Phdr));
  for (const relocation_list *list = file->linked; ok && list < file->linked + 2; list++)
    ok = copy_table(file, copy, list->items, list->count * sizeof *list->items);
  for (const Elf64_Phdr *segment = library->first; segment < library->end; segment++) {
    uint64_t page = mapping_page_bytes(), end = end_of(segment);
    for (uint64_t at = page_of(segment->p_vaddr); ok && at < end; at += page) {
      at = next_linked_page(file, segment, at);
      ok = copy_range(file, copy, offset_of(segment, at), page);
    }
  }
  return ok;
}

/* Without its name, the copy is never given to other code that asks for the library. */
static Elf64_Dyn entry_for_copy(const original *file, Elf64_Dyn entry) {
  Elf64_Sxword tag = entry.d_tag;
  if (tag == DT_INIT || tag == DT_INIT_ARRAY || tag == DT_FINI || tag == DT_FINI_ARRAY || tag == DT_SONAME)
    return (Elf64_Dyn){DT_DEBUG, {0}};
  if (tag == DT_RELA) entry.d_un.d_ptr += file->relative.count * sizeof(Elf64_Rela);
  if (tag == DT_RELASZ) entry.d_un.d_val -= file->relative.count * sizeof(Elf64_Rela);
  if (tag == DT_RELACOUNT) entry.d_un.d_val -= file->relative.count;
  return entry;
}

static bool write_copy(const original *file, const memory_file *copy) {
  const segments *library = &file->library;
  bool ok = file->needs_whole_copy ? copy_range(file, copy, 0, SIZE_MAX) : copy_linked_parts(file, copy);
  for (const Elf64_Dyn *entry = library->dynamic; ok && entry->d_tag != DT_NULL; entry++) {
    Elf64_Dyn changed = entry_for_copy(file, *entry);
    ok = memory_file_write(copy, (size_t)((const char *)entry - library->file), &changed, sizeof changed);
  }
  return ok;
}

static bool fill_holes(const original *file, const Elf64_Phdr *segment, char *base) {
  mapping_access access = segment->p_flags & PF_X ? MAPPING_EXECUTE : MAPPING_READ;
  if (segment->p_flags & PF_W) access = segment->p_flags & PF_X ? MAPPING_ANY : MAPPING_WRITE;
  uint64_t page = mapping_page_bytes(), end = end_of(segment);
  for (uint64_t at = page_of(segment->p_vaddr), kept; at < end; at = kept + page) {
    kept = next_linked_page(file, segment, at);
    if (kept > at &&
        !mapping_from_file(&file->instance->reader, offset_of(segment, at), kept - at, base + at, access))
      return false;
  }
  return true;
}

/* Sets the access to the pages that the linker has made read-only after its own relocations. */
static bool protect_sealed(const segments *library, char *base, mapping_access access) {
  for (const Elf64_Phdr *segment = library->first; segment < library->end; segment++) {
    uint64_t start = page_of(segment->p_vaddr), end = page_of(segment->p_vaddr + segment->p_memsz);
    if (segment->p_type == PT_GNU_RELRO && start < end)
      return mapping_protect(base + start, end - start, access);
  }
  return true;
}

static bool complete(const original *file, char *base) {
  const segments *library = &file->library;
  for (const Elf64_Phdr *segment = library->first; segment < library->end; segment++) {
    if (!fill_holes(file, segment, base)) return false;
  }
  if (!protect_sealed(library, base, MAPPING_WRITE)) return false;
  for (size_t i = 0; i < file->relative.count; i++) {
    char *address = base + file->relative.items[i].r_addend;
    memcpy(base + file->relative.items[i].r_offset, &address, sizeof address);
  }
  return protect_sealed(library, base, MAPPING_READ);
}

static void run_constructors(const segments *library, char *base) {
  uint64_t first = segments_value(library, DT_INIT);
  size_t count = segments_value(library, DT_INIT_ARRAYSZ) / sizeof(void *);
  void *const *others = (const void *)(base + segments_value(library, DT_INIT_ARRAY));
  if (first) library_run_constructor(base + first);
  for (size_t i = 0; i < count; i++) library_run_constructor(others[i]);
}

static bool map_original(second_instance *instance, const char *path, error_info *error) {
  object_image image;
  if (!file_reader_open(&instance->reader, path, error)) return false;
  size_t size = (size_t)instance->reader.size;
  instance->bytes = mapping_from_file(&instance->reader, 0, size, NULL, MAPPING_READ);
  if (!instance->bytes) return error_set_errno(error, "cannot read %s", path);
  if (!image_open(&image, instance->bytes, size, error) || !image_check_whole(&image, error)) return false;
  return image.is_shared || error_set(error, "%s is no shared library", path);
}

static void close_original(second_instance *instance) {
  mapping_free(instance->bytes, (size_t)instance->reader.size);
  file_reader_close(&instance->reader);
}

static void *link_copy(const second_instance *instance, error_info *error) {
  original file = describe(instance);
  memory_file copy = {0};
  void *library = NULL;
  if (memory_file_create(&copy) && write_copy(&file, &copy))
    library = library_open_memory_file(&copy, error);
  else
    error_set_errno(error, "cannot hold a library in memory");
  memory_file_free(&copy);
  return library;
}

bool second_instance_link(second_instance *instance, const char *path, error_info *error) {
  *instance = (second_instance){0};
  if (map_original(instance, path, error)) instance->library = link_copy(instance, error);
  if (!instance->library) close_original(instance);
  return instance->library;
}

bool second_instance_start(second_instance *instance, error_info *error) {
  original file = describe(instance);
  char *base = library_base(instance->library);
  if (!file.needs_whole_copy && !complete(&file, base)) {
    error_set_errno(error, "cannot map a library's code");
    second_instance_abandon(instance);
    return false;
  }
  run_constructors(&file.library, base);
  close_original(instance);
  return true;
}

void second_instance_abandon(second_instance *instance) {
  library_close(instance->library);
  close_original(instance);
}
