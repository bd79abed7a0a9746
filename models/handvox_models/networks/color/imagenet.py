"""What the networks that start from ImageNet's weights share."""

from typing import Self

import torch
from torch import Tensor, nn

from handvox.errors import UnavailableError, needs_extra

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Standardized(nn.Module):
    """sRGB (N, 3, H, W) from 0 to 1, as those weights expect it."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, values in (("mean", _MEAN), ("deviation", _DEVIATION)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        x = (pictures - self.mean) / self.deviation
        return x.contiguous(memory_format=torch.channels_last) if self.training else x


class Pretrained(nn.Module):
    """Its `kept` layers stay ImageNet's, which know real pictures, and cost no backward pass."""

    def keep(self, *kept: nn.Module) -> None:
        self._kept = [part.requires_grad_(False) for part in kept]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for part in self._kept:
            part.eval()
        return self


def imagenet_weights(repository: str) -> dict[str, Tensor]:
    with needs_extra("train", "a first run of the color model"):
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file
    try:
        return load_file(hf_hub_download(repository, "model.safetensors"))
    except OSError as error:
        raise UnavailableError(f"cannot download {repository} ({error}); start --from color") from None
