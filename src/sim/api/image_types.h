// The Driver API's types for arrays, textures, surfaces and pitched copies, laid out as the toolkit's are.
#ifndef KILN_SIM_API_IMAGE_TYPES_H
#define KILN_SIM_API_IMAGE_TYPES_H

#include <stddef.h>

// X(name, value), for the test that holds each against cuda.h.
#define SIM_IMAGE_CONSTANTS(X)                                                                               \
  X(CU_AD_FORMAT_UNSIGNED_INT8, 0x01)                                                                        \
  X(CU_AD_FORMAT_UNSIGNED_INT16, 0x02)                                                                       \
  X(CU_AD_FORMAT_UNSIGNED_INT32, 0x03)                                                                       \
  X(CU_AD_FORMAT_SIGNED_INT8, 0x08)                                                                          \
  X(CU_AD_FORMAT_SIGNED_INT16, 0x09)                                                                         \
  X(CU_AD_FORMAT_SIGNED_INT32, 0x0a)                                                                         \
  X(CU_AD_FORMAT_HALF, 0x10)                                                                                 \
  X(CU_AD_FORMAT_FLOAT, 0x20)                                                                                \
  X(CU_TR_ADDRESS_MODE_WRAP, 0)                                                                              \
  X(CU_TR_ADDRESS_MODE_CLAMP, 1)                                                                             \
  X(CU_TR_ADDRESS_MODE_MIRROR, 2)                                                                            \
  X(CU_TR_ADDRESS_MODE_BORDER, 3)                                                                            \
  X(CU_TR_FILTER_MODE_POINT, 0)                                                                              \
  X(CU_TR_FILTER_MODE_LINEAR, 1)                                                                             \
  X(CU_MEMORYTYPE_HOST, 1)                                                                                   \
  X(CU_MEMORYTYPE_DEVICE, 2)                                                                                 \
  X(CU_MEMORYTYPE_ARRAY, 3)                                                                                  \
  X(CU_MEMORYTYPE_UNIFIED, 4)                                                                                \
  X(CU_RESOURCE_TYPE_ARRAY, 0)                                                                               \
  X(CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, 1)                                                                     \
  X(CU_RESOURCE_TYPE_LINEAR, 2)                                                                              \
  X(CU_RESOURCE_TYPE_PITCH2D, 3)                                                                             \
  X(CUDA_ARRAY3D_LAYERED, 0x01)                                                                              \
  X(CUDA_ARRAY3D_SURFACE_LDST, 0x02)                                                                         \
  X(CUDA_ARRAY3D_CUBEMAP, 0x04)                                                                              \
  X(CUDA_ARRAY3D_TEXTURE_GATHER, 0x08)                                                                       \
  X(CU_TRSF_READ_AS_INTEGER, 0x01)                                                                           \
  X(CU_TRSF_NORMALIZED_COORDINATES, 0x02)                                                                    \
  X(CU_TRSF_SRGB, 0x10)                                                                                      \
  X(CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION, 0x20)

#define DEFINE_IMAGE_CONSTANT(name, value) name = (value),
enum { SIM_IMAGE_CONSTANTS(DEFINE_IMAGE_CONSTANT) };

typedef struct CUarray_st *CUarray;
typedef struct CUmipmappedArray_st *CUmipmappedArray;
typedef unsigned long long CUtexObject, CUsurfObject;
typedef struct CUDA_RESOURCE_VIEW_DESC_st CUDA_RESOURCE_VIEW_DESC;

typedef struct {
  size_t Width, Height;
  unsigned Format, NumChannels;
} CUDA_ARRAY_DESCRIPTOR;

typedef struct {
  size_t Width, Height, Depth;
  unsigned Format, NumChannels, Flags;
} CUDA_ARRAY3D_DESCRIPTOR;

typedef struct {
  unsigned resType;
  union {
    struct {
      CUarray hArray;
    } array;
    struct {
      CUmipmappedArray hMipmappedArray;
    } mipmap;
    struct {
      unsigned long long devPtr;
      unsigned format, numChannels;
      size_t sizeInBytes;
    } linear;
    struct {
      unsigned long long devPtr;
      unsigned format, numChannels;
      size_t width, height, pitchInBytes;
    } pitch2D;
    int reserved[32];
  } res;
  unsigned flags;
} CUDA_RESOURCE_DESC;

typedef struct {
  unsigned addressMode[3], filterMode, flags, maxAnisotropy, mipmapFilterMode;
  float mipmapLevelBias, minMipmapLevelClamp, maxMipmapLevelClamp, borderColor[4];
  int reserved[12];
} CUDA_TEXTURE_DESC;

typedef struct {
  size_t srcXInBytes, srcY;
  unsigned srcMemoryType;
  const void *srcHost;
  unsigned long long srcDevice;
  CUarray srcArray;
  size_t srcPitch, dstXInBytes, dstY;
  unsigned dstMemoryType;
  void *dstHost;
  unsigned long long dstDevice;
  CUarray dstArray;
  size_t dstPitch, WidthInBytes, Height;
} CUDA_MEMCPY2D;

typedef struct {
  size_t srcXInBytes, srcY, srcZ, srcLOD;
  unsigned srcMemoryType;
  const void *srcHost;
  unsigned long long srcDevice;
  CUarray srcArray;
  void *reserved0;
  size_t srcPitch, srcHeight, dstXInBytes, dstY, dstZ, dstLOD;
  unsigned dstMemoryType;
  void *dstHost;
  unsigned long long dstDevice;
  CUarray dstArray;
  void *reserved1;
  size_t dstPitch, dstHeight, WidthInBytes, Height, Depth;
} CUDA_MEMCPY3D;

#endif
