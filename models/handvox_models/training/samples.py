"""Training samples from the generator, through the very crop and voxelizer that serving uses."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from handvox.arrays import Array, Floats, unit
from handvox.hand.model import PosedHand
from handvox.hand.skeleton import FREE_ANGLES, JOINT_COUNT
from handvox.pipeline.fit import fit_hand
from handvox.pipeline.locate import locate
from handvox.pipeline.method import Method
from handvox.pipeline.pose import Pose
from handvox.pipeline.shrink import VOTE_STRIDE, shrink, shrunken_pinhole
from handvox.pipeline.steps import run
from handvox.voxels.cube import Cube
from handvox.voxels.occupancy import hand_occupancy
from handvox.voxels.tsdf import VOXELIZERS
from handvox_models.networks.graphs import DEPTH_GRAPHS
from handvox_models.networks.layers import mixed_precision
from handvox_models.networks.torch_backend import TorchBackend
from handvox_models.synthesis.capture import LEAST_SEEN_M2, Capture, capture
from handvox_models.synthesis.meshes import FIRST_HAND
from handvox_models.synthesis.scenes import Scene, random_scene

Sample = dict[str, Array]
_Item = TypeVar("_Item")

_CROP_RADIUS_M = 0.19
_MOST_PIXELS_PER_M = 460  # finer than any voxel
_NOT_A_HAND_M = 0.11  # a cube whose centre is this far from every hand's holds none


def reused(rng: Generator, make: Callable[[], _Item], uses: int, pool_size: int = 4000) -> Iterator[_Item]:
    """Draw each item about `uses` times, far apart: a render costs more than a new view of it."""
    pool: list[_Item] = []
    while len(pool) < pool_size:
        pool.append(make())
        yield pool[-1]
    while True:
        pool[rng.integers(pool_size)] = make()
        for _ in range(uses):
            yield pool[rng.integers(pool_size)]


def _crop(rng: Generator, scene: Scene, centre_m: Floats) -> Capture:
    zoom = min(1.0, _MOST_PIXELS_PER_M * centre_m[2] / scene.pinhole.fx)
    return capture(rng, scene, zoom=zoom, around=(centre_m, _CROP_RADIUS_M), edited=True)


def hand_crop(rng: Generator) -> Capture:
    """The surroundings of a hand that can be seen."""
    while True:
        scene = random_scene(rng)
        crop = _crop(rng, scene, scene.hands[0].joints_m.mean(0))
        if crop.seen_area_m2(0) > LEAST_SEEN_M2:
            return crop


def _small_frame(rng: Generator, scene: Scene, *, edited: bool = False) -> Capture:
    zoom = shrunken_pinhole(scene.pinhole, scene.width, scene.height).fx / scene.pinhole.fx
    return capture(rng, scene, zoom=zoom, edited=edited)


def _decoy_crop(rng: Generator, detector: TorchBackend) -> tuple[Capture, Floats]:
    """The surroundings of something that is no hand, and its centre: mostly the detector's own mistakes."""
    mined, everywhere = rng.random() < 0.8, np.array([[0, 0], [1e4, 1e4]])
    while True:
        scene = random_scene(rng, hands=rng.random() < (0.25 if mined else 0.7))
        small = _small_frame(rng, scene).depth
        if mined:
            candidates = run(detector, locate(small, None if scene.hands else everywhere))
            centres_m = [each.centre_m for each in candidates if each.logit > rng.uniform(-6, 0)]
        else:  # as when a tracked hand has gone
            rows, columns = np.nonzero((small.values > 0) & (small.values < 1.5))
            points_m = small.pinhole.unproject(columns, rows, small.values[rows, columns])
            centres_m = list(rng.normal(rng.choice(points_m, 1), 0.03)) if len(rows) else []
        for centre_m in centres_m:
            apart = all(np.linalg.norm(hand.joints_m.mean(0) - centre_m) > _NOT_A_HAND_M for hand in scene.hands)
            if apart and centre_m[2] > 0.1:
                return _crop(rng, scene, centre_m), centre_m


def _rolled(rng: Generator, method: Method, cube: Cube, share: float) -> Cube:
    down = rng.normal(size=3) if rng.random() < share else rng.normal(cube.axes[:, 1], 0.15)
    return method.cube(cube.centre_m, cube.size_m * rng.normal(1, 0.03), down=down, mirrored=rng.random() < 0.5)


def roughly_aligned_cube(rng: Generator, method: Method, hand: PosedHand, *, right_side: bool = True) -> Cube:
    """The aligned cube, placed as wrongly as a first look or the last frame would place it."""
    slack = 1 if rng.random() < 0.8 else 2.2
    exact = method.aligned_cube(hand.joints_m, hand.is_right == right_side)
    down = rng.normal(unit(hand.joints_m[0] - hand.joints_m[9]), 0.13 * slack)
    centre_m, size_m = rng.normal(exact.centre_m, 0.0055 * slack), exact.size_m * rng.normal(0.99, 0.045)
    return method.cube(centre_m, size_m, down=down, mirrored=exact.mirrored)


def _voxels(method: Method, crop: Capture, cube: Cube) -> Array:
    voxels = VOXELIZERS[method.voxels](crop.depth, cube)
    return voxels if method.voxels == "columns" else np.rint(voxels * 127).astype(np.int8)  # to feed a GPU


