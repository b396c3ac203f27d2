// What the lanes of a warp do together. Every lane must reach each call.
#ifndef OPS_COMMON_WARP_CUH
#define OPS_COMMON_WARP_CUH

#include <kiln/op.h>

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

__device__ __forceinline__ int64_t global_thread() {
  return int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
}

// How many of a mask's lanes come before this one.
__device__ __forceinline__ int lanes_before(unsigned mask) {
  return __popc(mask & ((1u << threadIdx.x % WARP) - 1));
}

// Gives each lane row `row` of a matrix, or zeros past its `count` rows. Lanes must ask for consecutive rows.
// They read neighbouring elements, which coalesces, and then trade them. With an odd number of columns, a
// lane holds exactly one element of each column, so each column takes one shuffle.
template <int COLUMNS, typename T>
__device__ __forceinline__ void warp_read_rows(const T *rows, int64_t count, int64_t row, T (&own)[COLUMNS]) {
  static_assert(COLUMNS % 2 == 1, "the number of columns must be odd");
  const unsigned lane = threadIdx.x % WARP;
  const int64_t first = (row - lane) * COLUMNS + lane;
  T held[COLUMNS];
#pragma unroll
  for (int k = 0; k < COLUMNS; k++) held[k] = first + k * WARP < count * COLUMNS ? rows[first + k * WARP] : 0;
#pragma unroll
  for (int column = 0; column < COLUMNS; column++) {
    T sent = held[0];
#pragma unroll
    for (int k = 1; k < COLUMNS; k++) sent = (k * WARP + lane) % COLUMNS == column ? held[k] : sent;
    own[column] = __shfl_sync(WHOLE_WARP, sent, lane * COLUMNS + column);
  }
}

// The reverse of warp_read_rows.
template <int COLUMNS, typename T>
__device__ __forceinline__ void warp_write_rows(T *rows, int64_t count, int64_t row,
                                                const T (&own)[COLUMNS]) {
  const unsigned lane = threadIdx.x % WARP;
  const int64_t first = (row - lane) * COLUMNS + lane;
#pragma unroll
  for (int k = 0; k < COLUMNS; k++) {
    T value = 0;
#pragma unroll
    for (int column = 0; column < COLUMNS; column++) {
      T offered = __shfl_sync(WHOLE_WARP, own[column], (k * WARP + lane) / COLUMNS);
      if ((k * WARP + lane) % COLUMNS == column) value = offered;
    }
    if (first + k * WARP < count * COLUMNS) rows[first + k * WARP] = value;
  }
}

__device__ inline int64_t whole_warps(int64_t count) {
  return (count + WARP - 1) / WARP * WARP;
}

// Lists of structs are kept in groups of WARP, a 4-byte word at a time, so that a warp's accesses coalesce
// and meet no bank conflict. A list has room for whole groups.
template <typename Item> __device__ __forceinline__ Item grouped_read(const unsigned *list, int64_t index) {
  constexpr int WORDS = sizeof(Item) / sizeof(unsigned);
  union {
    Item item;
    unsigned words[WORDS];
  } both;
  list += (index & -WARP) * WORDS + (index & (WARP - 1));
#pragma unroll
  for (int word = 0; word < WORDS; word++) both.words[word] = list[word * WARP];
  return both.item;
}

template <typename Item>
__device__ __forceinline__ void grouped_write(unsigned *list, int64_t index, Item item) {
  constexpr int WORDS = sizeof(Item) / sizeof(unsigned);
  union {
    Item item;
    unsigned words[WORDS];
  } both = {item};
  list += (index & -WARP) * WORDS + (index & (WARP - 1));
#pragma unroll
  for (int word = 0; word < WORDS; word++) list[word * WARP] = both.words[word];
}

#endif
