// Arrays, textures and surfaces, against the formulas of the programming guide's "Texture Fetching".
#include <math.h>

#include "harness.h"

enum { WIDTH = 5, HEIGHT = 4, DEPTH = 6, TEXELS = WIDTH * HEIGHT * DEPTH, PROBES = 256 };
enum { WRAP, CLAMP, MIRROR, BORDER };

// A thread finds the object in %d1 and its four inputs in %r1 to %r4, and leaves its results in %r5 to %r8.
typedef union {
  float reals[4];
  int32_t integers[4];
} Probe;

static CUresult run(const char *instruction, uint64_t object, Probe *probes, unsigned count) {
  char body[1024];
  snprintf(
      body, sizeof body,
      "mov.u64 %%d1, %llu; mad.wide.u32 %%d2, %%t, 16, %%data; ld.v4.b32 {%%r1, %%r2, %%r3, %%r4}, [%%d2];\n"
      "%s; st.v4.b32 [%%d2], {%%r5, %%r6, %%r7, %%r8};",
      (unsigned long long)object, instruction);
  CUdeviceptr data = device_zeros(count * sizeof *probes);
  OK(SIM(cuMemcpyHtoD_v2)(data, probes, count * sizeof *probes));
  CUresult result = launch(load_kernel("", body), 1, count, data);
  return result ? result : SIM(cuMemcpyDtoH_v2)(probes, data, count * sizeof *probes);
}

#define RESULTS " {%r5, %r6, %r7, %r8}, "
#define AT_1D RESULTS "[%d1, {%r1}]"
#define AT_2D RESULTS "[%d1, {%r1, %r2}]"
#define AT_3D RESULTS "[%d1, {%r1, %r2, %r3, %r4}]"

static Probe probe(const char *instruction, uint64_t object, Probe input) {
  OK(run(instruction, object, &input, 1));
  return input;
}

#define REALS(...) ((Probe){.reals = {__VA_ARGS__}})
#define INTEGERS(...) ((Probe){.integers = {__VA_ARGS__}})

static void expect_probe(Probe expected, Probe got) {
  for (int i = 0; i < 4; i++) assert_int_equal(got.integers[i], expected.integers[i]);
}

static void upload(CUarray array, const void *texels, size_t texel_size) {
  CUDA_ARRAY3D_DESCRIPTOR shape;
  OK(SIM(cuArray3DGetDescriptor_v2)(&shape, array));
  size_t row = shape.Width * texel_size, height = shape.Height ? shape.Height : 1;
  OK(SIM(cuMemcpy3D_v2)(&(CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_HOST,
                                         .srcHost = texels,
                                         .srcPitch = row,
                                         .srcHeight = height,
                                         .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                                         .dstArray = array,
                                         .WidthInBytes = row,
                                         .Height = height,
                                         .Depth = shape.Depth ? shape.Depth : 1}));
}

static CUDA_RESOURCE_DESC array_of(CUDA_ARRAY3D_DESCRIPTOR shape, const void *texels, size_t texel_size) {
  CUDA_RESOURCE_DESC resource = {.resType = CU_RESOURCE_TYPE_ARRAY};
  OK(SIM(cuArray3DCreate_v2)(&resource.res.array.hArray, &shape));
  upload(resource.res.array.hArray, texels, texel_size);
  return resource;
}

// Texel number n holds n.
static CUDA_RESOURCE_DESC counting(size_t width, size_t height, size_t depth, unsigned flags) {
  float texels[TEXELS];
  for (int i = 0; i < TEXELS; i++) texels[i] = (float)i;
  return array_of((CUDA_ARRAY3D_DESCRIPTOR){width, height, depth, CU_AD_FORMAT_FLOAT, 1, flags}, texels, 4);
}

static CUtexObject texture_of(CUDA_RESOURCE_DESC resource, CUDA_TEXTURE_DESC sampling) {
  CUtexObject texture;
  OK(SIM(cuTexObjectCreate)(&texture, &resource, &sampling, NULL));
  return texture;
}

static const int sizes[] = {WIDTH, HEIGHT, DEPTH};
static float volume[TEXELS];

