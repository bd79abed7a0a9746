"""Fewer channels inside the blocks of a trained colour encoder (after He, Zhang and Sun, 2017).

Each block keeps the channels that best stand in for the rest, and its second convolution is refitted to give what it
gave before. Some training then wins back most of what is lost.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from handvox_models.networks.color.encoder import Block
from handvox_models.networks.color.net import ColorNet
from handvox_models.training.checkpoint import Checkpoint
from handvox_models.training.models import COLOR

_PICTURES_AT_ONCE = 32
_RIDGE = 0.003  # of each input's own variance


def _telling_channels(block: Block, inputs: Sequence[Tensor], count: int) -> list[int]:
    """One at a time, the inner channel that explains most of what the chosen ones leave of the block's output."""
    rows = (block.inner(x).movedim(1, 0).flatten(1) for x in inputs)
    unexplained = torch.stack([torch.cov(each) for each in rows]).mean(0).double()
    gains = block.bn2.weight * (block.bn2.get_buffer("running_var") + block.bn2.eps).rsqrt()
    filters = (block.conv2.weight * gains.view(-1, 1, 1, 1)).movedim(1, 0).flatten(1).double()
    effects, chosen = filters @ filters.T, list[int]()
    for _ in range(count):
        variances = unexplained.diagonal() + 1e-9
        explained = (effects @ unexplained * unexplained).sum(0) / variances
        explained[chosen] = -1
        chosen.append(best := int(explained.argmax()))
        unexplained = unexplained - torch.outer(unexplained[best], unexplained[best]) / variances[best]
    return sorted(chosen)


def _refit(block: Block, inputs: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
    """Ridge regression of the second convolution's outputs. The constant goes into the norm layer's mean."""
    size = block.conv2.weight[0].numel() + 1
    products, sums = torch.zeros(size, size).double(), torch.zeros(size, block.conv2.out_channels).double()
    for x, target in zip(inputs, targets, strict=True):
        patches = functional.pad(functional.unfold(block.inner(x), 3, padding=1).mT.flatten(0, 1), (0, 1), value=1)
        products += patches.T @ patches
        sums += patches.T @ target.movedim(1, -1).flatten(0, 2)
    spread = products.diagonal() - products[-1].square() / products[-1, -1]
    solved = torch.linalg.solve(products + torch.diag(_RIDGE * spread + 1e-3), sums).float()
    block.conv2.weight.copy_(solved[:-1].T.reshape(block.conv2.weight.shape))
    block.bn2.get_buffer("running_mean").sub_(solved[-1])


@torch.no_grad()
def pruned(checkpoint: Checkpoint, inner_widths: Sequence[int], pictures: Tensor) -> Checkpoint:
    """The `pose` stage with these widths in its eight blocks, fitted on some crops (N, 3, side, side)."""
    config: dict[str, Any] = checkpoint.config | {"inner_widths": [*inner_widths]}
    old, new = COLOR.stages["pose"].build(checkpoint), ColorNet(checkpoint.pipeline_config, **config).eval()
    assert isinstance(old, ColorNet)
    own = new.state_dict()
    new.load_state_dict(
        {key: value if value.shape == own[key].shape else own[key] for key, value in old.state_dict().items()}
    )
    old_inputs = new_inputs = [*map(old.encoder.stem, pictures.split(_PICTURES_AT_ONCE))]
    for before, after in zip(old.encoder.blocks, new.encoder.blocks, strict=True):
        kept = _telling_channels(before, old_inputs, after.conv1.out_channels)
        for name in ("conv1", "bn1"):
            weights = before.get_submodule(name).state_dict()
            after.get_submodule(name).load_state_dict({k: v[kept] if v.ndim else v for k, v in weights.items()})
        _refit(after, new_inputs, [before.conv2(before.inner(x)) for x in old_inputs])
        old_inputs, new_inputs = [*map(before, old_inputs)], [*map(after, new_inputs)]
    return replace(checkpoint, config=config, weights=new.state_dict(), optimizer=None)
