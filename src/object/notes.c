#include "object/notes.h"

#include <link.h>
#include <stdint.h>
#include <string.h>

typedef struct note_search {
  const char *owner;
  const void **found;
  size_t capacity, count;
} note_search;

static size_t round_up(size_t size, size_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

static void search_segment(note_search *search, const char *start, size_t size, size_t alignment) {
  size_t owner_size = strlen(search->owner) + 1;
  ElfW(Nhdr) note;
  int32_t distance;
  for (size_t at = 0; at + sizeof note <= size;) {
    memcpy(&note, start + at, sizeof note);
    const char *owner = start + at + sizeof note;
    size_t content = round_up(at + sizeof note + note.n_namesz, alignment);
    at = round_up(content + note.n_descsz, alignment);
    if (at > size || note.n_namesz != owner_size || note.n_descsz != sizeof distance ||
        memcmp(owner, search->owner, owner_size) != 0)
      continue;
    memcpy(&distance, start + content, sizeof distance);
    if (search->count < search->capacity) search->found[search->count] = start + content + distance;
    search->count++;
  }
}

static int search_object(struct dl_phdr_info *object, size_t size, void *search) {
  (void)size;
  if (strncmp(object->dlpi_name, "/proc/", strlen("/proc/")) == 0) return 0;
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    if (segment->p_type != PT_NOTE) continue;
    search_segment(search, (const char *)(object->dlpi_addr + segment->p_vaddr), segment->p_memsz,
                   segment->p_align == 8 ? 8 : 4);
  }
  return 0;
}

size_t notes_find(const char *owner, const void **found, size_t capacity) {
  note_search search = {.owner = owner, .found = found, .capacity = capacity};
  dl_iterate_phdr(search_object, &search);
  return search.count;
}
