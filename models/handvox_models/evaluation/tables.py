"""The counterparts of HandVoxNet++'s Tables 2 to 6, from short and equal runs of the `depth` model's networks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import torch

from handvox.backends.base import Buffers
from handvox.errors import BadOptionError
from handvox.estimator import HandEstimator
from handvox.frames.pinhole import DepthImage
from handvox.frames.view import View
from handvox.numerics.arrays import Floats
from handvox.options import Options, Registration
from handvox.pipeline.batch import Job
from handvox.pipeline.config import PipelineConfig
from handvox.pipeline.fit import fit_hands
from handvox.pipeline.mesh import Shape, estimate_shapes, register
from handvox.system.plugins import load_torch_part
from handvox.voxels.cube import Cube
from handvox.voxels.kinds import VOXELIZERS, VoxelKind
from handvox.voxels.occupancy import hand_occupancy
from handvox_models.datasets.base import Truth
from handvox_models.evaluation.measure import mean_mm, voxel_figures
from handvox_models.evaluation.short_runs import markdown, short_run
from handvox_models.evaluation.synthetic import held_out
from handvox_models.networks.mesh import MeshNets
from handvox_models.networks.torch_backend import TorchBackend
from handvox_models.stages import batch_of, read_hand
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.losses import Batch, Figures, mesh_loss
from handvox_models.training.models import DEPTH

_KINDS: dict[VoxelKind, str] = {
    "occupancy": "Occupancy",
    "accurate": "Accurate TSDF",
    "directional": "Projective directional TSDF",
    "tsdf": "Projective TSDF",
    "columns": "Projective TSDF, summed along z",
}
_INPUTS = {"voxels": "Without heatmaps", "heatmaps": "Without the voxelized depth", "both": "Both"}
_FARTHER = {"cycles": 3, "stride": 2.5}  # a regressed surface has farther to go than the fitted hand
_FETCHED = ("joints", "surface", "occupancy")  # so that a GPU's work is waited for
_REGISTRATIONS: tuple[Registration, ...] = ("none", "dispvox", "nrga", "nrga++", "gcn")


@dataclass(frozen=True, eq=False)
class _Case:
    """A test frame, with the model's reading of a cube that the truth placed."""

    depth: DepthImage
    truth: Truth
    cube: Cube
    features: Buffers
    shaped: Shape

    def error_mm(self, vertices: Floats) -> float:
        assert self.truth.vertices_m is not None
        return mean_mm(self.cube.to_camera(vertices), self.truth.vertices_m)


