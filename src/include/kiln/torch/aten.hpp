/* Kiln's version of ATen and c10, which any of their headers stands for. Here are its parallel loops, device
 * guards and argument checks; the files that it includes have the rest.
 *
 * These headers are written from PyTorch's documented behaviour, and need nothing of it. What they lack is a
 * compile error. */
#ifndef KILN_TORCH_ATEN_HPP
#define KILN_TORCH_ATEN_HPP

#if __cplusplus < 201703L
#error "Kiln's version of PyTorch's headers needs C++17, as PyTorch does"
#endif

#include <kiln/torch/dispatch.hpp>
#include <kiln/torch/functions.hpp>

namespace kiln::aten {

/* The runtime's own two, which code that includes no CUDA header may need. */
extern "C" int kiln_internal_get_device(int *index) __asm__("cudaGetDevice");
extern "C" int kiln_internal_set_device(int index) __asm__("cudaSetDevice");

#ifdef CUDART_VERSION
inline const bool follows_runtime = (get_cuda_device = kiln_internal_get_device);
#endif

/* Makes a CUDA device the current one, until the end of its scope. */
class DeviceGuard {
public:
  DeviceGuard() = default;
  explicit DeviceGuard(at::Device device) {
    set_device(device);
  }
  explicit DeviceGuard(std::optional<at::Device> device) {
    if (device) set_device(*device);
  }
  explicit DeviceGuard(int index) {
    set_index(index);
  }
  DeviceGuard(const DeviceGuard &) = delete;
  ~DeviceGuard() {
    if (previous_ >= 0) kiln_internal_set_device(previous_);
  }
  void set_device(at::Device device) {
    set_index(device.index());
  }
  void reset_device(at::Device device) {
    set_device(device);
  }
  void set_index(int index) {
    if (index < 0) return;
    get_cuda_device = kiln_internal_get_device;
    if ((previous_ < 0 && get_cuda_device(&previous_)) || kiln_internal_set_device(index))
      fail("CUDA device %d cannot be used", index);
  }

private:
  int previous_ = -1;
};

/* The first exception of a parallel loop, which the caller then throws. */
template <class Body> struct Loop {
  const Body &body;
  int64_t first;
  std::exception_ptr error;
  bool has_error;

  static void run(int64_t begin, int64_t end, void *user) {
    Loop &loop = *static_cast<Loop *>(user);
    try {
      loop.body(loop.first + begin, loop.first + end);
    } catch (...) {
      if (!__atomic_exchange_n(&loop.has_error, true, __ATOMIC_RELAXED))
        loop.error = std::current_exception();
    }
  }
};

} // namespace kiln::aten

namespace c10 {
using DeviceGuard = kiln::aten::DeviceGuard;
using OptionalDeviceGuard = kiln::aten::DeviceGuard;
} // namespace c10

struct THCState;

