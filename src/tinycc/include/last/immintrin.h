/* TinyCC has no intrinsics, but headers such as SDL.h include this one and use none. Code that does use one
 * names something undeclared, and so goes to the system compiler. gcc's header brings in stdlib.h. */
#include <stdlib.h>
