/* Copies and fills: of ranges, of boxes in pitched memory, and of variables. The forms without a stream use
 * the default one, and then wait for it if the host has one of the ends. */
#include "cudart/copy.h"

#include <string.h>

#include "cudart/registry.h"

enum { SMALLEST_PAGE = 4096 };

static bool reads_device(driver_enum kind) {
  return kind == COPY_DEVICE_TO_HOST || kind == COPY_DEVICE_TO_DEVICE;
}

static bool writes_device(driver_enum kind) {
  return kind == COPY_HOST_TO_DEVICE || kind == COPY_DEVICE_TO_DEVICE;
}

static bool find_place(cudart_call *call, const void *pointer, bool *is_on_device) {
  cudart_pointer_attributes found;
  if (!cudart_inspect(call, pointer, &found)) return false;
  *is_on_device = found.type == MEMORY_DEVICE || found.type == MEMORY_MANAGED;
  return true;
}

/* Turns cudaMemcpyDefault into a direction. */
static bool settle_kind(cudart_call *call, const void *to, const void *from, driver_enum *kind) {
  static const driver_enum kinds[2][2] = {{COPY_HOST_TO_HOST, COPY_HOST_TO_DEVICE},
                                          {COPY_DEVICE_TO_HOST, COPY_DEVICE_TO_DEVICE}};
  if (*kind != COPY_INFERRED) return *kind < COPY_INFERRED || cudart_check(call, CUDART_INVALID_DIRECTION);
  bool from_device, to_device;
  if (!find_place(call, from, &from_device) || !find_place(call, to, &to_device)) return false;
  *kind = kinds[from_device][to_device];
  return true;
}

/* A wild pointer must fault here. In the simulator it would leave that library's locks held. */
static void probe_host(cudart_call *call, const void *pointer, size_t size) {
  cudart_pointer_attributes found;
  if (!call->driver->report || !call->more->cuPointerGetAttributes || !pointer) return;
  if (!cudart_inspect(call, pointer, &found) || found.type != MEMORY_UNREGISTERED) return;
  const volatile char *bytes = pointer;
  for (size_t at = 0; at < size; at += SMALLEST_PAGE) (void)bytes[at];
  (void)bytes[size - 1];
}

static cudart_status queue_range(cudart_call *call, void *to, const void *from, size_t size,
                                 driver_enum kind) {
  const driver_api *driver = call->driver;
  if (kind == COPY_HOST_TO_DEVICE) {
    probe_host(call, from, size);
    return driver->cuMemcpyHtoDAsync_v2((uintptr_t)to, from, size, call->stream);
  }
  if (kind == COPY_DEVICE_TO_HOST) {
    probe_host(call, to, size);
    return driver->cuMemcpyDtoHAsync_v2(to, (uintptr_t)from, size, call->stream);
  }
  if (kind == COPY_DEVICE_TO_DEVICE)
    return driver->cuMemcpyDtoDAsync_v2((uintptr_t)to, (uintptr_t)from, size, call->stream);
  if (!to || !from) return CUDART_INVALID_VALUE;
  cudart_status status = driver->cuStreamSynchronize(call->stream);
  if (status == CUDART_OK) memmove(to, from, size);
  return status;
}

static void copy_range(cudart_call *call, void *to, const void *from, size_t size, driver_enum kind,
                       bool waits) {
  bool is_stated_on_device = kind == COPY_DEVICE_TO_DEVICE;
  if (!settle_kind(call, to, from, &kind) || !size) return;
  call->host->hooks->note_write(to);
  if (waits && kind == COPY_HOST_TO_DEVICE && !call->stream && call->more->cuMemcpyHtoD_v2) {
    probe_host(call, from, size); /* this one waits only until the host's bytes are read */
    call->status = call->more->cuMemcpyHtoD_v2((uintptr_t)to, from, size);
  } else if (cudart_check(call, queue_range(call, to, from, size, kind)) && waits && !is_stated_on_device) {
    call->status = call->driver->cuStreamSynchronize(call->stream);
  }
}

