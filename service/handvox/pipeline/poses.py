"""The tables that the stages pass on: proposals, the pose network's answers, and fitted hands."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from handvox.backends.base import Buffers
from handvox.hand.skeleton import FREE_ANGLES, JOINT_POINTS
from handvox.numerics.arrays import Array, Floats, Integers, kernel
from handvox.numerics.geometry import unit_axes
from handvox.numerics.rows import Rows, objects
from handvox.pipeline.regions import Regions

POSE_OUTPUTS = ("joints", "log_errors", "palm", "angles", "logits")
_HALF_CONFIDENT_M = 0.010


@dataclass(eq=False)
class Proposals(Rows):
    """Places where a hand may be, best first within each frame."""

    regions: Regions
    detector_logit: Floats  # (N,)


@dataclass(eq=False)
class Poses(Rows):
    """The pose network's reading of each region, in the camera's space. Logits are log odds."""

    regions: Regions
    joints_m: Floats  # (N, J, 3)
    centre_m: Floats  # (N, 3): the mean joint
    errors_m: Floats  # (N, J): how far off the network expects each joint to be
    confidence: Floats  # (N, J) float32: from 0 to 1, as results give it
    palm_axes: Floats  # (N, 3, 3): columns, mirrored with the region
    angles: Floats  # (N, free angles) radians
    hand_logit: Floats  # (N,): that the region holds a hand
    side_logit: Floats  # (N,): that it is a right hand as the region shows it
    color_logit: Floats  # (N,): what a picture beside the depth adds to the score
    features: Array  # (N,) of Buffers: the network's inputs and outputs, for the shape networks
    score_logit: Floats  # (N,): that it is a hand, by all the evidence so far
    tracks: Array  # (N,) of Track, or None outside a stream

    @classmethod
    def read(cls, regions: Regions, features: Sequence[Buffers]) -> "Poses":
        """From the pose graph's outputs for each region."""
        joints, log_errors, palm, angles, logits = (np.array([row[name] for row in features]) for name in POSE_OUTPUTS)
        joints_m, (hand_logit, side_logit) = regions.to_camera(joints), logits.T.astype(float, order="C")
        derived = _derived(joints_m, log_errors, palm, regions.axes, regions.size_m, regions.mirrored)
        evidence, tracks = (hand_logit, side_logit, np.zeros(len(features))), np.empty(len(features), object)
        return cls(regions, joints_m, *derived, angles, *evidence, objects(features), hand_logit.copy(), tracks)

    def __len__(self) -> int:
        return len(self.joints_m)

    @property
    def frame_index(self) -> Integers:
        return self.regions.frame_index

    @property
    def is_right(self) -> Array:
        """As the picture shows it. An aligned region mirrors a left hand."""
        return ~self.regions.mirrored


@cache
def no_poses(joint_count: int) -> Poses:
    regions = Regions(np.zeros(0, int), np.zeros((0, 3)), np.zeros((0, 3, 3)), np.zeros(0), np.zeros(0, bool))
    shapes = (joint_count, 3), (3,), (joint_count,), (joint_count,), (3, 3), (int(FREE_ANGLES.sum()),), (), ()
    joints_m, centre_m, errors_m, confidence, palm, angles, hand, side = (np.zeros((0, *shape)) for shape in shapes)
    return Poses(
        regions,
        joints_m,
        centre_m,
        errors_m,
        confidence,
        palm,
        angles,
        hand,
        side,
        hand,
        objects([]),
        hand,
        objects([]),
    )


@kernel
def _derived(
    joints_m: Floats, log_errors: Floats, palm: Floats, axes: Floats, size_m: Floats, mirrored: Array
) -> tuple[Floats, Floats, Floats, Floats]:
    """The centres, errors, confidence and palm axes. `palm` (N, 2, 3) is its y and z in the region's axes."""
    count, joint_count = log_errors.shape
    centres_m, errors_m, palm_axes = np.zeros((count, 3)), np.empty(log_errors.shape), np.empty((count, 3, 3))
    confidence = np.empty(log_errors.shape, np.float32)
    for hand in range(count):
        y, z = np.zeros(3), np.zeros(3)
        for joint in range(joint_count):
            errors_m[hand, joint] = np.exp(np.float64(log_errors[hand, joint])) * size_m[hand] / 2
            confidence[hand, joint] = 1 / (1 + (errors_m[hand, joint] / _HALF_CONFIDENT_M) ** 2)
            for i in range(3):
                centres_m[hand, i] += joints_m[hand, joint, i] / joint_count
        for i in range(3):
            for j in range(3):
                y[i] += axes[hand, i, j] * palm[hand, 0, j]
                z[i] += axes[hand, i, j] * palm[hand, 1, j]
        own = unit_axes(y, z)
        for i in range(3):
            palm_axes[hand, i, 0], palm_axes[hand, i, 1], palm_axes[hand, i, 2] = (
                -own[i, 0] if mirrored[hand] else own[i, 0],
                own[i, 1],
                own[i, 2],
            )
    return centres_m, errors_m, confidence, palm_axes


@dataclass(eq=False)
class FitTerms:
    """What the hand model is fitted to."""

    joints_m: Floats  # (N, J, 3)
    errors_m: Floats  # (N, J, 3): the standard deviation along each of the camera's axes
    readings: Floats  # float32: a window of stored depth around each hand, flattened, one after another
    windows: Floats  # (N, 8): each one's height, width, fx, fy, cx and cy, and its `DepthImage`'s unit and limit

    @classmethod
    def of_joints(cls, joints_m: Floats, errors_m: Floats) -> "FitTerms":
        return cls(joints_m, errors_m, np.zeros(0, np.float32), np.zeros((len(joints_m), 8)))


@dataclass(eq=False)
class FittedHands(Rows):
    """The hand model on each pose, in the camera's space. On a data set's skeleton it has joints, and no bones."""

    points_m: Floats  # (N, 26, 3): the bones' heads, then the fingertips
    bone_axes: Floats  # (N, 21, 3, 3)
    skinning: Floats  # (N, 21, 3, 4): each bone's transform from the template's rest pose
    shape: Floats  # (N, 10)
    joints_m: Floats  # (N, J, 3): the hand model's own; `points_m` may hold the network's in their place

    @property
    def reported_joints_m(self) -> Floats:
        return self.points_m.take(JOINT_POINTS, 1) if self.bone_axes.shape[1] else self.points_m
