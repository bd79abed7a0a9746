"""Writes a folder of photos, model-labelled by MediaPipe, as a data set for `handvox train --model color --data`.

It needs a virtual environment of its own, with mediapipe==0.10.21, the last release that holds its models:

    python scripts/label_photos.py PHOTOS OUT

A photo is kept if MediaPipe reads it and its mirror image alike.
"""

import json
import shutil
import sys
from pathlib import Path

import mediapipe
import numpy as np
from PIL import Image, ImageOps

SIZE, MARGIN = 256, 64
MOST_DISAGREEMENT = 0.06  # of the hand's spread
SPREAD_M = 0.058  # of an adult's joints about their mean


def landmarks(model, picture: np.ndarray) -> tuple[np.ndarray, bool] | None:
    """Joints in pixels, with depth in the same unit, and whether it is a right hand."""
    found = model.process(np.pad(picture, ((MARGIN,) * 2, (MARGIN,) * 2, (0, 0)), "edge"))
    if not found.multi_hand_landmarks:
        return None
    points = np.array([(point.x, point.y, point.z) for point in found.multi_hand_landmarks[0].landmark])
    is_right = found.multi_handedness[0].classification[0].label == "Left"  # it takes every picture for a mirror's
    return points * (SIZE + 2 * MARGIN) - (MARGIN, MARGIN, 0), is_right


def label(model, photo: Image.Image) -> dict | None:
    square = np.asarray(ImageOps.pad(photo, (SIZE, SIZE), centering=(0, 0)))
    plain, mirrored = landmarks(model, square), landmarks(model, square[:, ::-1])
    if not plain or not mirrored or plain[1] == mirrored[1]:
        return None
    other = mirrored[0] * (-1, 1, 1) + (SIZE, 0, 0)
    points = (plain[0] + other) / 2
    spread = np.sqrt(points.var(0).sum())
    if np.linalg.norm((plain[0] - other)[:, :2], axis=1).mean() > 2 * MOST_DISAGREEMENT * spread:
        return None
    return {
        "side": "right" if plain[1] else "left",
        "joints": ((points - points[0]) * SPREAD_M / spread).round(5).tolist(),
        "pixels": (points[:, :2] * max(photo.size) / SIZE - 0.5).round(2).tolist(),
    }


def main(photos: Path, out: Path) -> None:
    model = mediapipe.solutions.hands.Hands(static_image_mode=True, max_num_hands=1, min_detection_confidence=0.2)
    paths, lines = sorted(path for path in photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png")), []
    for path in paths:
        if hand := label(model, ImageOps.exif_transpose(Image.open(path)).convert("RGB")):
            name = path.relative_to(photos)
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, out / name)
            lines.append(json.dumps({"source": name.as_posix(), "space": "wrist", "hands": [hand]}) + "\n")
    (out / "labels.jsonl").write_text("".join(lines))
    print(f"Kept {len(lines)} of {len(paths)} photos.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
