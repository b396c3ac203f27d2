"""PyTorch's side of bench/basic.lua: basic.py THREADS prints each case with its best time in seconds."""
import sys
import time

import torch


def best(action, rounds, clock=time.perf_counter):
    times = []
    for _ in range(rounds):
        start = clock()
        action()
        times.append(clock() - start)
    return min(times)


def small_relu(calls=20000):
    x, relu = torch.randn(16), torch.relu

    def loop():
        for _ in range(calls):
            relu(x)

    return best(loop, 20, time.thread_time) / calls


torch.set_num_threads(int(sys.argv[1]))
big = torch.randn(1 << 24)
parts = [torch.randn(2048, 2048) for _ in range(4)]
print("relu", best(lambda: torch.relu(big), 10))
print("concat0", best(lambda: torch.cat(parts, 0), 10))
print("concat1", best(lambda: torch.cat(parts, 1), 10))
print("small", small_relu())
