/* The order of scores, as unsigned keys that rise as scores fall. NaN comes first, and the zeros are equal.
 */
#ifndef OPS_COMMON_SCORE_KEY_H
#define OPS_COMMON_SCORE_KEY_H

#include <kiln/op.h>

KILN_INLINE uint64_t score_key(kiln_scalar score) {
  union {
    kiln_scalar value;
#ifdef KILN_SCALAR_IS_FLOAT32
    uint32_t bits;
#else
    uint64_t bits;
#endif
  } number;
  if (score != score) return 0;
  number.value = score == 0 ? 0 : score;
  uint64_t sign = (uint64_t)1 << (8 * sizeof score - 1);
  return number.bits & sign ? number.bits : sign - 1 - number.bits;
}

#endif
