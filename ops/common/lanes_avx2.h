/* The vectors of lanes.h, in AVX2's 32 bytes. That file says what each name does. */
#ifndef OPS_COMMON_LANES_AVX2_H
#define OPS_COMMON_LANES_AVX2_H

#include <immintrin.h>

#ifdef LANES_ARE_DOUBLES
#define LANE_COUNT 4
#define LANES_INTRINSIC(name) _mm256_##name##_pd
typedef __m256d lanes, lanes_mask;
#else
#define LANE_COUNT 8
#define LANES_INTRINSIC(name) _mm256_##name##_ps
typedef __m256 lanes, lanes_mask;
#endif

#define lanes_all(value) LANES_INTRINSIC(set1)(value)
#define lanes_load(from) LANES_INTRINSIC(loadu)(from)
#define lanes_store(to, values) LANES_INTRINSIC(storeu)(to, values)
#define lanes_min(a, b) LANES_INTRINSIC(min)(a, b)
#define lanes_max(a, b) LANES_INTRINSIC(max)(a, b)
#define lanes_abs(a) LANES_INTRINSIC(andnot)(lanes_all(-0.0F), a)
#define lanes_less(a, b) LANES_INTRINSIC(cmp)(a, b, _CMP_LT_OQ)
#define lanes_at_most(a, b) LANES_INTRINSIC(cmp)(a, b, _CMP_LE_OQ)
#define lanes_equal(a, b) LANES_INTRINSIC(cmp)(a, b, _CMP_EQ_OQ)
#define lanes_both(a, b) LANES_INTRINSIC (and)(a, b)
#define lanes_choose(mask, yes, no) LANES_INTRINSIC(blendv)(no, yes, mask)
#define lanes_bits(mask) ((unsigned)LANES_INTRINSIC(movemask)(mask))
#define lanes_hold(v) __asm__("" : "+x"(v))
#ifdef __FMA__
#define lanes_multiply_add(a, b, c) LANES_INTRINSIC(fmadd)(a, b, c)
#else
#define lanes_multiply_add(a, b, c) ((a) * (b) + (c))
#endif

#ifdef LANES_ARE_DOUBLES
#define LANES_FOLD(v, combine)                                                                               \
  ((v) = combine(v, _mm256_permute2f128_pd(v, v, 1)), _mm256_cvtsd_f64(combine(v, _mm256_permute_pd(v, 5))))
#define lanes_store_floats(to, values) _mm_storeu_ps(to, _mm256_cvtpd_ps(values))
/* lanes_choose reads only the sign of each lane. */
#define lanes_from_bits(bits)                                                                                \
  ((lanes_mask)_mm256_sllv_epi64(_mm256_set1_epi64x(bits), _mm256_setr_epi64x(63, 62, 61, 60)))
#else
#define LANES_FOLD(v, combine)                                                                               \
  ((v) = combine(v, _mm256_permute2f128_ps(v, v, 1)), (v) = combine(v, _mm256_permute_ps(v, 0x4e)),          \
   _mm256_cvtss_f32(combine(v, _mm256_permute_ps(v, 0xb1))))
#endif

LANES_INLINE lane lanes_least(lanes v) {
  return LANES_FOLD(v, lanes_min);
}

LANES_INLINE lane lanes_greatest(lanes v) {
  return LANES_FOLD(v, lanes_max);
}

typedef __m256i words;
#define words_all(value) _mm256_set1_epi32(value)
#define words_load(from) _mm256_loadu_si256((const __m256i *)(from))
#define words_store(to, values) _mm256_storeu_si256((__m256i *)(to), values)
#define words_add(a, b) _mm256_add_epi32(a, b)
#define words_max(a, b) _mm256_max_epi32(a, b)
#define words_where(mask, values) _mm256_and_si256((__m256i)(mask), values)

LANES_INLINE words words_pick(words values, uint32_t nibbles) {
  __m256i shifts = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
  return _mm256_permutevar8x32_epi32(values, _mm256_srlv_epi32(words_all((int)nibbles), shifts));
}

LANES_INLINE void words_store_lanes(int32_t *to, words values) {
#ifdef LANES_ARE_DOUBLES
  values = _mm256_permutevar8x32_epi32(values, _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6));
  _mm_storeu_si128((__m128i *)to, _mm256_castsi256_si128(values));
#else
  words_store(to, values);
#endif
}

LANES_INLINE void store_bytes_as_words(int32_t *to, uint64_t bytes, int32_t first) {
  words_store(to, words_add(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes)), words_all(first)));
}

#define DOUBLE_COUNT 4
typedef __m256d doubles, doubles_mask;
#define doubles_all(value) _mm256_set1_pd(value)
#define doubles_of_bits(bits) _mm256_castsi256_pd(_mm256_set1_epi64x(bits))
#define doubles_min(a, b) _mm256_min_pd(a, b)
#define doubles_max(a, b) _mm256_max_pd(a, b)
#define doubles_less(a, b) _mm256_cmp_pd(a, b, _CMP_LT_OQ)
#define doubles_equal(a, b) _mm256_cmp_pd(a, b, _CMP_EQ_OQ)
#define doubles_both(a, b) _mm256_and_pd(a, b)
#define doubles_either(a, b) _mm256_or_pd(a, b)
#define doubles_choose(mask, yes, no) _mm256_blendv_pd(no, yes, mask)

LANES_INLINE doubles doubles_shift(doubles v) {
  return _mm256_shuffle_pd(_mm256_permute2f128_pd(v, v, 0x08), v, 0x5);
}

#define TILE_SIDE 8

/* Half-width loads do one of the three rounds of shuffles. */
LANES_INLINE void transpose_floats(const float *const *from, float *to, int64_t to_stride) {
  for (int half = 0; half < 8; half += 4) {
    __m256 rows[4];
    for (int i = 0; i < 4; i++) rows[i] = _mm256_loadu2_m128(from[i + 4] + half, from[i] + half);
    __m256 a = _mm256_unpacklo_ps(rows[0], rows[1]), b = _mm256_unpacklo_ps(rows[2], rows[3]);
    __m256 c = _mm256_unpackhi_ps(rows[0], rows[1]), d = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_storeu_ps(to + half * to_stride, _mm256_shuffle_ps(a, b, 0x44));
    _mm256_storeu_ps(to + (half + 1) * to_stride, _mm256_shuffle_ps(a, b, 0xee));
    _mm256_storeu_ps(to + (half + 2) * to_stride, _mm256_shuffle_ps(c, d, 0x44));
    _mm256_storeu_ps(to + (half + 3) * to_stride, _mm256_shuffle_ps(c, d, 0xee));
  }
}

LANES_INLINE void transpose_doubles(const double *const *from, double *to, int64_t to_stride) {
  for (int half = 0; half < 4; half += 2) {
    __m256d even = _mm256_loadu2_m128d(from[2] + half, from[0] + half);
    __m256d odd = _mm256_loadu2_m128d(from[3] + half, from[1] + half);
    _mm256_storeu_pd(to + half * to_stride, _mm256_unpacklo_pd(even, odd));
    _mm256_storeu_pd(to + (half + 1) * to_stride, _mm256_unpackhi_pd(even, odd));
  }
}

#endif
