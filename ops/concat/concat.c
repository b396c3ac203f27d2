/* concat on the CPU. Seen from the joined axis, each input is a matrix that fills a band of the output's
 * columns. */
#include <string.h>

#include <kiln/op.h>

enum {
  GRAIN_BYTES = 256 * 1024, /* less than this is not worth another thread */
  NARROW = 8                /* rows up to this wide cost less than a call of memcpy */
};

typedef struct band_job {
  const kiln_scalar *part;
  kiln_scalar *band;
  int64_t width, stride;
} band_job;

static void place_narrow_rows(int64_t begin, int64_t end, void *user) {
  enum { BLOCK = 256 }; /* rows that stay in the cache from one column to the next */
  band_job job = *(const band_job *)user;
  for (int64_t first = begin; first < end; first += BLOCK) {
    int64_t last = first + BLOCK < end ? first + BLOCK : end;
    for (int64_t column = 0; column < job.width; column++)
      for (int64_t row = first; row < last; row++)
        job.band[row * job.stride + column] = job.part[row * job.width + column];
  }
}

/* On runs as long as a thread's range, a vectorised loop is faster than memcpy. TinyCC does not vectorise. */
static void copy_bytes(char *to, const char *from, size_t count) {
#ifdef __TINYC__
  memcpy(to, from, count);
#else
  for (size_t i = 0; i < count; i++) to[i] = from[i];
#endif
}

/* The range counts elements, not rows, so that threads can share one long row. */
static void place_elements(int64_t begin, int64_t end, void *user) {
  band_job job = *(const band_job *)user;
  for (int64_t row = begin / job.width, column = begin % job.width; begin < end; row++, column = 0) {
    int64_t count = job.width - column < end - begin ? job.width - column : end - begin;
    copy_bytes((char *)(job.band + row * job.stride + column), (const char *)(job.part + begin),
               (size_t)count * sizeof(kiln_scalar));
    begin += count;
  }
}

/* Copies `part` into the columns from `offset` of `whole`, whose rows are `stride` long. */
kiln_status concat_place(const kiln_scalar *part KILN_LEN(rows * width), kiln_scalar *whole KILN_LEN((rows - 1) * stride + offset + width), int64_t rows,
                                               int64_t width, int64_t stride, int64_t offset) {
  band_job job = {part, whole + offset, width, stride};
  int64_t grain = GRAIN_BYTES / sizeof(kiln_scalar);
  if (width <= NARROW) return kiln_parallel_for(rows, grain / NARROW, place_narrow_rows, &job);
  return kiln_parallel_for(rows * width, grain, place_elements, &job);
}
