/* The loader opens a file only once, so a twin is opened from a copy in memory. That copy has holes for the
 * segments that the loader does not read, and names no constructors. Once it is open, the file's own pages
 * are mapped over the holes, and the constructors are run from here. */
#include "object/second_instance.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/library.h"

typedef struct original {
  int descriptor;
  size_t size;
  const char *bytes;
  const Elf64_Phdr *segments, *segments_end;
  const Elf64_Dyn *dynamic;
  bool runs_while_loading; /* so the copy can have no holes */
} original;

static uint64_t dynamic_value(const original *file, Elf64_Sxword tag) {
  const Elf64_Dyn *entry = file->dynamic;
  while (entry->d_tag != DT_NULL && entry->d_tag != tag) entry++;
  return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

static bool holds(const Elf64_Phdr *segment, uint64_t address) {
  return segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz;
}

static bool calls_resolver(const original *file, Elf64_Sxword table, Elf64_Sxword size) {
  uint64_t address = dynamic_value(file, table), count = dynamic_value(file, size) / sizeof(Elf64_Rela);
  for (const Elf64_Phdr *segment = file->segments; segment < file->segments_end; segment++) {
    if (!holds(segment, address)) continue;
    const Elf64_Rela *relocations =
        (const void *)(file->bytes + segment->p_offset + address - segment->p_vaddr);
    for (uint64_t i = 0; i < count; i++) {
      if (ELF64_R_TYPE(relocations[i].r_info) == R_X86_64_IRELATIVE) return true;
    }
  }
  return false;
}

static void read_headers(original *file) {
  const Elf64_Ehdr *header = (const void *)file->bytes;
  static const Elf64_Dyn none = {DT_NULL, {0}};
  file->segments = (const void *)(file->bytes + header->e_phoff);
  file->segments_end = file->segments + header->e_phnum;
  file->dynamic = &none;
  for (const Elf64_Phdr *segment = file->segments; segment < file->segments_end; segment++) {
    if (segment->p_type == PT_DYNAMIC) file->dynamic = (const void *)(file->bytes + segment->p_offset);
  }
  file->runs_while_loading =
      calls_resolver(file, DT_RELA, DT_RELASZ) || calls_resolver(file, DT_JMPREL, DT_PLTRELSZ);
}

static bool is_hole(const original *file, const Elf64_Phdr *segment) {
  static const Elf64_Sxword tables[] = {DT_STRTAB, DT_SYMTAB, DT_HASH,   DT_GNU_HASH, DT_RELA,
                                        DT_JMPREL, DT_VERSYM, DT_VERDEF, DT_VERNEED};
  if (file->runs_while_loading || segment->p_type != PT_LOAD || segment->p_flags & PF_W) return false;
  for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
    if (holds(segment, dynamic_value(file, tables[i]))) return false;
  }
  return true;
}

static bool write_at(int copy, uint64_t offset, const void *bytes, size_t size) {
  return lseek(copy, (off_t)offset, SEEK_SET) >= 0 && file_write_all(copy, bytes, size);
}

static bool write_copy(const original *file, int copy) {
  static const Elf64_Dyn ignored = {DT_DEBUG, {0}};
  bool ok = ftruncate(copy, (off_t)file->size) == 0 && write_at(copy, 0, file->bytes, sizeof(Elf64_Ehdr));
  for (const Elf64_Phdr *segment = file->segments; ok && segment < file->segments_end; segment++) {
    if (segment->p_type == PT_LOAD && !is_hole(file, segment))
      ok = write_at(copy, segment->p_offset, file->bytes + segment->p_offset, segment->p_filesz);
  }
  for (const Elf64_Dyn *entry = file->dynamic; ok && entry->d_tag != DT_NULL; entry++) {
    Elf64_Sxword tag = entry->d_tag;
    if (tag == DT_INIT || tag == DT_INIT_ARRAY || tag == DT_FINI || tag == DT_FINI_ARRAY)
      ok = write_at(copy, (uint64_t)((const char *)entry - file->bytes), &ignored, sizeof ignored);
  }
  return ok;
}

static bool fill_holes(const original *file, char *base) {
  for (const Elf64_Phdr *segment = file->segments; segment < file->segments_end; segment++) {
    size_t lead = segment->p_vaddr % (size_t)sysconf(_SC_PAGESIZE);
    int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    if (is_hole(file, segment) &&
        mmap(base + segment->p_vaddr - lead, segment->p_filesz + lead, protection, MAP_PRIVATE | MAP_FIXED,
             file->descriptor, (off_t)(segment->p_offset - lead)) == MAP_FAILED)
      return false;
  }
  return true;
}

static void run_constructors(const original *file, char *base) {
  typedef void (*constructor)(int count, char **arguments, char **environment);
  static char *no_arguments[] = {NULL};
  uint64_t first = dynamic_value(file, DT_INIT),
           count = dynamic_value(file, DT_INIT_ARRAYSZ) / sizeof(void *);
  const constructor *others = (const void *)(base + dynamic_value(file, DT_INIT_ARRAY));
  if (first) ((constructor)(void *)(base + first))(0, no_arguments, environ);
  for (uint64_t i = 0; i < count; i++) others[i](0, no_arguments, environ);
}

static void *open_copy(const original *file, error_info *error) {
  void *twin = NULL;
  int copy = memfd_create("kiln", MFD_CLOEXEC);
  if (copy >= 0 && write_copy(file, copy))
    twin = library_open_descriptor(copy, error);
  else
    error_set_errno(error, "cannot hold a library in memory");
  if (copy >= 0) close(copy);
  if (!twin) return NULL;
  if (!fill_holes(file, library_base(twin))) {
    error_set_errno(error, "cannot map a library's code");
    library_close(twin);
    return NULL;
  }
  run_constructors(file, library_base(twin));
  return twin;
}

void *second_instance_open(const char *path, error_info *error) {
  original file = {.descriptor = open(path, O_RDONLY | O_CLOEXEC), .bytes = MAP_FAILED};
  struct stat status;
  void *twin = NULL;
  if (file.descriptor >= 0 && fstat(file.descriptor, &status) == 0) {
    file.size = (size_t)status.st_size;
    file.bytes = mmap(NULL, file.size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  }
  if (file.bytes != MAP_FAILED) {
    read_headers(&file);
    twin = open_copy(&file, error);
    munmap((void *)file.bytes, file.size);
  } else {
    error_set_errno(error, "cannot read %s", path);
  }
  if (file.descriptor >= 0) close(file.descriptor);
  return twin;
}
