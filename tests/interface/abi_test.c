/* The released C interface: each function's type, each struct's layout and each constant, as programs and
 * exported libraries were compiled with them. A line may be added here, but never removed or changed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define KILN_SCALAR_IS_FLOAT16
#include <kiln/kiln.h>
#include <kiln/reference.h>

typedef struct lua_State state;
typedef struct DLManagedTensor managed;
typedef struct DLManagedTensorVersioned versioned;
typedef void range_body(int64_t, int64_t, void *);

#define EXPORTED(X)                                                                                          \
  X(kiln_open, kiln_host *, const kiln_options *)                                                            \
  X(kiln_close, void, kiln_host *)                                                                           \
  X(kiln_last_error, const char *, const kiln_host *)                                                        \
  X(kiln_lua_state, state *, kiln_host *)                                                                    \
  X(kiln_run_file, kiln_status, kiln_host *, const char *)                                                   \
  X(kiln_run_string, kiln_status, kiln_host *, const char *)                                                 \
  X(kiln_define_symbol, kiln_status, kiln_host *, const char *, void *)                                      \
  X(kiln_function, void *, kiln_host *, const char *, const char *)                                          \
  X(kiln_poll, kiln_status, kiln_host *)                                                                     \
  X(kiln_notify_changed, kiln_status, kiln_host *, const char *)                                             \
  X(kiln_collect, kiln_status, kiln_host *)                                                                  \
  X(kiln_push_tensor, kiln_status, kiln_host *, state *, const kiln_tensor *, void (*)(void *), void *)      \
  X(kiln_revoke, kiln_status, kiln_host *, const void *)                                                     \
  X(kiln_to_tensor, const kiln_tensor *, kiln_host *, state *, int)                                          \
  X(kiln_push_dlpack, kiln_status, kiln_host *, state *, managed *)                                          \
  X(kiln_push_dlpack_versioned, kiln_status, kiln_host *, state *, versioned *)                              \
  X(kiln_to_dlpack, managed *, kiln_host *, state *, int)                                                    \
  X(kiln_to_dlpack_versioned, versioned *, kiln_host *, state *, int)                                        \
  X(kiln_call, kiln_status, kiln_host *, const char *, const char *, const kiln_value *, int, kiln_value *,  \
    int)                                                                                                     \
  X(kiln_result_to_dlpack, managed *, kiln_host *, int)                                                      \
  X(kiln_result_to_dlpack_versioned, versioned *, kiln_host *, int)                                          \
  X(kiln_set_stream, kiln_status, kiln_host *, void *)                                                       \
  X(kiln_console_feed, kiln_status, kiln_host *, const char *)                                               \
  X(kiln_console_output, const char *, const kiln_host *)                                                    \
  X(kiln_console_prompt, const char *, const kiln_host *)                                                    \
  X(kiln_console_cancel, kiln_status, kiln_host *)                                                           \
  X(kiln_console_complete, const char *, kiln_host *, const char *, const char **)                           \
  X(kiln_compile, kiln_object *, kiln_host *, const char *, const char *)                                    \
  X(kiln_invoke, kiln_status, kiln_host *, const kiln_object *, const kiln_value *, int, kiln_value *)       \
  X(kiln_discard, void, kiln_value *)                                                                        \
  X(kiln_release, void, kiln_object *)                                                                       \
  X(kiln_object_flags, uint32_t, const kiln_object *)                                                        \
  X(kiln_written, const kiln_value *, const kiln_host *, size_t)                                             \
  X(kiln_interrupt, void, kiln_host *)                                                                       \
  X(kiln_renew_capture, void, kiln_host *)                                                                   \
  X(kiln_set_device, kiln_status, kiln_host *, int, void *)                                                  \
  X(luaopen_kiln, int, state *)                                                                              \
  X(kiln_fail, kiln_status, const char *, ...)                                                               \
  X(kiln_parallel_for, kiln_status, int64_t, int64_t, range_body *, void *)                                  \
  X(kiln_num_threads, int, void)                                                                             \
  X(kiln_output, kiln_tensor *, kiln_dtype, kiln_device, int, const int64_t *)                               \
  X(kiln_launch, kiln_status, const char *, kiln_launch_config, void **)

#define HAS_TYPE(value, ...) __builtin_types_compatible_p(__typeof__(value), __VA_ARGS__)
#define FUNCTION(name, result, ...) _Static_assert(HAS_TYPE(&(name), result(*)(__VA_ARGS__)), #name);
#define FIELD(record, name, offset, ...)                                                                     \
  _Static_assert(offsetof(record, name) == (offset) && HAS_TYPE(((record *)0)->name, __VA_ARGS__), #name);

EXPORTED(FUNCTION)
FUNCTION(kiln_make_device, kiln_device, int, int)
FUNCTION(kiln_make_dtype, kiln_dtype, int, int)
FUNCTION(kiln_dtype_equal, int, kiln_dtype, kiln_dtype)
FUNCTION(kiln_numel, int64_t, const kiln_tensor *)
FUNCTION(kiln_from_float16, float, kiln_float16)
FUNCTION(kiln_to_float16, kiln_float16, float)
FUNCTION(kiln_from_bfloat16, float, kiln_bfloat16)
FUNCTION(kiln_to_bfloat16, kiln_bfloat16, float)
FUNCTION(kiln_boolean, kiln_value, int)
FUNCTION(kiln_integer, kiln_value, int64_t)
FUNCTION(kiln_number, kiln_value, double)
FUNCTION(kiln_pointer, kiln_value, void *)
FUNCTION(kiln_lend, kiln_value, const kiln_tensor *)
FUNCTION(kiln_bytes, kiln_value, const char *, size_t)
FUNCTION(kiln_string, kiln_value, const char *)

/* Exports of format 2 call these. */
FUNCTION(kiln_reference_error, const char *, void)
FUNCTION(kiln_reference_retain, kiln_reference *, kiln_reference *)
FUNCTION(kiln_reference_release, void, kiln_reference *)
FUNCTION(kiln_reference_data, kiln_status, const kiln_reference *, void **)
FUNCTION(kiln_reference_begin_write, kiln_status, const kiln_reference *)
FUNCTION(kiln_reference_new, kiln_reference *, kiln_dtype, kiln_device, int, const int64_t *)
FUNCTION(kiln_reference_borrow, kiln_reference *, const kiln_tensor *)
FUNCTION(kiln_reference_adopt, kiln_reference *, const kiln_tensor *, void (*)(void *), void *)
FUNCTION(kiln_reference_view, kiln_reference *, const kiln_reference *, kiln_dtype, int, const int64_t *,
         const int64_t *, int64_t)
