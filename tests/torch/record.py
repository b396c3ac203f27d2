"""Writes expected.txt from methods.cpp, with the real PyTorch. Run it after changing that file."""
import pathlib

import torch.utils.cpp_extension

here = pathlib.Path(__file__).parent
module = torch.utils.cpp_extension.load("kiln_methods", [str(here / "methods.cpp")], extra_cflags=["-O0"])
(here / "expected.txt").write_text("".join(line + "\n" for line in module.results("cpu")))
