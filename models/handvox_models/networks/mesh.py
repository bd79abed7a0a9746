"""Steps 4 and 5 as one module, since they are trained together."""

from typing import Any

from torch import nn

from handvox.pipeline.method import Method
from handvox_models.networks.layers import ShapeInputs
from handvox_models.networks.registration import Registration
from handvox_models.networks.shape import ShapeNet


class MeshNets(nn.Module):
    def __init__(
        self, method: Method, shape: dict[str, Any], registration: dict[str, Any], inputs: ShapeInputs = "both"
    ) -> None:
        super().__init__()
        self.shape, self.registration = (
            ShapeNet(method, **shape, inputs=inputs),
            Registration(method.layout, **registration),
        )
