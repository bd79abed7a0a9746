"""The models: their networks' sizes, and how each stage is trained."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import nn

from handvox.pipeline.config import AcceptConfig, DetectConfig, FitConfig, PipelineConfig, PoseConfig, ShapeConfig
from handvox_models.networks.color.finder import Finder
from handvox_models.networks.color.net import ColorNet
from handvox_models.networks.detector import Detector
from handvox_models.networks.dispvox import DispVoxNet
from handvox_models.networks.graphs import Graph, color_graphs, depth_graphs, paper_graphs
from handvox_models.networks.layers import channels_last
from handvox_models.networks.mesh import MeshNets
from handvox_models.networks.paper.gcn_mesh_reg import GCNMeshReg
from handvox_models.networks.paper.pose import PaperPose
from handvox_models.networks.paper.v2s_net import V2SNet
from handvox_models.networks.paper.v2v_shape_net import V2VShapeNet
from handvox_models.networks.pose import PoseNet
from handvox_models.networks.verifier import Verifier
from handvox_models.training import losses, paper_losses, samples
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.color_losses import color_loss
from handvox_models.training.color_samples import color_samples
from handvox_models.training.detector_samples import detector_samples
from handvox_models.training.finder_samples import finder_loss, finder_samples
from handvox_models.training.optimizer import OptimizerName
from handvox_models.training.verifier_samples import verifier_samples

WITHOUT_A_MESH = ("detector", "verifier", "finder", "guide", "pose")


@dataclass(frozen=True)
class Stage:
    network: Callable[..., nn.Module]  # takes the pipeline, then `config`
    config: dict[str, Any]
    samples: Callable[..., Iterator[samples.Sample]]
    loss: Callable[..., losses.Figures]
    share: float  # of a run's time
    batch_size: int
    gpu_batch_factor: int = 8
    rate: float = 2e-3
    optimizer: OptimizerName = "muon"
    by_default: bool = True  # or only when --stage names it
    narrows: bool = False  # --width scales its config's width
    takes_inputs: bool = False  # its config may leave out the heatmaps or the voxels
    # The stages whose mistakes this one learns from. Their networks go, by name, to its samples or its loss.
    samples_need: tuple[str, ...] = ()
    loss_needs: tuple[str, ...] = ()

    @property
    def follows(self) -> tuple[str, ...]:
        return self.samples_need + self.loss_needs

    def build(self, checkpoint: Checkpoint) -> nn.Module:
        """The network with a checkpoint's weights, ready to run."""
        network = self.network(checkpoint.pipeline_config, **checkpoint.config)
        network.load_state_dict(checkpoint.weights)
        return network.eval()


@dataclass(frozen=True)
class Model:
    name: str
    pipeline: PipelineConfig  # of a run from scratch
    all_graphs: Callable[[PipelineConfig], dict[str, Graph]]
    stages: Mapping[str, Stage]
    quantized: tuple[str, ...]  # the graphs that get an 8-bit copy
    departures: tuple[str, ...] = ()
    paper_recipe: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # changes to each stage
    in_bytes: bool = False  # its bundle stores 8 bits a weight

    def stages_of(self, pipeline: PipelineConfig) -> list[str]:
        """A pipeline may lack the mesh, the verifier, the finder and the guide."""
        accept = pipeline.accept
        has = {"verifier": accept.verifier_weight, "finder": accept.detector_weight, "guide": pipeline.pose.guided}
        names = [name for name in self.stages if has.get(name, True)]
        return [name for name in names if len(pipeline.layout.faces) or name in WITHOUT_A_MESH]

    def graphs(self, pipeline: PipelineConfig, stages: Collection[str]) -> dict[str, Graph]:
        return {name: graph for name, graph in self.all_graphs(pipeline).items() if graph.stage in stages}

    def untrained(
        self, name: str, pipeline: PipelineConfig | None = None, config: dict[str, Any] | None = None
    ) -> Checkpoint:
        pipeline, config = pipeline or self.pipeline, config or self.stages[name].config
        weights = self.stages[name].network(pipeline, **config).state_dict()
        return Checkpoint(config, weights, model=self.name, pipeline=pipeline.stored())

    def networks(self, checkpoints: Mapping[str, Checkpoint]) -> dict[str, nn.Module]:
        return {name: self.stages[name].build(checkpoint) for name, checkpoint in checkpoints.items()}

    def bound(self, stage: Stage, feed: samples.Feed, earlier: Mapping[str, Checkpoint], device: torch.device) -> Stage:
        """The stage with samples that take only a random generator, and a loss that takes a network and a batch."""
        frozen = self.networks({name: earlier[name] for name in stage.follows})
        on_cpu = {name: channels_last(frozen[name], torch.device("cpu")) for name in stage.samples_need}
        on_device = {name: channels_last(frozen[name], device).requires_grad_(False) for name in stage.loss_needs}
        return replace(
            stage, samples=partial(stage.samples, feed=feed, **on_cpu), loss=partial(stage.loss, **on_device)
        )


