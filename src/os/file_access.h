/* Files too large to hold whole: reading a part, and mending one under construction. */
#ifndef KILN_OS_FILE_ACCESS_H
#define KILN_OS_FILE_ACCESS_H

#include "os/file.h"

typedef struct file_reader {
  bool is_open;
  int descriptor;
  int64_t size;
} file_reader;

/* Opens a regular file. The reader's messages leave the path for the caller to add. */
bool file_reader_open(file_reader *reader, const char *path, error_info *error);
/* Reads exactly `size` bytes. */
bool file_reader_read(const file_reader *reader, int64_t offset, void *data, size_t size, error_info *error);
/* Safe to repeat, and on a zeroed reader. */
void file_reader_close(file_reader *reader);

/* Replaces bytes that were appended earlier. */
bool file_overwrite(file_writer *writer, int64_t offset, const void *data, size_t size, error_info *error);

#endif
