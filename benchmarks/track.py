"""What gRPC `Track` adds to a 640x480 frame with its mesh, beside the library's tracker on one thread, taking turns."""

import time
from functools import partial
from statistics import median

from streams import server

from handvox import Client, HandEstimator, HandTracker
from handvox.bench.timing import moving_frames

TURNS, SETTLING = 24, 6
FRAMES, CAMERA = moving_frames(30)


def back_to_back_ms(track):
    """From one result to the next."""
    answered = [time.perf_counter() for result in track(FRAMES) if result.hands]
    assert len(answered) == len(FRAMES)
    return median(b - a for a, b in zip(answered[SETTLING:], answered[SETTLING + 1 :], strict=False)) * 1000


def paced_ms(track):
    """From when a 30 fps sensor hands a frame over until the caller has its result."""
    handed = []

    def sensor():
        due = time.perf_counter()
        for frame in FRAMES:
            time.sleep(max((due := due + 1 / 30) - time.perf_counter(), 0))
            handed.append(time.perf_counter())
            yield frame

    times = [time.perf_counter() - handed[result.frame] for result in track(sensor()) if result.hands]
    return median(times[SETTLING:]) * 1000


def main():
    estimator = HandEstimator(threads=1)

    def library(frames):
        tracker = HandTracker(estimator, smooth=True)
        return (tracker.track(frame, CAMERA, mesh=True) for frame in frames)

    with server() as (_, addresses, _), Client(addresses["grpc"]) as client:
        for name, timed, live in ("back to back", back_to_back_ms, False), ("paced at 30 fps", paced_ms, True):
            remote = partial(client.track, camera=CAMERA, live=live, smooth=True, mesh=True)
            pairs = [(timed(library), timed(remote)) for _ in range(TURNS)]
            own, served, added = (median(each) for each in zip(*((a, b, b - a) for a, b in pairs), strict=True))
            print(f"{name}: library {own:.2f} ms, Track {served:.2f} ms, added {added:.2f} ms", flush=True)


if __name__ == "__main__":
    main()
