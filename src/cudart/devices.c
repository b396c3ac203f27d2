/* Choosing a device, and asking about it. */
#include <string.h>

#include "cudart/host.h"
#include "cudart/properties.h"

enum { DEVICE_FLAGS = 0xff };

/* Kiln's runtime is of whatever version its driver is. With no driver that is 0, and no error. */
cudart_status cudart_driver_version(int *version) {
  cudart_call call;
  if (version) *version = 0;
  if (cudart_start(&call)) call.status = call.driver->cuDriverGetVersion(version);
  if (call.status == CUDART_NO_DEVICE) call.status = version ? CUDART_OK : CUDART_INVALID_VALUE;
  return cudart_leave(&call);
}

cudart_status cudart_device_count(int *count) {
  cudart_call call;
  if (count) *count = 0;
  if (cudart_start(&call) && CUDART_REQUIRE(&call, count != NULL)) *count = call.host->runtime->device_count;
  return cudart_leave(&call);
}

cudart_status cudart_get_device(int *number) {
  cudart_call call;
  if (cudart_start(&call) && CUDART_REQUIRE(&call, number != NULL)) *number = call.device->index;
  return cudart_leave(&call);
}

cudart_status cudart_set_device(int number) {
  cudart_call call;
  if (cudart_start(&call) && cudart_open_device(&call, number)) cudart_choose_device(&call, number);
  return cudart_leave(&call);
}

/* The flags say how to wait, or turn on what is always on. The context is shared, so it is left as it is. */
cudart_status cudart_set_device_flags(unsigned flags) {
  cudart_call call;
  if (cudart_start(&call) && flags > DEVICE_FLAGS) call.status = CUDART_INVALID_VALUE;
  return cudart_leave(&call);
}

/* It also serves as cudaDeviceReset, since the script's tensors live in the same context. */
cudart_status cudart_synchronize(void) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = call.driver->cuCtxSynchronize();
  return cudart_leave(&call);
}

cudart_status cudart_device_attribute(int *value, driver_enum attribute, int number) {
  cudart_call call;
  const cuda_device *device = cudart_start(&call) ? cudart_find_device(&call, number) : NULL;
  if (device) call.status = call.driver->cuDeviceGetAttribute(value, attribute, device->handle);
  return cudart_leave(&call);
}

cudart_status cudart_get_limit(size_t *value, driver_enum limit) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = CUDART_DRIVER(&call, cuCtxGetLimit, value, limit);
  return cudart_leave(&call);
}

cudart_status cudart_set_limit(driver_enum limit, size_t value) {
  cudart_call call;
  if (cudart_enter(&call)) call.status = CUDART_DRIVER(&call, cuCtxSetLimit, limit, value);
  return cudart_leave(&call);
}

cudart_status cudart_set_device_cache(driver_enum preference) {
  cudart_call call;
  if (cudart_enter(&call) && CUDART_REQUIRE(&call, preference <= CACHE_LAST_PREFERENCE) &&
      call.more->cuCtxSetCacheConfig)
    call.status = call.more->cuCtxSetCacheConfig(preference);
  return cudart_leave(&call);
}

cudart_status cudart_can_access_peer(int *can, int number, int peer_number) {
  cudart_call call;
  const cuda_device *device = cudart_start(&call) ? cudart_find_device(&call, number) : NULL;
  const cuda_device *peer = device ? cudart_find_device(&call, peer_number) : NULL;
  if (peer) call.status = CUDART_OPTIONAL(&call, cuDeviceCanAccessPeer, can, device->handle, peer->handle);
  return cudart_leave(&call);
}

cudart_status cudart_enable_peer(int number, unsigned flags) {
  cudart_call call;
  const cuda_device *peer = cudart_enter(&call) ? cudart_open_device(&call, number) : NULL;
  if (peer) call.status = CUDART_OPTIONAL(&call, cuCtxEnablePeerAccess, peer->context, flags);
  return cudart_leave(&call);
}

cudart_status cudart_disable_peer(int number) {
  cudart_call call;
  const cuda_device *peer = cudart_enter(&call) ? cudart_open_device(&call, number) : NULL;
  if (peer) call.status = CUDART_DRIVER(&call, cuCtxDisablePeerAccess, peer->context);
  return cudart_leave(&call);
}

typedef struct property {
  short offsets[2], size; /* in CUDA 12 and 13 */
  driver_enum attribute;
} property;

#define PROPERTY_ROW(member, type, offset_12, offset_13, attribute, number)                                  \
  {{offset_12, offset_13}, sizeof(type), number},
static const property properties[] = {CUDART_PROPERTIES(PROPERTY_ROW) CUDART_NEW_PROPERTIES(PROPERTY_ROW)
                                          CUDART_OLD_PROPERTIES(PROPERTY_ROW)};

/* What an older driver does not know stays 0. */
static cudart_status read_properties(cudart_call *call, int handle, char *to, bool is_13) {
  const driver_api *driver = call->driver;
  memset(to, 0, is_13 ? PROPERTIES_SIZE_13 : PROPERTIES_SIZE_12);
  for (const property *row = properties; row < properties + sizeof properties / sizeof *properties; row++) {
    int value;
    if (row->offsets[is_13] < 0 || driver->cuDeviceGetAttribute(&value, row->attribute, handle) != DRIVER_OK)
      continue;
    size_t wide = (size_t)value;
    memcpy(to + row->offsets[is_13], row->size == sizeof wide ? (void *)&wide : &value, (size_t)row->size);
  }
  if (call->more->cuDeviceGetUuid_v2)
    call->more->cuDeviceGetUuid_v2((driver_uuid *)(to + PROPERTIES_UUID), handle);
  cudart_status status = driver->cuDeviceGetName(to, PROPERTIES_UUID - 1, handle);
  return status == CUDART_OK ? driver->cuDeviceTotalMem_v2((size_t *)(to + PROPERTIES_MEMORY), handle)
                             : status;
}

static cudart_status describe_device(cudart_properties *to, int number, bool is_13) {
  cudart_call call;
  const cuda_device *device = cudart_start(&call) ? cudart_find_device(&call, number) : NULL;
  if (device && CUDART_REQUIRE(&call, to != NULL))
    call.status = read_properties(&call, device->handle, (char *)to, is_13);
  return cudart_leave(&call);
}

cudart_status cudart_properties_12(cudart_properties *to, int number) {
  return describe_device(to, number, false);
}

cudart_status cudart_properties_13(cudart_properties *to, int number) {
  return describe_device(to, number, true);
}
