"""What differs between the models that share the pipeline, stage by stage. A bundle's manifest stores all of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from handvox.hand.layout import Layout, own_layout
from handvox.voxels.kinds import VoxelKind

_STAGES = ("detect", "pose", "accept", "fit", "shape")


@dataclass(frozen=True)
class DetectConfig:
    min_logit: float = -3.0  # of a place that the detector proposes


@dataclass(frozen=True)
class PoseConfig:
    voxels: VoxelKind = "columns"  # the input of a network that reads depth
    crop_px: int = 0  # the side of the input of one that reads colour
    first_size_m: float = 0.29  # the side of the region around a proposal
    aligned_size_m: float = 0.25  # the side of the region around a known pose, for a hand of the typical size
    faces_ray: bool = True  # a region's z is the ray through its centre, and not the camera's z
    upright: bool = True  # an aligned region follows the hand's roll and size
    guided: bool = False  # the guide makes every pass that finds or follows a hand, and the pose network one more
    wrong_side_share: float = 0.12  # of the aligned regions in training; the side's logit holds this prior

    @property
    def side_prior(self) -> float:
        return math.log(1 / self.wrong_side_share - 1)


@dataclass(frozen=True)
class AcceptConfig:
    """The log odds that something is a hand are the weighted sum of four logits, less the threshold."""

    detector_weight: float = 0.47
    verifier_weight: float = 0.47  # 0 for a model without a verifier
    first_pass_weight: float = 0.24
    last_pass_weight: float = 0.24
    threshold: float = 1.96


@dataclass(frozen=True)
class FitConfig:
    enabled: bool = True  # otherwise the hand model only takes the network's rotations
    reports_joints: bool = True  # results hold the fitted joints, and not the network's
    depth_steps: int = 2  # how many of the last steps also put the skin on the depth readings
    parts_fingers: bool = True  # fingers are kept from passing through each other
    corrects_size: bool = True  # a doubtful hand in depth is first scaled towards the usual size
    angle_error: float = 0.18  # radians: how far off the network's angles are expected to be
    proportion_error: float = 0.3  # scales how far shape and bone lengths may stray from the template's


@dataclass(frozen=True)
class ShapeConfig:
    graphs: Sequence[str] = ("shape",)  # they run side by side; without any, the mesh is the fitted hand's skin


@dataclass(frozen=True)
class PipelineConfig:
    modality: Literal["depth", "color"] = "depth"
    detect: DetectConfig = DetectConfig()
    pose: PoseConfig = PoseConfig()
    accept: AcceptConfig = AcceptConfig()
    fit: FitConfig = FitConfig()
    shape: ShapeConfig = ShapeConfig()
    layout: Layout = field(default_factory=own_layout)

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "PipelineConfig":
        stages = {name: type(getattr(cls, name))(**stored[name]) for name in _STAGES}
        layout = Layout.of(stored["layout"]) if "layout" in stored else own_layout()
        return cls(stored["modality"], **stages, layout=layout)

    def stored(self) -> dict[str, Any]:
        """Plain values, for a manifest or a checkpoint."""
        stored = {"modality": self.modality} | {name: asdict(getattr(self, name)) for name in _STAGES}
        stored |= {"shape": {"graphs": list(self.shape.graphs)}}
        return stored if self.layout is own_layout() else stored | {"layout": self.layout.stored()}

    @property
    def of_the_guide(self) -> "PipelineConfig":
        """The guide is a depth model's pose network, which reads columns."""
        return self.changed(pose={"voxels": "columns", "guided": False})

    def changed(self, **stages: Mapping[str, Any]) -> "PipelineConfig":
        """A copy with other values, by stage: `changed(pose={"voxels": "tsdf"})`."""
        return replace(self, **{name: replace(getattr(self, name), **values) for name, values in stages.items()})
