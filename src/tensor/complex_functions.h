/* Division and the functions of operations.h for complex values, in double precision. Like that file, it is
 * also compiled for CUDA. */
#ifndef KILN_TENSOR_COMPLEX_FUNCTIONS_H
#define KILN_TENSOR_COMPLEX_FUNCTIONS_H

#ifndef __CUDACC__
#include <math.h>

#include "tensor/operations.h"
#endif

ON_ANY_DEVICE kiln_complex128 complex_of(double re, double im) {
  kiln_complex128 value = {re, im};
  return value;
}

ON_ANY_DEVICE kiln_complex128 complex_product(kiln_complex128 a, kiln_complex128 b) {
  return complex_of(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

/* Smith's method, which does not overflow on the way to a quotient that fits. */
ON_ANY_DEVICE kiln_complex128 complex_quotient(kiln_complex128 a, kiln_complex128 b) {
  if (b.re == 0 && b.im == 0) return complex_of(a.re / fabs(b.re), a.im / fabs(b.re));
  if (fabs(b.re) >= fabs(b.im)) {
    double ratio = b.im / b.re, scale = b.re + b.im * ratio;
    return complex_of((a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale);
  }
  double ratio = b.re / b.im, scale = b.im + b.re * ratio;
  return complex_of((a.re * ratio + a.im) / scale, (a.im * ratio - a.re) / scale);
}

ON_ANY_DEVICE kiln_complex128 complex_exp(kiln_complex128 a) {
  double size = exp(a.re);
  return complex_of(size * cos(a.im), a.im == 0 ? a.im : size * sin(a.im));
}

ON_ANY_DEVICE kiln_complex128 complex_log(kiln_complex128 a) {
  return complex_of(log(hypot(a.re, a.im)), atan2(a.im, a.re));
}

/* The larger part is found first, since the other would suffer from cancellation. */
ON_ANY_DEVICE kiln_complex128 complex_sqrt(kiln_complex128 a) {
  double larger = sqrt(hypot(a.re, a.im) / 2 + fabs(a.re) / 2);
  double other = larger == 0 ? 0 : fabs(a.im) / (2 * larger);
  return a.re >= 0 ? complex_of(larger, copysign(other, a.im)) : complex_of(other, copysign(larger, a.im));
}

/* Beyond 20 the real part is 1 to double precision, and the hyperbolic functions would overflow in the end.
 */
ON_ANY_DEVICE kiln_complex128 complex_tanh(kiln_complex128 a) {
  if (fabs(a.re) > 20) return complex_of(copysign(1.0, a.re), 0);
  double s = sinh(a.re), c = cos(a.im), scale = s * s + c * c;
  return complex_of(s * cosh(a.re) / scale, sin(a.im) * c / scale);
}

/* Small whole powers are products, so that the square of i is exactly -1. */
ON_ANY_DEVICE kiln_complex128 complex_power(kiln_complex128 a, kiln_complex128 b) {
  if (b.im == 0 && b.re == rint(b.re) && fabs(b.re) <= 16) {
    kiln_complex128 power = complex_of(1, 0);
    for (int i = 0; i < (int)fabs(b.re); i++) power = complex_product(power, a);
    return b.re < 0 ? complex_quotient(complex_of(1, 0), power) : power;
  }
  if (a.re == 0 && a.im == 0 && b.re > 0) return complex_of(0, 0);
  return complex_exp(complex_product(b, complex_log(a)));
}

/* For the operations of TENSOR_FUNCTIONS that take complex values. */
ON_ANY_DEVICE kiln_complex128 complex_function(tensor_operation operation, kiln_complex128 a,
                                               kiln_complex128 b) {
  kiln_complex128 one = complex_of(1, 0);
  switch (operation) {
  case TENSOR_POW: return complex_power(a, b);
  case TENSOR_EXP: return complex_exp(a);
  case TENSOR_LOG: return complex_log(a);
  case TENSOR_SQRT: return complex_sqrt(a);
  case TENSOR_RSQRT: return complex_quotient(one, complex_sqrt(a));
  case TENSOR_SIN: return complex_of(sin(a.re) * cosh(a.im), cos(a.re) * sinh(a.im));
  case TENSOR_COS: return complex_of(cos(a.re) * cosh(a.im), -sin(a.re) * sinh(a.im));
  case TENSOR_TANH: return complex_tanh(a);
  default: /* the sigmoid */
    b = complex_exp(complex_of(-a.re, -a.im));
    return isinf(b.re) ? complex_of(0, 0) : complex_quotient(one, complex_of(1 + b.re, b.im));
  }
}

#endif
