/* The loader opens a file only once, so a second instance is opened from a whole copy, which starts it too.
 */
#include "object/second_instance.h"

#include "os/library.h"

bool second_instance_link(second_instance *instance, const char *path, error_info *error) {
  memory_file copy = {0};
  error_info reason;
  *instance = (second_instance){0};
  if (memory_file_copy(&copy, path, &reason))
    instance->library = library_open_bytes(copy.bytes, copy.size, error);
  else
    error_set(error, "cannot read %s: %s", path, reason.message);
  memory_file_free(&copy);
  return instance->library;
}

bool second_instance_start(second_instance *instance, error_info *error) {
  (void)error;
  library_keep(instance->library);
  return true;
}

void second_instance_abandon(second_instance *instance) {
  library_close(instance->library);
}
