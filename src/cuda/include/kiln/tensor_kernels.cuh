/* The elementwise kernels behind tensors on CUDA, with reductions and gathers. They are compiled after
 * src/tensor/operations.h, complex_functions.h and tensor_layout.cuh, for one ELEMENT type. So that a first
 * use waits for little, STRIDED, PACKED and MOVEMENT each choose some of the kernels, and FUNCTIONS the
 * operations. The operation and the operands' dtypes are arguments: every thread takes the same branch, and
 * memory is what limits the speed. The conversions follow src/tensor/convert.c. */

constexpr tensor_operation COPY = TENSOR_OPERATION_COUNT;

/* As dtype_id numbers them. */
enum { B8, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128, NUMBER };

template <typename T> struct traits {
  typedef T value;
  static constexpr bool is_integer = T(0.5) == T(0), is_complex = false;
};
template <> struct traits<kiln_float16> : traits<float> {};
template <> struct traits<kiln_bfloat16> : traits<float> {};
template <> struct traits<kiln_complex64> {
  typedef kiln_complex64 value;
  static constexpr bool is_integer = false, is_complex = true;
};
template <> struct traits<kiln_complex128> {
  typedef kiln_complex128 value;
  static constexpr bool is_integer = false, is_complex = true;
};

template <typename T> using value_of = typename traits<T>::value;

/* After this, rounding to a 16-bit float gives what rounding the double directly would. */
__device__ inline float round_to_odd(double value) {
  float rounded = (float)value;
  if (rounded == value || value != value) return rounded;
  return __uint_as_float((__float_as_uint(rounded) - (fabs((double)rounded) > fabs(value))) | 1);
}

template <typename T> __device__ T clamp_to(double x) {
  constexpr bool is_signed = T(-1) < T(0);
  constexpr T high = T(~0ULL >> (64 - 8 * sizeof(T) + is_signed)), low = is_signed ? T(-high - 1) : T(0);
  return x != x ? T(0) : x <= (double)low ? low : x >= (double)high ? high : (T)x;
}

/* `Wide` is int64_t, uint64_t, float or double. */
template <typename T, typename Wide> __device__ value_of<T> convert(Wide re, Wide im = 0) {
  if constexpr (traits<T>::is_complex) {
    return {(decltype(T::re))re, (decltype(T::re))im};
  } else if constexpr (same_type<T, bool>::holds) {
    return re != 0 || im != 0;
  } else if constexpr (traits<T>::is_integer && !traits<Wide>::is_integer) {
    return clamp_to<T>(re);
  } else if constexpr (same_type<T, value_of<T>>::holds || same_type<Wide, float>::holds) {
    return (value_of<T>)re;
  } else if constexpr (traits<Wide>::is_integer) { /* the bits that a double would round away become one */
    bool is_exact = fabs((double)re) < 0x1p53 || !(re & 0x7ff);
    return round_to_odd((double)(is_exact ? re : (re & ~Wide(0x7ff)) | 0x800));
  } else {
    return round_to_odd((double)re);
  }
}

template <typename Element> __device__ Element at(const void *data, int64_t offset) {
  return ((const Element *)data)[offset];
}

template <typename T> __device__ value_of<T> load(const void *data, int dtype, int64_t offset) {
  switch (dtype) {
  case B8: return convert<T, int64_t>(at<uint8_t>(data, offset) != 0);
  case I8: return convert<T, int64_t>(at<int8_t>(data, offset));
  case I16: return convert<T, int64_t>(at<int16_t>(data, offset));
  case I32: return convert<T, int64_t>(at<int32_t>(data, offset));
  case I64: return convert<T, int64_t>(at<int64_t>(data, offset));
  case U8: return convert<T, int64_t>(at<uint8_t>(data, offset));
  case U16: return convert<T, int64_t>(at<uint16_t>(data, offset));
  case U32: return convert<T, int64_t>(at<uint32_t>(data, offset));
  case U64: return convert<T, uint64_t>(at<uint64_t>(data, offset));
  case F16: return convert<T, float>(kiln_from_float16(at<kiln_float16>(data, offset)));
  case BF16: return convert<T, float>(kiln_from_bfloat16(at<kiln_bfloat16>(data, offset)));
  case F32: return convert<T, float>(at<float>(data, offset));
  case F64: return convert<T, double>(at<double>(data, offset));
  case C64: return convert<T, float>(at<float>(data, 2 * offset), at<float>(data, 2 * offset + 1));
  default: return convert<T, double>(at<double>(data, 2 * offset), at<double>(data, 2 * offset + 1));
  }
}

