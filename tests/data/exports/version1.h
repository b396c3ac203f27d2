/* Written by kiln.export. */
/* Link with: -lm */
#ifndef KILN_EXPORT_halves_H
#define KILN_EXPORT_halves_H

#include <stdbool.h>
#include <stdint.h>

#if __has_include(<kiln/op.h>)
#include <kiln/op.h>
#elif !defined(KILN_OP_H) && !defined(KILN_EXPORTED_TYPES)
#define KILN_EXPORTED_TYPES
typedef enum kiln_status { KILN_OK = 0, KILN_ERROR = 1 } kiln_status;
typedef struct kiln_float16 { uint16_t bits; } kiln_float16;
typedef struct kiln_bfloat16 { uint16_t bits; } kiln_bfloat16;
typedef struct kiln_complex64 { float re, im; } kiln_complex64;
typedef struct kiln_complex128 { double re, im; } kiln_complex128;
typedef struct kiln_device { int32_t device_type, device_id; } kiln_device;
typedef struct kiln_dtype { uint8_t code, bits; uint16_t lanes; } kiln_dtype;
typedef struct kiln_tensor {
  void *data;
  kiln_device device;
  int32_t ndim;
  kiln_dtype dtype;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} kiln_tensor;
#endif

#ifdef __cplusplus
extern "C" {
#endif

kiln_status halve(float *x, int32_t n);

/* This thread's last message from kiln_fail. */
const char *halves_last_error(void);

/* Including this header keeps the library in the program, where kiln.system_lib("halves") finds it. */
extern const void *const kiln_export_halves[];
__attribute__((used)) static const void *const *const kiln_keep_halves = kiln_export_halves;

#ifdef __cplusplus
}
#endif

#endif
