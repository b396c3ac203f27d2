/* Kiln declares the Driver API and NVRTC itself. Where the toolkit's headers are installed, this file
 * compiles only if every function, constant and error code agrees with them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "cuda/driver.h"
#include "cuda/nvrtc.h"

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)
#include <cuda.h>
#include <nvrtc.h>

#define SAME_TYPE(a, b) __builtin_types_compatible_p(a, b)

#define CHECK_DRIVER_FUNCTION(symbol, ...)                                                                   \
  _Static_assert(SAME_TYPE(__typeof__(&(symbol)), driver_result (*)(__VA_ARGS__)), #symbol);
DRIVER_FUNCTIONS(CHECK_DRIVER_FUNCTION)
DRIVER_OPTIONAL_FUNCTIONS(CHECK_DRIVER_FUNCTION)

#define CHECK_CONSTANT(name, original, value) _Static_assert((int)(original) == (value), #original);
DRIVER_CONSTANTS(CHECK_CONSTANT)

_Static_assert(sizeof(driver_attribute) == sizeof(CUlaunchAttribute) &&
                   offsetof(driver_attribute, values) == offsetof(CUlaunchAttribute, value),
               "CUlaunchAttribute");
_Static_assert(sizeof(driver_launch) == sizeof(CUlaunchConfig) &&
                   offsetof(driver_launch, shared) == offsetof(CUlaunchConfig, sharedMemBytes) &&
                   offsetof(driver_launch, stream) == offsetof(CUlaunchConfig, hStream) &&
                   offsetof(driver_launch, attribute_count) == offsetof(CUlaunchConfig, numAttrs),
               "CUlaunchConfig");

#if CUDA_VERSION >= 13000 /* older headers lack the newest codes */
#define CHECK_ERROR(name, code, sticky, meaning) _Static_assert(CUDA_ERROR_##name == (code), #name);
DRIVER_ERRORS(CHECK_ERROR)
#endif

#define CHECK_RTC_FUNCTION(result, symbol, ...)                                                              \
  _Static_assert(SAME_TYPE(__typeof__(&(symbol)), result (*)(__VA_ARGS__)), #symbol);
RTC_FUNCTIONS(CHECK_RTC_FUNCTION)
_Static_assert((int)NVRTC_SUCCESS == RTC_OK, "NVRTC_SUCCESS");

/* cuda.h turns a bare name into the current ABI's, which dlsym does not. */
static void symbols_are_the_ones_that_cuda_h_links(void **state) {
#define SPELL(symbol) #symbol
#define BOTH_NAMES(symbol, ...) {#symbol, SPELL(symbol)},
  static const char *const names[][2] = {DRIVER_FUNCTIONS(BOTH_NAMES) DRIVER_OPTIONAL_FUNCTIONS(BOTH_NAMES)};
  (void)state;
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    bool needs_newer_driver =
        strcmp(names[i][1], "cuEventElapsedTime_v2") == 0; /* 12.8; the type is the same */
    if (!needs_newer_driver) assert_string_equal(names[i][0], names[i][1]);
  }
}
#else
static void symbols_are_the_ones_that_cuda_h_links(void **state) {
  (void)state;
  print_message("the CUDA toolkit's headers are not installed\n");
  skip();
}
#endif

static void errors_have_names_without_a_driver(void **state) {
  const driver_api none = {0};
  error_info error;
  (void)state;
  assert_false(driver_fail(&none, 700, "k", &error));
  assert_non_null(strstr(error.message, "k: CUDA_ERROR_ILLEGAL_ADDRESS"));
  assert_non_null(strstr(error.message, "must restart"));
  driver_fail(&none, 2, "k", &error);
  assert_string_equal(error.message, "k: CUDA_ERROR_OUT_OF_MEMORY (out of memory)");
  driver_fail(&none, 12345, "k", &error);
  assert_string_equal(error.message, "k: CUDA error 12345");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(symbols_are_the_ones_that_cuda_h_links),
                                     cmocka_unit_test(errors_have_names_without_a_driver)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
