/* A stable sort in linear time, of entries that pack a 32-bit key above a 32-bit index. */
#ifndef OPS_COMMON_RADIX_SORT_H
#define OPS_COMMON_RADIX_SORT_H

#include <stdint.h>
#include <string.h>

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
  for (int32_t i = 0; i < count; i++) to[starts[from[i] >> shift & mask]++] = from[i];
}

/* `spare` has room for `count` entries. Bits that all the keys share cost nothing. */
static inline void radix_sort(uint64_t *entries, uint64_t *spare, int32_t count) {
  if (count <= 40) {
    radix_sort_few(entries, count);
    return;
  }
  uint64_t varying = 0, *from = entries, *to = spare;
  for (int32_t i = 0; i < count; i++) varying |= entries[i] ^ entries[0];
  int bits = count < 2048 ? 8 : 11;
  for (int shift = 32; shift < 64 && varying >> shift; shift += bits) {
    while (!(varying >> shift & 1)) shift++;
    radix_sort_digit(from, to, count, shift, bits);
    uint64_t *sorted = to;
    to = from;
    from = sorted;
  }
  if (from != entries) memcpy(entries, from, (size_t)count * sizeof *entries);
}

/* Sorts entries by keys[index], whatever keys they held. */
static inline void radix_sort_by(const uint64_t *keys, uint64_t *entries, uint64_t *spare, int32_t count) {
  uint64_t varying = 0;
  for (int32_t i = 0; i < count; i++) varying |= keys[i] ^ keys[0];
  for (int shift = 0; shift < 64; shift += 32) {
    if (!(uint32_t)(varying >> shift)) continue;
    for (int32_t i = 0; i < count; i++)
      entries[i] = RADIX_ENTRY(keys[RADIX_INDEX(entries[i])] >> shift, entries[i]);
    radix_sort(entries, spare, count);
  }
}

#endif
