"""TensorRT engines: built on the machine that runs them, and cached."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from handvox.backends.device import Device
from handvox.backends.streamed import BATCH_SIZES, Binding
from handvox.bundles.bundle import Bundle, digest
from handvox.errors import UnavailableError, needs_extra
from handvox.system.files import staged

_RECIPE = 1  # raise it when a change to `in_half` or to the build makes cached engines stale
_CHECKSUM_LENGTH = 64
_log = logging.getLogger("handvox")


def cache_folder() -> Path:
    return Path(os.environ.get("HANDVOX_ENGINE_CACHE") or Path.home() / ".cache" / "handvox" / "engines")


def _succeeded(outcome: Any, doing: str) -> Any:
    """TensorRT reports failure as False or None, and writes the reason to its log."""
    if outcome is None or outcome is False:
        raise UnavailableError(f"TensorRT failed to {doing}; its log above has the reason. Use --backend cuda or cpu")
    return outcome


class Engines:
    """Compiles a `StreamedBackend`'s graphs. It keeps the logger and runtime alive for as long as their engines."""

    def __init__(self, bundle: Bundle, device: Device, folder: Path | None = None) -> None:
        with needs_extra("tensorrt"):
            import tensorrt
        self._trt, self._bundle, self._device, self._folder = tensorrt, bundle, device, folder or cache_folder()
        self._logger = tensorrt.Logger(tensorrt.Logger.WARNING)
        self._runtime = _succeeded(tensorrt.Runtime(self._logger), "start")
        self._engines = {graph: self._load(graph) for graph in bundle.manifest["graphs"]}

    def path(self, graph: str) -> Path:
        """An engine holds for one GPU model, one TensorRT version and one graph."""
        weights = self._bundle.manifest["files"][f"{graph}.onnx"]
        key = digest(repr((self._device.name, self._trt.__version__, weights, BATCH_SIZES, _RECIPE)).encode())
        return self._folder / f"{graph}-{key[:24]}.engine"

    def _load(self, graph: str) -> Any:
        path = self.path(graph)
        stored = path.read_bytes() if path.is_file() else b""
        plan = stored[_CHECKSUM_LENGTH:]
        if digest(plan).encode() == stored[:_CHECKSUM_LENGTH]:
            engine = self._runtime.deserialize_cuda_engine(plan)
            if engine is not None:
                return engine
        _log.warning("building the TensorRT engine %s, which can take minutes", path)
        plan = self._build(graph)
        engine = _succeeded(self._runtime.deserialize_cuda_engine(plan), f"load the {graph} engine that it built")
        try:
            with staged(self._folder) as stage:
                (stage / path.name).write_bytes(digest(plan).encode() + plan)
        except OSError as error:
            _log.warning("the engine cannot be cached (%s); set HANDVOX_ENGINE_CACHE to a writable folder", error)
        return engine

    def _build(self, graph: str) -> bytes:
        with needs_extra("tensorrt"):
            from handvox.backends.onnx_edits import in_half
        builder = _succeeded(self._trt.Builder(self._logger), "start its builder")
        network = _succeeded(builder.create_network(0), "create a network")
        parser = self._trt.OnnxParser(network, self._logger)
        if not parser.parse(in_half(self._bundle.read(f"{graph}.onnx"))):
            reasons = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
            raise UnavailableError(f"TensorRT cannot parse the {graph} graph ({reasons}); use --backend cuda or cpu")
        config = _succeeded(builder.create_builder_config(), "create a configuration")
        profile = _succeeded(builder.create_optimization_profile(), "create a profile")
        for name, shape in self._bundle.manifest["graphs"][graph]["inputs"].items():
            profile.set_shape(name, (1, *shape), (1, *shape), (BATCH_SIZES[-1], *shape))
        _succeeded(config.add_optimization_profile(profile) >= 0, f"accept the {graph} graph's shapes")
        config.clear_flag(self._trt.BuilderFlag.TF32)  # what is left in fp32 holds coordinates
        return bytes(_succeeded(builder.build_serialized_network(network, config), f"build the {graph} engine"))

    def __call__(self, binding: Binding) -> Callable[[], None]:
        graph = binding.graph
        context = _succeeded(self._engines[graph].create_execution_context(), f"create a context for {graph}")
        for name in binding.inputs:
            _succeeded(context.set_input_shape(name, binding.shapes[name]), f"set the shape of {graph}'s {name}")
        for name, array in {**binding.inputs, **binding.outputs}.items():
            _succeeded(context.set_tensor_address(name, self._device.address(array)), f"bind {graph}'s {name}")

        def execute(_alive: Engines = self) -> None:
            _succeeded(context.execute_async_v3(int(binding.stream)), f"run {graph}")

        return self._device.captured(execute, binding.stream)
