/* One element's conjugate, for both devices. */
#ifndef KILN_OPS_CONJ_H
#define KILN_OPS_CONJ_H

#include <kiln/op.h>

KILN_INLINE kiln_scalar conjugate_element(kiln_scalar element) {
#ifdef KILN_SCALAR_IS_COMPLEX
  element.im = -element.im;
#endif
  return element;
}

#endif
