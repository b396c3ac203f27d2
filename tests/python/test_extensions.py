"""kiln.torch.load and load_inline."""

import inspect

import numpy as np
import pytest
import torch
import torch.utils.cpp_extension

import kiln
from kiln.torch import load, load_inline

SOURCE = """
#include <torch/extension.h>
#include "factor.h"

at::Tensor affine(at::Tensor x, double scale, double shift) { return x * scale + shift; }
struct Memory {
  at::Tensor kept;
  Memory(at::Tensor x) : kept(x) {}
  at::Tensor recall() { return kept + 1; }
};
enum class Mode { SUM, MEAN };

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("affine", &affine, py::arg("x"), py::arg("scale") = 2.0, py::arg("shift") = 0.0);
  m.def("halves", [](at::Tensor x) { return std::vector<at::Tensor>{x.slice(0, 0, 1), x.slice(0, 1)}; });
  m.def("pair", [](int n) { return std::make_tuple(torch::ones({n}), FACTOR * EXTRA); });
  m.def("add_to", [](at::Tensor &x, at::Tensor &y) { x.slice(0, 1).add_(*y.data_ptr<float>()); });
  m.def("poke", [](at::Tensor from, at::Tensor to) { *to.data_ptr<float>() = *from.data_ptr<float>(); });
  m.def("grow", [](at::Tensor x) { x.resize_({9}); });
  m.def("check", [](at::Tensor x) { TORCH_CHECK(x.dim() == 2, "expected a matrix"); });
  m.def_submodule("inner").def("three", [] { return 3; });
  py::class_<Memory>(m, "Memory").def(py::init<at::Tensor>()).def("recall", &Memory::recall);
  py::enum_<Mode>(m, "Mode").value("SUM", Mode::SUM).value("MEAN", Mode::MEAN);
}

TORCH_LIBRARY(kiln_test, m) {
  m.def("affine(Tensor x, float scale=3, *, float shift=1) -> Tensor");
  m.def("inferred", [](at::Tensor x, std::vector<int64_t> sizes) { return std::make_tuple(x + 1, sizes[1]); });
}
TORCH_LIBRARY_IMPL(kiln_test, CPU, m) { m.impl("affine", affine); }
"""


