"""The network of examples/train.lua in PyTorch, for bench/train.lua: train.py JOB.npz THREADS RATE MOMENTUM

It starts from Kiln's weights and takes the same batches. Prints elapsed seconds, processor seconds and the mean loss.
"""
import sys
import time

import numpy
import torch
import torch.nn.functional as F

job = {name: torch.from_numpy(array) for name, array in numpy.load(sys.argv[1]).items()}
torch.set_num_threads(int(sys.argv[2]))
images, labels, batches = job["images"], job["labels"].long(), job["order"].split(int(job["batch"]))


def train(batches, layout):
    filters = [job[name].permute(3, 2, 0, 1).clone(memory_format=layout) for name in ("conv1", "conv2")]
    side = images.shape[1] // 4
    linear = job["linear"].T.reshape(10, side, side, -1)
    linear = linear if layout == torch.channels_last else linear.permute(0, 3, 1, 2)
    linear = linear.reshape(10, -1).clone(memory_format=torch.contiguous_format)
    biases = [job[name].clone() for name in ("bias1", "bias2", "bias3")]
    weights = [tensor.requires_grad_() for tensor in (*filters, linear, *biases)]
    optimizer = torch.optim.SGD(weights, lr=float(sys.argv[3]), momentum=float(sys.argv[4]), foreach=True)
    total, start, processor_start = 0.0, time.perf_counter(), time.process_time()
    for picks in batches:
        x = (images[picks].float() * (2 / 255) - 1).permute(0, 3, 1, 2).contiguous(memory_format=layout)
        for conv, bias in zip(filters, biases):
            x = F.relu(F.max_pool2d(F.conv2d(x, conv, bias, padding=1), 2))
        x = x.permute(0, 2, 3, 1) if layout == torch.channels_last else x
        loss = F.cross_entropy(F.linear(x.flatten(1), linear, biases[2]), labels[picks])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    return time.perf_counter() - start, time.process_time() - processor_start, total / len(batches)


# Short trials warm PyTorch up and find its faster memory layout.
layouts = [torch.contiguous_format, torch.channels_last]
fastest = min(layouts * 2, key=lambda layout: train(batches[:10], layout)[1])
print(*train(batches, fastest))
