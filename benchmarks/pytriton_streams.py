"""The 30 fps streams that `handvox serve` holds, beside the same pipeline behind PyTriton, taking turns on loopback.

It needs an environment of its own, since PyTriton needs NumPy 1: pip install . && pip install nvidia-pytriton==0.7.0
Triton must load that Python's own libpython; if the system has another, put its folder first in LD_LIBRARY_PATH.
"""

import argparse
import itertools
import os
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from statistics import median

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from streams import server
from tritonclient import grpc as triton_client

from handvox import Frame, HandEstimator, HandTracker
from handvox.bench.load import Target, offer, sender
from handvox.bench.timing import moving_frames
from handvox.system.cores import default_workers

FRAMES, CAMERA = moving_frames()
STREAM_IDS = itertools.count()


def serve_by_triton(http_port, grpc_port):
    """As `handvox serve` has it: a one-thread worker for each core, and a tracker for each stream."""
    from pytriton.model_config import ModelConfig, Tensor
    from pytriton.triton import Triton, TritonConfig

    estimator = HandEstimator(threads=1)
    estimator.verify()
    trackers = defaultdict(lambda: HandTracker(estimator, smooth=True))

    def answer(request):
        frame = Frame(request["depth"], request["timestamp"].item())
        hands = trackers[request["stream"].item()].track(frame, CAMERA, mesh=True).hands
        return {name: np.array([getattr(hand, name) for hand in hands], "f4").ravel() for name in outputs}

    inputs = {"depth": (np.uint16, (-1, -1)), "timestamp": (np.float64, (1,)), "stream": (np.int64, (1,))}
    outputs = ("joints", "pixels", "confidence", "vertices")
    addresses = {"http_address": "127.0.0.1", "grpc_address": "127.0.0.1", "allow_metrics": False}
    with Triton(config=TritonConfig(http_port=http_port, grpc_port=grpc_port, **addresses)) as triton:
        triton.bind(
            "hands",
            [lambda requests: list(map(answer, requests)) for _ in range(default_workers())],
            [Tensor(name=name, dtype=dtype, shape=shape) for name, (dtype, shape) in inputs.items()],
            [Tensor(name=name, dtype=np.float32, shape=(-1,)) for name in outputs],
            config=ModelConfig(batching=False),
        )
        print("ready", flush=True)
        sys.stdin.read()


@contextmanager
def triton_server():
    with socket.create_server(("127.0.0.1", 0)) as http, socket.create_server(("127.0.0.1", 0)) as grpc:
        ports = [str(each.getsockname()[1]) for each in (http, grpc)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, __file__, "--serve", *ports], text=True, **pipes) as process:
        if "ready\n" not in process.stdout:
            sys.exit("PyTriton did not start")
        yield f"127.0.0.1:{ports[1]}"
        process.communicate()


def triton_sender(address):
    """A stream's frames go one at a time, as its tracker needs; a late sender takes the newest."""

    def answers(sensor):
        stream = np.array([next(STREAM_IDS)])
        with triton_client.InferenceServerClient(address) as client:
            for due, depth in sensor.frames(skipping=True):
                arrays = {
                    "depth": (depth, "UINT16"),
                    "timestamp": (np.array([due]), "FP64"),
                    "stream": (stream, "INT64"),
                }
                inputs = [
                    triton_client.InferInput(name, array.shape, kind).set_data_from_numpy(array)
                    for name, (array, kind) in arrays.items()
                ]
                if client.infer("hands", inputs).as_numpy("vertices").size:
                    yield due

    return answers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--serve", type=int, nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--turns", type=int, default=3)
    arguments, depths = parser.parse_args(), [frame.depth for frame in FRAMES]
    if arguments.serve:
        return serve_by_triton(*arguments.serve)
    with server() as (_, addresses, _), triton_server() as address:
        senders = {"handvox": sender(Target.of(addresses["grpc"])), "PyTriton": triton_sender(address)}
        most, streams = dict.fromkeys(senders, 0), 0
        print("Medians of the turns. A load is held if it is in most of them.")
        print("streams  server    served %  p50 ms  p99 ms  held")
        while (streams := streams + 1) <= max(most.values()) + 2:
            outcomes = defaultdict(list)
            for _, (name, answers) in itertools.product(range(arguments.turns), senders.items()):
                outcomes[name].append(offer(answers, depths, CAMERA, streams, arguments.seconds))
            for name, turns in outcomes.items():
                held = sum(got.held for got in turns)
                rows = [(got.served.mean() * 100, got.percentile_ms(50), got.percentile_ms(99)) for got in turns]
                figures = " ".join(f"{median(column):7.1f}" for column in zip(*rows, strict=True))
                print(f"{streams:7}  {name:10} {figures}  {held} of {len(turns)}", flush=True)
                most[name] = streams if 2 * held > len(turns) else most[name]
    return print("Streams held:", ", ".join(f"{name} {count}" for name, count in most.items()))


if __name__ == "__main__":
    main()
