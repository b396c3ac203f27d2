#include "bind/files/format_reader.h"

#include <string.h>

#include "bind/core/scratch.h"
#include "bind/files/format_coding.h"
#include "bind/tensor/object.h"
#include "bind/tensor/recorder.h"
#include "os/file.h"
#include "os/library.h"

typedef struct span_reader {
  file_reader file;
  int64_t position, end;
  format_coding coding;
  uLong checksum;
  format_zlib zlib;
  bool inflating;
  z_stream stream;
  buffer input;
} span_reader;

static span_reader *check_reader(lua_State *L) {
  span_reader *reader = luaL_checkudata(L, 1, "kiln.reader");
  if (!reader->file.is_open) bind_raise(L, "the file is closed");
  return reader;
}

static void stop_inflating(span_reader *reader) {
  if (reader->inflating) reader->zlib.inflate_end(&reader->stream);
  reader->inflating = false;
}

static int reader_release(lua_State *L) {
  span_reader *reader = luaL_checkudata(L, 1, "kiln.reader");
  stop_inflating(reader);
  library_close(reader->zlib.library);
  reader->zlib.library = NULL;
  buffer_free(&reader->input);
  file_reader_close(&reader->file);
  return 0;
}

static size_t at_most(size_t size, size_t limit) {
  return size < limit ? size : limit;
}

static void read_raw(lua_State *L, span_reader *reader, void *data, size_t size) {
  error_info error;
  if (size > (size_t)(reader->end - reader->position)) bind_raise(L, "it is truncated");
  if (!file_reader_read(&reader->file, reader->position, data, size, &error))
    bind_raise(L, "%s", error.message);
  reader->position += (int64_t)size;
}

static void read_inflated(lua_State *L, span_reader *reader, void *data, size_t size) {
  z_stream *stream = &reader->stream;
  stream->next_out = data;
  stream->avail_out = (uInt)size;
  while (stream->avail_out) {
    if (!stream->avail_in) {
      size_t count = at_most((size_t)(reader->end - reader->position), FORMAT_CHUNK);
      read_raw(L, reader, reader->input.data, count);
      stream->next_in = (const Bytef *)reader->input.data;
      stream->avail_in = (uInt)count;
    }
    int status = reader->zlib.inflate(stream, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) bind_raise(L, "not enough memory");
    if (status == Z_BUF_ERROR || (status == Z_STREAM_END && stream->avail_out))
      bind_raise(L, "its compressed data holds fewer bytes than the archive says");
    if (status != Z_OK && status != Z_STREAM_END)
      bind_raise(L, "its compressed data is damaged (%s)",
                 stream->msg ? stream->msg : "zlib gives no reason");
  }
}

static void read_decoded(lua_State *L, span_reader *reader, char *data, size_t size) {
  size_t step = reader->coding == FORMAT_PLAIN ? size : FORMAT_CHUNK;
  for (size_t done = 0; done < size; done += step) {
    size_t count = at_most(size - done, step);
    (reader->coding == FORMAT_DEFLATED ? read_inflated : read_raw)(L, reader, data + done, count);
    if (reader->coding != FORMAT_PLAIN)
      reader->checksum = reader->zlib.crc32(reader->checksum, (const Bytef *)data + done, (uInt)count);
  }
}

static void start_inflating(lua_State *L, span_reader *reader) {
  reader->stream = (z_stream){0};
  reader->inflating =
      buffer_reserve(&reader->input, FORMAT_CHUNK) &&
      reader->zlib.inflate_init(&reader->stream, -MAX_WBITS, ZLIB_VERSION, (int)sizeof(z_stream)) == Z_OK;
  if (!reader->inflating) bind_raise(L, "not enough memory");
}

/* select(offset, size, coding?) -> the reader, at the start of that span */
static int reader_select(lua_State *L) {
  span_reader *reader = check_reader(L);
  int64_t offset = luaL_checkinteger(L, 2), size = luaL_checkinteger(L, 3);
  format_coding coding = format_check_coding(L, 4, &reader->zlib);
  if (offset < 0 || size < 0 || size > reader->file.size - offset) bind_raise(L, "it is truncated");
  stop_inflating(reader);
  if (coding == FORMAT_DEFLATED) start_inflating(L, reader);
  reader->position = offset;
  reader->end = offset + size;
  reader->coding = coding;
  reader->checksum = 0;
  lua_settop(L, 1);
  return 1;
}

