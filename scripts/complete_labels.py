"""Add the hands that a `color` model finds to a model-labelled data set, in place.

    python scripts/complete_labels.py BUNDLE PHOTOS

A labeller misses the hard hands, such as one before a face, and a finder would learn to miss them too. A hand is added
if the model is sure of it, and reads it alike in the mirror image. A picture with no label yet gets a line if it has
such a hand. A picture that is labelled as empty stays so.
"""

import json
import sys
from pathlib import Path

import numpy as np

from handvox import HandEstimator
from handvox.system.files import staged
from handvox_models.datasets.folder import LABELS
from handvox_models.datasets.pictures import read_picture

SURE = 0.8
# Of a hand's spread: how far its two readings may be apart, and how near another hand's centre it may be.
MOST_DISAGREEMENT, LEAST_APART = 0.25, 1.2


def spread(pixels) -> float:
    return float(np.sqrt(np.var(pixels, axis=0).sum()))


def is_apart(pixels, other) -> bool:
    return np.linalg.norm(np.mean(pixels, 0) - np.mean(other, 0)) > LEAST_APART * max(spread(pixels), spread(other))


def missing_hands(estimator, picture, known):
    found = estimator.estimate(picture, min_score=SURE).hands
    found = [hand for hand in found if all(is_apart(hand.pixels, other["pixels"]) for other in known)]
    mirrored = estimator.estimate(picture[:, ::-1]).hands if found else []
    for hand in found:
        for twin in mirrored:
            pixels = twin.pixels * (-1, 1) + (picture.shape[1] - 1, 0)
            apart = np.linalg.norm(hand.pixels - pixels, axis=1).mean()
            if twin.side != hand.side and apart < MOST_DISAGREEMENT * spread(pixels):
                joints, pixels = (hand.joints + twin.joints * (-1, 1, 1)) / 2, (hand.pixels + pixels) / 2
                yield {"side": hand.side, "joints": joints.round(5).tolist(), "pixels": pixels.round(2).tolist()}
                break


if __name__ == "__main__":
    estimator, folder, added = HandEstimator(sys.argv[1], threads=1), Path(sys.argv[2]), 0
    lines = {line["source"]: line for line in map(json.loads, (folder / LABELS).read_bytes().splitlines())}
    for path in sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png")):
        source = path.relative_to(folder).as_posix()
        known = lines[source]["hands"] if source in lines else []
        if (known or source not in lines) and (hands := [*missing_hands(estimator, read_picture(path), known)]):
            lines[source], added = {"source": source, "space": "wrist", "hands": known + hands}, added + len(hands)
    with staged(folder) as stage:
        (stage / LABELS).write_text("".join(json.dumps(line) + "\n" for line in lines.values()))
    print(f"Added {added} hands.")