// The guide's value at `x`, along the axes up to `axis`, in the part of the volume that starts at `first`.
static double reference(const CUDA_TEXTURE_DESC *sampling, const float *x, int axis, int first) {
  if (axis < 0) return volume[first];
  int size = sizes[axis], stride = axis == 2 ? WIDTH * HEIGHT : axis ? WIDTH : 1;
  bool normalized = sampling->flags & CU_TRSF_NORMALIZED_COORDINATES;
  unsigned mode = sampling->addressMode[axis];
  if (!normalized && mode != BORDER) mode = CLAMP;
  double at = x[axis], whole = floor(at);
  if (mode == WRAP || mode == MIRROR) at -= whole;
  if (mode == MIRROR && fmod(whole, 2) != 0) at = 1 - at;
  at = at * (normalized ? size : 1) - (sampling->filterMode ? 0.5 : 0);
  double alpha = sampling->filterMode ? round((at - floor(at)) * 256) / 256 : 0, sides[2];
  for (int side = 0; side < 2; side++) {
    int i = (int)floor(at) + side, kept = mode == WRAP ? (i + size) % size : (int)fmax(0, fmin(i, size - 1));
    sides[side] = mode == BORDER && i != kept ? sampling->borderColor[0]
                                              : reference(sampling, x, axis - 1, first + kept * stride);
  }
  return (1 - alpha) * sides[0] + alpha * sides[1];
}

static unsigned next_random(uint64_t *seed) {
  *seed = *seed * 6364136223846793005U + 1442695040888963407U;
  return (unsigned)(*seed >> 40);
}

TEST(addresses_and_filters_as_the_guide_says) {
  static const char *const fetches[] = {"tex.1d.v4.f32.f32" AT_1D, "tex.2d.v4.f32.f32" AT_2D,
                                        "tex.3d.v4.f32.f32" AT_3D};
  uint64_t seed = 1;
  for (int i = 0; i < TEXELS; i++) volume[i] = (float)(next_random(&seed) % 1000);
  for (unsigned kind = 0; kind < 3 * 16; kind++) {
    unsigned last_axis = kind / 16, mode = kind % 4, normalized = kind / 4 % 2;
    CUDA_TEXTURE_DESC sampling = {{mode, (mode + 1) % 4, (mode + 2) % 4},
                                  kind / 8 % 2,
                                  normalized * CU_TRSF_NORMALIZED_COORDINATES,
                                  .borderColor = {-70}};
    CUDA_ARRAY3D_DESCRIPTOR shape = {
        WIDTH, last_axis ? HEIGHT : 0, last_axis == 2 ? DEPTH : 0, CU_AD_FORMAT_FLOAT, 1, 0};
    Probe inputs[PROBES], results[PROBES];
    // Odd multiples of 2^-14 are never ties, in any of these sizes.
    for (int i = 0; i < PROBES * 4; i++)
      inputs[i / 4].reals[i % 4] =
          (float)((next_random(&seed) % (normalized ? 5 << 14 : 10 << 14)) | 1) / 0x1p14F - 2;
    memcpy(results, inputs, sizeof inputs);
    OK(run(fetches[last_axis], texture_of(array_of(shape, volume, 4), sampling), results, PROBES));
    for (int i = 0; i < PROBES; i++)
      assert_float_equal(results[i].reals[0], reference(&sampling, inputs[i].reals, (int)last_axis, 0), 1e-4);
  }
}

static Probe converted(unsigned format, unsigned flags, const void *texel, size_t size) {
  CUDA_RESOURCE_DESC array = array_of((CUDA_ARRAY3D_DESCRIPTOR){1, 0, 0, format, 4, 0}, texel, size);
  return probe("tex.1d.v4.f32.f32" AT_1D, texture_of(array, (CUDA_TEXTURE_DESC){.flags = flags}), REALS(0));
}

TEST(converts_texels) {
  const int8_t bytes[] = {0, 127, -128, -1};
  expect_probe(REALS(0, 127 / 255.F, 128 / 255.F, 1), converted(CU_AD_FORMAT_UNSIGNED_INT8, 0, bytes, 4));
  expect_probe(REALS(0, 1, -1, -1 / 127.F), converted(CU_AD_FORMAT_SIGNED_INT8, 0, bytes, 4));
  expect_probe(INTEGERS(0, 127, -128, -1),
               converted(CU_AD_FORMAT_SIGNED_INT8, CU_TRSF_READ_AS_INTEGER, bytes, 4));
  assert_float_equal(converted(CU_AD_FORMAT_UNSIGNED_INT8, CU_TRSF_SRGB, bytes, 4).reals[2], 0.21586, 1e-5);
  const uint16_t shorts[] = {0x3c00, 0xc100, 1, 0};
  expect_probe(REALS(1, -2.5F, 0x1p-24F, 0), converted(CU_AD_FORMAT_HALF, 0, shorts, 8));
  expect_probe(INTEGERS(0x3c00, 0xc100, 1, 0),
               converted(CU_AD_FORMAT_UNSIGNED_INT16, CU_TRSF_READ_AS_INTEGER, shorts, 8));
  const int32_t words[] = {INT32_MIN, INT32_MAX, 3, -4};
  expect_probe(INTEGERS(INT32_MIN, INT32_MAX, 3, -4), converted(CU_AD_FORMAT_SIGNED_INT32, 0, words, 16));
}

