/* Arrays, the copies to and from them, and texture and surface objects. */
#include <string.h>

#include "cudart/copy.h"

typedef struct element_type {
  driver_enum format, kind;
  int bits;
} element_type;

static const element_type element_types[] = {{FORMAT_UINT8, CHANNEL_UNSIGNED, 8},
                                             {FORMAT_UINT16, CHANNEL_UNSIGNED, 16},
                                             {FORMAT_UINT32, CHANNEL_UNSIGNED, 32},
                                             {FORMAT_INT8, CHANNEL_SIGNED, 8},
                                             {FORMAT_INT16, CHANNEL_SIGNED, 16},
                                             {FORMAT_INT32, CHANNEL_SIGNED, 32},
                                             {FORMAT_FLOAT16, CHANNEL_FLOAT, 16},
                                             {FORMAT_FLOAT32, CHANNEL_FLOAT, 32},
                                             {0, 0, 0}};

cudart_channels cudart_make_channels(int x, int y, int z, int w, driver_enum kind) {
  return (cudart_channels){{x, y, z, w}, kind};
}

/* One, two or four channels, all alike. */
static bool read_channels(cudart_call *call, const cudart_channels *channels, driver_format *format) {
  if (!channels) return cudart_check(call, CUDART_INVALID_CHANNEL);
  const int *bits = channels->bits;
  unsigned count = bits[2] || bits[3] ? 4 : 1 + (bits[1] != 0);
  const element_type *type = element_types;
  while (type->bits && (type->kind != channels->kind || type->bits != bits[0])) type++;
  bool is_known = type->bits != 0;
  for (unsigned i = 1; i < count; i++) is_known = is_known && bits[i] == bits[0];
  *format = (driver_format){type->format, count};
  return is_known || cudart_check(call, CUDART_INVALID_CHANNEL);
}

static cudart_channels channels_of(driver_format format) {
  const element_type *type = element_types;
  while (type->bits && type->format != format.element) type++;
  cudart_channels channels = {.kind = type->kind};
  for (unsigned i = 0; i < format.channels && i < 4; i++) channels.bits[i] = type->bits;
  return channels;
}

/* Arrays. */

static bool read_shape(cudart_call *call, cudart_array array, driver_array_shape *shape) {
  *shape = (driver_array_shape){0};
  return cudart_check(call, CUDART_DRIVER(call, cuArray3DGetDescriptor_v2, shape, array));
}

static size_t element_size(const driver_array_shape *shape) {
  return (size_t)channels_of(shape->format).bits[0] / 8 * shape->format.channels;
}

cudart_status cudart_array_create_3d(cudart_array *array, const cudart_channels *channels,
                                     cudart_extent extent, unsigned flags) {
  cudart_call call;
  driver_array_shape shape = {.extent = extent, .flags = flags};
  if (cudart_enter(&call) && read_channels(&call, channels, &shape.format))
    call.status = CUDART_DRIVER(&call, cuArray3DCreate_v2, array, &shape);
  return cudart_leave(&call);
}

cudart_status cudart_array_create(cudart_array *array, const cudart_channels *channels, size_t width,
                                  size_t height, unsigned flags) {
  return cudart_array_create_3d(array, channels, (cudart_extent){width, height, 0}, flags);
}

cudart_status cudart_array_free(cudart_array array) {
  cudart_call call;
  if (cudart_enter(&call) && array && cudart_check(&call, call.driver->cuCtxSynchronize()))
    call.status = CUDART_DRIVER(&call, cuArrayDestroy, array);
  return cudart_leave(&call);
}

cudart_status cudart_array_describe(cudart_channels *channels, cudart_extent *extent, unsigned *flags,
                                    cudart_array array) {
  cudart_call call;
  driver_array_shape shape;
  if (cudart_enter(&call) && read_shape(&call, array, &shape)) {
    if (channels) *channels = channels_of(shape.format);
    if (extent) *extent = shape.extent;
    if (flags) *flags = shape.flags;
  }
  return cudart_leave(&call);
}

cudart_status cudart_array_channels(cudart_channels *channels, cudart_array array) {
  return cudart_array_describe(channels, NULL, NULL, array);
}

cudart_status cudart_mipmap_create(cudart_mipmap *mipmap, const cudart_channels *channels,
                                   cudart_extent extent, unsigned levels, unsigned flags) {
  cudart_call call;
  driver_array_shape shape = {.extent = extent, .flags = flags};
  if (cudart_enter(&call) && read_channels(&call, channels, &shape.format))
    call.status = CUDART_DRIVER(&call, cuMipmappedArrayCreate, mipmap, &shape, levels);
  return cudart_leave(&call);
}

cudart_status cudart_mipmap_level(cudart_array *level, cudart_mipmap mipmap, unsigned number) {
  cudart_call call;
  if (cudart_enter(&call))
    call.status = CUDART_DRIVER(&call, cuMipmappedArrayGetLevel, level, mipmap, number);
  return cudart_leave(&call);
}