@pytest.fixture(scope="module")
def ext(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension")
    (folder / "include").mkdir()
    (folder / "include/factor.h").write_text("#define FACTOR 6\n")
    (folder / "ext.cpp").write_text(SOURCE)
    return load(
        "ext", [folder / "ext.cpp"], extra_cflags=["-O0", "-DEXTRA=7"], extra_include_paths=[folder / "include"]
    )


@pytest.mark.parametrize("function", [load, load_inline])
def test_they_take_pytorchs_arguments(function):
    theirs = inspect.signature(getattr(torch.utils.cpp_extension, function.__name__)).parameters.values()
    ours = inspect.signature(function).parameters.values()
    assert [(each.name, each.default) for each in ours][: len(theirs)] == [(each.name, each.default) for each in theirs]


def test_functions(ext):
    x = torch.tensor([1.0, 2.0, 3.0])
    assert [ext.affine(x).tolist(), ext.affine(x, shift=1).tolist()] == [[2, 4, 6], [3, 5, 7]]
    assert ext.affine(shift=1, scale=0, x=x).tolist() == [1, 1, 1]
    first, rest = ext.halves(x)
    assert (first.tolist(), rest.data_ptr()) == ([1], x[1:].data_ptr())
    ones, number = ext.pair(2)
    assert (type(ones), number, ext.inner.three(), ext.Mode.MEAN, ext.__name__) == (torch.Tensor, 42, 3, 1, "ext")


def test_writes_are_counted_as_pytorch_counts_them(ext):
    x, y = torch.ones(2), torch.ones(1)
    ext.add_to(x, y)
    assert (x.tolist(), x._version, y._version) == ([1, 2], 1, 0)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_a_write_through_a_pointer_spoils_no_gradient(ext, mode):
    c = """#include <kiln/op.h>
      void poke(const kiln_tensor *from, const kiln_tensor *to) { *(float *)to->data = *(float *)from->data; }"""
    for poke in (ext.poke, kiln.load(c=c).poke):
        x, read, factor, base = torch.ones(1, requires_grad=True), torch.full((1,), 5.0), torch.ones(1), torch.ones(2)
        unharmed, result = x * read, x.exp()
        for y, written in [(x * factor, factor), (x * base[:1], base), (result, result)]:
            with mode():
                poke(read, written)
            with pytest.raises(RuntimeError, match="modified by an inplace operation|wrote to a tensor in place"):
                y.backward()
        assert torch.autograd.grad(unharmed, x)[0].item() == 5


def test_an_object_keeps_its_tensor(ext):
    memory = ext.Memory(torch.arange(1 << 18))
    for _ in range(3):
        ext.affine(torch.ones(1 << 18))
    assert torch.equal(memory.recall(), torch.arange(1 << 18) + 1)


def test_operators_are_in_torch_ops(ext):
    x, ops = torch.ones(2), torch.ops.kiln_test
    assert [ops.affine(x).tolist(), ops.affine(x, 2, shift=5).tolist()] == [[4, 4], [7, 7]]
    assert ops.inferred(x, [4, 5])[1] == 5
    torch.library.register_fake("kiln_test::affine", lambda x, scale=3, *, shift=1: torch.empty_like(x))
    torch.library.register_autograd("kiln_test::affine", lambda ctx, dy: (dy * 3, None))
    torch.library.opcheck(ops.affine, (x.requires_grad_(),))


@pytest.fixture(scope="module")
def functions(source_dir):
    return load("functions", [source_dir / "tests/torch/functions.cpp"], extra_cflags=["-O0"])


def test_a_function_in_cxx_has_its_gradient(functions):
    x, y = (torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in ((2, 3), (2,)))
    out = torch.zeros(2, 3, dtype=torch.float64)
    for got, expected in [
        (functions.chained(x.t(), y), x.t() ** 3 * y),
        (torch.ops.functions.cube(x) * y[0], x**3 * y[0]),
        (functions.exp(x * y[0], None), (x * y[0]).exp()),
        (functions.exp(x * y[1], out) + out, 2 * (x * y[1]).exp()),
    ]:
        seed = torch.rand_like(expected)
        torch.testing.assert_close(got, expected)
        torch.testing.assert_close(torch.autograd.grad(got, (x, y), seed), torch.autograd.grad(expected, (x, y), seed))
    assert [each.requires_grad for each in functions.product(x, 2, None)] == [True, False, False]
    with pytest.raises(RuntimeError, match="leaf Variable"):
        functions.exp(x, None)


def test_what_cannot_be_honoured_raises(ext):
    constant, learned = np.ones(2), torch.ones(2, requires_grad=True)
    constant.flags.writeable = False
    for action, message in [
        (lambda: ext.check(torch.ones(2)), "expected a matrix"),
        (lambda: ext.grow(torch.ones(2)), "cannot be resized"),
        (lambda: ext.affine(constant), "read-only"),
        (lambda: ext.affine(torch.ones(2), slope=1), "does not take the keywords slope"),
        (lambda: ext.affine(learned).sum().backward(), "no gradient passes through affine"),
        (lambda: torch.ops.kiln_test.inferred(learned, [1, 2])[0].sum().backward(), "no gradient passes"),
        (lambda: load("x", "x.cpp", is_standalone=True), "is_standalone"),
        (lambda: load("x", "x.sycl"), "x.sycl"),
        (lambda: load_inline("x", "", sycl_sources="int x;"), "sycl_sources"),
        (lambda: load_inline("x", "", functions=['a", b']), "not the name of a function"),
    ]:
        with pytest.raises(kiln.Error, match=message):
            action()


def test_inline_cuda_runs_on_the_simulator(nvrtc):
    cuda = """
      __global__ void add_one(float *x) { x[threadIdx.x] += 1; }
      torch::Tensor more(torch::Tensor x) {
        TORCH_CHECK(x.is_cuda());
        auto y = x.clone();
        add_one<<<1, y.numel()>>>(y.data_ptr<float>());
        return y;
      }"""
    module = load_inline("more", "torch::Tensor more(torch::Tensor x);", [cuda], functions="more", extra_cflags=["-O0"])
    assert kiln.cuda.staged(module.more)(torch.ones(2)).tolist() == [2, 2]
