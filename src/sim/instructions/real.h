// How the modifiers .ftz, .sat, .relu and .satfinite act on a floating-point operand or result of a scalar
// type.
#ifndef KILN_SIM_INSTRUCTIONS_REAL_H
#define KILN_SIM_INSTRUCTIONS_REAL_H

#include <math.h>

#include "sim/program.h"

static inline double real_operand(uint64_t bits, Type type, uint32_t flags) {
  return real_value(flags & FLAG_FLUSH ? real_flush_subnormal(bits, type) : bits, type);
}

static inline uint64_t real_result(double value, Type type, Rounding rounding, uint32_t flags) {
  if (flags & FLAG_SATURATE) value = value > 1 ? 1 : value > 0 ? value : 0;
  if (flags & FLAG_RELU && value <= 0) value = 0;
  uint64_t bits = real_bits(value, type, rounding);
  if (flags & FLAG_FINITE && isinf(real_value(bits, type))) bits--;
  return flags & FLAG_FLUSH ? real_flush_subnormal(bits, type) : bits;
}

#endif
