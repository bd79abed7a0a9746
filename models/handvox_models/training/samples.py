"""Training samples, through the very cubes, voxelizer and fit that serving uses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from handvox.frames.pinhole import DepthImage
from handvox.frames.view import View
from handvox.hand.layout import own_layout
from handvox.hand.skeleton import FREE_ANGLES
from handvox.hand.skinning import skin_hands
from handvox.numerics.arrays import Array, Floats, unit
from handvox.pipeline.batch import Job
from handvox.pipeline.config import PipelineConfig
from handvox.pipeline.fit import fit_hands, fit_to_joints
from handvox.pipeline.poses import Poses
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import VOXELIZERS
from handvox.voxels.occupancy import hand_occupancy
from handvox_models.datasets.base import Dataset, Truth
from handvox_models.networks.graphs import DETECTOR_GRAPHS, pose_graph
from handvox_models.networks.layers import mixed_precision
from handvox_models.networks.torch_backend import TorchBackend
from handvox_models.stages import aligned_cube, batch_of, cube_at, regions_of
from handvox_models.synthesis.mix import mixed_scene
from handvox_models.training.augment import augmented
from handvox_models.training.crops import Hands, Scenes, labelled_hands, rendered_hands
from handvox_models.training.decoys import Decoy, labelled_decoys, rendered_decoys

Sample = dict[str, Array]

DATA_SHARE = 0.75  # the other samples are rendered, so that the model keeps what a data set does not show


@dataclass(frozen=True)
class Feed:
    """What a run's samples are made of, and for."""

    pipeline: PipelineConfig
    data: Dataset[Any] | None = None
    data_share: float = DATA_SHARE
    augment: bool = False  # section 4.4
    first_looks: bool = True  # without them, every pose sample is an aligned right hand
    scenes: Scenes = mixed_scene
    reuses_renders: bool = True  # not worth it where learning from a sample takes far longer than rendering it
    model_labelled: bool = False  # the depth in the labels of the data's pictures is a guess

    def rendered_hands(self, rng: Generator, uses: int, *, mesh: bool) -> Hands:
        return rendered_hands(rng, self.scenes, uses if self.reuses_renders else 1, mesh=mesh)

    def draws_data(self, rng: Generator) -> bool:
        return self.data is not None and rng.random() < self.data_share

    @property
    def renders_its_labels(self) -> bool:
        """Whether rendered hands have the model's joints, in its convention."""
        return self.pipeline.layout.has_own_joints and (self.data is None or self.data.own_convention)


def _first_cube(rng: Generator, pipeline: PipelineConfig, centre_m: Floats, share: float) -> Cube:
    """The cube of a first pass, rolled a little or, for this share of them, at random."""
    cube = cube_at(pipeline, centre_m, pipeline.pose.first_size_m)
    down = rng.normal(size=3) if rng.random() < share else rng.normal(cube.axes[:, 1], 0.15)
    return cube_at(pipeline, cube.centre_m, cube.size_m * rng.normal(1, 0.03), down=down, mirrored=rng.random() < 0.5)


def roughly_aligned_cube(rng: Generator, pipeline: PipelineConfig, hand: Truth, *, right_side: bool = True) -> Cube:
    """The aligned cube, placed as wrongly as a first look or the last frame would place it."""
    slack = 1 if rng.random() < 0.8 else 2.2
    exact = aligned_cube(pipeline, hand.joints_m, hand.is_right == right_side)
    down = rng.normal(unit(pipeline.layout.down(hand.joints_m)), 0.13 * slack)
    centre_m, size_m = rng.normal(exact.centre_m, 0.0055 * slack), exact.size_m * rng.normal(0.99, 0.045)
    return cube_at(pipeline, centre_m, size_m, down=down, mirrored=exact.mirrored)


def _seen(pipeline: PipelineConfig, depth: DepthImage, cube: Cube) -> Sample:
    voxels = VOXELIZERS[pipeline.pose.voxels](depth, cube)
    if pipeline.pose.voxels != "columns":
        voxels = (voxels * 127).astype(np.int8)  # a quarter of the bytes to carry
    return {"voxels": voxels, "half_cube_m": np.array(cube.size_m / 2, "f4")}


def _pose_labels(feed: Feed, cube: Cube, hand: Truth | None) -> Sample:
    """`known` says whether the joints, and whether the rotations, are labelled."""
    layout, labels = feed.pipeline.layout, {}
    with_joints = hand is not None and (hand.model is None or feed.renders_its_labels)
    model = hand.model if hand else None
    if hand and model is None and layout.has_own_joints:
        model = fit_to_joints(hand.joints_m, hand.is_right)
    labels["joints"] = cube.from_camera(hand.joints_m) if hand and with_joints else np.zeros(layout.joints_m.shape)
    labels["palm"] = model.palm_axes.T[1:] @ cube.axes if model else np.zeros((2, 3))
    labels["angles"] = model.angles[FREE_ANGLES] if model else np.zeros(FREE_ANGLES.sum())
    labels["classes"] = np.array([hand is not None, hand is not None and hand.is_right != cube.mirrored])
    labels["known"] = np.array([with_joints, model is not None])
    return {name: value.astype("f4") for name, value in labels.items()}


