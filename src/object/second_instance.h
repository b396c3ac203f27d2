/* A second instance of a shared library, with globals of its own. It stays in the process for good, and where
 * the format allows it shares the file's code and constants. It opens in two steps, of which only the first
 * needs the dynamic linker, so another thread can open libraries during the second. */
#ifndef KILN_OBJECT_SECOND_INSTANCE_H
#define KILN_OBJECT_SECOND_INSTANCE_H

#include "base/error.h"
#include "os/file.h"

typedef struct second_instance {
  void *library; /* its symbols can be found once it is linked, and used once it has started */
  /* The rest is the format's own. */
  file_reader reader;
  char *bytes;
} second_instance;

/* After a success, one of the next two must follow. A failure leaves nothing open. */
bool second_instance_link(second_instance *instance, const char *path, error_info *error);
bool second_instance_start(second_instance *instance, error_info *error);
void second_instance_abandon(second_instance *instance);

#endif
