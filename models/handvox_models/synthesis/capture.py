"""Labelled depth frames: a scene, through a sensor, as a user might crop or mask it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from handvox.frames.pinhole import DepthImage, Pinhole
from handvox.hand.model import PosedHand
from handvox.numerics.arrays import Array, Floats
from handvox_models.synthesis.meshes import ARM, FIRST_HAND, SCENERY
from handvox_models.synthesis.raster import rasterize
from handvox_models.synthesis.scenes import Scene
from handvox_models.synthesis.sensors import Sensor, random_sensor, sense, with_rims

LEAST_SEEN_M2 = 0.0028  # with less of a hand in sight, its pose is a guess
LEAST_FINDABLE_M2 = 0.7 * LEAST_SEEN_M2
_COARSE_SHARES = {False: 0.1, True: 0.6}  # by `at_table`, where coarse stereo does the most harm
_OWN_NOISE_SHARE = 0.65  # of backdrops keep their readings, and take only shadows and holes from the sensor


@dataclass(frozen=True, eq=False)
class Capture:
    depth: DepthImage  # float32 metres
    labels: Array  # (H, W): SCENERY, ARM, or FIRST_HAND plus the index of a hand
    hands: list[PosedHand]

    def seen_area_m2(self, index: int) -> float:
        """How much of a hand has readings. An open adult hand has about 0.014, and a fist from the side 0.005."""
        z_m = self.depth.values[self.labels == FIRST_HAND + index]
        return float((z_m * z_m).sum() / (self.depth.pinhole.fx * self.depth.pinhole.fy))


def sensor_for(rng: Generator, scene: Scene) -> Sensor:
    sensor = random_sensor(rng, coarse=rng.random() < _COARSE_SHARES[scene.at_table])
    sensor = replace(sensor, patchy=False) if scene.backdrop else sensor  # a backdrop has its own patches
    return with_rims(rng, sensor) if scene.rimmed else sensor


def capture(
    rng: Generator,
    scene: Scene,
    *,
    zoom: float = 1.0,
    around: tuple[Floats, float] | None = None,
    sensor: Sensor | None = None,
    edited: bool = False,
) -> Capture:
    """Render at `zoom` times the scene's resolution: all of it, or only `around` a point, to a radius in metres.

    An `edited` frame is sometimes masked to the hand, cropped to its box or cut through it, as recordings often are.
    """
    full = scene.pinhole
    pinhole = Pinhole(full.fx * zoom, full.fy * zoom, (full.cx + 0.5) * zoom - 0.5, (full.cy + 0.5) * zoom - 0.5)
    size = np.rint(np.array([scene.width, scene.height]) * zoom).astype(int)
    if around is not None:
        centre_m, radius_m = around
        reach = radius_m * pinhole.fx * np.linalg.norm(centre_m) / centre_m[2] ** 2
        first = np.clip(pinhole.project(centre_m) - reach, 0, size - 3).astype(int)
        size = np.clip(pinhole.project(centre_m) + reach, first + 3, size).astype(int) - first
        pinhole = pinhole.window(*first.tolist())
    exact_m, labels = rasterize(scene.meshes, pinhole, *size.tolist())
    hand_z_m = float(scene.hands[0].wrist_m[2]) if scene.hands else 1.0
    sensor = sensor or sensor_for(rng, scene)
    if scene.backdrop:
        real_m = scene.backdrop.seen_by(pinhole, *size.tolist())
        shown = (real_m > 0) & ((exact_m == 0) | (real_m < exact_m))
        exact_m, labels = np.where(shown, real_m, exact_m), labels * ~shown
    depth_m, labels = sense(rng, sensor, exact_m, labels, pinhole.fx, zoom, hand_z_m)
    if scene.backdrop and rng.random() < _OWN_NOISE_SHARE:
        depth_m = np.where(shown & (labels == SCENERY) & (depth_m > 0), real_m, depth_m)
    if edited:
        _edit(rng, scene, pinhole, depth_m, labels)
    return Capture(DepthImage(depth_m, pinhole), labels, scene.hands)


def _edit(rng: Generator, scene: Scene, pinhole: Pinhole, depth_m: Floats, labels: Array) -> None:
    way = rng.random()
    if way < 0.12 and scene.hands:
        hand = scene.hands[0]
        rows, columns = np.nonzero((labels == FIRST_HAND) | (labels == ARM))
        z_m = depth_m[rows, columns]
        along_m = (pinhole.unproject(columns, rows, z_m) - hand.wrist_m) @ hand.palm_axes[:, 1]
        on_hand = labels[rows, columns] == FIRST_HAND
        cut_m = rng.uniform(-0.01, 0.02) if way < 0.07 else rng.uniform(-0.15, 0)
        kept = (along_m > cut_m) & (on_hand | (along_m < 0.02)) | (on_hand & (along_m > 0.03))
        depth_m[:] = 0
        depth_m[rows[kept], columns[kept]] = z_m[kept]
    elif way < 0.19:
        if scene.hands:
            joints_m = scene.hands[0].joints_m
            pixels = pinhole.project(joints_m)
            margins = rng.uniform(0.002, 0.035, (2, 2)) * pinhole.fx / joints_m[:, 2].mean()
            box = np.array([pixels.min(0) - margins[0], pixels.max(0) + margins[1]])
        else:
            box = np.array(depth_m.shape[::-1]) * rng.uniform([[0.2], [0.55]], [[0.45], [0.8]], (2, 2))
        (left, top), (right, bottom) = np.maximum(box, 0).astype(int)
        depth_m[:top] = depth_m[bottom + 1 :] = depth_m[:, :left] = depth_m[:, right + 1 :] = 0
    elif way < 0.23 and scene.hands:
        axis, joints_m = rng.integers(2), scene.hands[0].joints_m
        edge, before = np.quantile(pinhole.project(joints_m)[:, axis], share := rng.uniform(0.1, 0.9)), share < 0.5
        (depth_m if axis else depth_m.T)[(np.arange(depth_m.shape[1 - axis]) < edge) == before] = 0
