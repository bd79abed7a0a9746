"""Backends, by name."""

import logging
import os
from dataclasses import replace
from weakref import WeakValueDictionary

from handvox.backends.base import Backend
from handvox.backends.cpu import CpuBackend
from handvox.backends.device import Device
from handvox.backends.engines import Engines
from handvox.backends.onnx_cuda import OnnxCudaBackend
from handvox.backends.paired import PairedBackend
from handvox.backends.streamed import StreamedBackend
from handvox.bundles.bundle import Bundle
from handvox.errors import BadOptionError
from handvox.system.cores import usable_cores
from handvox.system.plugins import load_torch_part

NAMES = ("auto", "cpu", "cpu-fp32", "cuda", "onnx-cuda", "tensorrt", "torch")
_loaded = WeakValueDictionary[tuple[object, ...], Backend]()


def load_backend(name: str, bundle: Bundle, threads: int | None = None) -> Backend:
    """A backend that is missing is refused, never replaced. On the CPU, `threads` work on each frame.

    A bundle that is loaded already is shared, so `rgbd` costs no memory beside `depth` and `color`.
    """
    if bundle.color:
        depth = load_backend(name, replace(bundle, color=None), threads)
        return PairedBackend(depth, load_backend(name, bundle.color, threads))
    key = os.getpid(), name, threads, bundle.folder, *bundle.manifest["files"].values()
    backend = _loaded[key] = _loaded.get(key) or _load(name, bundle, threads)
    return backend


def _load(name: str, bundle: Bundle, threads: int | None) -> Backend:
    if name not in NAMES:
        raise BadOptionError(f"backend must be one of {', '.join(NAMES)}, not {name!r}")
    if name == "auto":
        logging.getLogger("handvox").info("backend auto chose cpu; a GPU is used only when --backend names one")
    if name in ("auto", "cpu", "cpu-fp32"):
        return CpuBackend(bundle, threads or min(usable_cores(), 4), quantized=name != "cpu-fp32")
    if name == "onnx-cuda":
        return OnnxCudaBackend(bundle)
    if name == "torch":
        eager: Backend = load_torch_part("eager")(bundle)
        return eager
    device = Device(name)
    graphs = Engines(bundle, device) if name == "tensorrt" else load_torch_part("cuda_graphs")(bundle)
    return StreamedBackend(name, bundle, device, graphs)
