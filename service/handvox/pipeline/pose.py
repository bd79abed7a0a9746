"""Step 3: the pose network's reading of one cube."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from handvox.arrays import Floats, axes_from, centre_of
from handvox.voxels.cube import Cube

POSE_OUTPUTS = ("joints", "log_errors", "palm", "angles", "logits")
_HALF_CONFIDENT_M = 0.010


@dataclass(frozen=True, eq=False)
class Pose:
    """In the camera's space."""

    cube: Cube
    joints_m: Floats  # (J, 3)
    errors_m: Floats  # (J,): how far off the network expects each joint to be
    palm: Floats  # (2, 3): the palm's y and z
    free_angles: Floats
    hand_logit: float
    right_logit: float  # that it is a right hand as the cube shows it

    @classmethod
    def read(cls, outputs: Mapping[str, Floats], cube: Cube) -> "Pose":
        hand_logit, right_logit = outputs["logits"].tolist()
        return cls(
            cube,
            cube.to_camera(outputs["joints"]),
            np.exp(outputs["log_errors"], dtype=float) * (cube.size_m / 2),
            outputs["palm"] @ cube.axes.T,
            outputs["angles"],
            hand_logit,
            right_logit,
        )

    @property
    def confidence(self) -> Floats:
        return np.asarray(1 / (1 + np.square(self.errors_m / _HALF_CONFIDENT_M)))

    @property
    def centre_m(self) -> Floats:
        return centre_of(self.joints_m)

    def palm_axes(self, is_right: bool) -> Floats:
        return axes_from(self.palm[0], self.palm[1]) * (1 if is_right else -1, 1, 1)