_DETECTOR = Stage(
    Detector, {"widths": [16, 32, 48, 64, 96]}, detector_samples, losses.detector_loss, 0.18, 32, rate=3e-3
)
_VERIFIER = Stage(
    Verifier,
    {"widths": [16, 32, 64, 96], "summary": 128},
    verifier_samples,
    losses.verifier_loss,
    0.14,
    128,
    rate=3e-3,
    samples_need=("detector",),
)
_POSE = {"widths": [32, 48, 96, 192], "blocks": [1, 2, 2], "summary": 256}
_MESH = {"shape": {"widths": [32, 48, 64]}, "registration": {"nodes": 320, "width": 64, "blocks": 1, "cycles": 2}}
_DISPVOX = {"widths": [16, 48, 96]}
DEPTH = Model(
    "depth",
    PipelineConfig(),
    depth_graphs,
    {
        "detector": _DETECTOR,
        "verifier": _VERIFIER,
        "pose": Stage(
            PoseNet, _POSE, samples.pose_samples, losses.pose_loss, 0.56, 64, samples_need=("detector", "pose")
        ),
        "mesh": Stage(
            MeshNets, _MESH, samples.mesh_samples, losses.mesh_loss, 0.09, 16, samples_need=("pose",), takes_inputs=True
        ),
        "dispvox": Stage(
            DispVoxNet,
            _DISPVOX,
            samples.mesh_samples,
            losses.dispvox_loss,
            0.03,
            8,
            samples_need=("pose",),
            loss_needs=("mesh",),
        ),
    },
    quantized=("detector", "verifier", "pose", "shape"),
)

# Section 5: each stage's optimizer, rate and batch, with the published losses.
PAPER_RECIPE: dict[str, dict[str, Any]] = {
    "pose": {
        "optimizer": "rmsprop",
        "rate": 2.5e-4,
        "config": {"width": 32},
        "loss": partial(paper_losses.pose_loss, as_published=True),
    },
    "surface": {
        "optimizer": "rmsprop",
        "rate": 2.5e-4,
        "config": {"width": 32},
        "loss": partial(paper_losses.surface_loss, as_published=True),
    },
    "occupancy": {"optimizer": "rmsprop", "rate": 5e-4, "config": {"width": 16}},
    "dispvox": {"optimizer": "adam", "rate": 3e-4, "batch_size": 12},
    "register": {
        "optimizer": "adam",
        "rate": 3e-4,
        "batch_size": 12,
        "config": {"width": 256, "blocks": 5},
        "loss": partial(paper_losses.register_loss, as_published=True),
    },
}


def _guide(pipeline: PipelineConfig, **config: Any) -> PoseNet:
    return PoseNet(pipeline.of_the_guide, **config)


