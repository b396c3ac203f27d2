/* Gradients written in C++. It builds with PyTorch too, where it gives what the tests expect. */
#include <torch/extension.h>

using torch::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::Function;
using torch::autograd::variable_list;

/* scale * x * y, with y broadcast; where x is largest; and a copy of x that is declared to be constant. */
struct Product : Function<Product> {
  static variable_list forward(AutogradContext *ctx, Tensor x, double scale, std::optional<Tensor> y) {
    Tensor constant = x.clone();
    ctx->saved_data["scale"] = scale;
    ctx->saved_data["shape"] = x.sizes();
    ctx->save_for_backward({x, y.value_or(Tensor())});
    ctx->mark_non_differentiable({constant});
    return {y ? x * *y * scale : x * scale, x.argmax(), constant};
  }
  static variable_list backward(AutogradContext *ctx, variable_list given) {
    variable_list saved = ctx->get_saved_variables();
    Tensor scaled =
        given[0].view(ctx->saved_data["shape"].toIntVector()) * ctx->saved_data["scale"].toDouble();
    if (!saved[1].defined()) return {scaled, {}, {}};
    return {ctx->needs_input_grad(0) ? scaled * saved[1] : Tensor(), Tensor(),
            saved[1].requires_grad() ? scaled * saved[0] : Tensor()};
  }
};

/* It writes through pointers, either to `out` or to x itself, and saves its result. */
struct Exp : Function<Exp> {
  static Tensor forward(AutogradContext *ctx, Tensor x, std::optional<Tensor> out) {
    Tensor y = out.value_or(x);
    for (int64_t i = 0; i < x.numel(); i++) y.data_ptr<double>()[i] = std::exp(x.data_ptr<double>()[i]);
    ctx->mark_dirty({y});
    ctx->save_for_backward({y});
    return y;
  }
  static variable_list backward(AutogradContext *ctx, variable_list given) {
    return {given[0] * ctx->get_saved_variables()[0], {}};
  }
};

/* Its backward makes the mistake that `kind` names. */
struct Mistaken : Function<Mistaken> {
  static Tensor forward(AutogradContext *ctx, at::TensorList xs, std::string kind) {
    ctx->saved_data["kind"] = kind;
    return xs[0] - xs[1];
  }
  static variable_list backward(AutogradContext *ctx, variable_list given) {
    const std::string &kind = ctx->saved_data["kind"].toStringRef();
    if (kind == "few") return {given[0]};
    if (kind == "attribute") return {given[0], given[0], given[0]};
    if (kind == "shape") return {given[0].slice(0, 1), {}, {}};
    if (kind == "kind") ctx->saved_data["kind"].toInt();
    return {given[0], -given[0], {}};
  }
};

static Tensor cube(const Tensor &x) {
  static auto op =
      c10::Dispatcher::singleton().findSchemaOrThrow("functions::cube", "").typed<decltype(cube)>();
  return op.call(x);
}

struct Cube : Function<Cube> {
  static Tensor forward(AutogradContext *ctx, const Tensor &x) {
    at::AutoDispatchBelowADInplaceOrView guard;
    ctx->save_for_backward({x});
    return cube(x);
  }
  static variable_list backward(AutogradContext *ctx, const variable_list &given) {
    return {given[0] * 3 * ctx->get_saved_variables()[0].square()};
  }
};

TORCH_LIBRARY(functions, m) {
  m.def("cube(Tensor x) -> Tensor");
}
TORCH_LIBRARY_IMPL(functions, CPU, m) {
  m.impl("cube", [](const Tensor &x) { return x * x * x; });
}
TORCH_LIBRARY_IMPL(functions, Autograd, m) {
  m.impl("cube", [](const Tensor &x) { return Cube::apply(x); });
}

static Tensor product(Tensor x, Tensor y) {
  return Product::apply(x, 1.0, std::optional<Tensor>(y))[0];
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("product",
        [](Tensor x, double scale, std::optional<Tensor> y) { return Product::apply(x, scale, y); });
  m.def("exp", [](Tensor x, std::optional<Tensor> out) { return Exp::apply(x, out); });
  m.def("difference",
        [](std::vector<Tensor> xs, std::string kind) { return Mistaken::apply(at::TensorList(xs), kind); });
  m.def("crash", [](int64_t address) {
    at::NoGradGuard guard;
    *(volatile int *)address = 1;
  });
  m.def("chained", [](Tensor x, Tensor y) { return product(cube(x.contiguous()), y); });

  /* PyTorch derives the gradients of these, and Kiln must refuse them. */
  m.def("before", [](Tensor x, Tensor y) { return product(x, y * 2); });
  m.def("after", [](Tensor x, Tensor y) { return product(x, y) * 2; });
  m.def("changed_before", [](Tensor x, Tensor y) { return product(x, y.mul_(2)); });
  m.def("changed_after", [](Tensor x, Tensor y) { return product(x, y).mul_(2); });
}
