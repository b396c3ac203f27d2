"""The peers' side of bench/ops_gpu.lua: ops_gpu.py FOLDER DEVICE CALLS ROUNDS

For each NAME.npz in the folder that has a peer, prints NAME, the peer, and the best time of one call in seconds.
"""
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torchvision import ops

folder, device = Path(sys.argv[1]), sys.argv[2]
calls, rounds = map(int, sys.argv[3:5])


def nms(boxes, scores):
    return ops.nms(boxes, scores, 0.5)


def group_points(features, chosen):
    flat = chosen.flatten(1).unsqueeze(1).expand(-1, features.size(1), -1)
    return features.gather(2, flat).unflatten(2, chosen.shape[1:])


TORCHVISION = {
    "nms_few": nms,
    "nms_clustered": nms,
    "nms_sparse": nms,
    "batched_nms": lambda boxes, scores, labels: ops.batched_nms(boxes, scores, labels, 0.5),
    "box_iou": ops.box_iou,
    "roi_pool": lambda x, regions: ops.roi_pool(x, regions, 7, 1 / 16),
    "roi_align": lambda x, regions: ops.roi_align(x, regions, 7, 1 / 16),
    "rbox_iou": lambda a, b: ops.box_iou(a, b, fmt="cxcywhr"),
}
PYTORCH = {
    "relu": torch.relu,
    "conj": torch.conj_physical,
    "concat_rows": lambda a, b: torch.cat((a, b), 0),
    "concat_columns": lambda a, b: torch.cat((a, b), 1),
    "group_points": group_points,
    "tensor_scale": lambda x: x * 2,
    "tensor_add": torch.add,
}
WITH_GRADIENT = {"relu", "roi_pool", "roi_align", "group_points"}


def best_time(work):
    best = float("inf")
    for _ in range(rounds + 1):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        best = min(best, time.perf_counter() - start)
    return best / calls


def share_that_differs(ours, theirs):
    """A peer that rounds differently may keep a few other boxes, or take another cell into a few bins."""
    if ours.dtype == np.int64:
        return len(np.setxor1d(ours, theirs)) / len(ours)
    return 1 - np.isclose(ours, theirs, rtol=1e-3, atol=1e-3).mean()


def measure(name, peer, call, arrays):
    inputs = [torch.from_numpy(arrays[f"input{i}"]).to(device) for i in range(1, len(arrays))]
    if name == "rbox_iou":  # torchvision takes degrees, turning the other way
        for boxes in inputs:
            boxes[:, 4] *= -180 / np.pi
    differing = share_that_differs(arrays["result"], call(*inputs).cpu().numpy())
    if differing > 1e-3:
        return print(name, f"DIFFERS from {peer} in {differing:.1%} of the result")
    print(name, peer, best_time(lambda: call(*inputs)))

    def both_ways():
        result = call(*inputs)
        torch.autograd.grad(result, inputs[0], result.detach())

    if name in WITH_GRADIENT:
        inputs[0].requires_grad_()
        print(name + "+gradient", peer, best_time(both_ways))


for peer, table in ("torchvision", TORCHVISION), ("PyTorch", PYTORCH):
    for name, call in table.items():
        path = folder / f"{name}.npz"
        try:
            if path.exists():
                measure(name, peer, call, np.load(path))
        except (RuntimeError, ValueError) as error:  # an older torchvision has no rotated boxes
            print(name, f"NO PEER: {peer} failed:", str(error).splitlines()[0])