cudart_status cudart_mipmap_free(cudart_mipmap mipmap) {
  cudart_call call;
  if (cudart_enter(&call) && mipmap && cudart_check(&call, call.driver->cuCtxSynchronize()))
    call.status = CUDART_DRIVER(&call, cuMipmappedArrayDestroy, mipmap);
  return cudart_leave(&call);
}

/* Copies. */

/* With an array at either end, cudaMemcpy3D counts that end's position and the width in elements. */
static bool count_in_bytes(cudart_call *call, driver_box_copy *box) {
  driver_box_end *ends[] = {&box->from, &box->to};
  size_t unit = 0;
  for (int i = 0; i < 2; i++) {
    driver_array_shape shape;
    if (!ends[i]->array) continue;
    if (!read_shape(call, ends[i]->array, &shape)) return false;
    if (unit && unit != element_size(&shape)) return cudart_check(call, CUDART_INVALID_VALUE);
    unit = element_size(&shape);
    ends[i]->x *= unit;
  }
  if (unit) box->extent.width *= unit;
  return true;
}

static driver_box_end end_of(cudart_array array, cudart_pitched memory, cudart_position position) {
  return (driver_box_end){.x = position.x,
                          .y = position.y,
                          .z = position.z,
                          .array = array,
                          .host = memory.pointer,
                          .pitch = memory.pitch,
                          .height = memory.height};
}

static cudart_status copy_3d(const cudart_copy_3d *copy, driver_stream stream, bool waits) {
  cudart_call call;
  if (!cudart_enter_stream(&call, stream) || !CUDART_REQUIRE(&call, copy != NULL)) return cudart_leave(&call);
  driver_box_copy box = {end_of(copy->from_array, copy->from, copy->from_position),
                         end_of(copy->to_array, copy->to, copy->to_position), copy->extent};
  bool has_ends = !box.from.array != !box.from.host && !box.to.array != !box.to.host;
  if (CUDART_REQUIRE(&call, has_ends) && count_in_bytes(&call, &box)) copy_box(&call, box, copy->kind, waits);
  return cudart_leave(&call);
}

cudart_status cudart_copy_box(const cudart_copy_3d *copy) {
  return copy_3d(copy, NULL, true);
}

cudart_status cudart_copy_box_async(const cudart_copy_3d *copy, driver_stream stream) {
  return copy_3d(copy, stream, false);
}

static driver_box_end in_array(cudart_array array, size_t x, size_t y) {
  return (driver_box_end){.array = array, .x = x, .y = y};
}

static driver_box_end in_memory(const void *pointer, size_t pitch) {
  return (driver_box_end){.host = pointer, .pitch = pitch};
}

cudart_status cudart_copy_2d_to_array(cudart_array to, size_t x, size_t y, const void *from, size_t pitch,
                                      size_t width, size_t height, driver_enum kind) {
  return copy_rectangle(in_array(to, x, y), in_memory(from, pitch), width, height, kind, NULL, true);
}

cudart_status cudart_copy_2d_to_array_async(cudart_array to, size_t x, size_t y, const void *from,
                                            size_t pitch, size_t width, size_t height, driver_enum kind,
                                            driver_stream stream) {
  return copy_rectangle(in_array(to, x, y), in_memory(from, pitch), width, height, kind, stream, false);
}

cudart_status cudart_copy_2d_from_array(void *to, size_t pitch, cudart_array from, size_t x, size_t y,
                                        size_t width, size_t height, driver_enum kind) {
  return copy_rectangle(in_memory(to, pitch), in_array(from, x, y), width, height, kind, NULL, true);
}

cudart_status cudart_copy_2d_from_array_async(void *to, size_t pitch, cudart_array from, size_t x, size_t y,
                                              size_t width, size_t height, driver_enum kind,
                                              driver_stream stream) {
  return copy_rectangle(in_memory(to, pitch), in_array(from, x, y), width, height, kind, stream, false);
}

cudart_status cudart_copy_2d_between_arrays(cudart_array to, size_t to_x, size_t to_y, cudart_array from,
                                            size_t from_x, size_t from_y, size_t width, size_t height,
                                            driver_enum kind) {
  return copy_rectangle(in_array(to, to_x, to_y), in_array(from, from_x, from_y), width, height, kind, NULL,
                        true);
}

/* Copies a run of bytes that wraps from row to row: the rest of a row, whole rows, and the start of one. */
static cudart_status copy_run(driver_box_end array, const char *memory, size_t size, driver_enum kind,
                              bool to_array) {
  cudart_call call;
  driver_array_shape shape;
  if (!cudart_enter_stream(&call, NULL) || !read_shape(&call, array.array, &shape))
    return cudart_leave(&call);
  size_t row = shape.extent.width * element_size(&shape);
  if (array.x >= row) call.status = CUDART_INVALID_VALUE;
  while (size && call.status == CUDART_OK) {
    size_t width = size < row - array.x ? size : row - array.x, height = width == row ? size / row : 1;
    driver_box_end linear = in_memory(memory, width);
    copy_box(&call,
             (driver_box_copy){to_array ? linear : array, to_array ? array : linear, {width, height, 1}},
             kind, true);
    memory += width * height;
    size -= width * height;
    array = in_array(array.array, 0, array.y + height);
  }
  return cudart_leave(&call);
}