def pose_samples(rng: Generator, method: Method, detector: nn.Module) -> Iterator[Sample]:
    backend = TorchBackend(DEPTH_GRAPHS, {"detector": detector})
    crops, decoys = reused(rng, lambda: hand_crop(rng), 6), reused(rng, lambda: _decoy_crop(rng, backend), 6, 700)
    while True:
        is_hand = rng.random() < 0.85
        aligned = rng.random() < (0.6 if is_hand else 0.55)
        joints: Floats = np.zeros((JOINT_COUNT, 3))
        palm = np.zeros((2, 3))
        angles, right = np.zeros(FREE_ANGLES.sum()), False
        if is_hand:
            crop = next(crops)
            hand = crop.hands[0]
            if aligned:
                cube = roughly_aligned_cube(rng, method, hand, right_side=rng.random() > method.wrong_side_share)
            else:
                cube = _rolled(
                    rng, method, method.first_cube(rng.normal(hand.joints_m.mean(0), rng.uniform(0.006, 0.022))), 0.15
                )
            joints, palm = cube.from_camera(hand.joints_m), hand.palm_axes.T[1:] @ cube.axes
            angles, right = hand.angles[FREE_ANGLES], hand.is_right != cube.mirrored
        else:
            crop, centre_m = next(decoys)
            cube = _rolled(rng, method, method.first_cube(rng.normal(centre_m, 0.008)), 0.8 if aligned else 0.2)
            cube = replace(cube, size_m=rng.uniform(0.16, 0.26)) if aligned else cube
        yield {
            "voxels": _voxels(method, crop, cube),
            "joints": joints.astype("f4"),
            "palm": palm.astype("f4"),
            "angles": angles.astype("f4"),
            "classes": np.array([is_hand, right], "f4"),
            "aligned": np.array(aligned, "f4"),
            "half_cube_m": np.array(cube.size_m / 2, "f4"),
        }


def _shapes(rng: Generator, method: Method) -> Iterator[tuple[Sample, Cube]]:
    for crop in reused(rng, lambda: hand_crop(rng), 4):
        cube = roughly_aligned_cube(rng, method, crop.hands[0])
        vertices = cube.from_camera(crop.hands[0].vertices_m())
        sample = {
            "voxels": _voxels(method, crop, cube),
            "vertices": vertices.astype("f4"),
            "occupancy": hand_occupancy(vertices),
            "half_cube_m": np.array(cube.size_m / 2, "f4"),
        }
        yield sample, cube


def shape_samples(rng: Generator, method: Method) -> Iterator[Sample]:
    return (sample for sample, _ in _shapes(rng, method))


def mesh_samples(rng: Generator, method: Method, pose: nn.Module) -> Iterator[Sample]:
    """Shapes with the hand model as it is fitted to the pose network's real answers."""
    shapes = _shapes(rng, method)
    while batch := list(islice(shapes, 16)):
        inputs = {
            "voxels": np.stack([sample["voxels"] for sample, _ in batch]),
            "aligned": np.ones(len(batch), "f4"),
        }
        with mixed_precision(torch.device("cpu")):
            outputs = DEPTH_GRAPHS["pose"].run(pose, inputs)
        for index, (sample, cube) in enumerate(batch):
            fitted = fit_hand(Pose.read({name: rows[index] for name, rows in outputs.items()}, cube), not cube.mirrored)
            fitted_m = {"joints": fitted.joints_m, "posed": fitted.vertices_m()}
            yield sample | {name: cube.from_camera(points_m).astype("f4") for name, points_m in fitted_m.items()}


def detector_samples(rng: Generator, method: Method) -> Iterator[Sample]:
    for scene in reused(rng, lambda: random_scene(rng, hands=rng.random() < 0.75), 3, 300):
        yield _detector_sample(rng, _reframed(rng, scene.mirrored() if rng.random() < 0.5 else scene))


def _reframed(rng: Generator, scene: Scene) -> Scene:
    """The scene through another lens, so that each use of it is a new picture."""
    zoom, old = np.exp(rng.normal(0, 0.15)), scene.pinhole
    cx, cy = rng.normal((old.cx, old.cy), scene.height / 12).tolist()
    return replace(scene, pinhole=replace(old, fx=old.fx * zoom, fy=old.fy * zoom, cx=cx, cy=cy))


def _detector_sample(rng: Generator, scene: Scene) -> Sample:
    frame = _small_frame(rng, scene, edited=True)
    depth_m, pinhole = shrink(frame.depth)
    labels = shrink(replace(frame.depth, values=frame.labels.astype("f4")))[0][::VOTE_STRIDE, ::VOTE_STRIDE]
    z_m = depth_m[::VOTE_STRIDE, ::VOTE_STRIDE]
    pixels = np.indices(z_m.shape) * VOTE_STRIDE
    points_m = pinhole.unproject(pixels[1], pixels[0], z_m)
    targets, weights = np.zeros((4, *z_m.shape), "f4"), (z_m > 0).astype("f4")
    for index, hand in enumerate(frame.hands):
        offsets_m = hand.joints_m.mean(0) - points_m
        distances_m = np.linalg.norm(offsets_m, axis=-1)
        on_hand = (labels == FIRST_HAND + index) & (z_m > 0) & (distances_m < 0.14)
        weights[(distances_m < 0.13) & (targets[0] == 0)] *= 0.3  # a wrist, or a thing in the hand, is a near miss
        if frame.seen_area_m2(index) > LEAST_SEEN_M2 * 0.7 and on_hand.any():
            targets[0, on_hand], targets[1:, on_hand] = 1, offsets_m[on_hand].T
            weights[on_hand] = min(40 / on_hand.sum(), 6)  # near and far hands count alike
        else:
            weights[on_hand] = 0
    return {"depth_m": depth_m, "focal": np.array(pinhole.fx, "f4"), "targets": targets, "weights": weights}
