/* Copies, for the files that name their ends in other ways than by pointers. */
#ifndef KILN_CUDART_COPY_H
#define KILN_CUDART_COPY_H

#include "cudart/host.h"

/* Copies a box on the call's stream. An end that is no array has its pointer in `host`, and `kind` says where
 * that is. With `waits`, it returns once the host's memory is free to use. */
void copy_box(cudart_call *call, driver_box_copy box, driver_enum kind, bool waits);

/* A whole call that copies one slice so. */
cudart_status copy_rectangle(driver_box_end to, driver_box_end from, size_t width, size_t height,
                             driver_enum kind, driver_stream stream, bool waits);

#endif
