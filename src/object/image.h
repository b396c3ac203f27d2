/* Reading and patching ELF files held in memory. Every offset is checked, so any bytes are safe. */
#ifndef KILN_OBJECT_IMAGE_H
#define KILN_OBJECT_IMAGE_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct elf_image {
  const unsigned char *bytes;
  size_t size;
  size_t sections_offset, section_count;
  size_t symbols_offset, symbol_count, symbol_names_section; /* dynamic symbols if it has them */
  bool is_shared, is_object;                                 /* or neither, for a program */
} elf_image;

typedef struct image_symbol {
  const char *name;
  uint64_t value, size;
  size_t section;
  bool is_defined;
} image_symbol;

typedef struct image_segment {
  uint64_t address, size; /* without the zeros that take no room in the file */
  uint64_t offset;        /* in the file */
  bool is_code, is_writable;
} image_segment;

bool image_is_elf(const void *bytes, size_t size);

/* Refuses a file for another processor. */
bool image_open(elf_image *image, const void *bytes, size_t size, error_info *error);

/* Refuses a file that has lost its end. The dynamic linker would map what a segment claims, and fault on the
 * part that is missing. */
bool image_check_whole(const elf_image *image, error_info *error);

image_symbol image_get_symbol(const elf_image *image, size_t index);

/* Returns null if the symbol has no bytes in the file. */
const void *image_symbol_bytes(const elf_image *image, const image_symbol *symbol);

/* Iterates over the segments that are loaded, from a `position` of 0. */
bool image_next_segment(const elf_image *image, size_t *position, image_segment *segment);

/* How far a shared library's code and data reach from its base. */
size_t image_extent(const elf_image *image);

/* In `copy`, a copy of the image's bytes, makes the symbol stand for `address`. The dynamic linker then uses
 * that and searches nowhere, which gives a library its own view of imports and of the host's symbols. */
void image_bind_symbol(const elf_image *image, void *copy, size_t index, void *address);

#endif