FUNCTION(kiln_reference_assign, kiln_status, kiln_reference *, const kiln_reference *)
FUNCTION(kiln_reference_argument, kiln_reference *, const kiln_tensor *)
FUNCTION(kiln_reference_output, kiln_status, const kiln_reference *)
FUNCTION(kiln_apply, kiln_status, const char *, const kiln_operand *, int, kiln_operand *, int)

FIELD(kiln_options, size, 0, size_t)
FIELD(kiln_options, lua, 8, state *)
FIELD(kiln_options, user, 16, void *)
FIELD(kiln_options, log, 24, void (*)(void *, const char *))
FIELD(kiln_options, read, 32, const char *(*)(void *, const char *, size_t *))
FIELD(kiln_options, parallel_for, 40, void (*)(void *, int64_t, int64_t, range_body *, void *))
FIELD(kiln_options, cuda_context, 48, void *)
FIELD(kiln_options, cuda_stream, 56, void *)
FIELD(kiln_options, cache_dir, 64, const char *)
FIELD(kiln_options, capture_faults, 72, int)
FIELD(kiln_options, prebuilt_only, 76, int)

FIELD(kiln_value, kind, 0, int32_t)
FIELD(kiln_value, size, 8, size_t)
FIELD(kiln_value, as.integer, 16, int64_t)
FIELD(kiln_value, as.number, 16, double)
FIELD(kiln_value, as.string, 16, const char *)
FIELD(kiln_value, as.pointer, 16, void *)
FIELD(kiln_value, as.tensor, 16, const kiln_tensor *)
FIELD(kiln_value, as.dlpack, 16, managed *)
FIELD(kiln_value, as.versioned, 16, versioned *)