/* A number comes as the bytes of a T, in two words. */
template <typename T> __device__ value_of<T> unpack(uint64_t low, uint64_t high) {
  if constexpr (same_type<T, kiln_complex128>::holds)
    return {__longlong_as_double(low), __longlong_as_double(high)};
  else if constexpr (same_type<T, kiln_complex64>::holds)
    return {__uint_as_float(low), __uint_as_float(low >> 32)};
  else if constexpr (same_type<T, double>::holds)
    return __longlong_as_double(low);
  else if constexpr (same_type<T, float>::holds)
    return __uint_as_float(low);
  else if constexpr (same_type<T, kiln_float16>::holds)
    return kiln_from_float16({(uint16_t)low});
  else if constexpr (same_type<T, kiln_bfloat16>::holds)
    return kiln_from_bfloat16({(uint16_t)low});
  else
    return (T)low;
}

/* Between an element and the value that it is computed as. */
template <typename T> __device__ T narrow(value_of<T> value) {
  if constexpr (same_type<T, kiln_float16>::holds)
    return kiln_to_float16(value);
  else if constexpr (same_type<T, kiln_bfloat16>::holds)
    return kiln_to_bfloat16(value);
  else
    return value;
}

template <typename T> __device__ value_of<T> widen(T element) {
  if constexpr (same_type<T, kiln_float16>::holds)
    return kiln_from_float16(element);
  else if constexpr (same_type<T, kiln_bfloat16>::holds)
    return kiln_from_bfloat16(element);
  else
    return element;
}

/* Adjacent elements, aligned so that they move in accesses of up to 16 bytes. */
template <typename T, int N, size_t ALIGNMENT = (N * sizeof(T) < 16 ? N * sizeof(T) : 16)> struct pack {
  alignas(ALIGNMENT) T items[N];
};

template <typename V> __device__ V operate_on_complex(int operation, V a, V b, V c) {
#ifdef FUNCTIONS
  kiln_complex128 wide = complex_function((tensor_operation)operation, {a.re, a.im}, {b.re, b.im});
  return convert<V, double>(wide.re, wide.im);
#else
  bool are_equal = a.re == b.re && a.im == b.im;
  switch (operation) {
  case COPY: return a;
  case TENSOR_ADD: return {a.re + b.re, a.im + b.im};
  case TENSOR_SUBTRACT: return {a.re - b.re, a.im - b.im};
  case TENSOR_MULTIPLY: return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  case TENSOR_NEGATE: return {-a.re, -a.im};
  case TENSOR_CONJUGATE: return {a.re, -a.im};
  case TENSOR_WHERE: return a.re != 0 ? b : c;
  case TENSOR_EQ: return convert<V, float>(are_equal);
  case TENSOR_NE: return convert<V, float>(!are_equal);
  case TENSOR_ABS: return convert<V, double>(hypot((double)a.re, (double)a.im));
  default:
    kiln_complex128 wide = complex_quotient({a.re, a.im}, {b.re, b.im});
    return convert<V, double>(wide.re, wide.im);
  }
#endif
}

#define OPERATION_CASE(id, name, operands, kinds, result, on_floats, on_integers)                            \
  case TENSOR_##id:                                                                                          \
    _Pragma("unroll") for (int i = 0; i < N; i++) {                                                          \
      [[maybe_unused]] V a = first[i], b = second[i], c = third[i];                                          \
      if constexpr (traits<V>::is_integer || same_type<V, bool>::holds)                                      \
        first[i] = V(on_integers);                                                                           \
      else                                                                                                   \
        first[i] = V(on_floats);                                                                             \
    }                                                                                                        \
    break;

/* Leaves the results in `first`. A truth is 1 or 0. */
template <int N, typename V>
__device__ void operate(int operation, V *first, const V *second, const V *third) {
  if constexpr (traits<V>::is_complex) {
#pragma unroll
    for (int i = 0; i < N; i++) first[i] = operate_on_complex(operation, first[i], second[i], third[i]);
  } else {
    switch (operation) {
#ifdef FUNCTIONS
      TENSOR_FUNCTIONS(OPERATION_CASE)
#else
      TENSOR_ARITHMETIC(OPERATION_CASE)
#endif
    }
  }
}

typedef value_of<ELEMENT> computed;

/* The dtypes of the output and the operands. One that is NUMBER has its bytes in `low` and `high`. */
struct sources {
  int dtypes[MAX_TENSORS];
  int64_t low[MAX_TENSORS], high[MAX_TENSORS];
};

template <typename V> __device__ bool is_true(V value) {
  if constexpr (traits<V>::is_complex)
    return value.re != 0;
  else
    return value != V(0);
}