def _decoy_cube(rng: Generator, pipeline: PipelineConfig, decoy: Decoy, aligned: bool) -> Cube:
    if aligned and decoy.imagined and rng.random() < 0.8:
        cube = decoy.imagined
        centre_m, down = rng.normal(cube.centre_m, 0.004), rng.normal(cube.axes[:, 1], 0.1)
        return cube_at(pipeline, centre_m, cube.size_m * rng.normal(1, 0.03), down, cube.mirrored)
    cube = _first_cube(rng, pipeline, rng.normal(decoy.centre_m, 0.008), 0.8 if aligned else 0.2)
    return replace(cube, size_m=rng.uniform(0.16, 0.26)) if aligned and pipeline.pose.upright else cube


def pose_samples(rng: Generator, feed: Feed, detector: nn.Module, pose: nn.Module | None = None) -> Iterator[Sample]:
    """Given the `pose` network as it was when the run began, the hands that it imagines become negatives."""
    networks = {"detector": detector} | ({"pose": pose} if pose else {})
    backend = TorchBackend(DETECTOR_GRAPHS | {"pose": pose_graph(feed.pipeline)}, networks)
    hands = {False: feed.rendered_hands(rng, 6, mesh=False)}
    decoys = {False: rendered_decoys(rng, feed.scenes, backend, feed.pipeline if pose else None)}
    if feed.data:
        hands[True] = labelled_hands(rng, feed.data, mesh=False)
        decoys[True] = labelled_decoys(rng, feed.data, decoys[False])
    pipelines = {False: replace(feed.pipeline, layout=own_layout()), True: feed.pipeline}
    while True:
        is_hand, from_data, hand = rng.random() < 0.8 or not feed.first_looks, feed.draws_data(rng), None
        aligned, pipeline = rng.random() < (0.6 if is_hand else 0.55) or not feed.first_looks, pipelines[from_data]
        if is_hand:
            depth, hand = next(hands[from_data])
            if aligned:
                right_side = rng.random() > pipeline.pose.wrong_side_share or not feed.first_looks
                cube = roughly_aligned_cube(rng, pipeline, hand, right_side=right_side)
            else:
                centre_m = rng.normal(hand.joints_m.mean(0), rng.uniform(0.006, 0.022))
                cube = _first_cube(rng, pipeline, centre_m, 0.15)
        else:
            decoy = next(decoys[from_data])
            depth, cube = decoy.depth, _decoy_cube(rng, pipeline, decoy, aligned)
        cube = augmented(rng, cube) if feed.augment else cube
        yield _seen(pipeline, depth, cube) | _pose_labels(feed, cube, hand) | {"aligned": np.array(aligned, "f4")}


def _shapes(rng: Generator, feed: Feed) -> Iterator[tuple[Sample, Cube, DepthImage]]:
    pipeline, hands = feed.pipeline, {False: feed.rendered_hands(rng, 4, mesh=True)}
    if feed.data:
        hands[True] = labelled_hands(rng, feed.data, mesh=True)
    while True:
        depth, hand = next(
            hands[feed.draws_data(rng) or not (feed.renders_its_labels and pipeline.layout.has_own_mesh)]
        )
        assert hand.vertices_m is not None
        cube = roughly_aligned_cube(rng, pipeline, hand)
        vertices = cube.from_camera(hand.vertices_m).astype("f4")
        labels = {"vertices": vertices, "occupancy": hand_occupancy(vertices, pipeline.layout)}
        yield _seen(pipeline, depth, cube) | labels, cube, depth


def shape_samples(rng: Generator, feed: Feed) -> Iterator[Sample]:
    return (sample for sample, *_ in _shapes(rng, feed))


def mesh_samples(rng: Generator, feed: Feed, pose: nn.Module) -> Iterator[Sample]:
    """Shapes with the pose network's real answers and, if the pipeline has one, the hand model as it is fitted."""
    shapes, pipeline = _shapes(rng, feed), feed.pipeline
    backend = TorchBackend({"pose": pose_graph(pipeline)}, {"pose": pose})
    while True:
        samples, cubes, images = zip(*islice(shapes, 16), strict=True)
        with mixed_precision(torch.device("cpu")):
            outputs = backend.run(["pose"], [sample | {"aligned": np.ones((), "f4")} for sample in samples])
        poses = Poses.read(regions_of([*cubes]), outputs)
        placed_m = {"joints": poses.joints_m}
        if pipeline.fit.enabled:
            hands = fit_hands(batch_of(pipeline, backend, *(Job(View.of_depth(depth)) for depth in images)), poses)
            placed_m = {"joints": hands.joints_m, "posed": skin_hands(hands.skinning, hands.shape)}
        placed = {name: poses.regions.from_camera(points_m).astype("f4") for name, points_m in placed_m.items()}
        yield from (sample | {name: rows[i] for name, rows in placed.items()} for i, sample in enumerate(samples))