FIELD(kiln_device, device_type, 0, int32_t)
FIELD(kiln_device, device_id, 4, int32_t)
FIELD(kiln_dtype, code, 0, uint8_t)
FIELD(kiln_dtype, bits, 1, uint8_t)
FIELD(kiln_dtype, lanes, 2, uint16_t)
FIELD(kiln_tensor, data, 0, void *)
FIELD(kiln_tensor, device, 8, kiln_device)
FIELD(kiln_tensor, ndim, 16, int32_t)
FIELD(kiln_tensor, dtype, 20, kiln_dtype)
FIELD(kiln_tensor, shape, 24, int64_t *)
FIELD(kiln_tensor, strides, 32, int64_t *)
FIELD(kiln_tensor, byte_offset, 40, uint64_t)
FIELD(kiln_launch_config, n, 0, int64_t)
FIELD(kiln_launch_config, grid, 8, uint32_t[3])
FIELD(kiln_launch_config, block, 20, uint32_t[3])
FIELD(kiln_launch_config, shared, 32, size_t)
FIELD(kiln_float16, bits, 0, uint16_t)
FIELD(kiln_bfloat16, bits, 0, uint16_t)
FIELD(kiln_complex64, re, 0, float)
FIELD(kiln_complex64, im, 4, float)
FIELD(kiln_complex128, re, 0, double)
FIELD(kiln_complex128, im, 8, double)

FIELD(kiln_reference, view, 0, kiln_tensor)
FIELD(kiln_reference, numel, 48, int64_t)
FIELD(kiln_reference, is_contiguous, 56, uint8_t)
FIELD(kiln_reference, requires_grad, 57, uint8_t)
FIELD(kiln_operand, kind, 0, kiln_operand_kind)
FIELD(kiln_operand, count, 8, int64_t)
FIELD(kiln_operand, key, 16, const char *)
FIELD(kiln_operand, as.integer, 24, int64_t)
FIELD(kiln_operand, as.real, 24, double)
FIELD(kiln_operand, as.text, 24, const char *)
FIELD(kiln_operand, as.dtype, 24, kiln_dtype)
FIELD(kiln_operand, as.device, 24, kiln_device)
FIELD(kiln_operand, as.tensor, 24, kiln_reference *)
FIELD(kiln_operand, as.integers, 24, const int64_t *)
FIELD(kiln_operand, as.tensors, 24, kiln_reference *const *)
FIELD(kiln_operand, as.items, 24, const kiln_operand *)

/* These pass by value or lie in arrays, so they cannot grow. */
_Static_assert(sizeof(kiln_device) == 8 && sizeof(kiln_dtype) == 4 && sizeof(kiln_tensor) == 48, "tensors");
_Static_assert(sizeof(kiln_launch_config) == 40 && sizeof(kiln_status) == 4, "launches");
_Static_assert(sizeof(kiln_value) == 24 && KILN_VALUE_NIL == 0 && KILN_VALUE_NONE == 1 &&
                   KILN_VALUE_BOOLEAN == 2 && KILN_VALUE_INTEGER == 3 && KILN_VALUE_NUMBER == 4 &&
                   KILN_VALUE_STRING == 5 && KILN_VALUE_POINTER == 6 && KILN_VALUE_TENSOR == 7 &&
                   KILN_VALUE_DLPACK == 8 && KILN_VALUE_DLPACK_VERSIONED == 9,
               "values");
_Static_assert(KILN_VALUE_READ_ONLY_TENSOR == 10 && KILN_VALUE_OBJECT == 11 && KILN_VALUE_LIST == 12 &&
                   KILN_VALUE_MAP == 13 && KILN_VALUE_SEVERAL == 14 && KILN_VALUE_UNSIGNED == 15 &&
                   KILN_VALUE_WATCHED == 16 && KILN_OBJECT_FUNCTION == 1 && KILN_OBJECT_KERNEL == 2 &&
                   KILN_OBJECT_ONLY_BORROWS == 4,
               "objects");
_Static_assert(sizeof(kiln_operand) == 32 && KILN_OPERAND_NIL == 0 && KILN_OPERAND_BOOLEAN == 1 &&
                   KILN_OPERAND_INTEGER == 2 && KILN_OPERAND_REAL == 3 && KILN_OPERAND_TEXT == 4 &&
                   KILN_OPERAND_DTYPE == 5 && KILN_OPERAND_DEVICE == 6 && KILN_OPERAND_TENSOR == 7 &&
                   KILN_OPERAND_INTEGERS == 8 && KILN_OPERAND_TENSORS == 9 && KILN_OPERAND_TABLE == 10 &&
                   KILN_MAX_DIMS == 8,
               "operands");
