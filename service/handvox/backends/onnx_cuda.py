"""ONNX Runtime's CUDA provider. Voxelizing stays on the CPU."""

from importlib.metadata import packages_distributions

from handvox.backends.cpu import CpuBackend, runtime
from handvox.bundles.bundle import Bundle
from handvox.errors import UnavailableError

_PROVIDER = "CUDAExecutionProvider"
_SWAP = "run: pip uninstall onnxruntime onnxruntime-gpu && pip install 'onnxruntime-gpu[cuda,cudnn]'"


class OnnxCudaBackend(CpuBackend):
    device = "cuda"
    _providers = ((_PROVIDER, {"use_tf32": "0"}), "CPUExecutionProvider")

    def __init__(self, bundle: Bundle) -> None:
        if len(set(packages_distributions().get("onnxruntime", ()))) > 1:
            raise UnavailableError(
                f"onnxruntime and onnxruntime-gpu are both installed, and overwrite each other; {_SWAP}"
            )
        if _PROVIDER not in runtime().get_available_providers():
            raise UnavailableError(f"--backend onnx-cuda needs onnxruntime-gpu; {_SWAP}")
        runtime().preload_dlls()  # those that pip installed are not on the loader's path
        super().__init__(bundle, 1, quantized=False)
        self.name = "onnx-cuda"
        # Without a GPU it quietly gives CPU sessions, and it would do the same after an error.
        for session in self._sessions.values():
            session.disable_fallback()
            if _PROVIDER not in session.get_providers():
                raise UnavailableError("--backend onnx-cuda finds no NVIDIA GPU with CUDA and cuDNN; use --backend cpu")
