// The bytes of global and page-locked memory that one kernel, copy or fill touches, exactly, and from where.
//
// A kernel's accesses are gathered in bitmaps, one for each page and source location. Sealing turns them into
// sorted ranges where it can. Past a limit of size nothing more is gathered, so a race may be missed.
#ifndef KILN_SIM_FOOTPRINT_H
#define KILN_SIM_FOOTPRINT_H

#include "sim/program.h"

enum { FOOTPRINT_PAGE = 4096 };

typedef struct {
  const Instruction *instruction; // NULL for a copy or a fill
  bool writes;
  bool strong; // atomic or volatile
} Site;

typedef struct {
  uint64_t begin, end;
  uint64_t reach; // once sealed: the highest `end` up to this touch
  uint64_t *bits; // one for each byte of the page at `begin`; NULL if every byte is touched
  Site site;
} Touch;

// Zeroed, it is empty.
typedef struct {
  ARRAY(Touch) touches;
  uint32_t *index, index_size; // until sealed: a hash table of positions in `touches`, plus one
  size_t bytes;                // of memory that it holds
  bool has_host_memory;        // once sealed
} Footprint;

// The first suits many small accesses in any order, and the second a few long ones.
void footprint_mark(Footprint *footprint, Site site, uint64_t address, uint64_t size);
void footprint_add_range(Footprint *footprint, Site site, uint64_t address, uint64_t size);

// Moves what footprint_mark has put in `other`, and leaves that empty.
void footprint_absorb(Footprint *footprint, Footprint *other);

void footprint_seal(Footprint *footprint);
void footprint_free(Footprint *footprint);

typedef struct {
  const Touch *first, *second;
  uint64_t address;
} Overlap;

// Calls `visit` for each pair of touches that share a byte, where at least one writes, until it returns true.
// Both footprints are sealed. Returns whether a visit did.
bool footprint_find_overlap(const Footprint *first, const Footprint *second,
                            bool (*visit)(const Overlap *overlap, void *user), void *user);

bool touches_share_a_byte(const Touch *first, const Touch *second);

// Whether a sealed footprint writes a byte of a touch.
bool footprint_overwrites(const Footprint *footprint, const Touch *touch);

// Whether a sealed footprint's plain writes cover every byte of a range within one page.
bool footprint_fills(const Footprint *footprint, uint64_t begin, uint64_t end);

static inline bool touch_has(const Touch *touch, uint64_t address) {
  uint64_t offset = address - touch->begin;
  return offset < touch->end - touch->begin && (!touch->bits || touch->bits[offset / 64] >> offset % 64 & 1);
}

#endif
