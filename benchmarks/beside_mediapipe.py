"""Each model beside MediaPipe Hands on the same frames, taking turns.

    python benchmarks/beside_mediapipe.py PYTHON FOLDER...

PYTHON is that of an environment with mediapipe==0.10.21, which cannot share handvox's. Each folder is a clip of depth
with its aligned pictures. Times are medians over the frames in which a hand is found, from decoded pixels.
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

from handvox import HandEstimator, HandTracker, read_frames

TURNS = 3
ROWS = {"depth": {"mesh": True}, "color": {}, "rgbd": {"mesh": True}}


def seconds(answer, frames, options):
    for frame in frames:
        started = perf_counter()
        if answer(frame, **options).hands:
            yield perf_counter() - started


def compare(peer, estimators, frames, pictures):
    times = defaultdict(list)
    for turn in range(TURNS + 1):
        for mode in ("single", "tracked"):
            print(mode, pictures, file=peer.stdin, flush=True)
            times["MediaPipe", mode] += map(float, peer.stdout.readline().split())
            for name, estimator in estimators.items():
                answer = estimator.estimate if mode == "single" else HandTracker(estimator).track
                times[name, mode] += seconds(answer, frames, ROWS[name])
        if not turn:  # which warms both up
            times.clear()
    for (name, mode), each in times.items():
        share = median(each) / median(times["MediaPipe", mode])
        what = f"{name}, {'mesh' if ROWS.get(name) else 'joints'}, {mode}"
        print(f"  {what:28} {median(each) * 1000:6.2f} ms  {share:.2f} of MediaPipe's  ({len(each) // TURNS} frames)")


if __name__ == "__main__":
    estimators = {name: HandEstimator(name) for name in ROWS}
    command = [sys.argv[1], Path(__file__).with_name("mediapipe_hands.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with tempfile.TemporaryDirectory() as scratch, subprocess.Popen(command, text=True, **pipes) as peer:
        for folder in sys.argv[2:]:
            frames = list(read_frames(folder, color=True))
            np.save(pictures := Path(scratch) / "pictures.npy", [frame.color for frame in frames])
            print(folder)
            compare(peer, estimators, frames, pictures)
