/* Fails on the first index that is out of range. These are steps of their own, and give Lua no value, so a
 * static graph checks each replay's indices too. */
#include <kiln/op.h>

#include <stdio.h>

static kiln_status refuse(int64_t index, int64_t place, const int64_t *shape, int axes, int64_t limit) {
  char position[80] = "";
  int64_t stride = 1;
  for (int axis = 0; axis < axes; axis++) stride *= shape[axis];
  for (int axis = 0, used = 0; axis < axes && stride && used < (int)sizeof position; axis++) {
    stride /= shape[axis];
    used += snprintf(position + used, sizeof position - (size_t)used, axis ? ", %lld" : "%lld",
                     (long long)(place / stride % shape[axis]));
  }
  return kiln_fail("'indices' has %lld at [%s], but 'features' has %lld points", (long long)index, position,
                   (long long)limit);
}

kiln_status check_indices(const int64_t *indices KILN_LEN(count), int64_t count,
                          const int64_t *shape KILN_LEN(axes), int axes, int64_t limit) {
  uint64_t signs = 0; /* a pass without branches settles the usual case */
  for (int64_t i = 0; i < count; i++)
    signs |= (uint64_t)indices[i] | ((uint64_t)limit - 1 - (uint64_t)indices[i]);
  for (int64_t i = 0; signs >> 63 && i < count; i++)
    if (indices[i] < 0 || indices[i] >= limit) return refuse(indices[i], i, shape, axes, limit);
  return KILN_OK;
}

/* The same for indices on a device, from what the kernels of indices.cu have found. */
kiln_status check_device_indices(const int64_t found[2], int64_t count, const int64_t *shape KILN_LEN(axes),
                                 int axes, int64_t limit) {
  return found[0] ? refuse(found[1], count - found[0], shape, axes, limit) : KILN_OK;
}
