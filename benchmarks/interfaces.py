"""Median milliseconds for a frame, for each feature through each interface, back to back, as a Markdown table."""

import time
from collections import defaultdict
from statistics import median
from urllib.parse import urlencode

import httpx
from samples import aligned_picture, depth_frame, encoded, picture
from streams import server
from websockets.sync.client import connect

from handvox import Camera, Client, Frame, HandEstimator, HandTracker

TURNS, REPEATS = 3, 9
MESH, COLOR = {"mesh": True}, {"model": "color"}


def cases():
    """Each one's name, frame, intrinsics, options and number of hands, and any picture beside its depth."""
    vga = depth_frame(640, 480)
    yield "Joints", *vga, {}, 1
    yield "Mesh", *vga, MESH, 1
    for width, height in (256, 192), (1920, 1080):
        yield f"Mesh, {width}x{height}", *depth_frame(width, height), MESH, 1
    yield "Mesh, two hands", *depth_frame(640, 480, hands=2), MESH, 2
    yield "Mesh, no hand", vga[0].clip(1500), vga[1], MESH, 0
    yield "Mesh, distorted lens", vga[0], vga[1] | {"distortion": (0.05, 0, 0, 0)}, MESH, 1
    yield "`openxr`, `gestures`", *vga, {"openxr": True, "gestures": True}, 1
    for output in "cloud", "occupancy":
        yield f"`{output}`", *vga, {output: True}, 1
    for name in "none", "dispvox", "nrga++", "nrga":
        yield f"Mesh by `{name}`", *vga, MESH | {"registration": name}, 1
    for width, height in (256, 192), (640, 480), (1920, 1080):
        yield f"Colour, {width}x{height}", picture(width, height), {}, COLOR, 1
    for points in 1024, 16384:
        yield f"Colour, cloud of {points:,}", picture(640, 480), {}, COLOR | {"cloud": True, "cloud_points": points}, 1
    for size in (640, 480), (1920, 1080):
        yield (
            "`rgbd` mesh, {}x{}".format(*size),
            *depth_frame(*size),
            MESH | {"model": "rgbd"},
            1,
            aligned_picture(*size),
        )


def time_interfaces(addresses, estimator, frame, lens, options, hands, color=None):
    camera, tracker, raw = Camera(**lens) if lens else None, HandTracker(estimator), frame.tobytes()
    file = encoded(frame, "PNG" if lens else "JPEG")
    values = lens | options | {"width": frame.shape[1], "height": frame.shape[0]}
    messages, bodies = [raw], ({"content": raw}, {"content": file})
    if color is not None:
        frame, messages = Frame(frame, color=color), [raw, color.tobytes()]
        bodies = [{"files": {"frame": a, "color": b}} for a, b in (messages, (file, encoded(color, "JPEG")))]
    query = urlencode({key: ",".join(map(str, own)) if isinstance(own, tuple) else own for key, own in values.items()})
    url, times = f"{addresses['http']}/v1/estimate?{query}", defaultdict(list)
    assert len(estimator.estimate(frame, camera, **options).hands) == hands
    with (
        Client(addresses["grpc"]) as client,
        httpx.Client(trust_env=False) as http,
        connect(
            f"{addresses['http'].replace('http', 'ws')}/v1/track?{query}&packed=true&with_color={color is not None}",
            proxy=None,
        ) as socket,
    ):
        ways = {
            "Library": lambda: estimator.estimate(frame, camera, **options),
            "gRPC `Estimate`": lambda: client.estimate(frame, camera, **options),
            "REST, raw": lambda: http.post(url, **bodies[0]).raise_for_status(),
            "REST, file": lambda: http.post(url, **bodies[1]).raise_for_status(),
            "Tracker": lambda: tracker.track(frame, camera, **options),
            "WebSocket": lambda: ([*map(socket.send, messages)], socket.recv()),
            "gRPC `Track`": lambda: next(tracked),
        }
        for _ in range(TURNS):
            for name, call in ways.items():
                tracked = client.track([frame] * REPEATS, camera, **options) if "`Track`" in name else None
                for _ in range(REPEATS):
                    started = time.perf_counter()
                    call()
                    times[name].append(time.perf_counter() - started)
    return {name: median(each) * 1000 for name, each in times.items()}


if __name__ == "__main__":
    estimators = {name: HandEstimator(name) for name in ("depth", "color", "rgbd")}
    with server() as (_, listening, _):
        for index, (title, *case) in enumerate(cases()):
            row = time_interfaces(listening, estimators[case[2].get("model", "depth")], *case)
            if not index:
                print("| Feature |", " | ".join(row), "|\n|" + "---|" * (len(row) + 1))
            print(f"| {title} |", " | ".join(f"{ms:.1f}" for ms in row.values()), "|", flush=True)
