"""Fit the scale and the threshold with which a `depth` bundle accepts a hand, and write them into its manifest.

    python scripts/fit_acceptance.py BUNDLE [--backdrops FOLDER]

Give backdrops that the bundle was not trained on. `handvox train --from BUNDLE` carries them on.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from handvox import HandEstimator
from handvox.bundle import MANIFEST
from handvox.pipeline.search import Query, confirm, glance, look_at, propose
from handvox.pipeline.steps import run
from handvox.pipeline.verify import verify
from handvox_models.synthesis.backdrops import Backdrops
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.mix import mixed_scene

FOUND_M, FALSE_M = 0.05, 0.11  # from the nearest true hand; what lies between counts as neither
# Each network has one vote, and the pose network's two looks share theirs. A fit of all four would favour the last
# look, which reads fine detail, and so is surer of rendered hands than of real ones.
VOTES = np.array([1, 0.5, 0.5, 1])


def examined(method, frame):
    """For each candidate: the detector's, first look's, last look's and verifier's logits, and whether it is a hand."""
    depth, rows = frame.depth, []
    for candidate in (yield from propose(depth, method, Query())):
        first = yield from glance(depth, method, candidate)
        seen = first and (yield from confirm(method, first, partial(look_at, depth, method), None))
        if not seen:
            continue
        apart_m = min((np.linalg.norm(hand.joints_m.mean(0) - seen.pose.centre_m) for hand in frame.hands), default=1)
        if not FOUND_M < apart_m < FALSE_M:
            verdict = yield from verify(depth, candidate.centre_m)
            logits = candidate.logit, first.pose.hand_logit, seen.pose.hand_logit, verdict.hand_logit
            rows.append((*logits, apart_m < FALSE_M))
    return rows


def fitted(rows, frames, false_share):
    """Logistic regression on the votes, with the threshold moved until that share of the frames has a false hand."""
    frame_ids, logits, is_hand = rows[:, 0], rows[:, 1:5], rows[:, 5] > 0

    def entropy(values):
        return np.logaddexp(0, np.where(is_hand, -1, 1) * (logits @ VOTES * values[0] - values[1])).mean()

    weights = (VOTES * minimize(entropy, np.ones(2)).x[0]).round(2)
    sums, worst = logits @ weights, np.full(frames, -np.inf)
    np.maximum.at(worst, frame_ids[~is_hand].astype(int), sums[~is_hand])
    least = round(max(float(np.sort(worst)[-1 - int(false_share * frames)]), 0), 2)
    print(f"{is_hand.sum()} hands, of which {(sums[is_hand] > least).mean():.1%} pass; {(~is_hand).sum()} false ones")
    return {"agreement": [*weights[:3].tolist(), least], "verifier_weight": float(weights[3])}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--backdrops", type=lambda folder: Backdrops(Path(folder)))
    parser.add_argument("--frames", type=int, default=6000)
    parser.add_argument("--false-share", type=float, default=0.015, help="of the frames, half of which have no hand")
    args = parser.parse_args()

    estimator, rng, rows = HandEstimator(args.bundle, threads=1), np.random.default_rng(0), []
    for index in range(args.frames):
        scene = mixed_scene(rng, args.backdrops, hands=index % 2 == 0)
        frame = capture(rng, scene, zoom=min(512 / scene.width, 1), edited=True)
        rows += [(index, *row) for row in run(estimator.backend, examined(estimator.method, frame))]
    manifest, values = estimator.bundle.manifest, fitted(np.array(rows), args.frames, args.false_share)
    manifest["method"] |= values
    (args.bundle / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    print(values)
