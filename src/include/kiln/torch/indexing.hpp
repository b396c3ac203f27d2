/* The methods of at::Tensor that take indices, and the names in torch::indexing that spell them. */
#ifndef KILN_TORCH_INDEXING_HPP
#define KILN_TORCH_INDEXING_HPP

#include <kiln/torch/methods.hpp>

namespace at::indexing {

constexpr nullopt_t None = nullopt;
constexpr struct EllipsisIndexType {
} Ellipsis;

struct Slice {
  optional<int64_t> start, stop, step;
  Slice(optional<int64_t> start = {}, optional<int64_t> stop = {}, optional<int64_t> step = {})
      : start(start), stop(stop), step(step) {}
};

class TensorIndex {
public:
  enum { INTEGER, SLICE, NEW_AXIS, ELLIPSIS, TENSOR } kind;
  Slice slice; /* an integer is its start */
  Tensor tensor;

  TensorIndex(int64_t index) : kind(INTEGER), slice(index) {}
  TensorIndex(int index) : kind(INTEGER), slice(index) {}
  TensorIndex(bool) = delete;
  TensorIndex(Slice slice) : kind(SLICE), slice(slice) {}
  TensorIndex(nullopt_t) : kind(NEW_AXIS) {}
  TensorIndex(EllipsisIndexType) : kind(ELLIPSIS) {}
  TensorIndex(const char *text) : kind(ELLIPSIS) {
    if (strcmp(text, "...") != 0) kiln::fail("the only text that is an index is \"...\"");
  }
  TensorIndex(const Tensor &tensor) : kind(TENSOR), tensor(tensor) {}

  bool is_mask() const {
    return kind == TENSOR && (tensor.dtype() == kBool || tensor.dtype() == kByte);
  }
  int64_t axes_taken() const {
    return is_mask() ? tensor.dim() : kind != NEW_AXIS && kind != ELLIPSIS;
  }
};

} // namespace at::indexing

namespace kiln::aten {

/* What a list of indices picks: a view, and for the tensors among them, positions in some of its axes. */
struct Selection {
  at::Tensor view, positions; /* they count through the picked axes as if those were one */
  Extents picked;

  Selection(const at::Tensor &whole, std::initializer_list<at::indexing::TensorIndex> indices)
      : view(whole.detach()) {
    int64_t axis = 0, spare = whole.dim();
    for (const auto &index : indices) spare -= index.axes_taken();
    if (spare < 0) fail("there are too many indices for a tensor of %d dimensions", (int)whole.dim());
    for (const auto &index : indices) {
      const auto &slice = index.slice;
      if (index.kind == index.INTEGER) view = view.select(axis, *slice.start);
      if (index.kind == index.SLICE)
        view = view.slice(axis++, slice.start, slice.stop, slice.step.value_or(1));
      if (index.kind == index.NEW_AXIS) view = view.unsqueeze(axis++);
      if (index.kind == index.ELLIPSIS) axis += spare, spare = 0;
      if (index.kind == index.TENSOR) pick(axis, index), axis += index.axes_taken();
    }
  }

  void pick(int64_t first, const at::indexing::TensorIndex &index) {
    at::IntArrayRef sizes = view.sizes().slice(first, index.axes_taken());
    int64_t length = at::multiply_integers(sizes);
    at::Tensor chosen = index.tensor.to(view.device());
    if (index.is_mask() && chosen.sizes() != sizes) fail("a mask's shape differs from that of its axes");
    if (!index.is_mask() && !at::isIntegralType(chosen.scalar_type()))
      fail("indices must be integers or a mask");
    chosen = index.is_mask() ? chosen.flatten().nonzero().flatten() : chosen.to(at::kLong);
    if (chosen.numel() && (chosen.min().item<int64_t>() < -length || chosen.max().item<int64_t>() >= length))
      fail("an index is out of range for a size of %lld", (long long)length);
    chosen = chosen.add(chosen.lt(0), length);
    positions = positions.defined() ? positions.mul(length).add(chosen) : chosen;
    for (size_t i = 0; i < sizes.size(); i++) picked.add(first + i);
  }

  /* Where the picked axes go: to their own place if they are neighbours, else to the front. */
  int64_t place() const {
    return picked.items[picked.count - 1] - picked.items[0] == picked.count - 1 ? picked.items[0] : 0;
  }
  at::Tensor gathered() const {
    Extents order = picked;
    for (int axis = 0, next = 0; axis < view.dim(); axis++) {
      if (next < picked.count && picked.items[next] == axis)
        next++;
      else
        order.add(axis);
    }
    return picked.items[0] == place() && place() ? view : view.permute(order.list());
  }
  at::Tensor flat() const {
    return gathered().flatten(place(), place() + picked.count - 1);
  }
  Extents result_shape(const at::Tensor &flat) const {
    Extents shape(flat.sizes().slice(0, place()));
    for (int64_t extent : positions.sizes()) shape.add(extent);
    for (int64_t extent : flat.sizes().slice(place() + 1)) shape.add(extent);
    return shape;
  }
};

} // namespace kiln::aten

