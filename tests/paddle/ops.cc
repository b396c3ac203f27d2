/* One op for each thing that PD_BUILD_OP can declare. */
#ifdef PADDLE_WITH_CUDA
#error "a module with no CUDA sources has no CUDA"
#endif

#include "paddle/extension.h"

using paddle::Grad, paddle::Optional, paddle::Tensor, paddle::Vec;
using Tensors = std::vector<Tensor>;
using Shape = std::vector<int64_t>;

/* As Paddle 2.1 was written. */
Tensors cube(const Tensor &x) {
  PD_CHECK(x.place() == paddle::PlaceType::kCPU);
  PD_CHECK(x.size() > 0, "got ", x.size(), " elements");
  Tensor y(paddle::PlaceType::kCPU), alias = y;
  y.reshape(x.shape());
  PD_DISPATCH_FLOATING_AND_COMPLEX_TYPES(x.type(), "cube", ([&] {
                                           const data_t *from = x.data<data_t>();
                                           data_t *to = y.mutable_data<data_t>();
                                           for (int64_t i = 0; i < x.size(); i++)
                                             to[i] = from[i] * from[i] * from[i];
                                         }));
  return {alias};
}
void cube_backward(const Tensor &dy, const Tensor &x, Tensor *dx) {
  *dx = dy * 3 * x * x;
}
Tensors cube_double_backward(const Tensor &x, const Tensor &dy, const Tensor &ddx) {
  return {ddx * 6 * x * dy, ddx * 3 * x * x};
}
PD_BUILD_OP(cube).Inputs({"X"}).Outputs({"Y"}).SetKernelFn(PD_KERNEL(cube));
PD_BUILD_GRAD_OP(cube).Inputs({Grad("Y"), "X"}).Outputs({Grad("X")}).SetKernelFn(PD_KERNEL(cube_backward));
PD_BUILD_DOUBLE_GRAD_OP(cube)
    .Inputs({"X", Grad("Y"), Grad(Grad("X"))})
    .Outputs({paddle::New(Grad("X")), Grad(Grad("Y"))})
    .SetKernelFn(PD_KERNEL(cube_double_backward));
PD_BUILD_OP(plain_cube).Inputs({"X"}).Outputs({"Y"}).SetKernelFn(PD_KERNEL(cube));

/* A weighted sum of a list, with an optional bias; and the list's length, which has no gradient. */
Tensors mix(const Tensors &xs, const paddle::optional<Tensor> &bias, const std::string &,
            std::vector<float> weights) {
  PADDLE_ENFORCE_EQ(xs.size(), weights.size(),
                    common::errors::InvalidArgument("%d tensors, 100%% of %s", xs.size(), xs[0].dtype()));
  Tensor total = bias ? bias.get() : paddle::zeros_like(xs[0]);
  for (size_t i = 0; i < xs.size(); i++) total = total + xs[i] * weights[i];
  return {total, paddle::full({1}, xs.size(), paddle::DataType::INT32)};
}
Tensors mix_backward(const Tensor &dy, const Tensor &dcount, const std::vector<float> &weights) {
  PD_CHECK(dcount.data<int>()[0] == 0);
  Tensors gradients = {dy};
  for (float weight : weights) gradients.push_back(dy * weight);
  return gradients;
}
std::vector<Shape> mix_shape(const std::vector<Shape> &xs, const paddle::optional<Shape> &,
                             const std::string &fault, const std::vector<float> &) {
  if (fault == "throw") PD_THROW("no shape for ", xs.size());
  return {fault == "shape" ? Shape{7} : xs[0], {-1}};
}
std::vector<paddle::DataType> mix_dtype(const std::vector<paddle::DataType> &xs,
                                        const paddle::optional<paddle::DataType> &bias) {
  return {bias ? *bias : xs[0], paddle::DataType::INT32};
}
PD_BUILD_OP(mix)
    .Inputs({Vec("X"), Optional("Bias")})
    .Outputs({"Y", "Count"})
    .SetKernelFn(PD_KERNEL(mix))
    .Attrs({"fault: std::string", "weights: std::vector<float>"})
    .SetInferShapeFn(PD_INFER_SHAPE(mix_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(mix_dtype));
PD_BUILD_GRAD_OP(mix)
    .Inputs({Grad("Y"), Grad("Count")})
    .Outputs({Grad(Optional("Bias")), Grad(Vec("X"))})
    .Attrs({"weights: std::vector<float>"})
    .SetKernelFn(PD_KERNEL(mix_backward));

/* In place, with an attribute before an input. */
void scale_(double factor, Tensor &x, const Tensor &y) {
  for (int64_t i = 0; i < x.numel(); i++)
    x.data<double>()[i] = x.data<double>()[i] * factor + y.data<double>()[i];
}
Tensors scale_backward(Tensor &dout, double factor) {
  Tensor dy = paddle::assign(dout);
  for (int64_t i = 0; i < dout.numel(); i++) dout.data<double>()[i] *= factor;
  return {dy};
}
PD_BUILD_OP(scale_)
    .Inputs({"X", "Y"})
    .Outputs({"Out"})
    .Attrs({"factor: double"})
    .SetKernelFn(PD_KERNEL(scale_))
    .SetInplaceMap({{"X", "Out"}});
PD_BUILD_GRAD_OP(scale_)
    .Inputs({Grad("Out")})
    .Outputs({Grad("X"), Grad("Y")})
    .Attrs({"factor: double"})
    .SetInplaceMap({{Grad("Out"), Grad("X")}})
    .SetKernelFn(PD_KERNEL(scale_backward));

/* Every type of attribute, and a list as the output. */
Tensors attributes(bool a, int b, float c, int64_t d, const std::vector<int> &e,
                   const std::vector<int64_t> &f, const std::vector<std::string> &g,
                   const std::vector<bool> &h, const std::vector<double> &i) {
  Tensors all;
  for (double value : std::vector<double>{1. * a, 1. * b, c, 1. * d, 1. * e[1], 1. * f[0], 1. * g[1].size(),
                                          1. * h[1], i[0]})
    all.push_back(paddle::full({}, value, paddle::DataType::FLOAT64));
  return all;
}
PD_BUILD_OP(attributes)
    .Outputs({Vec("All")})
    .Attrs({"a: bool", "b: int", "c: float", "d: int64_t", "e: std::vector<int>", "f: std::vector<int64_t>",
            "g: std::vector<std::string>", "h: std::vector<bool>", "i: std::vector<double>"})
    .SetKernelFn(PD_KERNEL(attributes));

/* Mistakes. */
PD_BUILD_OP(too_few).Inputs({"X"}).Outputs({"A", "B"}).SetKernelFn(PD_KERNEL(cube));
PD_BUILD_OP(no_inputs).Outputs({"Y"}).SetKernelFn(PD_KERNEL(cube));
PD_BUILD_OP(misnamed).Inputs({"X"}).Outputs({"Y"}).SetKernelFn(PD_KERNEL(cube));
PD_BUILD_GRAD_OP(misnamed).Inputs({Grad("Z")}).Outputs({Grad("X")}).SetKernelFn(PD_KERNEL(cube));