/* Unless it IS_ALIGNED for a pack, there is just one element. */
template <typename To, int N, bool IS_ALIGNED, typename V>
__device__ void store_pack(void *out, int64_t offset, const V *values) {
  pack<To, N> results;
#pragma unroll
  for (int i = 0; i < N; i++) {
    if constexpr (same_type<To, bool>::holds)
      results.items[i] = is_true(values[i]);
    else
      results.items[i] = narrow<To>(values[i]);
  }
  if constexpr (!IS_ALIGNED)
    ((To *)out)[offset] = results.items[0];
  else
    *(pack<To, N> *)((To *)out + offset) = results;
}

/* The output is of T or bool, or else a 16-bit float where T is float. */
template <typename T, int N, bool IS_ALIGNED>
__device__ void store_any_pack(void *out, int dtype, int64_t offset, const value_of<T> *values) {
  if constexpr (same_type<T, float>::holds) {
    if (dtype == F16) return store_pack<kiln_float16, N, IS_ALIGNED>(out, offset, values);
    if (dtype == BF16) return store_pack<kiln_bfloat16, N, IS_ALIGNED>(out, offset, values);
  }
  if (dtype == B8) return store_pack<bool, N, IS_ALIGNED>(out, offset, values);
  store_pack<T, N, IS_ALIGNED>(out, offset, values);
}

#ifdef STRIDED

/* Does the elements from `first` on, one to a thread, for any dtypes and strides. */
__global__ void apply(int operation, int64_t first, int64_t count, layout axes, sources given, void *out,
                      const void *a, const void *b, const void *c) {
  if (first + thread_index() >= count) return;
  offsets at = locate(axes, first + thread_index());
  const void *data[MAX_TENSORS] = {out, a, b, c};
  computed values[MAX_TENSORS];
#pragma unroll
  for (int i = 1; i < MAX_TENSORS; i++) {
    values[i] = given.dtypes[i] == NUMBER ? unpack<ELEMENT>(given.low[i], given.high[i])
                                          : load<ELEMENT>(data[i], given.dtypes[i], at.of[i]);
  }
  operate<1>(operation, &values[1], &values[2], &values[3]);
  store_any_pack<ELEMENT, 1, false>(out, given.dtypes[0], at.of[0], &values[1]);
}

#endif
#ifdef PACKED

enum { PACK = 16 / sizeof(ELEMENT) };

template <typename From, typename T> __device__ value_of<T> packed_value(From element) {
  if constexpr (same_type<From, uint8_t>::holds && !same_type<T, uint8_t>::holds)
    return convert<T, float>(element != 0);
  else
    return widen(element);
}

/* An operand that `repeats` has one element for the whole pack. */
template <typename From, typename T>
__device__ void load_pack(value_of<T> *values, const void *data, int64_t offset, bool repeats) {
  const From *start = (const From *)data + offset;
  if (repeats) {
    value_of<T> only = packed_value<From, T>(*start);
#pragma unroll
    for (int i = 0; i < PACK; i++) values[i] = only;
  } else {
    pack<From, PACK> loaded = *(const pack<From, PACK> *)start;
#pragma unroll
    for (int i = 0; i < PACK; i++) values[i] = packed_value<From, T>(loaded.items[i]);
  }
}

template <typename T>
__device__ void load_any_pack(value_of<T> *values, const void *data, int dtype, int64_t offset,
                              bool repeats) {
  if (dtype == B8) {
    load_pack<uint8_t, T>(values, data, offset, repeats);
  } else if constexpr (!same_type<value_of<T>, float>::holds) {
    load_pack<T, T>(values, data, offset, repeats);
  } else if (dtype == F16) {
    load_pack<kiln_float16, T>(values, data, offset, repeats);
  } else if (dtype == BF16) {
    load_pack<kiln_bfloat16, T>(values, data, offset, repeats);
  } else {
    load_pack<float, T>(values, data, offset, repeats);
  }
}

/* Does 16 bytes of elements to a thread. Each tensor is aligned for that, and its innermost stride is 1 or 0.
 * An operand is of ELEMENT or bool, or both it and ELEMENT are floats of up to 32 bits. */
__global__ void apply_packed(int operation, int64_t count, layout axes, sources given, void *out,
                             const void *a, const void *b, const void *c) {
  if (thread_index() * PACK >= count) return;
  offsets at = locate(axes, thread_index() * PACK);
  const void *data[MAX_TENSORS] = {out, a, b, c};
  computed values[MAX_TENSORS][PACK];
#pragma unroll
  for (int i = 1; i < MAX_TENSORS; i++) {
    if (given.dtypes[i] != NUMBER) {
      load_any_pack<ELEMENT>(values[i], data[i], given.dtypes[i], at.of[i], axes.strides[i][0] == 0);
    } else {
#pragma unroll
      for (int j = 0; j < PACK; j++) values[i][j] = unpack<ELEMENT>(given.low[i], given.high[i]);
    }
  }
  operate<PACK>(operation, values[1], values[2], values[3]);
  store_any_pack<ELEMENT, PACK, true>(out, given.dtypes[0], at.of[0], values[1]);
}

