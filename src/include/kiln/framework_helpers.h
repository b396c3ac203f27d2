/* The helpers that kernels written for PyTorch and Paddle take from those frameworks' headers: macros,
 * atomics for every dtype, and shuffles. It needs no other header, and a host compiler can read it: that sees
 * all but the device functions. The 16-bit floats are any types of that size with arithmetic.
 *
 * Many extensions define some of these themselves. So the global functions come in by a using-directive, and
 * end in an empty parameter pack, which makes any function of the user's a better match. */
#ifndef KILN_FRAMEWORK_HELPERS_H
#define KILN_FRAMEWORK_HELPERS_H

#if defined(__CUDACC__) || defined(__CUDACC_RTC__)
#define C10_HOST __host__
#define C10_DEVICE __device__
#define C10_HOST_DEVICE __host__ __device__
#else
#define C10_HOST
#define C10_DEVICE
#define C10_HOST_DEVICE
#endif

#define C10_ALWAYS_INLINE inline
#define C10_RESTRICT __restrict
#define C10_UNUSED __attribute__((unused))
#define C10_LIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 1))
#define C10_UNLIKELY(condition) (__builtin_expect(static_cast<bool>(condition), 0))
#define C10_WARP_SIZE 32
#define CUDA_KERNEL_ASSERT(condition) assert(condition)
#define CUDA_KERNEL_ASSERT_MSG(condition, message) assert((condition) && (message))

/* Launch bounds are cut down to what the architecture can hold. */
#if !defined(__CUDA_ARCH__)
#define KILN_INTERNAL_THREADS_PER_SM 2048
#elif __CUDA_ARCH__ == 750
#define KILN_INTERNAL_THREADS_PER_SM 1024
#elif (__CUDA_ARCH__ >= 860 && __CUDA_ARCH__ < 900) || __CUDA_ARCH__ >= 1100
#define KILN_INTERNAL_THREADS_PER_SM 1536
#else
#define KILN_INTERNAL_THREADS_PER_SM 2048
#endif
#define C10_MAX_THREADS_PER_BLOCK(threads) ((threads) <= 1024 ? (threads) : 256)
#define C10_MIN_BLOCKS_PER_SM(threads, blocks)                                                               \
  ((threads) * (blocks) <= KILN_INTERNAL_THREADS_PER_SM                                                      \
       ? (blocks)                                                                                            \
       : (KILN_INTERNAL_THREADS_PER_SM - 1) / (threads) + 1)
#define C10_LAUNCH_BOUNDS_0 __launch_bounds__(256, 4)
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(C10_MAX_THREADS_PER_BLOCK(threads))
#define C10_LAUNCH_BOUNDS_2(threads, blocks)                                                                 \
  __launch_bounds__(C10_MAX_THREADS_PER_BLOCK(threads), C10_MIN_BLOCKS_PER_SM(threads, blocks))

