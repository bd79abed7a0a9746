"""From a sighting in picture space to the hand that a result holds: about its wrist, at the template's size."""

from dataclasses import dataclass, replace

import numpy as np

from handvox.arrays import Floats
from handvox.color.cloud import folded_cloud
from handvox.hand.layout import own_layout
from handvox.hand.openxr import AXIS_SIGNS
from handvox.hand.skeleton import JOINT_POINTS
from handvox.options import Options
from handvox.pipeline.fit import Build, fit_hand
from handvox.pipeline.method import Method
from handvox.pipeline.outputs import Geometry, described
from handvox.pipeline.search import Sighting
from handvox.pipeline.steps import Steps
from handvox.result import Cloud, Hand

_DOUBT = np.array([0.7, 0.7, 1.4])  # a picture shows x and y much better than depth


@dataclass(frozen=True, eq=False)
class Measured:
    geometry: Geometry
    seen: Sighting  # in metres
    pixels: Floats
    cloud: Cloud | None

    def hand(self, options: Options, hand_id: int | None = None) -> Hand:
        hand = described(self.seen, self.seen.is_right, self.geometry, self.pixels, options, hand_id)
        return replace(hand, cloud=self.cloud)


def measure(method: Method, seen: Sighting, options: Options, build: Build | None = None) -> Steps[Measured]:
    wrist, per_metre = seen.pose.joints_m[0], max(own_layout().size(seen.pose.joints_m), 1e-3)
    pose = replace(
        seen.pose, joints_m=(seen.pose.joints_m - wrist) / per_metre, errors_m=seen.pose.errors_m / per_metre
    )
    hand = fit_hand(method, None, pose, seen.is_right, build, _DOUBT)
    points_m = hand.points_m.copy()
    if not method.fit:
        points_m[JOINT_POINTS] = pose.joints_m
    origin_m, scale = points_m[0].copy(), 1 / own_layout().size(points_m[JOINT_POINTS])
    vertices_m = (hand.vertices_m() - origin_m) * scale if options.mesh else None
    geometry, cloud = Geometry((points_m - origin_m) * scale, hand.bone_axes, vertices_m), None
    if options.cloud:
        points, parts = yield from folded_cloud(seen.buffers, options.cloud_points)
        cloud_m = ((pose.cube.to_camera(points) - wrist) / per_metre - origin_m) * scale
        cloud = Cloud((cloud_m * AXIS_SIGNS[options.axes]).astype(np.float32), parts.astype(np.int32))
    return Measured(geometry, replace(seen, pose=pose), (points_m[JOINT_POINTS] * per_metre + wrist)[:, :2], cloud)