cudart_status cudart_copy(void *to, const void *from, size_t size, driver_enum kind) {
  cudart_call call;
  if (cudart_enter_stream(&call, NULL)) copy_range(&call, to, from, size, kind, true);
  return cudart_leave(&call);
}

cudart_status cudart_copy_async(void *to, const void *from, size_t size, driver_enum kind,
                                driver_stream stream) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream)) copy_range(&call, to, from, size, kind, false);
  return cudart_leave(&call);
}

/* Between devices. */

static void copy_between(cudart_call *call, void *to, int to_device, const void *from, int from_device,
                         size_t size) {
  const cuda_device *target = cudart_open_device(call, to_device),
                    *source = cudart_open_device(call, from_device);
  if (!target || !source || !size) return;
  call->host->hooks->note_write(to);
  call->status = call->driver->cuMemcpyPeerAsync
                     ? call->driver->cuMemcpyPeerAsync((uintptr_t)to, target->context, (uintptr_t)from,
                                                       source->context, size, call->stream)
                     : queue_range(call, to, from, size, COPY_DEVICE_TO_DEVICE);
}

static bool wait_for_device(cudart_call *call, int number) {
  cuda_device *device = cudart_open_device(call, number);
  cuda_scope scope;
  error_info ignored;
  if (!device) return false;
  if (!cuda_enter(&scope, device, &ignored)) return cudart_check(call, CUDART_NOT_STARTED);
  call->status = call->driver->cuCtxSynchronize();
  return cuda_leave(&scope, call->status, "", &ignored);
}

/* It comes after all earlier work on both devices, and before all later work. */
cudart_status cudart_copy_peer(void *to, int to_device, const void *from, int from_device, size_t size) {
  cudart_call call;
  if (cudart_enter_stream(&call, NULL) && wait_for_device(&call, to_device) &&
      wait_for_device(&call, from_device)) {
    copy_between(&call, to, to_device, from, from_device, size);
    if (call.status == CUDART_OK) call.status = call.driver->cuStreamSynchronize(call.stream);
  }
  return cudart_leave(&call);
}

cudart_status cudart_copy_peer_async(void *to, int to_device, const void *from, int from_device, size_t size,
                                     driver_stream stream) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream)) copy_between(&call, to, to_device, from, from_device, size);
  return cudart_leave(&call);
}

/* Boxes. */

static char *row_of(const driver_box_end *end, size_t y, size_t z) {
  return (char *)((uintptr_t)end->host + ((end->z + z) * end->height + end->y + y) * end->pitch + end->x);
}

static cudart_status queue_rows(cudart_call *call, const driver_box_copy *box, driver_enum kind) {
  cudart_status status = CUDART_OK;
  for (size_t z = 0; status == CUDART_OK && z < box->extent.depth; z++) {
    for (size_t y = 0; status == CUDART_OK && y < box->extent.height; y++)
      status = queue_range(call, row_of(&box->to, y, z), row_of(&box->from, y, z), box->extent.width, kind);
  }
  return status;
}

static bool check_end(cudart_call *call, const driver_box_end *end, cudart_extent extent) {
  if (end->array) return true;
  if (extent.width > end->pitch || end->x > end->pitch - extent.width)
    return cudart_check(call, CUDART_INVALID_PITCH);
  return CUDART_REQUIRE(call, end->host && (extent.depth == 1 || end->y + extent.height <= end->height));
}

static void place_end(cudart_call *call, driver_box_end *end, bool is_on_device, cudart_extent extent) {
  if (end->array) {
    end->place = PLACE_ARRAY;
    return;
  }
  end->place = is_on_device ? PLACE_DEVICE : PLACE_HOST;
  end->device = (uintptr_t)end->host;
  if (extent.depth == 1 && !end->z) end->height = end->y + extent.height;
  for (size_t row = 0; call->driver->report && !is_on_device && row < extent.height * extent.depth; row++)
    probe_host(call, row_of(end, row % extent.height, row / extent.height), extent.width);
}