_later = partial(
    Stage, samples=samples.shape_samples, share=0.12, batch_size=8, gpu_batch_factor=2, loss_needs=("pose",)
)
_shaping = partial(_later, narrows=True, takes_inputs=True)
PAPER = Model(
    "paper",
    PipelineConfig(pose=PoseConfig("tsdf"), fit=FitConfig(enabled=False), shape=ShapeConfig(("surface", "occupancy"))),
    paper_graphs,
    {
        "detector": _DETECTOR,
        "verifier": _VERIFIER,
        "guide": replace(DEPTH.stages["pose"], network=_guide, samples_need=(), by_default=False),
        "pose": Stage(
            PaperPose,
            {"width": 32},
            samples.pose_samples,
            paper_losses.pose_loss,
            0.6,
            8,
            gpu_batch_factor=2,
            rate=3e-3,
            narrows=True,
            samples_need=("detector",),
        ),
        "surface": _shaping(V2SNet, {"width": 32, "anchored": True}, loss=paper_losses.surface_loss),
        "occupancy": _shaping(V2VShapeNet, {"width": 16}, loss=paper_losses.occupancy_loss),
        "register": _later(
            GCNMeshReg,
            {"width": 256, "blocks": 5, "probes": True},
            loss=paper_losses.register_loss,
            narrows=True,
            loss_needs=("pose", "surface", "occupancy"),
        ),
        "dispvox": _later(
            DispVoxNet,
            _DISPVOX,
            loss=paper_losses.dispvox_loss,
            loss_needs=("pose", "surface", "occupancy"),
            by_default=False,
        ),
    },
    quantized=("detector", "verifier"),
    paper_recipe=PAPER_RECIPE,
    departures=(
        "The depth model's detector and verifier find the hand. The cube is centred on the mean joint, not the palm.",
        "If guided, the depth model's pose network places the cube, and gives presence, side and rotations.",
        "If not, V2V-PoseNet runs twice, the second time on its own centre. Either way a left hand is mirrored.",
        "A small head on V2V-PoseNet's coarsest features adds confidence and, unguided, presence, side and rotations.",
        "The stages' configs give the widths. As published: pose 32 and register 256, and pose has no smaller grid.",
        "On a grid under 88, V2V-PoseNet reads a resampled TSDF, and hands on Gaussians at its joints as heatmaps.",
        "Joints are a soft-argmax of the heatmaps. The default recipe also trains by cross-entropy and distance.",
        "The layers of V2V-ShapeNet and V2S-Net are handvox's own, since the paper gives no table of them.",
        "The occupancy is solid, where the paper marks the mesh's points.",
        "The graph networks predict a move from their input; both are trained at once, on one VFE.",
        "Without --data, the mesh is handvox's 1,615 vertices, and the data are its synthetic scenes.",
        "With --data, a quarter of the pose samples are still synthetic, to teach presence and side.",
        "Pixels much finer than a voxel are thinned before voxelizing.",
        "Unless trained with --recipe paper: Muon, no 3D augmentation, and registration to the estimated occupancy.",
        "Unless so trained: V2S-Net starts each vertex at a learned mean of the heatmaps' joints.",
        "Unless so trained: GCN-MeshReg's vertices also read the occupancy along their normals; losses are unsquared.",
        "Unless so trained: cubes face the ray, and the second is upright and scaled to the hand.",
    ),
    in_bytes=True,
)

_COLOR = {"heatmaps": True, "template": "parts", "width": 128}
COLOR = Model(
    "color",
    PipelineConfig(
        "color",
        detect=DetectConfig(min_logit=-1.5),
        pose=PoseConfig(crop_px=128, first_size_m=0.24, faces_ray=False, wrong_side_share=0.22),
        accept=AcceptConfig(
            detector_weight=0.38, verifier_weight=0, first_pass_weight=0.61, last_pass_weight=0.21, threshold=3.15
        ),
        fit=FitConfig(depth_steps=0, angle_error=0.25, proportion_error=1),
        shape=ShapeConfig(()),
    ),
    color_graphs,
    {
        "finder": Stage(Finder, {"width": 48}, finder_samples, finder_loss, 0.3, 32, 4, rate=1e-3),
        "pose": Stage(ColorNet, _COLOR, color_samples, color_loss, 0.7, 48, gpu_batch_factor=4),
    },
    quantized=("pose",),
    departures=(
        "A small head on the code adds presence, side and rotations, and a left hand is mirrored and read again.",
        "The folding decoders are 128 wide, not 512, and the Earth Mover's distance is divided by the points.",
        "With either recipe, each picture is given a random exposure, white balance, tone and noise.",
        "The cloud's loss is taken on six pictures of each batch, and on 160 points of each, with either recipe.",
        "If pose has inner_widths, the encoder's blocks are pruned to so many channels inside.",
        "Unless trained with --recipe paper: the encoder's first five layers are not trained.",
        "Unless so trained: the crop is 128 pixels, and the second is upright and of a standard size.",
        "Unless so trained: heatmaps vote for the joints, the hand model is fitted to them, and they anchor the cloud.",
        "Unless so trained: pose and cloud are learned together. With it, the cloud's loss stays in the second phase.",
    ),
    paper_recipe={
        "pose": {
            "config": _COLOR | {"heatmaps": False},
            "optimizer": "two-phase adam",
            "rate": 1e-3,
            "batch_size": 32,
            "loss": partial(color_loss, two_phases=True),
        }
    },
    in_bytes=True,
)
# What the papers' recipes change in the pipeline.
PUBLISHED_CUBES = {"first_size_m": 0.25, "faces_ray": False, "upright": False, "guided": False}
PLAIN_COLOR = COLOR.pipeline.changed(pose={"crop_px": 256, "upright": False}, fit={"enabled": False})
MODELS = {model.name: model for model in (DEPTH, PAPER, COLOR)}
