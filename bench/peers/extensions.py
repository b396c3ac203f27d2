"""PyTorch's side of extensions.lua: extensions.py SOURCE FOLDER [calls]. It prints "name value" lines."""
import os
import sys
import time
import timeit

import torch
import torch.utils.cpp_extension

source, folder = sys.argv[1:3]
os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]  # for ninja
os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "8.6")
os.environ["TORCH_NO_COMPILER_WRAPPER"] = "1"  # ccache would make a cold build a warm one
os.makedirs(folder, exist_ok=True)
start = time.perf_counter()
module = torch.utils.cpp_extension.load("add", [source], build_directory=folder, extra_cflags=["-O3"])
print("load", time.perf_counter() - start)

a = torch.ones(4)
if source.endswith(".cpp"):
    assert module.add(a, a)[0] == 2
for name in ("add", "count") if "calls" in sys.argv else ():
    names = {"f": getattr(module, name), "a": a}
    print(name, min(timeit.repeat("f(a, a)", number=100000, repeat=9, globals=names)) / 100000)
