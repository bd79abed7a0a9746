"""Builds a bundle's TensorRT engines ahead of serving. Needs no torch."""

from pathlib import Path

from handvox.backends.device import Device
from handvox.backends.engines import Engines, cache_folder
from handvox.backends.streamed import StreamedBackend
from handvox.bundles.bundle import Bundle
from handvox.estimator import HandEstimator


def build_engines(model: str, folder: Path | None) -> Path:
    """Returns their folder, which is the cache unless another is given."""
    bundle, device, folder = Bundle.open(model), Device("tensorrt"), folder or cache_folder()
    folder.mkdir(parents=True, exist_ok=True)
    HandEstimator(bundle, StreamedBackend("tensorrt", bundle, device, Engines(bundle, device, folder))).verify()
    return folder
