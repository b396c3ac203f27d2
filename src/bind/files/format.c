/* kiln.core.format: the readers and writers under kiln.read and kiln.write. */
#include "bind/files/format.h"

#include "bind/tensor/object.h"
#include "os/library.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensors are written to files as they lie in memory");

static void *find_symbol(lua_State *L, const format_zlib *zlib, const char *name) {
  void *symbol = library_symbol(zlib->library, name);
  if (!symbol) bind_raise(L, "libz.so.1 has no function %s", name);
  return symbol;
}

static void open_zlib(lua_State *L, format_zlib *zlib) {
  error_info error;
  if (!zlib->library) zlib->library = library_open("libz.so.1", &error);
  if (!zlib->library) bind_raise(L, ".npz files need zlib (Debian's zlib1g): %s", error.message);
  zlib->inflate_init = find_symbol(L, zlib, "inflateInit2_");
  zlib->inflate = find_symbol(L, zlib, "inflate");
  zlib->inflate_end = find_symbol(L, zlib, "inflateEnd");
  zlib->deflate_init = find_symbol(L, zlib, "deflateInit2_");
  zlib->deflate = find_symbol(L, zlib, "deflate");
  zlib->deflate_end = find_symbol(L, zlib, "deflateEnd");
  zlib->crc32 = find_symbol(L, zlib, "crc32"); /* last, as it marks the table whole */
}

format_coding format_check_coding(lua_State *L, int index, format_zlib *zlib) {
  static const char *const names[] = {"plain", "stored", "deflated", NULL};
  format_coding coding = (format_coding)luaL_checkoption(L, index, "plain", names);
  if (coding != FORMAT_PLAIN && !zlib->crc32) open_zlib(L, zlib);
  return coding;
}

int bind_open_format(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"reader", format_open_reader}, {"writer", format_open_writer}, {NULL, NULL}};
  luaL_newlib(L, functions);
  lua_pushinteger(L, TENSOR_MAX_DIMS);
  lua_setfield(L, -2, "max_dims");
  lua_createtable(L, 0, DTYPE_COUNT);
  for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
    lua_pushinteger(L, (lua_Integer)dtype_table[dtype].size);
    lua_setfield(L, -2, dtype_table[dtype].name);
  }
  lua_setfield(L, -2, "element_sizes");
  return 1;
}