namespace at {

KILN_INTERNAL_APART Tensor Tensor::index_select(int64_t axis, const Tensor &indices) const {
  return run("index_select", axis, indices.kiln_tensor);
}

KILN_INTERNAL_APART Tensor Tensor::nonzero() const {
  Tensor all = kiln::apply("kiln.arange", {numel(), kiln::Dtype::Int64, kiln_tensor.device()});
  Tensor flat = all.masked_select(flatten());
  if (dim() == 1) return flat.unsqueeze(1);
  Tensor near = flat.cpu(), result = near.new_empty({near.numel(), dim()});
  int64_t *found = near.data_ptr<int64_t>(), *rows = result.data_ptr<int64_t>();
  for (int64_t i = 0; i < near.numel(); i++) {
    for (int64_t axis = dim() - 1, rest = found[i]; axis >= 0; rest /= size(axis--))
      rows[i * dim() + axis] = rest % size(axis);
  }
  return result.to(device());
}

KILN_INTERNAL_APART Tensor Tensor::index(Indices indices) const {
  kiln::aten::Selection selection(*this, indices);
  if (!selection.positions.defined()) return selection.view;
  Tensor flat = selection.flat();
  return flat.index_select(selection.place(), selection.positions.flatten())
      .reshape(selection.result_shape(flat).list());
}

KILN_INTERNAL_APART Tensor &Tensor::index_put_(Indices indices, Other values) const {
  kiln::aten::Selection selection(*this, indices);
  Tensor source = values.tensor ? *values.tensor : new_full({}, values.number);
  while (source.dim() && source.size(0) == 1) source = source[0];
  if (!selection.positions.defined()) return selection.view.copy_(source), self();
  Tensor flat = selection.flat().clone(MemoryFormat::Contiguous), target = selection.gathered();
  kiln::aten::Extents rows(flat.sizes());
  rows.items[selection.place()] = selection.positions.numel();
  source = source.expand(selection.result_shape(flat).list()).reshape(rows.list());
  target.copy_(flat.index_copy_(selection.place(), selection.positions.flatten(), source).view_as(target));
  return self();
}

/* A list of indices, repeated over the other axes of a shape. */
KILN_INTERNAL_APART Tensor Tensor::along(int64_t axis, IntArrayRef sizes) const {
  kiln::aten::Extents line(sizes), shape(sizes);
  for (int place = 0; place < line.count; place++) line.items[place] = 1;
  axis = maybe_wrap_dim(axis, line.count);
  line.items[axis] = shape.items[axis] = numel();
  return reshape(line.list()).expand(shape.list());
}

/* Scatters on the CPU, in a dtype that holds every value of the tensor's own. */
KILN_INTERNAL_APART Tensor &Tensor::spread(int64_t axis, const Tensor &indices, Other values,
                                           bool adds) const {
  if (is_complex() || !isIntegralType(indices.scalar_type()))
    kiln::fail("scatter: expected real values, and integers as indices");
  if (dim() == 0) return unsqueeze(0).spread(0, indices.reshape(1), values, adds), self();
  axis = maybe_wrap_dim(axis, dim());
  TensorOptions wide = TensorOptions(kCPU).dtype(is_floating_point() ? kDouble : kLong);
  Tensor target = to(wide, false, true), places = indices.to(kCPU, kLong).contiguous();
  Tensor source =
      values.tensor ? values.tensor->to(wide) : target.new_full({}, values.number).expand_as(places);
  bool fits = places.dim() == dim() && source.dim() == dim();
  for (int other = 0; fits && other < dim(); other++)
    fits = places.size(other) <= source.size(other) && (other == axis || places.size(other) <= size(other));
  if (!fits) kiln::fail("scatter: the indices' shape does not fit the tensor and the values");
  const int64_t *place = places.data_ptr<int64_t>();
  void *into = target.data_ptr(), *from = source.data_ptr();
  for (int64_t i = 0; i < places.numel(); i++) {
    if (place[i] < 0 || place[i] >= size(axis))
      kiln::fail("scatter: index %lld is out of range", (long long)place[i]);
    int64_t written = 0, read = 0;
    for (int64_t other = dim() - 1, rest = i; other >= 0; rest /= places.size(other--)) {
      written += (other == axis ? place[i] : rest % places.size(other)) * target.stride(other);
      read += rest % places.size(other) * source.stride(other);
    }
    auto put = [&](auto *to) {
      to[written] = (adds ? to[written] : 0) + static_cast<decltype(to)>(from)[read];
    };
    is_floating_point() ? put((double *)into) : put((uint64_t *)into);
  }
  return copy_(target);
}

} // namespace at

#endif
