// Gathering, sealing and comparing footprints.
#include "sim/footprint.h"

#include <stdlib.h>

enum { PAGE_WORDS = FOOTPRINT_PAGE / 64, BITMAP_BYTES = FOOTPRINT_PAGE / 8, MAX_BYTES = 32 << 20 };

// The copies of an unrolled access have one location, and count as one site.
static uint64_t site_key(Site site) {
  uint64_t location = site.instruction ? site.instruction->location : 0;
  return location << 2 | (uint64_t)site.writes << 1 | site.strong;
}

static uint32_t *index_entry(const Footprint *footprint, uint64_t page, uint64_t key) {
  uint32_t at = (uint32_t)((page / FOOTPRINT_PAGE + (key << 20)) * 0x9e3779b97f4a7c15U >> 32);
  for (;; at++) {
    uint32_t *entry = &footprint->index[at & (footprint->index_size - 1)];
    if (!*entry) return entry;
    const Touch *touch = &footprint->touches.items[*entry - 1];
    if (touch->begin == page && site_key(touch->site) == key) return entry;
  }
}

static bool grow_index(Footprint *footprint) {
  uint32_t size = footprint->index_size ? footprint->index_size * 4 : 16;
  uint32_t *index = calloc(size, sizeof *index);
  if (!index) return false;
  free(footprint->index);
  footprint->index = index;
  footprint->index_size = size;
  for (uint32_t i = 0; i < footprint->touches.count; i++) {
    const Touch *touch = &footprint->touches.items[i];
    *index_entry(footprint, touch->begin, site_key(touch->site)) = i + 1;
  }
  return true;
}

static bool add_touch(Footprint *footprint, Touch touch) {
  if (!array_reserve((void *)&footprint->touches.items, footprint->touches.count,
                     &footprint->touches.capacity, sizeof touch))
    return false;
  footprint->touches.items[footprint->touches.count++] = touch;
  footprint->bytes += sizeof touch + (touch.bits ? BITMAP_BYTES : 0);
  return true;
}

// NULL if there is no room for another.
static uint64_t *bitmap_for(Footprint *footprint, Site site, uint64_t page) {
  if (footprint->touches.count * 2 >= footprint->index_size && !grow_index(footprint)) return NULL;
  uint32_t *entry = index_entry(footprint, page, site_key(site));
  if (*entry) return footprint->touches.items[*entry - 1].bits;
  uint64_t *bits = footprint->bytes < MAX_BYTES ? calloc(1, BITMAP_BYTES) : NULL;
  if (bits && add_touch(footprint, (Touch){page, page + FOOTPRINT_PAGE, 0, bits, site})) {
    *entry = footprint->touches.count;
    return bits;
  }
  free(bits);
  return NULL;
}

void footprint_mark(Footprint *footprint, Site site, uint64_t address, uint64_t size) {
  uint64_t *bits = NULL;
  for (uint64_t end = address + size; address < end;) {
    uint64_t offset = address % FOOTPRINT_PAGE, room = 64 - offset % 64;
    if ((!bits || !offset) && !(bits = bitmap_for(footprint, site, address - offset))) return;
    uint64_t count = end - address < room ? end - address : room;
    bits[offset / 64] |= low_bits((unsigned)count) << offset % 64;
    address += count;
  }
}

void footprint_add_range(Footprint *footprint, Site site, uint64_t address, uint64_t size) {
  if (size && footprint->bytes < MAX_BYTES)
    add_touch(footprint, (Touch){address, address + size, .site = site});
}

void footprint_absorb(Footprint *footprint, Footprint *other) {
  if (!footprint->touches.count) {
    footprint_free(footprint);
    *footprint = *other;
    *other = (Footprint){0};
    return;
  }
  for (uint32_t i = 0; i < other->touches.count; i++) {
    const Touch *touch = &other->touches.items[i];
    uint64_t *bits = bitmap_for(footprint, touch->site, touch->begin);
    for (unsigned word = 0; bits && word < PAGE_WORDS; word++) bits[word] |= touch->bits[word];
  }
  footprint_free(other);
}

static void make_range_if_unbroken(Touch *touch) {
  unsigned first = 0, last = PAGE_WORDS - 1;
  while (first < last && !touch->bits[first]) first++;
  while (last > first && !touch->bits[last]) last--;
  for (unsigned word = first + 1; word < last; word++)
    if (~touch->bits[word]) return;
  unsigned begin = first * 64 + (unsigned)__builtin_ctzll(touch->bits[first]);
  unsigned end = last * 64 + 64 - (unsigned)__builtin_clzll(touch->bits[last]);
  int count = __builtin_popcountll(touch->bits[first]);
  if (last > first) count += __builtin_popcountll(touch->bits[last]) + (int)(last - first - 1) * 64;
  if ((unsigned)count != end - begin) return;
  free(touch->bits);
  *touch = (Touch){touch->begin + begin, touch->begin + end, .site = touch->site};
}

static int by_address(const void *left, const void *right) {
  const Touch *a = left, *b = right;
  return (a->begin > b->begin) - (a->begin < b->begin);
}

static int by_site(const void *left, const void *right) {
  uint64_t a = site_key(((const Touch *)left)->site), b = site_key(((const Touch *)right)->site);
  return a == b ? by_address(left, right) : a < b ? -1 : 1;
}

