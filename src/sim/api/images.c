// Arrays, mipmapped arrays, and the texture and surface objects over them or over linear memory.
#include "sim/api/images.h"

enum {
  ARRAY_FLAGS =
      CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_CUBEMAP | CUDA_ARRAY3D_TEXTURE_GATHER,
  SAMPLING_FLAGS = CU_TRSF_READ_AS_INTEGER | CU_TRSF_NORMALIZED_COORDINATES | CU_TRSF_SRGB |
                   CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION,
};

#define UNSUPPORTED(...) REPORT(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not support " __VA_ARGS__)

CUresult image_require(const Context *context, uint64_t handle, ImageKind kind, const Image **image) {
  static const char *const names[] = {"array", "mipmapped array", "texture object", "surface object"};
  *image = image_find(&context->memory, handle, kind);
  if (*image) return CUDA_SUCCESS;
  return REPORT(CUDA_ERROR_INVALID_HANDLE, "0x%llx is no %s of this context, or one that is destroyed",
                (unsigned long long)handle, names[kind]);
}

// `handle` has 64 bits, whether its type is a pointer or an integer.
static CUresult publish(Context *context, const Image *image, void *handle) {
  Allocation *description;
  TRY(memory_allocate(&context->memory, ALLOCATION_IMAGE, sizeof *image, &description));
  memcpy(description->data, image, sizeof *image);
  memcpy(handle, &(uint64_t){image_handle(description)}, sizeof(uint64_t));
  return CUDA_SUCCESS;
}

static CUresult read_format(Image *image) {
  static const Type types[] = {
      [CU_AD_FORMAT_UNSIGNED_INT8] = TYPE_U8,   [CU_AD_FORMAT_UNSIGNED_INT16] = TYPE_U16,
      [CU_AD_FORMAT_UNSIGNED_INT32] = TYPE_U32, [CU_AD_FORMAT_SIGNED_INT8] = TYPE_S8,
      [CU_AD_FORMAT_SIGNED_INT16] = TYPE_S16,   [CU_AD_FORMAT_SIGNED_INT32] = TYPE_S32,
      [CU_AD_FORMAT_HALF] = TYPE_F16,           [CU_AD_FORMAT_FLOAT] = TYPE_F32};
  unsigned format = image->shape.Format, channels = image->shape.NumChannels;
  if (format >= COUNT_OF(types))
    return UNSUPPORTED("packed, compressed and video formats, such as 0x%x", format);
  image->type = types[format];
  REQUIRE(image->type, "there is no texel format 0x%x", format);
  REQUIRE(channels == 1 || channels == 2 || channels == 4, "a texel has 1, 2 or 4 channels, not %u",
          channels);
  return CUDA_SUCCESS;
}

static CUresult check_shape(const CUDA_ARRAY3D_DESCRIPTOR *shape) {
  if (shape->Flags & ~(unsigned)ARRAY_FLAGS)
    return UNSUPPORTED("the array flags 0x%x", shape->Flags & ~(unsigned)ARRAY_FLAGS);
  bool layered = shape->Flags & CUDA_ARRAY3D_LAYERED, cube = shape->Flags & CUDA_ARRAY3D_CUBEMAP;
  size_t width = LIMIT_TEXTURE_WIDTH, height = LIMIT_TEXTURE_HEIGHT, depth = 0;
  if (shape->Depth) width = height = depth = LIMIT_TEXTURE_3D;
  if (layered || cube) {
    width = height = LIMIT_TEXTURE_STACKED;
    depth = LIMIT_TEXTURE_LAYERS;
  }
  REQUIRE(shape->Width && shape->Width <= width && shape->Height <= height && shape->Depth <= depth,
          "an array of (%zu, %zu, %zu) is empty or outside the limits of (%zu, %zu, %zu)", shape->Width,
          shape->Height, shape->Depth, width, height, depth);
  REQUIRE(layered ? shape->Depth : shape->Height || !shape->Depth, "%s",
          layered ? "a layered array needs a depth" : "an array with a depth needs a height");
  REQUIRE(!cube || (shape->Width == shape->Height &&
                    (layered ? shape->Depth % CUBE_FACES == 0 : shape->Depth == CUBE_FACES)),
          "a cubemap is square, with a depth of 6 for each layer");
  return CUDA_SUCCESS;
}

