"""Shipped models on GPU backends: latency, throughput, and how much the streams overlap.

    python benchmarks/gpu.py [--model NAME ...] [--backend NAME ...]

The frames are real where HANDVOX_REAL_DATA names a folder that has them, and otherwise rendered, as rgbd's are.
"""

import argparse
import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
from torch.profiler import ProfilerActivity, profile

from handvox import Camera, Frame, HandEstimator, HandTracker
from handvox.bundles.bundle import PAIRED, SHIPPED, Bundle
from handvox.demo import CLIP
from handvox.estimator import Request
from handvox.frames.decode import decode_depth
from handvox.frames.picture import decode_picture
from handvox.options import Options
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.clips import gesture, staged_scene
from handvox_models.synthesis.photos import picture_beside, staged_photo
from handvox_models.synthesis.sensors import Sensor

MODELS = [*sorted(path.name for path in SHIPPED.iterdir()), PAIRED]
FRAMES, THREADS = 16, 3


def with_a_picture(index):
    rng, scene = np.random.default_rng(index), staged_scene(gesture(index / FRAMES), np.array([-0.1, 0, 0.46]), -0.2)
    depth, view = capture(rng, scene, sensor=Sensor()).depth, picture_beside(rng, scene)
    return Frame(depth.values, camera=Camera(*depth.pinhole.values, color=view.camera), color=view.pixels)


def frames_for(model):
    """Sixteen frames of the kind that the model takes, each with a hand."""
    real = Path(os.environ.get("HANDVOX_REAL_DATA", "")) / "real"
    if model == PAIRED:
        return [*map(with_a_picture, range(FRAMES))]
    if Bundle.open(model).takes_pictures:
        paths = sorted(real.glob("color_crops/grasp/*.jpg"))[:FRAMES]
        pictures = [decode_picture(path.read_bytes()) for path in paths]
        return [Frame(color=each) for each in pictures or [staged_photo(index / FRAMES) for index in range(FRAMES)]]
    folder = real / "sr305" if (real / "sr305").is_dir() else CLIP
    camera = Camera(**json.loads((folder / "camera.json").read_text()))
    return [Frame(decode_depth(path.read_bytes()), camera=camera) for path in sorted(folder.glob("*.png"))[:FRAMES]]


def milliseconds(estimate, frames):
    """The median from a frame to its mesh, after a round that warms up."""
    times = []
    for frame in frames * 3:
        started = time.perf_counter()
        estimate(frame, mesh=True)
        times.append(time.perf_counter() - started)
    return 1000 * median(times[len(frames) :])


def frames_a_second(estimator, frames, batches):
    def one_batch(_):
        batch = islice(cycle(frames), estimator.backend.batch_size)
        return len(estimator.answer_all([Request(frame, None, Options(mesh=True)) for frame in batch]))

    started = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        return sum(pool.map(one_batch, range(batches))) / (time.perf_counter() - started)


def traced_kernels(work):
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        work()
    with tempfile.TemporaryDirectory() as scratch:
        profiler.export_chrome_trace(f"{scratch}/trace.json")
        events = json.loads(Path(f"{scratch}/trace.json").read_text())["traceEvents"]
    return [(event["ts"], event["ts"] + event["dur"]) for event in events if event.get("cat") == "kernel"]


def overlap_share(kernels):
    """Of the time in which one of these (start, end) runs, the share in which two or more do."""
    running, last, busy, shared = 0, 0, 0, 0
    for moment, change in sorted([*((start, 1) for start, _ in kernels), *((end, -1) for _, end in kernels)]):
        busy, shared = busy + (running > 0) * (moment - last), shared + (running > 1) * (moment - last)
        running, last = running + change, moment
    return shared / busy


def report(model, backend):
    estimator, frames = HandEstimator(model, backend), frames_for(model)
    single, tracked = (
        milliseconds(estimator.estimate, frames),
        milliseconds(HandTracker(estimator).track, frames[:1] * FRAMES),
    )
    frames_a_second(estimator, frames, THREADS)
    text = (
        f"{model} on {backend} ({estimator.backend.device}): a mesh in {single:.2f} ms, tracked in {tracked:.2f} ms;"
        f" {frames_a_second(estimator, frames, 4 * THREADS):.0f} frames a second in batches"
    )
    if backend in ("cuda", "tensorrt"):
        share = overlap_share(traced_kernels(lambda: frames_a_second(estimator, frames, 2 * THREADS)))
        text += f"; kernels overlap {share:.0%} of the time"
    return text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", nargs="+", default=MODELS)
    parser.add_argument("--backend", nargs="+", default=["cuda", "torch"])
    args = parser.parse_args()
    for model in args.model:
        for backend in args.backend:
            print(report(model, backend), flush=True)
