/* glibc defines __attribute__ away for compilers that it does not know, which would silently drop `packed`
 * and `aligned` from all the code that follows. TinyCC understands them, so they are given back. */
#include_next <sys/cdefs.h>
#undef __attribute__
