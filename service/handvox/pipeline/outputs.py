"""From a sighting to the hand that a result holds."""

import math
from dataclasses import dataclass, replace

import numpy as np

from handvox.arrays import Floats, unit
from handvox.frames.pinhole import DepthImage
from handvox.frames.view import View
from handvox.geometry import transformed
from handvox.hand.cloud import even_samples
from handvox.hand.layout import Layout, own_layout
from handvox.hand.model import PosedHand
from handvox.hand.openxr import AXIS_SIGNS, quaternions, xr_frames, xr_positions, xr_radii_m
from handvox.hand.skeleton import FINGER_BONES, JOINT_POINTS
from handvox.options import Options
from handvox.pipeline.fit import Build, fit_hand
from handvox.pipeline.locate import NEAREST_HAND_M
from handvox.pipeline.method import Method
from handvox.pipeline.search import Sighting
from handvox.pipeline.shape import estimate_shape
from handvox.pipeline.shrink import shrink
from handvox.pipeline.steps import Steps
from handvox.result import Cloud, Gestures, Hand, Occupancy, OpenXRHand
from handvox.voxels.occupancy import SHAPE_GRID

_PINCHED_M, _OPEN_M = 0.008, 0.06
_FLAT_RADIANS, _FIST_RADIANS = 0.35, 2.8


@dataclass(frozen=True, eq=False)
class Geometry:
    """All of a hand that smoothing touches, in the result's space, in OpenCV's axes."""

    points_m: Floats  # (26, 3); or, on a skeleton that the hand model does not fit, its joints
    bone_axes: Floats  # (21, 3, 3); on such a skeleton, none
    vertices_m: Floats | None
    cloud_m: Floats | None = None  # a picture's; that of depth is sampled from its vertices

    @property
    def joints_m(self) -> Floats:
        return self.points_m.take(JOINT_POINTS, 0) if len(self.bone_axes) else self.points_m


def place_hand(
    method: Method, depth: DepthImage | None, seen: Sighting, build: Build | None = None
) -> tuple[PosedHand | None, Geometry]:
    """The hand model, if it fits this skeleton, and what to report, in the camera's space."""
    if not method.layout.has_own_joints:
        return None, Geometry(seen.pose.joints_m, np.zeros((0, 3, 3)), None)
    hand = fit_hand(method, depth, seen.pose, seen.is_right, build)
    points_m = hand.points_m
    if not (method.fit and method.fitted_joints):
        points_m = points_m.copy()
        points_m[JOINT_POINTS] = seen.pose.joints_m
    return hand, Geometry(points_m, hand.bone_axes, None)


def measure(
    method: Method, view: View, seen: Sighting, options: Options, build: Build | None = None
) -> Steps[tuple[Geometry, Occupancy | None]]:
    """Fit the hand model and, if they are asked for, run steps 4 and 5."""
    hand, placed = place_hand(method, view.depth, seen, build)
    vertices_m = occupancy = None
    if (meshed := options.mesh or options.cloud) or options.occupancy:
        registration = options.registration if meshed else "none"
        shape = yield from estimate_shape(method, seen, hand, registration, occupancy=options.occupancy)
        if meshed:
            vertices_m = transformed(shape.vertices_m, view.to_space, view.origin_m)
        if shape.occupancy_logits is not None:
            occupancy = _occupancy(view, seen, shape.occupancy_logits, AXIS_SIGNS[options.axes])
    points_m = transformed(placed.points_m, view.to_space, view.origin_m)
    return Geometry(points_m, view.to_space @ placed.bone_axes, vertices_m), occupancy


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
    layout: Layout,
    hand_id: int | None = None,
    velocity: Floats | None = None,
) -> Hand:
    pixels, cloud = view.pixels(view.from_space(geometry.joints_m)), None
    if options.cloud and geometry.vertices_m is not None:
        samples = even_samples(layout, options.cloud_points)
        cloud = Cloud(samples.on(geometry.vertices_m * AXIS_SIGNS[options.axes]), samples.parts.astype(np.int32))
    hand = described(seen, seen.is_right != view.mirrored, geometry, pixels, options, hand_id, velocity)
    return replace(hand, occupancy=occupancy, cloud=cloud) if occupancy or cloud else hand


def described(
    seen: Sighting,
    is_right: bool,
    geometry: Geometry,
    pixels: Floats,
    options: Options,
    hand_id: int | None = None,
    velocity: Floats | None = None,
) -> Hand:
    """What depth and colour hands have in common."""
    signs, joints_m = AXIS_SIGNS[options.axes], geometry.joints_m
    openxr = None
    if options.openxr:
        openxr = OpenXRHand(
            (xr_positions(geometry.points_m) * signs).astype(np.float32),
            quaternions(xr_frames(geometry.bone_axes, options.axes)).astype(np.float32),
            (xr_radii_m() * own_layout().size(joints_m)).astype(np.float32),
        )
    return Hand(
        side="right" if is_right else "left",
        score=round(seen.score, 4),
        joints=(joints_m * signs).astype(np.float32),
        pixels=pixels.astype(np.float32),
        confidence=seen.pose.confidence.astype(np.float32),
        id=hand_id,
        vertices=None
        if geometry.vertices_m is None or not options.mesh
        else (geometry.vertices_m * signs).astype(np.float32),
        openxr=openxr,
        gestures=_gestures(geometry, signs, velocity) if options.gestures else None,
    )


def _gestures(geometry: Geometry, signs: Floats, velocity: Floats | None) -> Gestures:
    joints_m, along = geometry.joints_m, unit(geometry.bone_axes[..., 1])
    radii_m = xr_radii_m()[[5, 10]].sum() * own_layout().size(joints_m)
    gap_m = max(math.dist(joints_m[4], joints_m[8]) - float(radii_m), 0.0)
    bends = np.arccos((along[FINGER_BONES[:, :2]] * along[FINGER_BONES[:, :2] - 1]).sum(-1).clip(-1, 1))
    return Gestures(
        pinch_distance=round(gap_m, 5),
        pinch_strength=round(float(np.interp(gap_m, (_PINCHED_M, _OPEN_M), (1, 0))), 4),
        grab_strength=round(float(np.interp(bends.sum(1).mean(), (_FLAT_RADIANS, _FIST_RADIANS), (0, 1))), 4),
        palm_normal=(unit(geometry.bone_axes[0, :, 2]) * signs).astype(np.float32),
        palm_velocity=None if velocity is None else (velocity * signs).astype(np.float32),
    )


def why_no_hand(view: View, options: Options) -> str:
    z_m = shrink(view.depth)[0]
    z_m = z_m[z_m > 0]
    if not len(z_m):
        return "the frame has no readings"
    limit = f"max_distance ({options.max_distance:g} m)"
    if z_m.min() > options.max_distance:
        return f"nearest reading is {z_m.min():.3g} m, past {limit}; come nearer, raise it, or check depth_unit"
    if z_m.max() < NEAREST_HAND_M:
        return f"farthest reading is {z_m.max():.3g} m; check depth_unit"
    reason = f"no hand found among readings from {z_m.min():.2f} to {z_m.max():.2f} m"
    if options.min_score > Options.min_score:
        reason += f" with a score of {options.min_score:g} or more"
    return f"{reason}; those past {limit} were not searched" if z_m.max() > options.max_distance else reason
