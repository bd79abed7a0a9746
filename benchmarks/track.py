"""What gRPC `Track` adds to a 640x480 frame with its mesh, beside the library's tracker on one thread, taking turns."""

import time
from functools import partial
from queue import SimpleQueue
from statistics import median

from streams import server

from handvox import Client, HandEstimator, HandTracker
from handvox.timing import moving_frames

TURNS, SETTLING = 16, 6


def times_ms(work, frames, interval_s):
    times, due = [], time.perf_counter()
    for frame in frames:
        time.sleep(max((due := due + interval_s) - time.perf_counter(), 0))
        started = time.perf_counter()
        assert work(frame).hands
        times.append((time.perf_counter() - started) * 1000)
    return median(times[SETTLING:])


def main():
    frames, camera = moving_frames(30)
    tracker = HandTracker(HandEstimator(threads=1), smooth=True)
    library = partial(tracker.track, camera=camera, mesh=True)
    with server() as (_, addresses, _), Client(addresses["grpc"]) as client:

        def recording_ms():
            results = client.track(frames, camera, smooth=True, mesh=True)
            return times_ms(lambda _: next(results), frames, 0)

        def live_ms(interval_s):
            sensor = SimpleQueue()
            results = client.track(iter(sensor.get, None), camera, live=True, mesh=True)
            return times_ms(lambda frame: sensor.put(frame) or next(results), frames, interval_s)

        ways = {
            "back to back": (0, recording_ms),
            "each sent on the last one's answer": (0, partial(live_ms, 0)),
            "paced at 30 fps": (1 / 30, partial(live_ms, 1 / 30)),
        }
        for name, (interval_s, served_ms) in ways.items():
            pairs = [(times_ms(library, frames, interval_s), served_ms()) for _ in range(TURNS)]
            own, served, added = (median(each) for each in zip(*((a, b, b - a) for a, b in pairs), strict=True))
            print(f"{name}: library {own:.2f} ms, Track {served:.2f} ms, added {added:.2f} ms", flush=True)


if __name__ == "__main__":
    main()
