"""Checkpoints to a bundle."""

import io
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from handvox.bundles.bundle import INT8_ENDING, MANIFEST, REFERENCE, Bundle, digest
from handvox.bundles.migrations import FORMAT
from handvox.demo import demo_frame
from handvox.errors import BadBundleError, BadOptionError, HandvoxError
from handvox.estimator import HandEstimator
from handvox.frames.camera import Camera
from handvox.numerics.arrays import Array
from handvox.system.files import is_taken, staged
from handvox.voxels.occupancy import SHAPE_GRID
from handvox.voxels.tsdf import GRID, TRUNCATION_VOXELS
from handvox_export.onnx_graphs import to_onnx
from handvox_export.quantize import WEIGHT_BITS, calibration_inputs, quantize
from handvox_export.runners import eager_backend
from handvox_export.weights import read_bundle
from handvox_models.evaluation.synthetic import score
from handvox_models.networks.graphs import Graph
from handvox_models.synthesis.photos import staged_photo
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.models import MODELS

_PHASES = (0, 0.05, 0.25, 0.5, 0.75)  # of the staged gestures
_FIRST_PIXELS = ((0, 0), (1, 0), (0, 1), (1, 1))  # the ways to halve a frame


def read_source(source: str) -> dict[str, Checkpoint]:
    """A run's checkpoints, or a bundle's."""
    checkpoints = {path.stem: Checkpoint.load(path) for path in Path(source).glob("*.pt")}
    if not checkpoints:
        return read_bundle(Bundle.open(source))
    first = next(iter(checkpoints.values()))
    model, trained = MODELS[first.model], {name for name, checkpoint in checkpoints.items() if checkpoint.runs}
    stages = [name for name in model.stages_of(first.pipeline_config) if name != "dispvox" or name in trained]
    if untrained := [name for name in stages if name not in trained]:
        raise BadBundleError(
            f"{source} has no trained {' or '.join(untrained)} stage; train it, or start the run --from a bundle"
        )
    return {name: checkpoints[name] for name in stages}


def _signature(graph: Graph, network: nn.Module) -> dict[str, Any]:
    outputs = graph.run(network, {name: np.ones((1, *shape), np.float32) for name, shape in graph.inputs.items()})
    return {"inputs": graph.inputs, "outputs": {name: rows.shape[1:] for name, rows in outputs.items()}}


def write_graphs(checkpoints: dict[str, Checkpoint], folder: Path) -> Bundle:
    """A bundle's graphs and the manifest that goes with them, which is not yet written."""
    model = MODELS[checkpoints["pose"].model]
    pipeline, networks = checkpoints["pose"].pipeline_config, model.networks(checkpoints)
    rest, graphs = pipeline.layout, model.graphs(pipeline, checkpoints)
    manifest = {
        "format": FORMAT,
        "kind": model.name,
        "departures_from_the_paper": model.departures,
        "pipeline": pipeline.stored(),
        "grid": {"tsdf": GRID, "truncation_voxels": TRUNCATION_VOXELS, "occupancy": SHAPE_GRID},
        "skeleton": rest.joint_names,
        "topology": {
            "vertices": len(rest.vertices_m),
            "faces": len(rest.faces),
            "sha256": digest(rest.faces.tobytes()),
        },
        "stages": {name: {"config": state.config, "training": state.runs} for name, state in checkpoints.items()},
        "graphs": {name: _signature(graph, networks[graph.stage]) for name, graph in graphs.items()},
        "int8_weight_bits": WEIGHT_BITS,
        "files": {},
    }
    draft = Bundle(model.name, folder, manifest)
    for name, graph in graphs.items():
        _add(draft, f"{name}.onnx", to_onnx(graph, networks[graph.stage], model.in_bytes))
    return draft


def _add(draft: Bundle, name: str, data: bytes) -> None:
    (draft.folder / name).write_bytes(data)
    draft.manifest["files"][name] = digest(data)


def _is_bundle(folder: Path) -> bool:
    try:
        return bool(Bundle.open(folder))
    except HandvoxError:
        return False


def write_bundle(checkpoints: dict[str, Checkpoint], out: Path, score_frames: int, overwrite: bool = False) -> Bundle:
    """Nothing at `out` changes unless ONNX Runtime reproduces torch's answer, and every file is written."""
    if is_taken(out, overwrite or _is_bundle(out)):
        raise BadOptionError(f"{out} exists and is not a bundle; choose another --out, or give --overwrite")
    with staged(out, last=MANIFEST) as stage:
        draft = write_graphs(checkpoints, stage)
        manifest, quantized = (
            draft.manifest,
            [name for name in MODELS[draft.name].quantized if name in draft.manifest["graphs"]],
        )
        _add_reference(draft, staged_photo() if draft.takes_pictures else None)
        for name, samples in calibration_inputs(draft, quantized).items():
            _add(draft, name + INT8_ENDING, quantize(draft.read(f"{name}.onnx"), samples, draft.takes_pictures))
        estimator = HandEstimator(draft, "cpu")
        if draft.takes_pictures:
            _add_reference(draft, _steadiest_photo(estimator, HandEstimator(draft, "cpu-fp32")))
        estimator.verify()
        manifest["scores"] = score(estimator if draft.name != "paper" else HandEstimator(draft, "torch"), score_frames)
        (draft.folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    return Bundle.open(out)


def _steadiest_photo(*estimators: HandEstimator) -> Array:
    """The staged picture on which they agree best. A picture's depth is a guess, which 8 bits can move far."""

    def apart_m(picture: Array) -> float:
        joints = [hand.joints for each in estimators for hand in each.estimate(picture).hands]
        return float(np.ptp(joints, axis=0).mean()) if len(joints) == len(estimators) else np.inf

    return min(map(staged_photo, _PHASES), key=apart_m)


def _add_reference(draft: Bundle, picture: Array | None) -> None:
    """On some frames, rounding alone moves a voxel to the next pixel, and the answer with it. So several are tried."""
    in_torch, in_onnx = HandEstimator(draft, eager_backend(draft, "cpu")), HandEstimator(draft, "cpu-fp32")
    for first_pixel in _FIRST_PIXELS:
        _add(draft, REFERENCE, _reference(in_torch, picture, first_pixel))
        with suppress(BadBundleError):
            return in_onnx.verify()
    return in_onnx.verify()


def _reference(estimator: HandEstimator, picture: Array | None, first_pixel: tuple[int, int]) -> bytes:
    """The demo frame at half size or the picture, and the hand that torch finds with the stored weights."""
    if picture is not None:
        inputs: dict[str, Any] = {"picture": picture}
        hands = estimator.estimate(inputs["picture"], mesh=True).hands
    else:
        frame, full = demo_frame()
        column, row = first_pixel
        inputs = {
            "depth": frame[row::2, column::2].copy(),
            "intrinsics": np.subtract(full.lens_key[:4], (0, 0, column, row)) / 2,
        }
        hands = estimator.estimate(
            inputs["depth"], Camera(*inputs["intrinsics"].tolist()), mesh=estimator.has_mesh
        ).hands
    if len(hands) != 1:
        raise BadBundleError(f"the model finds {len(hands)} hands in a plain frame of one; train it for longer")
    file = io.BytesIO()
    mesh: dict[str, Any] = {"vertices": hands[0].vertices} if estimator.has_mesh else {}
    np.savez_compressed(file, joints=hands[0].joints, **inputs, **mesh)
    return file.getvalue()