cudart_status cudart_copy_to_array(cudart_array to, size_t x, size_t y, const void *from, size_t size,
                                   driver_enum kind) {
  return copy_run(in_array(to, x, y), from, size, kind, true);
}

cudart_status cudart_copy_from_array(void *to, cudart_array from, size_t x, size_t y, size_t size,
                                     driver_enum kind) {
  return copy_run(in_array(from, x, y), to, size, kind, false);
}

/* Textures and surfaces. */

static bool read_resource(cudart_call *call, const cudart_resource *given, driver_resource *resource) {
  if (!CUDART_REQUIRE(call, given && given->type <= RESOURCE_PITCHED)) return false;
  *resource = (driver_resource){.type = given->type, .handle = given->handle};
  if (given->type < RESOURCE_LINEAR) return true;
  resource->width = given->width;
  if (given->type == RESOURCE_PITCHED) {
    resource->height = given->height;
    resource->pitch = given->pitch;
  }
  return read_channels(call, &given->channels, &resource->format);
}

static bool find_channels(cudart_call *call, const driver_resource *resource, cudart_channels *channels) {
  cudart_array array = resource->handle;
  driver_array_shape shape = {.format = resource->format};
  if (resource->type == RESOURCE_MIPMAP &&
      !cudart_check(call, CUDART_DRIVER(call, cuMipmappedArrayGetLevel, &array, resource->handle, 0)))
    return false;
  if (resource->type < RESOURCE_LINEAR && !read_shape(call, array, &shape)) return false;
  *channels = channels_of(shape.format);
  return true;
}

static bool read_sampling(cudart_call *call, const cudart_sampling *given, const driver_resource *resource,
                          driver_sampling *sampling) {
  cudart_channels channels;
  if (!CUDART_REQUIRE(call, given != NULL) || !find_channels(call, resource, &channels)) return false;
  bool gives_integers = channels.kind != CHANNEL_FLOAT && given->read_mode != READ_NORMALIZED;
  if (given->read_mode == READ_NORMALIZED && channels.bits[0] == 32)
    return cudart_check(call, CUDART_INVALID_NORM);
  if (gives_integers && given->filter == FILTER_LINEAR) return cudart_check(call, CUDART_INVALID_FILTER);
  *sampling = (driver_sampling){.filter = given->filter,
                                .anisotropy = given->anisotropy,
                                .mipmap_filter = given->mipmap_filter,
                                .mipmap_bias = given->mipmap_bias,
                                .least_level = given->least_level,
                                .greatest_level = given->greatest_level};
  memcpy(sampling->addressing, given->addressing, sizeof sampling->addressing);
  memcpy(sampling->border, given->border, sizeof sampling->border);
  if (gives_integers) sampling->flags |= SAMPLE_INTEGERS;
  if (given->is_normalized) sampling->flags |= SAMPLE_NORMALIZED;
  if (given->is_srgb) sampling->flags |= SAMPLE_SRGB;
  if (given->is_full_trilinear) sampling->flags |= SAMPLE_FULL_TRILINEAR;
  if (given->is_seamless) sampling->flags |= SAMPLE_SEAMLESS;
  return true;
}

cudart_status cudart_texture_create(cudart_image *texture, const cudart_resource *given_resource,
                                    const cudart_sampling *given_sampling, const cudart_view *given_view) {
  cudart_call call;
  driver_resource resource;
  driver_sampling sampling;
  driver_view view = {0};
  if (given_view) view.view = *given_view;
  if (cudart_enter(&call) && read_resource(&call, given_resource, &resource) &&
      read_sampling(&call, given_sampling, &resource, &sampling)) {
    call.status =
        CUDART_DRIVER(&call, cuTexObjectCreate, texture, &resource, &sampling, given_view ? &view : NULL);
    if (call.status == CUDART_NOT_SUPPORTED) cudart_fail_if_simulated(&call);
  }
  return cudart_leave(&call);
}

cudart_status cudart_texture_destroy(cudart_image texture) {
  cudart_call call;
  if (cudart_enter(&call) && texture) call.status = CUDART_DRIVER(&call, cuTexObjectDestroy, texture);
  return cudart_leave(&call);
}

cudart_status cudart_surface_create(cudart_image *surface, const cudart_resource *given) {
  cudart_call call;
  driver_resource resource;
  if (cudart_enter(&call) && read_resource(&call, given, &resource))
    call.status = CUDART_DRIVER(&call, cuSurfObjectCreate, surface, &resource);
  return cudart_leave(&call);
}

cudart_status cudart_surface_destroy(cudart_image surface) {
  cudart_call call;
  if (cudart_enter(&call) && surface) call.status = CUDART_DRIVER(&call, cuSurfObjectDestroy, surface);
  return cudart_leave(&call);
}
