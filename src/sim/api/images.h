// What the calls on images share with the copies to and from arrays.
#ifndef KILN_SIM_API_IMAGES_H
#define KILN_SIM_API_IMAGES_H

#include "sim/api/driver.h"
#include "sim/images.h"

// Finds an image, or reports a bad handle. It lasts while the call has HOLD_MEMORY.
CUresult image_require(const Context *context, uint64_t handle, ImageKind kind, const Image **image);

#endif
