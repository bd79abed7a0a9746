"""Average a stage's weights in a run with those of the bundle that the run started from, in place.

    python scripts/average_weights.py RUN BUNDLE STAGE

After a short run on new data, the mean often keeps more of what both know (Wortsman et al., 2022).
"""

import sys
from dataclasses import replace
from pathlib import Path

from handvox.bundles.bundle import Bundle
from handvox_export.weights import read_bundle
from handvox_models.training.checkpoint import Checkpoint

NEW_SHARE = 0.55

if __name__ == "__main__":
    run, bundle, stage = sys.argv[1:]
    path = Path(run) / f"{stage}.pt"
    new, old = Checkpoint.load(path), read_bundle(Bundle.open(bundle))[stage].weights
    mean = {key: old[key].lerp(own, NEW_SHARE) if own.is_floating_point() else own for key, own in new.weights.items()}
    replace(new, weights=mean).save(path)
