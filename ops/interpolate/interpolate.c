/* Three-point interpolation on the CPU. A thread owns whole outputs, so sums keep one order. Channels go
 * GROUP at a time through a transposed copy, in which the channels of a point are one vector. The caller has
 * checked the indices. */
#include "../common/cloud/nearest.h"
#include "../common/transpose.h"

kiln_status three_nearest(const kiln_scalar *queries KILN_LEN(batch * n * 3),
                          const kiln_scalar *known KILN_LEN(batch * m * 3),
                          int64_t *indices KILN_LEN(batch * n * 3),
                          kiln_scalar *distances KILN_LEN(batch * n * 3), int64_t batch, int64_t n,
                          int64_t m) {
  nearest_job job = {known, queries, indices, distances, m, n, 3, 3, 0, search_tree, NULL, NULL};
  return find_nearest(&job, batch);
}

enum { GROUP = 8, TILE = 64 };

/* One cloud's share of GROUP channels, or fewer at the end, and a thread's memory for them. */
typedef struct channel_group {
  int64_t row, width;
  const int64_t *indices;
  const kiln_scalar *weights;
  kiln_scalar *table, *tile; /* [m][GROUP] and [TILE][GROUP] */
} channel_group;

typedef struct blend_job {
  const kiln_scalar *features, *weights, *grad;
  const int64_t *indices;
  kiln_scalar *out;
  int64_t channels, m, n;
  void (*run_group)(const struct blend_job *job, channel_group group);
} blend_job;

static int64_t groups_in(int64_t channels) {
  return (channels + GROUP - 1) / GROUP;
}

static void blend_group(const blend_job *job, channel_group group) {
  kiln_scalar *table = group.table, *tile = group.tile;
  transpose(job->features + group.row * job->m, job->m, table, GROUP, group.width, job->m);
  for (int64_t start = 0; start < job->n; start += TILE) {
    int64_t count = job->n - start < TILE ? job->n - start : TILE;
    const int64_t *at = group.indices + start * 3;
    const kiln_scalar *weight = group.weights + start * 3;
    for (int64_t i = 0; i < count; i++, at += 3, weight += 3)
      for (int c = 0; c < GROUP; c += LANE_COUNT)
        lanes_store(tile + i * GROUP + c, lanes_all(weight[0]) * lanes_load(table + at[0] * GROUP + c) +
                                              lanes_all(weight[1]) * lanes_load(table + at[1] * GROUP + c) +
                                              lanes_all(weight[2]) * lanes_load(table + at[2] * GROUP + c));
    transpose(tile, GROUP, job->out + group.row * job->n + start, job->n, count, group.width);
  }
}

static void spread_group(const blend_job *job, channel_group group) {
  kiln_scalar *table = group.table, *tile = group.tile;
  memset(table, 0, (size_t)job->m * GROUP * sizeof *table);
  for (int64_t start = 0; start < job->n; start += TILE) {
    int64_t count = job->n - start < TILE ? job->n - start : TILE;
    const int64_t *at = group.indices + start * 3;
    const kiln_scalar *weight = group.weights + start * 3;
    transpose(job->grad + group.row * job->n + start, job->n, tile, GROUP, group.width, count);
    for (int64_t i = 0; i < count; i++)
      for (int tap = 0; tap < 3; tap++, at++, weight++)
        for (int c = 0; c < GROUP; c += LANE_COUNT) {
          kiln_scalar *cell = table + *at * GROUP + c;
          lanes_store(cell, lanes_load(cell) + lanes_all(*weight) * lanes_load(tile + i * GROUP + c));
        }
  }
  transpose(table, GROUP, job->out + group.row * job->m, job->m, job->m, group.width);
}

static void run_groups(int64_t begin, int64_t end, void *user) {
  const blend_job *job = user;
  kiln_scalar *table = calloc((size_t)(job->m + TILE) * GROUP, sizeof *table);
  if (!table) kiln_fail("not enough memory for %lld points", (long long)job->m);
  for (int64_t number = begin; table && number < end; number++) {
    int64_t b = number / groups_in(job->channels), channel = number % groups_in(job->channels) * GROUP;
    channel_group group = {.row = b * job->channels + channel,
                           .width = LESSER(job->channels - channel, GROUP),
                           .indices = job->indices + b * job->n * 3,
                           .weights = job->weights + b * job->n * 3,
                           .table = table,
                           .tile = table + job->m * GROUP};
    job->run_group(job, group);
  }
  free(table);
}

static kiln_status for_each_group(blend_job *job, int64_t batch) {
  return kiln_parallel_for(batch * groups_in(job->channels), 1 + 8192 / (job->n + job->m + 1), run_groups,
                           job);
}

/* The range counts queries over the whole batch. */
static void weigh_queries(int64_t begin, int64_t end, void *user) {
  const blend_job *job = user;
  memset(job->out + begin * 3, 0, (size_t)(end - begin) * 3 * sizeof *job->out);
  for (int64_t stop; begin < end; begin = stop) {
    int64_t b = begin / job->n;
    stop = (b + 1) * job->n < end ? (b + 1) * job->n : end;
    for (int64_t row = b * job->channels; row < (b + 1) * job->channels; row++) {
      const kiln_scalar *features = job->features + row * job->m, *grad = job->grad + (row - b) * job->n;
      for (int64_t i = begin; i < stop; i++)
        for (int tap = 0; tap < 3; tap++)
          job->out[i * 3 + tap] += grad[i] * features[job->indices[i * 3 + tap]];
    }
  }
}

kiln_status interpolate(const kiln_scalar *features KILN_LEN(batch * channels * m),
                        const int64_t *indices KILN_LEN(batch * n * 3),
                        const kiln_scalar *weights KILN_LEN(batch * n * 3),
                        kiln_scalar *out KILN_LEN(batch * channels * n), int64_t batch, int64_t channels,
                        int64_t m, int64_t n) {
  blend_job job = {features, weights, NULL, indices, out, channels, m, n, blend_group};
  return for_each_group(&job, batch);
}

kiln_status interpolate_grad(const kiln_scalar *grad KILN_LEN(batch * channels * n),
                             const int64_t *indices KILN_LEN(batch * n * 3),
                             const kiln_scalar *weights KILN_LEN(batch * n * 3),
                             kiln_scalar *grad_features KILN_LEN(batch * channels * m), int64_t batch,
                             int64_t channels, int64_t m, int64_t n) {
  blend_job job = {NULL, weights, grad, indices, grad_features, channels, m, n, spread_group};
  return for_each_group(&job, batch);
}

kiln_status interpolate_weight_grad(const kiln_scalar *grad KILN_LEN(batch * channels * n),
                                    const int64_t *indices KILN_LEN(batch * n * 3),
                                    const kiln_scalar *features KILN_LEN(batch * channels * m),
                                    kiln_scalar *grad_weights KILN_LEN(batch * n * 3), int64_t batch,
                                    int64_t channels, int64_t m, int64_t n) {
  blend_job job = {features, NULL, grad, indices, grad_weights, channels, m, n, NULL};
  return kiln_parallel_for(batch * n, 512, weigh_queries, &job);
}
