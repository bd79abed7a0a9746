"""All that depends on the kind of frame that a model reads."""

from handvox.modalities.color import Color
from handvox.modalities.depth import Depth
from handvox.pipeline.batch import Modality

MODALITIES: dict[str, Modality] = {"depth": Depth(), "color": Color()}
