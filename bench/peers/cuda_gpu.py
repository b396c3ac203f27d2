"""CuPy's side of bench/cuda_gpu.lua: prints each measure's best time in seconds."""
import sys
import time

import cupy
import cupyx
import numpy

source = sys.argv[1]
launches, elements, rounds = map(int, sys.argv[2:5])

saxpy = cupy.RawKernel(source, "saxpy")
cooperative_saxpy = cupy.RawKernel(source, "saxpy", enable_cooperative_groups=True)
host = cupyx.empty_pinned(elements, numpy.float32)
host[:] = 1
x, y = cupy.asarray(host), cupy.zeros(elements, numpy.float32)
stream = cupy.cuda.get_current_stream()
two, few, many = numpy.float32(2), numpy.int32(32), numpy.int32(elements)


def launch(kernel):
    for _ in range(launches):
        kernel((1,), (32,), (y, x, two, few))


def allocate():
    for _ in range(launches):
        cupy.empty(1024, numpy.float32)


measures = {
    "launch": lambda: launch(saxpy),
    "cooperative": lambda: launch(cooperative_saxpy),
    "allocate": allocate,
    "saxpy": lambda: saxpy(((elements + 255) // 256,), (256,), (y, x, two, many)),
    "fill": lambda: y.fill(1),
    "copy": lambda: y.data.copy_from_device_async(x.data, x.nbytes, stream),
    "upload": lambda: x.set(host, stream=stream),
    "download": lambda: x.get(out=host, stream=stream),
}
for name, work in measures.items():
    best = float("inf")
    for _ in range(rounds + 1):
        start = time.perf_counter()
        work()
        cupy.cuda.runtime.deviceSynchronize()
        best = min(best, time.perf_counter() - start)
    print(name, best)