_Static_assert(KILN_OK == 0 && KILN_ERROR == 1 && KILN_CPU == 1 && KILN_CUDA == 2, "constants");
_Static_assert(KILN_VERSION == KILN_VERSION_MAJOR * 10000 + KILN_VERSION_MINOR * 100 + KILN_VERSION_PATCH,
               "version");
_Static_assert(HAS_TYPE(kiln_put((kiln_acc)1), kiln_scalar) && HAS_TYPE(kiln_get(kiln_put(1)), float),
               "elements");

static void dtypes_have_dlpack_s_codes(void **unused) {
  (void)unused;
  const struct {
    kiln_dtype dtype;
    int code, dlpack_code, bits;
  } rows[] = {
      {KILN_INT8, KILN_CODE_INT, 0, 8},
      {KILN_INT16, KILN_CODE_INT, 0, 16},
      {KILN_INT32, KILN_CODE_INT, 0, 32},
      {KILN_INT64, KILN_CODE_INT, 0, 64},
      {KILN_UINT8, KILN_CODE_UINT, 1, 8},
      {KILN_UINT16, KILN_CODE_UINT, 1, 16},
      {KILN_UINT32, KILN_CODE_UINT, 1, 32},
      {KILN_UINT64, KILN_CODE_UINT, 1, 64},
      {KILN_FLOAT16, KILN_CODE_FLOAT, 2, 16},
      {KILN_SCALAR_DTYPE, KILN_CODE_FLOAT, 2, 16},
      {KILN_FLOAT32, KILN_CODE_FLOAT, 2, 32},
      {KILN_FLOAT64, KILN_CODE_FLOAT, 2, 64},
      {KILN_BFLOAT16, KILN_CODE_BFLOAT, 4, 16},
      {KILN_COMPLEX64, KILN_CODE_COMPLEX, 5, 64},
      {KILN_COMPLEX128, KILN_CODE_COMPLEX, 5, 128},
      {KILN_BOOL, KILN_CODE_BOOL, 6, 8},
  };
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
    assert_int_equal(rows[i].code, rows[i].dlpack_code);
    assert_int_equal(rows[i].dtype.code, rows[i].dlpack_code);
    assert_int_equal(rows[i].dtype.bits, rows[i].bits);
    assert_int_equal(rows[i].dtype.lanes, 1);
  }
  assert_int_equal(KILN_DEVICE_CPU.device_type, KILN_CPU);
}

static int count_exported(const char *header) {
  FILE *file = fopen(header, "r");
  assert_non_null(file);
  char line[256];
  int count = 0;
  while (fgets(line, sizeof line, file)) count += strncmp(line, "KILN_API ", strlen("KILN_API ")) == 0;
  fclose(file);
  return count;
}

static void the_headers_export_nothing_else(void **unused) {
  (void)unused;
#define NAME(name, ...) #name,
  static const char *const names[] = {EXPORTED(NAME)};
  assert_int_equal(count_exported(KILN_SOURCE_DIR "/src/include/kiln/kiln.h") +
                       count_exported(KILN_SOURCE_DIR "/src/include/kiln/op.h"),
                   sizeof names / sizeof *names);
}

static void the_first_release_s_options_open_a_host(void **unused) {
  (void)unused;
  union {
    kiln_options options;
    unsigned char bytes[256];
  } given;
  memset(&given, 0xff, sizeof given); /* whatever follows them must not be read */
  memset(&given, 0, 80);
  given.options.size = 80;
  kiln_host *host = kiln_open(&given.options);
  assert_non_null(host);
  char code[128];
  snprintf(code, sizeof code, "assert(require('kiln').version == '%d.%d.%d')", KILN_VERSION_MAJOR,
           KILN_VERSION_MINOR, KILN_VERSION_PATCH);
  assert_int_equal(kiln_run_string(host, code), KILN_OK);
  kiln_close(host);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(dtypes_have_dlpack_s_codes),
      cmocka_unit_test(the_headers_export_nothing_else),
      cmocka_unit_test(the_first_release_s_options_open_a_host),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
