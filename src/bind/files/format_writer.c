#include "bind/files/format_writer.h"

#include "bind/files/format_coding.h"
#include "bind/tensor/object.h"
#include "bind/tensor/recorder.h"
#include "os/file.h"
#include "os/library.h"

typedef struct span_writer {
  bool is_open;
  file_writer file;
  int64_t position;
  format_coding coding;
  uLong checksum;
  format_zlib zlib;
  z_stream stream; /* in use while the coding is FORMAT_DEFLATED */
  buffer output;
} span_writer;

static span_writer *check_writer(lua_State *L) {
  span_writer *writer = luaL_checkudata(L, 1, "kiln.writer");
  if (!writer->is_open) bind_raise(L, "the file is closed");
  return writer;
}

static void end_span(span_writer *writer) {
  if (writer->coding == FORMAT_DEFLATED) writer->zlib.deflate_end(&writer->stream);
  writer->coding = FORMAT_PLAIN;
}

static int writer_release(lua_State *L) {
  span_writer *writer = luaL_checkudata(L, 1, "kiln.writer");
  end_span(writer);
  library_close(writer->zlib.library);
  writer->zlib.library = NULL;
  buffer_free(&writer->output);
  if (writer->is_open) file_abandon(&writer->file);
  writer->is_open = false;
  return 0;
}

static void write_raw(lua_State *L, span_writer *writer, const void *data, size_t size) {
  error_info error;
  if (!file_append(&writer->file, data, size, &error)) bind_raise(L, "%s", error.message);
  writer->position += (int64_t)size;
}

static void write_deflated(lua_State *L, span_writer *writer, const void *data, size_t size, int flush) {
  z_stream *stream = &writer->stream;
  stream->next_in = data;
  stream->avail_in = (uInt)size;
  do {
    stream->next_out = (Bytef *)writer->output.data;
    stream->avail_out = FORMAT_CHUNK;
    if (writer->zlib.deflate(stream, flush) == Z_STREAM_ERROR) bind_raise(L, "zlib cannot compress");
    write_raw(L, writer, writer->output.data, FORMAT_CHUNK - stream->avail_out);
  } while (stream->avail_out == 0);
}

static void write_encoded(lua_State *L, span_writer *writer, const char *data, size_t size) {
  size_t step = writer->coding == FORMAT_PLAIN ? size : FORMAT_CHUNK;
  for (size_t done = 0; done < size; done += step) {
    size_t count = size - done < step ? size - done : step;
    if (writer->coding != FORMAT_PLAIN)
      writer->checksum = writer->zlib.crc32(writer->checksum, (const Bytef *)data + done, (uInt)count);
    if (writer->coding == FORMAT_DEFLATED)
      write_deflated(L, writer, data + done, count, Z_NO_FLUSH);
    else
      write_raw(L, writer, data + done, count);
  }
}

/* append(string or contiguous CPU tensor) */
static int writer_append(lua_State *L) {
  span_writer *writer = check_writer(L);
  const tensor *source = bind_tensor_test(L, bind_state_of(L), 2);
  if (source) {
    recorder_refuse(L, bind_state_of(L), "kiln.write", "writes a file");
    luaL_argcheck(L, tensor_is_live(source) && source->contiguous, 2, "not a contiguous tensor");
    luaL_argcheck(L, source->view.device.device_type == KILN_CPU, 2, "not on the CPU");
    write_encoded(L, writer, source->view.data, (size_t)source->numel * dtype_table[source->dtype].size);
  } else {
    size_t size;
    const char *text = luaL_checklstring(L, 2, &size);
    write_encoded(L, writer, text, size);
  }
  return 0;
}

/* begin_span(coding): what is appended until finish_span is kept that way */
static int writer_begin_span(lua_State *L) {
  enum { DEFAULT_MEMORY_LEVEL = 8 };
  span_writer *writer = check_writer(L);
  format_coding coding = format_check_coding(L, 2, &writer->zlib);
  end_span(writer);
  writer->stream = (z_stream){0};
  if (coding == FORMAT_DEFLATED &&
      (!buffer_reserve(&writer->output, FORMAT_CHUNK) ||
       writer->zlib.deflate_init(&writer->stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS,
                                 DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY, ZLIB_VERSION,
                                 (int)sizeof(z_stream)) != Z_OK))
    bind_raise(L, "not enough memory");
  writer->coding = coding;
  writer->checksum = 0;
  return 0;
}

/* finish_span() -> the CRC-32 of its contents */
static int writer_finish_span(lua_State *L) {
  span_writer *writer = check_writer(L);
  if (writer->coding == FORMAT_DEFLATED) write_deflated(L, writer, NULL, 0, Z_FINISH);
  end_span(writer);
  lua_pushinteger(L, (lua_Integer)writer->checksum);
  return 1;
}

/* overwrite(offset, string) */
static int writer_overwrite(lua_State *L) {
  span_writer *writer = check_writer(L);
  size_t size;
  const char *text = luaL_checklstring(L, 3, &size);
  error_info error;
  if (!file_overwrite(&writer->file, luaL_checkinteger(L, 2), text, size, &error))
    bind_raise(L, "%s", error.message);
  return 0;
}

static int writer_position(lua_State *L) {
  lua_pushinteger(L, check_writer(L)->position);
  return 1;
}

static int writer_commit(lua_State *L) {
  span_writer *writer = check_writer(L);
  error_info error;
  writer->is_open = false;
  if (!file_commit(&writer->file, &error)) bind_raise(L, "%s", error.message);
  return 0;
}

/* writer(path) -> a closable writer; closing it before commit leaves no trace */
int format_open_writer(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"append", writer_append},       {"begin_span", writer_begin_span}, {"finish_span", writer_finish_span},
      {"overwrite", writer_overwrite}, {"position", writer_position},     {"commit", writer_commit},
      {"__close", writer_release},     {"__gc", writer_release},          {NULL, NULL}};
  const char *path = bind_check_text(L, 1);
  span_writer *writer = bind_new_object(L, sizeof *writer, 0, "kiln.writer", methods);
  error_info error;
  writer->is_open = file_begin(&writer->file, path, 0666, &error);
  if (!writer->is_open) bind_raise(L, "%s", error.message);
  return 1;
}
