"""Paced 640x480 streams against a server that this script starts on loopback, with its start-up time and memory."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from handvox.bench.load import Target, offer, sender
from handvox.bench.timing import moving_frames


@contextmanager
def server(*flags):
    """Yields the server's process, its addresses with the path of its log, and the seconds that it took to be ready."""
    with tempfile.NamedTemporaryFile("w+") as log:
        started = time.monotonic()
        command = [sys.executable, "-m", "handvox", "serve", "--http-port", "0", "--grpc-port", "0", *flags]
        with subprocess.Popen(command, stderr=log) as process:
            try:
                while not (ready := re.search(r'.*"message":"ready".*\n', Path(log.name).read_text())):
                    if process.poll() is not None:
                        sys.exit(Path(log.name).read_text())
                    time.sleep(0.01)
                yield process, json.loads(ready[0]) | {"log": log.name}, time.monotonic() - started
            finally:
                process.terminate()


def resident_mb(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("streams", type=int, nargs="*", default=[1, 4, 6, 18])
    parser.add_argument("--seconds", type=float, default=15)
    arguments, (frames, camera) = parser.parse_args(), moving_frames()
    with server() as (process, addresses, ready_s):
        print(f"ready in {ready_s:.2f} s, {resident_mb(process):.0f} MB")
        print("streams  meshes/s  served %  worst stream %  p50 ms  p99 ms  MB at end")
        for count in arguments.streams:
            answers = sender(Target.of(addresses["grpc"]))
            got = offer(answers, [frame.depth for frame in frames], camera, count, arguments.seconds)
            print(
                f"{count:7} {got.served.sum() * 30:9.0f} {got.served.mean() * 100:9.1f} {got.served.min() * 100:15.1f}",
                end="",
            )
            print(
                f" {got.percentile_ms(50):7.1f} {got.percentile_ms(99):7.1f} {resident_mb(process):10.0f}", flush=True
            )


if __name__ == "__main__":
    main()
