#include "cudart/fatbin.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "os/compression.h"

enum { KIND_PTX = 1, PACKED_BY_LZ4 = 0x2000, PACKED_BY_ZSTD = 0x8000, LARGEST_PTX = 1 << 30 };
static const uint32_t MAGIC = 0xba55ed50;

typedef struct fatbin_header {
  uint32_t magic;
  uint16_t version, header_size;
  uint64_t entries_size;
} fatbin_header;

typedef struct entry_header {
  uint16_t kind, version;
  uint32_t header_size;
  uint64_t padded_size;
  uint32_t packed_size, unused_1[2], architecture, unused_2[2];
  uint64_t flags, unused_3, unpacked_size;
} entry_header;

typedef struct fatbin_entry {
  entry_header header;
  const char *payload;
} fatbin_entry;

size_t fatbin_size(const void *bytes) {
  fatbin_header header;
  memcpy(&header, bytes, sizeof header);
  bool is_sound =
      header.magic == MAGIC && header.header_size >= sizeof header && header.entries_size < SIZE_MAX / 2;
  return is_sound ? header.header_size + header.entries_size : 0;
}

static bool read_entry(const char *bytes, size_t room, fatbin_entry *entry) {
  entry_header *header = &entry->header;
  if (room < sizeof *header) return false;
  memcpy(header, bytes, sizeof *header);
  if (header->header_size < sizeof *header || header->header_size > room) return false;
  entry->payload = bytes + header->header_size;
  return header->padded_size <= room - header->header_size;
}

static bool suits_better(unsigned candidate, unsigned best, unsigned wanted) {
  if (best > wanted) return candidate < best;
  return candidate > best && candidate <= wanted;
}

static bool find_ptx(const char *bytes, size_t size, unsigned architecture, fatbin_entry *best) {
  fatbin_header header;
  size_t end = size >= sizeof header ? fatbin_size(bytes) : 0;
  if (!end || end > size) return false;
  memcpy(&header, bytes, sizeof header);
  fatbin_entry entry;
  for (size_t at = header.header_size; at < end; at += entry.header.header_size + entry.header.padded_size) {
    if (!read_entry(bytes + at, end - at, &entry)) return false;
    if (entry.header.kind != KIND_PTX) continue;
    if (!best->payload || suits_better(entry.header.architecture, best->header.architecture, architecture))
      *best = entry;
  }
  return true;
}

static char *unpack(const fatbin_entry *entry, error_info *error) {
  const entry_header *header = &entry->header;
  bool is_packed = header->flags & (PACKED_BY_LZ4 | PACKED_BY_ZSTD);
  size_t size = is_packed ? header->unpacked_size : header->padded_size;
  if (size > LARGEST_PTX || (is_packed && header->packed_size > header->padded_size)) {
    error_set(error, "the fat binary is damaged, or its PTX is larger than the limit of 1 GiB");
    return NULL;
  }
  char *text = calloc(size + 1, 1);
  if (!text) {
    error_no_memory(error);
    return NULL;
  }
  if (!is_packed) return memcpy(text, entry->payload, size);
  compression_format format = header->flags & PACKED_BY_ZSTD ? COMPRESSION_ZSTD : COMPRESSION_LZ4;
  error_info reason;
  if (compression_unpack(format, entry->payload, header->packed_size, text, size, &reason)) return text;
  error_set(error, "cannot unpack the fat binary's PTX: %s", reason.message);
  free(text);
  return NULL;
}

char *fatbin_read_ptx(const void *bytes, size_t size, unsigned architecture, error_info *error) {
  fatbin_entry best = {0};
  if (!find_ptx(bytes, size, architecture, &best))
    error_set(error, "the fat binary is damaged, or in a format that Kiln does not know");
  else if (!best.payload)
    error_set(error,
              "its object has no PTX, which is all that the simulator runs; give nvcc -arch=compute_%u, "
              "and no -rdc or -dlto",
              architecture);
  else
    return unpack(&best, error);
  return NULL;
}
