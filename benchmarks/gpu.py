"""Each shipped model under `--backend cuda`, beside eager serial PyTorch: latency, throughput and stream overlap."""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torch.profiler import ProfilerActivity, profile

from handvox import HandEstimator
from handvox.bench.timing import moving_frames, time_paths
from handvox.bundles.bundle import SHIPPED
from handvox.estimator import Request
from handvox.options import Options

THREADS = 3


def frames_a_second(estimator, batches):
    frames, camera = moving_frames(estimator.backend.batch_size)

    def one_batch(_):
        return estimator.answer_all([Request(frame, camera, Options(mesh=True)) for frame in frames])

    started = time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        found = sum(bool(result.hands) for results in pool.map(one_batch, range(batches)) for result in results)
    return found / (time.perf_counter() - started)


def overlap_share(estimator):
    """Of the time in which a kernel runs, the share in which two or more do."""
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        frames_a_second(estimator, 2 * THREADS)
    with tempfile.TemporaryDirectory() as scratch:
        profiler.export_chrome_trace(f"{scratch}/trace.json")
        kernels = [
            e for e in json.loads(Path(f"{scratch}/trace.json").read_text())["traceEvents"] if e.get("cat") == "kernel"
        ]
    running, last, busy, shared = 0, 0, 0, 0
    for moment, change in sorted([*((e["ts"], 1) for e in kernels), *((e["ts"] + e["dur"], -1) for e in kernels)]):
        busy, shared = busy + (running > 0) * (moment - last), shared + (running > 1) * (moment - last)
        running, last = running + change, moment
    return shared / busy


if __name__ == "__main__":
    for model in sorted(path.name for path in SHIPPED.iterdir()):
        for backend in sys.argv[1:] or ("cuda", "torch"):
            loaded = HandEstimator(model, backend)
            milliseconds = time_paths(loaded, 50)[0]["frame to mesh"]["total"]
            print(f"{model} on {backend} ({loaded.backend.device}): {milliseconds:.2f} ms from frame to mesh,", end=" ")
            print(f"{frames_a_second(loaded, 12):.0f} frames a second in batches", end="")
            print(f", kernels overlap {overlap_share(loaded):.0%} of the time" if backend == "cuda" else "", flush=True)