/* A loop over the grid. It counts in 64 bits, since the step past the end may not fit the index's type. */
#ifndef CUDA_KERNEL_LOOP_TYPE
#define CUDA_KERNEL_LOOP_TYPE(i, count, type)                                                                \
  long long kiln_next_##i = (long long)blockIdx.x * blockDim.x + threadIdx.x;                                \
  for (type i = kiln_next_##i; kiln_next_##i < (count);                                                      \
       i = kiln_next_##i += (long long)blockDim.x * gridDim.x)
#endif
#ifndef CUDA_KERNEL_LOOP
#define CUDA_KERNEL_LOOP(i, count) CUDA_KERNEL_LOOP_TYPE(i, count, int)
#endif

namespace kiln_helpers {
template <class T, class... None> C10_HOST_DEVICE constexpr T THCCeilDiv(T a, T b, None...) {
  return (a + b - 1) / b;
}
template <class T, class... None> C10_HOST_DEVICE constexpr T THCRoundUp(T a, T b, None...) {
  return (a + b - 1) / b * b;
}
} // namespace kiln_helpers
using namespace kiln_helpers;

namespace at {
template <class T, class... None> C10_HOST_DEVICE constexpr T ceil_div(T a, T b, None...) {
  return (a + b - 1) / b;
}
template <class T, class... None> C10_HOST_DEVICE constexpr T round_up(T a, T b, None...) {
  return (a + b - 1) / b * b;
}
namespace cuda {
template <class T> C10_HOST_DEVICE constexpr T ATenCeilDiv(T a, T b) {
  return (a + b - 1) / b;
}
namespace detail {
constexpr int CUDA_NUM_THREADS = 1024;
C10_HOST_DEVICE constexpr int GET_BLOCKS(long long count, long long threads = CUDA_NUM_THREADS) {
  return static_cast<int>((count + threads - 1) / threads);
}
} // namespace detail
} // namespace cuda
} // namespace at

namespace phi {
constexpr int PADDLE_CUDA_NUM_THREADS = 512;
}
namespace paddle {
namespace platform {
using phi::PADDLE_CUDA_NUM_THREADS;
}
} // namespace paddle

/* No macro defines a function below: before 12.9, NVRTC cannot compile such a one with -G. */
#ifdef __CUDACC_RTC__

namespace kiln_internal {
template <class T> struct same { using type = T; };
template <class T> using given = typename same<T>::type; /* takes no part in deduction */

template <int size> struct bits_of;
template <> struct bits_of<1> { using type = unsigned char; };
template <> struct bits_of<2> { using type = unsigned short; };
template <> struct bits_of<4> { using type = unsigned; };
template <> struct bits_of<8> { using type = unsigned long long; };
template <class T> using bits = typename bits_of<sizeof(T)>::type;

template <class To, class From> __device__ To same_bits(const From &from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class Bits> __device__ Bits compare_and_swap(Bits *address, Bits expected, Bits wanted) {
  return atomicCAS(address, expected, wanted);
}
/* No instruction does this for a byte, so it goes through the word around it. */
__device__ inline unsigned char compare_and_swap(unsigned char *address, unsigned char expected,
                                                 unsigned char wanted) {
  unsigned offset = (size_t)address & 3, shift = offset * 8, others = 0;
  for (;;) {
    unsigned found =
        atomicCAS((unsigned *)(address - offset), others | expected << shift, others | wanted << shift);
    unsigned char byte = found >> shift;
    if (byte != expected || (found & ~(255u << shift)) == others) return byte;
    others = found & ~(255u << shift);
  }
}

/* Stores change(old value) atomically, and returns the old value. It starts from a guess, as a plain read
 * would race. */
template <class T, class Change> __device__ T update(T *address, Change change) {
  for (bits<T> expected = 0;;) {
    T old = same_bits<T>(expected), changed = change(old);
    bits<T> found = compare_and_swap((bits<T> *)address, expected, same_bits<bits<T>>(changed));
    if (found == expected) return old;
    expected = found;
  }
}

template <class T> __device__ T add(T *address, T value, long) {
  return update(address, [=](T old) { return static_cast<T>(old + value); });
}
/* The overloads that take an int are the better match. */
template <class T, class Real = typename T::value_type> __device__ T add(T *address, T value, int) {
  return T(::atomicAdd((Real *)address, value.real()), ::atomicAdd((Real *)address + 1, value.imag()));
}
__device__ inline int add(int *address, int value, int) {
  return ::atomicAdd(address, value);
}
__device__ inline unsigned add(unsigned *address, unsigned value, int) {
  return ::atomicAdd(address, value);
}
__device__ inline long add(long *address, long value, int) {
  return ::atomicAdd((bits<long> *)address, (bits<long>)value);
}
__device__ inline long long add(long long *address, long long value, int) {
  return ::atomicAdd((bits<long long> *)address, (bits<long long>)value);
}
__device__ inline unsigned long long add(unsigned long long *address, unsigned long long value, int) {
  return ::atomicAdd(address, value);
}
__device__ inline float add(float *address, float value, int) {
  return ::atomicAdd(address, value);
}
#if __CUDA_ARCH__ >= 600
__device__ inline double add(double *address, double value, int) {
  return ::atomicAdd(address, value);
}
#endif

/* Shuffles a value of any type, a word at a time. */
template <class T, class Shuffle> __device__ T by_words(T value, Shuffle shuffle) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
  for (unsigned &word : words) word = shuffle(word);
  memcpy(&value, words, sizeof value);
  return value;
}
} // namespace kiln_internal

namespace kiln_helpers {
template <class T, class... None> __device__ T atomicAdd(T *address, kiln_internal::given<T> value, None...) {
  return kiln_internal::add(address, value, 0);
}
template <class T, class... None>
__device__ T gpuAtomicAdd(T *address, kiln_internal::given<T> value, None...) {
  return kiln_internal::add(address, value, 0);
}
template <class T, class... None>
__device__ T gpuAtomicAddNoReturn(T *address, kiln_internal::given<T> value, None...) {
  return kiln_internal::add(address, value, 0);
}
template <class T, class... None>
__device__ T gpuAtomicMul(T *address, kiln_internal::given<T> value, None...) {
  return kiln_internal::update(address, [=](T old) { return static_cast<T>(old * value); });
}
/* A NaN on either side wins, as in torch.maximum. */
template <class T, class... None>
__device__ T gpuAtomicMax(T *address, kiln_internal::given<T> value, None...) {
  return kiln_internal::update(
      address, [=](T old) { return static_cast<T>(value != value || old < value ? value : old); });
}
template <class T, class... None>
__device__ T gpuAtomicMin(T *address, kiln_internal::given<T> value, None...) {
  return kiln_internal::update(
      address, [=](T old) { return static_cast<T>(value != value || value < old ? value : old); });
}

template <class T, class... None>
__device__ T WARP_SHFL(T value, int lane, int width = 32, unsigned mask = ~0u, None...) {
  return kiln_internal::by_words(value, [=](unsigned word) { return __shfl_sync(mask, word, lane, width); });
}
template <class T, class... None>
__device__ T WARP_SHFL_UP(T value, int lane, int width = 32, unsigned mask = ~0u, None...) {
  return kiln_internal::by_words(value,
                                 [=](unsigned word) { return __shfl_up_sync(mask, word, lane, width); });
}
template <class T, class... None>
__device__ T WARP_SHFL_DOWN(T value, int lane, int width = 32, unsigned mask = ~0u, None...) {
  return kiln_internal::by_words(value,
                                 [=](unsigned word) { return __shfl_down_sync(mask, word, lane, width); });
}
template <class T, class... None>
__device__ T WARP_SHFL_XOR(T value, int lane, int width = 32, unsigned mask = ~0u, None...) {
  return kiln_internal::by_words(value,
                                 [=](unsigned word) { return __shfl_xor_sync(mask, word, lane, width); });
}
template <class... None> __device__ unsigned WARP_BALLOT(int predicate, unsigned mask = ~0u, None...) {
  return __ballot_sync(mask, predicate);
}
template <class... None> __device__ void WARP_SYNC(unsigned mask = ~0u, None...) {
  __syncwarp(mask);
}
template <class... None> __device__ unsigned ACTIVE_MASK(None...) {
  return __activemask();
}
template <class T, class... None> __device__ T doLdg(const T *address, None...) {
  return *address;
}
} // namespace kiln_helpers

namespace at {
namespace native {
template <class T, class Index>
__device__ void fastAtomicAdd(T *tensor, Index index, Index /* count */, kiln_internal::given<T> value,
                              bool) {
  kiln_internal::add(tensor + index, value, 0);
}
} // namespace native
} // namespace at

namespace phi {
template <class T, class... None>
__device__ T CudaAtomicAdd(T *address, kiln_internal::given<T> value, None...) {
  return kiln_internal::add(address, value, 0);
}
template <class T, class... None>
__device__ T CudaAtomicMul(T *address, kiln_internal::given<T> value, None...) {
  return kiln_internal::update(address, [=](T old) { return static_cast<T>(old * value); });
}
template <class T, class... None>
__device__ T CudaAtomicMax(T *address, kiln_internal::given<T> value, None...) {
  return kiln_internal::update(address, [=](T old) { return static_cast<T>(old < value ? value : old); });
}
template <class T, class... None>
__device__ T CudaAtomicMin(T *address, kiln_internal::given<T> value, None...) {
  return kiln_internal::update(address, [=](T old) { return static_cast<T>(value < old ? value : old); });
}

namespace backends {
namespace gpu {
template <class T> __device__ T CudaShuffleSync(unsigned mask, T value, int lane, int width = 32) {
  return kiln_helpers::WARP_SHFL(value, lane, width, mask);
}
template <class T> __device__ T CudaShuffleDownSync(unsigned mask, T value, int delta, int width = 32) {
  return kiln_helpers::WARP_SHFL_DOWN(value, delta, width, mask);
}
/* Paddle calls the last parameter a width, but it is the mask of lanes to flip. */
template <class T> __device__ T CudaShuffleXorSync(unsigned mask, T value, int lanes = 32) {
  return kiln_helpers::WARP_SHFL_XOR(value, lanes, 32, mask);
}
} // namespace gpu
} // namespace backends
} // namespace phi

namespace paddle {
namespace platform {
using namespace phi::backends::gpu;
using phi::CudaAtomicAdd;
using phi::CudaAtomicMax;
using phi::CudaAtomicMin;
} // namespace platform
} // namespace paddle

#endif /* __CUDACC_RTC__ */
#endif
