/* Fat binaries, which is how nvcc packs a file's device code: a header, then entries that each hold PTX or a
 * cubin for one architecture, perhaps compressed. A real driver reads them itself; the simulator takes PTX.
 * Every offset is checked, so any bytes are safe. */
#ifndef KILN_CUDART_FATBIN_H
#define KILN_CUDART_FATBIN_H

#include <stddef.h>

#include "base/error.h"

/* The size that a fat binary in memory claims, or 0 if it is none. It reads 16 bytes. */
size_t fatbin_size(const void *bytes);

/* The PTX that best suits an architecture such as 80: the newest that is no newer, or else the oldest. The
 * caller frees it. Returns null on failure. */
char *fatbin_read_ptx(const void *bytes, size_t size, unsigned architecture, error_info *error);

#endif