class _Study:
    def __init__(self, estimator: HandEstimator, samples: int, frames: int, folder: Path) -> None:
        self._estimator, self._samples, self._folder = estimator, samples, folder
        self._shipped: dict[str, Checkpoint] = load_torch_part("read_bundle")(estimator.bundle)
        self._direct = estimator.config.changed(fit={"enabled": False})
        self._cases = [self._case(example.depth, example.hands[0]) for example in held_out(frames).spaced()]
        self._seconds: dict[str, list[float]] = defaultdict(list)

    def _case(self, depth: DepthImage, truth: Truth) -> _Case:
        batch = self._estimator.batch([Job(View.of_depth(depth), Options(occupancy=True))])
        poses = read_hand(batch, truth.joints_m, truth.is_right)
        shaped = estimate_shapes(batch, poses, fit_hands(batch, poses))[0]
        return _Case(depth, truth, poses.regions.cubes()[0], poses.features[0], shaped)

    def _trained(self, title: str, name: str, pipeline: PipelineConfig, **config: Any) -> TorchBackend:
        stage, path = DEPTH.stages[name], self._folder / f"{title}-{self._samples}" / f"{name}.pt"
        start = partial(DEPTH.untrained, name, pipeline, stage.config | config)
        return short_run(DEPTH, stage, start, self._shipped, self._samples, path)

    def _timed[T](self, name: str, work: Callable[[], T]) -> T:
        started, result = perf_counter(), work()
        self._seconds[name].append(perf_counter() - started)
        return result

    def _regressed(self, inputs: str) -> tuple[TorchBackend, Iterator[Buffers]]:
        backend = self._trained(f"shape-from-{inputs}", "mesh", self._direct, inputs=inputs)
        return backend, (backend.run(["shape"], [case.features])[0] for case in self._cases)

    def shape_inputs(self) -> str:
        rows = []
        for inputs, title in _INPUTS.items():
            (backend, outputs), entropies, errors_mm = self._regressed(inputs), [], []
            for case, shaped in zip(self._cases, outputs, strict=True):
                assert case.truth.vertices_m is not None
                inside = hand_occupancy(case.cube.from_camera(case.truth.vertices_m), self._direct.layout)
                logits = backend.run(["occupancy"], [shaped])[0]["occupancy"]
                entropies.append(voxel_figures(logits, inside)["voxel_entropy"])
                errors_mm.append(case.error_mm(shaped["surface"]))
            rows.append([title, f"{np.mean(entropies):.4f}", f"{np.mean(errors_mm):.2f}"])
        return markdown("Table 2: inputs of the shape networks", ["Input", "Voxel error", "Vertex error, mm"], rows)

    def _graph_network_for(self, regressor: TorchBackend) -> TorchBackend:
        """The model's own, trained on to register that network's surfaces, for twice as long as the other runs."""
        direct, own = regressor.networks["mesh"], self._shipped["mesh"]
        config = own.config | {"registration": own.config["registration"] | _FARTHER}

        def loss(nets: MeshNets, batch: Batch) -> Figures:
            with torch.no_grad():
                shaped = direct.to(batch["joints"].device).get_submodule("shape")(batch["voxels"], batch["joints"])
            return mesh_loss(nets, batch, shaped.surface)

        stage = replace(DEPTH.stages["mesh"], loss=loss, rate=4e-3)
        path = self._folder / f"gcn-{self._samples}" / "mesh.pt"
        return short_run(DEPTH, stage, lambda: replace(own, config=config), self._shipped, 2 * self._samples, path)

    def registrations(self) -> str:
        """The model's own occupancy is every one's target."""
        regressor, outputs = self._regressed("both")
        regressed, layout, backend = list(outputs), self._direct.layout, self._estimator.backend
        own = self._graph_network_for(regressor)
        means: dict[str, tuple[float, float]] = {}
        for name in _REGISTRATIONS:
            errors_mm = []
            for case, direct in zip(self._cases, regressed, strict=True):
                start = {**case.shaped, "surface": direct["surface"]}
                if name == "gcn":  # it also reads features that are trained with it
                    start |= {"context": own.run(["shape"], [case.shaped])[0]["context"]}
                moved = register(own if name == "gcn" else backend, layout, [start], name)[0]
                served = self._timed(name, partial(register, backend, layout, [case.shaped], name))[0]
                errors_mm.append((case.error_mm(moved), case.error_mm(served)))
            means[name] = tuple(np.mean(errors_mm, 0))
        rows = [
            [name, *(cell for mm, before in zip(row, means["none"], strict=True) for cell in _reduction(mm, before))]
            for name, row in means.items()
        ]
        headings = [
            "Registration",
            "From a regressed surface, mm",
            "Reduction",
            "From the fitted hand, mm",
            "Reduction",
        ]
        return markdown("Tables 3 and 4: registrations", headings, rows)

    def input_kinds(self) -> str:
        rows = []
        for kind, title in _KINDS.items():
            pipeline = self._direct.changed(pose={"voxels": kind})
            backend, errors_mm = self._trained(f"pose-from-{kind}", "pose", pipeline), []
            for case in self._cases:
                batch = batch_of(pipeline, backend, Job(View.of_depth(case.depth)))
                poses = read_hand(batch, case.truth.joints_m, case.truth.is_right)
                errors_mm.append(mean_mm(poses.joints_m[0], case.truth.joints_m))
                self._timed(title, partial(VOXELIZERS[kind], case.depth, poses.regions.cubes()[0]))
            rows.append([title, f"{np.mean(errors_mm):.2f}"])
        return markdown("Table 5: inputs of the pose network", ["Input", "Joint error, mm"], rows)

    def times(self) -> str:
        for case in self._cases:
            inputs = {**case.shaped, "aligned": np.ones((), np.float32)}
            for graph in ("pose", "shape", "occupancy"):
                self._timed(f"{graph} network", partial(self._estimator.backend.run, [graph], [inputs], _FETCHED))
        order = [*_KINDS.values(), "pose network", "shape network", "occupancy network", *_REGISTRATIONS[1:]]
        rows = ([name, f"{median(self._seconds[name]) * 1000:.2f}"] for name in order)
        return markdown("Table 6: times", ["Step", "Median, ms"], rows)


def _reduction(mm: float, before_mm: float) -> list[str]:
    return [f"{mm:.2f}", f"{100 * (1 - mm / before_mm):.1f}%" if mm != before_mm else ""]


def paper_tables(estimator: HandEstimator, samples: int, frames: int, folder: Path) -> str:
    """As Markdown. The runs are kept in the folder."""
    manifest: Mapping[str, Any] = estimator.bundle.manifest
    if manifest["kind"] != "depth" or not estimator.config.fit.enabled or "dispvox" not in manifest["graphs"]:
        raise BadOptionError("--tables needs a depth model with handvox's own mesh and a DispVoxNet")
    study = _Study(estimator, samples, frames, folder)
    return "\n".join([study.shape_inputs(), study.registrations(), study.input_kinds(), study.times()])