TEST(reads_layers_faces_and_neighbours) {
  CUDA_TEXTURE_DESC blending = {.filterMode = CU_TR_FILTER_MODE_LINEAR}, nearest = {0};
  CUtexObject layers = texture_of(counting(5, 4, 3, CUDA_ARRAY3D_LAYERED), blending);
  Probe at = REALS(0, 2, 1.5F);
  for (at.integers[0] = 0; at.integers[0] < 4; at.integers[0]++)
    expect_probe(REALS(6.5F + 20 * fminf((float)at.integers[0], 2)),
                 probe("tex.a2d.v4.f32.f32" AT_3D, layers, at));
  at.integers[0] = 2;
  expect_probe(REALS(11.5F), probe("tex.a1d.v4.f32.f32" AT_2D,
                                   texture_of(counting(5, 0, 3, CUDA_ARRAY3D_LAYERED), blending), at));
  expect_probe(INTEGERS(5, 4, 3, 1), probe("txq.width.b32 %r5, [%d1]; txq.height.b32 %r6, [%d1]; "
                                           "txq.array_size.b32 %r7, [%d1]; txq.filter_mode.b32 %r8, [%d1]",
                                           layers, at));

  // On each face, the direction for which the guide's table gives s > 0 and t < 0: the texel in column 1 of
  // row 0.
  Probe faces[] = {REALS(2, 1, -1), REALS(-2, 1, 1), REALS(1, 2, -1),
                   REALS(1, -2, 1), REALS(1, 1, 2),  REALS(-1, 1, -2)};
  OK(run("tex.cube.v4.f32.f32" AT_3D, texture_of(counting(2, 2, 6, CUDA_ARRAY3D_CUBEMAP), nearest), faces,
         6));
  for (int face = 0; face < 6; face++) expect_probe(REALS((float)face * 4 + 1), faces[face]);
  at = REALS(0, -2, 1, 1);
  at.integers[0] = 1;
  CUtexObject cubes = texture_of(counting(2, 2, 12, CUDA_ARRAY3D_CUBEMAP | CUDA_ARRAY3D_LAYERED), nearest);
  expect_probe(REALS(29), probe("tex.acube.v4.f32.f32" AT_3D, cubes, at));

  CUtexObject plane = texture_of(counting(5, 4, 0, CUDA_ARRAY3D_TEXTURE_GATHER), nearest);
  expect_probe(REALS(11, 12, 7, 6), probe("tld4.r.2d.v4.f32.f32" AT_2D, plane, REALS(2.2F, 1.7F)));
  expect_probe(REALS(7, 0, 0, 0x1p-149F),
               probe("tex.2d.v4.f32.f32 {%r5, %r6, %r7, %r8}|%p1, [%d1, {%r1, %r2}]; selp.b32 %r8, 1, 0, %p1",
                     plane, REALS(2.2F, 1.7F)));
}

