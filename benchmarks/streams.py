"""Paced 640x480 gRPC streams against a server that this script starts on loopback.

Latency runs from when a frame was due to when its mesh has been decoded by the client.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from handvox import Client, Frame
from handvox.timing import moving_frames

WARM_UP_S = 1.0


@contextmanager
def server():
    """Yields the server's process, its addresses, and the seconds that it took to be ready."""
    with tempfile.NamedTemporaryFile("w+") as log:
        started = time.monotonic()
        command = [sys.executable, "-m", "handvox", "serve", "--http-port", "0", "--grpc-port", "0"]
        with subprocess.Popen(command, stderr=log) as process:
            try:
                while not (ready := re.search(r'.*"message":"ready".*\n', Path(log.name).read_text())):
                    if process.poll() is not None:
                        sys.exit(Path(log.name).read_text())
                    time.sleep(0.01)
                yield process, json.loads(ready[0]), time.monotonic() - started
            finally:
                process.terminate()


def resident_mb(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000


def cpu_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def one_stream(address, start, seconds, frames, camera):
    """The latency in milliseconds of each frame that got a mesh, after the warm-up."""

    def paced():
        for index in range(round((WARM_UP_S + seconds) * 30)):
            time.sleep(max(start + index / 30 - time.monotonic(), 0))
            yield Frame(frames[index % len(frames)].depth, start + index / 30)

    with Client(address) as client:
        return [
            (time.monotonic() - result.timestamp) * 1000
            for result in client.track(paced(), camera, live=True, mesh=True)
            if result.frame >= WARM_UP_S * 30 and result.hands and result.hands[0].vertices is not None
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", type=int, nargs="*", default=[1, 4, 6, 18])
    parser.add_argument("--seconds", type=float, default=15)
    arguments = parser.parse_args()
    (frames, camera), seconds, rng = moving_frames(), arguments.seconds, np.random.default_rng(0)
    with server() as (process, addresses, ready_s):
        print(f"ready in {ready_s:.2f} s, {resident_mb(process):.0f} MB")
        print("streams  meshes/s  served %  worst stream %  p50 ms  p99 ms  MB at 1/3  MB at end  cores: server, load")
        for count in arguments.streams:
            starts = time.monotonic() + 0.3 + rng.random(count) / 30  # sensors are not in step
            before = np.array([cpu_seconds(process.pid), cpu_seconds("self")])
            with ThreadPoolExecutor(count) as pool:
                running = [
                    pool.submit(one_stream, addresses["grpc"], start, seconds, frames, camera) for start in starts
                ]
                memory = []
                for share in (1 / 3, 2 / 3):
                    time.sleep(seconds * share)
                    memory.append(resident_mb(process))
            streams = [stream.result() for stream in running]
            served, (p50, p99) = (
                np.array([len(s) for s in streams]) / (seconds * 30),
                np.percentile(np.concatenate(streams), [50, 99]),
            )
            print(f"{count:7} {served.sum() * 30:9.0f} {served.mean() * 100:9.1f} {served.min() * 100:15.1f}", end="")
            print(f" {p50:7.1f} {p99:7.1f} {memory[0]:10.0f} {memory[1]:10.0f}", end="")
            cores = ([cpu_seconds(process.pid), cpu_seconds("self")] - before) / (seconds + WARM_UP_S)
            print(f" {cores[0]:14.2f} {cores[1]:5.2f}", flush=True)


if __name__ == "__main__":
    main()
