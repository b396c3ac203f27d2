/* The types of arrays, textures and surfaces, as the runtime API has them and as the driver does. */
#ifndef KILN_CUDART_IMAGES_H
#define KILN_CUDART_IMAGES_H

#include "cudart/types.h"

/* X(our name, the toolkit's name, value) */
#define CUDART_IMAGE_CONSTANTS(X)                                                                            \
  X(CHANNEL_SIGNED, cudaChannelFormatKindSigned, 0)                                                          \
  X(CHANNEL_UNSIGNED, cudaChannelFormatKindUnsigned, 1)                                                      \
  X(CHANNEL_FLOAT, cudaChannelFormatKindFloat, 2)                                                            \
  X(RESOURCE_ARRAY, cudaResourceTypeArray, 0)                                                                \
  X(RESOURCE_MIPMAP, cudaResourceTypeMipmappedArray, 1)                                                      \
  X(RESOURCE_LINEAR, cudaResourceTypeLinear, 2)                                                              \
  X(RESOURCE_PITCHED, cudaResourceTypePitch2D, 3)                                                            \
  X(FILTER_LINEAR, cudaFilterModeLinear, 1)                                                                  \
  X(READ_NORMALIZED, cudaReadModeNormalizedFloat, 1)                                                         \
  X(FORMAT_UINT8, CU_AD_FORMAT_UNSIGNED_INT8, 1)                                                             \
  X(FORMAT_UINT16, CU_AD_FORMAT_UNSIGNED_INT16, 2)                                                           \
  X(FORMAT_UINT32, CU_AD_FORMAT_UNSIGNED_INT32, 3)                                                           \
  X(FORMAT_INT8, CU_AD_FORMAT_SIGNED_INT8, 8)                                                                \
  X(FORMAT_INT16, CU_AD_FORMAT_SIGNED_INT16, 9)                                                              \
  X(FORMAT_INT32, CU_AD_FORMAT_SIGNED_INT32, 10)                                                             \
  X(FORMAT_FLOAT16, CU_AD_FORMAT_HALF, 16)                                                                   \
  X(FORMAT_FLOAT32, CU_AD_FORMAT_FLOAT, 32)                                                                  \
  X(SAMPLE_INTEGERS, CU_TRSF_READ_AS_INTEGER, 1)                                                             \
  X(SAMPLE_NORMALIZED, CU_TRSF_NORMALIZED_COORDINATES, 2)                                                    \
  X(SAMPLE_SRGB, CU_TRSF_SRGB, 16)                                                                           \
  X(SAMPLE_FULL_TRILINEAR, CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION, 32)                                       \
  X(SAMPLE_SEAMLESS, CU_TRSF_SEAMLESS_CUBEMAP, 64)

enum { CUDART_IMAGE_CONSTANTS(DRIVER_DECLARE_CONSTANT) };

typedef struct CUmipmappedArray_st *cudart_mipmap;
typedef cudart_array cudart_read_array; /* the toolkit makes these two point to const */
typedef cudart_mipmap cudart_read_mipmap;
typedef unsigned long long cudart_image; /* a texture or a surface object */

/* `handle` is an array, a mipmap or device memory, as `type` says. Linear memory has only the first size. */
typedef struct cudart_resource {
  driver_enum type;
  void *handle;
  cudart_channels channels;
  size_t width, height, pitch;
} cudart_resource;

typedef struct cudart_sampling {
  driver_enum addressing[3], filter, read_mode;
  int is_srgb;
  float border[4];
  int is_normalized;
  unsigned anisotropy;
  driver_enum mipmap_filter;
  float mipmap_bias, least_level, greatest_level;
  int is_full_trilinear, is_seamless;
} cudart_sampling;

typedef struct cudart_view {
  driver_enum format;
  cudart_extent extent;
  unsigned levels[2], layers[2];
} cudart_view;

typedef struct driver_format {
  driver_enum element;
  unsigned channels;
} driver_format;

typedef struct driver_array_shape {
  cudart_extent extent;
  driver_format format;
  unsigned flags;
} driver_array_shape;

typedef struct driver_resource {
  driver_enum type;
  void *handle;
  driver_format format;
  size_t width, height, pitch;
  int reserved[22];
  unsigned flags;
} driver_resource;

typedef struct driver_sampling {
  driver_enum addressing[3], filter;
  unsigned flags, anisotropy;
  driver_enum mipmap_filter;
  float mipmap_bias, least_level, greatest_level, border[4];
  int reserved[12];
} driver_sampling;

typedef struct driver_view {
  cudart_view view;
  unsigned reserved[16];
} driver_view;

#endif