void copy_box(cudart_call *call, driver_box_copy box, driver_enum kind, bool waits) {
  cudart_extent extent = box.extent;
  if (!settle_kind(call, box.to.host, box.from.host, &kind) || !extent.width || !extent.height ||
      !extent.depth)
    return;
  if (!check_end(call, &box.from, extent) || !check_end(call, &box.to, extent)) return;
  place_end(call, &box.from, reads_device(kind), extent);
  place_end(call, &box.to, writes_device(kind), extent);
  if (!box.to.array) call->host->hooks->note_write(row_of(&box.to, 0, 0));
  bool is_whole =
      box.from.array || box.to.array || (call->more->cuMemcpy3DAsync_v2 && kind != COPY_HOST_TO_HOST);
  call->status =
      is_whole ? CUDART_DRIVER(call, cuMemcpy3DAsync_v2, &box, call->stream) : queue_rows(call, &box, kind);
  if (call->status == CUDART_OK && waits) call->status = call->driver->cuStreamSynchronize(call->stream);
}

cudart_status copy_rectangle(driver_box_end to, driver_box_end from, size_t width, size_t height,
                             driver_enum kind, driver_stream stream, bool waits) {
  cudart_call call;
  if (cudart_enter_stream(&call, stream))
    copy_box(&call, (driver_box_copy){from, to, {width, height, 1}}, kind, waits);
  return cudart_leave(&call);
}

cudart_status cudart_copy_2d(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width,
                             size_t height, driver_enum kind) {
  driver_box_end target = {.host = to, .pitch = to_pitch}, source = {.host = from, .pitch = from_pitch};
  return copy_rectangle(target, source, width, height, kind, NULL, true);
}

cudart_status cudart_copy_2d_async(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                                   size_t width, size_t height, driver_enum kind, driver_stream stream) {
  driver_box_end target = {.host = to, .pitch = to_pitch}, source = {.host = from, .pitch = from_pitch};
  return copy_rectangle(target, source, width, height, kind, stream, false);
}

/* Fills. */

static cudart_status queue_fill(cudart_call *call, driver_address to, size_t pitch, unsigned char value,
                                cudart_extent extent) {
  if (extent.height > 1 && call->more->cuMemsetD2D8Async)
    return call->more->cuMemsetD2D8Async(to, pitch, value, extent.width, extent.height, call->stream);
  cudart_status status = CUDART_OK;
  for (size_t y = 0; status == CUDART_OK && y < extent.height; y++)
    status = call->driver->cuMemsetD8Async(to + y * pitch, value, extent.width, call->stream);
  return status;
}

/* The forms without a stream wait only if the host can see the memory. */
static cudart_status fill(cudart_pitched to, int value, cudart_extent extent, driver_stream stream,
                          bool may_wait) {
  cudart_call call;
  if (!cudart_enter_stream(&call, stream) || !extent.width || !extent.height) return cudart_leave(&call);
  call.host->hooks->note_write(to.pointer);
  if (extent.width > to.pitch || (extent.depth > 1 && extent.height > to.height))
    call.status = CUDART_INVALID_VALUE;
  for (size_t z = 0; call.status == CUDART_OK && z < extent.depth; z++)
    call.status = queue_fill(&call, (uintptr_t)to.pointer + z * to.height * to.pitch, to.pitch,
                             (unsigned char)value, extent);
  cudart_pointer_attributes found;
  if (call.status == CUDART_OK && may_wait && call.more->cuPointerGetAttributes &&
      cudart_inspect(&call, to.pointer, &found) && found.host_pointer)
    call.status = call.driver->cuStreamSynchronize(call.stream);
  return cudart_leave(&call);
}

cudart_status cudart_fill_3d(cudart_pitched to, int value, cudart_extent extent) {
  return fill(to, value, extent, NULL, true);
}