namespace at {

struct Context {
  THCState *lazyInitCUDA() const {
    return nullptr;
  }
  /* Kiln has no setting that asks for them. */
  bool deterministicAlgorithms() const {
    return false;
  }
};
inline Context globalContext() {
  return {};
}

inline optional<Device> device_of(const optional<Tensor> &t) {
  return t && t->defined() ? optional<Device>(t->device()) : nullopt;
}

/* Only a torch::autograd::Function records a gradient in C++, so each of these just stops that. */
class AutoGradMode {
public:
  explicit AutoGradMode(bool is_enabled) : was_paused_(kiln_node_pause(!is_enabled)) {}
  AutoGradMode(const AutoGradMode &) = delete;
  ~AutoGradMode() {
    kiln_node_pause(was_paused_);
  }

private:
  int was_paused_;
};
struct NoGradGuard : AutoGradMode {
  NoGradGuard() : AutoGradMode(false) {}
};
using AutoDispatchBelowAutograd = NoGradGuard;
using AutoDispatchBelowADInplaceOrView = NoGradGuard;
using AutoNonVariableTypeMode = NoGradGuard;

namespace internal {
constexpr int64_t GRAIN_SIZE = 32768;
}

inline int get_num_threads() {
  return kiln_num_threads();
}

/* Runs body(begin, end) over ranges on the host's threads. Kiln's operations need the calling thread, so the
 * first time that a loop runs, its first index is tried there. If that uses any, the whole loop stays there.
 */
template <class Body> void parallel_for(int64_t begin, int64_t end, int64_t grain, const Body &body) {
  static thread_local enum { UNTRIED, PARALLEL, SERIAL } way;
  if (end > begin && way == UNTRIED) {
    unsigned before = kiln::internal::applications;
    body(begin, begin + 1);
    way = kiln::internal::applications == before ? PARALLEL : SERIAL;
    begin++;
  }
  if (end <= begin) return;
  if (end - begin <= grain || way == SERIAL) return (void)body(begin, end);
  kiln::aten::Loop<Body> loop{body, begin, nullptr, false};
  kiln_parallel_for(end - begin, grain, loop.run, &loop);
  if (loop.error) std::rethrow_exception(loop.error);
}

/* The ranges do not depend on the number of threads, so neither does the result. */
template <class T, class Body, class Join>
T parallel_reduce(int64_t begin, int64_t end, int64_t grain, const T identity, const Body &body,
                  const Join &join) {
  struct Part {
    T value;
  };
  if (end <= begin) return identity;
  int64_t length = std::max(grain, (end - begin + 255) / 256);
  std::vector<Part> parts((end - begin + length - 1) / length, Part{identity});
  parallel_for(0, parts.size(), 1, [&](int64_t first, int64_t stop) {
    for (int64_t i = first; i < stop; i++)
      parts[i].value = body(begin + i * length, std::min(end, begin + (i + 1) * length), identity);
  });
  T total = identity;
  for (const Part &part : parts) total = join(total, part.value);
  return total;
}

namespace native {
inline bool canUse32BitIndexMath(const Tensor &t, int64_t limit = INT_MAX) {
  int64_t reach = 0;
  for (int axis = 0; axis < t.dim(); axis++) reach += (t.size(axis) - 1) * t.stride(axis);
  return t.numel() < limit && reach < limit;
}
} // namespace native

/* The checks of ATen/TensorUtils.h. */

using CheckedFrom = const char *;

struct TensorArg {
  const Tensor &tensor;
  const char *name;
  int pos;

  TensorArg(const Tensor &tensor, const char *name, int pos) : tensor(tensor), name(name), pos(pos) {}
  const Tensor *operator->() const {
    return &tensor;
  }
  const Tensor &operator*() const {
    return tensor;
  }
  void require(bool holds, CheckedFrom caller, const char *wanted) const {
    if (!holds) kiln::fail("%s: argument %d '%s' must %s", caller, pos, name, wanted);
  }
};

inline void checkContiguous(CheckedFrom caller, const TensorArg &t) {
  t.require(t->is_contiguous(), caller, "be contiguous");
}
inline void checkDim(CheckedFrom caller, const TensorArg &t, int64_t dim) {
  t.require(t->dim() == dim, caller, "have another number of dimensions");
}
inline void checkSize(CheckedFrom caller, const TensorArg &t, IntArrayRef sizes) {
  t.require(t->sizes() == sizes, caller, "have another shape");
}
inline void checkSize(CheckedFrom caller, const TensorArg &t, int64_t axis, int64_t size) {
  t.require(t->size(axis) == size, caller, "have another shape");
}
inline void checkScalarType(CheckedFrom caller, const TensorArg &t, ScalarType type) {
  t.require(t->scalar_type() == type, caller, "have another dtype");
}
inline void checkSameType(CheckedFrom caller, const TensorArg &first, const TensorArg &t) {
  t.require(t->type() == first->type(), caller, "have the dtype and device of the others");
}
inline void checkSameSize(CheckedFrom caller, const TensorArg &first, const TensorArg &t) {
  t.require(t->is_same_size(*first), caller, "have the shape of the others");
}
inline void checkSameGPU(CheckedFrom caller, const TensorArg &first, const TensorArg &t) {
  t.require(t->is_cuda() && t->device() == first->device(), caller, "be on one CUDA device with the others");
}

#define KILN_INTERNAL_CHECK_ALL(name, check)                                                                 \
  inline void name(CheckedFrom caller, ArrayRef<TensorArg> tensors) {                                        \
    const TensorArg *first = nullptr;                                                                        \
    for (const TensorArg &t : tensors) {                                                                     \
      if (t->defined()) first = first ? first : &t, check;                                                   \
    }                                                                                                        \
  }
KILN_INTERNAL_CHECK_ALL(checkAllContiguous, checkContiguous(caller, t))
KILN_INTERNAL_CHECK_ALL(checkAllSameType, checkSameType(caller, *first, t))
KILN_INTERNAL_CHECK_ALL(checkAllSameSize, checkSameSize(caller, *first, t))
KILN_INTERNAL_CHECK_ALL(checkAllSameGPU, checkSameGPU(caller, *first, t))
#undef KILN_INTERNAL_CHECK_ALL

} // namespace at

#include <kiln/torch/conversions.hpp>

#endif