static uint32_t at_least_one(size_t size) {
  return size ? (uint32_t)size : 1;
}

static CUresult create_array(Context *context, const CUDA_ARRAY3D_DESCRIPTOR *shape, bool is_level,
                             Level *level) {
  Image image = {IMAGE_ARRAY, *shape, .is_level = is_level, .level_count = 1};
  TRY(read_format(&image));
  *level = (Level){.pitch = shape->Width * image_texel_size(&image),
                   .size = {(uint32_t)shape->Width, at_least_one(shape->Height), at_least_one(shape->Depth)}};
  Allocation *texels;
  TRY(memory_allocate(&context->memory, ALLOCATION_ARRAY, level->pitch * level->size[1] * level->size[2],
                      &texels));
  if (driver_settings()->checks && texels->size <= LARGEST_FILLED)
    memset(texels->data, FRESH_BYTE, texels->size);
  level->address = texels->address;
  image.levels[0] = *level;
  CUresult result = publish(context, &image, &level->array);
  if (result) memory_free(texels);
  return result;
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape) {
  CONTEXT_CALL(HOLD_MEMORY);
  REQUIRE_POINTER(array);
  REQUIRE_POINTER(shape);
  Level level;
  TRY(check_shape(shape));
  TRY(create_array(context, shape, false, &level));
  *array = (CUarray)(uintptr_t)level.array;
  return CUDA_SUCCESS;
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape) {
  REQUIRE_POINTER(shape);
  return cuArray3DCreate_v2(array, &(CUDA_ARRAY3D_DESCRIPTOR){shape->Width, shape->Height, 0, shape->Format,
                                                              shape->NumChannels, 0});
}

static void free_level(const Level *level) {
  memory_free(memory_find(level->address));
  memory_free(image_allocation(level->array));
}

