#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t hash_number(const void *data, size_t size) {
  return XXH3_64bits(data, size);
}

void hash_text(const void *data, size_t size, char digits[HASH_TEXT_SIZE]) {
  XXH128_hash_t hash = XXH3_128bits(data, size);
  for (int i = 0; i < HASH_TEXT_SIZE; i++) {
    uint64_t half = i < 16 ? hash.high64 : hash.low64;
    digits[i] = "0123456789abcdef"[half >> (60 - 4 * (i % 16)) & 15];
  }
}
