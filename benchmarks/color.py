"""The color model beside MediaPipe on single pictures, taking turns: python benchmarks/color.py PYTHON

PYTHON is that of an environment with mediapipe==0.10.21, which cannot share handvox's.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

from handvox import HandEstimator
from handvox_models.synthesis.photos import staged_photo

TURNS = 8
MEDIAPIPE = """
import sys, time, mediapipe, numpy
pictures, model = numpy.load(sys.argv[1]), mediapipe.solutions.hands.Hands(static_image_mode=True, max_num_hands=1)
for _ in sys.stdin:
    times = []
    for picture in pictures:
        started = time.perf_counter()
        if model.process(picture).multi_hand_landmarks:  # a miss skips its second network
            times.append(time.perf_counter() - started)
    print(*times, flush=True)
"""


def seconds(estimator, pictures, **options):
    for picture in pictures:
        started = perf_counter()
        assert estimator.estimate(picture, **options).hands
        yield perf_counter() - started


if __name__ == "__main__":
    pictures = np.array([staged_photo(index / 16, 256, index % 5 / 5 - 0.4) for index in range(16)])
    estimator, times = HandEstimator("color"), {"MediaPipe": [], "joints": [], "joints and cloud": []}
    with tempfile.TemporaryDirectory() as scratch:
        np.save(path := Path(scratch) / "pictures.npy", pictures)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.argv[1], "-c", MEDIAPIPE, path], text=True, **pipes) as other:
            for _ in range(TURNS):
                print(file=other.stdin, flush=True)
                times["MediaPipe"] += map(float, other.stdout.readline().split())
                times["joints"] += seconds(estimator, pictures)
                times["joints and cloud"] += seconds(estimator, pictures, cloud=True)
    for name, each in times.items():
        print(f"{name}: {median(each) * 1000:.2f} ms, of {len(each)}")
