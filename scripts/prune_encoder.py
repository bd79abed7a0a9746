"""Start a run from a `color` bundle whose encoder is pruned to about half of its arithmetic.

    python scripts/prune_encoder.py BUNDLE PICTURES RUN

The encoder is fitted on crops of renders and of the data set PICTURES. `handvox train --out RUN` goes on from it.
"""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from handvox.bundles.bundle import Bundle
from handvox_export.weights import read_bundle
from handvox_models.datasets.readers import open_dataset
from handvox_models.training.color_samples import color_samples
from handvox_models.training.pruning import pruned
from handvox_models.training.samples import Feed

INNER_WIDTHS = 32, 32, 64, 64, 128, 128, 192, 128
CROPS, DATA_SHARE = 1100, 0.45

if __name__ == "__main__":
    bundle, data, run = sys.argv[1:]
    stages = read_bundle(Bundle.open(bundle))
    feed = Feed(stages["pose"].pipeline_config, open_dataset(Path(data), "train"), DATA_SHARE)
    crops = np.array([sample["picture"] for sample in islice(color_samples(np.random.default_rng(0), feed), CROPS)])
    stages["pose"] = pruned(stages["pose"], INNER_WIDTHS, torch.from_numpy(crops).permute(0, 3, 1, 2) / 255)
    for name, checkpoint in stages.items():
        checkpoint.save(Path(run) / f"{name}.pt")
