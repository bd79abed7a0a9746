"""A bundle's weights, run by torch: eagerly, or in fp16 under CUDA graphs."""

from collections.abc import Callable

import torch

from handvox.backends.streamed import Binding
from handvox.bundles.bundle import Bundle
from handvox.errors import UnavailableError
from handvox.pipeline.config import PipelineConfig
from handvox_export.weights import read_bundle
from handvox_models.networks.graphs import Graph
from handvox_models.networks.layers import channels_last
from handvox_models.networks.torch_backend import TorchBackend
from handvox_models.training.models import MODELS

_WARM_UP_RUNS = 3  # cuDNN chooses its kernels and takes its workspace outside the capture


def _graphs(bundle: Bundle) -> dict[str, Graph]:
    return MODELS[bundle.manifest["kind"]].graphs(
        PipelineConfig.of(bundle.manifest["pipeline"]), bundle.manifest["stages"]
    )


def eager_backend(bundle: Bundle, device: str | None = None) -> TorchBackend:
    """On the GPU if there is one."""
    model, device = MODELS[bundle.manifest["kind"]], device or ("cuda" if torch.cuda.is_available() else "cpu")
    networks = {name: network.to(device) for name, network in model.networks(read_bundle(bundle)).items()}
    backend = TorchBackend(_graphs(bundle), networks, device)
    backend.precision = "fp32" if device == "cpu" else "tf32"  # torch's default for convolutions
    return backend


class CudaGraphs:
    """Compiles a `StreamedBackend`'s graphs."""

    def __init__(self, bundle: Bundle) -> None:
        if not torch.cuda.is_available():
            raise UnavailableError("--backend cuda needs a CUDA build of torch, and a GPU; use --backend cpu")
        torch.backends.cudnn.benchmark = True
        model, device = MODELS[bundle.manifest["kind"]], torch.device("cuda")
        self._graphs = _graphs(bundle)
        self._networks = {name: channels_last(net, device) for name, net in model.networks(read_bundle(bundle)).items()}

    def __call__(self, binding: Binding) -> Callable[[], None]:
        graph, stream = self._graphs[binding.graph], torch.cuda.ExternalStream(int(binding.stream))
        inputs, outputs = (
            [torch.as_tensor(arrays[name], device="cuda").view(binding.shapes[name]).zero_() for name in names]
            for arrays, names in ((binding.inputs, graph.inputs), (binding.outputs, graph.outputs))
        )

        def forward() -> None:
            with torch.no_grad(), torch.autocast("cuda", torch.float16, cache_enabled=False):
                for target, value in zip(outputs, graph.call(self._networks[graph.stage], *inputs), strict=True):
                    target.copy_(value)

        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_RUNS):
                forward()
        captured = torch.cuda.CUDAGraph()
        # Relaxed, since other threads may serve another model meanwhile, or free one that is done with.
        with torch.cuda.graph(captured, stream=stream, capture_error_mode="relaxed"):
            forward()

        def launch(_alive: object = forward) -> None:
            with torch.cuda.stream(stream):
                captured.replay()

        return launch
