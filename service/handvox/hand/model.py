"""One posed hand: its parameters, and the points and vertices that follow from them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from handvox.hand.kinematics import pose_bones
from handvox.hand.skeleton import BONE_COUNT, JOINT_POINTS, POINT_BONES
from handvox.hand.skinning import skin_hands
from handvox.hand.template import template
from handvox.numerics.arrays import Floats, determinant


@dataclass(frozen=True, eq=False)
class PosedHand:
    """The template, posed and placed. A left hand is a right hand whose `palm_axes` mirror it."""

    angles: Floats  # (21, 3) radians: spread, flexion, twist
    palm_axes: Floats = field(default_factory=lambda: np.eye(3))  # columns; determinant -1 for a left hand
    wrist_m: Floats = field(default_factory=lambda: np.zeros(3))
    scales: Floats = field(default_factory=lambda: np.ones((BONE_COUNT, 3)))  # of each bone, along its own axes
    shape: Floats | None = None  # (10,) standard deviations
    flesh_m: Floats | None = None  # (V, 3): what one person's skin adds to the shape, at rest

    @cached_property
    def bones(self) -> tuple[Floats, Floats, Floats, Floats]:
        """What `pose_bones` returns, in the palm's axes."""
        rest = template()
        points = rest.points
        if self.shape is not None:
            points = points + (self.shape.astype(np.float32) @ rest.shape_points.reshape(len(self.shape), -1)).reshape(
                -1, 3
            )
        return pose_bones(points, POINT_BONES, rest.bone_axes, rest.neutral_axes, self.angles, self.scales)

    @property
    def is_right(self) -> bool:
        return determinant(self.palm_axes) > 0

    @cached_property
    def points_m(self) -> Floats:
        """(26, 3): bone heads, then tips."""
        return self.bones[0] @ self.palm_axes.T + self.wrist_m

    @property
    def joints_m(self) -> Floats:
        """(21, 3), in MediaPipe's order."""
        return self.points_m.take(JOINT_POINTS, 0)

    @property
    def bone_axes(self) -> Floats:
        """(21, 3, 3): each bone's axes as columns, mirrored like `palm_axes`."""
        return self.palm_axes @ self.bones[1]

    def vertices_m(self, *, forearm: bool = False) -> Floats:
        """(V, 3) float32."""
        skinning = self.palm_axes @ self.bones[2]
        skinning[:, :, 3] += self.wrist_m
        shape = np.zeros(len(template().shape_points)) if self.shape is None else self.shape
        return np.asarray(skin_hands(skinning[None], shape[None], forearm=forearm, flesh_m=self.flesh_m)[0], np.float32)
