"""Median milliseconds from one frame to its mesh through each interface, at several resolutions, back to back."""

import time
from statistics import median
from urllib.parse import urlencode

import httpx
import numpy as np
from streams import server
from websockets.sync.client import connect

from handvox import Camera, Client, HandEstimator
from handvox.frames.decode import encode_lossless
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.clips import SENSOR, gesture, staged_scene

REPEATS = 60


def median_ms(call):
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return median(times) * 1000


def time_interfaces(addresses, depth, lens):
    camera, estimator, png, raw = Camera(**lens), HandEstimator(), encode_lossless(depth), depth.tobytes()
    query = urlencode(lens | {"mesh": True, "width": depth.shape[1], "height": depth.shape[0]})
    url = f"{addresses['http']}/v1/estimate?{query}"
    assert len(estimator.estimate(depth, camera).hands) == 1
    with (
        Client(addresses["grpc"]) as client,
        httpx.Client(trust_env=False) as http,
        connect(f"{addresses['http'].replace('http', 'ws')}/v1/track?{query}&packed=true", proxy=None) as socket,
    ):
        tracked = client.track([depth] * REPEATS, camera, mesh=True)
        return {
            "library": median_ms(lambda: estimator.estimate(depth, camera, mesh=True)),
            "gRPC Estimate": median_ms(lambda: client.estimate(depth, camera, mesh=True)),
            "REST, raw": median_ms(lambda: http.post(url, content=raw).raise_for_status()),
            "REST, PNG": median_ms(lambda: http.post(url, content=png).raise_for_status()),
            "gRPC Track": median_ms(lambda: next(tracked)),
            "WebSocket": median_ms(lambda: socket.send(raw) or socket.recv()),
        }


if __name__ == "__main__":
    scene = staged_scene(gesture(0.3), np.array([-0.12, 0.02, 0.55]), -0.3)
    with server() as (_, listening, _):
        for zoom in (0.4, 1, 3):
            frame = capture(np.random.default_rng(0), scene, zoom=zoom, sensor=SENSOR).depth
            times = time_interfaces(listening, np.rint(frame.values * 1000).astype(np.uint16), vars(frame.pinhole))
            print("{1}x{0}:".format(*frame.values.shape), ", ".join(f"{name} {ms:.1f}" for name, ms in times.items()))
