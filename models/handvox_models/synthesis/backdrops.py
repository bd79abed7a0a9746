"""Real depth frames with no hand, to stand behind rendered scenes."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from handvox.errors import BadDataError
from handvox.frames.pinhole import DepthImage, Pinhole
from handvox.frames.sources import read_frames
from handvox.frames.view import View
from handvox.numerics.arrays import Floats
from handvox_models.datasets.base import reading

_MOST_FRAMES = 400  # of each folder


@dataclass(frozen=True, eq=False)
class Backdrop:
    """A real frame, stretched over a scene's picture. Scaling its depth makes furniture the size of a hand."""

    depth: DepthImage  # its pinhole takes the scene's rays to its pixels, and its unit holds the scale

    def seen_by(self, pinhole: Pinhole, width: int, height: int) -> Floats:
        """(height, width) metres, from the nearest pixels."""
        own = self.depth.pinhole
        rows = np.rint((np.arange(height) - pinhole.cy) * own.fy / pinhole.fy + own.cy).astype(np.int64)
        columns = np.rint((np.arange(width) - pinhole.cx) * own.fx / pinhole.fx + own.cx).astype(np.int64)
        return self.depth.sample_m(rows, columns)

    def mirrored(self) -> "Backdrop":
        return Backdrop(replace(self.depth, pinhole=replace(self.depth.pinhole, fx=-self.depth.pinhole.fx)))


class Backdrops:
    """The frames under a folder. Each subfolder with a `camera.json` is one place, and is drawn about as often."""

    def __init__(self, root: Path) -> None:
        self._places: list[list[DepthImage]] = []
        for folder in sorted(path.parent for path in root.rglob("camera.json")):
            with reading(folder):
                frames = zip(range(_MOST_FRAMES), read_frames(folder), strict=False)
                self._places.append([View.of(frame, None).depth for _, frame in frames])
        if not self._places:
            raise BadDataError(f"{root} holds no folder of depth frames with a camera.json")
        weights = np.array([len(frames) for frames in self._places]) ** 0.3
        self._shares = weights / weights.sum()

    def random(self, rng: Generator, pinhole: Pinhole, width: int, height: int, behind_m: Floats | None) -> Backdrop:
        """Flipped or turned to fill this camera's picture, and scaled to lie just behind the point `behind_m`."""
        frames = self._places[rng.choice(len(self._places), p=self._shares)]
        frame = frames[rng.integers(len(frames))]
        values = np.ascontiguousarray(frame.values.T) if rng.random() < 0.15 else frame.values
        stored = np.array(values.shape[::-1])
        per_pixel = (stored / (width, height)).min() * rng.uniform(0.7, 1) * rng.uniform(0.85, 1, 2)
        middle = stored / 2 + (stored - per_pixel * (width, height)) * rng.uniform(-0.5, 0.5, 2)
        per_pixel *= rng.choice([-1, 1]), -1 if rng.random() < 0.15 else 1
        cx, cy = middle + per_pixel * (pinhole.cx - width / 2, pinhole.cy - height / 2)
        own = Pinhole(pinhole.fx * per_pixel[0], pinhole.fy * per_pixel[1], cx, cy)
        z_m = Backdrop(DepthImage(values, own, frame.unit_m, frame.limit)).seen_by(*_window(behind_m))
        scale = np.exp(rng.uniform(np.log(0.35), np.log(1.5)))
        if z_m.any() and (behind_m is not None or rng.random() < 0.6):
            gap_m = rng.uniform(0.02, 0.1) if rng.random() < 0.5 else rng.uniform(0.1, 0.8)
            nearest_m = rng.uniform(0.25, 1) if behind_m is None else behind_m[2] + gap_m
            scale = np.clip(nearest_m / np.percentile(z_m[z_m > 0], 10), 0.2, 4)
        return Backdrop(DepthImage(values, own, frame.unit_m * float(scale), frame.limit))


def _window(centre_m: Floats | None) -> tuple[Pinhole, int, int]:
    """A camera of 16 x 16 pixels that sees 0.2 m around a point or, without one, the middle of the view."""
    if centre_m is None:
        return Pinhole(20, 20, 7.5, 7.5), 16, 16
    x, y, z = (centre_m * 80).tolist()
    return Pinhole(z, z, 7.5 - x, 7.5 - y), 16, 16