// Each level is half as large as the one before, down to one texel.
static CUresult create_levels(Context *context, Image *image, unsigned wanted) {
  CUDA_ARRAY3D_DESCRIPTOR shape = image->shape;
  size_t *sizes[] = {&shape.Width, &shape.Height, &shape.Depth};
  bool shrinks = true;
  for (; shrinks && image->level_count < at_least_one(wanted); image->level_count++) {
    TRY(create_array(context, &shape, true, &image->levels[image->level_count]));
    shrinks = false;
    for (unsigned axis = 0; axis < (image_is_stack(image) ? 2 : 3); axis++) {
      shrinks |= *sizes[axis] > 1;
      if (*sizes[axis] > 1) *sizes[axis] /= 2;
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned levels) {
  CONTEXT_CALL(HOLD_MEMORY);
  REQUIRE_POINTER(array);
  REQUIRE_POINTER(shape);
  Image image = {.kind = IMAGE_MIPMAPPED_ARRAY, .shape = *shape};
  TRY(check_shape(shape));
  TRY(read_format(&image));
  CUresult result = create_levels(context, &image, levels);
  if (!result) result = publish(context, &image, (void *)array);
  for (unsigned i = 0; result && i < image.level_count; i++) free_level(&image.levels[i]);
  return result;
}

// Copies an image's description, for the calls that only read it.
static CUresult describe(uint64_t handle, ImageKind kind, const void *answer, Image *copy) {
  CONTEXT_CALL(HOLD_MEMORY);
  REQUIRE(answer, "the place for the answer is a null pointer");
  const Image *image;
  TRY(image_require(context, handle, kind, &image));
  *copy = *image;
  return CUDA_SUCCESS;
}

CUresult cuMipmappedArrayGetLevel(CUarray *level, CUmipmappedArray array, unsigned number) {
  Image image;
  TRY(describe((uintptr_t)array, IMAGE_MIPMAPPED_ARRAY, (void *)level, &image));
  REQUIRE(number < image.level_count, "there is no level %u: the array has %u", number, image.level_count);
  *level = (CUarray)(uintptr_t)image.levels[number].array;
  return CUDA_SUCCESS;
}

CUresult cuArray3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR *shape, CUarray array) {
  Image image;
  TRY(describe((uintptr_t)array, IMAGE_ARRAY, shape, &image));
  *shape = image.shape;
  return CUDA_SUCCESS;
}

CUresult cuArrayGetDescriptor_v2(CUDA_ARRAY_DESCRIPTOR *shape, CUarray array) {
  Image image;
  TRY(describe((uintptr_t)array, IMAGE_ARRAY, shape, &image));
  REQUIRE(!image.shape.Depth, "an array with a depth is described by cuArray3DGetDescriptor");
  *shape = (CUDA_ARRAY_DESCRIPTOR){image.shape.Width, image.shape.Height, image.shape.Format,
                                   image.shape.NumChannels};
  return CUDA_SUCCESS;
}

static CUresult destroy(uint64_t handle, ImageKind kind) {
  CONTEXT_CALL(HOLD_EVERYTHING);
  const Image *image;
  TRY(image_require(context, handle, kind, &image));
  REQUIRE(!image->is_level, "a level is destroyed only with its mipmapped array");
  // As before any free, a driver waits for the work in flight.
  if (kind == IMAGE_ARRAY || kind == IMAGE_MIPMAPPED_ARRAY) history_drain(&context->order.all);
  if (kind == IMAGE_ARRAY) memory_free(memory_find(image->levels[0].address));
  for (unsigned i = 0; kind == IMAGE_MIPMAPPED_ARRAY && i < image->level_count; i++)
    free_level(&image->levels[i]);
  memory_free(image_allocation(handle));
  return CUDA_SUCCESS;
}

CUresult cuArrayDestroy(CUarray array) {
  return destroy((uintptr_t)array, IMAGE_ARRAY);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) {
  return destroy((uintptr_t)array, IMAGE_MIPMAPPED_ARRAY);
}

// Zero is no object, and programs destroy it as they free a null pointer.
CUresult cuTexObjectDestroy(CUtexObject texture) {
  return texture ? destroy(texture, IMAGE_TEXTURE) : CUDA_SUCCESS;
}

CUresult cuSurfObjectDestroy(CUsurfObject surface) {
  return surface ? destroy(surface, IMAGE_SURFACE) : CUDA_SUCCESS;
}

// Both kinds of linear resource start with the same three fields. A fetch checks the bounds of the memory.
static CUresult read_linear_resource(const CUDA_RESOURCE_DESC *resource, Image *image) {
  uint64_t address = resource->res.linear.devPtr;
  *image = (Image){
      .shape = {.Format = resource->res.linear.format, .NumChannels = resource->res.linear.numChannels},
      .level_count = 1};
  TRY(read_format(image));
  const Allocation *allocation = memory_find(address);
  REQUIRE(allocation && allocation->live, "a texture's memory at 0x%llx is not device memory",
          resource->res.linear.devPtr);
  REQUIRE(address % LIMIT_TEXTURE_ALIGNMENT == 0, "a texture's memory must start at a multiple of %d bytes",
          LIMIT_TEXTURE_ALIGNMENT);
  size_t pitch = resource->res.pitch2D.pitchInBytes, texel = image_texel_size(image);
  if (resource->resType == CU_RESOURCE_TYPE_LINEAR) {
    pitch = resource->res.linear.sizeInBytes;
    image->shape.Width = pitch / texel;
    REQUIRE(image->shape.Width - 1 < LIMIT_TEXTURE_LINEAR, "a linear texture has 1 to %d texels, not %zu",
            LIMIT_TEXTURE_LINEAR, image->shape.Width);
  } else {
    size_t width = image->shape.Width = resource->res.pitch2D.width,
           height = image->shape.Height = resource->res.pitch2D.height;
    REQUIRE(width - 1 < LIMIT_TEXTURE_WIDTH && height - 1 < LIMIT_TEXTURE_HEIGHT,
            "a pitched texture of (%zu, %zu) is empty or outside the limits of (%d, %d)", width, height,
            LIMIT_TEXTURE_WIDTH, LIMIT_TEXTURE_HEIGHT);
    REQUIRE(pitch % LIMIT_TEXTURE_PITCH_ALIGNMENT == 0 && pitch >= width * texel &&
                pitch <= LIMIT_TEXTURE_PITCH,
            "a texture's pitch of %zu bytes must hold a row, be a multiple of %d and be at most %d", pitch,
            LIMIT_TEXTURE_PITCH_ALIGNMENT, LIMIT_TEXTURE_PITCH);
  }
  image->levels[0] =
      (Level){address, pitch, {(uint32_t)image->shape.Width, at_least_one(image->shape.Height), 1}, 0};
  return CUDA_SUCCESS;
}

static CUresult read_resource(const Context *context, const CUDA_RESOURCE_DESC *resource, ImageKind kind,
                              Image *image) {
  REQUIRE(resource->resType <= CU_RESOURCE_TYPE_PITCH2D && !resource->flags,
          "a resource has an unknown type or flags");
  if (resource->resType >= CU_RESOURCE_TYPE_LINEAR) {
    TRY(read_linear_resource(resource, image));
  } else {
    const Image *array;
    ImageKind array_kind = resource->resType == CU_RESOURCE_TYPE_ARRAY ? IMAGE_ARRAY : IMAGE_MIPMAPPED_ARRAY;
    TRY(image_require(context, (uintptr_t)resource->res.array.hArray, array_kind, &array));
    *image = *array;
  }
  image->kind = kind;
  image->is_level = false;
  image->resource = *resource;
  return CUDA_SUCCESS;
}

static CUresult check_sampling(const Image *image) {
  const CUDA_TEXTURE_DESC *sampling = &image->sampling;
  if (sampling->flags & ~(unsigned)SAMPLING_FLAGS)
    return UNSUPPORTED("seamless cubemaps or the texture flags 0x%x",
                       sampling->flags & ~(unsigned)SAMPLING_FLAGS);
  REQUIRE((sampling->addressMode[0] | sampling->addressMode[1] | sampling->addressMode[2]) <=
                  CU_TR_ADDRESS_MODE_BORDER &&
              (sampling->filterMode | sampling->mipmapFilterMode) <= CU_TR_FILTER_MODE_LINEAR,
          "a texture has an unknown address mode or filter");
  bool blends = sampling->filterMode || (sampling->mipmapFilterMode && image->level_count > 1);
  REQUIRE(!blends || !image_gives_integers(image) || image->resource.resType == CU_RESOURCE_TYPE_LINEAR,
          "a linear filter needs a texture that is read as floats");
  return CUDA_SUCCESS;
}

CUresult cuTexObjectCreate(CUtexObject *texture, const CUDA_RESOURCE_DESC *resource,
                           const CUDA_TEXTURE_DESC *sampling, const CUDA_RESOURCE_VIEW_DESC *view) {
  CONTEXT_CALL(HOLD_MEMORY);
  REQUIRE_POINTER(texture);
  REQUIRE_POINTER(resource);
  REQUIRE_POINTER(sampling);
  if (view) return UNSUPPORTED("resource views");
  Image image;
  TRY(read_resource(context, resource, IMAGE_TEXTURE, &image));
  image.sampling = *sampling;
  if (resource->resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY)
    image.sampling.flags |= CU_TRSF_NORMALIZED_COORDINATES;
  TRY(check_sampling(&image));
  return publish(context, &image, texture);
}

CUresult cuSurfObjectCreate(CUsurfObject *surface, const CUDA_RESOURCE_DESC *resource) {
  CONTEXT_CALL(HOLD_MEMORY);
  REQUIRE_POINTER(surface);
  REQUIRE_POINTER(resource);
  REQUIRE(resource->resType == CU_RESOURCE_TYPE_ARRAY, "a surface's resource must be an array");
  Image image;
  TRY(read_resource(context, resource, IMAGE_SURFACE, &image));
  return publish(context, &image, surface);
}

CUresult cuTexObjectGetResourceDesc(CUDA_RESOURCE_DESC *resource, CUtexObject texture) {
  Image image;
  TRY(describe(texture, IMAGE_TEXTURE, resource, &image));
  *resource = image.resource;
  return CUDA_SUCCESS;
}

CUresult cuTexObjectGetTextureDesc(CUDA_TEXTURE_DESC *sampling, CUtexObject texture) {
  Image image;
  TRY(describe(texture, IMAGE_TEXTURE, sampling, &image));
  *sampling = image.sampling;
  return CUDA_SUCCESS;
}

CUresult cuSurfObjectGetResourceDesc(CUDA_RESOURCE_DESC *resource, CUsurfObject surface) {
  Image image;
  TRY(describe(surface, IMAGE_SURFACE, resource, &image));
  *resource = image.resource;
  return CUDA_SUCCESS;
}