#endif
#ifdef MOVEMENT

/* Copies [height, width] from columns to rows, a tile to a block, so that both sides are read or written
 * along their memory. `tiles` gives a tile's start in both tensors, and then its column and row. */
__global__ void transpose(layout tiles, void *out, int64_t row_stride, const void *in, int dtype,
                          int64_t column_stride, int64_t width, int64_t height) {
  __shared__ computed tile[WARP][WARP + 1]; /* the spare column spreads a column over the banks */
  offsets at = locate(tiles, blockIdx.x);
  int64_t columns = width - at.of[2], rows = height - at.of[3];
  int lane = threadIdx.x % WARP;
  for (int column = threadIdx.x / WARP; column < WARP; column += BLOCK / WARP) {
    if (column < columns && lane < rows)
      tile[column][lane] = load<ELEMENT>(in, dtype, at.of[1] + column * column_stride + lane);
  }
  __syncthreads();
  for (int row = threadIdx.x / WARP; row < WARP; row += BLOCK / WARP) {
    if (row < rows && lane < columns)
      ((ELEMENT *)out)[at.of[0] + row * row_stride + lane] = narrow<ELEMENT>(tile[lane][row]);
  }
}

template <typename V> __device__ V combine(int operation, V a, V b) {
  if (traits<V>::is_complex || operation == TENSOR_ADD)
    operate<1>(TENSOR_ADD, &a, &b, &b);
  else if (operation == TENSOR_MIN)
    operate<1>(TENSOR_MIN, &a, &b, &b);
  else
    operate<1>(TENSOR_MAX, &a, &b, &b);
  return a;
}

/* Reduces [outer, length, inner] to [outer, parts, inner]. Each result has `lanes` neighbouring threads,
 * which take rows by turns, as the parts do. So neighbouring threads read neighbouring elements. */
__global__ void reduce(int operation, int64_t count, void *out, const void *in, int dtype, int64_t length,
                       int64_t parts, int64_t inner, int lanes) {
  int64_t index = thread_index() / lanes, start = index / inner / parts * length * inner + index % inner;
  int64_t first = index / inner % parts * lanes, row = first + threadIdx.x % lanes;
  computed total = {};
  if (index < count && row < length) {
    total = load<ELEMENT>(in, dtype, start + row * inner);
    for (int64_t next = row + parts * lanes; next < length; next += parts * lanes)
      total = combine(operation, total, load<ELEMENT>(in, dtype, start + next * inner));
  }
  for (int distance = lanes / 2; distance; distance /= 2) {
    computed other = from_other_lane(total, distance);
    if (row + distance < length) total = combine(operation, total, other);
  }
  if (index < count && row == first) ((ELEMENT *)out)[index] = narrow<ELEMENT>(total);
}

/* In these two, `axes` has the indices, the tensor of their shape, and the indexed one without its indexed
 * axis, which has `extent` and `stride`. */
__global__ void gather(int64_t count, layout axes, const int64_t *indices, void *dense, const void *indexed,
                       int64_t extent, int64_t stride) {
  if (thread_index() >= count) return;
  offsets at = locate(axes, thread_index());
  int64_t index = indices[at.of[0]];
  if (index >= 0 && index < extent)
    ((ELEMENT *)dense)[at.of[1]] = ((const ELEMENT *)indexed)[at.of[2] + index * stride];
}

template <typename T> __device__ void add_atomically(T *to, T amount) {
  if constexpr (traits<T>::is_complex) {
    atomicAdd(&to->re, amount.re);
    atomicAdd(&to->im, amount.im);
  } else if constexpr (same_type<T, float>::holds || same_type<T, double>::holds) {
    atomicAdd(to, amount);
  }
}

__global__ void scatter_add(int64_t count, layout axes, const int64_t *indices, const void *dense,
                            void *indexed, int64_t extent, int64_t stride) {
  if (thread_index() >= count) return;
  offsets at = locate(axes, thread_index());
  int64_t index = indices[at.of[0]];
  if (index >= 0 && index < extent)
    add_atomically((ELEMENT *)indexed + at.of[2] + index * stride, ((const ELEMENT *)dense)[at.of[1]]);
}

#endif
