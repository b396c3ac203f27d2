/* numeric_limits for the 16-bit floats, in the host's library or in libcu++. Without it they would all be 0.
 */
#ifndef KILN_SCALAR_LIMITS_HPP
#define KILN_SCALAR_LIMITS_HPP

#include <kiln/scalars.hpp>

#ifdef __CUDACC_RTC__
#include <cuda/std/limits>
#define KILN_INTERNAL_LIMITS cuda::std::numeric_limits
#else
#include <limits>
#define KILN_INTERNAL_LIMITS std::numeric_limits
#endif

#define KILN_INTERNAL_LIMIT(name, of_half, of_bfloat)                                                        \
  KILN_HOST_DEVICE static constexpr kiln::Narrow<b> name() {                                                 \
    return {b ? of_bfloat : of_half, kiln::Narrow<b>::from_bits()};                                          \
  }

template <bool b> class KILN_INTERNAL_LIMITS<kiln::Narrow<b>> {
public:
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false, is_exact = false,
                        is_bounded = true, has_infinity = true, has_quiet_NaN = true;
  static constexpr int radix = 2, digits = b ? 8 : 11, digits10 = b ? 2 : 3, max_digits10 = b ? 4 : 5,
                       min_exponent = b ? -125 : -13, max_exponent = b ? 128 : 16;
  KILN_INTERNAL_LIMIT(min, 0x0400, 0x0080)
  KILN_INTERNAL_LIMIT(max, 0x7bff, 0x7f7f)
  KILN_INTERNAL_LIMIT(lowest, 0xfbff, 0xff7f)
  KILN_INTERNAL_LIMIT(epsilon, 0x1400, 0x3c00)
  KILN_INTERNAL_LIMIT(infinity, 0x7c00, 0x7f80)
  KILN_INTERNAL_LIMIT(quiet_NaN, 0x7e00, 0x7fc0)
  KILN_INTERNAL_LIMIT(denorm_min, 0x0001, 0x0001)
};

#undef KILN_INTERNAL_LIMIT
#undef KILN_INTERNAL_LIMITS

#endif
