"""What differs between models in the pipeline that they share: above all, where the pose network looks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from handvox.arrays import Floats, centre_of
from handvox.hand.layout import Layout, own_layout
from handvox.voxels.cube import DOWN, Cube
from handvox.voxels.kinds import VoxelKind


@dataclass(frozen=True)
class Method:
    """A bundle stores its own. The defaults stand for what one in format 1 leaves out, so they never change."""

    voxels: VoxelKind = "columns"
    turned: bool = True  # cubes face the ray, and follow the hand's roll and size; otherwise they are camera-aligned
    first_m: float = 0.29
    aligned_m: float = 0.25  # for a hand of the layout's typical size
    wrong_side_share: float = 0.12  # of the aligned cubes in training; the side's logit holds this prior
    # A hand is accepted if the detector's, the first look's and the last look's logits, so weighted, pass the fourth.
    agreement: Sequence[float] = (0.5, 0.2, 0.5, 2.6)
    verifier_weight: float = 0.0  # of the verifier's logit in that sum; 0 for a model without one
    least_detector_logit: float = 0.0  # of a place that is worth examining
    fit: bool = True  # fit the hand model to the heatmaps' joints...
    fitted_joints: bool = True  # ...and report its joints in their place
    probing_steps: int = 0  # of the fit's steps, those that also put the skin on the readings
    angle_error: float = 0.25  # radians: how far the fit expects the network's angles to be off
    build_error: float = 1.0  # scales how far it lets shape and bone lengths stray from the template's
    shape_graphs: Sequence[str] = ("shape",)  # independent of each other
    crop_px: int | None = None  # a colour model's crop; such a model has no voxels and no detector
    layout: Layout = field(default_factory=own_layout)

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Method":
        return cls(**{**stored, "layout": Layout.of(stored["layout"]) if "layout" in stored else own_layout()})

    def stored(self) -> dict[str, Any]:
        values = {name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()}
        del values["layout"]
        return values if self.layout is own_layout() else values | {"layout": self.layout.stored()}

    def cube(self, centre_m: Floats, size_m: float, down: Floats = DOWN, mirrored: bool = False) -> Cube:
        if self.turned:
            return Cube.facing(centre_m, size_m, down=down, mirrored=mirrored)
        return Cube(centre_m, np.diag([-1.0 if mirrored else 1.0, 1.0, 1.0]), size_m)

    def first_cube(self, centre_m: Floats) -> Cube:
        return self.cube(centre_m, self.first_m)

    def aligned_cube(self, joints_m: Floats, is_right: bool) -> Cube:
        """The cube in which this hand is centred and a right hand; if `turned`, also upright and of a standard size."""
        size_m = self.aligned_m * (min(max(self.layout.size(joints_m), 0.65), 1.2) if self.turned else 1)
        return self.cube(centre_of(joints_m), size_m, self.layout.down(joints_m), not is_right)
