/* Arithmetic written once for AVX2, for NEON and for single numbers. `lanes` holds LANE_COUNT values of type
 * `lane`: the op's element type, or double where LANES_OF_DOUBLE is defined. The operators + - * / work on
 * it. All forms round alike and treat NaN alike, so code built on them gives the same bits everywhere. The
 * form for single numbers, below, shows what each name does. Where LANE_COUNT > 1 there are also:
 *
 *   words                 as many int32_t as fill `lanes`, with words_all, _load, _store, _add and _max
 *   words_where           those under a lanes_mask, and 0 for the others
 *   words_pick            word i becomes the one that nibble i numbers
 *   words_store_lanes     stores the first word of each lane
 *   store_bytes_as_words  stores `first` plus each of eight bytes
 *   lanes_store_floats    rounds lanes of doubles
 *   doubles               DOUBLE_COUNT of them whatever `lane` is, with like functions, which take no NaN
 *   doubles_shift         moves each up by one place, and zero comes in
 *   transpose_floats      copies a square of TILE_SIDE floats each way, exchanging rows and columns
 *   transpose_doubles     likewise for DOUBLE_COUNT doubles; both take the address of each row
 */
#ifndef OPS_COMMON_LANES_H
#define OPS_COMMON_LANES_H

#include <kiln/op.h>

#ifdef LANES_OF_DOUBLE
typedef double lane;
#else
typedef kiln_scalar lane;
#endif

/* Like the vector instructions, these give `b` when either value is NaN. */
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

#if (defined(__AVX2__) || defined(__ARM_NEON)) && !defined(__CUDACC__)

#if defined(LANES_OF_DOUBLE) || defined(KILN_SCALAR_IS_FLOAT64)
#define LANES_ARE_DOUBLES
#endif
#define LANES_INLINE static inline __attribute__((always_inline))
#ifdef __AVX2__
#include "lanes_avx2.h"
#else
#include "lanes_neon.h"
#endif
#ifdef LANES_ARE_DOUBLES
#define lanes_transpose transpose_doubles
#else
#define lanes_transpose transpose_floats
#endif

#else

#define LANE_COUNT 1
typedef lane lanes;
typedef int lanes_mask;

#define LANES_INLINE KILN_INLINE
#define lanes_all(value) ((lane)(value))
#define lanes_load(from) (*(from))
#define lanes_store(to, values) (*(to) = (values))
#define lanes_min(a, b) LESSER(a, b)
#define lanes_max(a, b) GREATER(a, b)
#define lanes_abs(a) ((a) < 0 ? -(a) : (a))
#define lanes_less(a, b) ((a) < (b))
#define lanes_at_most(a, b) ((a) <= (b))
#define lanes_equal(a, b) ((a) == (b))
#define lanes_both(a, b) ((a) && (b))
#define lanes_choose(mask, yes, no) ((mask) ? (yes) : (no))
#define lanes_bits(mask) ((unsigned)(mask))
#define lanes_from_bits(bits) (1 & (bits)) /* only for lanes of doubles */
#define lanes_least(v) (v)                 /* these two take no NaN */
#define lanes_greatest(v) (v)
#define lanes_hold(v) ((void)0) /* keeps a variable in a register, where GCC would load it at each use */
/* to[column * stride + row] = rows[row][column], for a square of LANE_COUNT each way. */
#define lanes_transpose(rows, to, stride) (*(to) = **(rows))
/* The one name whose bits differ between forms, since some round it once. It is only for estimates. */
#define lanes_multiply_add(a, b, c) ((a) * (b) + (c))

#endif

#if defined(__GNUC__) && !defined(__TINYC__)
#define lowest_bit(mask) __builtin_ctz(mask)
#elif !defined(__CUDACC__)
/* The powers of two below 2^32 leave different remainders modulo 37. */
static inline int lowest_bit(uint32_t mask) {
  static const uint8_t exponent[37] = {0,  0, 1,  26, 2,  23, 27, 0,  3,  16, 24, 30, 28,
                                       11, 0, 13, 4,  7,  17, 0,  25, 22, 31, 15, 29, 10,
                                       12, 6, 0,  21, 14, 9,  5,  20, 8,  19, 18};
  return exponent[(mask & (0u - mask)) % 37];
}
#endif

#ifndef __CUDACC__
/* Writes `first` plus the place of each set bit of a byte, and returns how many. `list` has room for 8. */
LANES_INLINE int list_bits(unsigned bits, int32_t first, int32_t *list) {
#if LANE_COUNT > 1 /* the end of a loop would be mispredicted */
  static const uint32_t places[16] = {0, 0,      1,      0x0100,   2,      0x0200,   0x0201,   0x020100,
                                      3, 0x0300, 0x0301, 0x030100, 0x0302, 0x030200, 0x030201, 0x03020100};
  uint64_t high = (uint64_t)(places[bits >> 4] + 0x04040404) << 8 * __builtin_popcount(bits & 15);
  store_bytes_as_words(list, high | places[bits & 15], first);
  return __builtin_popcount(bits);
#else
  int count = 0;
  for (; bits; bits &= bits - 1) list[count++] = first + lowest_bit(bits);
  return count;
#endif
}
#endif

enum { CACHE_LINE = 64 };

/* Skips less than CACHE_LINE bytes. */
KILN_INLINE void *on_cache_line(void *memory) {
  return (char *)memory + (-(uintptr_t)memory & (CACHE_LINE - 1));
}

/* Asks for memory that will be needed soon. It need not be valid. */
LANES_INLINE void prefetch(const void *start, size_t bytes) {
#if LANE_COUNT > 1
  for (size_t at = 0; at < bytes; at += CACHE_LINE) __builtin_prefetch((const char *)start + at);
#else
  (void)start, (void)bytes;
#endif
}

/* NaN becomes `low`. */
LANES_INLINE lanes lanes_clamp(lanes value, lanes low, lanes high) {
  value = lanes_max(value, low);
  return lanes_min(value, high);
}

#endif
