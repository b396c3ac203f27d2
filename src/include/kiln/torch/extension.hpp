/* Kiln's version of torch/extension.h, which the other headers under torch/ and pybind11/ stand for too. */
#ifndef KILN_TORCH_EXTENSION_HPP
#define KILN_TORCH_EXTENSION_HPP

#include <kiln/torch/aten.hpp>
#include <kiln/torch/autograd.hpp>
#include <kiln/torch/library.hpp>
#include <kiln/torch/pybind.hpp>

#endif
