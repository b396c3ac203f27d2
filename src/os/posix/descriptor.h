/* For the files of src/os only. */
#ifndef KILN_OS_POSIX_DESCRIPTOR_H
#define KILN_OS_POSIX_DESCRIPTOR_H

#include <stdbool.h>
#include <stddef.h>

/* Writes all of `data`; errno tells why not. Safe in a signal handler. */
bool file_write_all(int descriptor, const void *data, size_t size);

#endif
