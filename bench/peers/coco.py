"""The peers' side of bench/coco.lua.

coco.py FOLDER TYPE write IMAGES   writes gt.json and dt.json, with about COCO's statistics
coco.py FOLDER TYPE PEER           prints the peer's time, and how far its figures are from stats.npy
"""
import importlib
import json
import os
import sys
import time
from pathlib import Path

import numpy as np

folder, iou_type, action = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
rng = np.random.default_rng([0, *b"coco"])
WIDTH, HEIGHT = 640, 480


def random_boxes(n):
    size = np.minimum(np.exp(rng.normal(3.9, 1, (n, 1)) + rng.normal(0, 0.3, (n, 2))), (630, 470))
    return np.hstack([rng.uniform(0, (WIDTH, HEIGHT) - size), size])


def scenes(images, categories, guesses):
    """Yields each image's truths and results. Categories have Zipf frequencies, and a truth is found up to 3 times."""
    frequency = 1 / np.arange(1, categories + 1)
    weight = rng.gamma(1.2, size=images)
    for image, n in enumerate(rng.multinomial(36781 * images // 5000, weight / weight.sum()).tolist(), 1):
        present = rng.choice(categories, 12, p=frequency / frequency.sum()) + 1
        truth, labels = random_boxes(n), rng.choice(present[:4], n)
        truths = [
            dict(image_id=image, category_id=label, bbox=box, area=round(box[2] * box[3] * 0.7, 2),
                 iscrowd=int(rng.random() < 0.012))
            for box, label in zip(truth.round(2).tolist(), labels.tolist())
        ]
        boxes, guessed, scores = random_boxes(guesses), rng.choice(present, guesses), rng.beta(1, 8, guesses)
        if hits := min(3 * n, guesses * 4 // 5):
            source, error = rng.integers(n, size=hits), rng.uniform(0.01, 0.25, (hits, 1))
            boxes[:hits] = abs(truth[source] + np.tile(truth[source, 2:], 2) * error * rng.normal(size=(hits, 4)))
            guessed[:hits] = labels[source]
            scores[:hits] = (1 - 3.5 * error[:, 0]) * rng.uniform(0.5, 1, hits)
        columns = zip(boxes.round(2).tolist(), guessed.tolist(), scores.round(5).tolist())
        yield truths, [dict(image_id=image, category_id=c, bbox=box, score=s) for box, c, s in columns]


def outline(box, corners):
    """Points round a rough ellipse in the box."""
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    offsets = np.stack([np.cos(angles), np.sin(angles)], 1) * rng.uniform(0.45, 0.5, (corners, 1))
    return (box[:2] + (offsets + 0.5) * box[2:]).round(2)


def add_shape(record, is_truth):
    box = record["bbox"] if is_truth else record.pop("bbox")
    if iou_type == "keypoints":
        labelled = rng.random((17, 1)) < (0.7 if is_truth else 1)
        record["keypoints"] = (np.hstack([outline(box, 17), np.full((17, 1), 2)]) * labelled).ravel().tolist()
        if is_truth:
            record["num_keypoints"] = int(labelled.sum())
        return
    from pycocotools import mask

    record["segmentation"] = [outline(box, 24).ravel().tolist()]
    if not is_truth:
        encoded = mask.frPyObjects(record["segmentation"], HEIGHT, WIDTH)[0]
        record["segmentation"] = dict(encoded, counts=encoded["counts"].decode())


def write_inputs(images):
    categories, guesses = (1, 10) if iou_type == "keypoints" else (80, 100)
    annotations, results = [], []
    for truths, found in scenes(images, categories, guesses):
        annotations += [dict(id=number, **truth) for number, truth in enumerate(truths, len(annotations) + 1)]
        results += found
    for records in () if iou_type == "bbox" else (annotations, results):
        for record in records:
            add_shape(record, records is annotations)
    dataset = dict(
        info={},
        images=[dict(id=i, width=WIDTH, height=HEIGHT, file_name=f"{i:012}.jpg") for i in range(1, images + 1)],
        annotations=annotations,
        categories=[dict(id=c, name=f"class{c}") for c in range(1, categories + 1)],
    )
    (folder / "gt.json").write_text(json.dumps(dataset))
    (folder / "dt.json").write_text(json.dumps(results))


def time_peer(peer):
    report = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the peers print their progress, some from native code
    if peer == "pycocotools":
        from pycocotools.coco import COCO as dataset
        from pycocotools.cocoeval import COCOeval as evaluator
    else:
        module = importlib.import_module(peer)
        dataset, evaluator = module.COCO, getattr(module, "COCOeval_faster", None) or module.COCOeval
    start = time.perf_counter()
    truth = dataset(str(folder / "gt.json"))
    evaluation = evaluator(truth, truth.loadRes(str(folder / "dt.json")), iou_type)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    seconds, ours = time.perf_counter() - start, np.load(folder / "stats.npy")
    difference = abs(np.array(evaluation.stats[: len(ours)]) - ours).max()
    print(f"{peer} {seconds}\n{peer}:differs {difference}", file=report, flush=True)


write_inputs(int(sys.argv[4])) if action == "write" else time_peer(action)
