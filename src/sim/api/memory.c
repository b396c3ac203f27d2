// Allocation, copies and fills. A range must lie within one live allocation, and a host pointer must be the
// host's.
#include "sim/api/capture.h"
#include "sim/api/driver.h"
#include "sim/api/host_watch.h"

enum { HOST_ALLOCATION_FLAGS = 7 };

static CUresult allocate(AllocationKind kind, size_t size, void *result) {
  CONTEXT_CALL(HOLD_MEMORY);
  REQUIRE(result, "the place for the allocation's address is a null pointer");
  REQUIRE(size, "an allocation needs at least one byte");
  TRY(capture_forbid_unless_relaxed("an allocation"));
  driver_release_tables(&call);
  Allocation *allocation;
  if (kind == ALLOCATION_PINNED && driver_settings()->checks)
    TRY(memory_allocate_watchable(&context->memory, size, &allocation));
  else
    TRY(memory_allocate(&context->memory, kind, size, &allocation));
  if (driver_settings()->checks && size <= LARGEST_FILLED) memset(allocation->data, FRESH_BYTE, size);
  memcpy(result, &allocation->address, sizeof allocation->address);
  return CUDA_SUCCESS;
}

// Managed memory is freed as a device's is, and registered memory not at all.
static bool is_freed_as(const Allocation *allocation, AllocationKind kind) {
  if (allocation->origin == ORIGIN_MANAGED) return kind == ALLOCATION_DEVICE;
  return allocation->origin == ORIGIN_PLAIN && allocation->kind == kind;
}

static CUresult release(AllocationKind kind, uint64_t address, bool waits) {
  CONTEXT_CALL(HOLD_EVERYTHING);
  if (!address) return CUDA_SUCCESS;
  TRY(capture_forbid_unless_relaxed("freeing memory"));
  Allocation *allocation = memory_find(address);
  if (allocation && allocation->live && is_freed_as(allocation, kind) && allocation->address == address) {
    // A driver waits before it frees, and programs count on that.
    if (waits) history_drain(&((const Context *)allocation->owner)->order.all);
    if (!memory_is_device_address(address)) history_drain_memory(allocation);
    memory_free(allocation);
    return CUDA_SUCCESS;
  }
  char place[256];
  memory_describe(address, 1, place, sizeof place);
  return REPORT(CUDA_ERROR_INVALID_VALUE, "cannot free the memory %s", place);
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
  return allocate(ALLOCATION_DEVICE, size, address);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return release(ALLOCATION_DEVICE, address, true);
}

CUresult cuMemAllocHost_v2(void **pointer, size_t size) {
  return cuMemHostAlloc(pointer, size, 0);
}

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags) {
  REQUIRE(flags <= HOST_ALLOCATION_FLAGS, "cuMemHostAlloc: unknown flags 0x%x", flags);
  return allocate(ALLOCATION_PINNED, size, (void *)pointer);
}

CUresult cuMemFreeHost(void *pointer) {
  return release(ALLOCATION_PINNED, (uintptr_t)pointer, true);
}

CUresult kiln_sim_discard(CUdeviceptr address) {
  return release(memory_is_device_address(address) ? ALLOCATION_DEVICE : ALLOCATION_PINNED, address, false);
}

void *kiln_sim_narrow_pinned(void *data, size_t size) {
  __attribute__((cleanup(driver_leave), unused)) DriverCall call = driver_enter(HOLD_MEMORY);
  Allocation *allocation = memory_find((uintptr_t)data);
  if (!allocation || !allocation->watchable) return data;
  allocation->used_begin = (uintptr_t)data;
  allocation->used_end = (uintptr_t)data + size;
  return allocation->data + ((uintptr_t)data - allocation->address);
}

const char *kiln_sim_check_host(const void *data, size_t size, int access, const char *place) {
  __attribute__((cleanup(driver_leave), unused)) DriverCall call = driver_enter(HOLD_TABLES);
  return host_watch_check((uintptr_t)data, size, access, place) ? report_text() : NULL;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
  CONTEXT_CALL(HOLD_TABLES);
  if (free_bytes) *free_bytes = DEVICE_MEMORY_SIZE - memory_used(context->memory.device);
  if (total_bytes) *total_bytes = DEVICE_MEMORY_SIZE;
  return CUDA_SUCCESS;
}

// One end of a copy or a fill.
typedef struct {
  uint64_t address;
  bool on_host;
  const CUcontext *context; // that a peer copy says it belongs to
} End;

static End host_end(const void *pointer) {
  return (End){(uintptr_t)pointer, true, NULL};
}

static End device_end(CUdeviceptr address, const CUcontext *context) {
  return (End){address, false, context};
}

