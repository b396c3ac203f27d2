/* Reductions over lanes, and the bits of a kiln_scalar. */
#ifndef KILN_OPS_CLOUD_REDUCE_H
#define KILN_OPS_CLOUD_REDUCE_H

#include "../lanes.h"

#include <float.h>

#ifdef KILN_SCALAR_IS_FLOAT32
typedef int32_t scalar_bits; /* an integer as wide as kiln_scalar */
#define SCALAR_MAX FLT_MAX
#define SCALAR_MIN FLT_MIN
#define SCALAR_EPSILON FLT_EPSILON
#define SCALAR_INFINITY_BITS 0x7f800000
#else
typedef int64_t scalar_bits;
#define SCALAR_MAX DBL_MAX
#define SCALAR_MIN DBL_MIN
#define SCALAR_EPSILON DBL_EPSILON
#define SCALAR_INFINITY_BITS 0x7ff0000000000000
#endif

typedef union scalar_view {
  scalar_bits bits;
  kiln_scalar value;
} scalar_view;

static const scalar_view scalar_infinity = {SCALAR_INFINITY_BITS};
#define SCALAR_INFINITY scalar_infinity.value

#if LANE_COUNT > 1
#define lanes_count(mask) __builtin_popcount(mask)
#else
#define lanes_count(mask) (mask)
#endif

/* The functions below take a multiple of LANE_COUNT values, and no NaN. A mask has room for 32. */
LANES_INLINE uint32_t which_at_most(const kiln_scalar *values, int count, kiln_scalar limit) {
  uint32_t mask = 0;
  for (int i = 0; i < count; i += LANE_COUNT)
    mask |= lanes_bits(lanes_at_most(lanes_load(values + i), lanes_all(limit))) << i;
  return mask;
}

LANES_INLINE uint32_t which_equal(const kiln_scalar *values, int count, kiln_scalar value) {
  uint32_t mask = 0;
  for (int i = 0; i < count; i += LANE_COUNT)
    mask |= lanes_bits(lanes_equal(lanes_load(values + i), lanes_all(value))) << i;
  return mask;
}

LANES_INLINE kiln_scalar least_of(const kiln_scalar *values, int64_t count) {
  lanes least = lanes_load(values);
  for (int64_t i = LANE_COUNT; i < count; i += LANE_COUNT) least = lanes_min(least, lanes_load(values + i));
  return lanes_least(least);
}

LANES_INLINE kiln_scalar greatest_of(const kiln_scalar *values, int64_t count) {
  lanes greatest = lanes_load(values);
  for (int64_t i = LANE_COUNT; i < count; i += LANE_COUNT)
    greatest = lanes_max(greatest, lanes_load(values + i));
  return lanes_greatest(greatest);
}

#endif
