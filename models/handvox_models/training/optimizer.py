"""Muon for the hidden layers' matrices and AdamW for the rest, on a schedule that follows the clock."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from handvox.errors import BadOptionError
from handvox_models.networks.layers import has_bfloat16

OptimizerName = Literal["muon", "adamw", "rmsprop", "adam", "two-phase adam"]
_ANNEALED = "muon", "adamw"
_WARMUP_STEPS = 100
_STEADY_SHARE = 0.2
_WIDEST_FOR_MUON = 256  # on wider matrices, its step costs a CPU as much as the batch
FIRST_PHASE = 0.5  # of a run in two phases; the second has a tenth of the rate


def _as_matrix(weight: Tensor) -> Tensor:
    """A 2D view of a weight or its gradient. Convolutions are channels-last, so this is no copy."""
    return weight.movedim(1, -1).flatten(1)


class _Float32Muon(torch.optim.Muon):
    """Torch's own always orthogonalizes in bfloat16, which takes a CPU that emulates it two seconds a step."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        (a, b, c), momentum, rate = group["ns_coefficients"], group["momentum"], group["lr"]
        for matrix in (each for each in group["params"] if each.grad is not None):
            if not self.state[matrix]:
                self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
            mean = self.state[matrix]["momentum_buffer"]
            update = matrix.grad.lerp(mean.lerp_(matrix.grad, 1 - momentum), momentum)
            is_tall = len(update) > update.shape[1]
            wide = (update.T if is_tall else update) / update.norm().clamp(min=group["eps"])
            for _ in range(group["ns_steps"]):
                gram = wide @ wide.T
                wide = a * wide + (b * gram + c * gram @ gram) @ wide
            matrix.mul_(1 - rate * group["weight_decay"])
            matrix.sub_(wide.T if is_tall else wide, alpha=rate * 0.2 * max(matrix.shape) ** 0.5)  # as large as AdamW's


class Optimizer:
    def __init__(self, network: nn.Module, rate: float, name: OptimizerName = "muon") -> None:
        """The paper's optimizers, RMSProp and Adam, keep a steady rate."""
        self._name = name
        self._rate, self._parameters = rate, [p for p in network.parameters() if p.requires_grad]
        self._hidden = [
            p
            for p in self._parameters
            if name == "muon" and p.ndim > 1 and 16 <= min(len(p), p[0].numel()) <= _WIDEST_FOR_MUON
        ]
        self._matrices = [_as_matrix(p.detach()) for p in self._hidden]
        others = [p for p in self._parameters if all(p is not hidden for hidden in self._hidden)]
        self._parts: dict[str, torch.optim.Optimizer] = {}
        if self._matrices:
            muon = torch.optim.Muon if has_bfloat16(self._matrices[0].device) else _Float32Muon
            self._parts["muon"] = muon(self._matrices, weight_decay=0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw")
        if name in _ANNEALED:
            self._parts["adamw"] = torch.optim.AdamW(others, weight_decay=0, betas=(0.9, 0.99), fused=True)
        else:
            self._parts[name] = (
                torch.optim.RMSprop(others)
                if name == "rmsprop"
                else torch.optim.Adam(others, weight_decay=1e-6 * (name != "adam"), fused=True)
            )

    def step(self, loss: Tensor, steps: int, progress: float) -> None:
        """The rate warms up, holds, then falls in a line to zero as `progress` reaches 1."""
        torch.autograd.backward(loss)
        if nn.utils.clip_grad_norm_(self._parameters, 5.0).isfinite():
            for matrix, weight in zip(self._matrices, self._hidden, strict=True):
                matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
            warmth = min(max((steps + 1) / _WARMUP_STEPS, progress / _STEADY_SHARE), 1)  # a short run warms up sooner
            rate = self._rate * warmth * min((1 - progress) / (1 - _STEADY_SHARE), 1)
            if self._name not in _ANNEALED:
                rate = self._rate / (10 if self._name == "two-phase adam" and progress >= FIRST_PHASE else 1)
            for part in self._parts.values():
                part.param_groups[0]["lr"] = max(rate, 0)
                part.step()
        for parameter in self._parameters:
            parameter.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state.keys() != self._parts.keys():
            raise BadOptionError("this run was started with another --recipe; resume it with that one")
        for name, part in self._parts.items():
            part.load_state_dict(state[name])
