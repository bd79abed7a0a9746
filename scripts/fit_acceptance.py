"""Fit the weights and the threshold with which a bundle accepts a hand, and write them into its manifest.

    python scripts/fit_acceptance.py BUNDLE FOLDER

A depth model is tried on rendered scenes, and FOLDER holds backdrops for them that it was not trained on. A colour
model is tried on collages of renders and of the model-labelled data set in FOLDER. `handvox train --from BUNDLE`
carries the values on.
"""

import argparse
import json
from itertools import count, islice
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from handvox import Frame, HandEstimator
from handvox.bundles.bundle import MANIFEST
from handvox.frames.view import View
from handvox.modalities.color_finder import HEIGHT, WIDTH
from handvox.options import HANDS_IN_A_FRAME, Options
from handvox.pipeline.batch import Job
from handvox.pipeline.refine import first_pass, refine_poses
from handvox_models.datasets.readers import open_dataset
from handvox_models.synthesis.backdrops import Backdrops
from handvox_models.synthesis.capture import capture
from handvox_models.synthesis.mix import mixed_scene
from handvox_models.training.finder_samples import finder_samples
from handvox_models.training.samples import Feed

FOUND_M, FALSE_M = 0.05, 0.11  # from the nearest true hand; what lies between counts as neither
DATA_SHARE = 0.55
LEAST_SCALE = 150  # pixels a metre; a smaller hand has too few pixels in a collage to be read
WEIGHTS = "detector_weight", "verifier_weight", "first_pass_weight", "last_pass_weight"
# Each row is one fitted number's part in those weights. In depth each network has one vote, and the pose network's two
# passes share theirs. A fit of all four would favour the last pass, which is surer of rendered hands than of real ones.
DEPTH_VOTES, COLOR_VOTES = np.array([[1, 1, 0.5, 0.5]]), np.eye(4)[[0, 2, 3]]


def examined(estimator, job):
    """The four logits of each proposal that could be accepted, and the centre of its pose."""
    batch = estimator.batch([job])
    proposals = batch.modality.detect(batch, [0])
    first, passed = first_pass(batch, proposals, np.inf)
    if not len(first):
        return np.zeros((0, 4)), np.zeros((0, 3))
    proposals, poses = proposals[passed], refine_poses(batch, first, np.inf)
    verdicts = batch.modality.verify(batch, proposals.regions)[:, 0]
    is_alive = np.isfinite(poses.score_logit)
    logits = np.c_[proposals.detector_logit, verdicts, first.hand_logit, poses.hand_logit]
    return logits[is_alive], poses.centre_m[is_alive]


def scenes(estimator, rng, folder):
    """For each frame: whether it has a hand, its proposals' logits, and which of them are hands and which are false."""
    backdrops = folder and Backdrops(folder)
    for index in count():
        scene = mixed_scene(rng, backdrops, hands=index % 2 == 0)
        frame = capture(rng, scene, zoom=min(512 / scene.width, 1), edited=True)
        logits, found_m = examined(estimator, Job(View.of_depth(frame.depth)))
        centres_m = np.array([hand.joints_m.mean(0) for hand in frame.hands]).reshape(-1, 3)
        apart_m = np.linalg.norm(found_m[:, None] - centres_m, axis=2).min(1, initial=1)
        yield index % 2 == 0, logits, apart_m <= FOUND_M, apart_m >= FALSE_M


def collages(estimator, rng, folder):
    """As `scenes`. Where a picture may show a hand that has no label, no proposal counts as false."""
    feed = Feed(estimator.config, folder and open_dataset(folder, "train"), DATA_SHARE, model_labelled=True)
    for sample in finder_samples(rng, feed):
        job = estimator.modality.job(Frame(color=sample["picture"]), None, Options(), HANDS_IN_A_FRAME)
        (logits, found_m), hands = examined(estimator, job), sample["hands"]
        pixels = job.view.pinhole.project(found_m)
        columns, rows = pixels.clip(0, (WIDTH - 1, HEIGHT - 1)).astype(int).T
        apart_m = np.linalg.norm(pixels[:, None] - hands[:, :2], axis=2) / hands[:, 2]
        is_hand = ((apart_m < FOUND_M) & (hands[:, 2] > LEAST_SCALE)).any(1)
        yield True, logits, is_hand, (apart_m > FALSE_M).all(1) & sample["is_complete"][rows, columns]


def fitted(frames, votes, false_share):
    """Logistic regression, with the threshold raised until at most that share of the frames has a false hand.

    That holds both for the frames with a hand and for those without.
    """
    kinds, *columns = zip(*frames, strict=True)
    frame_ids = np.repeat(range(len(kinds)), [*map(len, columns[0])])
    logits, is_hand, is_false = map(np.concatenate, columns)

    def entropy(values):
        sums = logits @ (values[1:] @ votes) - values[0]
        return np.logaddexp(0, np.where(is_hand, -sums, sums)[is_hand | is_false]).mean()

    weights = (minimize(entropy, np.ones(1 + len(votes))).x[1:] @ votes).round(2)
    # Without a verifier, the last pass can veto.
    sums = np.where((weights[1] > 0) | (logits[:, 3] > 0), logits @ weights, -np.inf)
    worst = np.full(len(kinds), -np.inf)
    np.maximum.at(worst, frame_ids[is_false], sums[is_false])
    groups = (np.sort(worst[np.equal(kinds, kind)]) for kind in set(kinds))
    least = round(max(0, *(float(group[-1 - int(false_share * len(group))]) for group in groups)), 2)
    print(f"{is_hand.sum()} hands, of which {(sums[is_hand] > least).mean():.1%} pass; {is_false.sum()} false ones")
    return dict(zip(WEIGHTS, weights.tolist(), strict=True)) | {"threshold": least}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("folder", type=Path, nargs="?", help="without it, all is rendered")
    parser.add_argument("--frames", type=int, default=6000)
    parser.add_argument("--false-share", type=float, default=0.01)
    args = parser.parse_args()

    estimator = HandEstimator(args.bundle, threads=1)
    trials, votes = (collages, COLOR_VOTES) if estimator.bundle.takes_pictures else (scenes, DEPTH_VOTES)
    frames = islice(trials(estimator, np.random.default_rng(0), args.folder), args.frames)
    manifest = estimator.bundle.manifest
    manifest["pipeline"]["accept"] = fitted(frames, votes, args.false_share)
    (args.bundle / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
    print(manifest["pipeline"]["accept"])
