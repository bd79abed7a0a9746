"""Steps 4 and 5 as one module, since they are trained together."""

from typing import Any

from torch import nn

from handvox_models.networks.registration import Registration
from handvox_models.networks.shape import ShapeNet


class MeshNets(nn.Module):
    def __init__(self, shape: dict[str, Any], registration: dict[str, Any]) -> None:
        super().__init__()
        self.shape, self.registration = ShapeNet(**shape), Registration(**registration)
