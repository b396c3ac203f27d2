/* Finds the first index that is out of range, on the CPU. */
#include <kiln/op.h>

/* Returns its place, or -1. */
int64_t first_outside(const int64_t *indices KILN_LEN(count), int64_t count, int64_t limit) {
  uint64_t signs = 0; /* a pass without branches settles the usual case */
  for (int64_t i = 0; i < count; i++)
    signs |= (uint64_t)indices[i] | ((uint64_t)limit - 1 - (uint64_t)indices[i]);
  for (int64_t i = 0; signs >> 63 && i < count; i++)
    if (indices[i] < 0 || indices[i] >= limit) return i;
  return -1;
}
