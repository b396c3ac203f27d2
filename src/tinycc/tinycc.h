/* TinyCC in memory. It keeps its state in globals, so one job runs at a time in the process. */
#ifndef KILN_TINYCC_TINYCC_H
#define KILN_TINYCC_TINYCC_H

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

typedef struct tinycc_job {
  const char *options;       /* as on TinyCC's command line; never text from a user */
  char *const *include_dirs; /* this and the next two are null-ended, or null */
  char *const *system_dirs;
  char *const *units;  /* source texts */
  bool reads_all;      /* `read` is offered the headers in system_dirs too */
  bool is_replaceable; /* the second tier may take over the linked program */
  /* Each of its functions starts by calling `poll` if the byte is set. Both may be null. */
  const void *poll_is_due;
  void (*poll)(void);
  /* For a program that is to use another's variables: the addresses between which it must lie. Else zeros. */
  uintptr_t lowest, highest;

  void *user;
  /* The bytes of a file, valid until the job ends; null sends TinyCC to the disk, as system headers always
   * do. */
  const char *(*read)(void *user, const char *path, size_t *size);
  /* The absolute and normal form of a header's path that is not so, valid until the job ends; or null. */
  const char *(*complete)(void *user, const char *path);
  /* The address of a symbol that the units do not define, or null. */
  void *(*resolve)(void *user, const char *name);
  /* With these, preprocessing reuses system headers, as headers/reuse.h describes, and gives an excerpt. The
   * first gives what the second was given under a key, valid until the job ends; or null. */
  const void *(*recall)(void *user, uint64_t key);
  void (*keep)(void *user, uint64_t key, const void *record, size_t size);

  buffer messages; /* errors and warnings, a line each; the caller frees it */
  bool past_limit; /* the source was refused for its size or depth */
} tinycc_job;

/* What tcc_list_objects says of a function, a variable or a range of data. Its name and a NUL follow it. */
typedef struct tinycc_object {
  uint32_t kind, unit;
  uint64_t address, size;
} tinycc_object;

/* Linked code in executable memory. */
typedef struct tinycc_code {
  void *memory;
  size_t size;
  size_t room_size;  /* if it is replaceable: addresses after it, for a successor that lands too far away */
  buffer objects;    /* of tinycc_object */
  buffer references; /* of TCCReference, if the job said where it must lie */
  const void *data;  /* the variables that have initialisers */
  size_t data_size;
  void *function_table; /* for a system that must be told how to unwind the code */
} tinycc_code;

/* Whether a path is in one of the job's system_dirs on the disk. */
bool tinycc_is_system_header(const tinycc_job *job, const char *path);

/* Each returns false when the job's messages hold an error. */
bool tinycc_preprocess(tinycc_job *job, buffer *output);
bool tinycc_make_object(tinycc_job *job, const char *path);
/* Also looks up the null-ended `names`; one that is not defined gives null. */
bool tinycc_link(tinycc_job *job, tinycc_code *code, char *const *names, void **addresses);

void tinycc_release_room(tinycc_code *code);
void tinycc_release(tinycc_code *code);

#endif
