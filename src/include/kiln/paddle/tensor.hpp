/* paddle::Tensor, over kiln::Tensor. Its elements are always contiguous, since Paddle's kernels count on
 * that.
 *
 * Paddle 2.1 made a tensor in steps: a place, then a shape, then memory of some dtype from `mutable_data`.
 * Its copies see those steps too, so they share a body. */
#ifndef KILN_PADDLE_TENSOR_HPP
#define KILN_PADDLE_TENSOR_HPP

#include <kiln/paddle/values.hpp>

namespace paddle {

class Tensor {
public:
  Tensor() = default;
  explicit Tensor(const Place &place, const std::vector<int64_t> &shape = {}) {
    body().place = place;
    body().shape = shape;
  }
  __attribute__((noinline)) Tensor(const kiln::Tensor &elements) {
    if (elements.defined()) hold(elements.contiguous());
  }
  /* From a std::shared_ptr to a phi::DenseTensor. */
  template <class Pointer, class = decltype(std::declval<Pointer>()->kiln_handle)>
  explicit Tensor(const Pointer &dense) : Tensor(dense->kiln_handle) {}
  Tensor(const Tensor &other) : body_(other.body_) {
    if (body_) __atomic_add_fetch(&body_->holders, 1, __ATOMIC_RELAXED);
  }
  Tensor &operator=(Tensor other) {
    std::swap(body_, other.body_);
    return *this;
  }
  __attribute__((noinline)) ~Tensor() {
    if (body_ && __atomic_sub_fetch(&body_->holders, 1, __ATOMIC_ACQ_REL) == 0) delete body_;
  }

  /* Looking at one. */

  bool defined() const {
    return body_ != nullptr;
  }
  bool initialized() const {
    return body_ && body_->elements.defined();
  }
  bool is_initialized() const {
    return initialized();
  }
  const kiln::Tensor &kiln_tensor() const {
    if (!initialized()) kiln::fail("the tensor has no memory yet");
    return body_->elements;
  }
  __attribute__((noinline)) std::vector<int64_t> shape() const {
    kiln::Shape extents = this->extents();
    return {extents.begin(), extents.end()};
  }
  phi::DDim dims() const {
    return extents();
  }
  phi::DDim strides() const {
    return kiln_tensor().strides();
  }
  int64_t numel() const {
    return initialized() ? body_->elements.numel() : body_ ? phi::product(dims()) : 0;
  }
  int64_t size() const {
    return numel();
  }
  DataType dtype() const {
    return body_ ? body_->dtype : DataType::UNDEFINED;
  }
  DataType type() const {
    return dtype();
  }
  const Place &place() const {
    if (!body_) kiln::fail("the tensor is undefined");
    return body_->place;
  }
  bool is_cpu() const {
    return body_ && phi::is_cpu_place(place());
  }
  bool is_gpu() const {
    return body_ && phi::is_gpu_place(place());
  }
  bool is_gpu_pinned() const {
    return false;
  }
  bool is_xpu() const {
    return false;
  }
  bool is_custom_device() const {
    return false;
  }
  bool is_dense_tensor() const {
    return defined();
  }
  bool is_contiguous() const {
    return true;
  }
  Tensor contiguous() const {
    return *this;
  }
  gpuStream_t stream() const {
    return is_gpu() ? kiln_current_stream() : nullptr;
  }

  /* Its memory. */

  template <class T> const T *data() const {
    return kiln_tensor().data<T>();
  }
  template <class T> T *data() {
    return kiln_tensor().data<T>();
  }
  const void *data() const {
    return kiln_tensor().raw_data();
  }
  void *data() {
    return kiln_tensor().raw_data();
  }

  /* Gives it new memory, unless it has some of this dtype in this place. */
  template <class T> T *mutable_data(const Place &place) {
    return static_cast<T *>(allocate(kiln::DtypeOf<T>::value, place));
  }
  template <class T> T *mutable_data() {
    return mutable_data<T>(place());
  }

  /* It keeps its memory if that is enough. */
  __attribute__((noinline)) void reshape(const std::vector<int64_t> &shape) {
    bool fits = initialized() && phi::product(shape) <= numel();
    body().elements = fits ? kiln_tensor().as_strided(shape, {}) : kiln::Tensor();
    body().shape = shape;
  }
  void reset() {
    *this = Tensor();
  }

  /* Copies, and a view of some rows. */

  __attribute__((noinline)) Tensor copy_to(const Place &place, bool /* blocking */ = true) const {
    return kiln::Tensor::empty(extents(), kiln_tensor().dtype(), place.kiln_device()).copy(kiln_tensor());
  }
  template <class T> Tensor copy_to(const Place &place) const {
    return copy_to(place);
  }
  __attribute__((noinline)) void copy_(const Tensor &source, const Place &place, bool /* blocking */) {
    if (!initialized()) return hold(source.copy_to(place).kiln_tensor());
    if (dtype() != source.dtype()) kiln::fail("copy_: the tensors' dtypes differ");
    if (this->place() != place) kiln::fail("copy_: the tensor is not in the given place");
    reshape(source.shape());
    allocate(source.kiln_tensor().dtype(), place);
    kiln_tensor().copy(source.kiln_tensor());
  }
  __attribute__((noinline)) Tensor cast(DataType type) const {
    const kiln::Tensor &from = kiln_tensor();
    return kiln::Tensor::empty(extents(), kiln::pd::dtype_of(type), from.device()).copy(from);
  }
  Tensor slice(int64_t first, int64_t stop) const {
    return kiln_tensor().slice(0, first, stop);
  }

  /* functions.hpp has these, and the operators. */
  inline Tensor abs() const, exp() const, log() const, floor() const;
  inline Tensor pow(const Scalar &exponent) const;
  inline Tensor maximum(const Tensor &other) const, minimum(const Tensor &other) const;
  inline Tensor sum(const IntArray &axes = {}, DataType type = DataType::UNDEFINED,
                    bool keepdim = false) const;

private:
  struct Body {
    int holders = 1;
    kiln::Tensor elements;
    std::vector<int64_t> shape; /* until it has elements */
    DataType dtype = DataType::FLOAT32;
    Place place;
  };
  Body *body_ = nullptr;

  Body &body() {
    return *(body_ = body_ ? body_ : new Body);
  }
  kiln::Shape extents() const {
    if (!body_) kiln::fail("the tensor is undefined");
    return initialized() ? body_->elements.shape() : kiln::Shape(body_->shape);
  }
  void hold(const kiln::Tensor &elements) {
    kiln::Device device = elements.device();
    body().elements = elements;
    body().dtype = kiln::pd::data_type_of(elements.dtype());
    body().place = device.is_cpu() ? Place(AllocationType::CPU) : Place(AllocationType::GPU, device.index);
  }
  __attribute__((noinline)) void *allocate(kiln::Dtype dtype, Place place) {
    if (!initialized() || kiln_tensor().dtype() != dtype || this->place() != place)
      hold(kiln::Tensor::empty(extents(), dtype, place.kiln_device()));
    return data();
  }
};

namespace experimental {
using paddle::Tensor;
}

} // namespace paddle

#endif