static CUresult resolve_end(End end, const char *role, size_t size, uint8_t **bytes) {
  Context *stated = NULL;
  if (end.context) TRY(context_find(*end.context, &stated));
  const Allocation *allocation = memory_find(end.address);
  if (end.on_host) {
    REQUIRE(end.address, "the host %s is a null pointer", role);
    REQUIRE(!memory_is_device_address(end.address), "the host %s is a device address", role);
    *bytes = (uint8_t *)(uintptr_t)end.address;
    if (!allocation) return CUDA_SUCCESS;
  }
  if (!allocation || !allocation->live ||
      !range_holds(allocation->address, allocation->size, end.address, size)) {
    char place[256];
    memory_describe(end.address, size, place, sizeof place);
    return REPORT(CUDA_ERROR_INVALID_VALUE, "the %s of %zu bytes is %s", role, size, place);
  }
  REQUIRE(!stated || allocation->owner == &stated->memory,
          "the %s does not belong to the context given for it", role);
  *bytes = allocation->data + (end.address - allocation->address);
  return CUDA_SUCCESS;
}

CUresult copy_resolve(uint64_t address, bool on_host, const char *role, size_t size, uint8_t **bytes) {
  return resolve_end((End){address, on_host, NULL}, role, size, bytes);
}

// When a copy or a fill runs.
typedef struct {
  CUstream stream;
  bool synchronous;
} Queue;

static const Queue synchronously = {NULL, true};

static Queue on_stream(CUstream stream) {
  return (Queue){stream, false};
}

static CUresult copy(End to, End from, size_t size, Queue queue) {
  CONTEXT_CALL(HOLD_MEMORY);
  TRY(stream_check(context, queue.stream));
  if (!size) return CUDA_SUCCESS;
  uint8_t *target, *source;
  TRY(resolve_end(to, "destination", size, &target));
  TRY(resolve_end(from, "source", size, &source));
  REQUIRE(to.address == from.address ||
              (to.address - from.address >= size && from.address - to.address >= size),
          "the source and destination of a copy of %zu bytes overlap, which a device leaves undefined", size);
  CAPTURE_WORK(context, queue.stream, NODE_COPY,
               .copy = {to.address, from.address, size, to.on_host, from.on_host});
  TRY(order_transfer(context, &(Transfer){queue.stream, queue.synchronous, .to.address = to.address,
                                          .from.address = from.address, .width = size}));
  driver_release_tables(&call);
  memmove(target, source, size);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  return copy(device_end(to, NULL), host_end(from), size, on_stream(stream));
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(host_end(to), device_end(from, NULL), size, on_stream(stream));
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy(device_end(to, NULL), device_end(from, NULL), size, on_stream(stream));
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                           size_t size, CUstream stream) {
  return copy(device_end(to, &to_context), device_end(from, &from_context), size, on_stream(stream));
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
  return copy(device_end(to, NULL), host_end(from), size, synchronously);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
  return copy(host_end(to), device_end(from, NULL), size, synchronously);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy(device_end(to, NULL), device_end(from, NULL), size, synchronously);
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                      size_t size) {
  return copy(device_end(to, &to_context), device_end(from, &from_context), size, synchronously);
}

static CUresult fill(CUdeviceptr to, const void *value, size_t width, size_t count, Queue queue) {
  CONTEXT_CALL(HOLD_MEMORY);
  TRY(stream_check(context, queue.stream));
  if (!count) return CUDA_SUCCESS;
  REQUIRE(to % width == 0, "a fill with %zu-byte values needs an address aligned to that", width);
  size_t size = count > SIZE_MAX / width ? SIZE_MAX : count * width;
  uint8_t *bytes;
  TRY(resolve_end(device_end(to, NULL), "destination", size, &bytes));
  uint32_t pattern = 0;
  memcpy(&pattern, value, width);
  CAPTURE_WORK(context, queue.stream, NODE_FILL, .fill = {to, count, pattern, (uint32_t)width});
  TRY(order_transfer(context, &(Transfer){queue.stream, queue.synchronous, .to.address = to, .width = size}));
  driver_release_tables(&call);
  memcpy(bytes, value, width);
  for (size_t done = width; done < size; done *= 2)
    memcpy(bytes + done, bytes, done < size - done ? done : size - done);
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return fill(to, &value, sizeof value, count, on_stream(stream));
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return fill(to, &value, sizeof value, count, on_stream(stream));
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return fill(to, &value, sizeof value, count, on_stream(stream));
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count) {
  return fill(to, &value, sizeof value, count, synchronously);
}

CUresult cuMemsetD16_v2(CUdeviceptr to, unsigned short value, size_t count) {
  return fill(to, &value, sizeof value, count, synchronously);
}

CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count) {
  return fill(to, &value, sizeof value, count, synchronously);
}
