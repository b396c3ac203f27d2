"""Writes expected.txt from functions.cc, with the real Paddle. Run it after changing that file."""
import pathlib

import paddle
import paddle.utils.cpp_extension

here = pathlib.Path(__file__).resolve().parent
module = paddle.utils.cpp_extension.load("kiln_functions", [str(here / "functions.cc")], extra_cxx_cflags=["-O0"])
(here / "expected.txt").write_bytes(module.results(paddle.ones([1])).numpy().tobytes())