/* bytes(count) -> string */
static int reader_bytes(lua_State *L) {
  span_reader *reader = check_reader(L);
  size_t size = (size_t)luaL_checkinteger(L, 2);
  luaL_Buffer text;
  read_decoded(L, reader, luaL_buffinitsize(L, &text, size), size);
  luaL_pushresultsize(&text, size);
  return 1;
}

/* skip(count): decodes that many bytes and keeps none */
static int reader_skip(lua_State *L) {
  span_reader *reader = check_reader(L);
  size_t size = (size_t)luaL_checkinteger(L, 2);
  buffer *waste = bind_push_scratch(L);
  if (!buffer_reserve(waste, FORMAT_CHUNK)) bind_raise(L, "not enough memory");
  for (size_t done = 0; done < size; done += FORMAT_CHUNK)
    read_decoded(L, reader, waste->data, at_most(size - done, FORMAT_CHUNK));
  return 0;
}

static void swap_bytes(void *data, size_t size, size_t width) {
  if (width == 2)
    for (uint16_t *word = data, *end = word + size / 2; word < end; word++) *word = __builtin_bswap16(*word);
  if (width == 4)
    for (uint32_t *word = data, *end = word + size / 4; word < end; word++) *word = __builtin_bswap32(*word);
  if (width == 8)
    for (uint64_t *word = data, *end = word + size / 8; word < end; word++) *word = __builtin_bswap64(*word);
}

/* tensor(dtype, shape, big_endian?) -> a CPU tensor */
static int reader_tensor(lua_State *L) {
  span_reader *reader = check_reader(L);
  dtype_id dtype = dtype_from_name(luaL_checkstring(L, 2));
  luaL_argcheck(L, dtype != DTYPE_NONE, 2, "unknown dtype");
  luaL_argcheck(L, lua_istable(L, 3) && lua_rawlen(L, 3) <= TENSOR_MAX_DIMS, 3, "not a shape");
  bool big_endian = lua_toboolean(L, 4);
  int64_t shape[TENSOR_MAX_DIMS];
  int ndim = (int)lua_rawlen(L, 3);
  for (int axis = 0; axis < ndim; axis++) {
    lua_rawgeti(L, 3, axis + 1);
    shape[axis] = lua_tointeger(L, -1);
    lua_pop(L, 1);
  }
  recorder_refuse(L, bind_state_of(L), "kiln.read", "reads a file");
  tensor *result = bind_tensor_new(L, bind_state_of(L), dtype, KILN_DEVICE_CPU, ndim, shape);
  size_t width = dtype_table[dtype].size, size = (size_t)result->numel * width;
  if (size == 0) return 1;
  char *data = result->view.data;
  read_decoded(L, reader, data, size);
  if (big_endian) swap_bytes(data, size, result->view.dtype.code == KILN_CODE_COMPLEX ? width / 2 : width);
  if (dtype == DTYPE_BOOL) /* C's bool may hold only 0 and 1 */
    for (size_t i = 0; i < size; i++) data[i] = (char)(data[i] != 0);
  return 1;
}

/* checksum() -> the CRC-32 of what this span has given so far */
static int reader_checksum(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)check_reader(L)->checksum);
  return 1;
}

static int reader_size(lua_State *L) {
  lua_pushinteger(L, check_reader(L)->file.size);
  return 1;
}

/* reader(path) -> a closable reader */
int format_open_reader(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"select", reader_select},   {"bytes", reader_bytes},       {"skip", reader_skip},
      {"tensor", reader_tensor},   {"checksum", reader_checksum}, {"size", reader_size},
      {"__close", reader_release}, {"__gc", reader_release},      {NULL, NULL}};
  const char *path = bind_check_text(L, 1);
  span_reader *reader = bind_new_object(L, sizeof *reader, 0, "kiln.reader", methods);
  error_info error;
  if (!file_reader_open(&reader->file, path, &error)) bind_raise(L, "%s", error.message);
  return 1;
}
