/* A stable sort in linear time, of entries that pack a 32-bit key above a 32-bit index. */
#ifndef OPS_COMMON_RADIX_SORT_H
#define OPS_COMMON_RADIX_SORT_H

#include <string.h>

#include "lanes.h"

#define RADIX_ENTRY(key, index) ((uint64_t)(key) << 32 | (uint32_t)(index))
#define RADIX_KEY(entry) ((uint32_t)((entry) >> 32))
#define RADIX_INDEX(entry) ((int32_t)(uint32_t)(entry))

static inline void radix_sort_few(uint64_t *entries, int32_t count) {
  for (int32_t i = 1; i < count; i++) {
    uint64_t entry = entries[i];
    int32_t at = i;
    for (; at > 0 && RADIX_KEY(entries[at - 1]) > RADIX_KEY(entry); at--) entries[at] = entries[at - 1];
    entries[at] = entry;
  }
}

static inline void radix_sort_digit(const uint64_t *from, uint64_t *to, int32_t count, int shift, int bits) {
  int32_t starts[1 << 11], mask = (1 << bits) - 1;
  memset(starts, 0, sizeof *starts << bits);
  for (int32_t i = 0; i < count; i++) starts[from[i] >> shift & mask]++;
  for (int32_t digit = 0, start = 0; digit <= mask; digit++) {
    int32_t size = starts[digit];
    starts[digit] = start;
    start += size;
  }
  for (int32_t i = 0; i < count; i++) {
    uint64_t *place = to + starts[from[i] >> shift & mask]++;
    *place = from[i];
    prefetch((char *)place + CACHE_LINE, 1); /* the hardware cannot follow so many streams */
  }
}

/* `spare` has room for `count` entries. High and low bits that all the keys share cost nothing. */
static inline void radix_sort(uint64_t *entries, uint64_t *spare, int32_t count) {
  if (count <= 40) {
    radix_sort_few(entries, count);
    return;
  }
  uint64_t varying = 0, *from = entries, *to = spare;
  for (int32_t i = 0; i < count; i++) varying |= entries[i] ^ entries[0];
  int low = 32, high = 64, widest = count < 512 ? 8 : count < 2048 ? 10 : 11;
  if (!RADIX_KEY(varying)) return;
  while (!(varying >> low & 1)) low++;
  while (!(varying >> (high - 1))) high--;
  for (int passes = (high - low + widest - 1) / widest; passes > 0; passes--) {
    int bits = (high - low + passes - 1) / passes;
    radix_sort_digit(from, to, count, low, bits);
    low += bits;
    uint64_t *sorted = to;
    to = from;
    from = sorted;
  }
  if (from != entries) memcpy(entries, from, (size_t)count * sizeof *entries);
}

#endif
