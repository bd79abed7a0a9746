"""The hand model, fitted to joints and then to the readings: a hand that a person could make, with rotations."""

import math
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from handvox.arrays import Floats, axes_from
from handvox.frames.pinhole import DepthImage
from handvox.hand.kinematics import FIRST_SHAPE, SIZE, Skeleton
from handvox.hand.layout import own_layout
from handvox.hand.model import PosedHand
from handvox.hand.probes import GROWN, SWOLLEN, probes
from handvox.hand.skeleton import (
    BONE_COUNT,
    FINGER_BONES,
    FLEXION,
    FREE_ANGLES,
    HIGHEST_ANGLES,
    JOINT_PARENTS,
    JOINT_POINTS,
    LOWEST_ANGLES,
    POINT_BONES,
    THUMB_BONES,
)
from handvox.hand.solver import solve_hand
from handvox.hand.template import template
from handvox.pipeline.method import Method
from handvox.pipeline.pose import Pose

_STEPS, _STEPS_FROM_AFAR = 3, 14
_PHALANGES = np.r_[THUMB_BONES, FINGER_BONES.ravel()]

_ERROR_PER_AXIS = 0.45  # of a joint's expected error; below 1/sqrt(3), since neighbours err together
_MARGIN_M, _FINEST_M = 0.035, 0.0015  # of the window of readings around the joints
_PICTURE_DOUBT = np.array([0.7, 0.7, 1.4])  # a picture shows x and y much better than depth
_NO_READINGS = np.zeros((0, 0), np.float32), np.ones(4)

_SHAPE = slice(FIRST_SHAPE, FIRST_SHAPE + 10)
_ANGLES = slice(_SHAPE.stop, _SHAPE.stop + int(FREE_ANGLES.sum()))
_LENGTHS = slice(_ANGLES.stop, _ANGLES.stop + len(_PHALANGES))
_BUILD = np.r_[SIZE, _SHAPE, _LENGTHS]

# Each parameter's lowest value, its highest, and how far it is expected to be from where it starts.
_BOUNDS = np.zeros((3, _LENGTHS.stop + 2))
_BOUNDS[2, :SIZE] = 0.3, 0.3, 0.3, 1, 1, 1
_BOUNDS[:, SIZE] = np.log(0.62), np.log(1.25), 0.1
_BOUNDS.T[_SHAPE] = -3, 3, 1
_BOUNDS[:2, _ANGLES] = LOWEST_ANGLES[FREE_ANGLES], HIGHEST_ANGLES[FREE_ANGLES]
_BOUNDS.T[_LENGTHS] = -0.2, 0.2, 0.04
_BOUNDS.T[[GROWN, SWOLLEN]] = (-0.008, 0.008, 0.002), (-0.008, 0.008, 0.0012)

# How many times its prior one clear frame tells of each of a build's parameters.
_TOLD_BY_A_FRAME = np.r_[120, np.full(len(_BUILD) - 1, 3)]
_MOST_FRAMES, _FRAMES_AFTER_A_GAP = 90, 3


@dataclass(eq=False)
class Build:
    """One person's size, shape and bone lengths, as a stream has shown them. Each frame moves them less."""

    values: Floats = field(default_factory=lambda: np.zeros(len(_BUILD)))
    frames: float = 0.0  # a doubtful one counts for little

    def loosen(self) -> None:
        """The next hand may be another person's."""
        self.frames = min(self.frames, _FRAMES_AFTER_A_GAP)


@cache
def _skeleton() -> Skeleton:
    angle_columns, length_columns = np.full((BONE_COUNT, 3), -1), np.full(BONE_COUNT, -1)
    angle_columns[FREE_ANGLES] = np.arange(_ANGLES.start, _ANGLES.stop)
    length_columns[_PHALANGES] = np.arange(_LENGTHS.start, _LENGTHS.stop)
    rest = template()
    baked = rest.points, rest.shape_points, rest.bone_axes, rest.neutral_axes
    return Skeleton(*baked, POINT_BONES, JOINT_POINTS, angle_columns, length_columns)


def _prior(joints_m: Floats, free_angles: Floats, angle_error: float) -> tuple[Floats, Floats]:
    start, bounds = np.zeros(_BOUNDS.shape[1]), _BOUNDS.copy()
    start[_ANGLES], start[SIZE] = free_angles, math.log(own_layout().size(joints_m) + 1e-3)
    bounds[2, _ANGLES] = angle_error
    return start, bounds


