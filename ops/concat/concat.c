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
kiln_status concat_place(const kiln_scalar *part KILN_LEN(rows * width),
                         kiln_scalar *whole KILN_LEN((rows - 1) * stride + offset + width), int64_t rows,
                         int64_t width, int64_t stride, int64_t offset) {
  band_job job = {part, whole + offset, width, stride};
  int64_t grain = GRAIN_BYTES / sizeof(kiln_scalar);
  if (width <= NARROW) return kiln_parallel_for(rows, grain / NARROW, place_narrow_rows, &job);
  return kiln_parallel_for(rows * width, grain, place_elements, &job);
}

typedef struct weave_job {
  const kiln_tensor **parts;
  const int64_t *widths;
  kiln_scalar *whole;
  int64_t count, stride;
} weave_job;

static void weave_rows(int64_t begin, int64_t end, void *user) {
  enum { BLOCK_BYTES = 16 * 1024 }; /* of the output, which stay in the cache from one part to the next */
  weave_job job = *(const weave_job *)user;
  int64_t block = BLOCK_BYTES / sizeof(kiln_scalar) / job.stride + 1;
  for (int64_t first = begin; first < end; first += block) {
    int64_t last = first + block < end ? first + block : end;
    band_job band = {NULL, job.whole, 0, job.stride};
    for (int64_t i = 0; i < job.count; i++, band.band += band.width) {
      band.part = job.parts[i]->data;
      band.width = job.widths[i];
      if (band.width <= NARROW)
        place_narrow_rows(first, last, &band);
      else
        place_elements(first * band.width, last * band.width, &band);
    }
  }
}

/* Fills `whole` in one pass, from contiguous parts of its dtype whose widths add up to `stride`. Threads
 * share the rows, so there should be many. */
kiln_status concat_weave(kiln_scalar *whole KILN_LEN(rows * stride),
                         const kiln_tensor **parts KILN_LEN(count), const int64_t *widths KILN_LEN(count),
                         int64_t count, int64_t rows, int64_t stride) {
  weave_job job = {parts, widths, whole, count, stride};
  if (stride < 1) return KILN_OK;
  return kiln_parallel_for(rows, GRAIN_BYTES / sizeof(kiln_scalar) / stride + 1, weave_rows, &job);
}