static uint32_t join_neighbours(Touch *touches, uint32_t count) {
  qsort(touches, count, sizeof *touches, by_site);
  Touch *last = touches;
  for (const Touch *next = touches + 1; next < touches + count; next++) {
    if (!last->bits && !next->bits && last->end == next->begin &&
        site_key(last->site) == site_key(next->site))
      last->end = next->end;
    else
      *++last = *next;
  }
  return (uint32_t)(last - touches) + 1;
}

void footprint_seal(Footprint *footprint) {
  Touch *touches = footprint->touches.items;
  free(footprint->index);
  footprint->index = NULL;
  if (!footprint->touches.count) return;
  for (uint32_t i = 0; i < footprint->touches.count; i++)
    if (touches[i].bits) make_range_if_unbroken(&touches[i]);
  footprint->touches.count = join_neighbours(touches, footprint->touches.count);
  qsort(touches, footprint->touches.count, sizeof *touches, by_address);
  footprint->bytes = footprint->touches.capacity * sizeof *touches;
  footprint->has_host_memory = !memory_is_device_address(touches[0].begin);
  uint64_t reach = 0;
  for (Touch *touch = touches; touch < touches + footprint->touches.count; touch++) {
    touch->reach = reach = touch->end > reach ? touch->end : reach;
    if (touch->bits) footprint->bytes += BITMAP_BYTES;
  }
}

void footprint_free(Footprint *footprint) {
  for (uint32_t i = 0; i < footprint->touches.count; i++) free(footprint->touches.items[i].bits);
  free(footprint->touches.items);
  free(footprint->index);
  *footprint = (Footprint){0};
}

// The first byte that two touches share, or 0.
static uint64_t first_shared_byte(const Touch *a, const Touch *b) {
  uint64_t address = a->begin > b->begin ? a->begin : b->begin, end = a->end < b->end ? a->end : b->end;
  for (; address < end; address = (address | 63) + 1) {
    uint64_t word = address % FOOTPRINT_PAGE / 64;
    uint64_t shared = (a->bits ? a->bits[word] : UINT64_MAX) & (b->bits ? b->bits[word] : UINT64_MAX);
    shared >>= address % 64;
    if (!shared) continue;
    address += (unsigned)__builtin_ctzll(shared);
    return address < end ? address : 0;
  }
  return 0;
}

bool touches_share_a_byte(const Touch *first, const Touch *second) {
  return first_shared_byte(first, second) != 0;
}

// The first touch that may lie at or past an address.
static uint32_t first_reaching(const Footprint *footprint, uint64_t address) {
  uint32_t low = 0, high = footprint->touches.count;
  while (low < high) {
    uint32_t middle = (low + high) / 2;
    if (footprint->touches.items[middle].reach > address)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

bool footprint_find_overlap(const Footprint *first, const Footprint *second,
                            bool (*visit)(const Overlap *overlap, void *user), void *user) {
  bool swapped = first->touches.count > second->touches.count;
  const Footprint *few = swapped ? second : first, *many = swapped ? first : second;
  for (uint32_t i = 0; i < few->touches.count; i++) {
    const Touch *a = &few->touches.items[i];
    for (uint32_t k = first_reaching(many, a->begin); k < many->touches.count; k++) {
      const Touch *b = &many->touches.items[k];
      if (b->begin >= a->end) break;
      uint64_t address = a->site.writes || b->site.writes ? first_shared_byte(a, b) : 0;
      if (address && visit(&(Overlap){swapped ? b : a, swapped ? a : b, address}, user)) return true;
    }
  }
  return false;
}

bool footprint_overwrites(const Footprint *footprint, const Touch *touch) {
  for (uint32_t i = first_reaching(footprint, touch->begin); i < footprint->touches.count; i++) {
    const Touch *other = &footprint->touches.items[i];
    if (other->begin >= touch->end) break;
    if (other->site.writes && first_shared_byte(touch, other)) return true;
  }
  return false;
}

// The bits of the 64 bytes at `address` that lie from `begin` to `end`.
static uint64_t bits_between(uint64_t address, uint64_t begin, uint64_t end) {
  if (end <= address || begin >= address + 64) return 0;
  uint64_t before_end = end - address < 64 ? low_bits((unsigned)(end - address)) : UINT64_MAX;
  return begin > address ? before_end & ~low_bits((unsigned)(begin - address)) : before_end;
}

bool footprint_fills(const Footprint *footprint, uint64_t begin, uint64_t end) {
  const Touch *first = footprint->touches.items + first_reaching(footprint, begin);
  const Touch *last = footprint->touches.items + footprint->touches.count;
  for (uint64_t address = begin - begin % 64; address < end; address += 64) {
    uint64_t missing = bits_between(address, begin, end);
    for (const Touch *touch = first; missing && touch < last && touch->begin < end; touch++) {
      uint64_t bits = touch->bits ? touch->bits[address % FOOTPRINT_PAGE / 64] : UINT64_MAX;
      if (touch->site.writes && !touch->site.strong)
        missing &= ~(bits & bits_between(address, touch->begin, touch->end));
    }
    if (missing) return false;
  }
  return true;
}
