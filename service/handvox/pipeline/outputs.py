"""From a sighting to the hand that a result holds."""

import math
from dataclasses import dataclass

import numpy as np

from handvox.arrays import Floats, unit
from handvox.frames.view import View
from handvox.geometry import transformed
from handvox.hand.model import PosedHand
from handvox.hand.openxr import AXIS_SIGNS, quaternions, xr_frames, xr_positions, xr_radii_m
from handvox.hand.skeleton import FINGER_BONES, JOINT_POINTS
from handvox.options import Options
from handvox.pipeline.fit import fit_hand
from handvox.pipeline.locate import FARTHEST_HAND_M, NEAREST_HAND_M
from handvox.pipeline.method import Method, hand_size
from handvox.pipeline.search import Sighting
from handvox.pipeline.shape import estimate_shape
from handvox.pipeline.shrink import shrink
from handvox.pipeline.steps import Steps
from handvox.result import Gestures, Hand, Occupancy, OpenXRHand
from handvox.voxels.occupancy import SHAPE_GRID

_HALF_CONFIDENT_M = 0.010
_PINCHED_M, _OPEN_M = 0.008, 0.06
_FLAT_RADIANS, _FIST_RADIANS = 0.35, 2.8


@dataclass(frozen=True, eq=False)
class Geometry:
    """All of a hand that smoothing touches, in the result's space, in OpenCV's axes."""

    points_m: Floats  # (26, 3)
    bone_axes: Floats  # (21, 3, 3)
    vertices_m: Floats | None


def place_hand(method: Method, seen: Sighting) -> tuple[PosedHand, Floats]:
    """The hand model and the points to report. Without a fit, the joints and rotations are the network's own."""
    if method.fit:
        hand = fit_hand(seen.pose, seen.is_right)
        return hand, hand.points_m
    hand = fit_hand(seen.pose, seen.is_right, steps=0)
    points_m = hand.points_m.copy()
    points_m[JOINT_POINTS] = seen.pose.joints_m
    return hand, points_m


def measure(method: Method, view: View, seen: Sighting, options: Options) -> Steps[tuple[Geometry, Occupancy | None]]:
    """Fit the hand model and, if they are asked for, run steps 4 and 5."""
    hand, points_m = place_hand(method, seen)
    vertices_m = occupancy = None
    if options.mesh or options.occupancy:
        shape = yield from estimate_shape(
            method, seen, hand, register=options.mesh and options.registration == "gcn", occupancy=options.occupancy
        )
        if options.mesh:
            vertices_m = transformed(shape.vertices_m, view.to_space, view.origin_m)
        if shape.occupancy_logits is not None:
            occupancy = _occupancy(view, seen, shape.occupancy_logits, AXIS_SIGNS[options.axes])
    points_m = transformed(points_m, view.to_space, view.origin_m)
    return Geometry(points_m, view.to_space @ hand.bone_axes, vertices_m), occupancy


def _occupancy(view: View, seen: Sighting, logits: Floats, signs: Floats) -> Occupancy:
    cube, matrix = seen.pose.cube, np.eye(4, dtype=np.float32)
    matrix[:3, :3] = signs[:, None] * view.to_space @ cube.axes * (cube.size_m / SHAPE_GRID)
    matrix[:3, 3] = signs * (view.to_space @ cube.to_camera(np.full(3, 1 / SHAPE_GRID - 1)) + view.origin_m)
    return Occupancy((np.tanh(logits / 2) * 127.5 + 128).astype(np.uint8), matrix)


def describe(
    view: View,
    seen: Sighting,
    geometry: Geometry,
    occupancy: Occupancy | None,
    options: Options,
    hand_id: int | None = None,
    velocity: Floats | None = None,
) -> Hand:
    signs, joints_m = AXIS_SIGNS[options.axes], geometry.points_m[JOINT_POINTS]
    openxr = None
    if options.openxr:
        openxr = OpenXRHand(
            (xr_positions(geometry.points_m) * signs).astype(np.float32),
            quaternions(xr_frames(geometry.bone_axes, options.axes)).astype(np.float32),
            (xr_radii_m() * hand_size(joints_m)).astype(np.float32),
        )
    return Hand(
        side="right" if seen.is_right != view.mirrored else "left",
        score=round(seen.score, 4),
        joints=(joints_m * signs).astype(np.float32),
        pixels=view.pixels(view.from_space(joints_m)).astype(np.float32),
        confidence=(1 / (1 + np.square(seen.pose.errors_m / _HALF_CONFIDENT_M))).astype(np.float32),
        id=hand_id,
        vertices=None if geometry.vertices_m is None else (geometry.vertices_m * signs).astype(np.float32),
        openxr=openxr,
        gestures=_gestures(geometry, signs, velocity) if options.gestures else None,
        occupancy=occupancy,
    )


def _gestures(geometry: Geometry, signs: Floats, velocity: Floats | None) -> Gestures:
    joints_m, along = geometry.points_m[JOINT_POINTS], unit(geometry.bone_axes[..., 1])
    radii_m = xr_radii_m()[[5, 10]].sum() * hand_size(joints_m)
    gap_m = max(math.dist(joints_m[4], joints_m[8]) - float(radii_m), 0.0)
    bends = np.arccos((along[FINGER_BONES[:, :2]] * along[FINGER_BONES[:, :2] - 1]).sum(-1).clip(-1, 1))
    return Gestures(
        pinch_distance=round(gap_m, 5),
        pinch_strength=round(float(np.interp(gap_m, (_PINCHED_M, _OPEN_M), (1, 0))), 4),
        grab_strength=round(float(np.interp(bends.sum(1).mean(), (_FLAT_RADIANS, _FIST_RADIANS), (0, 1))), 4),
        palm_normal=(unit(geometry.bone_axes[0, :, 2]) * signs).astype(np.float32),
        palm_velocity=None if velocity is None else (velocity * signs).astype(np.float32),
    )


def why_no_hand(view: View) -> str:
    z_m = shrink(view.depth)[0]
    z_m = z_m[z_m > 0]
    if not len(z_m):
        return "the frame has no readings"
    if z_m.min() > FARTHEST_HAND_M:
        return f"nearest reading is {z_m.min():.3g} m; check depth_unit"
    if z_m.max() < NEAREST_HAND_M:
        return f"farthest reading is {z_m.max():.3g} m; check depth_unit"
    return f"no hand found among readings from {z_m.min():.2f} to {z_m.max():.2f} m"
