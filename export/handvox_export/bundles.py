"""Checkpoints to a bundle, and back."""

import io
import json
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from handvox.bundle import FORMAT, INT8_ENDING, MANIFEST, REFERENCE, Bundle, digest
from handvox.demo import demo_frame
from handvox.errors import BadBundleError, BadOptionError
from handvox.estimator import HandEstimator
from handvox.frames.camera import Camera
from handvox.hand.skeleton import JOINT_NAMES
from handvox.hand.template import template
from handvox.voxels.occupancy import SHAPE_GRID
from handvox.voxels.tsdf import GRID, TRUNCATION_VOXELS
from handvox_export.onnx_graphs import to_onnx, weights_of
from handvox_export.quantize import QUANTIZED_GRAPHS, calibration_inputs, quantize
from handvox_models.evaluation.synthetic import score
from handvox_models.networks.graphs import GRAPHS
from handvox_models.networks.torch_backend import TorchBackend
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.samples import CUBES
from handvox_models.training.stages import STAGES, build_network


def read_bundle(bundle: Bundle) -> dict[str, Checkpoint]:
    """Each stage's weights, from the graphs' initializers."""
    checkpoints = {}
    for name, stage in bundle.manifest["stages"].items():
        graphs = [bundle.read(f"{graph}.onnx") for graph in GRAPHS if GRAPHS[graph].stage == name]
        weights = weights_of(graphs, STAGES[name].network(**stage["config"]))
        checkpoints[name] = Checkpoint(stage["config"], weights, stage["training"])
    return checkpoints


def read_source(source: str) -> dict[str, Checkpoint]:
    paths = {name: Path(source) / f"{name}.pt" for name in STAGES}
    if not any(path.exists() for path in paths.values()):
        return read_bundle(Bundle.open(source))
    checkpoints = {name: Checkpoint.load(path) for name, path in paths.items() if path.exists()}
    if untrained := [name for name in STAGES if name not in checkpoints or not checkpoints[name].runs]:
        raise BadBundleError(
            f"{source} has no trained {' or '.join(untrained)} stage; train it, or start the run --from a bundle"
        )
    return checkpoints


def torch_estimator(bundle: Bundle) -> HandEstimator:
    networks = {name: build_network(name, checkpoint) for name, checkpoint in read_bundle(bundle).items()}
    return HandEstimator(bundle, TorchBackend(networks))


def write_bundle(checkpoints: dict[str, Checkpoint], out: Path, score_frames: int) -> Bundle:
    """Nothing at `out` changes unless ONNX Runtime reproduces torch's answer."""
    if out.exists() and not (out / MANIFEST).is_file() and (out.is_file() or any(out.iterdir())):
        raise BadOptionError(f"{out} exists and is not a bundle; choose another --out")
    rest = template()
    manifest: dict[str, Any] = {
        "format": FORMAT,
        "kind": "depth",
        "grid": {"tsdf": GRID, "truncation_voxels": TRUNCATION_VOXELS, "occupancy": SHAPE_GRID},
        "cubes": asdict(CUBES),
        "skeleton": JOINT_NAMES,
        "topology": {
            "vertices": rest.hand_vertex_count,
            "faces": len(rest.faces),
            "sha256": digest(rest.faces.tobytes()),
        },
        "stages": {name: {"config": state.config, "training": state.runs} for name, state in checkpoints.items()},
        "files": {},
    }
    with tempfile.TemporaryDirectory() as scratch:
        draft = Bundle(out.name, Path(scratch), manifest)

        def add(name: str, data: bytes) -> None:
            (draft.folder / name).write_bytes(data)
            manifest["files"][name] = digest(data)

        networks = {name: build_network(name, checkpoint) for name, checkpoint in checkpoints.items()}
        for name, graph in GRAPHS.items():
            add(f"{name}.onnx", to_onnx(name, networks[graph.stage]))
        add(REFERENCE, _reference(torch_estimator(draft)))
        HandEstimator(draft, "cpu-fp32").verify()
        samples = calibration_inputs(draft)
        for name in QUANTIZED_GRAPHS:
            add(name + INT8_ENDING, quantize(draft.read(f"{name}.onnx"), samples[name]))
        estimator = HandEstimator(draft, "cpu")
        estimator.verify()
        manifest["scores"] = score(estimator, score_frames)
        (draft.folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
        out.mkdir(parents=True, exist_ok=True)
        for name in (*manifest["files"], MANIFEST):
            shutil.copyfile(draft.folder / name, out / name)
    return Bundle.open(out)


def _reference(estimator: HandEstimator) -> bytes:
    """The demo frame at half size, and the hand that torch finds in it with the weights as they are stored."""
    frame, full = demo_frame()
    depth, intrinsics = frame[::2, ::2].copy(), np.array(full.lens_key[:4]) / 2
    hands = estimator.estimate(depth, Camera(*intrinsics.tolist()), mesh=True).hands
    if len(hands) != 1 or hands[0].vertices is None:
        raise BadBundleError(f"the model finds {len(hands)} hands in a plain frame of one; train it for longer")
    file = io.BytesIO()
    np.savez_compressed(file, depth=depth, intrinsics=intrinsics, joints=hands[0].joints, vertices=hands[0].vertices)
    return file.getvalue()
