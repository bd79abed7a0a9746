"""Steps 4 and 5 as one module, since they are trained together."""

from typing import Any

from torch import nn

from handvox.pipeline.config import PipelineConfig
from handvox_models.networks.layers import ShapeInputs
from handvox_models.networks.registration import Registration
from handvox_models.networks.shape import ShapeNet


class MeshNets(nn.Module):
    def __init__(
        self,
        pipeline: PipelineConfig,
        shape: dict[str, Any],
        registration: dict[str, Any],
        inputs: ShapeInputs = "both",
    ) -> None:
        super().__init__()
        self.shape, self.registration = (
            ShapeNet(pipeline, **shape, inputs=inputs),
            Registration(pipeline.layout, **registration),
        )
