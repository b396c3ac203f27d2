/* An extension that registers its names in each of PyTorch's ways, in spellings new and old. */
#include <ATen/Parallel.h>
#include <Python.h>
#include <torch/extension.h>

using namespace pybind11::literals;

/* An implementation may come before its schema. */
static at::Tensor shift(const at::Tensor &x, double by, at::IntArrayRef shape, c10::optional<int64_t> times) {
  return (x + by * times.value_or(1)).reshape(shape);
}
TORCH_LIBRARY_IMPL(demo, CPU, m) {
  m.impl("demo::shift", TORCH_FN(shift));
}

TORCH_LIBRARY(demo, m) {
  m.def("shift(Tensor x, float by=0.5, *, int[] shape=[-1, 1], int? times=None) -> Tensor");
  m.def("where(Tensor[] xs) -> str");
  m.def("only_cuda(Tensor x) -> ()");
  m.def("words(str text=\"a, b)\", bool twice=True, int[2] size=7) -> (str, int[])",
        [](std::string text, bool twice, std::vector<int64_t> size) {
          return std::make_tuple(twice ? text + text : text, size);
        });
}
TORCH_LIBRARY_IMPL(demo, CompositeExplicitAutograd, m) {
  m.impl("where", [](at::TensorList) { return std::string("anywhere"); });
}
TORCH_LIBRARY_IMPL(demo, CUDA, m) {
  m.impl("where", [](const std::vector<at::Tensor> &) { return std::string("cuda"); });
  m.impl("only_cuda", [](at::Tensor) {});
}
TORCH_LIBRARY_IMPL(demo, Meta, m) {
  m.impl("where", [](at::TensorList) { return std::string("meta"); });
}
static auto registry = torch::RegisterOperators().op("demo::twice", [](at::Tensor x) { return x * 2; });

TORCH_LIBRARY(first, m) {
  m.def("which", [] { return int64_t(1); });
}
TORCH_LIBRARY(second, m) {
  m.def("which", [] { return int64_t(2); });
}

static at::Tensor kept;

static at::Tensor row_sums(at::Tensor x) {
  AT_ASSERTM(!x.type().is_cuda(), "x must be on the CPU");
  AT_CHECK(x.dim() == 2, "expected a matrix, got shape ", x.sizes(), " of ", x.scalar_type());
  at::Tensor sums = at::zeros({x.size(0)}, x.type());
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kInt, x.type(), "row_sums", ([&] {
                                    auto rows = x.accessor<scalar_t, 2>();
                                    at::parallel_for(0, rows.size(0), 1, [&](int64_t begin, int64_t end) {
                                      for (const auto i : c10::irange(begin, end)) {
                                        at::acc_type<scalar_t, false> sum = 0;
                                        for (int j = 0; j < rows.size(1); j++) sum += rows[i][j];
                                        TORCH_CHECK(sum >= 0, "row ", i, " is negative");
                                        sums.data<scalar_t>()[i] = sum;
                                      }
                                    });
                                  }));
  return sums;
}

enum class Mode { SUM, MEAN = 5 };

struct Counter {
  Counter(int start, int step) : count(start), step(step) {}
  int next(int times) {
    return count += step * times;
  }
  int count, step;
};

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.doc() = "a test";
  m.def("row_sums", &row_sums, "sums each row", py::call_guard<py::gil_scoped_release>());
  m.def(
      "scale",
      [](const torch::Tensor &x, at::Scalar by, const c10::optional<at::Tensor> &bias, std::string name) {
        return std::make_tuple(bias ? x * by + *bias : x * by, name);
      },
      "with defaults", py::arg("x"), py::arg("by") = 2, py::arg("bias") = py::none(), "name"_a = "plain");
  m.def("keep", [](at::Tensor x) { kept = x; });
  m.def("read_kept", [] { return *kept.data_ptr<float>(); });
  m.def("write_kept", [](float value) { *kept.data_ptr<float>() = value; });
  m.def("store_in_kept", [](at::Tensor x) { kept.copy_(x.t()); });
  m.def("times_kept", [](at::Tensor x) { return x.mm(kept.t()); });
  m.def("copy_kept", [](at::Tensor out) { *out.data_ptr<float>() = *kept.data_ptr<float>(); });
  m.def("same", torch::wrap_pybind_function([](at::Tensor x) { return x; }));
  m.def("flat", [](at::Tensor x) { return x.view({-1}); });
  m.def("nothing", [] { return at::Tensor(); });
  m.def("grow", [](at::Tensor &out, std::vector<std::vector<at::Tensor>> lists) {
    out.resize_({(int64_t)lists.size()}).fill_(lists.back().back());
  });
  m.def("make", [](at::IntArrayRef shape, at::ScalarType type, at::Device device) {
    at::Tensor made = at::zeros(shape, at::device(device).dtype(type));
    return std::make_tuple(made, made.scalar_type(), made.device(), made.numel() * at::Scalar(2).toInt());
  });
  m.def("total", [](int64_t count) {
    auto part = [](int64_t begin, int64_t end, int64_t sum) {
      return sum + (begin + end - 1) * (end - begin) / 2;
    };
    return at::parallel_reduce(0, count, 7, int64_t(0), part, std::plus<int64_t>());
  });
  m.def("limits", [] {
    using Half = std::numeric_limits<at::Half>;
    using BFloat = std::numeric_limits<at::BFloat16>;
    return std::vector<float>{Half::lowest(), Half::epsilon(), Half::min(), BFloat::max(), BFloat::epsilon()};
  });
  m.def_submodule("inner").def("smallest", [](std::vector<int> items) {
    return std::min({items[0], items[1], items[2]}) * std::strlen("a"); /* it includes no header for them */
  });
  m.def("products", [](at::Tensor x) {
    at::Tensor each = x.new_empty({x.size(0)});
    at::parallel_for(0, x.size(0), 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; i++) each[i] = x[i].prod();
    });
    return std::make_tuple(each, x.cumprod(1));
  });
  py::enum_<Mode>(m, "Mode").value("MEAN", Mode::MEAN).export_values();
  py::class_<Counter>(m, "Counter")
      .def(py::init<int, int>(), py::arg("start"), py::arg("step") = 10)
      .def("next", &Counter::next, py::arg("times") = 1)
      .def_readonly("count", &Counter::count);
}
