/* Decompression by the system's libraries, which are opened on first use. */
#ifndef KILN_OS_COMPRESSION_H
#define KILN_OS_COMPRESSION_H

#include <stddef.h>

#include "base/error.h"

/* A zstd frame, and a bare LZ4 block. */
typedef enum { COMPRESSION_ZSTD, COMPRESSION_LZ4 } compression_format;

/* Fails unless the bytes unpack to exactly `size`. */
bool compression_unpack(compression_format format, const void *packed, size_t packed_size, void *to,
                        size_t size, error_info *error);

#endif
