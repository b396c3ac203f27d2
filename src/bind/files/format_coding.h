/* How a span of a file is coded, for the reader and the writer alike, and zlib for the codings that need it.
 */
#ifndef KILN_BIND_FILES_FORMAT_CODING_H
#define KILN_BIND_FILES_FORMAT_CODING_H

#define ZLIB_CONST
#include <zlib.h>

#include "bind/core/state.h"

/* A piece small enough to stay in the cache between its transfer and its checksum. */
enum { FORMAT_CHUNK = 256 * 1024 };

/* How a span of a file is kept. The last two are zip members, whose contents have a CRC-32. */
typedef enum format_coding { FORMAT_PLAIN, FORMAT_STORED, FORMAT_DEFLATED } format_coding;

/* Only .npz needs zlib, so it is opened on first use. */
typedef struct format_zlib {
  void *library;
  __typeof__(crc32) *crc32;
  __typeof__(inflateInit2_) *inflate_init;
  __typeof__(inflate) *inflate;
  __typeof__(inflateEnd) *inflate_end;
  __typeof__(deflateInit2_) *deflate_init;
  __typeof__(deflate) *deflate;
  __typeof__(deflateEnd) *deflate_end;
} format_zlib;

/* Reads the argument "plain" (the default), "stored" or "deflated", and opens zlib if that coding needs it.
 * The caller closes zlib->library. */
format_coding format_check_coding(lua_State *L, int index, format_zlib *zlib);

#endif
