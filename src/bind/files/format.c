/* kiln.core.format: the reader and the writer under kiln.read and kiln.write. They move bytes between files
 * and tensors; the layout of each format is in lua/kiln/formats. */
#include "bind/files/format_reader.h"
#include "bind/files/format_writer.h"
#include "tensor/tensor.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensors are written to files as they lie in memory");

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
