#include "os/memory_file.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "os/file.h"

static bool refuse(error_info *error) {
  return error_set_errno(error, "cannot hold it in memory");
}

bool memory_file_create(memory_file *file) {
  file->descriptor = memfd_create("kiln", MFD_CLOEXEC);
  return file->is_open = file->descriptor >= 0;
}

bool memory_file_write(const memory_file *file, size_t offset, const void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t count = pwrite(file->descriptor, (const char *)bytes + done, size - done, (off_t)(offset + done));
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) done += (size_t)count;
  }
  return true;
}

static bool map(memory_file *file, size_t size) {
  void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_SHARED, file->descriptor, 0) : "";
  if (bytes == MAP_FAILED) return false;
  file->bytes = bytes;
  file->size = size;
  return true;
}

bool memory_file_unlock(memory_file *file) {
  if (!file->is_unlocked) file->is_unlocked = mprotect(file->bytes, file->size, PROT_READ | PROT_WRITE) == 0;
  return file->is_unlocked;
}

/* The kernel copies most files by itself. Whatever it leaves is read in the plain way. */
static bool copy_from(memory_file *file, const file_reader *source, error_info *error) {
  size_t size = (size_t)source->size;
  if (!memory_file_create(file)) return refuse(error);
  ssize_t sent = sendfile(file->descriptor, source->descriptor, NULL, size);
  size_t done = sent > 0 ? (size_t)sent : 0;
  if (!map(file, size)) return refuse(error);
  if (done < size && (ftruncate(file->descriptor, source->size) || !memory_file_unlock(file)))
    return refuse(error);
  return file_reader_read(source, (int64_t)done, file->bytes + done, size - done, error);
}

bool memory_file_copy(memory_file *file, const char *path, error_info *error) {
  file_reader source;
  bool ok = file_reader_open(&source, path, error) && copy_from(file, &source, error);
  file_reader_close(&source);
  return ok;
}

bool memory_file_fill(memory_file *file, const void *bytes, size_t size, error_info *error) {
  return (memory_file_create(file) && memory_file_write(file, 0, bytes, size) && map(file, size)) ||
         refuse(error);
}

static void close_descriptor(memory_file *file) {
  if (file->is_open) close(file->descriptor);
  file->is_open = false;
}

void memory_file_seal(memory_file *file) {
  close_descriptor(file);
  if (file->is_unlocked) file->is_unlocked = mprotect(file->bytes, file->size, PROT_READ) != 0;
}

void memory_file_free(memory_file *file) {
  close_descriptor(file);
  if (file->size) munmap(file->bytes, file->size);
  *file = (memory_file){0};
}
