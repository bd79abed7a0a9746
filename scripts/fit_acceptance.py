"""Fit the scale and the threshold with which a `depth` bundle accepts a hand, and write them into its manifest.

    python scripts/fit_acceptance.py BUNDLE [--backdrops FOLDER]

Give backdrops that the bundle was not trained on. `handvox train --from BUNDLE` carries them on.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from handvox.bundles.bundle import MANIFEST
from handvox.estimator import HandEstimator
from handvox.frames.view import View
from handvox.pipeline.batch import Job
from handvox.pipeline.refine import first_pass, refine_poses
from handvox_models.synthesis.backdrops import Backdrops
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.mix import mixed_scene

FOUND_M, FALSE_M = 0.05, 0.11  # from the nearest true hand; what lies between counts as neither
# Each network has one vote, and the pose network's two passes share theirs. A fit of all four would favour the last
# pass, which reads fine detail, and so is surer of rendered hands than of real ones.
VOTES = {"detector_weight": 1, "verifier_weight": 1, "first_pass_weight": 0.5, "last_pass_weight": 0.5}


def examined(estimator, frame):
    """For each proposal: the logits of the detector, the verifier and the two passes, and whether it is a hand."""
    batch = estimator.batch([Job(View.of_depth(frame.depth))])
    proposals = batch.modality.detect(batch, [0])
    first, passed = first_pass(batch, proposals, np.inf)
    if not len(first):
        return []
    proposals, poses = proposals[passed], refine_poses(batch, first, np.inf)
    verdicts = batch.modality.verify(batch, proposals.regions)[:, 0]
    centres_m = np.array([hand.joints_m.mean(0) for hand in frame.hands]).reshape(-1, 3)
    apart_m = np.linalg.norm(poses.centre_m[:, None] - centres_m, axis=2).min(1, initial=1)
    rows = np.c_[proposals.detector_logit, verdicts, first.hand_logit, poses.hand_logit, apart_m < FALSE_M]
    return rows[np.isfinite(poses.score_logit) & ((apart_m <= FOUND_M) | (apart_m >= FALSE_M))]


def fitted(rows, frames, false_share):
    """Logistic regression on the votes, with the threshold raised until at most that share of frames has a false hand.

    That holds both for the even frames, which have a hand, and for the odd ones, which have none.
    """
    frame_ids, logits, is_hand, votes = rows[:, 0], rows[:, 1:5], rows[:, 5] > 0, np.array([*VOTES.values()])

    def entropy(values):
        return np.logaddexp(0, np.where(is_hand, -1, 1) * (logits @ votes * values[0] - values[1])).mean()

    weights = (votes * minimize(entropy, np.ones(2)).x[0]).round(2)
    sums, worst = logits @ weights, np.full(frames, -np.inf)
    np.maximum.at(worst, frame_ids[~is_hand].astype(int), sums[~is_hand])
    edges = [float(np.sort(kind)[-1 - int(false_share * len(kind))]) for kind in (worst[::2], worst[1::2])]
    least = round(max(*edges, 0), 2)
    print(f"{is_hand.sum()} hands, of which {(sums[is_hand] > least).mean():.1%} pass; {(~is_hand).sum()} false ones")
    return dict(zip(VOTES, weights.tolist(), strict=True)) | {"threshold": least}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--backdrops", type=lambda folder: Backdrops(Path(folder)))
    parser.add_argument("--frames", type=int, default=6000)
    parser.add_argument(
        "--false-share", type=float, default=0.01, help="of the frames with a hand, and of those without"
    )
    args = parser.parse_args()

    estimator, rng, rows = HandEstimator(args.bundle, threads=1), np.random.default_rng(0), []
    for index in range(args.frames):
        scene = mixed_scene(rng, args.backdrops, hands=index % 2 == 0)
        frame = capture(rng, scene, zoom=min(512 / scene.width, 1), edited=True)
        rows += [(index, *row) for row in examined(estimator, frame)]
    manifest, values = estimator.bundle.manifest, fitted(np.array(rows), args.frames, args.false_share)
    manifest["pipeline"]["accept"] = values
    (args.bundle / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    print(values)
