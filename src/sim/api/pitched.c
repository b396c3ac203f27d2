// Memory in rows and slices: its allocation, and copies between the host, the device and arrays.
#include "sim/api/capture.h"
#include "sim/api/images.h"

enum { ROW_ALIGNMENT = 512, MAX_EXTENT = INT32_MAX };

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element_size) {
  REQUIRE_POINTER(pitch);
  REQUIRE(element_size == 4 || element_size == 8 || element_size == 16,
          "cuMemAllocPitch: an element has 4, 8 or 16 bytes, not %u", element_size);
  REQUIRE(width <= MAX_EXTENT && height <= MAX_EXTENT, "cuMemAllocPitch: %zu rows of %zu bytes are too many",
          height, width);
  *pitch = align_up(width, ROW_ALIGNMENT);
  return cuMemAlloc_v2(address, *pitch * height);
}

// One end of a copy, as the caller gave it.
typedef struct {
  const char *role;
  unsigned type;
  uint64_t host, device, array;
  uint64_t start[3], pitch, height;
} Side;

// Fills in an array's layout, and checks that the box lies in it.
static CUresult enter_array(const Context *context, Side *side, const uint64_t *box) {
  const Image *image;
  TRY(image_require(context, side->array, IMAGE_ARRAY, &image));
  const Level *level = image->levels;
  uint64_t limits[] = {level->pitch, level->size[1], level->size[2]};
  for (int axis = 0; axis < 3; axis++)
    REQUIRE(range_holds(0, limits[axis], side->start[axis], box[axis]),
            "the %s reaches past its array of %u slices of %u rows of %llu bytes", side->role, level->size[2],
            level->size[1], (unsigned long long)level->pitch);
  REQUIRE((side->start[0] | box[0]) % image_texel_size(image) == 0, "the %s must be whole texels of %u bytes",
          side->role, image_texel_size(image));
  side->device = level->address;
  side->pitch = level->pitch;
  side->height = level->size[1];
  return CUDA_SUCCESS;
}

// Gives the box's layout, and its first byte in the host's memory.
static CUresult resolve_side(const Context *context, Side side, const uint64_t *box, TransferEnd *end,
                             uint8_t **bytes) {
  REQUIRE(side.type >= CU_MEMORYTYPE_HOST && side.type <= CU_MEMORYTYPE_UNIFIED,
          "the %s has the unknown memory type %u", side.role, side.type);
  if (side.type == CU_MEMORYTYPE_ARRAY) TRY(enter_array(context, &side, box));
  uint64_t last_row = side.start[1] + box[1] - 1, last_slice = side.start[2] + box[2] - 1;
  REQUIRE((side.start[0] | side.start[1] | side.start[2] | box[0] | box[1] | box[2] | side.pitch |
           side.height) <= MAX_EXTENT,
          "the %s has an offset, a size or a pitch over %d", side.role, MAX_EXTENT);
  REQUIRE((!last_row && !last_slice) || side.start[0] + box[0] <= side.pitch,
          "the %s's pitch is less than its rows need", side.role);
  REQUIRE(!last_slice || last_row < side.height, "the %s's height is less than its slices need", side.role);
  uint64_t slice_pitch = side.pitch * side.height,
           base = side.type == CU_MEMORYTYPE_HOST ? side.host : side.device;
  REQUIRE(!last_slice || slice_pitch <= (UINT64_C(1) << 48) / last_slice, "the %s is larger than any memory",
          side.role);
  REQUIRE(base, "the %s is a null pointer", side.role);
  *end = (TransferEnd){base + side.start[2] * slice_pitch + side.start[1] * side.pitch + side.start[0],
                       side.pitch, slice_pitch};
  bool on_host = side.type == CU_MEMORYTYPE_HOST ||
                 (side.type == CU_MEMORYTYPE_UNIFIED && !memory_is_device_address(base));
  return copy_resolve(end->address, on_host, side.role,
                      (box[2] - 1) * slice_pitch + (box[1] - 1) * side.pitch + box[0], bytes);
}

