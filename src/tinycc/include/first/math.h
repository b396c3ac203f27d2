/* For compilers that it does not know, glibc makes NAN of 0.0f / 0.0f, which has its sign bit set. */
#include_next <math.h>
#ifdef NAN
#undef NAN
#define NAN __nan__
#endif