cudart_status cudart_fill_3d_async(cudart_pitched to, int value, cudart_extent extent, driver_stream stream) {
  return fill(to, value, extent, stream, false);
}

cudart_status cudart_fill_2d(void *to, size_t pitch, int value, size_t width, size_t height) {
  return cudart_fill_3d((cudart_pitched){to, pitch, width, height}, value, (cudart_extent){width, height, 1});
}

cudart_status cudart_fill_2d_async(void *to, size_t pitch, int value, size_t width, size_t height,
                                   driver_stream stream) {
  return fill((cudart_pitched){to, pitch, width, height}, value, (cudart_extent){width, height, 1}, stream,
              false);
}

cudart_status cudart_fill(void *to, int value, size_t size) {
  return cudart_fill_2d(to, size, value, size, 1);
}

cudart_status cudart_fill_async(void *to, int value, size_t size, driver_stream stream) {
  return cudart_fill_2d_async(to, size, value, size, 1, stream);
}

/* Variables. */

cudart_status cudart_symbol_address(void **address, const void *shadow) {
  cudart_call call;
  registered variable;
  if (cudart_enter(&call) && CUDART_REQUIRE(&call, address != NULL) &&
      registry_find(&call, shadow, false, &variable))
    *address = (void *)variable.address;
  return cudart_leave(&call);
}

cudart_status cudart_symbol_size(size_t *size, const void *shadow) {
  cudart_call call;
  registered variable;
  if (cudart_enter(&call) && CUDART_REQUIRE(&call, size != NULL) &&
      registry_find(&call, shadow, false, &variable))
    *size = variable.size;
  return cudart_leave(&call);
}

/* Enters the stream, and returns the address of a part of the variable, or null. */
static void *enter_variable(cudart_call *call, driver_stream stream, const void *shadow, size_t size,
                            size_t offset, bool has_direction) {
  registered variable;
  if (!cudart_enter_stream(call, stream) || !registry_find(call, shadow, false, &variable)) return NULL;
  if (!CUDART_REQUIRE(call, offset <= variable.size && size <= variable.size - offset)) return NULL;
  if (!has_direction) call->status = CUDART_INVALID_DIRECTION;
  return has_direction ? (void *)(variable.address + offset) : NULL;
}

static cudart_status write_variable(const void *shadow, const void *from, size_t size, size_t offset,
                                    driver_enum kind, driver_stream stream, bool waits) {
  cudart_call call;
  void *to =
      enter_variable(&call, stream, shadow, size, offset, writes_device(kind) || kind == COPY_INFERRED);
  if (to) copy_range(&call, to, from, size, kind, waits);
  return cudart_leave(&call);
}

static cudart_status read_variable(void *to, const void *shadow, size_t size, size_t offset, driver_enum kind,
                                   driver_stream stream, bool waits) {
  cudart_call call;
  void *from =
      enter_variable(&call, stream, shadow, size, offset, reads_device(kind) || kind == COPY_INFERRED);
  if (from) copy_range(&call, to, from, size, kind, waits);
  return cudart_leave(&call);
}

cudart_status cudart_copy_to_symbol(const void *shadow, const void *from, size_t size, size_t offset,
                                    driver_enum kind) {
  return write_variable(shadow, from, size, offset, kind, NULL, true);
}

cudart_status cudart_copy_to_symbol_async(const void *shadow, const void *from, size_t size, size_t offset,
                                          driver_enum kind, driver_stream stream) {
  return write_variable(shadow, from, size, offset, kind, stream, false);
}

cudart_status cudart_copy_from_symbol(void *to, const void *shadow, size_t size, size_t offset,
                                      driver_enum kind) {
  return read_variable(to, shadow, size, offset, kind, NULL, true);
}

cudart_status cudart_copy_from_symbol_async(void *to, const void *shadow, size_t size, size_t offset,
                                            driver_enum kind, driver_stream stream) {
  return read_variable(to, shadow, size, offset, kind, stream, false);
}
