#include "os/file_access.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_reader_open(file_reader *reader, const char *path, error_info *error) {
  reader->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not make it wait */
  reader->is_open = reader->descriptor >= 0;
  struct stat status;
  if (!reader->is_open || fstat(reader->descriptor, &status))
    error_set_errno(error, "cannot open it");
  else if (!S_ISREG(status.st_mode))
    error_set(error, S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file");
  else {
    reader->size = status.st_size;
    return true;
  }
  file_reader_close(reader);
  return false;
}

bool file_reader_read(const file_reader *reader, int64_t offset, void *data, size_t size, error_info *error) {
  for (size_t done = 0; done < size;) {
    ssize_t count = pread(reader->descriptor, (char *)data + done, size - done, offset + (int64_t)done);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return error_set_errno(error, "cannot read it");
    if (count == 0) return error_set(error, "it was truncated while being read");
    done += (size_t)count;
  }
  return true;
}

void file_reader_close(file_reader *reader) {
  if (reader->is_open) close(reader->descriptor);
  reader->is_open = false;
}

bool file_overwrite(file_writer *writer, int64_t offset, const void *data, size_t size, error_info *error) {
  bool ok = lseek(writer->descriptor, offset, SEEK_SET) >= 0 &&
            file_write_all(writer->descriptor, data, size) && lseek(writer->descriptor, 0, SEEK_END) >= 0;
  return ok || error_set_errno(error, "cannot write %s", writer->path);
}
