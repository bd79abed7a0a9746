"""How long live streams behind Traefik go without a result when a replica is killed. Needs `traefik` on the PATH."""

import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from balancer import balanced
from handvox import Client
from handvox.bench.load import Sensor
from handvox.bench.timing import moving_frames

KILLS, STREAMS, SECONDS = 5, 4, 7
FRAMES, CAMERA = moving_frames()


def longest_gap_s(address, delay_s):
    sensor = Sensor([frame.depth for frame in FRAMES], CAMERA, time.monotonic() + delay_s, SECONDS * 30)
    time.sleep(delay_s)
    with Client(address) as client:
        results = client.track((depth for _, depth in sensor.frames()), CAMERA, live=True)
        return np.diff([time.monotonic() for result in results if result.hands] + [time.monotonic()]).max()


if __name__ == "__main__":
    for kill in range(KILLS):
        with tempfile.TemporaryDirectory() as scratch, balanced(Path(scratch)) as (replicas, _, grpc):
            threading.Timer(3 + kill * 0.1, replicas[0].process.kill).start()  # at each phase of the health checks
            with ThreadPoolExecutor(STREAMS) as pool:
                gaps = pool.map(longest_gap_s, [grpc] * STREAMS, np.arange(STREAMS) * 0.21)
                print("Each stream's longest gap, s:", *(f"{gap:.2f}" for gap in gaps), flush=True)