def _solve(
    joints_m: Floats,
    errors_m: Floats,
    palm_axes: Floats,
    prior: tuple[Floats, Floats],
    steps: int,
    readings: tuple[Floats, Floats] = _NO_READINGS,
    probing_steps: int = 0,
) -> tuple[PosedHand, Floats]:
    axes = np.ascontiguousarray(palm_axes)
    angles, axes, wrist_m, scales, parameters = solve_hand(
        _skeleton(), joints_m, errors_m, axes, *prior, steps, probes(), *readings, probing_steps
    )
    return PosedHand(angles, axes, wrist_m, scales, parameters[_SHAPE]), parameters


def _readings(depth: DepthImage, joints_m: Floats) -> tuple[Floats, Floats]:
    """The depth around the joints in metres, thinned where pixels are very fine, and its intrinsics."""
    full, pixels = depth.pinhole, depth.pinhole.project(joints_m)
    per_metre = min(full.fx, full.fy) / max(float(joints_m[9, 2]), 0.05)
    stride, margin = max(int(per_metre * _FINEST_M), 1), per_metre * _MARGIN_M
    (left, top), (right, bottom), (height, width) = pixels.min(0).tolist(), pixels.max(0).tolist(), depth.values.shape
    left, top = (int(min(max(start - margin, 0), 1e5)) // stride * stride for start in (left, top))
    rows = np.arange(top, int(min(bottom + margin, height)), stride)
    columns = np.arange(left, int(min(right + margin, width)), stride)
    return depth.sample_m(rows, columns), np.array([full.fx, full.fy, full.cx - left, full.cy - top]) / stride


def _at_likely_size(joints_m: Floats, error_m: float) -> Floats:
    """A soft-argmax pulls doubtful joints inward. Undo that, and lean on the usual size as the doubt grows."""
    measured = math.log(own_layout().size(joints_m) + 1e-3)
    trust = 1 / (1 + (error_m / 0.013) ** 2)
    likely = trust * (measured + 10 * max(error_m - 0.0045, 0)) + (1 - trust) * -0.055
    centre_m = joints_m.mean(0)
    return centre_m + (joints_m - centre_m) * math.exp(likely - measured)


def fit_hand(
    method: Method,
    depth: DepthImage | None,
    pose: Pose,
    is_right: bool,
    build: Build | None = None,
) -> PosedHand:
    """Gauss-Newton from the network's own rotations, trusting each joint as far as the network does.

    A stream's `build` holds the bones steady, and learns from this frame. A method without a fit takes no step.
    """
    if depth and method.fit:
        pose = replace(pose, joints_m=_at_likely_size(pose.joints_m, float(pose.errors_m.mean())))
    start, bounds = _prior(pose.joints_m, pose.free_angles, method.angle_error)
    bounds[2, _BUILD[1:]] *= method.build_error
    if build and build.frames:
        start[_BUILD] = build.values
        bounds[2, _BUILD] /= np.sqrt(1 + _TOLD_BY_A_FRAME * build.frames)
    readings = _readings(depth, pose.joints_m) if depth and method.probing_steps else _NO_READINGS
    doubt = _PICTURE_DOUBT if method.crop_px else np.ones(3)
    joints = pose.joints_m, _ERROR_PER_AXIS * doubt * pose.errors_m[:, None], pose.palm_axes(is_right)
    hand, parameters = _solve(*joints, (start, bounds), _STEPS * method.fit, readings, method.probing_steps)
    if build:
        build.values = parameters[_BUILD]
        build.frames = min(build.frames + float(pose.confidence.min()), _MOST_FRAMES)
    return hand


def fit_to_joints(joints_m: Floats, is_right: bool, error_m: float = 0.002) -> PosedHand:
    """The hand model on 21 labelled joints (21, 3), with nothing else to start from."""
    joints_m, signs = np.array(joints_m, float), (1 if is_right else -1, 1, 1)
    along = joints_m[9] - joints_m[0]
    palm_axes = axes_from(along, np.cross(joints_m[5] - joints_m[17], along) * signs[0]) * signs
    bones = (joints_m[5:] - joints_m[JOINT_PARENTS[5:]]).reshape(4, 4, 3)
    in_palm, angles = bones @ palm_axes, np.zeros((BONE_COUNT, 3))
    pitches = np.unwrap(np.arctan2(in_palm[..., 2], in_palm[..., 1]))
    angles[FINGER_BONES, FLEXION] = np.diff(pitches)
    start = angles.clip(LOWEST_ANGLES, HIGHEST_ANGLES)[FREE_ANGLES]
    prior = _prior(joints_m, start, 0.4)
    return _solve(joints_m, np.full(joints_m.shape, error_m), palm_axes, prior, _STEPS_FROM_AFAR)[0]