TEST(blends_the_levels_of_a_mipmap) {
  CUDA_RESOURCE_DESC resource = {.resType = CU_RESOURCE_TYPE_MIPMAPPED_ARRAY};
  CUmipmappedArray *mipmap = &resource.res.mipmap.hMipmappedArray;
  OK(SIM(cuMipmappedArrayCreate)(mipmap, &(CUDA_ARRAY3D_DESCRIPTOR){4, 2, 0, CU_AD_FORMAT_FLOAT, 1, 0}, 9));
  const float texels[][8] = {{0, 1, 2, 3, 4, 5, 6, 7}, {20, 40}, {100}};
  CUarray level;
  for (unsigned i = 0; i < 3; i++) {
    OK(SIM(cuMipmappedArrayGetLevel)(&level, *mipmap, i));
    upload(level, texels[i], 4);
  }
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuArrayDestroy)(level));
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMipmappedArrayGetLevel)(&level, *mipmap, 3));
  CUtexObject texture =
      texture_of(resource, (CUDA_TEXTURE_DESC){.mipmapFilterMode = 1, .maxMipmapLevelClamp = 9});
  Probe at[] = {REALS(.9F, .9F, -1), REALS(.9F, .9F, 1), REALS(.9F, .9F, 1.25F), REALS(.9F, .9F, 7)};
  OK(run("tex.level.2d.v4.f32.f32" AT_2D ", %r3", texture, at, 4));
  expect_probe(REALS(7, 40, 55, 100), REALS(at[0].reals[0], at[1].reals[0], at[2].reals[0], at[3].reals[0]));
  OK(SIM(cuMipmappedArrayDestroy)(*mipmap));
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, run("tex.2d.v4.f32.f32" AT_2D, texture, at, 1));
  expect_report("use after free");
}

TEST(reads_linear_and_pitched_memory) {
  CUdeviceptr memory;
  size_t pitch;
  OK(SIM(cuMemAllocPitch_v2)(&memory, &pitch, 12, 2, 4));
  const int32_t rows[2][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}};
  OK(SIM(cuMemcpy2D_v2)(&(CUDA_MEMCPY2D){.srcXInBytes = 4,
                                         .srcMemoryType = CU_MEMORYTYPE_HOST,
                                         .srcHost = rows,
                                         .srcPitch = 16,
                                         .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                         .dstDevice = memory,
                                         .dstPitch = pitch,
                                         .WidthInBytes = 12,
                                         .Height = 2}));
  CUDA_RESOURCE_DESC pitched = {CU_RESOURCE_TYPE_PITCH2D,
                                .res.pitch2D = {memory, CU_AD_FORMAT_SIGNED_INT32, 1, 3, 2, pitch}};
  expect_probe(INTEGERS(8),
               probe("tex.2d.v4.s32.f32" AT_2D, texture_of(pitched, (CUDA_TEXTURE_DESC){0}), REALS(9, 1.5F)));
  CUDA_RESOURCE_DESC linear = {CU_RESOURCE_TYPE_LINEAR,
                               .res.linear = {memory, CU_AD_FORMAT_SIGNED_INT32, 1, 12}};
  CUtexObject texture = texture_of(linear, (CUDA_TEXTURE_DESC){0});
  for (int i = -1; i < 4; i++)
    expect_probe(INTEGERS(i >= 0 && i < 3 ? i + 2 : 0),
                 probe("tex.1d.v4.s32.s32" AT_1D, texture, INTEGERS(i)));
  OK(SIM(cuTexObjectDestroy)(texture));
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, run("tex.1d.v4.s32.s32" AT_1D, texture, &INTEGERS(0), 1));
  expect_report("is no texture object of this context, or one that is destroyed");
}

TEST(loads_and_stores_surfaces) {
  CUDA_RESOURCE_DESC array = counting(4, 3, 2, CUDA_ARRAY3D_SURFACE_LDST);
  CUsurfObject surface;
  OK(SIM(cuSurfObjectCreate)(&surface, &array));
  expect_probe(REALS(20, 21, 22, 23), probe("suld.b.3d.v4.b32.trap" AT_3D, surface, INTEGERS(0, 2, 1)));
  expect_probe(REALS(12, 13, 14, 15), probe("suld.b.3d.v4.b32.clamp" AT_3D, surface, INTEGERS(32, -1, 5)));
  expect_probe(REALS(0), probe("mov.b32 %r5, 1; suld.b.3d.v4.b32.zero" AT_3D, surface, INTEGERS(0, 3, 0)));
  expect_probe(INTEGERS(4, 3, 2),
               probe("suq.width.b32 %r5, [%d1]; suq.height.b32 %r6, [%d1]; suq.depth.b32 %r7, [%d1]", surface,
                     INTEGERS(0)));

  // The second store is outside, and the third is held back by its guard.
  Probe stores[] = {INTEGERS(4, 1, 1, 77), INTEGERS(16, 1, 1, 78), INTEGERS(12, 1, 1, 79)};
  OK(run("setp.ne.u32 %p1, %t, 2; @%p1 sust.b.3d.b32.zero [%d1, {%r1, %r2, %r3, %r3}], {%r4}", surface,
         stores, 3));
  Probe row, expected = REALS(16, 0, 18, 19);
  expected.integers[1] = 77;
  OK(SIM(cuMemcpy3D_v2)(&(CUDA_MEMCPY3D){.srcY = 1,
                                         .srcZ = 1,
                                         .srcMemoryType = CU_MEMORYTYPE_ARRAY,
                                         .srcArray = array.res.array.hArray,
                                         .dstMemoryType = CU_MEMORYTYPE_HOST,
                                         .dstHost = &row,
                                         .WidthInBytes = 16,
                                         .Height = 1,
                                         .Depth = 1}));
  expect_probe(expected, row);

  const char *store = "sust.b.2d.b32.trap [%d1, {%r1, %r2}], {%t}";
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, run(store, surface, &INTEGERS(16, 1), 1));
  expect_report("out-of-bounds surface access of 4 bytes at (16, 1, 0), in a surface of (16 bytes, 3, 2)");
  EXPECT(CUDA_ERROR_MISALIGNED_ADDRESS, run(store, surface, &INTEGERS(1, 1), 1));
  EXPECT(CUDA_ERROR_LAUNCH_FAILED, run(store, surface, (Probe[2]){0}, 2));
  expect_report("global-memory race");
}