static CUresult copy_box(const CUDA_MEMCPY3D *copy, CUstream stream, bool synchronous) {
  CONTEXT_CALL(HOLD_MEMORY);
  REQUIRE(copy, "the copy's description is a null pointer");
  REQUIRE(!copy->srcLOD && !copy->dstLOD, "a copy's srcLOD and dstLOD must be 0");
  TRY(stream_check(context, stream));
  const uint64_t box[] = {copy->WidthInBytes, copy->Height, copy->Depth};
  if (!box[0] || !box[1] || !box[2]) return CUDA_SUCCESS;
  Side to = {"destination",
             copy->dstMemoryType,
             (uintptr_t)copy->dstHost,
             copy->dstDevice,
             (uintptr_t)copy->dstArray,
             {copy->dstXInBytes, copy->dstY, copy->dstZ},
             copy->dstPitch,
             copy->dstHeight};
  Side from = {"source",
               copy->srcMemoryType,
               (uintptr_t)copy->srcHost,
               copy->srcDevice,
               (uintptr_t)copy->srcArray,
               {copy->srcXInBytes, copy->srcY, copy->srcZ},
               copy->srcPitch,
               copy->srcHeight};
  Transfer transfer = {stream, synchronous, .width = box[0], .rows = box[1], .slices = box[2]};
  uint8_t *target, *source;
  TRY(resolve_side(context, to, box, &transfer.to, &target));
  TRY(resolve_side(context, from, box, &transfer.from, &source));
  CAPTURE_WORK(context, stream, NODE_BOX, .box = *copy);
  TRY(order_transfer(context, &transfer));
  driver_release_tables(&call);
  for (uint64_t slice = 0; slice < box[2]; slice++)
    for (uint64_t row = 0; row < box[1]; row++)
      memmove(target + slice * transfer.to.slice_pitch + row * transfer.to.pitch,
              source + slice * transfer.from.slice_pitch + row * transfer.from.pitch, box[0]);
  return CUDA_SUCCESS;
}

static CUresult copy_rows(const CUDA_MEMCPY2D *rows, CUstream stream, bool synchronous) {
  REQUIRE(rows, "the copy's description is a null pointer");
  CUDA_MEMCPY3D box = {.srcXInBytes = rows->srcXInBytes,
                       .srcY = rows->srcY,
                       .srcMemoryType = rows->srcMemoryType,
                       .srcHost = rows->srcHost,
                       .srcDevice = rows->srcDevice,
                       .srcArray = rows->srcArray,
                       .srcPitch = rows->srcPitch,
                       .dstXInBytes = rows->dstXInBytes,
                       .dstY = rows->dstY,
                       .dstMemoryType = rows->dstMemoryType,
                       .dstHost = rows->dstHost,
                       .dstDevice = rows->dstDevice,
                       .dstArray = rows->dstArray,
                       .dstPitch = rows->dstPitch,
                       .WidthInBytes = rows->WidthInBytes,
                       .Height = rows->Height,
                       .Depth = 1};
  return copy_box(&box, stream, synchronous);
}

CUresult cuMemcpy3D_v2(const CUDA_MEMCPY3D *copy) {
  return copy_box(copy, NULL, true);
}

CUresult cuMemcpy3DAsync_v2(const CUDA_MEMCPY3D *copy, CUstream stream) {
  return copy_box(copy, stream, false);
}

CUresult cuMemcpy2D_v2(const CUDA_MEMCPY2D *copy) {
  return copy_rows(copy, NULL, true);
}

CUresult cuMemcpy2DUnaligned_v2(const CUDA_MEMCPY2D *copy) {
  return copy_rows(copy, NULL, true);
}

CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *copy, CUstream stream) {
  return copy_rows(copy, stream, false);
}

CUresult cuMemcpyHtoA_v2(CUarray to, size_t offset, const void *from, size_t size) {
  return cuMemcpy2D_v2(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_HOST,
                                        .srcHost = from,
                                        .dstXInBytes = offset,
                                        .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                                        .dstArray = to,
                                        .WidthInBytes = size,
                                        .Height = 1});
}

CUresult cuMemcpyAtoH_v2(void *to, CUarray from, size_t offset, size_t size) {
  return cuMemcpy2D_v2(&(CUDA_MEMCPY2D){.srcXInBytes = offset,
                                        .srcMemoryType = CU_MEMORYTYPE_ARRAY,
                                        .srcArray = from,
                                        .dstMemoryType = CU_MEMORYTYPE_HOST,
                                        .dstHost = to,
                                        .WidthInBytes = size,
                                        .Height = 1});
}
