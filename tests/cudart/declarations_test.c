/* Kiln declares the runtime API itself. Where the toolkit's headers are installed, this file compiles only if
 * every call, constant, error code and layout agrees with them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "cudart/calls.h"
#include "cudart/cudart.h"
#include "cudart/driver.h"
#include "cudart/errors.h"
#include "cudart/properties.h"

#if __has_include(<cuda.h>) && __has_include(<cuda_runtime_api.h>) && __has_include(<crt/host_defines.h>)
#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>
#include <cuda_runtime_api.h>

#define CHECK_CONSTANT(name, original, value) _Static_assert((int)(original) == (value), #original);
CUDART_CONSTANTS(CHECK_CONSTANT)
CUDART_IMAGE_CONSTANTS(CHECK_CONSTANT)
CUDART_DRIVER_CONSTANTS(CHECK_CONSTANT)

#define CHECK_ERROR(name, code, meaning) _Static_assert((name) == (code), #name);
CUDART_ERRORS(CHECK_ERROR)

/* cudaDeviceProp. */

#if CUDART_VERSION >= 13000
#define BY_VERSION(in_12, in_13) (in_13)
#else
#define BY_VERSION(in_12, in_13) (in_12)
#endif

#define CHECK_PROPERTY_AT(member, type, offset, attribute, number)                                           \
  _Static_assert(offsetof(struct cudaDeviceProp, member) == (offset) && (attribute) == (number) &&           \
                     sizeof(((struct cudaDeviceProp *)0)->member) == sizeof(type),                           \
                 #member);
#define CHECK_PROPERTY(member, type, offset_12, offset_13, attribute, number)                                \
  CHECK_PROPERTY_AT(member, type, BY_VERSION(offset_12, offset_13), attribute, number)
_Static_assert(sizeof(struct cudaDeviceProp) == BY_VERSION(PROPERTIES_SIZE_12, PROPERTIES_SIZE_13), "size");
_Static_assert(offsetof(struct cudaDeviceProp, uuid) == PROPERTIES_UUID, "uuid");
_Static_assert(offsetof(struct cudaDeviceProp, totalGlobalMem) == PROPERTIES_MEMORY, "totalGlobalMem");
CUDART_PROPERTIES(CHECK_PROPERTY)
#if CUDART_VERSION >= 13000
CUDART_NEW_PROPERTIES(CHECK_PROPERTY)
#else
CUDART_OLD_PROPERTIES(CHECK_PROPERTY)
#endif

/* The other structs. Ours may stop short of a struct that Kiln does not copy whole. */

#define SAME_SIZE(ours, theirs) _Static_assert(sizeof(ours) == sizeof(theirs), #ours);
#define SAME_PLACE(ours, our_member, theirs, their_member)                                                   \
  _Static_assert(offsetof(ours, our_member) == offsetof(theirs, their_member), #ours "." #our_member);
#define SAME_END(ours, our_member, theirs, their_member)                                                     \
  SAME_PLACE(ours, our_member, theirs, their_member) _Static_assert(sizeof(ours) <= sizeof(theirs), #ours);

SAME_SIZE(cudart_dim3, dim3)
SAME_END(cudart_extent, depth, struct cudaExtent, depth)
SAME_END(cudart_pitched, height, struct cudaPitchedPtr, ysize)
SAME_END(cudart_channels, kind, struct cudaChannelFormatDesc, f)
SAME_PLACE(cudart_copy_3d, from, struct cudaMemcpy3DParms, srcPtr)
SAME_PLACE(cudart_copy_3d, to_position, struct cudaMemcpy3DParms, dstPos)
SAME_END(cudart_copy_3d, kind, struct cudaMemcpy3DParms, kind)
SAME_END(cudart_pointer_attributes, host_pointer, struct cudaPointerAttributes, hostPointer)
SAME_PLACE(cudart_function_attributes, max_threads, struct cudaFuncAttributes, maxThreadsPerBlock)
SAME_PLACE(cudart_function_attributes, carveout, struct cudaFuncAttributes, preferredShmemCarveout)
SAME_END(cudart_function_attributes, cluster[5], struct cudaFuncAttributes, nonPortableClusterSizeAllowed)
SAME_SIZE(cudart_launch_attribute, cudaLaunchAttribute)
SAME_SIZE(cudart_launch_attribute, CUlaunchAttribute)
SAME_PLACE(cudart_launch_attribute, value, cudaLaunchAttribute, val)
SAME_END(cudart_launch_config, attribute_count, cudaLaunchConfig_t, numAttrs)
SAME_PLACE(cudart_resource, channels, struct cudaResourceDesc, res.linear.desc)
SAME_PLACE(cudart_resource, width, struct cudaResourceDesc, res.linear.sizeInBytes)
SAME_END(cudart_resource, pitch, struct cudaResourceDesc, res.pitch2D.pitchInBytes)
SAME_PLACE(cudart_sampling, is_normalized, struct cudaTextureDesc, normalizedCoords)
SAME_END(cudart_sampling, is_seamless, struct cudaTextureDesc, seamlessCubemap)
SAME_END(cudart_view, layers[1], struct cudaResourceViewDesc, lastLayer)

SAME_SIZE(driver_box_copy, CUDA_MEMCPY3D)
SAME_PLACE(driver_box_copy, from.pitch, CUDA_MEMCPY3D, srcPitch)
SAME_PLACE(driver_box_copy, to.array, CUDA_MEMCPY3D, dstArray)
SAME_SIZE(driver_array_shape, CUDA_ARRAY3D_DESCRIPTOR)
SAME_PLACE(driver_array_shape, flags, CUDA_ARRAY3D_DESCRIPTOR, Flags)
SAME_SIZE(driver_resource, CUDA_RESOURCE_DESC)
SAME_PLACE(driver_resource, pitch, CUDA_RESOURCE_DESC, res.pitch2D.pitchInBytes)
SAME_PLACE(driver_resource, flags, CUDA_RESOURCE_DESC, flags)
SAME_SIZE(driver_sampling, CUDA_TEXTURE_DESC)
SAME_PLACE(driver_sampling, border, CUDA_TEXTURE_DESC, borderColor)
SAME_SIZE(driver_view, CUDA_RESOURCE_VIEW_DESC)

/* The calls, with the toolkit's names for those structs. */

#define CHECK_FUNCTION(symbol, result, ...)                                                                  \
  _Static_assert(__builtin_types_compatible_p(__typeof__(&(symbol)), result (*)(__VA_ARGS__)), #symbol);

#define driver_box_copy CUDA_MEMCPY3D
#define driver_array_shape CUDA_ARRAY3D_DESCRIPTOR
#define driver_resource CUDA_RESOURCE_DESC
#define driver_sampling CUDA_TEXTURE_DESC
#define driver_view CUDA_RESOURCE_VIEW_DESC
#define CHECK_DRIVER_FUNCTION(symbol, ...) CHECK_FUNCTION(symbol, driver_result, __VA_ARGS__)
CUDART_DRIVER_FUNCTIONS(CHECK_DRIVER_FUNCTION)

#define cudart_dim3 dim3
#define cudart_extent struct cudaExtent
#define cudart_pitched struct cudaPitchedPtr
#define cudart_channels struct cudaChannelFormatDesc
#define cudart_copy_3d struct cudaMemcpy3DParms
#define cudart_pointer_attributes struct cudaPointerAttributes
#define cudart_function_attributes struct cudaFuncAttributes
#define cudart_launch_config cudaLaunchConfig_t
#define cudart_resource struct cudaResourceDesc
#define cudart_sampling struct cudaTextureDesc
#define cudart_view struct cudaResourceViewDesc
#define cudart_array cudaArray_t
#define cudart_read_array cudaArray_const_t
#define cudart_mipmap cudaMipmappedArray_t
#define cudart_read_mipmap cudaMipmappedArray_const_t
#define CHECK_CALL(name, function, ...) CHECK_FUNCTION(name, cudart_status, __VA_ARGS__)
#define CHECK_VALUE_CALL(name, function, result, ...) CHECK_FUNCTION(name, result, __VA_ARGS__)
CUDART_CALLS(CHECK_CALL)
CUDART_VALUE_CALLS(CHECK_VALUE_CALL)

/* The headers turn some names into others, and those are what compiled code asks for. */
static void symbols_are_the_ones_that_the_headers_link(void **state) {
#define SPELL(symbol) #symbol
#define BOTH_NAMES(symbol, ...) {#symbol, SPELL(symbol)},
  static const char *const driver[][2] = {CUDART_DRIVER_FUNCTIONS(BOTH_NAMES)};
  static const char *const runtime[][2] = {CUDART_CALLS(BOTH_NAMES) CUDART_OTHER_CALLS(BOTH_NAMES)};
  (void)state;
  for (size_t i = 0; i < sizeof driver / sizeof *driver; i++) assert_string_equal(driver[i][0], driver[i][1]);
  for (size_t i = 0; i < sizeof runtime / sizeof *runtime; i++) assert_true(cudart_has(runtime[i][1]));
}
#else
static void symbols_are_the_ones_that_the_headers_link(void **state) {
  (void)state;
  print_message("the CUDA toolkit's headers are not installed\n");
  skip();
}
#endif

static void the_manual_lists_every_call(void **state) {
#define NAME(name, ...) #name,
  static const char *const names[] = {CUDART_CALLS(NAME) CUDART_VALUE_CALLS(NAME)};
  static char page[1 << 16];
  FILE *file = fopen(KILN_SOURCE_DIR "/docs/cuda-programs.md", "r");
  (void)state;
  assert_true(file && fread(page, 1, sizeof page - 1, file) && !fclose(file));
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    const char *name = names[i] + strlen("cuda"), *suffix = strstr(name, "Async");
    char quoted[128];
    snprintf(quoted, sizeof quoted, "`%.*s`", (int)(suffix ? (size_t)(suffix - name) : strlen(name)), name);
    if (!strstr(page, quoted)) fail_msg("%s is not in the manual", names[i]);
  }
}

static void only_the_suffixes_for_a_stream_on_each_thread_are_dropped(void **state) {
  (void)state;
  assert_true(cudart_has("cudaMemcpy_ptds") && cudart_has("__cudaLaunchKernel_ptsz"));
  assert_false(cudart_has("cudaMemcpy_v2") || cudart_has("cudaMem") || cudart_has("cudaGraphUpload_ptsz"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_manual_lists_every_call),
      cmocka_unit_test(symbols_are_the_ones_that_the_headers_link),
      cmocka_unit_test(only_the_suffixes_for_a_stream_on_each_thread_are_dropped)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
