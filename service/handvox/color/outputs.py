"""From a sighting in picture space to the hand that a result holds: about its wrist, at the template's size."""

from dataclasses import dataclass, replace

import numpy as np

from handvox.arrays import Array, Floats
from handvox.color.cloud import folded_cloud
from handvox.hand.layout import own_layout
from handvox.hand.openxr import AXIS_SIGNS
from handvox.options import Options
from handvox.pipeline.fit import Build
from handvox.pipeline.method import Method
from handvox.pipeline.outputs import Geometry, described, place_hand
from handvox.pipeline.search import Sighting
from handvox.pipeline.steps import Steps
from handvox.result import Cloud, Hand


@dataclass(frozen=True, eq=False)
class Measured:
    geometry: Geometry
    seen: Sighting  # in metres
    pixels: Floats
    parts: Array | None  # of the geometry's cloud

    def hand(self, options: Options, hand_id: int | None = None) -> Hand:
        hand = described(self.seen, self.seen.is_right, self.geometry, self.pixels, options, hand_id)
        if self.geometry.cloud_m is None or self.parts is None:
            return hand
        points = (self.geometry.cloud_m * AXIS_SIGNS[options.axes]).astype(np.float32)
        return replace(hand, cloud=Cloud(points, self.parts.astype(np.int32)))


def measure(method: Method, seen: Sighting, options: Options, build: Build | None = None) -> Steps[Measured]:
    wrist, per_metre = seen.pose.joints_m[0], max(own_layout().size(seen.pose.joints_m), 1e-3)
    pose = replace(
        seen.pose, joints_m=(seen.pose.joints_m - wrist) / per_metre, errors_m=seen.pose.errors_m / per_metre
    )
    seen = replace(seen, pose=pose)
    hand, placed = place_hand(method, None, seen, build)
    origin_m, scale = placed.points_m[0], 1 / own_layout().size(placed.joints_m)
    vertices_m = (hand.vertices_m() - origin_m) * scale if hand and options.mesh else None
    cloud_m = parts = None
    if options.cloud:
        points, parts = yield from folded_cloud(seen.buffers, options.cloud_points)
        cloud_m = ((pose.cube.to_camera(points) - wrist) / per_metre - origin_m) * scale
    geometry = Geometry((placed.points_m - origin_m) * scale, placed.bone_axes, vertices_m, cloud_m)
    return Measured(geometry, seen, (placed.joints_m * per_metre + wrist)[:, :2], parts)
