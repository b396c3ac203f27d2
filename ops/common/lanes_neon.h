/* The vectors of lanes.h, in NEON's 16 bytes. That file says what each name does. */
#ifndef OPS_COMMON_LANES_NEON_H
#define OPS_COMMON_LANES_NEON_H

#include <arm_neon.h>

#ifdef LANES_ARE_DOUBLES
#define LANE_COUNT 2
#define LANES_INTRINSIC(name) name##_f64
#define FLAGS_INTRINSIC(name) name##_u64
#define LANE_BITS ((lane_flags){1, 2})
typedef float64x2_t lanes, lanes_mask;
typedef uint64x2_t lane_flags;
#else
#define LANE_COUNT 4
#define LANES_INTRINSIC(name) name##_f32
#define FLAGS_INTRINSIC(name) name##_u32
#define LANE_BITS ((lane_flags){1, 2, 4, 8})
typedef float32x4_t lanes, lanes_mask;
typedef uint32x4_t lane_flags;
#endif

#define lanes_all(value) LANES_INTRINSIC(vdupq_n)(value)
#define lanes_load(from) LANES_INTRINSIC(vld1q)(from)
#define lanes_store(to, values) LANES_INTRINSIC(vst1q)(to, values)
#define lanes_abs(a) LANES_INTRINSIC(vabsq)(a)
#define lanes_less(a, b) ((lanes_mask)LANES_INTRINSIC(vcltq)(a, b))
#define lanes_at_most(a, b) ((lanes_mask)LANES_INTRINSIC(vcleq)(a, b))
#define lanes_equal(a, b) ((lanes_mask)LANES_INTRINSIC(vceqq)(a, b))
#define lanes_both(a, b) ((lanes_mask)((lane_flags)(a) & (lane_flags)(b)))
#define lanes_choose(mask, yes, no) LANES_INTRINSIC(vbslq)((lane_flags)(mask), yes, no)
#define lanes_bits(mask) ((unsigned)FLAGS_INTRINSIC(vaddvq)(LANE_BITS & (lane_flags)(mask)))
#define lanes_from_bits(bits) ((lanes_mask)FLAGS_INTRINSIC(vtstq)(FLAGS_INTRINSIC(vdupq_n)(bits), LANE_BITS))
#define lanes_multiply_add(a, b, c) LANES_INTRINSIC(vfmaq)(c, a, b)
#define lanes_hold(v) ((void)0)
#define lanes_least(v) LANES_INTRINSIC(vminvq)(v)
#define lanes_greatest(v) LANES_INTRINSIC(vmaxvq)(v)
#define lanes_store_floats(to, values) vst1_f32(to, vcvt_f32_f64(values))

/* NEON's own minimum and maximum treat NaN, and the sign of zero, in another way. */
LANES_INLINE lanes lanes_min(lanes a, lanes b) {
  return lanes_choose(lanes_less(a, b), a, b);
}

LANES_INLINE lanes lanes_max(lanes a, lanes b) {
  return lanes_choose(lanes_less(b, a), a, b);
}

typedef int32x4_t words;
#define words_all(value) vdupq_n_s32(value)
#define words_load(from) vld1q_s32((const int32_t *)(from))
#define words_store(to, values) vst1q_s32((int32_t *)(to), values)
#define words_add(a, b) vaddq_s32(a, b)
#define words_max(a, b) vmaxq_s32(a, b)
#define words_where(mask, values) vandq_s32((words)(mask), values)

LANES_INLINE words words_pick(words values, uint32_t nibbles) {
  uint32x4_t places = vdupq_n_u32(nibbles) >> (uint32x4_t){0, 4, 8, 12} & 3;
  return (words)vqtbl1q_u8((uint8x16_t)values, (uint8x16_t)(places * 0x04040404 + 0x03020100));
}

LANES_INLINE void words_store_lanes(int32_t *to, words values) {
#ifdef LANES_ARE_DOUBLES
  vst1_s32(to, vmovn_s64((int64x2_t)values));
#else
  words_store(to, values);
#endif
}

LANES_INLINE void store_bytes_as_words(int32_t *to, uint64_t bytes, int32_t first) {
  int16x8_t halves = (int16x8_t)vmovl_u8(vcreate_u8(bytes));
  words_store(to, vaddw_s16(words_all(first), vget_low_s16(halves)));
  words_store(to + 4, vaddw_high_s16(words_all(first), halves));
}

#define DOUBLE_COUNT 2
typedef float64x2_t doubles;
typedef uint64x2_t doubles_mask;
#define doubles_all(value) vdupq_n_f64(value)
#define doubles_of_bits(bits) ((doubles)vdupq_n_s64(bits))
#define doubles_min(a, b) vminq_f64(a, b)
#define doubles_max(a, b) vmaxq_f64(a, b)
#define doubles_less(a, b) vcltq_f64(a, b)
#define doubles_equal(a, b) vceqq_f64(a, b)
#define doubles_both(a, b) vandq_u64(a, b)
#define doubles_either(a, b) vorrq_u64(a, b)
#define doubles_choose(mask, yes, no) vbslq_f64(mask, yes, no)
#define doubles_shift(v) vextq_f64(doubles_all(0), v, 1)

#define TILE_SIDE 4

LANES_INLINE void transpose_floats(const float *const *from, float *to, int64_t to_stride) {
  float32x4x2_t upper = vtrnq_f32(vld1q_f32(from[0]), vld1q_f32(from[1]));
  float32x4x2_t lower = vtrnq_f32(vld1q_f32(from[2]), vld1q_f32(from[3]));
  for (int i = 0; i < 2; i++) {
    vst1q_f32(to + i * to_stride, (float32x4_t)vzip1q_f64((doubles)upper.val[i], (doubles)lower.val[i]));
    vst1q_f32(to + (i + 2) * to_stride,
              (float32x4_t)vzip2q_f64((doubles)upper.val[i], (doubles)lower.val[i]));
  }
}

LANES_INLINE void transpose_doubles(const double *const *from, double *to, int64_t to_stride) {
  doubles upper = vld1q_f64(from[0]), lower = vld1q_f64(from[1]);
  vst1q_f64(to, vzip1q_f64(upper, lower));
  vst1q_f64(to + to_stride, vzip2q_f64(upper, lower));
}

#endif
