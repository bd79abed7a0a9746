"""Fit the weights and the threshold with which a `color` bundle accepts a hand, and write them into its manifest.

    python scripts/fit_color_acceptance.py BUNDLE PICTURES

The weights are a logistic regression on the proposals in collages of rendered pictures and of the data set PICTURES.
The threshold then leaves a false hand in about one collage in a hundred.
"""

import json
import sys
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from handvox import Frame, HandEstimator
from handvox.bundles.bundle import MANIFEST
from handvox.modalities.color_finder import HEIGHT, WIDTH
from handvox.options import HANDS_IN_A_FRAME, Options
from handvox.pipeline.refine import first_pass, refine_poses
from handvox_models.datasets.readers import open_dataset
from handvox_models.training.finder_samples import finder_samples
from handvox_models.training.samples import Feed

COLLAGES, DATA_SHARE, FALSE_SHARE = 1200, 0.55, 0.01
FOUND_M, FALSE_M = 0.05, 0.11  # from the nearest true hand; what lies between counts as neither
LEAST_SCALE = 150  # pixels a metre; a smaller hand has too few pixels in a collage to be read
NAMES = "detector_weight", "first_pass_weight", "last_pass_weight", "threshold"


def examined(estimator, sample):
    """For each proposal: the logits of the finder and the two passes, and 1 for a hand or -1 for none."""
    batch = estimator.batch(
        [job := estimator.modality.job(Frame(color=sample["picture"]), None, Options(), HANDS_IN_A_FRAME)]
    )
    proposals, hands = batch.modality.detect(batch, [0]), sample["hands"]
    first = first_pass(batch, proposals, np.inf)[0]
    poses = refine_poses(batch, first, np.inf)
    pixels = job.view.pinhole.project(poses.centre_m)
    columns, rows = pixels.clip(0, (WIDTH - 1, HEIGHT - 1)).astype(int).T
    is_complete = sample["is_complete"][rows, columns]  # elsewhere it may be a hand without a label
    apart_m = np.linalg.norm(pixels[:, None] - hands[:, :2], axis=2) / hands[:, 2]
    is_hand = ((apart_m < FOUND_M) & (hands[:, 2] > LEAST_SCALE)).any(1)
    table = np.c_[proposals.detector_logit, first.hand_logit, poses.hand_logit, np.where(is_hand, 1, -1)]
    return table[is_hand | ((apart_m > FALSE_M).all(1) & is_complete)]


if __name__ == "__main__":
    folder, estimator = Path(sys.argv[1]), HandEstimator(sys.argv[1], threads=1)
    feed = Feed(estimator.config, open_dataset(Path(sys.argv[2]), "train"), DATA_SHARE)
    samples = islice(finder_samples(np.random.default_rng(5), feed), COLLAGES)
    rows = np.concatenate([examined(estimator, sample) for sample in samples])
    values = minimize(lambda v: np.logaddexp(0, -rows[:, 3] * (rows[:, :3] @ v[:3] - v[3])).mean(), np.ones(4)).x
    sums = np.where(rows[:, 2] > 0, rows[:, :3] @ values[:3], -np.inf)  # the last pass can veto
    values[3] = np.sort(sums[rows[:, 3] < 0])[-round(FALSE_SHARE * COLLAGES)]
    print(f"{(sums[rows[:, 3] > 0] > values[3]).mean():.1%} of the proposed hands are kept")
    manifest = estimator.bundle.manifest
    manifest["pipeline"]["accept"] |= dict(zip(NAMES, values.round(2).tolist(), strict=True))
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    print(manifest["pipeline"]["accept"])
