"""The peers' side of bench/detection.lua.

detection.py FOLDER           writes the inputs there
detection.py FOLDER THREADS   answers requests, one a line:
    time CASE PEER     the best of a few runs, in seconds
    check CASE PEER    the largest difference between the peer's result and Kiln's, read from result.npy
"""
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

folder = Path(sys.argv[1])


def save(name, array):
    np.save(folder / f"{name}.npy", np.ascontiguousarray(array, np.float32))


def write_boxes(layout, n):
    case = f"nms_{layout}_{n}"
    rng = np.random.default_rng([0, *case.encode()])
    if layout == "clustered":  # 100 objects, each proposed many times
        owner = rng.integers(100, size=n)
        size = rng.uniform(32, 256, (100, 2))[owner]
        centre = rng.uniform(0, (1333, 800), (100, 2))[owner] + size * rng.normal(0, 0.1, (n, 2))
        size = size * np.exp(rng.normal(0, 0.1, (n, 2)))
    else:  # a constant low density, so nearly every box survives
        size = rng.uniform(8, 64, (n, 2))
        centre = rng.uniform(0, 64 * n**0.5, (n, 2))
    save(case + "_a", np.hstack([centre - size / 2, centre + size / 2]))
    save(case + "_b", rng.permutation(n) / n)


def write_inputs():
    for layout in ("clustered", "sparse"):
        for n in (1000, 5000, 10000, 50000, 500000):
            write_boxes(layout, n)
    rng = np.random.default_rng([0, *b"roi_pool"])
    size = rng.uniform(32, 512, (512, 2))
    corner = rng.uniform(0, np.array([68, 50]) * 16 - 1 - size)
    save("roi_b", np.hstack([np.zeros((512, 1)), corner, corner + size]))
    save("roi_a", rng.normal(size=(1, 256, 50, 68)))
    save("roi_grad", rng.normal(size=(512, 256, 7, 7)))
    for layout, n, m, field in (("sparse", 13000, 7, 1024), ("sparse", 1000, 1000, 1024), ("dense", 1000, 1000, 64)):
        case = f"rotated_iou_{layout}_{n}x{m}"
        rng = np.random.default_rng([0, *case.encode()])
        for side, count in (("a", n), ("b", m)):
            save(f"{case}_{side}", rng.uniform((0, 0, 16, 16, -np.pi), (field, field, 128, 128, np.pi), (count, 5)))


def torchvision_call(kind, a, b):
    import torch
    from torchvision import ops

    torch.set_num_threads(int(sys.argv[2]))
    a, b = torch.from_numpy(a), torch.from_numpy(b)
    if kind == "nms":
        return lambda: ops.nms(a, b, 0.5)
    if kind == "box_iou":
        return lambda: ops.box_iou(a, a)
    if kind == "rbox_iou":  # torchvision takes degrees, turning the other way
        a, b = (boxes * torch.tensor([1, 1, 1, 1, -180 / np.pi]) for boxes in (a, b))
        return lambda: ops.box_iou(a, b, fmt="cxcywhr")
    forward = {
        "pool": lambda: ops.roi_pool(a, b, 7, 1 / 16),
        "align": lambda: ops.roi_align(a, b, 7, 1 / 16),
        "align2": lambda: ops.roi_align(a, b, 7, 1 / 16, 2),
    }[kind.split("_")[0]]
    if kind.endswith("forward"):
        return forward
    a.requires_grad_()
    y, dy = forward(), torch.from_numpy(np.load(folder / "roi_grad.npy"))
    return lambda: torch.autograd.grad(y, a, dy, retain_graph=True)[0]


def powerboxes_call(kind, variant, a, b):
    """Conversions to the types that powerboxes wants are left out of its time."""
    import powerboxes

    if kind == "nms":
        nms, scores = powerboxes.rtree_nms if variant == "rtree" else powerboxes.nms, b.astype(np.float64)
        return lambda: nms(a, scores, 0.5, 0.0)
    prefix = "parallel_" if variant == "parallel" else ""
    if kind == "box_iou":
        distance, b = getattr(powerboxes, prefix + "iou_distance"), a
    else:
        distance = getattr(powerboxes, prefix + "rotated_iou_distance")
        a, b = (boxes.astype(np.float64) * [1, 1, 1, 1, 180 / np.pi] for boxes in (a, b))
    return lambda: distance(a, b)


@cache
def call_for(case, peer):
    kind, inputs = case.split(":")
    a, b = (np.load(folder / f"{inputs}_{side}.npy") for side in "ab")
    if peer == "torchvision":
        return torchvision_call(kind, a, b)
    return powerboxes_call(kind, peer.partition("-")[2], a, b)


def best_time(call):
    times = []
    while sum(times) < 0.1:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def difference(case, peer):
    theirs, ours = np.asarray(call_for(case, peer)(), np.float64), np.load(folder / "result.npy")
    if peer.startswith("powerboxes") and not case.startswith("nms"):
        theirs = 1 - theirs
    return abs(theirs - ours).max() if theirs.shape == ours.shape else 1e300


if len(sys.argv) == 2:
    write_inputs()
else:
    for line in sys.stdin:
        request, case, peer = line.split()
        print(best_time(call_for(case, peer)) if request == "time" else difference(case, peer), flush=True)