TEST(refuses_bad_descriptions) {
  static const CUDA_ARRAY3D_DESCRIPTOR shapes[] = {{0, 0, 0, CU_AD_FORMAT_FLOAT, 1, 0},
                                                   {4, 0, 2, CU_AD_FORMAT_FLOAT, 1, 0},
                                                   {4, 4, 0, CU_AD_FORMAT_FLOAT, 3, 0},
                                                   {4, 4, 0, 7, 1, 0},
                                                   {1 << 20, 0, 0, CU_AD_FORMAT_FLOAT, 1, 0},
                                                   {4, 3, 6, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_CUBEMAP},
                                                   {4, 4, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_LAYERED}};
  CUarray array;
  for (size_t i = 0; i < COUNT_OF(shapes); i++)
    EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuArray3DCreate_v2)(&array, &shapes[i]));

  const int32_t texels[5] = {0};
  CUDA_RESOURCE_DESC resource =
      array_of((CUDA_ARRAY3D_DESCRIPTOR){4, 0, 0, CU_AD_FORMAT_SIGNED_INT32, 1, 0}, texels, 4);
  array = resource.res.array.hArray;
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemcpyHtoA_v2)(array, 4, texels, 16));
  expect_report("the destination reaches past its array");
  CUtexObject texture;
  EXPECT(CUDA_ERROR_INVALID_VALUE,
         SIM(cuTexObjectCreate)(&texture, &resource, &(CUDA_TEXTURE_DESC){.filterMode = 1}, NULL));
  OK(SIM(cuArrayDestroy)(array));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, SIM(cuArrayDestroy)(array));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, SIM(cuSurfObjectCreate)(&texture, &resource));
  resource = (CUDA_RESOURCE_DESC){CU_RESOURCE_TYPE_LINEAR,
                                  .res.linear = {device_zeros(64) + 4, CU_AD_FORMAT_FLOAT, 1, 8}};
  EXPECT(CUDA_ERROR_INVALID_VALUE,
         SIM(cuTexObjectCreate)(&texture, &resource, &(CUDA_TEXTURE_DESC){0}, NULL));
  EXPECT(CUDA_ERROR_INVALID_VALUE, SIM(cuMemcpy2D_v2)(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_HOST,
                                                                       .srcHost = texels,
                                                                       .srcPitch = 4,
                                                                       .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                                                       .dstDevice = device_zeros(64),
                                                                       .dstPitch = 32,
                                                                       .WidthInBytes = 4,
                                                                       .Height = 3}));
  expect_report("past the end of an allocation of 64 bytes");
  EXPECT(CUDA_ERROR_NOT_SUPPORTED, run("tex.1d.v4.f32.f32" AT_1D ", {%r3}", 0, &REALS(0), 1));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SIM_TEST(addresses_and_filters_as_the_guide_says),
      SIM_TEST(converts_texels),
      SIM_TEST(reads_layers_faces_and_neighbours),
      SIM_TEST(blends_the_levels_of_a_mipmap),
      SIM_TEST(reads_linear_and_pitched_memory),
      SIM_TEST(loads_and_stores_surfaces),
      SIM_TEST(refuses_bad_descriptions),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
